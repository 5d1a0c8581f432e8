"""Counting single items without flooding the driver."""

from collections.abc import Iterator, Sequence
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from mfi_core.engine import history
from mfi_core.engine.history import EVERYTHING, Scope
from mfi_core.engine.plan import partitions_for
from mfi_core.engine.runner import Parcel, Runner, by_part, note, only
from mfi_core.store.state import Part
from mfi_core.summary.tally import NO_LABELS, FIList, ItemCounts, add_up
from mfi_core.summary.text import hashes, spread

_FEW_LABELS = 1 << 18
_LABEL_COST = 16  # a label takes as much memory as this many items


def count_items(
    runner: Runner,
    parts: Sequence[Part],
    least: int,
    known: pa.Array = NO_LABELS,
    scope: Scope = EVERYTHING,
) -> tuple[ItemCounts, int]:
    """The counts of at least the `known` items and those with `least`; and the transactions."""
    if not parts:
        return add_up([]), 0
    heads = history.read(runner, parts, scope, bodies=False)
    labels = sum(part.labels for part in parts)
    if labels <= _FEW_LABELS:
        notes = heads.map(partial(_add_up_task, 0)).run()
    else:
        n = partitions_for(runner, None, _LABEL_COST * labels)
        totals = heads.map(partial(_add_up_task, n)).shuffle(n)
        notes = totals.map(partial(_withhold, least, known)).run()
    return add_up(only(ItemCounts, notes)), sum(only(int, notes))


def count_for(runner: Runner, parts: Sequence[Part], fi_list: FIList, floor: int) -> ItemCounts:
    """The counts that an FI-list needs: of its entries, and of the arrivals that would survive."""
    return count_items(runner, parts, floor - fi_list.ceiling + 1, fi_list.labels)[0]


def _add_up_task(partitions: int, parcels: Iterator[Parcel]) -> Iterator[Parcel]:
    """Add up a task's blocks, for the driver or else for so many partitions."""
    heads = [parcel.head for parcel in parcels]
    yield note(sum(head.transactions for head in heads))
    total = add_up([head.items for head in heads])
    if not partitions:
        yield note(total)
        return
    for part, members in spread(hashes(total.labels), partitions):
        yield Parcel(part, ItemCounts(total.labels.take(members), total.counts[members]))


def _withhold(least: int, known: pa.Array, parcels: Iterator[Parcel]) -> Iterator[Parcel]:
    for _, pieces in by_part(parcels):
        labels, counts, _ = add_up(pieces)
        sent = (counts >= least) | pc.is_in(labels, known).to_numpy(zero_copy_only=False)
        yield note(ItemCounts(labels.filter(sent), counts[sent], int(counts[~sent].max(initial=0))))
