import csv
import json
import subprocess
import sys
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import load_workbook
from rich.cells import cell_len

from mfi_core import MfiError
from mfi_core.analysis.export import check_destination, json_lines, replace_file
from mfi_core.cli.printing import print_record, print_table
from tests.analysis.streams import quickly

ODD = ["=1+1", "@x", "a, b", 'say "hi"', "\x1b[2J", "[bold]x[/]", "two\nlines", "\u202eevil", "茶"]
TABLE = pa.table({"items": [[item] for item in ODD], "label": ODD, "count": range(-1, 8)})


@quickly
@given(st.lists(st.tuples(st.lists(st.text()), st.floats(allow_nan=False, allow_infinity=False))))
def test_json_lines_read_back_the_same(rows):
    records = [{"items": items, "support": support} for items, support in rows]
    schema = pa.schema({"items": pa.list_(pa.string()), "support": pa.float64()})
    text = b"".join(json_lines(pa.Table.from_pylist(records, schema)[1:]))
    assert [json.loads(line) for line in text.split(b"\n")[:-1]] == records[1:]


def test_json_has_no_infinity_and_keeps_floats_floats(capsys):
    print_record({"conviction": float("inf"), "lift": 2.0, "exact": True}, as_json=True)
    assert capsys.readouterr().out == '{"conviction": null, "lift": 2.0, "exact": true}\n'


def test_people_get_aligned_columns_with_the_items_last(capsys):
    table = pa.table({"items": [["a", "b"], ["c"]], "count": [1200, 5], "support": [0.5, None]})
    print_table(table, title="Title", notes=["Note"])
    assert capsys.readouterr().out.splitlines() == [
        "Title",
        "",
        "count  support  items",
        "1,200   50.00%  a, b",
        "    5        -  c",
        "",
        "Note",
    ]


def test_items_cannot_steer_the_terminal(capsys):
    print_table(TABLE, title=ODD[4])
    lines = capsys.readouterr().out.split("\n")
    assert all(line.isprintable() for line in lines)
    shown = ["=1+1", "@x", '"a, b"', 'say "hi"', r"\x1b[2J", "[bold]x[/]", r"two\nlines"]
    assert [line.rpartition("  ")[2] for line in lines[3:-1]] == [*shown, r"\u202eevil", "茶"]


