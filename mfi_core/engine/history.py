"""The history: transactions in self-contained blocks, written once and seldom read."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mfi_core.engine.parcels import Block, Contents
from mfi_core.engine.runner import Flow, Parcel, Runner, note, only
from mfi_core.errors import MfiError
from mfi_core.settings import MiningSettings
from mfi_core.store.state import Part, Saved
from mfi_core.summary.blocks import as_lists, encode, is_transaction
from mfi_core.summary.rows import item_counts, occurrences, take
from mfi_core.summary.tally import ItemCounts, add_up, positions

_BLOCK_BYTES = 1 << 21
_NOTED_LABELS = 1 << 15  # a task tells the driver its counts if it has no more items than this


class Scope(NamedTuple):
    """Which transactions of the history count. Ranges include both ends."""

    panes: tuple[int, int] | None = None
    holding: str | None = None
    windows: tuple[int, int] | None = None

    def meets(self, part: Part) -> bool:
        ranges = (self.panes, part.panes), (self.windows, part.windows)
        return all(not span or (span[0] <= has[1] and has[0] <= span[1]) for span, has in ranges)

    def spans(self, part: Part) -> bool:
        ranges = (self.panes, part.panes), (self.windows, part.windows)
        inside = all(not span or (span[0] <= has[0] and has[1] <= span[1]) for span, has in ranges)
        return inside and self.holding is None


EVERYTHING = Scope()


class Stored(NamedTuple):
    """Transactions that were written but are not yet part of a state."""

    part: Part | None  # None: there were none
    counts: ItemCounts | None  # None: too many items for the driver
    integer_items: bool | None
    bad_rows: int
    notes: list[Any]

    @property
    def transactions(self) -> int:
        return self.part.transactions if self.part else 0


class _Written(NamedTuple):
    part: Part
    integer_items: bool | None


class _Tally(NamedTuple):
    counts: ItemCounts | None
    bad_rows: int


def write(runner: Runner, blocks: Flow) -> Stored:
    """Save a flow that came through `to_blocks`."""
    saved, notes = runner.save(blocks, "history")
    written, tallies = only(_Written, notes), only(_Tally, notes)
    counts = only(ItemCounts, (tally.counts for tally in tallies))
    integers = [each.integer_items for each in written if each.integer_items is not None]
    return Stored(
        part=_total(saved, [each.part for each in written]) if written else None,
        counts=add_up(counts) if len(counts) == len(tallies) else None,
        integer_items=all(integers) if integers else None,
        bad_rows=sum(tally.bad_rows for tally in tallies),
        notes=notes,
    )


def _total(saved: Saved, parts: Sequence[Part]) -> Part:
    def span(ranges: list[Any]) -> Any:
        return (min(low for low, _ in ranges), max(high for _, high in ranges)) if ranges else None

    return Part(
        saved=saved,
        transactions=sum(part.transactions for part in parts),
        items=sum(part.items for part in parts),
        labels=sum(part.labels for part in parts),
        windows=span([part.windows for part in parts]),
        panes=span([part.panes for part in parts]),
        keys=span([part.keys for part in parts if part.keys]),
    )


def to_blocks(
    settings: MiningSettings, window: int | None, parcels: Iterator[Parcel]
) -> Iterator[Parcel]:
    """Encode record batches of transactions: new ones of `window`, or those from `to_batches`."""
    counts: ItemCounts | None = add_up([])
    bad_rows = 0
    for batch in _large_batches(parcel.body for parcel in parcels):
        keep = is_transaction(batch["items"])
        if "problem" in batch.schema.names:
            bad_rows += len(batch) - batch["problem"].null_count
            keep = pc.and_(keep, batch["problem"].is_null())
        if keep.false_count:
            batch = batch.filter(keep)
        if not len(batch):
            continue
        block, contents = _encode(batch, settings, window)
        yield Parcel(0, block, contents)
        is_list = hasattr(batch["items"].type, "value_type")
        integers = is_list and pa.types.is_integer(batch["items"].type.value_type)
        yield note(
            _Written(_describe(block, contents), integers if contents.items.labels else None)
        )
        if counts is not None:
            few = max(len(counts.labels), len(contents.items.labels)) <= _NOTED_LABELS
            counts = add_up([counts, contents.items]) if few else None
    yield note(_Tally(counts, bad_rows))


def _large_batches(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    waiting: list[pa.RecordBatch] = []
    size = 0
    for batch in batches:
        if waiting and (size + batch.nbytes > _BLOCK_BYTES or batch.schema != waiting[0].schema):
            yield _joined(waiting)
            waiting, size = [], 0
        waiting.append(batch)
        size += batch.nbytes
    if waiting:
        yield _joined(waiting)


def _joined(batches: list[pa.RecordBatch]) -> pa.RecordBatch:
    return batches[0] if len(batches) == 1 else pa.concat_batches(batches)


def _encode(
    batch: pa.RecordBatch, settings: MiningSettings, window: int | None
) -> tuple[Block, Contents]:
    def numbers(name: str, default: int) -> np.ndarray:
        if name not in batch.schema.names:
            return np.full(len(batch), default, np.int64)
        return batch[name].to_numpy().astype(np.int64)

    rows, counts = encode(batch["items"], numbers("weight", 1), settings.exclude_item)
    if window is None:
        block = Block(rows, numbers("pane", 0), numbers("window", 0))
    elif (longest := rows.lengths.max()) > settings.max_basket:
        raise MfiError(
            f"a transaction has {longest:,} items, over --max-basket {settings.max_basket:,}; "
            "check what a transaction is, or raise the limit"
        )
    else:
        block = Block(rows, numbers("time", 0) // settings.pane_seconds, numbers("window", window))
    keys = batch["key"].cast(pa.string()) if "key" in batch.schema.names else None
    return block, Contents(counts, int(rows.weights.sum()), int(block.windows.min()), keys)


def _describe(block: Block, contents: Contents) -> Part:
    return Part(
        saved=Saved(name="", bytes=0),
        transactions=contents.transactions,
        items=len(block.rows.items),
        labels=len(contents.items.labels),
        windows=(contents.first_window, int(block.windows.max())),
        panes=(int(block.panes.min()), int(block.panes.max())),
        keys=contents.keys and tuple(pc.min_max(contents.keys).as_py().values()),
    )


def to_batches(parcels: Iterator[Parcel]) -> Iterator[Parcel]:
    """Decode blocks, to store them anew."""
    for _, block, contents in parcels:
        columns = {
            "items": as_lists(block.rows, contents.items.labels.take(block.rows.items)),
            "weight": block.rows.weights,
            "pane": block.panes,
            "window": block.windows,
        }
        yield Parcel(
            0, pa.record_batch(columns | ({"key": contents.keys} if contents.keys else {}))
        )


def read(
    runner: Runner, parts: Sequence[Part], scope: Scope = EVERYTHING, *, bodies: bool = True
) -> Flow:
    """The blocks in scope. Without `bodies`, their heads alone are read where those suffice."""
    parts = [part for part in parts if scope.meets(part)]
    if all(map(scope.spans, parts)):
        return runner.load([part.saved for part in parts], bodies=bodies)
    return runner.load([part.saved for part in parts]).map(partial(_cut_to, scope))


def _cut_to(scope: Scope, parcels: Iterator[Parcel]) -> Iterator[Parcel]:
    for _, block, contents in parcels:
        labels = contents.items.labels
        chosen = np.full(block.rows.size, scope.holding is None)
        if scope.holding is not None:
            keys = positions(labels, pa.array([scope.holding], pa.string()))
            starts, places = occurrences(block.rows, keys, 1, False)
            chosen[places[: starts[1]] >> np.uint64(32)] = True
        for span, column in (scope.panes, block.panes), (scope.windows, block.windows):
            if span:
                chosen &= (span[0] <= column) & (column <= span[1])
        if chosen.any():
            rows = take(block.rows, chosen)
            head = contents._replace(
                items=ItemCounts(labels, item_counts(rows, len(labels))),
                transactions=int(rows.weights.sum()),
                keys=contents.keys and contents.keys.filter(chosen),
            )
            yield Parcel(0, Block(rows, block.panes[chosen], block.windows[chosen]), head)


def holding_any(runner: Runner, parts: Sequence[Part], labels: pa.Array) -> list[Part]:
    """The parts that may hold one of these items, found from the heads of their blocks."""
    if len(parts) == 1:
        return list(parts)
    windows = read(runner, parts, bodies=False).map(partial(_windows_holding, labels)).run()
    return [part for part in parts if any(part.windows[0] <= w <= part.windows[1] for w in windows)]


def _windows_holding(labels: pa.Array, parcels: Iterator[Parcel]) -> Iterator[Parcel]:
    heads = (parcel.head for parcel in parcels)
    found = {head.first_window for head in heads if pc.is_in(head.items.labels, labels).true_count}
    return map(note, found)
