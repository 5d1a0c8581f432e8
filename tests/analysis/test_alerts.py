"""`diff --last` and `--significant`."""

import json
from math import log as ln

import numpy as np
import pyarrow.parquet as pq
import pytest
from scipy.stats import hypergeom

from mfi_core import MfiError, StreamMiner, diff
from mfi_core.analysis import changes, surprise
from mfi_core.analysis.changes import lately
from mfi_core.analysis.listing import Listing, facts_of
from mfi_core.analysis.source import ask
from tests.analysis.logs import FAULTS, HOUR, log, mined
from tests.analysis.streams import NEW_YEAR, daily, miner_of, sets
from tests.jobs import MODES, flags, mfi, write_baskets
from tests.pages import run_page

ALERT = {"last": "1h", "against": "24h", "significant": True}
DAYS = "2025-01-01", "2025-01-02"


def alerts(seed, fault):
    table, culprit = log(seed, fault)
    return diff(mined(table), **ALERT)["items"].to_pylist(), culprit


def baskets(seed, size=4000, **shares):
    """Independent items, each in 20% of the baskets unless its share is given."""
    shares = dict.fromkeys("abcdefgh", 0.2) | shares
    chosen = np.random.default_rng(seed).random((size, len(shares))) < list(shares.values())
    return ["".join(np.array(list(shares))[row]) for row in chosen]


def significant(before, after, **options):
    return diff(daily(before, after, min_support=0.1), *DAYS, significant=True, **options)


def hourly(*hours, **options):
    miner = StreamMiner(**{"min_support": 0.1, "pane": "1h", "threads": 1} | options)
    for number, hour in enumerate(hours):
        miner.update([list(row) for row in hour], times=[NEW_YEAR + number * HOUR] * len(hour))
    return miner


@pytest.mark.parametrize(("seed", "fault"), [(0, None), (8, "cause"), (1, "meeting")])
def test_a_fault_far_below_the_jobs_threshold_comes_first(seed, fault):
    rows, culprit = alerts(seed, fault)
    assert rows[:1] == ([culprit] if fault else [])


@pytest.mark.servers
def test_at_most_5_of_100_quiet_logs_give_an_alert():
    assert sum(bool(alerts(seed, None)[0]) for seed in range(100)) <= 5


@pytest.mark.slow
@pytest.mark.parametrize("fault", FAULTS)
def test_100_faults_each_come_first(fault):
    for seed in range(100):
        rows, culprit = alerts(seed, fault)
        assert rows[:1] == [culprit], seed


@pytest.mark.parametrize(
    ("counts", "totals"),
    [((0, 6), (24_000, 1000)), ((480, 60), (48_000, 2000)), ((300, 200), (1000, 1000))],
)
def test_surprise_is_close_to_fishers_exact_test(counts, totals):
    tails = (
        hypergeom(sum(totals), sum(counts), n).sf(k - 1)
        for k, n in zip(counts, totals, strict=True)
    )
    found = surprise.surprise_of(np.array(counts)[:, None], np.array(totals)[:, None])
    assert -1 < found[0] + ln(2 * min(tails)) < 0.1  # it may err on the quiet side


def test_a_seasonal_item_is_one_row():
    assert sets(significant(baskets(1, a=0.05), baskets(2, a=0.4))) == ["a"]


def test_two_items_that_rose_apart_explain_their_pair():
    table = significant(baskets(1, a=0.05, b=0.05), baskets(2, a=0.7, b=0.6))
    assert sets(table) == ["a", "b"]
    assert table["surprise"][0].as_py() > table["surprise"][1].as_py()


def test_a_new_item_explains_the_sets_that_hold_it():
    after = baskets(2, 3600) + [row + "z" for row in baskets(3, 400, a=0.6)]
    assert [row for row in sets(significant(baskets(1), after)) if "z" in row] == ["z"]


def test_a_seasonal_item_explains_the_rise_of_its_companion():
    before, after = (
        baskets(n, 4000 - n) + [row + "z" for row in baskets(n + 1, n, a=0.6)] for n in (100, 1200)
    )
    assert sets(significant(before, after)) == ["z"]


def test_a_new_version_in_every_row_does_not_hide_the_errors():
    before, after = baskets(1, u=1, x=0.005), baskets(2, v=1, x=0.05)
    assert sets(significant(before, after)) == ["v", "x"]


