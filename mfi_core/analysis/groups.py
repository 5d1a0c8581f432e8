"""Questions to one group, or to each."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, Self
from uuid import uuid4

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mfi_core.algorithms.groups import Groups, dealt_out, filed, groups_in, members_in
from mfi_core.analysis.levels import united
from mfi_core.analysis.narrowing import reread
from mfi_core.analysis.source import Source, Subject, is_data
from mfi_core.errors import MfiError
from mfi_core.flow.runner import Chunk, result
from mfi_core.flow.threads import MemoryRunner
from mfi_core.history import blocks
from mfi_core.history.items import count_items
from mfi_core.history.scope import Scope
from mfi_core.inputs.advice import matching
from mfi_core.search.watch import too_many
from mfi_core.settings import InputSettings, MiningSettings
from mfi_core.store.state import State
from mfi_core.summary.blocks import as_lists
from mfi_core.summary.rows import item_counts, rows_of, section
from mfi_core.summary.tally import ItemCounts

type Columns = Iterable[str] | str | None


class Asked(NamedTuple):
    """A question's `by` and `group`. With both, it is for each group within the one."""

    by: tuple[str, ...]
    group: str | None

    @classmethod
    def of(cls, by: Columns, group: str | None) -> Self:
        return cls(InputSettings.of(by=by).by, group)

    @property
    def columns(self) -> tuple[str, ...]:
        """Those by which data must be filed."""
        column = [] if self.group is None else [_parts(self.group)[0]]
        return (*self.by, *(name for name in column if not matching(name, self.by)))

    def reading(self, subject: Subject, reading: Mapping[str, Any]) -> dict[str, Any]:
        """Data is filed under the groups that the question names."""
        needed = self.columns and is_data(subject, reading)
        return {**reading, "by": self.columns} if needed else dict(reading)

    def scope(self, source: Source, scope: Scope) -> Scope:
        return scope if self.group is None else group_scope(source, scope, self.group)

    def groups(self, source: Source, scope: Scope) -> Groups | None:
        by = list(dict.fromkeys(_column(source, name) for name in self.by))
        return groups_in(source.runner, source.state, by, scope) if by else None


def facts_about(groups: Groups) -> dict[str, Any]:
    return {"groups": len(groups.labels)}


def group_scope(source: Source, scope: Scope, group: str) -> Scope:
    """The part of the scope that is in the group `COLUMN=VALUE`."""
    name, value = _parts(group)
    column = _column(source, name)
    within = scope._replace(group=(column, value))
    if not source.transactions(within):
        known = groups_in(source.runner, source.state, [column], scope).labels.sort()[:3]
        some = f"there are groups such as {', '.join(map(repr, known.to_pylist()))}"
        when = " in this period" if scope.panes else ""
        cure = some if known else f"no transaction has a value for {column!r}"
        raise MfiError(f"the group {group!r} has no transactions{when}; {cure}")
    return within


def _parts(group: str) -> tuple[str, str]:
    name, _, value = (text.strip() for text in str(group).partition("="))
    if not (name and value):
        raise MfiError(f"{group!r} is no group; write it as COLUMN=VALUE, such as store=7")
    return name, value


def _column(source: Source, name: str) -> str:
    """The column as the history spells it."""
    known = [column.replace("`", "") for column in source.by]
    for place in matching(name, known):
        return known[place]
    instead = f"ask by {' or '.join(map(repr, known))}, or " if known else ""
    raise MfiError(
        f"the transactions were not filed by {name!r}; {instead}read them again with --by {name!r}"
    )


def counts_within(
    source: Source, scope: Scope, by: Sequence[str], groups: pa.Array, sets: pa.Array
) -> np.ndarray:
    """Count each set in its group, which for this becomes an item that no other can be like."""
    mark = uuid4().hex
    stage = partial(_with_marks, by, mark)
    marked = reread(source, lambda run, parts: blocks.read(run, parts).map(stage))
    items = [sets.flatten().cast(pa.string()), pc.binary_join_element_wise(mark, groups, mark, "")]
    owners = np.append(sets.value_parent_indices(), np.arange(len(sets)))
    return marked.counts(united(pa.concat_arrays(items), owners, len(sets)), scope).count


def _with_marks(by: Sequence[str], mark: str, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    for partition, block, contents in chunks:
        rows, labels = block.rows, contents.items.labels
        for names, places, codes in filed(block, by):
            lengths = rows.lengths
            lengths[places] += 1
            items = np.insert(
                rows.items, rows.offsets[places].astype(np.int64), codes + len(labels)
            )
            rows = rows_of(lengths, items, rows.weights)
            labels = pa.concat_arrays([labels, pc.binary_join_element_wise(mark, names, mark, "")])
        header = contents._replace(items=ItemCounts(labels, item_counts(rows, len(labels))))
        yield Chunk(partition, block._replace(rows=rows), header)


def each_alone(
    source: Source, scope: Scope, groups: Groups, question: Callable[..., pa.Table]
) -> pa.Table:
    """Have tasks call `question(source, scope)` for each group, where no one search can answer.

    A group's source has its transactions of every period, as a threshold may depend on those.
    """
    runner, settings, state = source.runner, source.settings, source.state
    labels = count_items(runner, state.history, 1)[0].labels
    asked = partial(question, scope=scope._replace(group=None))
    nothing = Source(MemoryRunner(1), settings, State(integer_items=state.integer_items))
    stage = partial(_ask_each, settings, state.integer_items, groups, labels, asked)
    tables = (
        dealt_out(runner, settings, state, Scope(group=scope.group), groups, labels)
        .map(stage)
        .run()
    )
    if sum(map(len, tables)) > settings.max_itemsets:
        raise too_many(settings.max_itemsets, "rows in all groups together")
    return pa.concat_tables(
        [table for table in tables if len(table)] or [_named(asked(nothing), pa.scalar(""))]
    )


def _ask_each(
    settings: MiningSettings,
    integer_items: bool | None,
    groups: Groups,
    labels: pa.Array,
    question: Callable[[Source], pa.Table],
    chunks: Iterator[Chunk],
) -> Iterator[Chunk]:
    size = 0
    for block, numbers, bounds in members_in(chunks):
        for number, run in zip(numbers, map(slice, bounds, bounds[1:], strict=False), strict=False):
            rows, runner = section(block.rows, run), MemoryRunner(1)
            columns = {"items": as_lists(rows, labels.take(rows.items)), "weight": rows.weights}
            batch = pa.record_batch(columns | {"pane": block.panes[run]})
            state = blocks.write(runner, settings, runner.distribute([batch])).alone
            state = state.model_copy(update={"integer_items": integer_items})
            table = question(Source(runner, settings, state))
            if (size := size + len(table)) > settings.max_itemsets:
                raise too_many(settings.max_itemsets, "rows in all groups together")
            yield result(_named(table, groups.labels[number]))


def _named(table: pa.Table, group: pa.Scalar) -> pa.Table:
    return table.add_column(0, "group", pa.repeat(group, len(table)))
