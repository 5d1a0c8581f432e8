"""A raw access log against the same records as JSON Lines.

Each is a whole `mfi run`, to a snapshot, in a new process. Run nothing beside it.
"""

import resource
import subprocess
import tempfile
from pathlib import Path
from time import perf_counter

import numpy as np
import pandas as pd

from mfi_core import read_snapshot
from tests.benchmarks.timing import heading, row
from tests.jobs import MFI, rows

FIELDS = "client,method,path,status,agent"
OPTIONS = {"access.log": ["--log-format=access"], "access.jsonl": ["--time=time"]}


def write(folder, size, per_second):
    rng = np.random.default_rng(0)

    def drawn(values):
        weights = np.arange(1, len(values) + 1) ** -1.2
        return pd.Series(values).take(rng.choice(len(values), size, p=weights / weights.sum()))

    agent = "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/{}.0"
    columns = {
        "client": drawn([f"10.0.{n // 250}.{n % 250}" for n in range(20_000)]),
        "method": drawn(["GET", "POST", "PUT", "DELETE"]),
        "path": drawn([f"/shop/products/{n}" for n in range(500)]),
        "status": drawn([200, 304, 404, 302, 500]),
        "bytes": drawn(range(100, 9000)),
        "referrer": drawn([f"https://example.org/{n}" for n in range(100)]),
        "agent": drawn([agent.format(n) for n in range(100, 130)]),
    }
    frame = pd.DataFrame({name: column.to_numpy() for name, column in columns.items()})
    seconds = np.datetime64("2025-03-01") + (np.arange(size) // per_second).astype("m8[s]")
    frame["time"] = np.datetime_as_string(seconds, timezone="UTC")
    frame.to_json(folder / "access.jsonl", orient="records", lines=True)
    path = folder / "access.jsonl"
    path.write_bytes(path.read_bytes().replace(b"\\/", b"/"))  # pandas escapes them
    months = dict(
        zip(range(1, 13), pd.date_range("2025", periods=12, freq="MS").strftime("%b"), strict=True)
    )
    with open(folder / "access.log", "w") as file:
        for client, method, path, status, sent, referrer, agent, t in frame.itertuples(False):
            file.write(
                f"{client} - - [{t[8:10]}/{months[int(t[5:7])]}/{t[:4]}:{t[11:19]} +0000] "
                f'"{method} {path} HTTP/1.1" {status} {sent} "{referrer}" "{agent}"\n'
            )


def run(source, output):
    """Seconds on the clock, and of the processors."""
    command = [*MFI, "run", source, output, f"--fields={FIELDS}", "--min-support=0.1%"]
    began, before = perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run([*command, *OPTIONS[source.name]], capture_output=True, check=True)
    return perf_counter() - began, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def against_json(_patience, size=1_000_000, runs=3):
    heading("lines a second", "raw", "JSON Lines", "ratio", "ratio of processor time")
    for per_second in 12, 1:
        with tempfile.TemporaryDirectory() as name:
            write(folder := Path(name), size, per_second)
            times = [
                [run(folder / file, folder / f"{file}{n}") for file in OPTIONS]
                for n in range(runs + 1)
            ]
            raw, json = np.median(times[1:], axis=0)  # the first run compiles the kernels
            answers = [rows(read_snapshot(folder / f"{file}0")) for file in OPTIONS]
            assert answers[0] and answers[0] == answers[1]
            row(per_second, f"{raw[0]:.2f} s", f"{json[0]:.2f} s", *(raw / json).round(2))
