"""Weighted rows of integer items in flat arrays: transactions, tree paths and itemsets alike."""

from collections.abc import Iterator, Sequence
from typing import Final, NamedTuple

import numpy as np

from mfi_core.errors import MfiError
from mfi_core.jit import (
    RUN,
    at,
    copy_items,
    kernel,
    lowest_bit,
    mix,
    popcount,
    prefetch,
    signed,
    slot_of,
    smaller_in_run,
    table_bits,
)

CACHE_ITEMS = 1 << 17  # rows are sorted in slices of about this many items, to stay in the cache
_SHORT_ROW = 80  # items
_FEW_RANKS = 128
_AHEAD = 8  # rows
_PLAIN: Final = "C_CONTIGUOUS", "WRITEABLE"


class Rows(NamedTuple):
    """Row `r` is `items[offsets[r]:offsets[r + 1]]`, without repeats, and has `weights[r]`.

    `offsets` (from 0) and `items` are uint32. `weights` is int64: how many transactions the row
    stands for, or for an itemset, how many hold it.
    """

    offsets: np.ndarray
    items: np.ndarray
    weights: np.ndarray

    @property
    def size(self) -> int:
        return len(self.weights)

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    @property
    def firsts(self) -> np.ndarray:
        """Each row's first item. No row may be empty."""
        return self.items[self.offsets[:-1]]


class Occurrences(NamedTuple):
    """Where items stand in some rows, grouped by a key of the item.

    Key `k` has the entries `places[starts[k]:starts[k + 1]]`, in the order of the rows. An entry
    is a row's number in the upper 32 bits and a position in `items` in the lower 32.
    """

    starts: np.ndarray
    places: np.ndarray


def rows_of(lengths: np.ndarray, items: np.ndarray, weights: np.ndarray) -> Rows:
    """Rows from their lengths, with the types that the kernels take."""
    if len(items) >= 2**32 or len(lengths) >= 2**31:
        raise MfiError("one task would hold over 4 billion items; use Spark, or more partitions")
    offsets = np.zeros(len(lengths) + 1, np.uint32)
    np.cumsum(lengths, out=offsets[1:], dtype=np.uint32)
    return Rows(
        offsets, np.require(items, np.uint32, _PLAIN), np.require(weights, np.int64, _PLAIN)
    )


def concat(pieces: Sequence[Rows]) -> Rows:
    if len(pieces) == 1:
        return pieces[0]
    if not pieces:
        return rows_of(*np.zeros((3, 0), np.uint32))
    columns = zip(*((rows.lengths, rows.items, rows.weights) for rows in pieces), strict=True)
    return rows_of(*map(np.concatenate, columns))


def cuts(offsets: np.ndarray, most: int) -> Iterator[slice]:
    """Cut what `offsets` delimits into consecutive runs of about `most` elements."""
    inner = np.searchsorted(offsets, np.arange(most, int(offsets[-1]), most).astype(offsets.dtype))
    bounds = sorted({0, *inner.tolist(), len(offsets) - 1})
    return map(slice, bounds, bounds[1:], strict=False)


def section(rows: Rows, run: slice) -> Rows:
    offsets = rows.offsets[run.start : run.stop + 1]
    return Rows(offsets - offsets[0], rows.items[offsets[0] : offsets[-1]], rows.weights[run])


def take(rows: Rows, chosen: np.ndarray) -> Rows:
    """The rows where `chosen` is true."""
    if chosen.all():
        return rows
    return pick(rows, np.flatnonzero(chosen))


def pick(rows: Rows, numbers: np.ndarray) -> Rows:
    """The rows with these numbers (int64)."""
    return tails(rows, (numbers << 32 | rows.offsets[numbers]).view(np.uint64), 0)


@kernel
def tails(rows: Rows, places: np.ndarray, skip: int) -> Rows:
    """The rest of the row at each of these places, less its first `skip` items."""
    offsets = np.empty(len(places) + 1, np.uint32)
    weights = np.empty(len(places), np.int64)
    offsets[0] = size = 0
    for k in range(len(places)):
        row = places[k] >> at(32)
        size += signed(rows.offsets[row + at(1)]) - signed(np.uint32(places[k])) - skip
        offsets[k + 1], weights[k] = size, rows.weights[row]
    items = np.empty(size + RUN, np.uint32)
    for k in range(len(places)):
        start, to = signed(np.uint32(places[k])) + skip, signed(offsets[k])
        copy_items(rows.items, start, start + offsets[k + 1] - to, items, to)
    return Rows(offsets, items[:size], weights)


