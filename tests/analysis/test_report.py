"""What the report's page holds. How it behaves is tested in test_report_in_a_browser.py."""

import html
import json
import re
from itertools import combinations

import pytest

from mfi_core import report
from mfi_core.analysis import report_findings
from mfi_core.errors import MfiError
from tests.analysis.reported import BASKETS, DAYS, ODD, holding, run
from tests.jobs import mfi, write_baskets
from tests.pages import run_page

ITEMS = sorted(set().union(*BASKETS[12]))


class Written:
    def __init__(self, output, **options):
        self.html = report(output, output.with_name("page.html"), **options).read_text("utf-8")
        self.figures = json.loads(re.search('id="figures">(.*?)</script>', self.html)[1])

    def part(self, name):
        return re.search(f'id="{name}"[^>]*>(.*?)</(section|table)>', self.html, re.S)[1]

    def text(self, name):
        return " ".join(html.unescape(re.sub("<[^>]*>", "", self.part(name))).split())

    def sets(self, name="all"):
        rows = re.findall("<tr><td>(.*?)</td>", self.part(name), re.S)
        return [[*map(html.unescape, re.findall("<bdi>(.*?)</bdi>", row))] for row in rows]

    def companions(self, item):
        ids = self.figures["ids"]
        return {ids[other]: count for other, count in self.figures["companions"][ids.index(item)]}


@pytest.fixture(scope="module")
def output(tmp_path_factory):
    return run(tmp_path_factory.mktemp("report"), "--time=day")


def mined(folder, baskets, *options):
    write_baskets(folder / "in.dat", baskets)
    assert mfi("run", folder / "in.dat", folder / "out", *options).status == 0
    return folder / "out"


def test_it_lists_every_frequent_pair_and_triple_and_counts_each_day(output):
    page = Written(output)
    frequent = [each for n in (2, 3) for each in combinations(ITEMS, n) if holding(*each) >= 120]
    assert f"2 to 3 items that are in at least 120 transactions: {len(frequent)}." in page.text(
        "all"
    )
    assert len(page.sets()) == len(frequent) and page.sets()[0] == ["tea", "tea cup"]
    assert page.companions("error")["region=ap"] == holding("error", "region=ap")
    assert page.companions("status=404") == {}
    trend = page.figures["trend"]["counts"][page.figures["ids"].index("tea")]
    assert trend == [holding("tea", days=[day]) for day in DAYS]
    assert page.sets("changes")[0] == ["error", "region=ap"] and "2025-01-12" in page.text(
        "changes"
    )
    assert ODD in page.sets() and not any(item in page.html for item in ODD)


def test_the_listing_options_choose_the_rows_and_are_named(output):
    names = {"saucer": "Plate & <b>"}
    page = Written(output, names=names, containing="Plate & <b>", min_size=4, top=2, sort="lift")
    assert "that hold Plate & <b>, of at least 4 items" in page.text("data")
    assert [len(items) for items in page.sets() if "Plate & <b>" in items] == [5, 5]  # and its id
    assert "the first 2 of the" in page.text("all")
    assert page.figures["names"][page.figures["first"]] == "Plate & <b>"
    with pytest.raises(MfiError, match="cannot order by 'price'"):
        Written(output, sort="price")


def test_a_rare_item_can_be_asked_for_and_its_link_is_found(tmp_path):
    baskets = [[1, 2 + n % 2] for n in range(2000)] + [[8, 9]] * 6
    output = mined(tmp_path, [[*map(str, each)] for each in baskets], "--min-support=10%")
    page = Written(output)
    assert "9" not in page.figures["ids"] and "Nothing stands out" in page.text("links")
    assert "no trend yet" in page.text("trend")
    page = Written(output, containing=9)
    assert page.companions("9") == {"8": 6} and page.sets("links") == [["8", "9"]]


def test_a_page_that_cannot_hold_everything_says_what_it_covers(tmp_path, monkeypatch):
    monkeypatch.setattr(report_findings, "MOST_SETS", 100)
    monkeypatch.setattr(report_findings, "MOST_ITEMS", 5)
    output = mined(tmp_path, [list("ab")] * 50 + [list("cdefghijklmn")] * 10, "--min-count=10")
    page = Written(output)
    assert "it covers those in at least 20 transactions" in page.text("together")
    assert page.sets() == [["a", "b"]]
    assert "The 5 commonest items can be picked, and 9 rarer ones cannot" in page.text("pick")
    assert Written(output, min_size=9).sets() == [list("cdefghijklmn")]


@pytest.mark.parametrize("algorithm", ["dsm-mfi", "suffixminer"])
def test_one_pass_gives_bounds_that_hold(tmp_path, algorithm):
    runs = [range(1, 11), [11, 12]]
    page = Written(run(tmp_path, f"--algorithm={algorithm}", "--epsilon=0.5%", runs=runs))
    place = page.figures["ids"].index("jam")
    low, error = page.figures["counts"][place], page.figures["errors"][place]
    assert low < holding("jam") <= low + error
    assert 0 < page.companions("jam")["scone"] <= holding("jam", "scone")
    assert f"leads to scone at least {low / (low + error):.1%}" in page.text("links")
    assert "cannot be told" in page.text("trend")


def test_without_dates_it_goes_by_windows_and_names_the_jobs_filters(tmp_path):
    page = Written(run(tmp_path, "--exclude-item=saucer", "--where=day <> '2025-01-01'"))
    assert "where day <> '2025-01-01'" in page.text("data")
    assert "leaves out saucer" in page.text("data")
    assert page.figures["trend"]["totals"] == [5000, 500]
    assert page.sets("changes")[0] == [
        "error",
        "region=ap",
    ] and "From snapshot 1 to snapshot 2 is from 20" in page.text("changes")


def test_minutes_are_drawn_as_whole_hours(tmp_path):
    times = [f"2025-01-01 {hour:02}:{minute}" for hour in (3, 4, 20) for minute in (10, 59, 30)]
    (tmp_path / "in.csv").write_text("at,item\n" + "".join(f"{time},a\n" for time in times[:-2]))
    how = ["--fields=item", "--time=at", "--pane=1m", "--min-count=1"]
    assert mfi("run", tmp_path / "in.csv", tmp_path / "out", *how).status == 0
    trend = Written(tmp_path / "out").figures["trend"]
    assert trend["totals"] == [3, 3, *[0] * 15, 1] == trend["counts"][0]
    assert trend["steps"][1] == ["2025-01-01 04:00", "2025-01-01 04:59"]
    assert trend["steps"][-1] == ["2025-01-01 20:00", "2025-01-01 20:10"]


def test_the_manual_page_runs(tmp_path):
    assert run_page("docs/report.md", tmp_path) == 5
    assert (
        "umbrella"
        in (tmp_path / "shop.html")
        .read_text("utf-8")
        .partition('id="changes"')[2]
        .partition("</section>")[0]
    )
