"""The synthetic transactions of Agrawal and Srikant, "Fast Algorithms for Mining Association
Rules" (VLDB 1994), on which DSM-MFI and SuffixMiner were evaluated."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from mfi_core.errors import MfiError
from mfi_core.jit import kernel, step

PATTERNS = 2000
CORRELATION = 0.5
CORRUPTION_MEAN, CORRUPTION_VARIANCE = 0.5, 0.1

_MAX_WINDOW_ITEMS = 10**8
_MAX_SIZE = 10_000


class Parameters(NamedTuple):
    """What a name such as T10.I5.D1000K says."""

    transaction_size: int
    pattern_size: int
    transactions: int

    @classmethod
    def parse(cls, name: str) -> Parameters:
        match = re.fullmatch(r"T(\d+)\.?I(\d+)\.?D(\d+)([KM]?)", name.upper(), re.ASCII)
        if not match or not all(map(int, match.groups()[:3])):
            raise MfiError(
                f"{name!r} names no data set; write it like T10.I5.D1000K: transactions of "
                "10 items, patterns of 5, and 1,000 thousand transactions"
            )
        unit = {"": 1, "K": 10**3, "M": 10**6}[match[4]]
        return cls(int(match[1]), int(match[2]), int(match[3]) * unit)


class Patterns(NamedTuple):
    """The potentially frequent itemsets: pattern `p` is `items[starts[p]:starts[p + 1]]`."""

    starts: np.ndarray
    items: np.ndarray
    cumulative_weight: np.ndarray  # ends at 1
    corruption: np.ndarray


def generate(
    name: str, n_items: int = 1000, seed: int = 0, window: int = 50_000
) -> Iterator[pa.ListArray]:
    """The data set `name`, a window at a time, as sorted lists of integers below `n_items`.

    The same seed gives the same transactions whatever the window, and a shorter data set is the
    beginning of a longer one.

    >>> [len(window) for window in generate("T10.I5.D120K")]
    [50000, 50000, 20000]
    """
    asked = Parameters.parse(name)
    longest = max(asked.transaction_size, asked.pattern_size)
    if longest > _MAX_SIZE:
        raise MfiError(f"{name}: T and I can be at most {_MAX_SIZE:,}")
    if not longest <= n_items < 2**31:
        raise MfiError(f"--n-items must be at least {longest} for {name}, and below 2^31")
    if seed < 0 or window < 1:
        raise MfiError("--seed must be 0 or more, and --window 1 or more")
    if min(window, asked.transactions) * longest > _MAX_WINDOW_ITEMS:
        raise MfiError(f"a window would hold over {_MAX_WINDOW_ITEMS:,} items; lower --window")
    return _windows(asked, n_items, seed, window)


def _windows(asked: Parameters, n_items: int, seed: int, window: int) -> Iterator[pa.ListArray]:
    for_patterns, for_sizes, for_items = np.random.default_rng(seed).spawn(3)
    patterns = draw_patterns(for_patterns, asked.pattern_size, n_items)
    hand = np.empty(np.diff(patterns.starts).max(), np.int32)
    held = 0
    for done in range(0, asked.transactions, window):
        sizes = 1 + for_sizes.poisson(
            asked.transaction_size - 1, min(window, asked.transactions - done)
        )
        starts, items, held = _fill(for_items, patterns, sizes, hand, held)
        yield pa.ListArray.from_arrays(starts, items)


def draw_patterns(rng: np.random.Generator, mean_size: int, n_items: int) -> Patterns:
    """Each pattern takes an exponentially distributed share of its items from the one before."""
    sizes = np.minimum(1 + rng.poisson(mean_size - 1, PATTERNS), n_items)
    shares = np.minimum(rng.exponential(CORRELATION, PATTERNS), 1)
    chosen = [np.empty(0, np.int64)]
    for size, share in zip(sizes, shares, strict=True):
        kept = rng.permutation(chosen[-1])[: round(size * share)]
        fresh = rng.choice(n_items, size, replace=False)
        chosen.append(np.concatenate([kept, fresh[~np.isin(fresh, kept)]])[:size])
    weights = rng.exponential(1, PATTERNS).cumsum()
    return Patterns(
        starts=np.concatenate([[0], sizes.cumsum()]),
        items=np.concatenate(chosen).astype(np.int32),
        cumulative_weight=weights / weights[-1],
        corruption=rng.normal(CORRUPTION_MEAN, CORRUPTION_VARIANCE**0.5, PATTERNS),
    )


@kernel
def _fill(
    rng: np.random.Generator, patterns: Patterns, sizes: np.ndarray, hand: np.ndarray, held: int
) -> tuple[np.ndarray, np.ndarray, int]:
    """Fill a transaction for each size. `hand[:held]` is a pattern that has yet to be placed."""
    starts = np.zeros(len(sizes) + 1, np.int32)
    items = np.empty(sizes.sum() + len(sizes) * len(hand), np.int32)
    end = 0
    for row, room in enumerate(sizes):
        while room > 0:
            while held == 0:
                held = _pick(rng, patterns, hand)
            # One that does not fit moves on half of the time, but never leaves a row empty.
            if held > room and end > starts[row] and rng.random() < 0.5:
                break
            for item in hand[:held]:
                end = _insert(items, starts[row], end, item)
            room -= held
            held = 0
        starts[row + 1] = end
    return starts, items[:end].copy(), held


@step
def _pick(rng: np.random.Generator, patterns: Patterns, hand: np.ndarray) -> int:
    """Put a pattern into `hand`, chosen by weight and corrupted. Returns its length."""
    chosen = np.searchsorted(patterns.cumulative_weight, rng.random())
    held = 0
    for item in patterns.items[patterns.starts[chosen] : patterns.starts[chosen + 1]]:
        hand[held] = item
        held += 1
    while held and rng.random() < patterns.corruption[chosen]:
        hand[int(rng.random() * held)] = hand[held - 1]
        held -= 1
    return held


@step
def _insert(items: np.ndarray, start: int, end: int, item: int) -> int:
    """Add `item` to the sorted set `items[start:end]`. Returns the new end."""
    place = end
    while place > start and items[place - 1] > item:
        place -= 1
    if place > start and items[place - 1] == item:
        return end
    for later in range(end, place, -1):
        items[later] = items[later - 1]
    items[place] = item
    return end + 1
