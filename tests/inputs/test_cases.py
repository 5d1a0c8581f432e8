"""Files that are easily misread: the right answer, or a refusal whose advice gives it."""

import json
import shlex
from datetime import UTC, datetime
from itertools import count
from pathlib import Path

import pytest

from mfi_core import read_snapshot
from tests.jobs import mfi

CASES = Path(__file__).parent / "cases"
JAM_TEA = {"jam tea": 3}


@pytest.fixture
def mined(tmp_path):
    numbers = count()

    def mined(file, options="", refused=None):
        """The itemsets at 50%, and the status; or given `refused`, nothing but that message."""
        output = tmp_path / f"out-{next(numbers)}"
        result = mfi("run", CASES / file, output, "--min-support=50%", *shlex.split(options))
        mined.said = result.err
        if refused:
            assert result.status == 2 and refused in result.err, result.err
            return None
        assert result.status == 0, result.err
        mined.status = json.loads(mfi("status", output, "--json").out)
        return {" ".join(row["items"]): row["count"] for row in read_snapshot(output).to_pylist()}

    return mined


@pytest.mark.parametrize(
    ("file", "options", "right"),
    [
        ("list-cell-brackets.csv", "--items goods --item-separator ,", {"jam tea [large]": 3}),
        ("list-cell-numpy.csv", "--items goods --item-separator ,", JAM_TEA),
        ("list-cell-with-key.csv", "--items product --transaction order", JAM_TEA),
        ("list-lines.txt", "--separator ,", JAM_TEA),
        ("quantity-matrix.csv", "--one-hot --ignore-column order", JAM_TEA),
        ("float-padding.csv", "--baskets", {"1 2": 4}),
        ("spmf-comments.txt", "", {"1 2": 2, "3": 2}),
        ("spmf-utility.txt", "", {"1 2": 3}),
        (
            "records-wrapper.json",
            "--fields Records.op,Records.zone",
            {"Records.op=put Records.zone=north": 2, "Records.op=get Records.zone=south": 2},
        ),
        *(
            (
                "regex-backslash.log",
                f'--column "code=regexp_extract(line, {pattern}, 1)" --fields code',
                {"code=200": 3},
            )
            for pattern in (r"'(\d+)$'", r"'(\\\\d+)$'", r"r'(\d+)$'")
        ),
    ],
)
def test_the_right_answer(mined, file, options, right):
    assert mined(file, options) == right


@pytest.mark.parametrize(
    ("file", "options", "advice", "advised", "right"),
    [
        (
            "quoted-basket.csv",
            "--baskets",
            "--no-header --items _c0 --item-separator ','",
            "",
            JAM_TEA,
        ),
        (
            "padded-header.csv",
            "--items basket --item-separator ,",
            "--baskets --header",
            "",
            JAM_TEA,
        ),
        ("flags-as-baskets.csv", "--baskets", "--one-hot", "", JAM_TEA),
        ("flags-as-baskets.csv", "--baskets --header", "--one-hot", "", JAM_TEA),
        ("quantity-matrix.csv", "--one-hot", "--ignore-column", "order --one-hot", JAM_TEA),
        ("header-as-basket.csv", "--baskets", "--header", "--baskets", {"jam tea": 2, "rye": 2}),
        ("list-lines.txt", "", "--separator ','", "", JAM_TEA),
        (
            "single-whitespace.txt",
            "--no-header --transaction _c0 --items _c1",
            "--separator space",
            "--no-header --transaction _c0 --items _c1",
            {"jam tea": 2},
        ),
    ],
)
def test_a_refusal_whose_advice_gives_it(mined, file, options, advice, advised, right):
    mined(file, options, refused=advice)
    assert mined(file, f"{advice} {advised}") == right


@pytest.mark.parametrize(
    ("top", "advice"),
    [
        ("Item1,Item2,Item3\n", "--header"),
        ("Baskets of the week\n", "--skip-lines 1"),
        ("# Exported: today\n# By: till 4\n", "--skip-lines 2"),
        ("Shop sales\n\n", "--skip-lines 2"),
    ],
)
def test_a_header_or_a_title_is_no_basket(inputs, mined, top, advice):
    file = inputs.write("a.csv", f"{top}tea,jam\ntea,jam,rye\nrye\njam,tea\n")
    mined(file, "--baskets", refused=advice)
    assert mined(file, f"--baskets {advice}") == {"jam tea": 3, "rye": 2}


@pytest.mark.parametrize("time_format", ["%b %e %H:%M:%S", "MMM d HH:mm:ss"])
def test_a_time_without_a_year_is_not_in_the_future(inputs, time_format):
    given = {"column": "t=substr(line, 1, 15)", "time": "t", "time_format": time_format}
    rows = inputs.rows(CASES / "syslog-time.log", fields="line", **given)
    days = [(datetime.now(UTC).replace(tzinfo=None) - row["time"]).days for row in rows]
    assert len(days) == 2 and all(-2 <= each <= 366 for each in days)


