"""`mfi show`, and how any list of itemsets is printed."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
import pyarrow as pa
import pyarrow.compute as pc

from mfi_core.analysis.listing import Listing, facts_of, item_columns, names_column
from mfi_core.analysis.names import labelled
from mfi_core.analysis.snapshots import read_snapshot
from mfi_core.cli.options import output_argument, settings_options
from mfi_core.cli.printing import SHORT, output_options, print_table
from mfi_core.store.manifest import SnapshotRecord
from mfi_core.store.output import Output

_SHORT_FOR_A_GROUP = 3

listing_options = settings_options(Listing)


@click.command()
@output_argument
@click.option(
    "--snapshot",
    type=int,
    metavar="N",
    help="The number of the snapshot to print. Default: the latest.",
)
@listing_options
@output_options
def show(
    output: Output, snapshot: int | None, as_json: bool, to: Path | None, **listing: Any
) -> None:
    """Print a snapshot: sets of two or more items first, commonest first.

    \b
    mfi show out --containing milk --top 5
    mfi show out --names products.csv:id:name --to itemsets.csv
    """
    wanted = Listing.checked(**shortened(listing, as_json, to))

    def read(newest: Output) -> tuple[SnapshotRecord, pa.Table]:
        record = newest.snapshot(snapshot)
        return record, read_snapshot(newest, record.number)

    record, table = output.retrying(read)
    title = (
        f"Snapshot {record.number}: {record.itemsets:,} {noun(record.kind, record.itemsets)} in "
        f"{record.transactions:,} transactions, at a count of {record.min_count:,} or more; "
        + exactness(record.exact)
    )
    notes = _notes(output, record, wanted)
    if wanted.sort == "lift":
        from mfi_core.analysis.changes import with_lift_if_sorted  # these load Numba
        from mfi_core.analysis.source import ask

        table = ask(output, None, lambda s: with_lift_if_sorted(s, record.number, table, wanted))
    table = wanted.apply(table)
    if wanted.containing and not len(table):
        from mfi_core.analysis.source import ask  # it loads Numba

        ask(output, None, lambda source: source.explained(table, wanted))
    print_listing(table, as_json, to, title, notes, always=not record.exact)


def _notes(output: Output, record: SnapshotRecord, wanted: Listing) -> list[str]:
    notes = []
    if output.manifest.owed and record == output.manifest.snapshot:
        notes.append("The state has moved on since this snapshot; the next `mfi run` takes one.")
    if not record.itemsets and _has_no_item(output, record):
        notes.append("No transaction has an item; `mfi preview` shows how the input is read.")
    elif not record.itemsets:
        notes.append("Nothing is that common; try `mfi query` with a lower --min-support.")
    elif record.kind == "maximal":
        command = ["mfi", "query", output.files.location, "--kind", "all"]
        command += ["--min-size", "2", "--max-size", "3"]
        command += [word for item in wanted.containing for word in ("--containing", item)]
        command += ["--names", wanted.names] if isinstance(wanted.names, str) else []
        notes += [
            "Maximal sets hide their subsets, which can be far commoner. To list those:",
            f"  {shlex.join(command)}",
        ]
    return notes


def _has_no_item(output: Output, record: SnapshotRecord) -> bool:
    state = output.manifest.state
    empty = [part for part in state.history if part.windows[1] <= record.window and not part.items]
    return state.integer_items is None or record.transactions == sum(p.transactions for p in empty)


def exactness(exact: bool) -> str:
    return "exact" if exact else "approximate: a count can be up to max_error higher"


def noun(kind: str, number: int | None = None) -> str:
    return f"{'frequent' if kind == 'all' else kind} itemset{'' if number == 1 else 's'}"


def shortened(options: dict[str, Any], as_json: bool, to: Path | None) -> dict[str, Any]:
    """People get a short table unless they ask for more; programs get every row."""
    top = _SHORT_FOR_A_GROUP if options.get("by") else SHORT
    return options if as_json or to or options["top"] is not None else options | {"top": top}


def print_listing(
    table: pa.Table,
    as_json: bool,
    to: Path | None,
    title: str,
    notes: Sequence[str] = (),
    hide: Sequence[str] = (),
    *,
    always: bool = False,
) -> None:
    """Print what `Listing.apply` returned. Errors that are all 0 are hidden, unless `always`."""
    if as_json or to:
        print_table(table, as_json, to)
        return
    rows = facts_of(table)["rows"]
    if len(table) < rows:
        notes = [f"The first {len(table):,} of {rows:,} rows; --top N shows more.", *notes]
    elif not rows:
        notes = ["No rows.", *notes]
    errors = [name for name in table.column_names if name.startswith("max_error")]
    hide = [*hide, *(name for name in errors if not (always or pc.max(table[name]).as_py()))]
    for name in item_columns(table):
        hide.append(names_column(name))
        if names_column(name) in table.column_names:
            both = labelled(table[name], table[names_column(name)])
            table = table.set_column(table.column_names.index(name), name, both)
    print_table(table, title=title, notes=notes, hide=hide)
