import numpy as np
import pytest

import mfi_core
from mfi_core import MfiError
from mfi_core.synthetic import PATTERNS, draw_patterns, generate


def baskets(name, **options):
    return [basket for window in generate(name, **options) for basket in window.to_pylist()]


@pytest.mark.parametrize(("name", "size"), [("T5.I4", 5), ("T10.I5", 10), ("T30.I20", 30)])
def test_transactions_are_sorted_sets_of_about_the_size_named(name, size):
    rows = baskets(f"{name}.D10K")
    assert len(rows) == 10_000
    assert all(row and row == sorted(set(row)) and 0 <= row[0] <= row[-1] < 1000 for row in rows)
    assert np.mean([len(row) for row in rows]) == pytest.approx(size, abs=1)


def test_the_seed_alone_decides_the_stream():
    rows = baskets("T10.I5.D3K", seed=4)
    assert baskets("T10.I5.D3K", seed=4, window=7) == rows
    assert baskets("t10i5d1000", seed=4) == rows[:1000]
    assert baskets("T10.I5.D3K", seed=5) != rows


def test_patterns_follow_the_papers_distributions():
    patterns = draw_patterns(np.random.default_rng(0), 20, 100_000)
    sets = [set(items) for items in np.split(patterns.items, patterns.starts[1:-1])]
    assert len(sets) == PATTERNS
    assert [len(items) for items in sets] == list(np.diff(patterns.starts))
    assert np.mean([len(items) for items in sets]) == pytest.approx(20, rel=0.03)
    shared = [len(sets[n] & sets[n - 1]) / len(sets[n]) for n in range(1, PATTERNS)]
    # The mean of an exponential of mean 0.5, cut off at 1, is 0.43.
    assert np.mean(shared) == pytest.approx(0.42, abs=0.03)
    weights = np.diff(patterns.cumulative_weight)
    assert weights.std() == pytest.approx(weights.mean(), rel=0.1)
    assert patterns.corruption.mean() == pytest.approx(0.5, abs=0.03)
    assert patterns.corruption.var() == pytest.approx(0.1, abs=0.015)


def test_it_mines_like_the_file_that_ibm_made():
    """IBM's T10I4D100K has 27,532 frequent sets at 0.1%."""
    table = mfi_core.mine(baskets("T10.I4.D100K"), min_support=0.001, kind="all")
    assert len(table) == pytest.approx(27_532, rel=0.25)


def test_few_items_do_not_stall_it():
    assert {item for row in baskets("T5.I5.D200", n_items=5) for item in row} == set(range(5))


@pytest.mark.parametrize(
    ("name", "options", "cure"),
    [
        ("T10.I5", {}, "like T10.I5.D1000K"),
        ("T0.I5.D1K", {}, "like T10.I5.D1000K"),
        ("T10.I5.D1K", {"n_items": 9}, "--n-items must be at least 10"),
        ("T10.I5.D1K", {"seed": -1}, "--seed"),
        ("T10.I5.D1K", {"window": 0}, "--window"),
        ("T20000.I5.D1K", {}, "at most 10,000"),
        ("T10.I5.D1000M", {"window": 10**9}, "lower --window"),
    ],
)
def test_wrong_parameters_are_refused_at_once(name, options, cure):
    with pytest.raises(MfiError, match=cure):
        generate(name, **options)
