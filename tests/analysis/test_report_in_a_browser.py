"""Each of the report's questions, asked of the page in Chromium."""

import re
import shutil
from typing import NamedTuple

import pytest
from playwright.sync_api import Page, expect, sync_playwright

from mfi_core import report
from tests.analysis.reported import DAYS, LONG, ODD, holding, run
from tests.jobs import ON_SPARK, mfi
from tests.public_data import DATA, needs_data

QUIET = "--disable-gpu --disable-quic --no-first-run --disable-background-networking"
QUIET += " --disable-component-update --disable-sync"
DESKTOP, PHONE = 1280, 390
servers = pytest.mark.servers
expect.set_options(timeout=60_000)  # a busy machine is no failure


class Opened(NamedTuple):
    page: Page
    days: range
    one_pass: bool

    def count(self, *items):
        return f"{holding(*items, days=self.days):,}"


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET.split())


@pytest.fixture(scope="module")
def tab(browser):
    """Offline. A report must ask for nothing and raise nothing."""
    page, events = browser.new_context(offline=True).new_page(), []
    for name in "pageerror", "dialog":
        page.on(name, lambda event: events.append(event))
    page.on("request", lambda request: request.url.endswith(".html") or events.append(request.url))
    page.on("console", lambda message: message.type == "error" and events.append(message.text))
    yield page
    assert events == []


def show(page, path, width):
    page.emulate_media(media="screen")
    page.set_viewport_size({"width": width, "height": 800})
    page.goto("about:blank")
    page.goto(path.as_uri())
    return page


@pytest.fixture(
    scope="module",
    params=["snapshots", pytest.param("sliding on Spark", marks=pytest.mark.spark), "one pass"],
)
def written(request, tmp_path_factory):
    folder, spark, days = tmp_path_factory.mktemp("report"), None, DAYS
    if request.param == "snapshots":
        output = run(folder, "--time=day")
    elif request.param == "one pass":
        runs = [range(1, 11), [11], [12]]
        output = run(folder, "--algorithm=dsm-mfi", "--epsilon=0.5%", runs=runs)
    else:
        spark, days = request.getfixturevalue("spark"), DAYS[2:]
        output = run(folder, "--time=day", "--last=10d", ON_SPARK)
    return report(output, folder / "page.html", spark=spark), days, request.param == "one pass"


@pytest.fixture(params=[DESKTOP, PHONE])
def opened(request, tab, written):
    return Opened(show(tab, written[0], request.param), *written[1:])


def rows(page, selector):
    """The cells of the rows that can be seen."""
    return page.locator(f"{selector} tbody tr:visible").evaluate_all(
        r"rows => rows.map(row => [...row.cells].map(c => c.innerText.replace(/\s+/g, ' ').trim()))"
    )


def text(page, selector):
    return " ".join(page.inner_text(selector).split())


def pick(page, name):
    page.fill("#pick input", name)
    page.keyboard.press("Enter")
    expect(page.locator("#picked h3")).to_be_focused()


def overflowing(page):
    """Whatever sticks out of the page, or is clipped or scrolls."""
    return page.evaluate(
        """() => [...document.body.querySelectorAll(':not(input)')].filter(each =>
            each.getBoundingClientRect().right > document.documentElement.clientWidth + 1
            || each.checkVisibility() && getComputedStyle(each).overflow != 'visible'
        ).map(each => each.outerHTML.slice(0, 80))"""
    )


@servers
def test_what_data_is_this(opened):
    about = text(opened.page, "#data")
    assert f"Transactions {opened.count()} A transaction is" in about
    if opened.one_pass:
        assert "Dates Not kept" in about and "a range or a bound" in about
    else:
        assert f"2025-01-{opened.days[0]:02} to 2025-01-12" in about and "counts are exact" in about
    assert ("Only the latest 10d" in about) == (opened.days != DAYS) == ("No filter" not in about)
    assert overflowing(opened.page) == []


@servers
def test_what_goes_together_most(opened):
    """The commonest pair lies inside longer frequent sets, so no snapshot lists it."""
    assert rows(opened.page, "#commonest")[0][:2] == ["tea tea cup", opened.count("tea", "tea cup")]
    links = {row[0]: row for row in rows(opened.page, "#links")}
    assert "jam leads to scone" in links
    assert any("saucer leads to tea cup" in link for link in links)
    assert not any("status" in link for link in links)
    assert ("at least" in links["jam leads to scone"][1]) == opened.one_pass


@servers
def test_what_goes_with_an_item(opened):
    page, count = opened.page, opened.count
    pick(page, "Tea")
    companions = rows(page, "#companions")
    assert [row[0] for row in companions] == ["tea cup", "saucer"]
    both = count("tea", "tea cup")
    figures = f"at least {both}" if opened.one_pass else f"{both} of {count('tea')}"
    assert companions[0][1].endswith(figures)
    assert companions[0][2].endswith(f"{count('tea cup')} of {count()}")
    pick(page, "status=40")
    assert rows(page, "#companions") == [] and "Nothing stands out" in text(page, "#verdict")


@servers
def test_how_an_item_went_over_time(opened):
    page = opened.page
    pick(page, "jam")
    if opened.one_pass:
        assert "cannot be told" in text(page, "#trend") and not page.locator(".chart").count()
        low, high = map(int, re.search(r"in (\d+) to (\d+) of", text(page, "#rate")).groups())
        assert low < holding("jam") <= high
        return
    counts = [holding("jam", days=[day]) for day in opened.days]
    bars = page.locator(".chart span").evaluate_all("bars => bars.map(bar => bar.offsetHeight)")
    assert bars == pytest.approx([max(bars) * n / max(counts) for n in counts], abs=1)
    assert max(bars) > 100 and rows(page, "#trend") == []
    page.get_by_role("button", name="The values as a table").click()
    assert [row[:3] for row in rows(page, "#trend")] == [
        [f"2025-01-{day:02}", str(n), "500"] for day, n in zip(opened.days, counts, strict=True)
    ]


