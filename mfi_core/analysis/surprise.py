"""Which changes are too large for luck, and are explained by no other change.

Everything compares two sides, so counts come as two rows, before and after, and `totals` as a
column of the two sides' transactions. Surprise is -ln of the chance of so large a change by luck.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from mfi_core.analysis.levels import Level, encode, levels, united

FALSE_ALARM = 0.02  # the chance that two samples of one stream give any row
MOST_WEIGHED = 500  # changes that are weighed against one another; the cost is its square
_FEW = 50  # transactions; a rate among fewer is filled up with the usual rate
_HARDLY_SEEN = 10  # transactions; fewer do not show what a set comes with
_CLEAR = math.log(1000)  # the surprise of a single test that leaves little doubt
_A_PART, _NEARLY_ALL = 0.2, 0.8  # of a set's change


class Findings(NamedTuple):
    """The itemsets' `rows` that changed, each with what else would have made its later share."""

    rows: np.ndarray
    expected: np.ndarray
    surprise: np.ndarray
    unweighed: int = 0  # further changes, past MOST_WEIGHED


def surprise_of(
    counts: np.ndarray, totals: np.ndarray, fitted: np.ndarray | None = None
) -> np.ndarray:
    """The G-test, of equal shares or else of the later count `fitted`, corrected for continuity."""
    both = counts.sum(0)
    if fitted is None:
        fitted = both * (totals[1] / totals.sum(0).clip(1))
    excess = counts[1] - fitted
    excess = np.sign(excess) * (abs(excess) - 0.5).clip(0)
    cells = np.array([fitted, both - fitted, totals[1] - fitted, totals[0] - both + fitted])
    cells = cells.clip(1e-9)
    moved = np.array([excess, -excess, -excess, excess])
    half_g = ((cells + moved) * np.log1p((moved / cells).clip(1e-15 - 1))).sum(0).clip(0)
    return half_g + np.log1p(np.pi * half_g) / 2  # both tails of the normal distribution


def findings(
    itemsets: pa.Array,
    counts: np.ndarray,
    totals: np.ndarray,
    mean_length: float,
    wanted: np.ndarray,
    count: Callable[[pa.Array], np.ndarray],
) -> Findings:
    """The changes among the `wanted` of these sets, which include every subset of each.

    `count` gives the counts of further sets, and `mean_length` is that of a transaction.
    """
    if not len(itemsets):
        return Findings(np.zeros(0, int), np.zeros(0), np.zeros(0))
    counts, totals = counts.astype(float), totals.astype(float)
    tiers = list(levels(*encode(itemsets)[1:]))
    surprise, both, expected = surprise_of(counts, totals), counts.sum(0), counts[0] / totals[0]
    stands, (bar, detail) = wanted.copy(), np.zeros_like(counts)
    singles, rates = counts[:, tiers[0].rows], expected[tiers[0].rows, None]
    for size, tier in enumerate(tiers, 1):
        rows, items = tier.rows, singles[:, tier.codes]
        # The chance of a false alarm is divided among the sizes, then among all sets by their
        # counts. That includes those which were too rare to be listed, but might have been lucky.
        everything = totals.sum() * math.comb(math.ceil(mean_length), size)
        tried = len(tiers) * max(everything, both[rows].sum()) / both[rows]
        bar[rows] = np.log(tried / FALSE_ALARM)
        beyond_luck = surprise[rows] > bar[rows]
        stands[rows] &= beyond_luck
        # A host says more than its rack. An item that is in no other transaction adds little.
        outside = items.sum(0) - both[rows, None]
        detail[rows] = np.log(2 * totals.sum() / np.where(outside, outside, totals.sum())).sum(1)
        if size > 1:
            whole, rest = counts[:, rows, None], counts[:, tiers[size - 2].rows[tier.subsets]]
            rates = _usual_rates(tier, whole[0], rest[0], rates)
            own, expected[rows] = _beyond_parts(whole, rest, items, totals[..., None], rates)
            stands[rows] &= own > math.log(max(beyond_luck.sum(), 1) / FALSE_ALARM)
    # Of two equal changes, the rise comes first.
    rows = np.flatnonzero(stands)
    rows = rows[np.lexsort([_excess(counts, totals)[rows] < 0, -surprise[rows].round(6)])]
    rows, unweighed = rows[:MOST_WEIGHED], len(rows[MOST_WEIGHED:])
    if len(rows) > 1:
        shared = _shared(itemsets.take(rows), count)
        order = np.lexsort([-detail[rows], both[rows], _place(counts[:, rows], totals, shared)])
        rows, shared = rows[order], shared[np.ix_(order, order)]
        surprise[rows] = _beyond_earlier(counts[:, rows], totals, shared, bar[rows])
    rows = rows[surprise[rows] > bar[rows]]
    return Findings(rows, expected[rows], surprise[rows], unweighed)


