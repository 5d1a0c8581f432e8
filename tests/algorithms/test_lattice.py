"""The exact lattice, and the choice among summaries, forced onto small streams."""

import random
from collections import Counter
from fractions import Fraction
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest

from mfi_core import StreamMiner, mine, read_snapshot
from mfi_core.algorithms import allowances, exact, lattice, lattice_tasks, sliding
from mfi_core.algorithms.steps import advance
from mfi_core.analysis.snapshots import open_output
from mfi_core.history import keys, upkeep
from mfi_core.settings import MiningSettings
from tests.jobs import mfi, write_baskets
from tests.oracle import as_dict, frequent
from tests.streams import drifting, spelled

DAY = 86400
KINDS = ["maximal", "closed", "all"]


@pytest.fixture
def eager(monkeypatch):
    """However small the stream, a lattice is taken at the first chance."""

    def at_once(self, old, new, state, window):
        return None if new.steps else self._lattice(state)

    monkeypatch.setattr(exact.Exact, "_cheaper_than", at_once)
    monkeypatch.setattr(exact, "_SMALL", 0)
    monkeypatch.setattr(exact, "_ITEMS_PER_ENTRY", Fraction(1, 100))
    monkeypatch.setattr(exact, "_LONGEST_WAIT", 0)
    monkeypatch.setattr(sliding, "_LEAST_WINDOWS", 0)
    monkeypatch.setattr(allowances, "LEAST_ALLOWANCE", 0)
    monkeypatch.setattr(allowances, "_SPENT_AT_ONCE", 3)
    monkeypatch.setattr(lattice_tasks, "_PIECE_ITEMS", 200)


@pytest.fixture
def events(monkeypatch):
    """Counts the recounts and subtractions that tasks were given rows for."""
    seen, fold, recount = Counter(), lattice_tasks.fold, lattice_tasks.recount

    def folding(owners, intake, bounds, chunks):
        chunks = list(chunks)
        groups = [getattr(chunk.body, "group", 0) for chunk in chunks]
        seen["subtracted"] += max(groups, default=0) > 0
        seen["put back"] += min(groups, default=0) < 0
        seen["young"] += len(set(intake.allowances)) > 1
        seen["wide"] += len(owners) > 64
        return fold(owners, intake, bounds, iter(chunks))

    def recounting(owners, until, bounds, chunks):
        chunks = list(chunks)
        seen["recounted"] += any(hasattr(chunk.body, "group") for chunk in chunks)
        return recount(owners, until, bounds, iter(chunks))

    monkeypatch.setattr(lattice_tasks, "fold", folding)
    monkeypatch.setattr(lattice_tasks, "recount", recounting)
    return seen


def summary_of(miner):
    summary = miner.state.summary
    return "none" if not (summary and summary.pieces) else "lattice" if summary.steps else "forest"


def changing(seed, n_windows=14):
    """Drifting patterns, with a date that lasts a few windows and items that come and go."""
    rng = random.Random(seed)
    windows = drifting(seed, n_windows, sizes=(3, 30, 60))
    lasts = rng.randint(1, 4)
    return [
        [[*basket, f"day{number // lasts}"][: len(basket) + (rng.random() < 0.8)] for basket in w]
        for number, w in enumerate(windows)
    ]


def test_a_landmark_equals_brute_force_through_recounts(eager, events):
    for seed in range(12):
        support, kind = [0.04, 0.1, 0.2, 0.3][seed % 4], KINDS[seed % 3]
        miner, seen = StreamMiner(support, kind=kind, partitions=1 + seed % 5, threads=1), []
        for window in changing(seed):
            miner.update(window)
            seen += window
            events[summary_of(miner)] += 1
            assert as_dict(miner.snapshot()) == frequent(seen, support, kind=kind)
    assert min(events["recounted"], events["young"]) > 20 and events["lattice"] > 140


def test_sliding_by_windows_subtracts(eager, events):
    for seed in range(12):
        last, kind, windows = 2 + seed % 5, KINDS[seed % 3], changing(seed, 18)
        miner = StreamMiner(0.15, last_windows=last, kind=kind, partitions=1 + seed % 2, threads=1)
        for done, window in enumerate(windows, 1):
            miner.update(window)
            span = [basket for each in windows[:done][-last:] for basket in each]
            assert as_dict(miner.snapshot()) == frequent(span, 0.15, kind=kind)
    assert min(events["recounted"], events["subtracted"], events["young"]) > 20