@kernel
def recode(rows: Rows, codes: np.ndarray) -> Rows:
    """Replace each item by its code (int32), leaving out those whose code is negative."""
    # One flat pass with no branch: `kept[k]` is how many of the first k items are left.
    items = np.empty(len(rows.items) + 1, np.uint32)
    kept = np.empty(len(rows.items) + 1, np.uint32)
    kept[0] = size = 0
    for k in range(len(rows.items)):
        code = codes[rows.items[k]]
        items[at(size)] = code
        size += code >= 0
        kept[k + 1] = size
    offsets = np.empty(len(rows.offsets), np.uint32)
    for row in range(len(offsets)):
        offsets[row] = kept[rows.offsets[row]]
    return Rows(offsets, items[:size], rows.weights)


@kernel
def item_counts(rows: Rows, n_items: int) -> np.ndarray:
    """The weight of the rows that hold each item."""
    counts = np.zeros(n_items, np.int64)
    for row in range(len(rows.weights)):
        weight = rows.weights[row]
        for k in range(rows.offsets[row], rows.offsets[row + 1]):
            counts[rows.items[k]] += weight
    return counts


@kernel
def sort_items(rows: Rows, n_items: int) -> Occurrences:
    """Sort every row in place, and say where each item now stands.

    Dealing the rows out to their items and gathering them again takes linear time and no branch.
    """
    offsets, items, _ = rows
    starts = np.zeros(n_items + 2, np.int64)
    for k in range(len(items)):
        starts[items[k] + at(2)] += 1
    for item in range(n_items):
        starts[item + 2] += starts[item + 1]
    places = np.empty(len(items), np.uint64)
    free = np.empty(len(offsets), np.uint32)
    for row in range(len(offsets) - 1):
        free[row] = offsets[row]
        for k in range(offsets[row], offsets[row + 1]):
            slot = items[k] + at(1)
            places[at(starts[slot])] = row
            starts[slot] += 1
    for item in range(n_items):
        for k in range(starts[item], starts[item + 1]):
            holder = places[at(k)]
            position = free[holder]
            free[holder] = position + 1
            items[position] = item
            places[at(k)] = holder << at(32) | at(position)
    return Occurrences(starts, places)


@kernel
def _sort_short(rows: Rows) -> Rows:
    """Put each item after as many as are smaller in its row. There are at least `RUN` in all."""
    offsets, items, weights = rows
    result = np.empty(len(items), np.uint32)
    for row in range(len(weights)):
        start, end = signed(offsets[row]), signed(offsets[row + 1])
        last = start + ((end - start - 1) & -RUN)  # whole runs come before this
        base = min(last, len(items) - RUN)
        inside = (at(1) << at(end - base)) - (at(1) << at(last - base)) if end > start else at(0)
        for k in range(start, end):
            item, run = items[at(k)], start
            position = start + popcount(smaller_in_run(items, base, item) & inside)
            while run < last:
                position += popcount(smaller_in_run(items, run, item))
                run += RUN
            result[at(position)] = item
    return Rows(offsets, result, weights)


@kernel
def _ranked_by_masks(rows: Rows, ranks: np.ndarray) -> Rows:
    """With `_FEW_RANKS`, a row is a mask of two words, whose bits come out in order."""
    bits = np.zeros((len(ranks), 2), np.uint64)
    for item in range(len(ranks)):
        if ranks[item] >= 0:
            bits[item, ranks[item] >> 6] = at(1) << at(ranks[item] & 63)
    offsets, items = np.empty(len(rows.offsets), np.uint32), np.empty(len(rows.items), np.uint32)
    offsets[0] = size = at(0)
    for row in range(len(rows.weights)):
        low = high = at(0)
        for k in range(rows.offsets[row], rows.offsets[row + 1]):
            low, high = low | bits[rows.items[k], 0], high | bits[rows.items[k], 1]
        while low:
            items[size], size, low = lowest_bit(low), size + at(1), low & (low - at(1))
        while high:
            items[size], size, high = 64 + lowest_bit(high), size + at(1), high & (high - at(1))
        offsets[row + 1] = size
    return Rows(offsets, items[:size], rows.weights)


