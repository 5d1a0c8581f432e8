"""From a window's tables to its transactions: prepare, shape, and group by key."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from mfi_core.flow.records import PlainRows
from mfi_core.flow.runner import ASIDE, Chunk, Flow, Runner, partitions_for, result
from mfi_core.history import grouping
from mfi_core.history.blocks import FILE_BITS, dated, too_long
from mfi_core.inputs.preparing import Preparer
from mfi_core.inputs.sessions import Sessions
from mfi_core.inputs.shapes import shaped
from mfi_core.inputs.tables import Table
from mfi_core.settings import Settings
from mfi_core.store.state import InputState

_PLACE = ["file", "start", "row"]
_ROW_COST = 8  # a row on its way to its key takes as much memory as this many items


class Rejected(NamedTuple):
    """A bad row. `row` counts from `start`, the first byte of the range that its task read."""

    file: str
    start: int
    row: int
    problem: str
    text: str


class BadRows(NamedTuple):
    """Some bad rows, by their number and the first of them. With `skip` all are put aside."""

    first: Rejected
    size: int


class Fields(NamedTuple):
    """Which of the fields that the settings name some records had; for the others, a message."""

    found: set[str]
    missing: dict[str, str]
    spellings: frozenset[str] = frozenset()  # of the fields in use, as JSON records have them


class LookupMatches(NamedTuple):
    """The rows for each lookup's key, by whether they found a match."""

    rows: Counter[tuple[str, bool]]


class Doubts(NamedTuple):
    """How often each thing was met that the user should hear of."""

    counts: Counter[str]


class HalfWritten(NamedTuple):
    """The last line of the file with this number is left for later."""

    number: int


class Shaping:
    """The stages of one window. `number` is the window's."""

    def __init__(self, settings: Settings, preparer: Preparer, number: int = 1) -> None:
        self._settings, self._preparer, self._number = settings, preparer, number
        self._now = time.time()

    def transactions(
        self, runner: Runner, tables: Flow, items: int, before: InputState | None
    ) -> Flow:
        """The tables hold roughly so many `items`. With nothing `before`, they are all there is."""
        settings, rows = self._settings, tables.map(self._shape)
        if not settings.transaction:
            return rows
        n = partitions_for(runner, settings.partitions, _ROW_COST * items)
        if not settings.session_gap:
            spread = rows.map(partial(_spread, n))
            return spread.shuffle(n).map(grouping.group_partitions).map(self._check_lengths)
        watermark = before.watermark if before else None
        sessions = Sessions(settings, watermark, self._now, n, before is None)
        spread = rows.map(sessions.spread)
        if before and before.sessions:
            spread = spread.union(runner.load([before.sessions]).map(sessions.spread_open))
        return spread.shuffle(n).map(sessions.close).map(self._check_lengths)

    def _shape(self, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
        settings, joined = self._settings, Counter[tuple[str, bool]]()
        told = Fields(set(), {})
        for _, table, _ in chunks:
            if len(table):
                self._preparer.prepare(table, joined)
            rows = shaped(table, settings, self._now) if len(table) else None
            if table.tentative and table.bad_rows:
                yield result(HalfWritten(table.origin % (1 << FILE_BITS)))
                continue
            if +table.doubts:
                yield result(Doubts(table.doubts))
            used = filter(settings.reads, table.names if table.sparse else ())
            seen = Fields(
                told.found | table.found, table.missing | told.missing, told.spellings.union(used)
            )
            if seen != told:
                yield result(told := seen)
            if table.bad_rows:
                bad = [Rejected(table.subject, table.start, *row) for row in sorted(table.bad_rows)]
                yield from self._set_aside(bad)
                if settings.bad_rows == "fail":
                    break
            if rows:
                yield Chunk(0, self._placed(rows, table))
        yield result(LookupMatches(joined))

    def _placed(self, rows: pa.RecordBatch, table: Table) -> pa.RecordBatch:
        settings = self._settings
        if settings.session_gap:
            return _with_constant(rows, "lane", table.lane)
        if settings.transaction:
            rows = rows.append_column("row", pa.array(table.rows))
            rows = grouping.neighbours_merged(rows, settings.pane_seconds)
            file = pa.DictionaryArray.from_arrays(np.zeros(len(rows), np.int32), [table.subject])
            rows = _with_constant(rows.append_column("file", file), "start", table.start)
        return dated(settings, self._number, _with_constant(rows, "origin", table.origin))

    def _check_lengths(self, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
        """A key's transaction is named by its first row. A session has no key, as keys return."""
        for _, rows, _ in chunks:
            are_sessions = "row" not in rows.schema.names
            if problems := too_long(rows["items"], self._settings):
                firsts = rows.drop_columns("items").take(list(problems)).to_pylist()
                yield from self._set_aside(
                    [
                        Rejected(
                            row.get("file", ""),
                            row.get("start", 0),
                            row.get("row", 0),
                            why,
                            row["key"],
                        )
                        for row, why in zip(firsts, problems.values(), strict=True)
                    ]
                )
                rows = rows.filter(~np.isin(np.arange(len(rows)), list(problems)))
            if are_sessions:
                yield Chunk(0, dated(self._settings, self._number, rows.drop_columns("key")))
            else:
                yield Chunk(0, rows.drop_columns(_PLACE))

    def _set_aside(self, bad: Sequence[Rejected]) -> Iterator[Chunk]:
        yield result(BadRows(min(bad), len(bad)))
        if self._settings.bad_rows == "skip":
            columns = [pa.array(column) for column in zip(*bad, strict=True)]
            yield Chunk(ASIDE, PlainRows.of(pa.record_batch(columns, list(Rejected._fields))))


def _with_constant(rows: pa.RecordBatch, name: str, value: int) -> pa.RecordBatch:
    return rows.append_column(name, pa.array(np.full(len(rows), value)))


def _spread(partitions: int, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    for chunk in chunks:
        yield from grouping.by_key(chunk.body, partitions)
