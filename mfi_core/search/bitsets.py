"""The search below a node with at most 64 items left: sets are masks, counts are AND and popcount.

A node has one bitset per item of its tail, over the paths that hold its head.
"""

from typing import NamedTuple

import numpy as np

from mfi_core.jit import at, loop, lowest_bit, popcount, signed
from mfi_core.search.found import MASKS, NO_ROOM, STOP
from mfi_core.search.paths import WORD

MAXIMAL, CLOSED, ALL = range(3)
_MOST_LISTED = 1 << 13

_NODE = np.dtype(
    [
        ("head", np.uint64),
        ("rest", np.uint64),  # the items of the tail that have not been branched on
        ("passed", np.uint64),  # the items that it or an ancestor has branched on and left
        ("free", np.uint64),  # when all sets are wanted: the items in every path, not in `head`
        ("size", np.int64),  # of the tail
        ("next", np.int64),
        ("base", np.int64),  # its words start here: a row of tags, then a row for each item
        ("width", np.int64),
        # The found sets that hold its head: those listed here, and all from `first_found` on.
        ("known_start", np.int64),
        ("known_end", np.int64),
        ("first_found", np.int64),
    ],
    align=True,
)


class Stack(NamedTuple):
    """The nodes on the current path, each with its tail rarest first, and their words.

    The first `room` of `masks` and `mask_counts` take the sets found. The rest holds each node's
    list of the sets found before it. Such lists take more than linear time, so once
    `most_listed` maximal sets are found, the passed items tell whether a set is maximal.
    """

    nodes: np.ndarray
    bits: np.ndarray
    counts: np.ndarray
    sources: np.ndarray
    words: np.ndarray
    masks: np.ndarray
    mask_counts: np.ndarray
    room: int
    most_listed: int


