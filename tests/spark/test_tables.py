"""Tables as INPUT and `--to-table`, as far as they need no Delta Lake."""

import shutil
from pathlib import Path
from uuid import uuid4

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import mfi_core
import mfi_core.spark
from mfi_core import MfiError
from mfi_core.settings.job import quoted_table
from mfi_core.spark.to_table import SnapshotTable
from tests.jobs import ON_SPARK, mfi, published, write_baskets, write_windows

SHAPE = ["--items=skus", "--min-support=0.1"]


def succeeds(*arguments):
    result = mfi(*arguments)
    assert result.status == 0, result.err
    return result.err


def refused(*arguments):
    result = mfi(*arguments)
    assert result.status == 2, result.err
    return " ".join(result.err.split())


def in_table(spark, name):
    """As `published` gives an OUTPUT's snapshots."""
    found = {}
    for row in spark.table(name).collect():
        found.setdefault(row.snapshot, []).append((row["items"], row["count"], row.max_error))
    return {number: sorted(rows) for number, rows in sorted(found.items())}


@pytest.fixture
def table(spark, tmp_path):
    """A free name in a schema that is stored under `tmp_path`."""
    schema = f"s{uuid4().hex}"
    spark.sql(f"CREATE SCHEMA {schema} LOCATION '{tmp_path}/warehouse'")
    yield f"{schema}.sets"
    spark.sql(f"DROP SCHEMA {schema} CASCADE")


@pytest.fixture
def lake(tmp_path):
    """What a Delta table looks like from outside."""
    (tmp_path / "lake/orders/_delta_log").mkdir(parents=True)
    (tmp_path / "lake/orders/day=1").mkdir()
    pq.write_table(pa.table({"skus": [["a"]]}), tmp_path / "lake/orders/day=1/part-0.parquet")
    return tmp_path / "lake"


def test_each_part_of_a_name_is_quoted():
    assert quoted_table("main.my-shop.`a.b; c`") == "`main`.`my-shop`.`a.b; c`"


@pytest.mark.parametrize(
    "name", ["", "a..b", "a; DROP TABLE b", "`a`b`", "`${env:HOME}`", "f('a')"]
)
def test_a_name_that_is_more_than_a_name_is_refused(tmp_path, name):
    assert "no table's name" in refused("run", f"table://{name}", tmp_path / "out", *SHAPE)
    assert "no table's name" in refused("run", "in", tmp_path, *SHAPE, f"--to-table={name}")


@pytest.mark.parametrize(
    "part",
    ["", "*", "orders/day=1", "orders/*/*.parquet", "*/day=*", "orders/day=1/part-0.parquet"],
)
def test_the_files_of_a_delta_table_are_never_read_as_files(lake, tmp_path, part):
    cause = "orders is a Delta table, whose log says which files count; give that folder"
    assert cause in refused("run", lake / part, tmp_path / "out", *SHAPE)
    assert cause in refused("preview", lake / part, *SHAPE)
    with pytest.raises(MfiError, match=cause):
        mfi_core.mine(lake / part, 0.1, items="skus")


def test_a_delta_folder_is_left_to_spark(lake, tmp_path):
    with pytest.raises(MfiError, match=r"give its DataFrame to mfi_core\.spark\.mine"):
        mfi_core.mine(lake / "orders", 0.1, items="skus")
    run = ["run", lake / "orders", tmp_path / "out", *SHAPE]
    assert "is a Delta table" in refused(*run, "--format=parquet")
    assert "--threads runs without Spark" in refused(*run, "--threads=1")


def test_a_session_without_delta_is_told_what_it_lacks(spark, lake, url, tmp_path):
    for folder in lake / "orders", f"{url}/lake/orders":
        assert "Spark lacks Delta Lake" in refused("run", folder, tmp_path / "out", *SHAPE)
        assert "Spark lacks Delta Lake" in refused("preview", folder, *SHAPE)


def test_the_files_of_a_delta_table_behind_a_url_are_refused(lake, url, tmp_path):
    for part in "lake", "lake/orders/*/*.parquet":
        assert "orders is a Delta table" in refused("preview", f"{url}/{part}", *SHAPE)


@pytest.mark.servers
def test_a_plain_table_takes_snapshots_but_is_no_input(spark, table, tmp_path):
    assert "the catalog has no" in refused("run", f"table://{table}", tmp_path / "again", *SHAPE)
    write_baskets(tmp_path / "in.dat", [["a", "b"], ["c"]])
    succeeds("run", tmp_path / "in.dat", tmp_path / "out", "--min-count=1", "--to-table", table)
    assert in_table(spark, table) == {1: [(["a", "b"], 1, 0), (["c"], 1, 0)]}
    cure = f"give its folder {tmp_path}/warehouse/sets as INPUT"
    assert cure in refused("run", f"table://{table}", tmp_path / "again", *SHAPE)


