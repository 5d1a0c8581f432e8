"""The tail rule, which turns sets that are maximal in their suffix into the maximal ones.

Drop a set if and only if it equals another locally maximal set less that set's first item. (Take
the last item that extends it. No later item extends the result, so that is locally maximal.) Where
a suffix was split, also drop a set that equals one of that suffix less its second item. Closed
sets follow the same rule, with equal counts.
"""

from typing import NamedTuple

import numpy as np

from mfi_core.jit import at, kernel, lowest_bit, mix, prefetch, signed, slot_of
from mfi_core.search.paths import SCATTER
from mfi_core.summary.rows import Rows

_AHEAD = 16


class Omissions(NamedTuple):
    """Set `s` is tried without each one position from `first` up to `ends[s]` (int64), in turn.

    Position -1 stands for the whole set.
    """

    first: int
    ends: np.ndarray


@kernel
def digests(sets: Rows, omit: int) -> np.ndarray:
    """A hash of each set less its item at position `omit`, whatever the order of the items."""
    result = np.empty(len(sets.weights), np.uint64)
    for row in range(len(result)):
        start, end = signed(sets.offsets[row]), signed(sets.offsets[row + 1])
        digest = np.uint64(0)
        for k in range(start, end):
            digest += mix(sets.items[at(k)])
        result[row] = digest - mix(sets.items[start + omit]) if 0 <= omit < end - start else digest
    return result


def match(
    sets: Rows, witnesses: Rows, omissions: Omissions, n_items: int, same_count: bool = False
) -> np.ndarray:
    """For each of the distinct `sets`, a witness that equals it after an omission, or -1."""

    def hashed(rows: Rows) -> np.ndarray:
        whole = digests(rows, -1)
        return whole + rows.weights.view(np.uint64) * SCATTER if same_count else whole

    own = hashed(sets)
    theirs = own if witnesses is sets else hashed(witnesses)
    # At most two thirds full. NumPy asks for huge pages, which speeds up the scattered reads.
    table = np.zeros(2 << (sets.size * 3 // 4 + 1).bit_length(), np.uint64)
    return _match(sets, own, witnesses, theirs, omissions, n_items, same_count, table)


@kernel
def _match(
    sets: Rows,
    own: np.ndarray,
    witnesses: Rows,
    theirs: np.ndarray,
    omissions: Omissions,
    n_items: int,
    same_count: bool,
    table: np.ndarray,
) -> np.ndarray:
    """A slot of `table` takes the low half of a set's hash, and its number plus one."""
    bits = lowest_bit(at(len(table)))
    matches = np.empty(len(own), np.int64)
    for row in range(len(own)):
        prefetch(table, slot_of(own[min(row + _AHEAD, len(own) - 1)], bits))
        slot = slot_of(own[row], bits)
        while table[slot]:
            slot = (slot + 1) & (len(table) - 1)
        table[slot], matches[row] = own[row] << at(32) | at(row + 1), -1

    marks, mark = np.zeros(n_items, np.int64), 0
    for witness in range(len(theirs)):
        ahead = min(witness + _AHEAD, len(theirs) - 1)
        omitted = witnesses.offsets[ahead] + omissions.first
        if omissions.first >= 0 and omitted < len(witnesses.items):
            prefetch(table, slot_of(theirs[ahead] - mix(witnesses.items[omitted]), bits))
        start, end = signed(witnesses.offsets[witness]), signed(witnesses.offsets[witness + 1])
        for omit in range(omissions.first, min(omissions.ends[witness], end - start)):
            digest, size = theirs[witness], end - start
            if omit >= 0:
                digest, size = digest - mix(witnesses.items[start + omit]), size - 1
            slot = slot_of(digest, bits)
            while table[slot]:
                row, half = signed(np.uint32(table[slot])) - 1, table[slot] >> at(32)
                slot = (slot + 1) & (len(table) - 1)
                if half != np.uint32(digest) or matches[row] >= 0:
                    continue
                if same_count and sets.weights[row] != witnesses.weights[witness]:
                    continue
                # Equal hashes are not proof: compare the items.
                mark += 1
                for k in range(start, end):
                    marks[witnesses.items[at(k)]] = mark if k != start + omit else 0
                shared = 0
                for k in range(sets.offsets[row], sets.offsets[row + 1]):
                    shared += marks[sets.items[k]] == mark
                if shared == size and sets.offsets[row] + size == sets.offsets[row + 1]:
                    matches[row] = witness
    return matches


def survives_tail_rule(sets: Rows, split: np.ndarray, closed: bool) -> np.ndarray:
    """Which sets stay. `split` says, by rank, which suffixes were split by their second item."""
    omissions = Omissions(0, split[sets.firsts].astype(np.int64) + 1)
    return match(sets, sets, omissions, len(split), closed) < 0


def locally_maximal(sets: Rows, n_items: int) -> np.ndarray:
    """Which sets have no superset with the same first item, in a family closed under subsets."""
    return match(sets, sets, Omissions(1, sets.lengths.astype(np.int64)), n_items) < 0


def find(sets: Rows, among: Rows, n_items: int) -> np.ndarray:
    """For each of the distinct `sets`, the row of `among` that equals it, or -1."""
    return match(sets, among, Omissions(-1, np.zeros(among.size, np.int64)), n_items)
