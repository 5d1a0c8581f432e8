"""Frequent itemsets by brute force. It shares no code with the product."""

from collections import Counter
from fractions import Fraction
from itertools import combinations
from math import ceil


def true_counts(baskets):
    counts = Counter()
    for basket in baskets:
        items = sorted(set(basket))
        for size in range(1, len(items) + 1):
            counts.update(combinations(items, size))
    return counts


def frequent(baskets, min_support=0, min_count=1, kind="maximal"):
    """{sorted tuple of items: count}"""
    least = max(ceil(Fraction(str(min_support)) * len(baskets)), min_count)
    found = {items: n for items, n in true_counts(baskets).items() if n >= least}
    if kind == "all":
        return found
    covered = {
        subset
        for items, n in found.items()
        for subset in combinations(items, len(items) - 1)
        if kind == "maximal" or found.get(subset) == n
    }
    return {items: n for items, n in found.items() if items not in covered}


def as_dict(table):
    """A snapshot table in the form that `frequent` returns."""
    found = dict(
        zip(map(tuple, table["items"].to_pylist()), table["count"].to_pylist(), strict=True)
    )
    assert len(found) == table.num_rows, "an itemset is listed twice"
    return found
