"""What chunks carry between tasks and into the store.

These are part of the stored format: changing a name or a field needs a new format version.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from mfi_core.summary.rows import Rows, concat, cuts, section, take
from mfi_core.summary.tally import ItemCounts


class Block(NamedTuple):
    """Transactions of the history, with the pane, window and origin of each.

    Its header is `Contents`. A key's rows may differ in those three; the transaction then has the
    least of each, and `portions` lists its items for each combination. For others that is null.
    `groups` is a struct with the value of each column of `--by`, dictionary-encoded.
    """

    rows: Rows
    panes: np.ndarray
    windows: np.ndarray
    origins: np.ndarray | None = None
    portions: pa.Array | None = None
    groups: pa.Array | None = None


class Contents(NamedTuple):
    """What a block holds. Its rows' items index `items.labels`; `keys` has one key per row."""

    items: ItemCounts
    transactions: int
    first_window: int
    keys: pa.Array | None


class Shard(NamedTuple):
    """Rows projected for one partition and one of the plan's groups of suffixes."""

    group: int
    rows: Rows


class Itemsets(NamedTuple):
    """Sets of ranks, each starting with its suffix. The weights are their counts."""

    sets: Rows
    errors: np.ndarray

    @classmethod
    def exact(cls, sets: Rows) -> Itemsets:
        return cls(sets, np.zeros(sets.size, np.int64))

    @classmethod
    def join(cls, pieces: Sequence[Itemsets]) -> Itemsets:
        errors = np.concatenate([np.zeros(0, np.int64), *(piece.errors for piece in pieces)])
        return cls(concat([piece.sets for piece in pieces]), errors)

    def where(self, chosen: np.ndarray) -> Itemsets:
        return Itemsets(take(self.sets, chosen), self.errors[chosen])

    def pieces(self, items: int = 1 << 20) -> Iterator[Itemsets]:
        runs = cuts(self.sets.offsets, items)
        return (Itemsets(section(self.sets, run), self.errors[run]) for run in runs)


class Lattice(NamedTuple):
    """Entries of the exact lattice: sets of ranks, each starting with its suffix.

    The weights count the rows from the window `born` on, and so all rows where that is 0. A set's
    `surplus` is the most by which its counts in the latest steps exceed those steps' allowances.
    """

    sets: Rows
    surplus: np.ndarray
    born: np.ndarray

    @classmethod
    def join(cls, pieces: Sequence[Lattice]) -> Lattice:
        none = [np.zeros(0, np.int64)]
        return cls(
            concat([piece.sets for piece in pieces]),
            np.concatenate(none + [piece.surplus for piece in pieces]),
            np.concatenate(none + [piece.born for piece in pieces]),
        )

    def where(self, chosen: np.ndarray) -> Lattice:
        if chosen.all():
            return self
        return Lattice(take(self.sets, chosen), self.surplus[chosen], self.born[chosen])


class LatticeItems(NamedTuple):
    """The items that number the exact lattice, by rank.

    `surplus` is as in `Lattice`. No window before `first` or after `last` has the item; a `first`
    of 0 is not known yet. `allowed` is the sum of all its suffix's allowances, and `extra` the part
    of that which other suffixes did not get. `seen` is a Bloom filter of every label so far.
    """

    labels: pa.Array
    surplus: np.ndarray
    first: np.ndarray
    last: np.ndarray
    allowed: np.ndarray
    extra: np.ndarray
    seen: np.ndarray


class Keys(NamedTuple):
    """Transaction keys, with the first window of their block; -1 for the new window's."""

    keys: pa.Array
    window: int


class PlainRows(NamedTuple):
    """Plain rows, as one struct array."""

    rows: pa.Array

    @classmethod
    def of(cls, batch: pa.RecordBatch) -> PlainRows:
        return cls(batch.to_struct_array())

    @property
    def batch(self) -> pa.RecordBatch:
        return pa.RecordBatch.from_struct_array(self.rows)
