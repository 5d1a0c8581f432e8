"""The SFI-forest: for each item-suffix, an OFI-list and a prefix tree, all in flat arrays."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mfi_core.jit import at, kernel, loop, mix, signed, slot_of, table_bits
from mfi_core.summary.projection import Projection, count_tails, tail_at
from mfi_core.summary.rows import Rows, cuts, rows_of
from mfi_core.summary.tally import prune

_PIECE_NODES = 1 << 18  # the allocator keeps what each thread frees, so its buffers stay small


class OFILists(NamedTuple):
    """One tally per tree, end to end: `sizes` and `ceilings` by tree, the rest by entry."""

    sizes: np.ndarray
    ceilings: np.ndarray
    items: np.ndarray
    counts: np.ndarray
    missed: np.ndarray


class SFITrees(NamedTuple):
    """Prefix trees, end to end: `sizes` by tree, the rest by node.

    A tree's node 0 is its root, whose item is the suffix. `parents` numbers nodes within their
    tree, and a parent comes before its children. `ends` counts the transactions that end at a node.
    """

    sizes: np.ndarray
    parents: np.ndarray
    items: np.ndarray
    ends: np.ndarray


class Forest(NamedTuple):
    """Some suffixes' lists and trees. A tree holds only the items of its OFI-list."""

    ofi_lists: OFILists
    trees: SFITrees

    @property
    def suffixes(self) -> np.ndarray:
        return self.trees.items[_starts(self.trees.sizes)[:-1]]

    @property
    def size(self) -> int:
        return len(self.trees.items)

    def section(self, chosen: slice) -> Forest:
        """Some consecutive trees, without a copy."""
        entries, nodes = (slice(*_starts(x.sizes)[[chosen.start, chosen.stop]]) for x in self)
        lists, trees = self
        return Forest(
            OFILists(*(x[chosen] for x in lists[:2]), *(x[entries] for x in lists[2:])),
            SFITrees(trees.sizes[chosen], *(x[nodes] for x in trees[1:])),
        )

    def felled(self) -> Forest:
        """The same OFI-lists, with trees that have taken in nothing."""
        zeros = np.zeros_like(self.trees.sizes)
        roots = SFITrees(zeros + 1, zeros.astype(np.uint32), self.suffixes, zeros)
        return self._replace(trees=roots)

    def counts(self) -> np.ndarray:
        """By tree, the transactions that it has taken in."""
        return np.add.reduceat(self.trees.ends, _starts(self.trees.sizes)[:-1])

    def doubts(self) -> np.ndarray:
        """By tree, the largest count that a set could have while its OFI-list is not sure of it."""
        _, ceilings, _, counts, missed = self.ofi_lists
        return np.maximum(ceilings, self._largest(np.where(missed > 0, counts + missed, 0)))

    def slack(self, threshold: int) -> np.ndarray:
        """By tree, the largest `missed` among the entries that may be frequent."""
        _, _, _, counts, missed = self.ofi_lists
        return self._largest(np.where(counts + missed >= threshold, missed, 0))

    def _largest(self, by_entry: np.ndarray) -> np.ndarray:
        sizes = self.ofi_lists.sizes
        largest = np.zeros(len(sizes), np.int64)
        np.maximum.at(largest, np.repeat(np.arange(len(sizes)), sizes), by_entry)
        return largest

    def max_errors(self, sets: Rows, fi_missed: np.ndarray) -> np.ndarray:
        """How many transactions each set can have missed. Every set's suffix has a tree here."""
        sizes, ceilings, items, _, missed = self.ofi_lists
        suffixes = self.suffixes.astype(np.int64)
        ceiling_of = np.zeros(len(fi_missed), np.int64)
        ceiling_of[suffixes] = ceilings
        # Each entry under the key (suffix, item); the suffix itself answers from the FI-list.
        keys = np.concatenate([np.repeat(suffixes, sizes) << 32 | items, suffixes << 32 | suffixes])
        order = np.argsort(keys)
        keys, values = keys[order], np.concatenate([missed, fi_missed[suffixes]])[order]
        firsts = np.repeat(sets.firsts.astype(np.int64), sets.lengths)
        wanted = firsts << 32 | sets.items
        nearest = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
        by_item = np.where(keys[nearest] == wanted, values[nearest], ceiling_of[firsts])
        return np.maximum.reduceat(by_item, sets.offsets[:-1].astype(np.intp))

    def paths(self) -> Rows:
        """Every path that a transaction ends, from the root on: the trees as rooted rows."""
        return rows_of(*_paths(self.trees))


