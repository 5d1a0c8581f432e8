"""DSM-MFI's step: fold a window into the SFI-forest, and with `exact`, rebuild what is in doubt."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from mfi_core.engine import history, plan
from mfi_core.engine.items import count_for
from mfi_core.engine.pieces import Draft, Feed, bring_together
from mfi_core.engine.runner import Parcel, Runner, by_part, note, only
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
_STALE = 4  # an order is stale once the stream is this many times as long
_NEAR_DOUBT = 0.75  # of the threshold
_KEPT, _FRESH = range(2)


class _Trees(NamedTuple):
    """What the driver learns of some trees: their OFI-lists, summed up per suffix."""

    suffixes: np.ndarray
    counts: np.ndarray
    doubts: np.ndarray
    nodes: int
    outgrown: bool


def fold_window(
    runner: Runner, settings: MiningSettings, state: State, window: history.Stored | None
) -> tuple[Summary, bool]:
    """Bring the summary up to `state`, and say whether that read the history.

    `state` has counted the window already. With none, this only settles doubts.
    """
    total, parts = state.transactions, [window.part] if window and window.part else []
    counts = window.counts if window else None
    if state.summary is None:
        first = list(state.history) == parts
        return _rebuild(runner, settings, state, counts if first else None), not first
    exact, threshold = settings.algorithm == "exact", settings.threshold(total)
    stale = total >= _STALE * state.summary.ordered_at
    draft, ranks = _merge_items(
        runner, settings, Draft.of(runner, state.summary), total, parts, counts
    )
    if not (draft.summary.pieces or stale):
        return draft.seal(runner), False
    if not draft.summary.pieces or (exact and draft.fi_list.ceiling >= threshold):
        return _rebuild(runner, settings, state, None), True

    rebuilt = False
    while draft.summary.pieces:
        fi_list, holders = draft.fi_list, []
        doubts = np.maximum(fi_list.doubts, fi_list.own_doubts)
        doubtful = (doubts >= threshold) & exact
        if doubtful.any():
            work = plan.estimate_work(fi_list.bounds, total)
            if stale or work[doubtful].sum() > work.sum() / 2:
                return _rebuild(runner, settings, state, None), True
            holders = history.holding_any(runner, state.history, fi_list.labels.filter(doubtful))
            if len(holders) == len(state.history):  # all is read anyway: spare a later window that
                doubtful = doubts >= _NEAR_DOUBT * threshold
            rebuilt = True
        elif not parts:
            break
        draft = _fold(runner, settings, state, draft, ranks, parts, Feed(holders, doubtful))
        ranks, parts = np.arange(fi_list.size, dtype=np.int32), []
    return draft.seal(runner), rebuilt


def _merge_items(
    runner: Runner,
    settings: MiningSettings,
    draft: Draft,
    total: int,
    parts: Sequence[Part],
    counts: ItemCounts | None,
) -> tuple[Draft, np.ndarray]:
    """Merge and prune the FI-list. Also gives each old rank's new one."""
    floor = settings.floor(total)
    counts = counts or count_for(runner, parts, draft.fi_list, floor)
    fi_list, ranks = draft.fi_list.fold(counts, floor)
    return draft.updated(fi_list, transactions=total, floor=max(floor, draft.summary.floor)), ranks


def _rebuild(
    runner: Runner, settings: MiningSettings, state: State, counts: ItemCounts | None
) -> Summary:
    """Fold the whole history into an empty forest, which puts the items in order anew."""
    total = state.transactions
    draft, ranks = _merge_items(runner, settings, Draft.blank(total), total, state.history, counts)
    everything = Feed(state.history, np.ones(draft.fi_list.size, np.bool_))
    return _fold(runner, settings, state, draft, ranks, [], everything).seal(runner)


def _fold(
    runner: Runner,
    settings: MiningSettings,
    state: State,
    draft: Draft,
    ranks: np.ndarray,
    window: Sequence[Part],
    fresh: Feed,
) -> Draft:
    """One job: the `fresh` suffixes start again from their feed, and the others add the window."""
    flow, draft = bring_together(runner, settings, draft, [Feed(window, ~fresh.suffixes), fresh])
    fi_list, exact = draft.fi_list, settings.algorithm == "exact"
    missed = np.where(fresh.suffixes, 0, fi_list.missed)
    how = Fold(ranks, missed, settings.floor(state.transactions))
    task = partial(_fold_task, fi_list.owners, fresh.suffixes, how, exact)
    saved, notes = runner.save(flow.map(task), "forest")

    size = sum(trees.nodes for trees in notes)
    most = max(_NODES_PER_ITEM * sum(part.items for part in state.history), _SMALL_FOREST)
    if exact and (size > most or any(trees.outgrown for trees in notes)):
        return draft.updated(pieces=None, size=0, ordered_at=state.transactions)
    counts, doubts = np.zeros((2, fi_list.size), np.int64)
    for trees in notes:
        counts[trees.suffixes], doubts[trees.suffixes] = trees.counts, trees.doubts
    fi_list = fi_list._replace(counts=counts, missed=missed, doubts=doubts)
    doubt = max(fi_list.ceiling, doubts.max(initial=0), fi_list.own_doubts.max(initial=0))
    return draft.updated(fi_list, pieces=saved, size=size, doubt=int(doubt))


def _fold_task(
    owners: np.ndarray, fresh: np.ndarray, how: Fold, may_give_up: bool, parcels: Iterator[Parcel]
) -> Iterator[Parcel]:
    for part, bodies in by_part(parcels):
        nodes = items = 0
        for group, wanted, old in (_KEPT, ~fresh, only(Forest, bodies)), (_FRESH, fresh, []):
            owned = wanted & (owners == part)
            if not owned.any():
                continue
            window = project(plan.rows_in(bodies, group), owned)
            for piece in forest.fold(forest.join(old), window, owned, how):
                counts = piece.counts()
                nodes, items = nodes + piece.size, items + int(counts.sum())
                outgrown = may_give_up and nodes > _TASK_PATIENCE + 2 * items
                yield note(_Trees(piece.suffixes, counts, piece.doubts(), piece.size, outgrown))
                if outgrown:
                    return
                yield Parcel(part, piece)
