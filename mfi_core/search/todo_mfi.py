"""todoMFI: the itemsets that are maximal (or closed, or just frequent) within each suffix.

Depth first, at each node: count the items that follow, absorb those in every row, and order the
rest rarest first. Stop if head and tail lie inside a set already found. Report them if they are
frequent together; otherwise branch. Wide nodes count along their rows, here. Once 64 items or fewer
are left, `bitsets` takes over.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mfi_core.errors import TooManyItemsets
from mfi_core.jit import at, kernel, loop, lowest_bit, popcount, step
from mfi_core.search.bitsets import (
    ALL,
    CLOSED,
    MAXIMAL,
    WORD,
    Stack,
    build_bitsets,
    new_stack,
    search_bitsets,
)
from mfi_core.summary.projection import Projection, count_tails, tail_at
from mfi_core.summary.rows import Rows, merge_equal, sort_items

KINDS = {"maximal": MAXIMAL, "closed": CLOSED, "all": ALL}
_FIRST_ROOM = 1 << 20  # itemsets; untouched room costs no memory
_ITEMS_PER_SET = 32
_BATCH_ITEMS = 1 << 20


class Goal(NamedTuple):
    """What to report. `max_size` is for `ALL`. More than `limit` sets in a suffix is an error."""

    kind: int
    max_size: int
    limit: int


class _Node(NamedTuple):
    """A wide node. Its rows number the tail's items from 0, rarest first.

    `holders[item]` starts a chain in `_Work.links` of the found sets that hold the head and `item`.
    """

    projection: Projection
    ranks: np.ndarray
    counts: np.ndarray
    holders: np.ndarray
    cursor: np.ndarray


_NEXT, _HEAD_SIZE, _LINKED, _LINKS_END = range(4)


class _Work(NamedTuple):
    """Scratch arrays, by item or by rank. `counts`, `bit_of` and `code_of` are zero between uses."""

    counts: np.ndarray
    seen: np.ndarray
    bit_of: np.ndarray
    code_of: np.ndarray
    item_of: np.ndarray
    head: np.ndarray
    tail: np.ndarray
    tail_counts: np.ndarray
    links: np.ndarray  # rows of (found set, next link); link 0 ends a chain


def too_many(limit: int) -> TooManyItemsets:
    return TooManyItemsets(
        f"more than {limit:,} itemsets (--max-itemsets); raise --min-support or --min-count, "
        "or raise the limit"
    )


def todo_mfi(
    projection: Projection, thresholds: np.ndarray, goal: Goal, prefix: int = -1
) -> Iterator[Rows]:
    """Search each suffix at its threshold, and yield batches of itemsets with their counts.

    An itemset starts with `prefix`, unless that is negative, then its suffix. The rest of it is in
    no order.
    """
    n_items = len(thresholds)
    suffix, room = 0, _FIRST_ROOM
    while suffix < n_items:
        found = Rows(
            np.zeros(room + 1, np.uint32),
            np.empty(min(room * _ITEMS_PER_SET, 2**32 - 1), np.uint32),
            np.empty(room, np.int64),
        )
        work, stack = _new_work(n_items, room), new_stack(room)
        full = False
        while suffix < n_items and not full:
            suffix, size, full = _search(
                projection, suffix, prefix, thresholds, goal, found, work, stack
            )
            if size:
                items = found.items[: found.offsets[size]]
                yield Rows(
                    found.offsets[: size + 1].copy(), items.copy(), found.weights[:size].copy()
                )
        if full and not size:  # one suffix alone filled the room
            if room > goal.limit:
                raise too_many(goal.limit)
            room = min(8 * room, goal.limit + 1)


def _new_work(n_items: int, room: int) -> _Work:
    def zeros(dtype: type) -> np.ndarray:
        return np.zeros(n_items + 1, dtype)

    return _Work(
        counts=zeros(np.int64),
        seen=zeros(np.uint32),
        bit_of=zeros(np.uint64),
        code_of=zeros(np.uint32),
        item_of=zeros(np.uint32),
        head=zeros(np.uint32),
        tail=zeros(np.uint32),
        tail_counts=zeros(np.int64),
        links=np.empty((min(room * _ITEMS_PER_SET, 2**32 - 1), 2), np.uint32),
    )


@kernel
def _search(
    projection: Projection,
    first: int,
    prefix: int,
    thresholds: np.ndarray,
    goal: Goal,
    found: Rows,
    work: _Work,
    stack: Stack,
) -> tuple[int, int, bool]:
    """Fill a batch. Returns the next suffix, the sets found, and whether room ran out."""
    n_items = len(thresholds)
    ranks = np.empty(n_items, np.uint32)
    for rank in range(n_items):
        ranks[rank] = rank
    root = _Node(projection, ranks, thresholds, np.zeros(n_items, np.uint32), np.zeros(4, np.int64))
    root.cursor[_HEAD_SIZE], root.cursor[_LINKS_END], work.head[0] = prefix >= 0, 1, prefix
    path = [root]
    n_found = np.int64(0)
    for suffix in range(first, n_items):
        if found.offsets[n_found] >= _BATCH_ITEMS:
            return suffix, n_found, False
        before, threshold, item, node = n_found, thresholds[suffix], suffix, root
        while True:
            count, n_seen = count_tails(node.projection, item, work.counts, work.seen)
            if len(path) > 1:
                count = node.counts[item]
            head_size, size = _classify(node, item, count, n_seen, threshold, goal, work)
            if count >= threshold:
                n_found, size = _settle(
                    node, item, count, head_size, size, goal, found, n_found, work
                )
                if size > WORD:
                    child = _descend(node, item, head_size, size, n_found, work)
                    whole = _weight_of_whole(child.projection.rows, size)
                    if goal.kind == MAXIMAL and whole >= threshold:  # the top-down test
                        for k in range(size):
                            work.head[head_size + k] = child.ranks[k]
                        n_found = _report(found, n_found, work.head, head_size + size, whole)
                    else:
                        if not _inherit(child, node.holders[item], found, work):
                            return suffix, before, True
                        path.append(child)
                elif size:
                    n_found = _search_narrow(
                        node, item, head_size, size, threshold, goal, found, n_found, work, stack
                    )
                if n_found < 0:
                    return suffix, before, True

            while len(path) > 1 and path[-1].cursor[_NEXT] == len(path[-1].ranks):
                path.pop()
                _look_up_by_rank(path[-1].ranks, work.item_of, len(path) > 1)
            if len(path) == 1:
                break
            node = path[-1]
            item = node.cursor[_NEXT]
            node.cursor[_NEXT] += 1
            while goal.kind != ALL and node.cursor[_LINKED] < n_found:
                if not _link(node, node.cursor[_LINKED], found, work):
                    return suffix, before, True
                node.cursor[_LINKED] += 1
    return n_items, n_found, False


@loop
def _classify(
    node: _Node, item: int, count: int, n_seen: int, threshold: int, goal: Goal, work: _Work
) -> tuple[int, int]:
    """Move the counted items into the head or the tail, and give the size of each."""
    head, tail, tail_counts = work.head, work.tail, work.tail_counts
    head[node.cursor[_HEAD_SIZE]] = node.ranks[item]
    head_size, size = node.cursor[_HEAD_SIZE] + 1, 0
    for k in range(n_seen):
        other = work.seen[k]
        together, work.counts[other] = work.counts[other], 0
        if together < threshold:
            continue
        if together == count and goal.kind != ALL:
            head[head_size] = node.ranks[other]
            head_size += 1
        elif head_size < goal.max_size:
            tail[size], tail_counts[size] = other, together
            size += 1
    gap = size  # Shell's sort
    while gap > 1:
        gap = gap // 3 + 1 if gap > 12 else 1
        for k in range(gap, size):
            other, together = tail[k], tail_counts[k]
            while k >= gap and tail_counts[at(k - gap)] > together:
                tail[at(k)], tail_counts[at(k)] = tail[at(k - gap)], tail_counts[at(k - gap)]
                k -= gap
            tail[at(k)], tail_counts[at(k)] = other, together
    return head_size, size


@loop
def _settle(
    node: _Node,
    item: int,
    count: int,
    head_size: int,
    size: int,
    goal: Goal,
    found: Rows,
    n_found: int,
    work: _Work,
) -> tuple[int, int]:
    """Check a branch against the sets found, and report what its counts already prove.

    Returns the number of sets found, and the size of the tail that is left to search.
    """
    link, covered = node.holders[item], False
    for k in range(size):
        work.code_of[node.ranks[work.tail[k]]] = 1
    while link and not covered:
        holder, link = work.links[link, 0], work.links[link, 1]
        if goal.kind == CLOSED:
            covered = found.weights[holder] == count
        else:
            shared = 0
            for position in range(found.offsets[holder], found.offsets[holder + 1]):
                shared += work.code_of[found.items[position]]
            covered = shared == size
    for k in range(size):
        work.code_of[node.ranks[work.tail[k]]] = 0
    if covered:
        return n_found, 0
    if goal.kind != MAXIMAL or size == 0:
        return _report(found, n_found, work.head, head_size, count), size
    if size == 1:
        work.head[head_size] = node.ranks[work.tail[0]]
        return _report(found, n_found, work.head, head_size + 1, work.tail_counts[0]), 0
    return n_found, size


@loop
def _report(found: Rows, n_found: int, items: np.ndarray, size: int, count: int) -> int:
    """Add a set. Returns the new number of sets, or -1 for lack of room."""
    start = np.int64(found.offsets[n_found])
    if n_found == len(found.weights) or start + size > len(found.items):
        return -1
    for k in range(size):
        found.items[at(start + k)] = items[k]
    found.offsets[n_found + 1], found.weights[n_found] = start + size, count
    return n_found + 1


@step
def _descend(node: _Node, item: int, head_size: int, size: int, n_found: int, work: _Work) -> _Node:
    """The wide node for a branch: its rows cut down to the tail, equal ones merged."""
    ranks, counts, most = np.empty(size, np.uint32), np.empty(size, np.int64), 1
    for k in range(size):
        ranks[k], counts[k] = node.ranks[work.tail[k]], work.tail_counts[k]
        work.code_of[work.tail[k]] = k + 1
    rows, (starts, places) = node.projection
    n_rows = starts[item + 1] - starts[item]
    for k in range(size):
        most += min(counts[k], n_rows)
    cut = Rows(
        np.empty(n_rows + 1, np.uint32), np.empty(most, np.uint32), np.empty(n_rows, np.int64)
    )
    cut.offsets[0] = kept = 0
    for row in range(n_rows):
        start, end, cut.weights[row] = tail_at(rows, places[starts[item] + row])
        row_start = kept
        for position in range(start, end):
            code = work.code_of[rows.items[at(position)]]
            cut.items[at(kept)] = code - 1
            kept += code != 0
        kept -= kept - row_start == 1  # single items have been counted
        cut.offsets[row + 1] = kept
    for k in range(size):
        work.code_of[work.tail[k]] = 0
    merged = merge_equal(cut)
    cursor = np.zeros(4, np.int64)
    cursor[_HEAD_SIZE], cursor[_LINKED] = head_size, n_found
    cursor[_LINKS_END] = node.cursor[_LINKS_END]
    projection = Projection(merged, sort_items(merged, size))
    return _Node(projection, ranks, counts, np.zeros(size, np.uint32), cursor)


@loop
def _weight_of_whole(rows: Rows, size: int) -> int:
    for row in range(len(rows.weights)):
        if rows.offsets[row] + size == rows.offsets[row + 1]:
            return rows.weights[row]
    return 0


@loop
def _look_up_by_rank(ranks: np.ndarray, item_of: np.ndarray, needed: bool) -> None:
    for item in range(len(ranks) if needed else 0):
        item_of[ranks[item]] = item


@loop
def _inherit(child: _Node, link: int, found: Rows, work: _Work) -> bool:
    """Pass a chain of found sets on to a child. False for lack of room."""
    _look_up_by_rank(child.ranks, work.item_of, len(child.ranks) > 0)
    while link:
        if not _link(child, np.int64(work.links[link, 0]), found, work):
            return False
        link = work.links[link, 1]
    return True


@loop
def _link(node: _Node, holder: int, found: Rows, work: _Work) -> bool:
    """Chain a found set to each item that it shares with the tail. False for lack of room."""
    end = node.cursor[_LINKS_END]
    if end + len(node.ranks) > len(work.links):
        return False
    for position in range(found.offsets[holder], found.offsets[holder + 1]):
        rank = found.items[position]
        item = work.item_of[rank]  # stale for a rank outside the tail
        if item < len(node.ranks) and node.ranks[item] == rank:
            work.links[end, 0], work.links[end, 1] = holder, node.holders[item]
            node.holders[item] = end
            end += 1
    node.cursor[_LINKS_END] = end
    return True


@step
def _search_narrow(
    node: _Node,
    item: int,
    head_size: int,
    size: int,
    threshold: int,
    goal: Goal,
    found: Rows,
    n_found: int,
    work: _Work,
    stack: Stack,
) -> int:
    """Hand a branch to `bitsets`, and spell out the masks that come back."""
    tail, bit_of, root = work.tail, work.bit_of, stack.nodes[0]
    root.head = root.rest = root.next = root.base = root.first_found = 0
    for k in range(size):
        stack.bits[0, k] = bit_of[tail[k]] = at(1) << at(k)
        stack.counts[0, k] = work.tail_counts[k]
        root.rest |= stack.bits[0, k]
    words, root.width = build_bitsets(node.projection, item, bit_of, size)
    for k in range(size):
        bit_of[tail[k]] = 0
        tail[k] = node.ranks[tail[k]]

    for k in range(size):
        bit_of[tail[k]] = stack.bits[0, k]
    link, end = node.holders[item], stack.room
    while link and end < len(stack.masks):
        holder, link = work.links[link, 0], work.links[link, 1]
        mask = np.uint64(0)
        for position in range(found.offsets[holder], found.offsets[holder + 1]):
            mask |= bit_of[found.items[position]]
        stack.masks[end], stack.mask_counts[end] = mask, found.weights[holder]
        end += mask != 0
    for k in range(size):
        bit_of[tail[k]] = 0
    root.size, root.known_start, root.known_end = size, stack.room, end

    n_masks = search_bitsets(words, stack, goal.kind, threshold, goal.max_size - head_size)
    return _spell_out(stack, n_masks, head_size, found, n_found, work)


@loop
def _spell_out(
    stack: Stack, n_masks: int, head_size: int, found: Rows, n_found: int, work: _Work
) -> int:
    if n_masks < 0 or n_found < 0 or n_found + n_masks > len(found.weights):
        return -1
    end = np.int64(found.offsets[n_found])
    for k in range(n_masks):
        mask = stack.masks[k]
        if end + head_size + popcount(mask) > len(found.items):
            return -1
        for position in range(head_size):
            found.items[at(end + position)] = work.head[position]
        end += head_size
        while mask:
            found.items[at(end)] = work.tail[at(lowest_bit(mask))]
            mask &= mask - at(1)
            end += 1
        found.offsets[at(n_found + k + 1)], found.weights[at(n_found + k)] = (
            end,
            stack.mask_counts[k],
        )
    return n_found + n_masks
