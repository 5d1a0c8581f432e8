"""`make soak`: a window must cost no more after a thousand of them, each a micro-batch."""

import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from mfi_core.store.output import Output
from tests.jobs import MFI, write_baskets
from tests.jobs import window as baskets
from tests.operations.processes import cpu_seconds, jvm, running

LIMIT = 1.3
SPAN = 50  # windows over which a time is the median


def memory(job):
    """Megabytes. The JVM's resident size says how lazily it collects, so its heap is asked too."""
    java = jvm(job)
    resident = java.memory_info().rss
    subprocess.run(["jcmd", str(java.pid), "GC.run"], check=True, capture_output=True)
    heap = subprocess.check_output(["jcmd", str(java.pid), "GC.heap_info"], text=True)
    return {
        "Python, resident MB": job.memory_info().rss / 2**20,
        "JVM, resident MB": resident / 2**20,
        "JVM, live heap MB": int(re.search(r"used (\d+)K", heap)[1]) / 2**10,
    }


def measure(folder, windows):
    for number in range(windows):
        write_baskets(folder / "in" / f"{number:05}.dat", baskets(number % 25))
    options = ["--min-support=3%", "--conf=spark.driver.memory=1g", "--option=maxFilesPerTrigger=1"]
    command = [*MFI, "run", folder / "in", folder / "out", *options, "--follow"]
    wall, cpu, figures = [], [], {}
    with running(command, stderr=subprocess.PIPE, text=True) as job:
        for line in job.stderr:
            assert line.startswith("window"), line
            wall.append(time.monotonic())
            cpu.append(cpu_seconds(job))
            if len(wall) in (100, windows):
                output = Output.open(folder / "out")
                newest = max((folder / "out/_state/manifests").glob("*.json"))
                figures[len(wall)] = {
                    "seconds per window": median_step(wall),
                    "CPU seconds per window": median_step(cpu),
                    **memory(job),
                    "history files": len(output.manifest.state.history),
                    "manifest bytes": newest.stat().st_size,
                }
            if len(wall) == windows:
                job.terminate()
                break
        assert job.wait(60) == 0
    assert Output.open(folder / "out").manifest.batches == windows
    return figures[100], figures[windows]


def median_step(series):
    return median(b - a for a, b in zip(series[-SPAN - 1 :], series[-SPAN:], strict=False))


def main(windows=1000):
    with tempfile.TemporaryDirectory() as folder:
        early, late = measure(Path(folder), windows)
    print(f"| | window 100 | window {windows:,} | ratio |\n|---|---|---|---|")
    for name in early:
        print(
            f"| {name} | {early[name]:,.2f} | {late[name]:,.2f} | {late[name] / early[name]:.2f} |"
        )
    grown = [n for n in early if ("MB" in n or "seconds" in n) and late[n] > LIMIT * early[n]]
    assert not grown, f"grew more than {LIMIT} times: {grown}"


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
