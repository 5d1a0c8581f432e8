"""The job against the real Delta Lake. The scenarios share one driver that has its jars."""

import shutil
from contextlib import chdir
from functools import partial
from pathlib import Path

import pyspark
import pytest

import mfi_core.spark
from mfi_core import MfiError
from mfi_core.cli.placing import table_conf
from mfi_core.spark.session import running_session
from tests.jobs import published, window, write_windows
from tests.maven import maven
from tests.pages import run_page
from tests.spark.driver import driver
from tests.spark.test_tables import (
    SHAPE,
    appends_once_across_failures,
    in_table,
    refused,
    succeeds,
)

pytestmark = pytest.mark.servers

# Delta is built for each minor version of Spark.
DELTA, VERSION = "delta-spark_{}.{}_2.13".format(*pyspark.__version__.split(".")), "4.5.0"
POM = """<project><modelVersion>4.0.0</modelVersion>
<groupId>test</groupId><artifactId>test</artifactId><version>1</version>
<build><plugins><plugin><artifactId>maven-dependency-plugin</artifactId><version>3.8.1</version>
<configuration><artifactItems>{}</artifactItems></configuration></plugin></plugins></build>
</project>"""
JAR = """<artifactItem>
<groupId>io.delta</groupId><artifactId>{}</artifactId><version>{}</version></artifactItem>"""
SMALL = {"spark.databricks.delta.snapshotPartitions": "1", "spark.sql.shuffle.partitions": "1"}
CHANGED = "updated, deleted or overwritten, and the job can follow only appends; use a new OUTPUT"


def jars(folder):
    """Without the clients of other catalogs, on which Delta also depends."""
    names = DELTA, "delta-storage", "delta-kernel-api", "delta-kernel-defaults"
    wanted = "".join(JAR.format(name, VERSION) for name in names)
    (folder / "pom.xml").write_text(POM.format(wanted))
    maven(folder, "dependency:copy", f"-DoutputDirectory={folder}")
    return ",".join(map(str, folder.glob("*.jar")))


@pytest.fixture(scope="module")
def call(tmp_path_factory):
    folder = tmp_path_factory.mktemp("delta")
    given = {"spark.jars": jars(folder), **SMALL}
    with driver(folder, table_conf(given, in_catalog=True) | given) as call:
        yield call


def append(spark, number, table):
    rows = [(number, basket) for basket in window(number)]
    frame = spark.createDataFrame(rows, "day int, skus array<string>").coalesce(1)
    frame.write.format("delta").partitionBy("day").saveAsTable(table, mode="append")
    return Path(spark.sql(f"DESCRIBE DETAIL {table}").first().location.removeprefix("file:"))


def local_answers(*windows):
    """The snapshots of local mode, after each of these lists of the stream's windows."""
    for numbers in windows:
        write_windows(Path("baskets"), numbers)
        succeeds("run", "baskets", "local", "--min-support=0.1")
    return published("local")


def appends_are_read_once_and_upkeep_does_no_harm(spark):
    folder = append(spark, 0, "orders")
    succeeds("run", folder, "out", *SHAPE)
    append(spark, 1, "orders")
    append(spark, 1, "orders")
    spark.sql("DELETE FROM orders WHERE day = 9")  # it matches no row
    assert spark.sql("OPTIMIZE orders").first().metrics.numFilesRemoved == 2
    succeeds("run", "table://spark_catalog.default.orders", "out", *SHAPE)
    vacuum(spark, "orders")
    assert len(list(folder.glob("day=1/*.parquet"))) == 1
    assert "nothing new" in succeeds("run", folder, "out", *SHAPE, "--format=delta")

    local_answers([0])
    write_windows(Path("baskets/again"), [1])
    assert published("out") == local_answers([1])
    succeeds("preview", folder, *SHAPE)
    for option in "skipChangeCommits=true", "IgnoreChanges=true", "readChangeFeed=true":
        assert "leave it out" in refused("run", folder, "out", *SHAPE, "--option", option)


def vacuum(spark, table):
    spark.conf.set("spark.databricks.delta.retentionDurationCheck.enabled", "false")
    spark.conf.set("spark.sql.sources.parallelPartitionDiscovery.parallelism", "1")
    spark.sql(f"VACUUM {table} RETAIN 0 HOURS")


def changed_rows_are_refused_with_a_cure_that_works(spark):
    append(spark, 0, "changing")
    folder = append(spark, 1, "changing")
    succeeds("run", folder, "before", *SHAPE)
    shutil.copytree(folder, "backup")
    for number, change in enumerate(
        [
            "UPDATE {} SET skus = array('x') WHERE day = 1",
            "INSERT OVERWRITE {0} SELECT * FROM {0}",
            "RESTORE {} VERSION AS OF 0",
            "DELETE FROM {} WHERE day = 1",
        ]
    ):
        copy = shutil.copytree("backup", Path(f"copy{number}").absolute())
        spark.sql(change.format(f"delta.`{copy}`"))
        out = shutil.copytree("before", f"out{number}")
        assert CHANGED in refused("run", copy, out, *SHAPE), change
        assert published(out) == published("before")
    stream = spark.readStream.format("delta").load(str(copy))
    start = partial(mfi_core.spark.start, stream, items="skus", min_support=0.1)
    with pytest.raises(MfiError, match=CHANGED):
        start(out).awaitTermination()
    start("new", follow=False, to_table="renewed").awaitTermination()
    assert in_table(spark, "renewed") == published("new") == local_answers([0])

    spark.sql("DROP TABLE changing")
    append(spark, 2, "changing")
    assert "dropped and made anew" in refused("run", "table://changing", "before", *SHAPE)


def rows_that_are_gone_before_they_were_read_are_refused(spark):
    folder = append(spark, 0, "tidied")
    succeeds("run", folder, "out", *SHAPE)
    append(spark, 0, "tidied")
    spark.sql("OPTIMIZE tidied")
    vacuum(spark, "tidied")
    assert "VACUUM" in refused("run", folder, "out", *SHAPE)
    spark.conf.set("spark.sql.files.ignoreMissingFiles", "true")
    assert "ignoreMissingFiles=false" in refused("run", folder, "out", *SHAPE)
    spark.conf.unset("spark.sql.files.ignoreMissingFiles")
    assert list(published("out")) == [1]


def a_delta_table_gets_each_snapshot_once(spark):
    # The job was killed after Delta had made the log, and before the catalog had its entry.
    folder = spark.conf.get("spark.sql.warehouse.dir") + "/sets"
    columns = "items array<string>, size int, count long, max_error long, support double"
    spark.createDataFrame([], f"{columns}, snapshot long").write.format("delta").save(folder)
    appends_once_across_failures(spark, "sets", Path.cwd())
    assert spark.sql("DESCRIBE DETAIL sets").first().location == folder


def the_page_gives_what_it_shows(_spark):
    assert run_page("docs/tables.md", Path.cwd()) == 7


def play(scenario, folder):
    with chdir(folder):
        scenario(running_session())


@pytest.mark.parametrize(
    "scenario",
    [
        appends_are_read_once_and_upkeep_does_no_harm,
        changed_rows_are_refused_with_a_cure_that_works,
        rows_that_are_gone_before_they_were_read_are_refused,
        a_delta_table_gets_each_snapshot_once,
        the_page_gives_what_it_shows,
    ],
)
def test_on_delta(call, scenario, tmp_path):
    call(play, scenario, tmp_path)
