"""`mfi preview`."""

from pathlib import Path
from typing import Any

import click

from mfi_core.cli.options import config_option, load_settings, settings_options
from mfi_core.cli.printing import output_options, print_table, printable
from mfi_core.cli.run import explained_errors, session_for
from mfi_core.settings import Settings
from mfi_core.spark.inputs import check_input, open_source


@click.command()
@click.argument("source", metavar="INPUT")
@click.option("--top", type=click.IntRange(1, 10**6), default=10, metavar="N", help="How many.")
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
    with explained_errors(settings):
        check_input(source, settings)

        from mfi_core.spark.inputs.preview import first_transactions

        with session_for(source, settings) as spark:
            table, notices = first_transactions(open_source(spark, source, settings), top)
    print_table(table, as_json, to)
    for notice in notices:
        click.echo(printable(notice), err=True)
