"""SuffixMiner's step: grow itemsets from a window's suffix trees, and add them into the lattice.

The lattice has an entry (itemset, count, missed) for every set that can exceed its ceiling,
`Summary.floor`, and is partitioned by first item. It is closed under subsets.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from mfi_core.engine import plan
from mfi_core.engine.items import count_for
from mfi_core.engine.parcels import Itemsets
from mfi_core.engine.pieces import Draft, Feed, bring_together
from mfi_core.engine.runner import Flow, Parcel, Runner, by_part, note, only
from mfi_core.errors import TooManyItemsets
from mfi_core.search.bitsets import ALL
from mfi_core.search.counting import count_sets
from mfi_core.search.depth_first import Goal
from mfi_core.search.maximality import find
from mfi_core.search.todo_mfi import todo_mfi
from mfi_core.settings import MiningSettings
from mfi_core.store.state import State
from mfi_core.summary.projection import project
from mfi_core.summary.rows import Rows, concat, ranked, recode
from mfi_core.summary.tally import ItemCounts

# Rows are held back until a new set needs this count in them. With less, a few baskets that share
# many items would bring in every subset of those.
_LEAST_GROWTH = 5


class _Growth(NamedTuple):
    ranks: np.ndarray  # each old rank's new one, or -1
    owners: np.ndarray
    ceiling: int
    floor: int
    limit: int


class _Entries(NamedTuple):
    size: int
    doubt: int


def fold_held(
    runner: Runner, settings: MiningSettings, state: State, counts: ItemCounts | None
) -> State:
    """Fold in the rows held back, if there are enough. `counts` are the latest part's items'."""
    floor = settings.floor(state.transactions)
    if floor - (state.summary.floor if state.summary else 0) + 1 < _LEAST_GROWTH:
        return state
    flow, draft = grown(runner, settings, state, floor, counts if len(state.history) == 1 else None)
    saved, notes = runner.save(flow, "lattice")
    size = sum(entries.size for entries in notes)
    if size > settings.max_itemsets:
        raise _overgrown(settings.max_itemsets)
    doubt = max([floor, *(entries.doubt for entries in notes)])
    summary = draft.updated(pieces=saved, size=size, floor=floor, doubt=doubt).seal(runner)
    return state.model_copy(update={"summary": summary, "history": ()})


def grown(
    runner: Runner,
    settings: MiningSettings,
    state: State,
    floor: int,
    counts: ItemCounts | None = None,
) -> tuple[Flow, Draft]:
    """The lattice with the held rows counted in, cut down to the sets that can exceed `floor`."""
    total = state.transactions
    draft = Draft.of(runner, state.summary) if state.summary else Draft.blank(total)
    counts = counts or count_for(runner, state.history, draft.fi_list, floor)
    fi_list, ranks = draft.fi_list.fold(counts, floor)
    held = Feed(state.history, np.ones(fi_list.size, np.bool_))
    flow, draft = bring_together(
        runner, settings, draft.updated(fi_list, transactions=total), [held]
    )
    how = _Growth(ranks, draft.fi_list.owners, draft.summary.floor, floor, settings.max_itemsets)
    return flow.map(partial(_grow_task, how)), draft


def _grow_task(how: _Growth, parcels: Iterator[Parcel]) -> Iterator[Parcel]:
    n_items = len(how.owners)
    for part, bodies in by_part(parcels):
        owned, rows = how.owners == part, plan.rows_in(bodies, 0)
        old = Itemsets.join(only(Itemsets, bodies))
        sets = recode(old.sets, how.ranks)
        old = Itemsets(sets, old.errors).where(sets.lengths == old.sets.lengths)
        old = old.where(owned[old.sets.firsts])
        counts = old.sets.weights + count_sets(old.sets, rows, n_items)
        old = Itemsets(old.sets._replace(weights=counts), old.errors)

        sets = _grow(rows, owned, how)
        new = Itemsets(sets, np.full(sets.size, how.ceiling)).where(
            find(sets, old.sets, n_items) < 0
        )
        lattice = Itemsets.join([old.where(counts + old.errors > how.floor), new])
        unsure = (lattice.sets.weights + lattice.errors)[lattice.errors > 0]
        yield note(_Entries(lattice.sets.size, int(unsure.max(initial=0))))
        yield from (Parcel(part, piece) for piece in lattice.pieces())


def _grow(rows: Rows, owned: np.ndarray, how: _Growth) -> Rows:
    """Depth-first itemset growth, as far as a new entry would survive the pruning."""
    thresholds = np.full(len(owned), how.floor - how.ceiling + 1)
    same = np.arange(len(owned), dtype=np.int32)
    batches, size = [], 0
    try:
        for batch in todo_mfi(project(rows, owned), thresholds, Goal(ALL, len(owned), how.limit)):
            batches.append(ranked(batch, same, len(same)))
            size += batch.size
            if size > how.limit:
                raise TooManyItemsets
    except TooManyItemsets:
        raise _overgrown(how.limit) from None
    return concat(batches)


def _overgrown(limit: int) -> TooManyItemsets:
    return TooManyItemsets(
        f"suffixminer's lattice would pass {limit:,} itemsets (--max-itemsets), so the window is "
        "refused; use --algorithm exact, which does not list the subsets of long patterns"
    )
