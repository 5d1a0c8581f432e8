"""Counting given itemsets, each within the suffix of its first item."""

import numpy as np

from mfi_core.jit import at, kernel, lowest_bit, popcount
from mfi_core.summary.projection import Projection, project, tail_at
from mfi_core.summary.rows import Rows

_WIDTH = 16  # words: rows are taken 1,024 at a time, so the bitsets stay small


def count_sets(sets: Rows, rows: Rows, n_items: int, rooted: bool = False) -> np.ndarray:
    """The weight of the rows that hold each set. Both are sorted by rank, and no set is empty."""
    owned = np.zeros(n_items, np.bool_)
    owned[sets.firsts] = True
    return _count_sets(project(sets, owned, rooted=True), project(rows, owned, rooted), n_items)


@kernel
def _count_sets(wanted: Projection, data: Projection, n_items: int) -> np.ndarray:
    sets, (set_starts, set_places) = wanted
    rows, (starts, places) = data
    counts = np.zeros(len(sets.weights), np.int64)
    # Bitset 0 takes the items that no set of the suffix holds.
    bitset_of, used = np.zeros(n_items, np.uint32), np.empty(n_items + 1, np.uint32)
    bitsets = np.empty((n_items + 1, _WIDTH), np.uint64)
    digits, common = np.empty((64, _WIDTH), np.uint64), np.empty(_WIDTH, np.uint64)
    for suffix in range(n_items):
        n_bitsets = 1
        for k in range(set_starts[suffix], set_starts[suffix + 1]):
            start, end, _ = tail_at(sets, set_places[k])
            for position in range(start, end):
                item = sets.items[position]
                if not bitset_of[item]:
                    bitset_of[item], used[n_bitsets] = n_bitsets, item
                    n_bitsets += 1

        for first in range(starts[suffix], starts[suffix + 1], 64 * _WIDTH):
            n_rows, n_digits = min(starts[suffix + 1] - first, 64 * _WIDTH), 0
            width = (n_rows + 63) >> 6
            for word in range(width):
                for bitset in range(n_bitsets):
                    bitsets[bitset, word] = 0
                for digit in range(64):
                    digits[digit, word] = 0
            for row in range(n_rows):
                word, bit = row >> 6, at(1) << at(row & 63)
                start, end, weight = tail_at(rows, places[first + row])
                for position in range(start, end):
                    bitsets[bitset_of[rows.items[at(position)]], word] |= bit
                while weight:
                    digit = lowest_bit(at(weight))
                    digits[digit, word] |= bit
                    n_digits, weight = max(n_digits, digit + 1), weight & (weight - 1)

            for k in range(set_starts[suffix], set_starts[suffix + 1]):
                start, end, _ = tail_at(sets, set_places[k])
                for word in range(width):
                    common[word] = ~at(0)
                for position in range(start, end):
                    bitset = bitset_of[sets.items[at(position)]]
                    for word in range(width):
                        common[word] &= bitsets[bitset, word]
                total = 0
                for digit in range(n_digits):
                    for word in range(width):
                        total += popcount(common[word] & digits[digit, word]) << digit
                counts[set_places[k] >> at(32)] += total

        for bitset in range(1, n_bitsets):
            bitset_of[used[bitset]] = 0
    return counts
