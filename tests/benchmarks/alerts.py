"""How long cron waits for an alert on a long history: `python -m tests.benchmarks.alerts`."""

import json
import subprocess
import tempfile
from pathlib import Path
from time import perf_counter

import pyarrow.parquet as pq

from tests.analysis.logs import log
from tests.jobs import MFI

_SEED, _HOURS, _FILES = 4, 1000, 10  # this seed has 5,000 rows an hour


def main():
    table, culprit = log(_SEED, "cause", _HOURS)
    with tempfile.TemporaryDirectory() as name:
        files, out, size = Path(name, "in"), Path(name, "out"), len(table) // _FILES + 1
        files.mkdir()
        for number in range(_FILES):
            pq.write_table(table.slice(number * size, size), files / f"{number}.parquet")
        job = ["--fields", ",".join(table.column_names[:-1]), "--time=ts", "--min-support=5%"]
        subprocess.run([*MFI, "run", files, out, *job, "--files-per-window=1"], check=True)
        for against in ["--against=24h"], []:
            alert = [*MFI, "diff", out, "--last=1h", *against, "--significant", "--json"]
            times = []
            for _ in range(3):
                began = perf_counter()
                rows = subprocess.check_output(alert).splitlines()
                times.append(perf_counter() - began)
                assert json.loads(rows[0])["items"] == culprit
            print(f"{len(table):,} rows, {against or 'against all'}: {sorted(times)[1]:.1f} s")


if __name__ == "__main__":
    main()
