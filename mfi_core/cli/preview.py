"""`mfi preview`."""

from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import click
import pyarrow as pa

from mfi_core.cli.options import config_option, load_settings, settings_options
from mfi_core.cli.placing import Placement
from mfi_core.cli.printing import output_options, print_table, printable
from mfi_core.cli.run import explained_errors, without_blas
from mfi_core.errors import NotFoundYet
from mfi_core.flow.threads import MemoryRunner
from mfi_core.inputs.file_windows import FileWindow
from mfi_core.inputs.locations import in_order, readable
from mfi_core.inputs.preparing import Preparer
from mfi_core.inputs.preview import first_transactions
from mfi_core.inputs.transactions import Shaping
from mfi_core.job import on_threads
from mfi_core.job.commits import Window
from mfi_core.settings import Settings

_FIRST_BYTES = 1 << 18


@click.command()
@click.argument("source", metavar="INPUT")
@click.option(
    "--top",
    type=click.IntRange(1, 10**6),
    default=10,
    metavar="N",
    help="Print this many transactions. Default: 10.",
)
@output_options
@config_option
@settings_options(Settings)
def preview(
    source: str, top: int, as_json: bool, to: Path | None, config: Path | None, **flags: Any
) -> None:
    """Print the first few transactions of INPUT, as `mfi run` would read them.

    It takes the options of `mfi run`, needs no threshold, and stores nothing.

    \b
    mfi preview baskets.csv --baskets
    mfi preview exports/ --transaction InvoiceNo --items StockCode --where 'Quantity > 0'
    """
    # The threshold has no part in what a transaction is.
    settings = load_settings(Settings, config, flags | {"min_support": "100%"})
    with explained_errors(settings), without_blas():
        table, notices = first_of(source, settings, top)
    print_table(table, as_json, to)
    for notice in notices:
        click.echo(printable(notice), err=True)


def first_of(source: str, settings: Settings, top: int) -> tuple[pa.Table, list[str]]:
    """Local files are read here, whatever the options say of Spark."""
    with ExitStack() as sessions:
        placement = Placement(source, settings, sessions)
        system = placement.file_system()
        shaping = Shaping(settings, Preparer(settings, system))
        runner: Any = MemoryRunner(settings.threads if settings.transaction else 1)
        if placement.reads_through_spark:
            from mfi_core.spark.runner import CacheRunner

            runner = CacheRunner(placement.spark)

        def first_in(window: Window) -> tuple[pa.Table, list[str]]:
            rows = shaping.transactions(runner, window.tables, window.items, None)
            above = window.files.rows_above if window.files else lambda _: {}
            return first_transactions(rows, above, settings, top)

        if not placement.is_files:
            opened = placement.source()
            return first_in(opened.window(opened.sample()))

        def first_bytes(size: int) -> Window:
            files = FileWindow.sample(found, size, system, settings)
            if placement.started:
                return Window(
                    placement.spark_file_system().tables(runner, files), files.items, files
                )
            return Window(on_threads.tables(runner, settings, files), files.items, files)

        listed = system.list(source, settings.source_option("pathGlobFilter"))
        found, notices = readable(source, listed, must_find=True)
        found = [file for file in in_order(found) if file.bytes]
        size, total = _FIRST_BYTES, sum(file.bytes for file in found)
        while size < total:  # a field or a match may turn up only further on
            with suppress(NotFoundYet):
                table, more = first_in(first_bytes(size))
                if len(table) == top:
                    partly = "only the start of INPUT was read; a key may have more rows further on"
                    return table, notices + more + [partly] * bool(settings.transaction)
            size *= 16
        table, more = first_in(first_bytes(total))
        return table, notices + more
