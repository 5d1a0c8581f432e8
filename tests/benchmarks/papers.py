"""The experiments of the DSM-MFI and SuffixMiner papers: `python -m tests.benchmarks.papers`.

Prints the tables of docs/experiments.md and draws its plots. Everything runs on one thread, and
times are the process's CPU time. Needs the `bench` extra and about 13 GB of memory.
"""

from itertools import chain
from pathlib import Path
from time import process_time

import fim
import pandas as pd
import pyarrow as pa
from matplotlib.figure import Figure

from mfi_core import StreamMiner, mine
from mfi_core.synthetic import generate
from tests.oracle import as_dict

DOCS = Path(__file__).parents[2] / "docs"
SUPPORTS = (0.001, 0.002, 0.005, 0.01)


def timed(function, *arguments, **options):
    began = process_time()
    return function(*arguments, **options), process_time() - began


def stream(name, windows, support, algorithm, kind, snapshots):
    """A row for each window: with the time so far in `snapshots`, and the accuracy at the end."""
    miner = StreamMiner(support, algorithm=algorithm, kind=kind, threads=1)
    rows, spent = [], 0
    for number, window in enumerate(windows, 1):
        seconds = timed(miner.update, window)[1]
        spent += seconds
        row = {
            "data": name,
            "support": support,
            "window": number,
            "thousands": miner.state.transactions // 1000,
            "window_s": seconds,
            "entries": miner.state.summary.size,
            "MB": sum(saved.bytes for saved in miner.state.saved()) / 1e6,
        }
        if number in snapshots:
            found, seconds = timed(miner.snapshot)
            row |= {"total_s": spent + seconds, "itemsets": len(found)}
        rows.append(row)
    del miner
    exact, seconds = timed(mine, pa.chunked_array(windows), support, kind=kind, threads=1)
    rows[-1] |= accuracy(found, exact) | {"mine_s": seconds}
    return rows


def accuracy(found, exact):
    reported, true = as_dict(found), as_dict(exact)
    right = reported.keys() & true.keys()
    unlisted = [set(items) for items in true.keys() - right]
    lost = sum(not any(map(items.issubset, reported)) for items in unlisted)
    return {
        "lost": lost,
        "exact": len(true),
        "precision": len(right) / len(reported),
        "recall": len(right) / len(true),
        "worst_count": max(true[items] - reported[items] for items in right),
    }


def dsm_mfi():
    # The papers' streams never change, so the last one draws new patterns half way.
    drifting = chain(generate("T10.I5.D500K"), generate("T10.I5.D500K", seed=1))
    runs = [
        ("T10.I5", generate("T10.I5.D10000K"), 0.001, range(40, 201, 40)),
        ("T30.I20", generate("T30.I20.D1000K"), 0.005, range(4, 21, 4)),
        ("T10.I5, drifting", drifting, 0.001, [20]),
    ]
    return pd.DataFrame(
        row
        for name, windows, support, snapshots in runs
        for row in stream(name, list(windows), support, "dsm-mfi", "maximal", snapshots)
    )


def suffixminer():
    rows = []
    for name in "T5.I4", "T10.I4":
        windows = list(generate(f"{name}.D1000K", n_items=100))
        baskets = pa.chunked_array(windows).to_pylist()
        for support in SUPPORTS:
            rows += stream(name, windows, support, "suffixminer", "all", range(4, 21, 4))
            for peer in fim.apriori, fim.fpgrowth:
                found, seconds = timed(peer, baskets, supp=-round(support * len(baskets)))
                assert len(found) == rows[-1]["exact"]
                rows[-1][f"{peer.__name__}_s"] = seconds
    return pd.DataFrame(rows)


def draw(file, *panels):
    """Each panel is (title, x label, y label, {name of a line: (x, y)})."""
    figure = Figure(figsize=(3.6 * len(panels), 3), layout="constrained")
    for place, (title, x, y, named) in enumerate(panels, 1):
        axes = figure.add_subplot(1, len(panels), place)
        for label, points in named.items():
            axes.plot(*points, marker="o", markersize=3, label=label)
        axes.set(title=title, xlabel=x, ylabel=y, xlim=(0, None), ylim=(0, None))
        axes.legend(frameon=False)
    figure.savefig(DOCS / file, dpi=80)


def lines(table, x, y):
    return {name: (rows[x], rows[y]) for name, rows in table.dropna(subset=y).groupby("data")}


def time_panel(title, table):
    return title, "thousand transactions", "CPU seconds", lines(table, "thousands", "total_s")


def show(title, table, columns):
    rows = table.dropna(subset=columns)[["data", *columns]]
    print(f"\n{title}\n{rows.to_string(index=False, float_format='{:.6g}'.format)}", flush=True)


def present_dsm_mfi(table):
    steady = table[~table.data.str.contains("drifting")]
    sizes = steady[steady.window.isin([1, 5, 10, 20, 200])]
    quality = ["itemsets", "exact", "precision", "recall", "lost", "worst_count", "mine_s"]
    show("DSM-MFI: time", steady, ["thousands", "total_s", "itemsets"])
    show("DSM-MFI: summary", sizes, ["window", "entries", "MB", "window_s"])
    show("DSM-MFI: accuracy", table, quality)
    forests = [
        ("SFI-forest", "window", "MB", lines(rows, "window", "MB"))
        for _, rows in steady[steady.window <= 20].groupby("data")
    ]
    draw("dsm-mfi.png", time_panel("DSM-MFI", steady), *forests)


def present_suffixminer(table):
    lowest, ends = table[table.support == SUPPORTS[0]], table.dropna(subset="exact")
    times = {"total_s": "SuffixMiner", "apriori_s": "Apriori", "fpgrowth_s": "FP-growth"}
    show("SuffixMiner: growth", lowest, ["thousands", "total_s", "entries", "MB"])
    show("SuffixMiner: peers", ends, ["support", "exact", *times, "mine_s", "precision", "recall"])
    panels = [time_panel("SuffixMiner at 0.1%", lowest)]
    for name, rows in ends.groupby("data", sort=False):
        peers = {peer: (100 * rows.support, rows[column]) for column, peer in times.items()}
        panels.append((name, "support, %", "CPU seconds", peers))
    draw("suffixminer.png", *panels)


def main():
    pa.set_cpu_count(1)
    for algorithm, kind in ("dsm-mfi", "maximal"), ("suffixminer", "all"):
        stream("compiling", list(generate("T10.I5.D100K")), 0.005, algorithm, kind, [2])
    present_dsm_mfi(dsm_mfi())
    present_suffixminer(suffixminer())
    print(f"\n{process_time():.0f} CPU seconds in all")


if __name__ == "__main__":
    main()