def test_csv_keeps_items_whole_and_holds_no_formula(tmp_path, capsys):
    print_table(TABLE, to=tmp_path / "t.csv")
    assert capsys.readouterr().out == ""
    with open(tmp_path / "t.csv", newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert [json.loads(row["items"]) for row in rows] == [[item] for item in ODD]
    assert [row["label"] for row in rows] == ["'=1+1", "'@x", *ODD[2:]]
    assert rows[0]["count"] == "-1"


@pytest.mark.parametrize("rows", [0, len(TABLE)])
def test_parquet_keeps_the_types(tmp_path, rows):
    print_table(TABLE[:rows], to=tmp_path / "t.parquet")
    assert pq.read_table(tmp_path / "t.parquet") == TABLE[:rows]


@pytest.mark.parametrize(("name", "cure"), [("t.xls", ".csv or .parquet"), ("no/t.csv", "create")])
def test_a_wrong_destination_is_refused(tmp_path, name, cure):
    with pytest.raises(MfiError, match=cure):
        check_destination(tmp_path / name)


def test_a_failed_write_leaves_the_earlier_file(tmp_path):
    def fail(draft):
        draft.write_text("half")
        raise OSError(28, "No space left on device")

    (tmp_path / "t.csv").write_text("earlier")
    with pytest.raises(MfiError, match="No space"):
        replace_file(tmp_path / "t.csv", fail)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_a_reader_that_stops_early_is_no_error():
    code = (
        "import pyarrow; from mfi_core.cli.printing import print_table;"
        "print_table(pyarrow.table({'n': range(300_000)}), as_json=True)"
    )
    pipe = subprocess.PIPE
    with subprocess.Popen([sys.executable, "-c", code], stdout=pipe, stderr=pipe) as child:
        assert child.stdout.readline() == b'{"n": 0}\n'
        child.stdout.close()
        assert (child.stderr.read(), child.wait()) == (b"", 0)


def test_a_workbook_has_plain_text_cells(tmp_path):
    texts = ["=1+1", "{=SUM(A1)}", "http://example.com", "<r>a&b</r>", "007", "茶"]
    table = pa.table(
        {
            "items": [*([text] for text in texts), ["a, b", "c"]],
            "ids": [[2**60, 7]] * 7,
            "conviction": [float("inf"), None, *[1.5] * 5],
            "at": [datetime(2025, 1, 1, 12, tzinfo=UTC)] * 7,
        }
    )
    print_table(table, to=check_destination(tmp_path / "t.xlsx"))
    items, ids, conviction, at = load_workbook(tmp_path / "t.xlsx").active.columns
    assert [cell.value for cell in items] == ["items", *texts, '"a, b", c']
    assert {(cell.data_type, cell.hyperlink) for cell in items} == {("s", None)}
    assert (ids[1].value, at[1].value) == (f"{2**60}, 7", datetime(2025, 1, 1, 12))
    assert [cell.value for cell in conviction[1:4]] == ["inf", None, 1.5]


@pytest.mark.parametrize(
    ("column", "cure"), [(pa.nulls(2**20), "1,048,575 rows"), ([["x" * 9] * 3000], "32,767 char")]
)
def test_what_a_sheet_cannot_hold_is_refused(tmp_path, column, cure):
    with pytest.raises(MfiError, match=rf"{cure}.*\.parquet"):
        print_table(pa.table({"items": column}), to=tmp_path / "t.xlsx")
    assert not list(tmp_path.iterdir())


LONG = "template=Receiving block <*> src: <*> dest: <*> " + "x" * 90
WIDE = pa.table(
    {
        "antecedent": [[LONG, "level=INFO"], ["抹茶と煎茶" * 20]],
        "consequent": [["status=500"], ["🍵 tea " * 12]],
        "count": [1_234_567, 5],
        "support_before": [0.4321, None],
        "conviction": [98_765.25, 1.5],
    }
)


@pytest.fixture
def terminal(capsys, monkeypatch):
    def of_width(width):
        monkeypatch.setenv("COLUMNS", str(width))
        monkeypatch.setattr(sys.stdout, "isatty", lambda: True)

    return of_width


@pytest.mark.parametrize("width", [24, 40, 60, 80, 120, 500])
def test_a_table_fits_the_terminal_and_loses_nothing(capsys, terminal, width):
    terminal(width)
    print_table(WIDE, title=LONG, notes=[LONG])
    print_record({"a_rather_long_name": LONG, "transactions": 7_654_321})
    out = capsys.readouterr().out
    assert max(map(cell_len, out.splitlines())) <= width
    assert {"1,234,567", "43.21%", "98,765.25", "1.50", "7,654,321"} <= set(out.split())
    assert (out.count("茶"), out.count("🍵"), out.count("x")) == (40, 12, 4 * 90)


def test_text_wraps_in_its_column_and_a_pipe_gets_it_whole(capsys, terminal, monkeypatch):
    table = pa.table({"items": [["a long template " * 2 + "ends"]], "support_after": [0.5]})
    monkeypatch.setenv("COLUMNS", "30")
    print_table(table)
    assert len(capsys.readouterr().out.splitlines()) == 2
    terminal(30)
    print_table(table)
    assert capsys.readouterr().out.splitlines() == [
        "support  items",
        "  after",
        " 50.00%  a long template a",
        "         long template ends",
    ]


def test_a_wrapped_command_can_be_pasted(capsys, terminal):
    terminal(30)
    print_table(TABLE[:0], notes=["  printf '%s|' --containing 'whole milk' --containing 'a  b'"])
    out = capsys.readouterr().out
    assert max(map(len, out.splitlines())) <= 30
    pasted = subprocess.check_output(["sh", "-c", out], text=True)
    assert pasted == "--containing|whole milk|--containing|a  b|"
