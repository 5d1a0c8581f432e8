"""todoMFI: the itemsets that are maximal (or closed, or just frequent) within each suffix."""

from collections.abc import Callable, Iterator

import numpy as np

from mfi_core.search import by_rows, depth_first
from mfi_core.search.bitsets import ALL, CLOSED, MAXIMAL
from mfi_core.search.depth_first import Goal
from mfi_core.search.found import BATCH_ITEMS, Found, allocate
from mfi_core.search.watch import Filler, Watch, too_many
from mfi_core.summary.projection import Projection
from mfi_core.summary.rows import Rows, cuts, pick, section

KINDS = {"maximal": MAXIMAL, "closed": CLOSED, "all": ALL}
_FIRST_ROOM = 1 << 20  # itemsets; room that is never touched costs no memory


def todo_mfi(
    projection: Projection, thresholds: np.ndarray, goal: Goal, prefix: int = -1
) -> Iterator[Rows]:
    """Search each suffix at its threshold, and yield batches of itemsets with their counts.

    An itemset starts with `prefix`, unless that is negative, then its suffix. The rest of it is in
    no order.
    """
    thresholds = np.maximum(thresholds, 1)  # items that no row has would overrun the buffers
    n_items, room = len(thresholds), min(64 * len(projection.rows.items) + 64, _FIRST_ROOM)
    root, forever = (
        depth_first.new_root(projection, n_items, prefix),
        np.full(n_items, by_rows.FOREVER),
    )
    patience = by_rows.patience(projection, thresholds) if goal.kind == MAXIMAL else forever

    def search(found: Found) -> Filler:
        # Lists of the sets found prune best, but cost too much in a suffix with millions.
        room = len(found.counts)
        work = depth_first.new_work(projection, n_items, prefix, room, room <= _FIRST_ROOM)
        return lambda first: depth_first.search(
            root, first, thresholds, patience, goal, found, work
        )

    def intersect(found: Found) -> Filler:
        given_up = np.where(patience == 0, thresholds, forever)
        return lambda first: by_rows.intersect(projection, first, given_up, prefix, found)

    watch = Watch(goal, projection.rows)
    yield from _batches(search, n_items, room, watch)
    if not patience.all():
        yield from _batches(intersect, n_items, room, watch)
    watch.close()


def _batches(
    filler: Callable[[Found], Filler], n_items: int, room: int, watch: Watch
) -> Iterator[Rows]:
    """Fill batch after batch, with more room whenever one suffix alone does not fit."""
    suffix, most = 0, max(watch.goal.limit + 1, _FIRST_ROOM)
    while suffix < n_items:
        found = allocate(n_items, room)
        fill = filler(found)
        while suffix < n_items:
            suffix, size = watch.fill(fill, suffix, found)
            if not size:
                break
            batch = Rows(found.offsets[: size + 1], found.items, found.counts[:size])
            for run in cuts(batch.offsets, 4 * BATCH_ITEMS):
                yield _reported(section(batch, run))
        if suffix < n_items and room == most:
            raise too_many(watch.goal.limit)
        room = min(8 * room, most)


def _reported(sets: Rows) -> Rows:
    """A copy, since the buffers are used again, less the sets that were kept only to prune with."""
    if sets.weights.min() > 0:
        return Rows(sets.offsets, sets.items.copy(), sets.weights.copy())
    return pick(sets, np.flatnonzero(sets.weights > 0))
