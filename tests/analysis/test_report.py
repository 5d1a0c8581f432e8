import json
import shutil

import pytest
from playwright.sync_api import sync_playwright

from mfi_core import report
from tests.jobs import mfi

ODD = ['</script><script>document.title="x"</script>', '<img src=x onerror="alert(1)">']
MATHS = "$$x^2$$"
QUIET = "--disable-gpu --disable-quic --no-first-run --disable-background-networking"
QUIET += " --disable-component-update --disable-sync"
# Every string in the charts' ranges and legends, once they have been drawn.
CHART_TEXT = """() => Bokeh.documents.flatMap(chart => [...chart.all_models])
    .flatMap(model => model.factors ?? model.label?.value ?? [])"""


@pytest.fixture(scope="module")
def output(spark, tmp_path_factory):
    """Two days in one window, with 2,000 more itemsets than are worth a row."""
    folder = tmp_path_factory.mktemp("report")
    rare = [[f"p{number}", f"q{number}"] for number in range(2000)]
    first = [ODD] * 30 + [["bread", "milk", MATHS]] * 10 + rare
    second = [ODD] * 10 + [["bread", "milk", MATHS]] * 25 + [["salt"]] * 100 + rare
    rows = [
        {"day": f"2025-01-0{n}", "items": b} for n, day in [(1, first), (2, second)] for b in day
    ]
    (folder / "in.jsonl").write_text("\n".join(map(json.dumps, rows)))
    options = ["--items=items", "--time=day", "--min-count=2"]
    assert mfi("run", folder / "in.jsonl", folder / "out", *options).status == 0
    return folder / "out"


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET.split())


@pytest.fixture(scope="module")
def page(browser, output):
    """The report, drawn offline. It must ask for nothing and raise nothing."""
    path, events = report(output, output.with_name("page.html")), []
    page = browser.new_context(offline=True).new_page()
    for name in "request", "pageerror", "dialog":
        page.on(name, lambda event: events.append(getattr(event, "url", event)))
    page.on("console", lambda message: message.type == "error" and events.append(message.text))
    page.goto(path.as_uri())
    page.wait_for_function("() => Bokeh.documents.filter(chart => chart.is_idle).length == 2")
    yield page
    assert events == [path.as_uri()]


def visible_rows(page, table="itemsets"):
    return page.locator(f"#{table} tbody tr:not([hidden])").evaluate_all(
        "rows => rows.map(row => [...row.cells].map(cell => cell.textContent.trim()))"
    )


def test_the_page_has_the_figures_the_charts_and_the_changes(page):
    assert page.locator("dd").all_inner_texts() == ["4,175", "2,003", "2", "1", "exact"]
    assert page.locator("#trend canvas").first.bounding_box()["width"] > 300
    assert page.locator("#pairs canvas").first.bounding_box()["height"] > 300
    assert visible_rows(page, "changes")[0] == ["salt", "appeared", "0.00%", "4.68%"]
    supports = page.evaluate(
        "() => Bokeh.documents.flatMap(chart => chart.roots()[0].renderers)"
        ".map(line => line.data_source.data).find(data => data.set?.[0].includes('bread')).y.join()"
    )
    assert [float(each) for each in supports.split(",")] == [10 / 2040, 25 / 2135]


def test_items_stay_text(page):
    assert page.title() == "Itemsets in out"
    assert (
        page.locator("#itemsets tbody tr", has_text="onerror").locator("bdi").all_inner_texts()
        == ODD
    )
    assert page.locator("img").count() == 0
    assert f"{MATHS}, bread, milk" in page.evaluate(CHART_TEXT)


def test_the_table_filters_and_sorts(page):
    assert len(visible_rows(page)) == 500
    page.fill("input", "MILK bre")
    assert visible_rows(page) == [[f"{MATHS} bread milk", "3", "35", "0.84%"]]
    page.fill("input", "")
    heading = page.locator("#itemsets").get_by_role("button", name="count")
    heading.click()
    assert [row[2] for row in visible_rows(page)[:3]] == ["40", "35", "2"]
    heading.click()
    assert [row[2] for row in visible_rows(page)[-3:]] == ["2", "35", "40"]


def test_names_and_filters_choose_the_rows_and_the_page_is_small(output, tmp_path):
    (tmp_path / "names.csv").write_text("id,name\nq7,Quince & <b>\n")
    names = f"{tmp_path}/names.csv:id:name"
    text = report(output, tmp_path / "one.html", names=names, containing="p7").read_text()
    assert "1 of 1." in text and '<bdi title="q7">Quince &amp; &lt;b&gt;</bdi>' in text
    assert "0 of 0." in report(output, tmp_path / "none.html", containing="absent").read_text()
    assert report(output, tmp_path / "all.html").stat().st_size < 2_000_000
