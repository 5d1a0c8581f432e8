"""Tables, records, matrices and paths, in every shape and for every verb."""

import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

from mfi_core import MfiError, StreamMiner, count, mine, query, recommend, rules
from mfi_core.inputs import frames
from mfi_core.settings.arguments import in_python
from tests.jobs import mfi
from tests.oracle import as_dict, frequent

BASKETS = [["jam", "tea"], ["bun", "jam", "tea"], ["bun"], ["bun", "tea"]]
EVERY = {"min_count": 1, "kind": "all"}
EXPECTED = frequent(BASKETS, **EVERY)
PAIRS = sorted((sku, order) for order, basket in enumerate(BASKETS) for sku in basket)
LINES = pd.DataFrame(PAIRS, columns=["sku", "order"])
ORDERS = {"transaction": "order", "items": "sku"}
FLAGS = pd.crosstab(LINES["order"], LINES["sku"])
SHAPES = {
    "lines": (LINES, ORDERS),
    "lists": (pd.DataFrame({"skus": BASKETS}), {"items": "skus"}),
    "cells": (
        pd.DataFrame({"skus": map(";".join, BASKETS)}),
        {"items": "skus", "item_separator": ";"},
    ),
    "columns": (
        pd.DataFrame(dict(zip("abc", b, strict=False)) for b in BASKETS),
        {"baskets": True},
    ),
    "quantities": (FLAGS * 2, {"one_hot": True}),
    "flags and ids": (FLAGS.reset_index(), {"one_hot": True, "ignore_column": "order"}),
    "flags": (FLAGS > 0, {"one_hot": True}),
}
FORMS = {
    "pandas": lambda frame: frame,
    "nullable": lambda frame: frame.convert_dtypes(),
    "arrow-backed": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "polars": pl.from_pandas,
    "lazy": lambda frame: pl.from_pandas(frame).lazy(),
    "views": lambda frame: pa.table(pl.from_pandas(frame)),
    "arrow": lambda frame: pa.Table.from_pandas(frame, preserve_index=False),
    "batch": lambda frame: pa.RecordBatch.from_pandas(frame, preserve_index=False),
    "reader": lambda frame: pa.Table.from_pandas(frame, preserve_index=False).to_reader(),
    "records": lambda frame: frame.to_dict("records"),
    "iterator": lambda frame: iter(frame.to_dict("records")),
    "dict": lambda frame: frame.to_dict("list"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_in_every_shape(form, monkeypatch):
    monkeypatch.setattr(frames, "_BATCH_ROWS", 3)
    for frame, shape in SHAPES.values():
        assert as_dict(mine(FORMS[form](frame), **shape, **EVERY)) == EXPECTED, shape


@pytest.mark.parametrize(
    "lines",
    [
        LINES.astype("category"),
        LINES.set_index("order"),
        LINES.assign(order=LINES["order"].map([0, "C1", 2.0, 2**70].__getitem__), junk=object()),
        pl.from_pandas(LINES).cast({"sku": pl.Categorical}),
    ],
)
def test_order_lines_as_people_hold_them(lines):
    assert as_dict(mine(lines, **ORDERS, **EVERY)) == EXPECTED


def test_integer_items_stay_integers_and_bins_become_text():
    frame = pd.DataFrame({"order": [1, 1], "sku": pd.Categorical([10, 9])})
    assert as_dict(mine(frame, 1, **ORDERS)) == {(9, 10): 1}
    frame = pd.DataFrame({"age": pd.cut([1, 2, np.nan], [0, 5]), 7: [1.0, 1.0, None]})
    assert as_dict(mine(frame, 0.5, fields="*")) == {("7=1", "age=(0, 5]"): 2}
    records = [{"id": 2**53 + 1}, {"host": "a"}, {"tags": frozenset("x")}]
    found = mine(records, min_count=1, fields="id,host,tags")
    assert as_dict(found) == {(f"id={2**53 + 1}",): 1, ("host=a",): 1, ("tags=x",): 1}


@pytest.mark.parametrize(
    "form", [np.array, np.ndarray.tolist, sparse.csr_matrix, sparse.csc_array, sparse.coo_array]
)
def test_a_matrix_gives_the_numbers_of_its_columns(form):
    matrix = np.vstack([FLAGS.to_numpy() * 0.5, [0, np.nan, 0]])
    found = query(form(matrix), one_hot=True, names=pd.Series(FLAGS.columns), **EVERY)
    assert as_dict(found.drop_columns("items").rename_columns({"names": "items"})) == EXPECTED
    assert found["support"][0].as_py() == 2 / 5


def test_names_of_any_type_and_the_first_of_each_item():
    repeated = pd.Series(["x", pd.NA, 5, "y"], [0, 1, 1, 0])
    for names in repeated, pl.Series(["x", "5"]), {0: "x", 1: 5, 2: float("nan")}:
        assert mine([[0, 1, 2]], 1, names=names)["names"].to_pylist() == [["x", "5", "2"]]


def test_a_sparse_frame_is_not_made_dense():
    flags = (FLAGS > 0).astype(pd.SparseDtype(bool, False))
    assert as_dict(mine(flags, one_hot=True, **EVERY)) == EXPECTED
    wide = sparse.coo_array(([1, 1], ([5, 5], [7, 10**9])), shape=(1000, 10**9 + 1))
    assert as_dict(mine(wide, min_count=1, one_hot=True)) == {(7, 10**9): 1}


def test_the_input_options_of_the_job(tmp_path, caplog):
    (tmp_path / "p.csv").write_text("sku,aisle\njam,food\nbun,food\n")
    found = mine(
        LINES,
        min_count=3,
        transaction="order",
        items="AISLE2",
        lookup=f"{tmp_path}/p.csv:sku",
        column={"aisle2": "upper(aisle)"},
        where="`order` < 3",
    )
    assert as_dict(found) == {("FOOD",): 3}
    assert "`lookup` has no sku for 3 of the rows" in caplog.text
    weighted = [{"x": "a", "n": 5}, {"x": "b", "n": -1}]
    assert as_dict(mine(weighted, 1, fields="x", weight="n", bad_rows="skip")) == {("x=a",): 5}
    assert "skipped: 1" in caplog.text


CLICKS = pd.DataFrame(
    {
        "user": 1,
        "page": list("abac"),
        "at": pd.Timestamp("2025-01-01") + pd.to_timedelta([0, 1, 120, 121], "min"),
    }
)
SESSIONS = {"transaction": "user", "items": "page", "time": "at", "session_gap": "30m"}


def test_sessions_and_periods():
    assert as_dict(mine(CLICKS, 0.5, **SESSIONS)) == {("a", "b"): 1, ("a", "c"): 1}
    later = query(CLICKS, 1, period="2025-01-01T02", pane="1h", **SESSIONS)
    assert as_dict(later) == {("a", "c"): 1}


def test_a_miner_keeps_open_sessions_and_takes_keys_that_return():
    miner = StreamMiner(1, **SESSIONS)
    for rows in CLICKS[:1], CLICKS[1:2], CLICKS[2:]:
        miner.update(rows)
    assert as_dict(miner.snapshot()) == {("a", "b"): 1}
    miner = StreamMiner(**EVERY)
    for rows in LINES[:4], LINES[:0], [], LINES[4:]:
        miner.update(rows, **ORDERS)
    assert as_dict(miner.snapshot()) == EXPECTED


def test_every_verb_takes_a_frame_or_a_path(tmp_path):
    (tmp_path / "in").mkdir()
    path = tmp_path / "in/lines.csv"
    path.write_text(LINES.to_csv(index=False).strip())
    miner = StreamMiner(0.5)
    miner.update(BASKETS)
    for data in LINES, path, str(path.parent), f"{path.parent}/*.csv":
        assert as_dict(mine(data, **ORDERS, **EVERY)) == EXPECTED
        assert query(data, 0.5, **ORDERS) == query(miner)
        assert count(data, ["jam", "tea"], **ORDERS) == count(miner, ["jam", "tea"])
        assert rules(data, 0.6, min_support=0.5, **ORDERS) == rules(miner, 0.6)
        assert recommend(data, ["jam"], min_support=0.5, **ORDERS) == recommend(miner, ["jam"])
    assert rules(BASKETS, min_count=2) == rules(miner)

    mfi("run", path, tmp_path / "out", "--transaction=order", "--items=sku", "--min-count=1")
    with pytest.raises(MfiError, match=r"mfi_core\.query"):
        mine(tmp_path / "out", 0.5)
    with pytest.raises(MfiError, match="`items` is for data"):
        query(tmp_path / "out", items="sku")


def test_offers_come_from_rules_that_are_not_merged():
    baskets = [["a", "b", "y"]] * 2 + [["z"]]
    assert rules(baskets, min_count=2, then="y")["antecedent"].to_pylist() == [["a", "b"]]
    assert recommend(baskets, ["a"], min_count=2)["item"].to_pylist() == ["b", "y"]


def test_an_answer_in_place_of_data_is_told_what_to_call():
    itemsets = mine(BASKETS, 0.5)
    theirs = pd.DataFrame({"support": [0.5], "itemsets": [frozenset("a")]})
    for answer in itemsets, itemsets.to_pandas(), pl.from_arrow(itemsets), theirs:
        with pytest.raises(MfiError, match=r"an answer.*mfi_core\.rules\(data"):
            rules(answer, 0.3)


@pytest.mark.parametrize(
    ("data", "options", "cure"),
    [
        (LINES, {}, "Try items='order', transaction='sku', or fields='sku,order', or baskets=True"),
        ([{"host": "a"}], {}, "fields='host'"),
        (LINES, {"items": "sku"}, "Give `item_separator` if .* transaction=COLUMN"),
        (LINES, {"items": "sk", "transaction": "order"}, "did you mean 'sku'"),
        (LINES, {"transactions": "order"}, "did you mean 'transaction'"),
        (LINES.assign(order=None), ORDERS, "row 1: it has no order\n.*bad_rows='skip'"),
        (pd.DataFrame({"a": [["x"], "y", 1]}), {"items": "a"}, "mixes lists"),
        ([{"a": 1}, ["b"]], {"fields": "a"}, "every row as a dict"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), {"fields": "*"}, "two columns named 'a'"),
        (FLAGS.reset_index(), {"one_hot": True}, "order is 2.*`ignore_column`"),
        (-FLAGS, {"one_hot": True}, "jam is -1"),
        (BASKETS, {"items": "sku"}, "`items` is for tables"),
        (BASKETS, {"one_hot": True}, "one_hot=True needs a table, or a matrix"),
        (-np.eye(2), {"one_hot": True}, "below 0"),
        ("absent.csv", {}, "no file or folder"),
        ("s3a://bucket/orders", {}, r"mfi_core\.spark\.mine"),
    ],
)
def test_errors_speak_of_pythons_arguments(data, options, cure):
    with pytest.raises(MfiError, match=cure) as raised:
        mine(data, 0.5, **options)
    assert "--" not in str(raised.value)


def test_commands_and_the_users_text_are_not_respelt():
    text = "no transaction holds '--top'; see `mfi run --help`\nIt reads: x --y. Give"
    assert in_python(f"{text} --bad-rows skip.") == f"{text} bad_rows='skip'."


def test_a_miner_refuses_weights_beside_a_table():
    with pytest.raises(MfiError, match="`weight`, `time` and `transaction`"):
        StreamMiner(0.5).update(LINES, weights=[1] * len(LINES), fields="sku")


def test_the_package_loads_nothing_until_it_is_used():
    code = "import sys, mfi_core; sys.exit(bool({'numpy', 'pydantic'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_ids_that_a_missing_value_has_made_floats_match_themselves():
    lines = pd.DataFrame({"order": [1, 1, 2], "sku": [1, 2, None]})
    how, first = {"transaction": "order", "items": "sku"}, lines["sku"][0]
    assert count(lines, first, **how)["count"].to_pylist() == [1]
    named = mine(lines, 0.5, containing=first, names=pd.Series({1.0: "tea"}), **how)
    assert named["names"].to_pylist() == [["tea", "2"]]
    with pytest.raises(MfiError, match="an item cannot be a list"):
        count(lines, [[1], [2]], **how)
