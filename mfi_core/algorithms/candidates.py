"""todoMFI for each suffix, on stored trees or fresh ones, and then the tail rule across them."""

from functools import partial

import numpy as np

from mfi_core.algorithms import overflow, plan, tasks
from mfi_core.algorithms.base import Candidates, Query
from mfi_core.algorithms.plan import Plan
from mfi_core.algorithms.tasks import Search
from mfi_core.flow.runner import Flow, Runner
from mfi_core.flow.threads import settled
from mfi_core.history import blocks
from mfi_core.history.items import count_items
from mfi_core.history.scope import EVERYTHING
from mfi_core.store.state import State, Summary
from mfi_core.summary.tally import FIList, ItemCounts, rarest_first

_HELD_SETS = 20_000_000  # up to this limit on the itemsets, threads keep the candidates in memory
_JUDGES = 256  # partitions at most for the tail rule beyond it, one for each million sets allowed


def from_history(runner: Runner, state: State, query: Query) -> Candidates:
    """Build the trees afresh, for the frequent items alone."""
    total, summary = state.transactions, state.summary
    settings, scope, goal = query.settings, query.scope, query.goal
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
    rows = blocks.read(runner, state.history if len(labels) else [], scope)
    shards = rows.map(partial(tasks.shard_blocks, labels, task.plan)).shuffle(n)
    flow = shards.map(partial(tasks.search_shards, task, False))
    return Candidates(flow, task, labels, total, reads_history=True)


def from_forest(runner: Runner, summary: Summary, query: Query) -> Candidates:
    assert summary.pieces
    return from_trees(runner.load([summary.pieces]), runner.get(summary.fi_list), summary, query)


def from_trees(forest: Flow, fi_list: FIList, summary: Summary, query: Query) -> Candidates:
    settings, goal = query.settings, query.goal
    total, n = summary.transactions, settings.partitions or summary.partitions
    threshold = settings.threshold(total)
    exact, frequent = summary.doubt < threshold, fi_list.bounds >= threshold
    layout = plan.plan_search(np.where(frequent, fi_list.bounds, 0), total, n)
    if exact and len(layout.split):
        task = Search(goal, threshold, layout)
        shards = forest.map(partial(tasks.shard_forest, layout)).shuffle(n)
        flow = shards.map(partial(tasks.search_shards, task, True))
    else:
        task = Search(goal, threshold, as_stored(fi_list, summary.partitions, frequent))
        flow = forest.map(partial(tasks.search_forest, task, None if exact else fi_list))
    return Candidates(flow, task, fi_list.labels, total, exact, tail_rule_holds=exact)


def as_stored(fi_list: FIList, partitions: int, searched: np.ndarray | np.bool_) -> Plan:
    owners = np.where(searched, fi_list.owners, np.int32(-1))
    return Plan(partitions, owners[None], np.zeros(0, np.int64))


def across_suffixes(found: Candidates, query: Query) -> Flow:
    """Of the sets that are maximal or closed within their suffixes, those that are so among all."""
    flow, task = found.flow.map(partial(tasks.within_limit, query.goal, 1)), found.search
    n, kind = task.plan.partitions, query.settings.kind
    if kind == "all":
        return flow.map(partial(tasks.keep_small, query.max_size)) if query.max_size else flow
    if found.tail_rule_holds:
        if query.goal.limit > _HELD_SETS:
            n = max(n, min(query.goal.limit >> 20, _JUDGES))
            task = task._replace(plan=task.plan._replace(partitions=n))
            flow = flow.map(overflow.joined).map(partial(tasks.spread_candidates, task))
            flow = overflow.shuffle_on_disk(flow, n)
        else:
            # Spreading copies the sets, so a search that is refused should end before it.
            flow = settled(flow).map(partial(tasks.spread_candidates, task)) if n > 1 else flow
            flow = flow.shuffle(n)
        flow = flow.map(partial(tasks.within_limit, query.goal, n))
        return flow.map(partial(tasks.tail_rule, task, kind == "closed"))
    flow = flow.map(partial(tasks.spread_by_suffix, task.plan)).shuffle(n)
    return flow.map(partial(tasks.subset_filter, task.plan.n_items))
