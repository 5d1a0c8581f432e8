"""`mfi status` and `mfi snapshots`."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import click
import pyarrow as pa

from mfi_core.cli.options import output_argument
from mfi_core.cli.printing import SHORT, output_options, print_record, print_table
from mfi_core.store.manifest import WindowRecord
from mfi_core.store.output import Output


@click.command()
@output_argument
@output_options
def status(output: Output, as_json: bool, to: Path | None) -> None:
    """Say how far the job has got, and how large its state is."""
    print_record(output.status(), as_json, to)


@click.command()
@output_argument
@click.option(
    "--windows",
    "by_window",
    is_flag=True,
    help="List a row for each window instead of each snapshot.",
)
@click.option(
    "--top",
    type=click.IntRange(0),
    metavar="N",
    help="List only the latest N. Default: 20 on screen, otherwise all.",
)
@output_options
def snapshots(
    output: Output, by_window: bool, top: int | None, as_json: bool, to: Path | None
) -> None:
    """List the snapshots, with the figures of the windows that each one added."""
    rows = list(_window_rows(output) if by_window else _snapshot_rows(output))
    if top is None:
        top = len(rows) if as_json or to else SHORT
    shown = rows[max(len(rows) - top, 0) :]
    notes = [] if rows else ["There is none yet."]
    if len(shown) < len(rows):
        notes.append(f"The latest {len(shown):,} of {len(rows):,}; --top shows more.")
    table = pa.Table.from_pylist(shown)
    hidden = ("min_support", "kind", "exact", "bad_rows", "expired")
    print_table(table, as_json, to, notes=notes, hide=hidden)


def _window_rows(output: Output) -> Iterator[dict[str, Any]]:
    for window in output.windows():
        row = {"window": window.number, "time": window.time, "seconds": window.seconds}
        yield row | _sum([window])


def _snapshot_rows(output: Output) -> Iterator[dict[str, Any]]:
    windows = output.windows()
    start = 0
    for snapshot in output.snapshots():
        end = bisect_left(windows, snapshot.window + 1, key=lambda window: window.number)
        row = snapshot.model_dump() | _sum(windows[start:end])
        row["min_support"] = snapshot.min_support and float(snapshot.min_support)
        row["forest_size"] = windows[end - 1].forest_size if end else 0
        row["steps"]["snapshot"] = snapshot.seconds
        row["seconds"] = round(sum(row["steps"].values()), 3)
        yield row | {"kept": output.kept(snapshot)}
        start = end


def _sum(windows: Sequence[WindowRecord]) -> dict[str, Any]:
    steps: Counter[str] = Counter()
    for window in windows:
        steps.update(window.steps)
    return {
        "rows": sum(window.transactions for window in windows),
        "bad_rows": sum(window.bad_rows for window in windows),
        "expired": sum(window.expired for window in windows),
        "forest_size": windows[-1].forest_size if windows else 0,
        "rebuilds": sum(window.rebuilt for window in windows),
        "steps": {step: round(seconds, 3) for step, seconds in steps.items()},
    }