@servers
def test_what_changed_lately(opened):
    page, lead = opened.page, text(opened.page, "#changes .lead")
    changes = {row[0]: row[1:] for row in rows(page, "#changes")}
    if opened.one_pass:
        assert "snapshot 3" in lead and "a change can be missed" in lead
    else:
        assert "Lately is 2025-01-12, with 500" in lead
        assert f"Before is 2025-01-{opened.days[0]:02} to 2025-01-11" in lead
        assert changes["error region=ap"][0] == "↑ more often"
        errors = holding("error", "region=ap", days=[12])
        assert changes["error region=ap"][2].endswith(f"{errors} of 500")
    assert all(re.search("error|jam|scone", items) for items in changes)
    colours = page.locator("#changes td:nth-child(2)").evaluate_all(
        "cells => cells.map(cell => getComputedStyle(cell).color)"
    )
    assert set(colours) <= {page.evaluate("getComputedStyle(document.body).color")}


@servers
def test_search_matches_whole_names_and_says_when_nothing_does(opened):
    page = opened.page

    def choices(typed):
        page.fill("#pick input", typed)
        return page.locator("#pick li span").all_inner_texts()

    assert choices(" STATUS=40 ") == ["status=40"] and choices("tea") == ["tea"]
    assert choices("status") == ["status=404", "status=40"]
    assert choices("cup saucer") == []
    assert "Nothing matches “cup saucer”" in text(page, "#pick [role=status]")
    page.fill("#all input", "status=40")
    found = rows(page, "#all")
    assert found and all("status=40" in row[0].split() for row in found)
    page.fill("#all input", "cup saucer")
    assert rows(page, "#all") == [] and "Nothing matches" in text(page, "#all [role=status]")


@servers
def test_the_keyboard_is_enough(opened):
    page, press = opened.page, opened.page.keyboard.press

    def tab_to(selector):
        for _ in range(12):
            press("Tab")
            if page.evaluate("selector => document.activeElement.matches(selector)", selector):
                assert (
                    page.evaluate("getComputedStyle(document.activeElement).outlineWidth") == "2px"
                )
                return
        pytest.fail(f"Tab does not reach {selector}")

    tab_to("[href='#pick']")
    press("Enter")
    tab_to("#pick input")
    page.keyboard.type("sauc")
    tab_to("#pick li a")
    press("Enter")
    expect(page.locator("#picked h3:focus")).to_have_text("saucer")
    tab_to("#companions a")
    press("Enter")
    expect(page.locator("#picked h3:focus")).to_have_text("tea cup")
    if not opened.one_pass:
        tab_to("#trend button")
        press("Space")
        assert len(rows(page, "#trend")) == len(opened.days)
    page.go_back()
    expect(page.locator("#picked h3")).to_have_text("saucer")
    page.focus("#all input")
    tab_to("#all .unfold")
    press("Enter")
    tab_to("#all th:nth-child(2) button")
    for _ in range(2):
        press("Enter")
    counts = [int(row[1].split()[0].replace(",", "")) for row in rows(page, "#all")]
    assert len(counts) > 20 and counts == sorted(counts)


@servers
def test_items_stay_text(opened):
    page = opened.page
    pick(page, ODD[0])
    assert text(page, "#picked h3") == ODD[0] and rows(page, "#companions")[0][0] == ODD[1]
    assert f"{ODD[0]} leads to {ODD[1]}" in [row[0] for row in rows(page, "#links")]
    pick(page, LONG)
    assert text(page, "#picked h3") == f"{LONG[:300]}…" and overflowing(page) == []
    assert page.title() == "What goes together in out" and page.locator("img").count() == 0


@servers
def test_it_prints_whole(tab, written):
    page = show(tab, written[0], 690)  # A4 within its margins
    every_row = page.locator("tbody tr").count()
    assert len(rows(page, "main")) < every_row
    page.emulate_media(media="print")
    assert len(rows(page, "main")) == every_row and overflowing(page) == []
    assert page.locator("h2:visible").count() == 5 and not page.locator("input:visible").count()
    assert page.pdf(format="A4").count(b"/Type /Page\n") > 2


@servers
def test_a_page_with_nothing_to_show_says_so(tab, tmp_path):
    (tmp_path / "in.dat").write_text("1\n2\n3\n")
    assert mfi("run", tmp_path / "in.dat", tmp_path / "out", "--min-count=2").status == 0
    page = show(tab, report(tmp_path / "out", tmp_path / "page.html"), PHONE)
    assert "no combinations" in text(page, "#together") and "none to pick" in text(page, "#pick")


@needs_data
@pytest.mark.slow
def test_online_retail(tab, tmp_path):
    how = "--transaction=InvoiceNo --items=Description --time=InvoiceDate --min-support=1%"
    assert mfi("run", DATA / "real/online_retail", tmp_path / "out", *how.split()).status == 0
    path = report(tmp_path / "out", tmp_path / "page.html")
    assert path.stat().st_size < 1_000_000
    for width in DESKTOP, PHONE:
        page = show(tab, path, width)
        assert "2010-12-01 to 2011-12-09" in text(page, "#data")
        assert [row[1] for row in rows(page, "#commonest")[:3]] == ["833", "784", "733"]
        pick(page, "GREEN REGENCY TEACUP AND SAUCER")
        first = rows(page, "#companions")[0]
        assert first[:2] == ["ROSES REGENCY TEACUP AND SAUCER", "74.2% 784 of 1,057"]
        assert rows(page, "#changes") and overflowing(page) == []
