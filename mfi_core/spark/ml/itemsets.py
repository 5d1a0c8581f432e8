"""The itemsets of a DataFrame."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame

from mfi_core.algorithms.answer import Answer
from mfi_core.algorithms.base import Query
from mfi_core.algorithms.groups import GroupAnswer, search_groups
from mfi_core.algorithms.steps import search
from mfi_core.analysis.groups import Asked
from mfi_core.analysis.listing import Listing
from mfi_core.analysis.queries import for_top_alone, sought
from mfi_core.analysis.source import Items, Source
from mfi_core.flow.runner import Chunk, result
from mfi_core.history.scope import EVERYTHING
from mfi_core.settings import JobSettings, Settings
from mfi_core.settings.arguments import speaks_python
from mfi_core.spark.batch import computed, runner_for, store_frame

_LISTING = ("top", "containing", "min_size", "max_size")


@speaks_python
def mine(df: DataFrame, *, without: Items = None, **options: Any) -> DataFrame:
    """The exact frequent itemsets of a DataFrame, with the columns of a snapshot.

    `options` are those of `mfi run` that say what a transaction is and what to mine, such as
    `items="basket", min_support=0.01`, and the `by`, `top`, `containing`, `min_size` and `max_size`
    of `mfi_core.mine`. The search runs at once, and reads `df` once. The result is cached;
    `unpersist()` it when you are done.
    """
    wanted = Listing.checked(sort="count", **{name: options.pop(name, None) for name in _LISTING})
    needs = for_top_alone(wanted, options)
    settings = Settings.one_shot(JobSettings.model_fields, **options | needs)
    with runner_for(df) as runner:
        source = Source(runner, settings, store_frame(runner, df, settings).alone, by=settings.by)
        scope = source.without(EVERYTHING, without, wanted)
        groups = Asked(settings.by, None).groups(source, scope)
        flow: Any
        if needs:
            table = sought(source, scope, groups, wanted, by_top=True)
        else:
            query = Query(settings, scope, wanted.max_size)
            answer: Answer | GroupAnswer = (
                search_groups(runner, source.state, query, groups)
                if groups
                else search(runner, source.state, query)
            )
            flow = answer.batches().map(partial(_matching, wanted))
            if wanted.top is None:
                return computed(runner, runner.frame(flow, answer.schema), answer.checked)
            leaders = flow.map(partial(_leading, wanted, answer.schema)).run()
            table = pa.concat_tables([answer.schema.empty_table(), *leaders])
        table = wanted.apply(table).replace_schema_metadata().combine_chunks()
        return computed(runner, runner.frame(runner.distribute(table.to_batches()), table.schema))


def _matching(wanted: Listing, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    for _, batch, _ in chunks:
        keep = wanted.matches(pa.table(batch))
        yield Chunk(0, batch if keep.all() else batch.filter(keep))


def _leading(wanted: Listing, schema: pa.Schema, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    """Only a task's own first rows can be among the first of all."""
    yield result(wanted.apply(pa.Table.from_batches((chunk.body for chunk in chunks), schema)))