@pytest.mark.parametrize("last", [None, "6d"])
def test_keys_that_return_and_portions_that_expire_are_taken_back(eager, events, last, monkeypatch):
    for seed in range(8):
        monkeypatch.setattr(upkeep, "_REWRITTEN_APART", 1 + seed % 4)
        monkeypatch.setattr(keys, "_REPORTED_KEYS", 4 if seed == 7 else 1000)
        rng, miner, rows = random.Random(seed), StreamMiner(0.15, last=last, threads=1), []
        for today, window in enumerate(changing(seed), 10):
            names = [f"{today}-{k}" for k in range(len(window))]
            old = sorted({name for name, _, _ in rows})
            returning = rng.sample(old, min(len(old), len(names), rng.choice([0, 1, 9])))
            names[: len(returning)] = returning
            days = [today - rng.choice([0, 0, 0, 1, 3, 8]) for _ in window]
            miner.update(window, keys=names, times=[day * DAY for day in days])
            rows += zip(names, days, window, strict=True)
            newest, orders = max(day for _, day, _ in rows), {}
            for name, day, basket in rows:
                if not last or day > newest - 6:
                    orders.setdefault(name, []).extend(basket)
            assert miner.state.transactions == len(orders)
            assert as_dict(miner.snapshot()) == frequent(list(orders.values()), 0.15)
    assert min(events["subtracted"], events["recounted"], events["put back"] if last else 99) > 10