@pytest.mark.servers
def test_integer_items_reach_the_table_as_text_also_after_forgetting(spark, table, url, tmp_path):
    (tmp_path / "in").mkdir()
    for name, skus in ("a", [7, 8]), ("b", [9]):
        pq.write_table(pa.table({"skus": [skus]}), tmp_path / f"in/{name}.parquet")
    out = f"{url}/out"
    succeeds("run", tmp_path / "in", out, *SHAPE, "--to-table", table)
    assert in_table(spark, table) == {1: [(["7", "8"], 1, 0), (["9"], 1, 0)]}
    assert "next run appends" in succeeds("forget", out, "--file", tmp_path / "in/a.parquet")
    assert list(in_table(spark, table)) == [1]
    succeeds("run", tmp_path / "in", out, *SHAPE, "--to-table", table)
    assert in_table(spark, table)[2] == [(["9"], 1, 0)]


def appends_once_across_failures(spark, table, folder):
    """The job ends just before and just after an append, and keeps a single snapshot."""
    run = ["run", folder / "in", folder / "out", "--min-support=0.1", "--keep-snapshots=1"]
    run += ["--files-per-window=1", "--to-table", table]
    append = SnapshotTable._append

    def fail(appended):
        def failing(self, rows):
            if (is_probe := rows.isEmpty()) or appended:
                append(self, rows)
            if not is_probe:
                raise OSError("the power went off")

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(SnapshotTable, "_append", failing)
            assert "the power went off" in mfi(*run).err

    write_windows(folder / "in", [0, 1])
    fail(appended=False)
    fail(appended=True)
    fail(appended=False)
    assert list(published(folder / "out")) == [2] and list(in_table(spark, table)) == [1]
    succeeds(*run)  # with nothing new to read
    succeeds("run", folder / "in", folder / "local", "--min-support=0.1", "--files-per-window=1")
    assert in_table(spark, table) == published(folder / "local")


@pytest.mark.servers
def test_a_plain_table_gets_each_snapshot_once(spark, table, tmp_path):
    appends_once_across_failures(spark, table, tmp_path)
    # Spark was killed between the commit of the task and that of its job.
    stored = tmp_path / "warehouse/sets"
    (last,) = (f for f in stored.glob("*.parquet") if 2 in pq.read_table(f)["snapshot"].to_pylist())
    (task := stored / "_temporary/0/task_202501010000_0001_m_000000").mkdir(parents=True)
    shutil.move(last, task)
    spark.catalog.refreshTable(table)
    succeeds("run", tmp_path / "in", tmp_path / "out", "--min-support=0.1", "--to-table", table)
    assert in_table(spark, table) == published(tmp_path / "local")


@pytest.mark.servers
def test_a_table_catches_up_and_belongs_to_one_output(spark, table, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, baskets in {"1": ["a", "a"], "2": ["a", "b"], "3": ["c"], "4": ["a"]}.items():
        write_baskets(Path(f"in/{name}.dat"), baskets)
    run = ["run", "in", "out", "--min-support=0.65", "--files-per-window=1"]
    succeeds(*run, "--keep-snapshots=3")
    assert "lacks 1 snapshot that --keep" in succeeds(*run, "--to-table", table)
    assert published("out")[3] == [] and list(in_table(spark, table)) == [2, 4]

    assert "next run appends" in succeeds("forget", "out", "--file=3.dat")
    succeeds("forget", "out", "--file=2.dat", ON_SPARK)
    expected = {number: rows for number, rows in published("out").items() if rows}
    assert in_table(spark, table) == expected and sorted(expected) == [2, 4, 5, 6]

    other = ["run", "other", "new", "--min-count=1", "--files-per-window=1"]
    for number in range(6):
        write_baskets(Path(f"other/{number}.dat"), [["z"]])
    assert "another OUTPUT wrote it" in refused(*other, "--to-table", table)
    succeeds(*other)  # its snapshot 6 now has as many rows
    assert "another OUTPUT wrote it" in refused(*other, "--to-table", table)
    spark.range(1).write.saveAsTable(f"{table}2")
    assert "its columns are not" in refused(*other, "--to-table", f"{table}2")
    assert in_table(spark, table) == expected
