"""How long the asking commands take, start-up included: `python -m tests.benchmarks.answers`.

The OUTPUTs are made by `mfi run` first. Give a folder to keep them for the next time.
"""

import json
import statistics
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

RUNS = 5
# name: (data set, transactions in a window, support)
OUTPUTS = {
    "small": ("T10.I5.D1000K", 500_000, "0.1%"),
    "million": ("T30.I20.D200K", 100_000, "0.38%"),
    "three-million": ("T30.I20.D300K", 300_000, "0.4%"),
}
COMMANDS = [
    "status small",
    "show small",
    "count small 1 2",
    "query small --min-support 0.2%",
    "query small --min-support 0.02%",
    "rules small --min-confidence 50%",
    "rules small --then 1 --min-support 1% --max-size 4",
    "diff small",
    "report small small.html",
    "report million million.html",
    "status three-million",
    "show three-million --top 20",
    "show three-million --top 20 --containing 1",
    "show three-million --json",
    "show three-million --to all.csv",
]


def mfi(folder, command, stdout=subprocess.DEVNULL):
    words = [sys.executable, "-m", "mfi_core", *command.split()]
    done = subprocess.run(words, cwd=folder, stdout=stdout, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 0, f"mfi {command}\n{done.stderr}"
    return done.stdout


def seconds(folder, command):
    began = perf_counter()
    mfi(folder, command)
    return perf_counter() - began


def prepare(folder):
    for name, (data, window, support) in OUTPUTS.items():
        if not (folder / f"{name}.in").exists():
            mfi(folder, f"generate {data} {name}.in --window {window}")
            mfi(folder, f"run {name}.in {name} --min-support {support} --files-per-window 1")
        status = json.loads(mfi(folder, f"status {name} --json", subprocess.PIPE))
        print(f"{name}: {data} at {support}, {status['itemsets']:,} itemsets", flush=True)


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    prepare(folder)
    print("\n| command | median seconds |\n|---|---:|")
    for command in COMMANDS:
        # The first run may compile kernels. Slow commands vary little, and get one more.
        runs = RUNS if seconds(folder, command) < 5 else 1
        median = statistics.median(seconds(folder, command) for _ in range(runs))
        print(f"| `mfi {command}` | {median:.2f} |", flush=True)
    print(f"\nmillion.html: {(folder / 'million.html').stat().st_size / 1e6:.2f} MB")


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if sys.argv[1:] else scratch))