def _starts(sizes: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(sizes)])


def _new_forest(n_trees: int, n_nodes: int) -> Forest:
    wide, narrow = np.int64, np.uint32
    by_tree = [np.zeros(n_trees, wide) for _ in range(3)]
    return Forest(
        OFILists(*by_tree[:2], *(np.empty(n_nodes, dtype) for dtype in (narrow, wide, wide))),
        SFITrees(by_tree[2], *(np.empty(n_nodes, dtype) for dtype in (narrow, narrow, wide))),
    )


def join(pieces: Sequence[Forest]) -> Forest:
    if len(pieces) <= 1:
        return pieces[0] if pieces else _new_forest(0, 0)
    ofi_lists, trees = zip(*pieces, strict=True)
    return Forest(
        OFILists(*map(np.concatenate, zip(*ofi_lists, strict=True))),
        SFITrees(*map(np.concatenate, zip(*trees, strict=True))),
    )


class Fold(NamedTuple):
    """How to fold a window into a forest.

    `ranks` gives each old rank's new one, or -1. By new rank, `missed` is the FI-list's, which
    is the ceiling of a new OFI-list.
    """

    ranks: np.ndarray
    missed: np.ndarray
    floor: int


class _Past(NamedTuple):
    """The forest before the fold. `tree_of` is by new rank, and -1 for a suffix with no tree."""

    forest: Forest
    tree_of: np.ndarray
    entry_starts: np.ndarray
    node_starts: np.ndarray


def fold(old: Forest, window: Projection, owned: np.ndarray, how: Fold) -> Iterator[Forest]:
    """Update and prune the OFI-list and the SFI-tree of each `owned` suffix, a piece at a time."""
    suffixes, new_ranks = np.flatnonzero(owned), how.ranks[old.suffixes]
    tree_of = np.full(len(owned), -1)
    tree_of[new_ranks[new_ranks >= 0]] = np.flatnonzero(new_ranks >= 0)
    past = _Past(old, tree_of, _starts(old.ofi_lists.sizes), _starts(old.trees.sizes))
    # A suffix gains at most a node and an entry per item projected.
    had = np.append(np.maximum(old.trees.sizes, old.ofi_lists.sizes), 1)
    most = (had[tree_of] + _tail_lengths(window, len(owned)))[suffixes]
    for run in cuts(_starts(most), _PIECE_NODES):
        new = _new_forest(run.stop - run.start, int(most[run].sum()))
        entries, nodes = _fold(past, window, suffixes[run], most[run], how, new)
        yield Forest(
            OFILists(
                *new.ofi_lists[:2], *(column[:entries].copy() for column in new.ofi_lists[2:])
            ),
            SFITrees(new.trees.sizes, *(column[:nodes].copy() for column in new.trees[1:])),
        )


@kernel
def _tail_lengths(window: Projection, n_items: int) -> np.ndarray:
    rows, (starts, places) = window
    lengths = np.zeros(n_items, np.int64)
    for suffix in range(n_items):
        for k in range(starts[suffix], starts[suffix + 1]):
            start, end, _ = tail_at(rows, places[k])
            lengths[suffix] += end - start
    return lengths


