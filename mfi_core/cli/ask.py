"""`mfi query`, `count`, `rules`, `diff` and `report`: questions to the stored state."""

from functools import wraps
from pathlib import Path
from typing import Any

import click
import numpy as np

import mfi_core
from mfi_core.analysis.change_settings import ChangeSettings
from mfi_core.analysis.listing import Listing, facts_of
from mfi_core.analysis.rule_settings import RuleSettings
from mfi_core.analysis.snapshots import open_output
from mfi_core.cli.options import Command, settings_options
from mfi_core.cli.printing import output_options, printable
from mfi_core.cli.show import exactness, listing_options, noun, print_listing, shortened
from mfi_core.settings.job import JobSettings
from mfi_core.settings.mining import MiningSettings
from mfi_core.store.files import local_path

threshold_options = settings_options(MiningSettings, ["min_support", "min_count", "max_itemsets"])
period_option = click.option(
    "--period",
    metavar="FROM..TO",
    help="Use only the transactions of this period, such as 2011-11-01..2011-11-30.",
)
without_option = click.option(
    "--without",
    metavar="ITEM",
    multiple=True,
    help="Answer as if this item were in no transaction. Repeats.",
)
by_option = click.option(
    "--by",
    metavar="COLUMN",
    multiple=True,
    help="Give a separate answer for each value of this column, which the job's --by must name. "
    "Repeats.",
)
group_option = click.option("--group", metavar="COLUMN=VALUE", help="Answer for this group alone.")


def state_argument(command: Command) -> Command:
    """Add OUTPUT and `--master`. The command gets OUTPUT opened, and `spark`: a session or None."""

    @wraps(command)
    def opened(output: str, master: str | None, conf: tuple[str, ...], **others: Any) -> Any:
        properties = JobSettings.of(conf=conf).conf
        # A local OUTPUT is checked before the JVM starts; a remote one is read through it.
        local = local_path(output) and open_output(output)
        spark = None
        if master:
            from mfi_core.spark.session import session

            spark = session(master, properties)
        return command(output=local or open_output(output, properties), spark=spark, **others)

    on_spark = click.option(
        "--master", metavar="URL", help="Search on this Spark master. Default: in this process."
    )
    return click.argument("output")(on_spark(settings_options(JobSettings, ["conf"])(opened)))


@click.command()
@state_argument
@threshold_options
@click.option(
    "--kind",
    metavar="maximal|closed|all",
    help="Which frequent itemsets to list. Default: as in the job.",
)
@period_option
@by_option
@group_option
@without_option
@listing_options
@output_options
def query(as_json: bool, to: Path | None, **options: Any) -> None:
    """List the itemsets at another threshold, of another kind or in a period.

    \b
    mfi query out --min-support 0.5% --kind closed
    mfi query out --kind all --min-size 2 --max-size 3 --period 2011-11
    mfi query out --by store --top 5
    """
    table = mfi_core.query(**shortened(options, as_json, to))
    facts = facts_of(table)
    title = f"{noun(facts['kind']).capitalize()} in {_among(facts, options)}"
    title += "" if options["by"] else f", {_at(facts['min_count'])}"
    title += "" if facts["exact"] else f"; {exactness(False)}"
    print_listing(table, as_json, to, title, always=not facts["exact"])


@click.command()
@state_argument
@click.argument("items", metavar="ITEM...", nargs=-1, required=True)
@period_option
@by_option
@group_option
@settings_options(Listing, ["names"])
@output_options
def count(as_json: bool, to: Path | None, **options: Any) -> None:
    """Count the transactions that hold all of these items.

    \b
    mfi count out "whole milk" yogurt
    """
    table = mfi_core.count(**options)
    title = f"Among {_among(facts_of(table), options)}"
    print_listing(table, as_json, to, title, always=True)


