"""Searching a state: from its summary where that suffices, and otherwise from its history."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from mfi_core.engine import history, lattice, plan, tasks
from mfi_core.engine.answer import Answer
from mfi_core.engine.history import EVERYTHING, Scope
from mfi_core.engine.items import count_items
from mfi_core.engine.plan import Plan
from mfi_core.engine.runner import Flow, Runner
from mfi_core.engine.tasks import Search
from mfi_core.errors import MfiError
from mfi_core.search.depth_first import Goal
from mfi_core.search.todo_mfi import KINDS
from mfi_core.settings import MiningSettings
from mfi_core.store.state import Saved, State, Summary
from mfi_core.summary.tally import FIList, ItemCounts, rarest_first


class _Candidates(NamedTuple):
    """The sets that are maximal, or closed, within their suffixes."""

    flow: Flow
    search: Search
    labels: pa.Array
    transactions: int
    exact: bool = True
    tail_rule_holds: bool = True


def search(
    runner: Runner,
    settings: MiningSettings,
    state: State,
    scope: Scope = EVERYTHING,
    max_size: int | None = None,
) -> Answer:
    """The frequent itemsets. `settings` may ask for another threshold or kind than the state's.

    `max_size` applies to the kind `all`.
    """
    max_size = max_size if settings.kind == "all" else None
    goal = Goal(KINDS[settings.kind], max_size or 2**31, settings.max_itemsets)
    summary, threshold = state.summary, settings.threshold(state.transactions)
    require_history(settings, scope)
    if settings.algorithm != "exact" and summary and threshold <= summary.floor:
        raise MfiError(
            f"{settings.algorithm} has forgotten counts up to {summary.floor:,}; ask for a "
            "threshold above that, or mine with --algorithm exact"
        )
    if not (summary and summary.pieces) or scope != EVERYTHING:
        found = _from_history(runner, settings, state, scope, goal)
    elif settings.algorithm == "suffixminer":
        found = _from_lattice(runner, settings, state, summary, goal)
    elif settings.algorithm == "dsm-mfi" or summary.doubt < threshold:
        found = _from_forest(runner, settings, summary, summary.pieces, goal)
    else:
        found = _from_history(runner, settings, state, scope, goal)

    flow, task = found.flow.map(partial(tasks.within_limit, goal)), found.search
    n = task.plan.partitions
    if max_size:
        flow = flow.map(partial(tasks.keep_small, max_size))
    elif settings.kind != "all" and found.tail_rule_holds:
        flow = flow.map(partial(tasks.spread_candidates, task)) if n > 1 else flow
        flow = flow.shuffle(n).map(partial(tasks.tail_rule, task, settings.kind == "closed"))
    elif settings.kind != "all":
        flow = flow.map(partial(tasks.spread_by_suffix, task.plan)).shuffle(n)
        flow = flow.map(partial(tasks.subset_filter, task.plan.n_items))
    labels = found.labels.cast(pa.int64()) if state.integer_items else found.labels
    return Answer(flow, labels, found.transactions, task.threshold, found.exact, goal.limit)


def require_history(settings: MiningSettings, scope: Scope) -> None:
    if settings.algorithm != "exact" and scope != EVERYTHING:
        raise MfiError(
            f"that needs the past transactions, and {settings.algorithm} keeps none; "
            "mine with --algorithm exact"
        )


def _from_history(
    runner: Runner, settings: MiningSettings, state: State, scope: Scope, goal: Goal
) -> _Candidates:
    """Build the trees afresh, for the frequent items alone."""
    total, summary = state.transactions, state.summary
    fi_list = runner.get(summary.fi_list) if summary and scope == EVERYTHING else None
    if fi_list and fi_list.ceiling < settings.threshold(total):
        items = ItemCounts(fi_list.labels, fi_list.bounds)
    else:
        # A scope's total is not known yet, but it is at least that of the parts wholly inside it.
        surely = sum(part.transactions for part in state.history if scope.spans(part))
        items, total = count_items(runner, state.history, settings.threshold(surely), scope=scope)
    threshold = settings.threshold(total)
    frequent = np.flatnonzero(items.counts >= threshold)
    order = frequent[rarest_first(items.labels.take(frequent), items.counts[frequent])]
    labels, counts = items.labels.take(order), items.counts[order]
    size = sum(part.items for part in state.history if scope.meets(part))
    n = plan.partitions_to_project(runner, settings.partitions, counts, total, size)
    task = Search(goal, threshold, plan.plan_search(counts, total, n))
    blocks = history.read(runner, state.history if len(labels) else [], scope)
    shards = blocks.map(partial(tasks.shard_blocks, labels, task.plan)).shuffle(n)
    return _Candidates(shards.map(partial(tasks.search_shards, task, False)), task, labels, total)


def _from_forest(
    runner: Runner, settings: MiningSettings, summary: Summary, pieces: Saved, goal: Goal
) -> _Candidates:
    fi_list: FIList = runner.get(summary.fi_list)
    total, n = summary.transactions, settings.partitions or summary.partitions
    threshold, forest = settings.threshold(total), runner.load([pieces])
    exact, frequent = summary.doubt < threshold, fi_list.bounds >= threshold
    layout = plan.plan_search(np.where(frequent, fi_list.bounds, 0), total, n)
    if exact and len(layout.split):
        task = Search(goal, threshold, layout)
        shards = forest.map(partial(tasks.shard_forest, layout)).shuffle(n)
        flow = shards.map(partial(tasks.search_shards, task, True))
    else:
        task = Search(goal, threshold, _as_stored(fi_list, summary.partitions, frequent))
        flow = forest.map(partial(tasks.search_forest, task, None if exact else fi_list))
    return _Candidates(flow, task, fi_list.labels, total, exact, tail_rule_holds=exact)


def _from_lattice(
    runner: Runner, settings: MiningSettings, state: State, summary: Summary, goal: Goal
) -> _Candidates:
    """The entries that may be frequent, with the rows held back counted in."""
    total, threshold = state.transactions, settings.threshold(state.transactions)
    flow, (placed, fi_list) = lattice.grown(runner, settings, state, threshold - 1)
    if settings.kind == "maximal":
        flow = flow.map(partial(tasks.keep_locally_maximal, fi_list.size))
    task = Search(goal, threshold, _as_stored(fi_list, placed.partitions, np.True_))
    held = total - summary.transactions
    return _Candidates(flow, task, fi_list.labels, total, summary.doubt + held < threshold)


def _as_stored(fi_list: FIList, partitions: int, searched: np.ndarray | np.bool_) -> Plan:
    owners = np.where(searched, fi_list.owners, np.int32(-1))
    return Plan(partitions, owners[None], np.zeros(0, np.int64))
