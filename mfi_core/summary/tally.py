"""The lossy tally that the FI-list and every OFI-list are, and the FI-list itself.

A tally has entries (item, count, missed) and one ceiling: the most that an item without an entry
can have had. A new entry starts with `missed` at the ceiling, so its true count lies between
`count` and `count + missed`. This holds for windows of any size.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mfi_core.jit import kernel

NO_LABELS = pa.array([], pa.string())


@kernel
def prune(
    entries: np.ndarray, counts: np.ndarray, missed: np.ndarray, ceiling: int, floor: int
) -> tuple[int, int]:
    """Drop the entries that cannot exceed `floor`, and zero their counts.

    Those that stay move to the front of `entries`. Returns their number, and the new ceiling.
    """
    kept = 0
    for k in range(len(entries)):
        item = entries[k]
        if counts[item] + missed[item] > floor:
            entries[kept] = item
            kept += 1
        else:
            ceiling = max(ceiling, counts[item] + missed[item])
            counts[item] = 0
    return kept, ceiling


class ItemCounts(NamedTuple):
    """Distinct labels with their counts. No item that is left out has more than `withheld`."""

    labels: pa.Array
    counts: np.ndarray
    withheld: int = 0


def add_up(pieces: Sequence[ItemCounts]) -> ItemCounts:
    if len(pieces) == 1:
        return pieces[0]
    labels = pa.concat_arrays([NO_LABELS, *(piece.labels for piece in pieces)]).dictionary_encode()
    counts = np.zeros(len(labels.dictionary), np.int64)
    if pieces:
        np.add.at(counts, labels.indices.to_numpy(), np.concatenate([p.counts for p in pieces]))
    return ItemCounts(labels.dictionary, counts, max((p.withheld for p in pieces), default=0))


def positions(labels: pa.Array, among: pa.Array) -> np.ndarray:
    """Where each label stands in `among`, or -1, as int32."""
    found = pc.index_in(labels, value_set=among).fill_null(-1)
    return found.to_numpy(zero_copy_only=False, writable=True)


def rarest_first(labels: pa.Array, counts: np.ndarray) -> np.ndarray:
    """The order by count, ties broken by label."""
    table = pa.table({"count": counts, "label": labels})
    order = pc.sort_indices(table, [("count", "ascending"), ("label", "ascending")])
    return order.to_numpy().astype(np.int64)


class FIList(NamedTuple):
    """The tally of single items. An item's position is its rank, which numbers it in the summary.

    By rank, `owners` (int32) is the partition of the item's suffix, and `doubts` is the largest
    count that a set of that suffix could have while the summary is not sure of it.
    """

    labels: pa.Array
    counts: np.ndarray
    missed: np.ndarray
    owners: np.ndarray
    doubts: np.ndarray
    ceiling: int

    @classmethod
    def empty(cls) -> FIList:
        none = np.zeros(0, np.int64)
        return cls(NO_LABELS, none, none, none.astype(np.int32), none, 0)

    @property
    def size(self) -> int:
        return len(self.labels)

    @property
    def bounds(self) -> np.ndarray:
        """The most that each item can have had."""
        return self.counts + self.missed

    @property
    def own_doubts(self) -> np.ndarray:
        """`doubts`, as far as the items' own entries tell."""
        return np.where(self.missed > 0, self.bounds, 0)

    def ranks_in(self, later: FIList) -> np.ndarray:
        """Each rank's later one, or -1 for an entry that has been dropped since.

        Dropping an entry raises the ceiling, so an item that has returned has missed more.
        """
        ranks = positions(self.labels, later.labels)
        return np.where(np.append(later.missed, -1)[ranks] == self.missed, ranks, np.int32(-1))

    def fold(self, window: ItemCounts, floor: int) -> tuple[FIList, np.ndarray]:
        """Add a window and prune. Also gives each old rank's new one, or -1.

        Arrivals go to the front, rarest first, with no owner yet. The others keep their order.
        """
        old = positions(window.labels, self.labels)
        arrivals = np.flatnonzero((old < 0) & (window.counts > 0))
        arrivals = arrivals[rarest_first(window.labels.take(arrivals), window.counts[arrivals])]
        labels = pa.concat_arrays([window.labels.take(arrivals), self.labels])
        counts = np.concatenate([window.counts[arrivals], self.counts])
        counts[len(arrivals) + old[old >= 0]] += window.counts[old >= 0]

        def after(value: int, column: np.ndarray) -> np.ndarray:
            return np.concatenate([np.full(len(arrivals), value, column.dtype), column])

        missed, entries = after(self.ceiling, self.missed), np.arange(len(labels), dtype=np.uint32)
        kept, ceiling = prune(entries, counts, missed, self.ceiling + window.withheld, floor)
        entries = entries[:kept]
        ranks = np.full(len(labels), -1, np.int32)
        ranks[entries] = np.arange(kept)
        columns = counts, missed, after(-1, self.owners), after(0, self.doubts)
        counts, missed, owners, doubts = (column[entries] for column in columns)
        folded = FIList(labels.take(entries), counts, missed, owners, doubts, ceiling)
        return folded, ranks[len(arrivals) :]