def _excess(counts: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """How far the later count is above its even share of both sides' counts."""
    return counts[1] - counts.sum(0) * totals[1] / totals.sum(0).clip(1)


def _place(counts: np.ndarray, totals: np.ndarray, shared: np.ndarray) -> np.ndarray:
    """For each set, the first whose change it narrows down: at the latest, itself.

    A narrower set has no transaction that the other lacks, and nearly all of its change.
    """
    excess = _excess(counts, totals)
    is_within = shared == counts.sum(0)
    holds_it = np.outer(excess, excess) >= _NEARLY_ALL * excess[:, None] ** 2
    remainder = (counts[:, :, None] - counts[:, None, :]) * is_within
    return (is_within & holds_it & (surprise_of(remainder, totals[..., None]) < _CLEAR)).argmax(0)


def _usual_rates(tier: Level, whole: np.ndarray, rest: np.ndarray, below: np.ndarray) -> np.ndarray:
    """[set, i]: how often its i-th item used to come with the rest of it.

    Where the rest was seldom seen, that is the item's highest rate with a part of the rest. This is
    what tells a field that another implies from a field that points at a new fault.
    """
    size = tier.codes.shape[1]
    prior = np.column_stack(
        [
            np.max([below[tier.subsets[:, j], i - (j < i)] for j in range(size) if j != i], axis=0)
            for i in range(size)
        ]
    )
    well_known = np.full_like(rest, 1000 * _FEW)
    doubt = surprise_of(
        np.array([prior * well_known, whole + 0 * rest]), np.array([well_known, rest])
    )
    filled = (_FEW - rest).clip(0) * (doubt < _CLEAR)
    return (whole + filled * prior) / (rest + filled)


def _beyond_parts(
    whole: np.ndarray, rest: np.ndarray, item: np.ndarray, totals: np.ndarray, rates: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each set's surprise and expected share, by the split into an item and a rest that fits best.

    The item may come with the rest as often as it did, or have changed as it has everywhere else.
    """
    others = (totals - rest).clip(1e-9)
    elsewhere = (item - whole + others / others.sum(0) / 2) / (others + others / others.sum(0))
    odds = elsewhere / (1 - elsewhere).clip(1e-12)
    shifted = rates * odds[1] / (rates * odds[1] + (1 - rates) * odds[0])
    rose = whole[1] / totals[1] > whole[0] / totals[0]
    rate = np.where(rose, np.maximum(rates, shifted), np.minimum(rates, shifted))
    known = rest[0].clip(_FEW)
    surprise = surprise_of(
        np.array([rate * known, whole[1] + 0 * rate]), np.array([known, rest[1]])
    )
    surprise *= (whole[1] > rate * rest[1]) == rose
    best = np.arange(len(rate)), surprise.argmin(1)
    return surprise[best], (rate * rest[1] / totals[1])[best]


def _shared(itemsets: pa.Array, count: Callable[[pa.Array], np.ndarray]) -> np.ndarray:
    """[i, j]: the transactions of both sides that hold both sets."""
    first, second = np.triu_indices(len(itemsets))
    halves = itemsets.take(np.column_stack([first, second]).ravel())
    unions = united(halves.flatten(), halves.value_parent_indices().to_numpy() // 2, len(first))
    shared = np.zeros((len(itemsets), len(itemsets)))
    shared[first, second] = shared[second, first] = count(unions).sum(0)
    return shared


def _beyond_earlier(
    counts: np.ndarray, totals: np.ndarray, shared: np.ndarray, bar: np.ndarray
) -> np.ndarray:
    """Each set's surprise once the earlier ones that passed their `bar` are allowed for.

    This is a stepwise regression of a transaction's side on the sets that it holds.
    """
    both = counts.sum(0)
    covariance = shared - np.outer(both, both) / totals.sum()
    excess = _excess(counts, totals)
    left, unexplained, surprise, row = excess.copy(), excess.copy(), surprise_of(counts, totals), 0
    while row < len(both):
        variance = max(covariance[row, row], 0.25)  # it is 0 if the earlier sets add up to this
        slopes = covariance[row] / variance
        if counts[:, row].min() < _HARDLY_SEEN:
            # A new version is in every later row, and so would explain anything. Such a set
            # explains only those that it holds, implies or crowds out.
            with_it = shared[row] / both[row]
            slopes *= (shared[row] == both) | (with_it >= _NEARLY_ALL) | (with_it == 0)
        explained = slopes * left[row]
        left -= explained
        covariance -= np.outer(slopes, slopes) * variance
        # Any two items of a shop meet in its large baskets, so a slight overlap explains nothing.
        unexplained -= explained * (explained * excess >= _A_PART * excess**2)
        fitted = counts[1] - unexplained * (unexplained * excess > 0)
        surprise[row + 1 :] = surprise_of(counts, totals, fitted)[row + 1 :]
        row += 1 + int(np.append((surprise > bar)[row + 1 :], True).argmax())
    return surprise