def test_a_pair_can_change_while_its_items_do_not():
    table = significant(["a", "b", "ab", ""] * 200, ["ab", ""] * 400)
    assert table.select(["items", "support_after", "expected"]).to_pylist() == [
        {"items": ["a", "b"], "support_after": 0.5, "expected": 0.25}
    ]


def test_a_value_that_surges_explains_the_fall_of_the_others():
    assert sets(significant(list("abcde") * 1000, list("aaaaaabcde") * 500)) == ["a"]


def test_a_field_that_follows_the_error_hides_neither_it_nor_its_cause():
    after = baskets(2, 1000) + [f"{row}XY" for row in baskets(3, 30, a=1, b=1)]
    assert sets(significant(baskets(1), after)) in (["Xab"], ["Yab"])
    for item in "XY":
        assert sets(significant(baskets(1), after, containing=item)) == [f"{item}ab"]


def test_only_keeps_some_kinds():
    sides = baskets(1, a=0.5, b=0.3, z=0), baskets(2, a=0.7, b=0, z=0.03)
    kinds = [("appeared", "z"), ("vanished", "b"), ("fell", ""), (["rose", "appeared"], "az")]
    for only, expected in kinds:
        assert sets(significant(*sides, only=only)) == list(expected)


def test_too_many_sets_raise_the_threshold_of_the_longest_first(monkeypatch):
    monkeypatch.setattr(changes, "_MOST_TRIED", 60)
    before = baskets(1) + ["x", "y"] * 100
    table = significant(before, baskets(2) + ["xy"] * 40 + ["x", "y"] * 60)
    assert sets(table) == ["xy"] and facts_of(table)["tried"] < 70


def test_the_last_hour_is_compared_by_shares_with_the_hours_before():
    miner = hourly(["z"] * 7, ["a", "b"] * 5, ["a", "b"] * 10, ["a", "a", "a", "b"])
    table = diff(miner, last="1h", against="2h")
    assert table["difference"].to_pylist() == [0.25, -0.25]
    facts = facts_of(table)
    assert (facts["before"], facts["after"]) == (
        "2025-01-01T01:00..2025-01-01T02:00",
        "2025-01-01T03:00",
    )
    assert facts_of(diff(miner, last="2h"))["transactions"] == [17, 24]