@click.command()
@state_argument
@settings_options(RuleSettings)
@click.option(
    "--merge/--no-merge",
    default=True,
    help="Give one row to rules that cover the same transactions. Default: yes.",
)
@click.option(
    "--given",
    metavar="ITEM",
    multiple=True,
    help="List only rules that have this item on the left. Repeats.",
)
@click.option(
    "--then",
    metavar="ITEM",
    multiple=True,
    help="List only rules that predict this item. The threshold then applies among the "
    "transactions that hold it. Repeats.",
)
@threshold_options
@period_option
@by_option
@group_option
@without_option
@listing_options
@output_options
def rules(as_json: bool, to: Path | None, **options: Any) -> None:
    """List association rules, highest lift first. Sizes count both sides of a rule.

    \b
    mfi rules out --min-confidence 30% --min-lift 2
    mfi rules out --given pasta --without bag --to rules.xlsx
    mfi rules out --then status=500 --min-confidence 10%
    """
    table = mfi_core.rules(**shortened(options, as_json, to))
    facts = facts_of(table)
    if options["by"]:
        title = f"Rules in {_among(facts, options)}"
    else:
        holding = [f" that hold {item}" for item in facts["then"]] or [""]
        sizes = np.column_stack([facts["transactions"], facts["min_count"]])
        title = "Rules " + "; ".join(
            f"in {_among({'transactions': total}, options)}{which}, {_at(least)}"
            for which, (total, least) in zip(holding, sizes, strict=True)
        )
    hide = {"size", "antecedent_count", "consequent_count"} - {options["sort"]}
    print_listing(table, as_json, to, title, hide=[*hide])


@click.command()
@state_argument
@click.argument("before", metavar="[A", required=False)
@click.argument("after", metavar="B]", required=False)
@settings_options(ChangeSettings)
@click.option("--exit-code", is_flag=True, help="Exit with status 3 if there is a row.")
@group_option
@threshold_options
@listing_options
@output_options
def diff(as_json: bool, to: Path | None, exit_code: bool, **options: Any) -> None:
    """List what changed from A to B: two snapshots, periods or groups. Default: the latest two.

    \b
    mfi diff out --last 1h --against 24h --significant --exit-code
    mfi diff out 3 7
    mfi diff out store=1 store=2
    mfi diff out 2011-09-01..2011-09-30 2011-11-01..2011-11-30
    """
    table = mfi_core.diff(**shortened(options, as_json, to))
    facts = facts_of(table)
    old, new = facts["transactions"]
    title = f"From {facts['before']} ({old:,} transactions) to {facts['after']} ({new:,})"
    notes = [
        f"The history cannot count {name}: a support that its list does not give is shown as -."
        for name in facts["listed"]
    ]
    if facts.get("unknown"):
        notes.append(f"{facts['unknown']:,} more sets may have changed either way.")
    if facts.get("unweighed"):
        notes.append(f"{facts['unweighed']:,} less surprising changes were left out.")
    hide = {"size", "count_before", "count_after", *["difference"] * ("tried" in facts)}
    print_listing(table, as_json, to, title, notes, hide=[*hide - {options["sort"]}])
    if exit_code and facts["rows"]:
        raise click.exceptions.Exit(3)


@click.command()
@state_argument
@click.argument("file", metavar="FILE.html")
@listing_options
def report(**options: Any) -> None:
    """Write one offline page: what goes together, what goes with an item, and what changed.

    \b
    mfi report out report.html --names products.csv:id:name
    """
    mfi_core.report(**options)
    click.echo(f"Wrote {printable(options['file'])}", err=True)


def _among(facts: dict[str, Any], options: dict[str, Any]) -> str:
    if options["by"]:
        return f"{facts['groups']:,} groups, each against its own transactions"
    of_group = f" of {options['group']}" if options["group"] else ""
    return f"{facts['transactions']:,} transactions{of_group}"


def _at(min_count: int) -> str:
    return f"at a count of {min_count:,} or more"
