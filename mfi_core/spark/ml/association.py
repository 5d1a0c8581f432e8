"""The rules of a DataFrame."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame

from mfi_core.algorithms.base import Query
from mfi_core.algorithms.steps import search
from mfi_core.analysis.listing import Listing, holds
from mfi_core.analysis.mined import Mined
from mfi_core.analysis.rule_settings import RuleSettings
from mfi_core.analysis.source import Items
from mfi_core.errors import MfiError
from mfi_core.flow.runner import Chunk
from mfi_core.settings import JobSettings, Settings
from mfi_core.settings.arguments import speaks_python
from mfi_core.settings.base import as_labels
from mfi_core.spark.batch import computed, runner_for, store_frame

BATCH_ROWS = 10_000


@speaks_python
def rules(
    df: DataFrame,
    min_confidence: float | str | None = None,
    *,
    given: Items = None,
    without: Items = None,
    merge: bool = True,
    **options: Any,
) -> DataFrame:
    """The rules of a DataFrame, as `mfi_core.rules` lists them: highest lift first.

    It takes the arguments of that function, but for `then`, `period`, `by` and `group`. The search
    runs at once, and reads `df` once. The result is cached; `unpersist()` it when you are done.
    """

    def taken(names: Iterable[str]) -> dict[str, Any]:
        values = {name: options.pop(name, None) for name in names}
        return {name: value for name, value in values.items() if value is not None}

    if unfit := taken(["then", "period", "kind", "by", "group"]):
        raise MfiError(
            f"`{next(iter(unfit))}` is not for the rules of a DataFrame; leave it out, or ask "
            "the OUTPUT of a job with mfi_core.rules"
        )
    passing = RuleSettings.of(min_confidence=min_confidence, **taken(RuleSettings.model_fields))
    wanted = Listing.checked(**taken(Listing.model_fields))
    premises, hidden, excluded = (
        as_labels(() if items is None else items)
        for items in (given, without, options.get("exclude_item"))
    )
    options["exclude_item"] = [*excluded, *(k for item in hidden for k in wanted.spellings(item))]
    settings = Settings.one_shot(JobSettings.model_fields, kind="all", **options)
    with runner_for(df) as runner:
        stored = store_frame(runner, df, settings)
        answer = search(runner, stored.alone, Query(settings, max_size=wanted.max_size))
        schema, total = answer.schema, stored.transactions

        def listed(itemsets: list[pa.RecordBatch]) -> pa.Table:
            mined = Mined.of(pa.Table.from_batches(itemsets, schema), total)
            table = mined.rules(passing, settings.max_itemsets, merge)
            for item in premises:
                table = table.filter(holds(table["antecedent"], wanted.spellings(item)))
            return wanted.apply(table, table["lift"].to_numpy())

        # A rule is judged against all others, so one task takes the itemsets, still as ranks.
        flow: Any = answer._replace(itemsets=answer.itemsets.shuffle(1)).batches()
        return computed(
            runner, runner.frame(flow.map(partial(_at_once, listed)), listed([]).schema)
        )


def _at_once(listed: Callable[..., pa.Table], chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    table = listed([chunk.body for chunk in chunks])
    return (Chunk(0, batch) for batch in table.to_batches(BATCH_ROWS))