def test_a_pane_that_is_still_filling_or_ahead_of_the_clock_is_extra(monkeypatch):
    monkeypatch.setattr("mfi_core.history.blocks.current_pane", lambda _: NEW_YEAR // HOUR + 2)
    miner = hourly(["a"] * 9, ["a"] * 5, ["a"] * 2, ["a"])
    monkeypatch.setattr("mfi_core.analysis.periods._pane_at", lambda *_: NEW_YEAR // HOUR + 2)
    assert facts_of(diff(miner, last="1h"))["transactions"] == [9, 8]


@pytest.mark.parametrize("hours", [[], [["a"]], [["a"], [], ["b"]]], ids=str)
@pytest.mark.parametrize("significant", [False, True])
def test_nothing_to_compare_with_is_no_error(hours, significant, caplog):
    assert not len(diff(hourly(*hours), last="1h", against="1h", significant=significant))
    assert "no transaction" in caplog.text


def test_a_period_with_no_rows_is_no_alert():
    miner = hourly(["a"], [], ["b"])
    assert not len(diff(miner, "2025-01-01T00", "2025-01-01T01", significant=True))


@pytest.mark.parametrize(
    ("job", "asked", "cure"),
    [
        ({"pane": "1d"}, {"last": "1h"}, "multiple of 1d, or run the job with pane='1m'"),
        ({"last": "1h"}, {"last": "1h"}, "a longer span"),
        ({"algorithm": "dsm-mfi"}, {"last": "1h"}, "algorithm='exact'"),
        ({"algorithm": "suffixminer"}, {"significant": True}, "algorithm='exact'"),
        ({}, {"against": "1h"}, "give that too"),
        ({}, {"last": "soon"}, "not a duration"),
        ({}, {"only": "grew"}, "'appeared', 'vanished'"),
        ({}, {"last": "1h", "before": 1, "after": 2}, "leave out either"),
    ],
)
def test_what_cannot_be_answered_is_refused_with_a_cure(job, asked, cure):
    with pytest.raises(MfiError, match=cure):
        diff(hourly(["a"], ["b"], **job), **asked)


def test_last_needs_event_time():
    with pytest.raises(MfiError, match="needs event time"):
        diff(miner_of(["a"], min_count=1), last="1h")


def test_lately_takes_a_round_stretch_or_else_the_last_window():
    days = [["a", "b"] * 50] * 59 + [["z"] * 100]
    table = ask(daily(*days, min_support=0.1), None, lambda source: lately(source, Listing()))
    assert (sets(table), facts_of(table)["after"]) == (["z"], "2025-02-23..2025-03-01")
    table = ask(miner_of(*days[-3:], min_support=0.1), None, lambda s: lately(s, Listing()))
    assert (sets(table), facts_of(table)["after"]) == (["z"], "window 3")


@pytest.mark.parametrize("mode", ["exact", "sliding", "dsm-mfi", "one window"])
def test_a_snapshot_is_compared_with_what_the_next_one_added(tmp_path, mode):
    for number, rows in enumerate([["a", "b"] * 500] * 2 + [["a", "b", "z"] * 400]):
        write_baskets(tmp_path / f"in/{number}.dat", rows)
    out = tmp_path / "out"
    job = flags(MODES.get(mode, {"min_support": 0.1, "last_windows": 1}))
    assert not mfi("run", tmp_path / "in", out, "--files-per-window=1", *job).status
    assert "z" in sets(ask(out, None, lambda source: lately(source, Listing())))
    if mode == "exact":
        assert facts_of(diff(out, significant=True))["transactions"] == [2000, 1200]
        assert diff(out, 3, 2, significant=True)["change"].to_pylist() == ["vanished"]
        assert not len(diff(out, 1, 2, significant=True))


@pytest.mark.parametrize(("first", "pane"), [([], "1m"), (["--pane=1d"], "1d")])
def test_records_get_panes_of_a_minute_unless_their_output_has_others(tmp_path, first, pane):
    (tmp_path / "in").mkdir()
    job = ["run", tmp_path / "in", tmp_path / "out", "--fields=x", "--time=t", "--min-count=1"]
    for hour, options in enumerate([first, []]):
        (tmp_path / f"in/{hour}.csv").write_text(f"x,t\n{hour},2025-01-0{hour + 1}T00:00:00\n")
        assert not mfi(*job, *options).status
    assert facts_of(diff(tmp_path / "out", last=pane))["transactions"] == [1, 1]


@pytest.mark.parametrize(
    "runner_options",
    ["threads", pytest.param("spark", marks=[pytest.mark.spark, pytest.mark.servers])],
    indirect=True,
)
def test_cron_gets_status_3_from_either_runner(tmp_path, runner_options):
    table, culprit = log(8, "cause", hours=4)
    pq.write_table(table, tmp_path / "log.parquet")
    out, fields = tmp_path / "out", ",".join(table.column_names[:-1])
    job = ["--fields", fields, "--time=ts", "--by=f0", "--min-support=20%"]
    assert not mfi("run", tmp_path / "log.parquet", out, *job, *runner_options).status
    alert = ["diff", out, "--last=1h", "--significant", "--exit-code", "--json"]
    status, rows, _ = mfi(*alert, *runner_options)
    assert (status, json.loads(rows.splitlines()[0])["items"]) == (3, culprit)
    assert mfi(*alert, "--only=vanished") == mfi(*alert, "--group=f0=0") == (0, "", "")
    assert mfi(*alert, "--group", culprit[0]).status == 3
    rows = mfi(*alert, "f0=0", culprit[0]).out
    assert json.loads(rows.splitlines()[0])["items"] == culprit[1:]


def test_the_page_on_alerts_prints_what_it_shows(tmp_path):
    assert run_page("docs/alerts.md", tmp_path) == 7


def test_a_fall_that_is_left_out_does_not_explain_the_rises():
    before, after = ["k"] * 970 + list("xyz") * 10, ["k"] * 610 + list("xyz") * 130
    assert sorted(sets(significant(before, after, only=["appeared", "rose"]))) == ["x", "y", "z"]


def test_the_last_hour_of_a_log_in_an_eastern_local_time_is_its_newest(monkeypatch):
    monkeypatch.setattr("mfi_core.history.blocks.current_pane", lambda _: NEW_YEAR // 60 + 150)
    miner = hourly(*[["a"] * 20] * 9, ["b"] * 20, pane="1m")
    monkeypatch.setattr("mfi_core.analysis.periods._pane_at", lambda *_: NEW_YEAR // 60 + 150)
    assert facts_of(diff(miner, last="30m"))["transactions"] == [180, 20]