def ranked(rows: Rows, ranks: np.ndarray, n_ranks: int) -> Rows:
    """`recode`, with every row sorted. No two items have one rank."""
    if n_ranks <= _FEW_RANKS:
        return _ranked_by_masks(rows, ranks)
    pieces = []
    for run in cuts(rows.offsets, max(CACHE_ITEMS, 4 * n_ranks)):
        piece = recode(section(rows, run), ranks)
        comparisons = np.square(piece.lengths, dtype=np.float32).sum()
        if len(piece.items) >= RUN and comparisons <= _SHORT_ROW * len(piece.items):
            piece = _sort_short(piece)
        else:
            sort_items(piece, n_ranks)
        pieces.append(piece)
    return concat(pieces)


@kernel
def merge_equal(rows: Rows) -> Rows:
    """Keep one of equal rows, with their total weight, and no empty row."""
    bits = table_bits(len(rows.weights))
    table = np.zeros(1 << bits, np.uint64)  # a merged row's hash, and its number plus one
    offsets = np.empty(len(rows.offsets), np.uint32)
    items = np.empty(len(rows.items) + RUN, np.uint32)
    weights = np.empty(len(rows.weights), np.int64)
    sums = np.empty(len(rows.items) + 1, np.uint32)  # running, so that hashing is one flat pass
    sums[0] = total = at(0)
    for k in range(len(rows.items)):
        total += mix(rows.items[k]) >> at(32)
        sums[k + 1] = total
    offsets[0] = merged = 0
    for row in range(len(rows.weights)):
        ahead = at(min(row + _AHEAD, len(rows.weights) - 1))
        digest = at(sums[rows.offsets[ahead + at(1)]] - sums[rows.offsets[ahead]]) << at(32)
        prefetch(table, slot_of(digest, bits))
        first, last = signed(rows.offsets[row]), signed(rows.offsets[row + 1])
        start = signed(offsets[merged])
        end, digest = start + last - first, at(sums[at(last)] - sums[at(first)]) << at(32)
        copy_items(rows.items, first, last, items, start)
        if end == start:
            continue
        slot = slot_of(digest, bits)
        while table[slot]:
            twin = signed(np.uint32(table[slot])) - 1
            if (table[slot] ^ digest) >> at(32) == 0:
                other = signed(offsets[twin])
                differ = offsets[twin + 1] - other - (end - start)
                for k in range(0 if differ else end - start):
                    differ |= rows.items[at(first + k)] ^ items[at(other + k)]
                if not differ:
                    weights[twin] += rows.weights[row]
                    break
            slot = (slot + 1) & (len(table) - 1)
        else:
            weights[merged] = rows.weights[row]
            merged += 1
            table[slot], offsets[merged] = digest | at(merged), end
    return Rows(offsets[: merged + 1], items[: offsets[merged]], weights[:merged])


def occurrences(rows: Rows, keys: np.ndarray, n_keys: int, rooted: bool) -> Occurrences:
    """For each key, the first item of each row that has it (`keys[item]`; negative for none).

    In `rooted` rows, which are paths of trees, only a row's first item counts.
    """
    sizes = np.zeros(n_keys + 1, np.int64)
    _deal_places(rows, keys, rooted, sizes, np.empty(0, np.uint64))
    starts = np.cumsum(sizes) - sizes
    # NumPy asks for huge pages, which speeds up these scattered writes.
    places = np.empty(sizes.sum() + 1, np.uint64)
    starts[0] = len(places) - 1
    _deal_places(rows, keys, rooted, starts, places)
    starts[0] = 0
    return Occurrences(starts, places)


@kernel
def _deal_places(
    rows: Rows, keys: np.ndarray, rooted: bool, cursors: np.ndarray, places: np.ndarray
) -> None:
    """Advance `cursors[key + 1]` for each place, and write it there if there are `places`.

    An item with no key, or one that its row has had, goes to `cursors[0]`, which takes no branch.
    """
    last_row = np.zeros(len(cursors), np.int64)
    for row in range(len(rows.weights)):
        start, end = signed(rows.offsets[row]), signed(rows.offsets[row + 1])
        for k in range(start, min(end, start + 1) if rooted else end):
            slot = signed(keys[rows.items[at(k)]]) + 1
            first = (slot != 0) & (last_row[at(slot)] <= row)
            last_row[at(slot)] = row + 1
            cursor = cursors[at(slot * first)]
            if len(places):
                places[at(cursor)] = row << 32 | k
            cursors[at(slot * first)] = cursor + first
