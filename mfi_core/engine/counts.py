"""The counts of given itemsets: exact from a history, bounded from a summary."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from mfi_core.engine import history
from mfi_core.engine.history import EVERYTHING, Scope
from mfi_core.engine.plan import rank_blocks
from mfi_core.engine.runner import Parcel, Runner, note, only
from mfi_core.engine.snapshot import require_history
from mfi_core.search.counting import count_sets
from mfi_core.search.maximality import find
from mfi_core.settings import MiningSettings
from mfi_core.store.state import State, Summary
from mfi_core.summary.blocks import encode
from mfi_core.summary.rows import Rows, pick, ranked
from mfi_core.summary.tally import FIList, positions, rarest_first


class Counts(NamedTuple):
    """By itemset: `count` ≤ the true count ≤ `count + max_error`, out of `transactions`."""

    count: np.ndarray  # type: ignore[assignment]
    max_error: np.ndarray
    transactions: int


class _Found(NamedTuple):
    numbers: np.ndarray
    counts: np.ndarray
    errors: np.ndarray


def count(
    runner: Runner,
    settings: MiningSettings,
    state: State,
    itemsets: pa.Array | pa.ChunkedArray,
    scope: Scope = EVERYTHING,
) -> Counts:
    """Count each list of items."""
    require_history(settings, scope)
    if isinstance(itemsets, pa.ChunkedArray):
        itemsets = itemsets.combine_chunks()
    sets, (labels, uses, _) = encode(itemsets, np.ones(len(itemsets), np.int64))
    numbers = np.flatnonzero(sets.lengths)
    sets, (counts, errors) = pick(sets, numbers), np.zeros((2, len(itemsets)), np.int64)

    # An item that few of the sets hold is likely to be rare, and a rare first item is quick.
    order = labels.take(rarest_first(labels, uses))
    task = partial(_count_blocks, ranked(sets, positions(labels, order), len(order)), order)
    notes = history.read(runner, state.history, scope).map(task).run()
    counts[numbers] = sum(only(np.ndarray, notes))
    total = sum(only(int, notes))
    if settings.algorithm != "exact" and state.summary:
        known, errors[numbers] = _from_summary(runner, settings, state.summary, sets, labels)
        counts[numbers] += known
        total = state.transactions
    counts[np.isin(np.arange(len(counts)), numbers, invert=True)] = total  # the empty set
    return Counts(counts, errors, total)


def _count_blocks(sets: Rows, labels: pa.Array, parcels: Iterator[Parcel]) -> Iterator[Parcel]:
    counts, total = np.zeros(sets.size, np.int64), 0
    for rows in rank_blocks(labels, parcels):
        counts += count_sets(sets, rows, len(labels))
        total += int(rows.weights.sum())
    return map(note, (counts, total))


def _from_summary(
    runner: Runner, settings: MiningSettings, summary: Summary, sets: Rows, labels: pa.Array
) -> tuple[np.ndarray, np.ndarray]:
    fi_list: FIList = runner.get(summary.fi_list)
    listed = ranked(sets, positions(labels, fi_list.labels), fi_list.size)
    numbers = np.flatnonzero(listed.lengths == sets.lengths)
    in_forest = settings.algorithm == "dsm-mfi"
    counts = np.zeros(sets.size, np.int64)
    errors = np.full(sets.size, fi_list.ceiling if in_forest else summary.floor)
    task = partial(
        _look_in_forest if in_forest else _look_in_lattice, pick(listed, numbers), fi_list
    )
    for found in runner.load([summary.pieces] if summary.pieces else []).map(task).run():
        counts[numbers[found.numbers]], errors[numbers[found.numbers]] = found.counts, found.errors
    return counts, errors


def _look_in_forest(sets: Rows, fi_list: FIList, parcels: Iterator[Parcel]) -> Iterator[Parcel]:
    for _, forest, _ in parcels:
        numbers = np.flatnonzero(np.isin(sets.firsts, forest.suffixes))
        here = pick(sets, numbers)
        counts = count_sets(here, forest.paths(), fi_list.size, rooted=True)
        yield note(_Found(numbers, counts, forest.max_errors(here, fi_list.missed)))


def _look_in_lattice(sets: Rows, fi_list: FIList, parcels: Iterator[Parcel]) -> Iterator[Parcel]:
    for _, (entries, errors), _ in parcels:
        rows = find(sets, entries, fi_list.size)
        numbers = np.flatnonzero(rows >= 0)
        yield note(_Found(numbers, entries.weights[rows[numbers]], errors[rows[numbers]]))
