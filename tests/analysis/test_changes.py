from fractions import Fraction

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mfi_core import MfiError, StreamMiner, diff
from mfi_core.analysis.changes import compare
from mfi_core.analysis.listing import Listing
from mfi_core.analysis.sides import Listed
from mfi_core.store.manifest import SnapshotRecord
from tests.analysis.streams import baskets, daily, miner_of, quickly, supports
from tests.jobs import window
from tests.oracle import frequent, true_counts
from tests.public_data import DATA, needs_data

DAYS = "2025-01-01", "2025-01-02"


def shares(sides, items):
    return [Fraction(sum(set(items) <= set(row) for row in rows), len(rows)) for rows in sides]


def listed(miner):
    table, total = miner.snapshot(), miner.state.transactions
    record = SnapshotRecord(
        number=miner.state.windows,
        window=miner.state.windows,
        transactions=total,
        min_support=miner.settings.min_support,
        min_count=miner.settings.threshold(total),
        kind=miner.settings.kind,
        itemsets=len(table),
        exact=miner.settings.algorithm == "exact",
        seconds=0,
    )
    return Listed(record, table)


@quickly
@given(baskets, baskets, supports)
def test_two_periods_are_counted_exactly_with_their_short_sets(first, second, support):
    expected, least = {}, Fraction(str(support))
    for rows in first, second:
        short = [items for items in frequent(rows, support, kind="all") if len(items) <= 3]
        for items in [*short, *frequent(rows, support)]:
            old, new = shares([first, second], items)
            crossed = (old >= least) != (new >= least) and max(old, new) >= 2 * min(old, new)
            change = [["fell", "vanished"], ["rose", "appeared"]][new > old][crossed]
            if old != new:
                expected[items] = (change, float(old), float(new))
    table = diff(daily(first, second, min_support=support), *DAYS).to_pylist()
    assert len(table) == len(expected)
    assert {
        tuple(row["items"]): (row["change"], row["support_before"], row["support_after"])
        for row in table
    } == expected
    sizes = [abs(row["difference"]) for row in table]
    assert sizes == sorted(sizes, reverse=True)


def test_a_set_that_becomes_maximal_by_falling_has_not_appeared():
    table = diff(daily(["abc"] * 3 + ["d"], ["ab"] * 2 + ["d"] * 2, min_support=0.5), *DAYS)
    changes = {"".join(row["items"]): row["change"] for row in table.to_pylist()}
    assert (changes["ab"], changes["abc"], changes["d"]) == ("fell", "vanished", "appeared")


def test_a_set_that_slips_across_the_threshold_has_not_vanished():
    days = [["a"] * n + ["b"] * (10_000 - n) for n in (246, 245)]
    miner = daily(*days, min_support="2.46%")
    assert diff(miner, *DAYS, containing="a")["change"].to_pylist() == ["fell"]
    assert diff(miner, *DAYS[::-1], containing="a")["change"].to_pylist() == ["rose"]
    before, after = (listed(miner_of(day, min_support="2.46%")) for day in days)
    assert compare(before, after, Listing(containing="a"))["change"].to_pylist() == ["fell"]


def test_a_year_is_a_period():
    miner = daily(["a"], min_count=1)
    miner.update([["b"]], times=pd.to_datetime(["2026-06-01"]))
    assert diff(miner, "2025", "2026")["change"].to_pylist() == ["vanished", "appeared"]


def check_claims(table, sides):
    for row in table.to_pylist():
        old, new = shares(sides, row["items"])
        if row["change"]:
            assert new > old if row["change"] in ("rose", "appeared") else new < old
        for name, rows in zip(("before", "after"), sides, strict=True):
            if row[f"support_{name}"] is not None:
                missed = true_counts(rows)[tuple(row["items"])] - row[f"count_{name}"]
                assert row[f"support_{name}"] > 0
                assert 0 <= missed <= row[f"max_error_{name}"]


@quickly
@given(baskets, baskets, supports, supports, st.sampled_from(["maximal", "closed", "all"]))
def test_two_bare_snapshots_claim_only_what_is_true(first, second, old, new, kind):
    before = listed(miner_of(first, min_support=old, kind=kind))
    after = listed(miner_of(second, min_support=new, kind=kind))
    check_claims(compare(before, after, Listing()), [first, second])


def test_a_support_that_a_snapshot_does_not_give_is_null():
    before = listed(miner_of(["abc"] * 3 + ["d"], min_support=0.5))
    after = listed(miner_of(["ab"] * 2 + ["d"] * 2, min_support=0.5))
    columns = ["items", "change", "support_before", "support_after", "difference"]
    assert [
        list(row.values()) for row in compare(before, after, Listing()).select(columns).to_pylist()
    ] == [
        [["a", "b", "c"], "vanished", 0.75, None, None],
        [["d"], "appeared", None, 0.5, None],
    ]


@pytest.mark.parametrize("algorithm", ["dsm-mfi", "suffixminer"])
def test_one_pass_snapshots_claim_only_what_is_true(algorithm):
    windows = [window(number) for number in range(9)]
    options = {"min_support": 0.06, "epsilon": 0.05, "algorithm": algorithm}
    table = compare(*(listed(miner_of(*windows[:n], **options)) for n in (4, 9)), Listing())
    assert table["support_before"].null_count and table["support_after"].null_count
    check_claims(table, [[row for each in windows[:n] for row in each] for n in (4, 9)])


@pytest.mark.parametrize(
    ("sides", "cure"), [(DAYS[:1], "give two"), ((1, 2), "keeps no snapshots")]
)
def test_wrong_sides_are_refused(sides, cure):
    with pytest.raises(MfiError, match=cure):
        diff(daily(["a"], ["b"], min_count=1), *sides)


@needs_data
def test_the_rabbit_night_light_rose_most_in_online_retail():
    files = sorted((DATA / "real/online_retail").glob("2011-[01][019]-*"))
    lines = pd.concat(pd.read_csv(file, dtype=str).assign(day=file.name[:10]) for file in files)
    invoices = lines.fillna("").groupby("InvoiceNo").agg({"Description": list, "day": "min"})
    miner = StreamMiner(min_support=0.02)
    miner.update(invoices["Description"], times=pd.to_datetime(invoices["day"]))
    table = diff(miner, "2011-09-01..2011-09-30", "2011-11-01..2011-11-30", top=1)
    assert table["items"].to_pylist() == [["RABBIT NIGHT LIGHT"]]
    table = diff(miner, "2011-09", "2011-11", significant=True)
    rows = table["items"].to_pylist()
    assert [rows[0]] == [row for row in rows if "RABBIT NIGHT LIGHT" in row] == [rows[0][:1]]