@kernel
def _fold(
    past: _Past, window: Projection, suffixes: np.ndarray, most: np.ndarray, how: Fold, new: Forest
) -> tuple[int, int]:
    """Fill `new`, and give its numbers of entries and nodes."""
    n_items, old = len(how.missed), past.forest.ofi_lists
    counts, missed = np.zeros(n_items, np.int64), np.empty(n_items, np.int64)
    entries = np.empty(n_items + 1, np.uint32)
    n_entries = n_nodes = signed(0)
    for tree in range(len(suffixes)):
        suffix = suffixes[tree]
        before = past.tree_of[suffix]
        ceiling = old.ceilings[before] if before >= 0 else how.missed[suffix]
        size = count_tails(window, suffix, counts, entries)[1]
        for k in range(size):
            missed[entries[k]] = ceiling
        if before >= 0:
            for k in range(past.entry_starts[before], past.entry_starts[before + 1]):
                item = how.ranks[old.items[k]]
                if item >= 0:
                    entries[size] = item
                    size += counts[item] == 0
                    counts[item] += old.counts[k]
                    missed[item] = old.missed[k]
        size, new.ofi_lists.ceilings[tree] = prune(
            entries[:size], counts, missed, ceiling, how.floor
        )

        nodes = 1
        for k in range(size):
            nodes = min(nodes + counts[entries[k]], most[tree])  # the plain sum could overflow
        table = np.zeros(1 << table_bits(nodes), np.uint32)
        images = np.zeros(past.forest.trees.sizes[before] if before >= 0 else 0, np.uint32)
        nodes = _grow(past, window, suffix, how.ranks, counts, table, images, new.trees, n_nodes)
        new.ofi_lists.sizes[tree], new.trees.sizes[tree] = size, nodes
        n_nodes += nodes
        for k in range(size):
            item = entries[k]
            new.ofi_lists.items[n_entries] = item
            new.ofi_lists.counts[n_entries], counts[item] = counts[item], 0
            new.ofi_lists.missed[n_entries] = missed[item]
            n_entries += 1
    return n_entries, n_nodes