@pytest.mark.parametrize("last", [None, 4])
def test_more_than_64_frequent_items(eager, events, last):
    rng, miner, windows = random.Random(1), StreamMiner(0.01, last_windows=last, threads=1), []
    for number in range(10):
        weights = [1 + 3 * (k // 15 == number // 2) for k in range(150)]
        baskets = [["hub", *map(str, rng.choices(range(150), weights, k=4))] for _ in range(300)]
        windows.append(baskets)
        miner.update(baskets)
        span = [basket for window in windows[-(last or 10) :] for basket in window]
        expected = frequent(span, 0.01)
        assert as_dict(miner.snapshot()) == expected
        assert len({item for items in expected for item in items}) > 64
    assert min(events["wide"], events["recounted"], events["subtracted"] if last else 99) > 2


def test_a_new_threshold_just_works(eager):
    for seed, (before, after) in enumerate([(0.2, 0.19), (0.2, 0.17), (0.2, 0.05), (0.1, 0.3)]):
        miner, windows = StreamMiner(before, threads=1), changing(seed)
        for window in windows[:8]:
            miner.update(window)
        seen = [basket for window in windows[:8] for basket in window]
        miner.settings = MiningSettings.of(min_support=after)
        assert as_dict(miner.snapshot()) == frequent(seen, after)
        miner.state = advance(miner.runner, miner.settings, miner.state, None)[0].state
        assert summary_of(miner) == "lattice"
        assert miner.state.summary.doubt < miner.settings.threshold(len(seen))
        for window in windows[8:]:
            miner.update(window)
            seen += window
            assert as_dict(miner.snapshot()) == frequent(seen, after)


def test_a_young_item_needs_no_history(eager):
    miner = StreamMiner(0.1)
    for day in range(6):
        miner.update([[*basket, f"day{day}"] for basket in spelled("ab*300 c*100")])
        for part in miner.state.history if day else ():
            miner.runner._memory[part.saved.name] = None  # reading it would raise
    assert as_dict(miner.snapshot())[("a", "b", "day5")] == 300


def test_the_stored_filter_of_labels_keeps_its_meaning():
    seen = allowances.no_labels_seen()
    allowances.mark_seen(seen, pa.array(["tea", "2027-01-04"]))
    assert np.flatnonzero(np.unpackbits(seen)).tolist() == [115289, 312873, 359483, 409387]


def test_the_summary_follows_the_nature_of_the_stream(monkeypatch):
    """Only the sizes at which a change starts to pay are lowered."""
    monkeypatch.setattr(exact, "_SMALL", 2000)
    monkeypatch.setattr(lattice, "_LEAST_ROOM", 0)
    monkeypatch.setattr("mfi_core.algorithms.fold._SMALL_FOREST", 2000)
    rng = np.random.default_rng(0)

    def steady():
        return [[1, 2, 3]] * 250 + [[4, 5]] * 250

    def records():
        return (rng.integers(0, 6, (500, 9)) + 10 * np.arange(1, 10)).tolist()

    def long_patterns():
        return [list(range(200, 216))] * 150 + records()[:350]

    taken = []
    for phases in (
        [(steady, 2), (records, 4), (long_patterns, 1)],
        [(records, 3), (long_patterns, 2), (records, 11)],
        [(records, 2), (steady, 30), (long_patterns, 1)],
    ):
        miner, seen, kinds = StreamMiner(0.04, threads=1), [], []
        for window in (make() for make, times in phases for _ in range(times)):
            miner.update(window)
            seen += window
            kinds.append(summary_of(miner))
            assert as_dict(miner.snapshot()) == as_dict(mine(seen, 0.04))
        taken += pairwise(kinds)
    assert {pair for pair in taken if len(set(pair)) == 2} == {
        ("forest", "lattice"),
        ("lattice", "forest"),
        ("lattice", "none"),
        ("none", "lattice"),
    }


def test_long_patterns_with_keys_that_return_are_seldom_tried_again(monkeypatch):
    monkeypatch.setattr(exact, "_SMALL", 0)
    tries, built = [], lattice.built
    monkeypatch.setattr(lattice, "built", lambda *how: tries.append(how[2].windows) or built(*how))
    miner = StreamMiner(0.5, threads=1)
    for number in range(20):
        miner.update([list(range(30))] * 20, keys=[0, *range(100 * number + 1, 100 * number + 20)])
        assert as_dict(miner.snapshot()) == {tuple(range(30)): 19 * number + 20}
    assert tries == [2, 4, 8, 16] and miner.state.summary is None


def test_the_job_keeps_a_lattice_across_runs_corrections_and_forgetting(
    tmp_path, eager, runner_options
):
    windows = [[basket for basket in window if basket] for window in changing(3, 5)]
    run = ["run", tmp_path / "in", tmp_path / "out", "--min-support=0.1", "--files-per-window=1"]

    def assert_stored(windows):
        assert list((tmp_path / "out/_state/data").glob("lattice-*"))
        baskets = [basket for window in windows for basket in window]
        assert as_dict(read_snapshot(tmp_path / "out")) == frequent(baskets, 0.1)

    for number, window in enumerate(windows):
        write_baskets(tmp_path / "in" / f"{number}.dat", window)
        assert mfi(*run, *(runner_options if number == 2 else [])).status == 0
        assert_stored(windows[: number + 1]) if number else None
    windows[1] = spelled("xy*40")
    write_baskets(tmp_path / "in" / "1.dat", windows[1])
    assert mfi(*run, "--rewritten=replace", *runner_options).status == 0
    assert_stored(windows)
    assert mfi("forget", tmp_path / "out", "--file", tmp_path / "in" / "1.dat").status == 0
    assert_stored([windows[0], *windows[2:]])


@pytest.mark.servers
def test_the_job_subtracts_panes_and_keys_that_return(tmp_path, eager, runner_options):
    run = ["run", tmp_path / "in", tmp_path / "out", "--min-support=0.15", "--last=3d"]
    run += ["--transaction=order", "--items=item", "--time=day", *runner_options]
    (tmp_path / "in").mkdir()
    rows, rebuilds = [], []
    for day, window in enumerate(changing(3, 6), 10):
        orders = [rows[-1][0] if rows and not k else f"{day}-{k}" for k in range(len(window))]
        new = [(o, day, item) for o, basket in zip(orders, window, strict=True) for item in basket]
        lines = [f"{order},2025-03-{day},{item}\n" for order, day, item in new]
        (tmp_path / "in" / f"{day}.csv").write_text("".join(["order,day,item\n", *lines]))
        assert mfi(*run).status == 0
        rows, baskets = rows + new, {}
        for order, _, item in (row for row in rows if row[1] > day - 3):
            baskets.setdefault(order, []).append(item)
        assert as_dict(read_snapshot(tmp_path / "out")) == frequent(list(baskets.values()), 0.15)
        state = open_output(str(tmp_path / "out")).manifest.state
        rebuilds.append(state.rebuilds)
    assert state.summary.steps and rebuilds[-1] == rebuilds[-3]  # one lattice throughout
