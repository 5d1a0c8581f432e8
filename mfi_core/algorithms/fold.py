"""Folding transactions into the SFI-forest: the FI-list on the driver, the trees in tasks."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from mfi_core.algorithms import plan
from mfi_core.algorithms.placement import OpenSummary, ToProject, bring_together, recent_size
from mfi_core.flow.runner import Chunk, Runner, by_partition, only, result
from mfi_core.history.items import count_for
from mfi_core.settings import MiningSettings
from mfi_core.store.state import Part, State, Summary
from mfi_core.summary import forest
from mfi_core.summary.forest import Fold, Forest
from mfi_core.summary.projection import project
from mfi_core.summary.tally import ItemCounts

# `exact` keeps no forest that has more nodes than this for each item of the history, unless it is
# small. A task that finds its own trees far beyond that gives up early.
_NODES_PER_ITEM = 1.5
_SMALL_FOREST = 1 << 18
_TASK_PATIENCE = 1 << 21
_KEPT, _FRESH = range(2)


class _Trees(NamedTuple):
    """What the driver learns of some trees: their OFI-lists, summed up per suffix."""

    suffixes: np.ndarray
    counts: np.ndarray
    doubts: np.ndarray
    nodes: int
    entries: int
    outgrown: bool


def merge_items(
    runner: Runner,
    settings: MiningSettings,
    current: OpenSummary,
    total: int,
    parts: Sequence[Part],
    counts: ItemCounts | None,
) -> tuple[OpenSummary, np.ndarray]:
    """Merge and prune the FI-list. Also gives each old rank's new one."""
    floor = settings.floor(total)
    counts = counts or count_for(runner, parts, current.fi_list, floor)
    fi_list, ranks = current.fi_list.fold(counts, floor)
    return current.updated(
        fi_list, transactions=total, floor=max(floor, current.summary.floor)
    ), ranks


def rebuild(
    runner: Runner, settings: MiningSettings, state: State, counts: ItemCounts | None
) -> Summary:
    """Fold the whole history into an empty forest, which puts the items in order anew."""
    total = state.transactions
    current, ranks = merge_items(
        runner, settings, OpenSummary.blank(total), total, state.history, counts
    )
    everything = ToProject(state.history, np.ones(current.fi_list.size, np.bool_))
    return fold_trees(runner, settings, state, current, ranks, [], everything)[0].seal(runner)


def fold_trees(
    runner: Runner,
    settings: MiningSettings,
    state: State,
    current: OpenSummary,
    ranks: np.ndarray,
    window: Sequence[Part],
    fresh: ToProject,
) -> tuple[OpenSummary, int]:
    """One job: the `fresh` suffixes start again from the history, and the others add the window.

    Also gives the number of entries in the OFI-lists.
    """
    flow, current = bring_together(
        runner, settings, current, [ToProject(window, ~fresh.suffixes), fresh]
    )
    fi_list, may_drop = current.fi_list, settings.keeps_history
    missed = np.where(fresh.suffixes, 0, fi_list.missed)
    how = Fold(ranks, missed, settings.floor(state.transactions))
    task = partial(_fold_task, fi_list.owners, fresh.suffixes, how, may_drop)
    saved, results = runner.save(flow.map(task), "forest")

    size = sum(trees.nodes for trees in results)
    most = max(_NODES_PER_ITEM * sum(part.items for part in state.history), _SMALL_FOREST)
    if may_drop and (size > most or any(trees.outgrown for trees in results)):
        return current.updated(pieces=None, size=0, ordered_at=state.transactions), 0
    counts, doubts = np.zeros((2, fi_list.size), np.int64)
    for trees in results:
        counts[trees.suffixes], doubts[trees.suffixes] = trees.counts, trees.doubts
    counts = np.where(fresh.suffixes, counts, fi_list.counts)  # the others may have runs too
    fi_list = fi_list._replace(counts=counts, missed=missed, doubts=doubts)
    doubt = np.maximum(doubts, fi_list.own_doubts).max(initial=fi_list.ceiling)
    size += current.summary.size - recent_size(current.summary)
    folded = current.updated(fi_list, pieces=saved, size=size, doubt=int(doubt))
    return folded, sum(trees.entries for trees in results)


def _fold_task(
    owners: np.ndarray, fresh: np.ndarray, how: Fold, may_give_up: bool, chunks: Iterator[Chunk]
) -> Iterator[Chunk]:
    for partition, bodies in by_partition(chunks):
        nodes = items = 0
        for group, wanted, old in (_KEPT, ~fresh, only(Forest, bodies)), (_FRESH, fresh, []):
            owned = wanted & (owners == partition)
            if not owned.any():
                continue
            window = project(plan.rows_in(bodies, group), owned)
            for piece in forest.fold(forest.join(old), window, owned, how):
                counts = piece.counts()
                nodes, items = nodes + piece.size, items + int(counts.sum(dtype=float))
                outgrown = may_give_up and nodes > _TASK_PATIENCE + 2 * items
                sizes = piece.size, len(piece.ofi_lists.items)
                yield result(_Trees(piece.suffixes, counts, piece.doubts(), *sizes, outgrown))
                if outgrown:
                    return
                yield Chunk(partition, piece)
