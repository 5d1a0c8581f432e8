"""The two sides of a comparison: snapshots, periods or groups."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mfi_core.analysis.change_settings import ChangeSettings
from mfi_core.analysis.groups import group_scope
from mfi_core.analysis.listing import spelt
from mfi_core.analysis.periods import held_panes, period_scope, recent
from mfi_core.analysis.snapshots import read_snapshot
from mfi_core.analysis.source import Source
from mfi_core.errors import MfiError
from mfi_core.history.scope import Scope
from mfi_core.job.in_memory import StreamMiner
from mfi_core.store.manifest import SnapshotRecord

SHORT_SET = 3  # every frequent set of up to this many items is compared


class Tally(NamedTuple):
    """What one side knows of each itemset: its count lies from `low` to `high`."""

    low: np.ndarray
    high: np.ndarray
    counted: np.ndarray  # whether `low` is a count that was taken, and not a mere bound
    min_count: int
    transactions: int

    def shares(self) -> tuple[np.ndarray, np.ndarray]:
        return self.low / self.transactions, self.high / self.transactions

    def columns(self, side: str) -> dict[str, pa.Array]:
        return {
            f"support_{side}": pa.array(self.low / self.transactions, mask=~self.counted),
            f"count_{side}": pa.array(self.low, mask=~self.counted),
            f"max_error_{side}": pa.array(self.high - self.low, mask=~self.counted),
        }


@dataclass(frozen=True)
class Counted:
    """A side whose transactions the history can tell from the rest."""

    name: str
    source: Source
    scope: Scope

    @cached_property
    def transactions(self) -> int:
        return self.source.transactions(self.scope)

    def itemsets(self, max_size: int | None) -> Iterator[pa.Table]:
        short = min(max_size or SHORT_SET, SHORT_SET)
        if self.source.settings.kind == "all":
            yield self.source.itemsets(self.scope, max_size)[0]
            return
        yield self.source.at(kind="all").itemsets(self.scope, short)[0]
        if short != max_size:
            yield self.source.itemsets(self.scope)[0]

    def tally(self, itemsets: pa.Array) -> Tally:
        count, _, total = self.source.counts(itemsets, self.scope)
        counted = np.ones(len(count), bool)
        return Tally(count, count, counted, self.source.settings.threshold(total), total)

    def narrowed(self, name: str, **scope: Any) -> Counted:
        return Counted(name, self.source, self.scope._replace(**scope))


@dataclass(frozen=True)
class Listed:
    """A side of which only the snapshot is left."""

    record: SnapshotRecord
    table: pa.Table

    @property
    def name(self) -> str:
        return f"snapshot {self.record.number}"

    @property
    def transactions(self) -> int:
        return self.record.transactions

    def itemsets(self, max_size: int | None) -> Iterator[pa.Table]:
        yield self.table.filter(self.table["size"].to_numpy() <= (max_size or np.inf))

    def rows(self, itemsets: pa.Array) -> pa.Table:
        """The snapshot's row for each set; nulls where it has none."""
        alike = self.table.filter(pc.is_in(self.table["size"], pc.list_value_length(itemsets)))
        return alike.take(pc.index_in(spelt(itemsets), spelt(alike["items"])))

    def tally(self, itemsets: pa.Array) -> Tally:
        least, total = self.record.min_count, self.record.transactions
        rows = self.rows(itemsets)
        listed = rows["count"].is_valid().to_numpy()
        count, error = (rows[name].fill_null(0).to_numpy() for name in ("count", "max_error"))
        # A set that is not listed may still be frequent, but only inside one that is.
        inside = listed.copy()
        inside[~listed] = self._inside(itemsets.filter(~listed))
        low = np.where(listed, count, inside * least * self.record.exact)
        high = np.where(listed, count + error, np.where(inside, total, least - 1))
        return Tally(low, high, listed, least, total)

    def _inside(self, itemsets: pa.Array) -> np.ndarray:
        if self.record.kind == "all" or not len(itemsets) or not len(self.table):
            return np.zeros(len(itemsets), bool)
        miner = StreamMiner(
            min_count=len(self.table), max_basket=pc.max(self.table["size"]).as_py()
        )
        miner.update(self.table["items"])
        return Source(miner.runner, miner.settings, miner.state).counts(itemsets).count > 0


Side = Counted | Listed


def sides_for(source: Source, given: Sequence[int | str], asked: ChangeSettings) -> list[Any]:
    if asked.last:
        stretches = recent(source, asked.last, asked.against)
        if not given:
            return [Counted(name, source, scope) for name, scope in stretches]
        if asked.against:
            raise MfiError("two groups are compared with each other; leave out --against")
        name, scope = stretches[1]
        groups = (Counted(str(g), source, group_scope(source, Scope(), str(g))) for g in given)
        return [each.narrowed(f"{each.name}, {name}", panes=scope.panes) for each in groups]
    given = given or latest_two(source)
    if asked.significant and all(_is_snapshot(source, each) for each in given):
        return apart(source, given)
    sides = [side(source, each, asked.significant) for each in given]
    if asked.significant and any(isinstance(each, Listed) for each in sides):
        raise MfiError("the history can no longer count that snapshot; compare two periods")
    return sides


def apart(source: Source, numbers: Sequence[int | str]) -> list[Counted]:
    """A snapshot includes the earlier ones, so the later side is only what has come since."""
    records = [_record(source, int(number)) for number in numbers]
    old, new = sorted(records, key=lambda record: record.number)
    added = f"what snapshot {new.number} added to it"
    sides = [
        Counted(f"snapshot {old.number}", source, Scope(windows=(1, old.window))),
        Counted(added, source, Scope(windows=(old.window + 1, new.window))),
    ]
    return sides if old is records[0] else sides[::-1]


def latest_two(source: Source) -> tuple[int, int]:
    latest = source.stored.snapshot().number
    if latest < 2:
        raise MfiError("there is only one snapshot; run the job on more input, or give two periods")
    return latest - 1, latest


def side(source: Source, given: int | str, may_be_empty: bool = False) -> Side:
    text = str(given).strip()
    if "=" in text:
        return Counted(text, source, group_scope(source, Scope(), text))
    if not _is_snapshot(source, given):
        return Counted(text, source, period_scope(source, text, may_be_empty=may_be_empty))
    record = _record(source, number := int(text))
    scope = Scope(windows=(1, record.window))
    unchanged = source.has_history and record.window >= source.state.regrouped_at
    if unchanged and source.transactions(scope) == record.transactions:
        return Counted(f"snapshot {number}", source, scope)
    return Listed(record, read_snapshot(source.stored, number))


def _record(source: Source, number: int) -> SnapshotRecord:
    """The history can outlive a snapshot's files."""
    records = source.stored.snapshots()
    return records[number - 1] if 1 <= number <= len(records) else source.stored.snapshot(number)


def _is_snapshot(source: Source, given: int | str) -> bool:
    """`2011` is a period, unless there is a snapshot of that number."""
    text = str(given).strip()
    if not (text.isascii() and text.isdigit()):
        return False
    latest = source.output and source.output.manifest.snapshot
    may_be_year = isinstance(given, str) and len(given) == 4 and held_panes(source)
    return not may_be_year or bool(latest and int(text) <= latest.number)