def allocate(n_items: int, width: int, room: int, lists: bool) -> Stack:
    """Each level has an item fewer than the last. What is never touched costs no memory."""
    size = min(n_items, WORD)
    return Stack(
        nodes=np.zeros(WORD + 1, _NODE),
        bits=np.zeros((WORD + 1, WORD), np.uint64),
        counts=np.zeros((WORD + 1, WORD), np.int64),
        sources=np.zeros(WORD + 1, np.int64),
        words=np.empty(width * ((size + 1) * (size + 2) // 2 + 1), np.uint64),
        masks=np.empty(4 * room, np.uint64),
        mask_counts=np.empty(4 * room, np.int64),
        room=room,
        most_listed=_MOST_LISTED if lists else 0,
    )


@loop
def _overlap(words: np.ndarray, tags: int, one: int, other: int, width: int) -> int:
    """The weight of the paths in both of two bitsets."""
    total = 0
    for k in range(width):
        both = words[at(one + k)] & words[at(other + k)]
        total += popcount(both) << (signed(words[at(tags + k)]) & 63)
    return total


@loop
def _overlap_all(words: np.ndarray, base: int, size: int, width: int) -> int:
    """The weight of the paths in every bitset of a node."""
    total = 0
    for k in range(base, base + width):
        common = words[at(k + width)]
        for row in range(2, size + 1):
            common &= words[at(k + row * width)]
        total += popcount(common) << (signed(words[at(k)]) & 63)
    return total


@loop
def _restrict(
    words: np.ndarray, base: int, width: int, pivot: int, sources: np.ndarray, size: int, to: int
) -> int:
    """Write a child's bitsets at `to`, less the words where the pivot is zero; give its width."""
    n_live = 0
    for k in range(width):
        n_live += words[at(pivot + k)] != 0
    if 4 * n_live > 3 * width:  # too few to leave out: vector instructions copy all for less
        for k in range(width):
            words[at(to + k)] = words[at(base + k)]
        for row in range(size):
            start, target = sources[row], to + (row + 1) * width
            for k in range(width):
                words[at(target + k)] = words[at(start + k)] & words[at(pivot + k)]
        return width
    live, n_live = len(words) - width, 0  # the last row is spare
    for k in range(width):
        words[at(live + n_live)] = k
        n_live += words[at(pivot + k)] != 0
    for k in range(n_live):
        words[at(to + k)] = words[at(base) + words[at(live + k)]]
    for row in range(size):
        source, target = at(sources[row]), to + (row + 1) * n_live
        for k in range(n_live):
            word = words[at(live + k)]
            words[at(target + k)] = words[source + word] & words[at(pivot) + word]
    return n_live


@loop
def _repeats(stack: Stack, by_bit: np.ndarray, depth: int, pivot: int, count: int) -> bool:
    """Whether a passed item is in all of a branch's paths, which were then searched with it."""
    node, words = stack.nodes[depth], stack.words
    suspects = node.passed
    for k in range(node.width):  # one path of each word clears most items
        word = words[at(pivot + k)]
        if word:
            suspects &= by_bit[(words[at(node.base + k)] & ~at(63)) + at(lowest_bit(word))]
            if not suspects:
                return False
    while suspects:
        row, total = (lowest_bit(suspects) + 1) * stack.nodes[0].width, 0  # among the root's words
        suspects &= suspects - at(1)
        for k in range(node.width):
            word, tag = words[at(pivot + k)], signed(words[at(node.base + k)])
            if word & ~words[at(row + (tag >> 6))]:
                break
            total += popcount(word) << (tag & 63)
        if total == count:
            return True
    return False


@loop
def _with_tail(stack: Stack, depth: int, pivot: int, size: int) -> int:
    """The weight of a branch's paths that hold its whole tail. They are left in the spare row."""
    node, words = stack.nodes[depth], stack.words
    common, total = len(words) - node.width, 0
    for k in range(node.width):
        word = words[at(pivot + k)]
        for row in range(size):
            word &= words[at(stack.sources[row] + k)]
        words[at(common + k)] = word
        total += popcount(word) << (signed(words[at(node.base + k)]) & 63)
    return total


@loop
def _is_extended(stack: Stack, depth: int, passed: np.uint64, slack: int) -> bool:
    """Whether a passed item is in all the paths of `_with_tail`, but for a weight of `slack`."""
    node, words = stack.nodes[depth], stack.words
    common = len(words) - node.width
    while passed:
        row, lacking = (lowest_bit(passed) + 1) * stack.nodes[0].width, 0  # among the root's words
        passed &= passed - at(1)
        for k in range(node.width - 1, -1, -1):  # the heaviest first
            tag = signed(words[at(node.base + k)])
            lacking += popcount(words[at(common + k)] & ~words[at(row + (tag >> 6))]) << (tag & 63)
            if lacking > slack:
                break
        if lacking <= slack:
            return True
    return False


@loop
def _focus(stack: Stack, start: int, end: int, bits: np.uint64, to: int, counted: bool) -> int:
    """List from `to` on those sets in a range that hold any of `bits`; give the list's end."""
    masks, counts = stack.masks, stack.mask_counts
    for k in range(start, end):
        mask = masks[at(k)]
        masks[at(to)] = mask
        if counted:
            counts[at(to)] = counts[at(k)]
        to += mask & bits != 0
    return to


@loop
def _covered(masks: np.ndarray, start: int, end: int, bits: np.uint64) -> bool:
    covered = False
    for k in range(start, end):
        covered |= masks[at(k)] & bits == bits
    return covered


@loop
def _has_count(counts: np.ndarray, start: int, end: int, count: int) -> bool:
    found = False
    for k in range(start, end):
        found |= abs(counts[at(k)]) == count
    return found


@loop
def search_bitsets(
    stack: Stack,
    by_bit: np.ndarray,
    kind: int,
    closures: bool,
    threshold: int,
    max_depth: int,
    room: int,
    pulse: np.ndarray,
) -> int:
    """Search below `stack.nodes[0]`. Returns how many sets were found, or past `room`, `NO_ROOM`.

    With `closures`, every node is kept as a set, and one with the same paths is not searched again.
    """
    nodes, bits, counts, sources, words, masks, mask_counts, _, most_listed = stack
    depth = found = signed(0)
    while depth >= 0:
        node = nodes[depth]
        branch = node.next
        if branch == node.size:
            depth -= 1
            continue
        node.next += 1
        bit, count = bits[depth, branch], counts[depth, branch]
        node.rest ^= bit
        if not count:
            continue
        start = end = node.known_end
        if found + 2 > room or 2 * end - node.known_start + found - node.first_found >= len(masks):
            return NO_ROOM

        base, width, passed = node.base, node.width, node.passed
        pivot = base + (branch + 1) * width
        unlisted = kind == MAXIMAL and found >= most_listed
        repeats = (kind == CLOSED or (unlisted and closures)) and _repeats(
            stack, by_bit, depth, pivot, count
        )
        node.passed |= bit
        if repeats:
            continue
        if kind == MAXIMAL:
            end = _focus(stack, node.known_start, node.known_end, bit, end, closures)
            end = _focus(stack, node.first_found, min(found, most_listed), bit, end, closures)
            if _covered(masks, start, end, node.rest):
                depth -= 1  # so are all later branches
                continue
            if closures and _has_count(mask_counts, start, end, count):
                continue

        # Count the tail. Absorb the items in every path, and order the others rarest first.
        head, tail, size, below = node.head | bit, np.uint64(0), signed(0), depth + 1
        free = node.free
        for other in range(branch + 1, node.size if below < max_depth else 0):
            source = base + (other + 1) * width
            together = _overlap(words, base, pivot, source, width)
            if together == count and kind != ALL:
                head |= bits[depth, other]
                if counts[depth, other] == count:  # it has the same paths, so it needs no branch
                    counts[depth, other] = 0
            elif together == count and max_depth >= nodes[0].size:
                free |= bits[depth, other]
            elif together >= threshold:
                k = size
                while k and counts[below, k - 1] > together:
                    counts[below, k], bits[below, k] = counts[below, k - 1], bits[below, k - 1]
                    sources[k] = sources[k - 1]
                    k -= 1
                counts[below, k], bits[below, k], sources[k] = together, bits[depth, other], source
                tail |= bits[depth, other]
                size += 1

        if kind == MAXIMAL and _covered(masks, start, end, tail):
            continue
        if unlisted:
            together = _with_tail(stack, depth, pivot, size)
            if together >= threshold or size == 0:
                if not _is_extended(stack, depth, passed, together - threshold):
                    masks[found], mask_counts[found] = head | tail, together if size else count
                    found += 1
                if not node.rest & ~(head | tail):  # the later branches lie inside it
                    depth -= 1
                continue
        if kind == MAXIMAL and size == 1:
            head, count, size = head | tail, counts[below, 0], signed(0)
        if kind != MAXIMAL or size == 0 or closures:
            masks[found], mask_counts[found] = head, -count if kind == MAXIMAL and size else count
            found += 1
        if free and (room - found) >> popcount(free) == 0:
            return NO_ROOM
        some = free
        while some:  # each subset of them gives a set with the same count
            masks[found], mask_counts[found] = head | some, count
            found, some = found + 1, (some - at(1)) & free
        if size == 0:
            continue

        if pulse[STOP]:
            return NO_ROOM
        pulse[MASKS] = found
        child = nodes[below]
        child.base = base + (node.size + 1) * width
        child.width = _restrict(words, base, width, pivot, sources, size, child.base)
        if kind == MAXIMAL and size > 2 and not unlisted:
            # The top-down test, where independent items would pass it.
            expected = np.float64(count)
            for k in range(size):
                expected *= counts[below, k] / count
            if expected >= threshold:
                together = _overlap_all(words, child.base, size, child.width)
                if together >= threshold:
                    masks[found], mask_counts[found] = head | tail, together
                    found += 1
                    continue
        child.head, child.rest, child.size, child.next = head, tail, size, 0
        child.passed, child.free, child.known_start, child.first_found = passed, free, start, found
        child.known_end = _focus(stack, start, end, tail, start, closures)
        depth = below
    return found