def test_a_separator_that_few_or_only_late_lines_show(inputs, mined):
    some = inputs.write("a.txt", "bread,milk\ntea\ntea\njam,tea\nrye\n")
    mined(some, refused="--separator ','")
    for name, rows in ("late.csv", 60), ("late.txt", 60), ("very-late.csv", 20_000):
        late = inputs.write(name, "tea\n" * rows + "bread;milk\n" * rows)
        mined(late, "--baskets", refused="--separator ';'")
        assert mined(late, "--baskets --separator ';'") == {"tea": rows, "bread milk": rows}


def test_a_table_under_many_empty_rows(inputs):
    inputs.write("a.csv", ",,\n" * 6000 + "order,item,\n1,a,\n1,b,\n")
    assert inputs.baskets(transaction="order", items="item") == [["a", "b"]]


def test_cells_that_are_numbers_compare_as_numbers(inputs):
    inputs.write("a.csv", "row,Price,Cost\n1,10,9\n2,9,10\n3,100,20\n")
    assert inputs.baskets(fields="row", where="Price > Cost") == [["row=1"], ["row=3"]]


def test_sql_on_an_element_of_an_array(inputs):
    inputs.write(
        "a.jsonl", "".join(f'{{"id": {n}, "lines": [{{"qty": {n}}}]}}\n' for n in range(4))
    )
    assert inputs.baskets(fields="id", where="lines[0].qty IN (1,2)") == [["id=1"], ["id=2"]]


def test_text_that_is_no_number_is_a_bad_row_in_a_column_too(inputs):
    inputs.write("a.csv", "Price;n\n2,55;1\n3;1\n")
    assert list(inputs.bad_rows(fields="x", column="x=Price * 2")) == [2]


def test_a_lookup_that_rows_miss_is_reported_and_one_that_all_miss_is_refused(inputs, mined):
    rows = inputs.write("rows.csv", "sku,n\n" + "".join(f"{n},1\n" for n in range(7)))
    some = inputs.write("some.csv", "sku,kind\n1,a\n2,a\n")
    mined(rows, f"--fields kind,n --lookup {some}:sku")
    assert "5 of the rows (71%)" in mined.said and mined.status["unmatched_rows"] == 5
    none = inputs.write("none.csv", "sku,kind\n001,a\n")
    mined(rows, f"--fields kind --lookup {none}:sku", refused="no row of the input has a sku")


def test_a_delta_folder_is_not_read_as_plain_files(inputs, mined):
    inputs.write("table/_delta_log/0.json", "{}")
    inputs.write("table/part-0.parquet", "replaced")
    mined(inputs.folder, "--items x", refused="is a Delta table")


def test_a_nul_is_named(inputs):
    inputs.write("a.csv", "order,item\n1,a\0b\n")
    assert "NUL" in inputs.bad_rows(transaction="order", items="item")[2]


def test_a_run_with_no_item_says_why(inputs, mined):
    file = inputs.write("a.log", "GET /a\n")
    assert mined(file, "--column \"code=regexp_extract(line, '[0-9]+', 0)\" --fields code") == {}
    assert "no transaction of this window has an item: --column" in mined.said


@pytest.mark.parametrize("times", [range(1, 31), [202401, 202402]])
def test_small_numbers_are_no_times(inputs, mined, times):
    file = inputs.write("a.jsonl", "".join(f'{{"x": "a", "t": {t}}}\n' for t in times))
    mined(file, "--fields x --time t --last 7d", refused="--time-format")


def test_json_numbers_are_spelled_alike_by_both_readers(inputs):
    values = ["5", "5.0", "5.50", "1e-4", "12345678.5", "-0.25", "null"]
    expected = sorted(
        [[], *([f"x={v}"] for v in ("5", "5.0", "5.5", "1.0E-4", "1.23456785E7", "-0.25"))]
    )
    regular = "".join(f'{{"x": {value}}}\n' for value in values)
    for name, text in ("a.jsonl", regular), ("indented.jsonl", f" {regular}"):
        assert inputs.baskets(inputs.write(name, text), fields="x") == expected


def test_a_declared_schema_gives_types_and_missing_fields(inputs):
    inputs.write("a.jsonl", '{"id": 7, "skus": [1, 2]}\n{"id": "x", "skus": [3, "b"]}\n')
    given = {"record_schema": "id string, skus array<int>, rare string", "fields": "id,skus,rare"}
    assert list(inputs.bad_rows(**given)) == [2]
    assert inputs.baskets(**given, bad_rows="skip") == [["id=7", "skus=1", "skus=2"]]


def test_the_readers_options(inputs):
    inputs.write("a.csv", "# note\nk,x\n1,'a, \\'b\\' c:\\d'\n# 2,z\n2,NA\n")
    options = ["quote='", "escape=\\", "comment=#", "nullValue=NA"]
    assert inputs.baskets(fields="x", option=options) == [[], ["x=a, 'b' c:\\d"]]


def test_a_line_past_the_limit_is_one_bad_row(inputs):
    inputs.write("a.dat", b"a b\n" * 9 + b"x " * 12_000_000 + b"\nc\n")
    assert inputs.bad_rows() == {10: "it is over 16 MB long"}
    assert len(inputs.baskets(bad_rows="skip", max_basket=5)) >= 9