@loop
def _grow(
    past: _Past,
    window: Projection,
    suffix: int,
    ranks: np.ndarray,
    listed: np.ndarray,
    table: np.ndarray,
    images: np.ndarray,
    new: SFITrees,
    root: int,
) -> int:
    """Write at `root` the suffix's old tree plus the window, less the items not `listed`."""
    new.parents[root], new.items[root], new.ends[root] = 0, suffix, 0
    bits = table_bits(len(table) // 2)
    old, first = past.forest.trees, past.node_starts[past.tree_of[suffix]]
    size = _graft(old, first, ranks, listed, table, images, new, root, signed(1))

    rows, (starts, places) = window
    for k in range(starts[suffix], starts[suffix + 1]):
        start, end, weight = tail_at(rows, places[k])
        node = signed(0)
        for position in range(start, end):
            item = rows.items[at(position)]
            if listed[item]:
                node, size = _child(new, root, size, table, bits, node, signed(item))
        new.ends[root + node] += weight
    return size


class Merge(NamedTuple):
    """How to merge runs. `ranks[run]` gives each of a run's ranks its present one, or -1.

    An item is left out of a tree where it counts less than `least[item]`. A tree that may have more
    than `most_shared` nodes keeps equal paths apart, which is quicker and counts the same.
    """

    ranks: np.ndarray
    least: np.ndarray
    most_shared: int


def merge(current: Forest, runs: Forest, run_of: np.ndarray, how: Merge) -> Forest:
    """The OFI-lists of `current`, each with one tree for all that its suffix has in `runs`.

    `run_of` is by tree of `runs`. What was counted in an entry that has since gone is left out.
    """
    suffixes = how.ranks[run_of, runs.suffixes]
    order = np.argsort(suffixes, kind="stable")
    spans = np.searchsorted(suffixes[order], current.suffixes[:, None] + np.arange(2))
    past = _Past(runs, order, _starts(runs.ofi_lists.sizes), _starts(runs.trees.sizes))
    # Each node is a root, or the image of a node of `runs`.
    new = _new_forest(len(spans), len(spans) + runs.size).trees
    nodes = _merge(current.felled(), past, spans, run_of, how, new)
    return current._replace(trees=SFITrees(new.sizes, *(x[:nodes].copy() for x in new[1:])))


@kernel
def _merge(
    current: Forest,
    past: _Past,
    spans: np.ndarray,
    run_of: np.ndarray,
    how: Merge,
    new: SFITrees,
) -> int:
    """Fill `new`, and give its number of nodes. `spans` delimits each tree's `past.tree_of`."""
    lists, (old_lists, old), least = current.ofi_lists, past.forest, how.least
    missed, listed = np.full(len(least), -1), np.zeros(len(least), np.int64)
    entry = root = signed(0)
    for tree in range(len(spans)):
        suffix, sources = current.trees.items[tree], past.tree_of[spans[tree, 0] : spans[tree, 1]]
        nodes, most, size = 1, 1 + old.sizes[sources].sum(), signed(1)
        for k in range(entry, entry + lists.sizes[tree]):
            if lists.counts[k] >= least[lists.items[k]]:
                missed[lists.items[k]], nodes = lists.missed[k], min(nodes + lists.counts[k], most)
        table = np.zeros((nodes <= how.most_shared) << table_bits(nodes), np.uint32)
        new.parents[root], new.items[root], new.ends[root], listed[suffix] = 0, suffix, 0, 0
        for source in sources:
            now = how.ranks[run_of[source]]
            for k in range(past.entry_starts[source], past.entry_starts[source + 1]):
                item = now[old_lists.items[k]]
                if item >= 0:  # a dropped entry raises the ceiling, so its heir has missed more
                    listed[item] = missed[item] == old_lists.missed[k]
            first, images = past.node_starts[source], np.zeros(old.sizes[source], np.uint32)
            size = _graft(old, first, now, listed, table, images, new, root, size)
        missed[lists.items[entry : entry + lists.sizes[tree]]] = -1
        new.sizes[tree], root, entry = size, root + size, entry + lists.sizes[tree]
    return root


@loop
def _graft(
    old: SFITrees,
    first: int,
    ranks: np.ndarray,
    listed: np.ndarray,
    table: np.ndarray,
    images: np.ndarray,
    new: SFITrees,
    root: int,
    size: int,
) -> int:
    """Add the old tree at `first` to the new one at `root`, and give that one's size.

    An old node whose item is gone takes its parent's image, which merges the paths below it.
    With an empty `table`, every node that stays is added.
    """
    bits = table_bits(len(table) // 2)
    for k in range(len(images)):
        source = at(first + k)
        node, item = signed(images[old.parents[source]]), ranks[old.items[source]]
        if item >= 0 and listed[at(item)]:
            if len(table):
                node, size = _child(new, root, size, table, bits, node, signed(item))
            else:
                node, size = _add(new, root, size, node, signed(item))
        images[k] = node
        new.ends[at(root + node)] += old.ends[source]
    return size


@loop
def _child(
    trees: SFITrees, root: int, size: int, table: np.ndarray, bits: int, parent: int, item: int
) -> tuple[int, int]:
    """Find or add a node's child. Returns it, and the size of the tree."""
    slot = slot_of(mix(parent << 32 | item), bits)
    while table[at(slot)]:
        node = signed(table[at(slot)])
        if trees.parents[at(root + node)] == parent and trees.items[at(root + node)] == item:
            return node, size
        slot = (slot + 1) & (len(table) - 1)
    table[at(slot)] = size
    return _add(trees, root, size, parent, item)


@loop
def _add(trees: SFITrees, root: int, size: int, parent: int, item: int) -> tuple[int, int]:
    added = at(root + size)
    trees.parents[added], trees.items[added], trees.ends[added] = parent, item, 0
    return size, size + 1


@kernel
def _paths(trees: SFITrees) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    sizes, parents, node_items, ends = trees
    depths = np.zeros(len(parents), np.uint32)
    root = n_paths = n_items = 0
    for size in sizes:
        for node in range(root, root + size):
            depths[at(node)] = depths[at(root + parents[at(node)])] + 1
            n_paths += ends[at(node)] > 0
            n_items += signed(depths[at(node)]) * (ends[at(node)] > 0)
        root += size
    lengths, weights = np.empty(n_paths, np.uint32), np.empty(n_paths, np.int64)
    items = np.empty(n_items, np.uint32)
    root = path = end = 0
    for size in sizes:
        for leaf in range(root, root + size):
            if ends[at(leaf)]:
                lengths[path], weights[path], node = depths[leaf], ends[leaf], at(leaf)
                path, end = path + 1, end + signed(depths[leaf])
                for back in range(depths[leaf]):
                    items[at(end - 1 - back)] = node_items[node]
                    node = at(root + parents[node])
        root += size
    return lengths, items, weights
