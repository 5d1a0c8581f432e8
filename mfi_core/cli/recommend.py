"""`mfi recommend`."""

import sys
from pathlib import Path
from typing import Any

import click
import pyarrow as pa

from mfi_core.analysis.listing import Listing, facts_of
from mfi_core.analysis.names import labelled
from mfi_core.analysis.rule_settings import RuleSettings
from mfi_core.cli.ask import period_option, state_argument, threshold_options, without_option
from mfi_core.cli.options import settings_options
from mfi_core.cli.printing import SHORT, output_options, print_table
from mfi_core.settings import Settings

_SHAPES = ["items", "fields", "one_hot", "transaction"]
_READING = [*_SHAPES, "item_separator", "separator", "header", "encoding", "ignore_column"]


@click.command()
@state_argument
@click.argument("cart", metavar="[ITEM]...", nargs=-1)
@click.option(
    "--carts",
    metavar="FILE",
    help="Read many carts from a file: one on each line, unless --items or the like gives "
    "another shape.",
)
@click.option(
    "--top",
    type=click.IntRange(1),
    default=3,
    metavar="N",
    help="The most offers for one cart. Default: 3.",
)
@settings_options(RuleSettings, ["min_confidence", "min_lift", "significant"])
@threshold_options
@without_option
@period_option
@settings_options(Listing, ["max_size", "names"])
@output_options
@settings_options(Settings, _READING)
def recommend(
    output: Any,
    cart: tuple[str, ...],
    carts: str | None,
    as_json: bool,
    to: Path | None,
    **options: Any,
) -> None:
    """List what to offer a cart: items that it lacks, by their most confident rule.

    \b
    mfi recommend out "whole milk" yogurt
    mfi recommend out --carts open.csv --transaction cart --items sku --to offers.parquet
    """
    from mfi_core.analysis import offers, source  # they load Numba

    reading = {name: value for name in _READING if (value := options.pop(name)) is not None}
    if bool(cart) == bool(carts):
        raise click.UsageError("give either the items of one cart or --carts FILE.")
    if reading and not carts:
        raise click.UsageError("the options that say how to read a file need --carts FILE.")
    given = _read(carts, reading) if carts else pa.table({"items": [cart]})
    table = offers.recommend(output, given["items"], **options)
    if "key" in given.column_names:
        table = table.set_column(0, "cart", given["key"].take(table["cart"]))
    if cart and not len(table):
        names = Listing.of(names=options["names"]).known_names
        source.ask(output, options["spark"], lambda state: state.warn_of_unseen(cart, names))
    if as_json or to:
        print_table(table, as_json, to)
    else:
        _print_for_people(table, options["top"] if cart else SHORT)


def _read(path: str, reading: dict[str, Any]) -> pa.Table:
    from mfi_core.cli.preview import first_of

    has_shape = any(reading.get(name) for name in _SHAPES)
    settings = Settings.of(min_count=1, baskets=not has_shape, **reading)
    return first_of(path, settings, sys.maxsize)[0]


def _print_for_people(table: pa.Table, most: int) -> None:
    shown, notes = table[:most], []
    if len(table) > most:
        notes = [f"The first {most} of {len(table):,} rows; --json or --to FILE gives all."]
    elif not len(table):
        notes = ["No rule offers anything; a lower --min-support gives more rules."]
    if "because_names" in shown.column_names:
        because = labelled(shown["because"], shown["because_names"])
        shown = shown.drop_columns(["because", "because_names"]).append_column("because", because)
    print_table(shown, title=f"Offers from {facts_of(table)['rules']:,} rules", notes=notes)
