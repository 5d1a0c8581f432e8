"""Turning the rows of a node with at most 64 items into one bitset for each item.

A row becomes a mask, and equal masks become one path. A path of weight `w` takes one bit in the
block of each binary digit of `w`, so all the bits of a word have one weight.
"""

from typing import NamedTuple

import numpy as np

from mfi_core.jit import at, loop, lowest_bit, popcount, signed, slot_of, table_bits
from mfi_core.summary.rows import Rows

WORD = 64
_ROWS_AT_ONCE = 256
_MOST_SLOT_BITS = 16  # the table of a merge stays in the cache
SCATTER = np.uint64(0x9E3779B97F4A7C15)


class Paths(NamedTuple):
    """Scratch. `table` has rows of (mask, weight), and is zero between uses.

    After `lay_out`, `by_bit` has the mask of the path at each bit of a bitset.
    """

    masks: np.ndarray
    weights: np.ndarray
    sums: np.ndarray
    table: np.ndarray
    by_bit: np.ndarray
    square: np.ndarray


def allocate(tails: Rows, width: int) -> Paths:
    """Space for the paths of any rows that fit in `tails`. A merge writes one past its last."""
    slots = min(4 * tails.size + 8, 1 << _MOST_SLOT_BITS)
    return Paths(
        masks=np.empty(tails.size + 1, np.uint64),
        weights=np.empty(tails.size + 1, np.uint64),
        sums=np.empty(len(tails.items) + 1, np.uint64),
        table=np.zeros((slots, 2), np.uint64),
        by_bit=np.empty(width * WORD, np.uint64),
        square=np.empty(WORD, np.uint64),
    )


@loop
def to_masks(tails: Rows, n_rows: int, bit_of: np.ndarray, paths: Paths) -> int:
    """Write a mask for each row with two of the items, and give their number.

    Single items have been counted. A mask is a difference of running sums, which may wrap around.
    """
    offsets, items, weights = tails
    sums, n_paths = paths.sums, signed(0)
    for first in range(0, n_rows, _ROWS_AT_ONCE):
        last, base = min(first + _ROWS_AT_ONCE, n_rows), at(offsets[first])
        sums[0] = total = before = at(0)
        for k in range(at(offsets[last]) - base):
            total += bit_of[items[base + k]]
            sums[k + at(1)] = total
        for row in range(at(first), at(last)):
            total = sums[offsets[row + at(1)] - base]
            paths.masks[at(n_paths)], paths.weights[at(n_paths)] = total - before, weights[row]
            n_paths += popcount(total - before) > 1
            before = total
    return n_paths


@loop
def merge(paths: Paths, n_paths: int, size: int) -> int:
    """Merge most equal masks of `size` bits, and give the number left.

    To take no branch, a mask pushes any other one out of its slot. Counts do not depend on how many
    are merged. A round that merged many is followed by one with another hash.
    """
    masks, weights, table, factor = paths.masks, paths.weights, paths.table, SCATTER
    while True:
        bits, kept = min(table_bits(n_paths), _MOST_SLOT_BITS, size), signed(0)
        if bits == size:  # each mask has a slot of its own
            factor = at(1) << at(WORD - size)
        for k in range(n_paths):
            mask, weight = masks[k], weights[k]
            slot = at(slot_of(mask * factor, bits))
            held, total = table[slot, 0], table[slot, 1]
            masks[at(kept)], weights[at(kept)] = held, total
            kept += (held != mask) & (held != 0)
            table[slot, 0], table[slot, 1] = mask, weight + total * at(held == mask)
        for k in range(1 << bits):
            masks[at(kept)], weights[at(kept)] = table[k, 0], table[k, 1]
            kept += table[k, 0] != 0
            table[k, 0] = 0
        if bits == size or 4 * kept >= 3 * n_paths or kept <= WORD:
            return kept
        n_paths, factor = kept, factor * SCATTER


@loop
def lay_out(paths: Paths, n_paths: int, size: int, words: np.ndarray) -> int:
    """Write a row of tags and a bitset for each item, and give their width.

    A word's tag is its number times 64, plus the binary digit that its bits stand for.
    """
    masks, weights, by_bit, square = paths.masks, paths.weights, paths.by_bit, paths.square
    digits, width = at(0), signed(0)
    for k in range(n_paths):
        digits |= weights[k]
    while digits:
        digit, end = at(lowest_bit(digits)), width * WORD
        digits &= digits - at(1)
        for k in range(n_paths):
            by_bit[at(end)] = masks[k]
            end += signed(weights[k] >> digit) & 1
        for k in range(end, end + (-end & (WORD - 1))):
            by_bit[at(k)] = 0
        while width * WORD < end:
            words[width] = at(width * WORD) + digit
            width += 1
    for word in range(width):
        for k in range(WORD):
            square[k] = by_bit[at(word * WORD + k)]
        _transpose(square, size)
        for item in range(size):
            words[at((item + 1) * width + word)] = square[item]
    return width


@loop
def _transpose(square: np.ndarray, size: int) -> None:
    """Transpose 64 words of 64 bits, by swapping ever smaller blocks across the diagonal.

    Only the first `size` words of the result are made.
    """
    low = at(0xFFFFFFFF)
    for level in range(6):
        span = at(32) >> at(level)
        for block in range((at(size - 1) >> at(6 - level)) + at(1)):
            for k in range(span):
                upper = at(2) * span * block + k
                swapped = (square[upper] >> span ^ square[upper + span]) & low
                square[upper] ^= swapped << span
                square[upper + span] ^= swapped
        low ^= low << (span >> at(1))
