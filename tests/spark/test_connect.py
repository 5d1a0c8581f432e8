"""The Spark functions over Spark Connect, against the answers found in process.

The body of each test runs in the client's process, which cannot start a JVM.
"""

import inspect
import json
import os
import shutil
import time
import traceback
from functools import cache, partial
from pathlib import Path

import pandas as pd
import pytest

import mfi_core
import mfi_core.spark
from mfi_core import MfiError, TooManyItemsets, read_snapshot
from tests import oracle
from tests.conftest import QUICK_JVM
from tests.jobs import published, window
from tests.pages import run_page
from tests.spark.connect_server import client_process, connect_server

pytestmark = pytest.mark.servers
both_servers = pytest.mark.parametrize("user", ["may-checkpoint", "keeps-nothing"])
BASKETS = window(1)
STREAM = {"items": "skus", "min_support": 0.1, "snapshot_every": 9}
_BODIES = {}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    conf = {**QUICK_JVM, "spark.driver.maxResultSize": "4m", "spark.sql.shuffle.partitions": 2}
    with connect_server(tmp_path_factory.mktemp("connect"), conf) as url, client_process() as one:
        yield lambda name, arguments: one.apply_async(_run, (url, name, arguments)).get(600)


def on_client(body):
    """The body's first argument is a session. That of `user` decides what the server refuses."""

    def test(client, **arguments):
        client(body.__name__, arguments)

    first, *others = inspect.signature(body).parameters.values()
    test.__signature__ = inspect.Signature([first.replace(name="client"), *others])
    _BODIES[body.__name__] = body
    return test


def _run(url, name, arguments):
    try:
        _BODIES[name](_session(url, arguments.get("user", "may-checkpoint")), **arguments)
    except BaseException:  # neither pytest's failures nor Spark's errors can be sent as they are
        raise AssertionError(traceback.format_exc()) from None


@cache
def _session(url, user):
    from pyspark.sql import SparkSession

    os.environ["SPARK_REMOTE"] = url  # for the page
    return SparkSession.builder.remote(f"{url}/;user_id={user}").create()


def frame(spark, baskets=BASKETS):
    return spark.createDataFrame(enumerate(baskets), "id long, items array<string>")


def rows(table):
    return sorted(table.to_pylist(), key=str)


@on_client
def test_the_client_has_no_jvm_and_the_server_refuses_to_keep_rows(spark):
    from pyspark.errors import PySparkException
    from pyspark.util import is_remote_only

    assert is_remote_only() and not shutil.which("java")
    strict = _session(os.environ["SPARK_REMOTE"], "keeps-nothing")
    for keep in spark.range(1).persist, strict.range(1).localCheckpoint:
        with pytest.raises(PySparkException, match="NOT_SUPPORTED_WITH_SERVERLESS"):
            keep()


@on_client
def test_the_size_of_the_cluster_and_of_a_frame_are_known(spark):
    from mfi_core.spark.frames import items_in
    from mfi_core.spark.runner import SparkTasks

    assert SparkTasks(spark).parallelism == 2
    assert [items_in(spark.range(size)) for size in (100, 3 << 30)] == [100, 3 << 30]


@both_servers
@on_client
def test_itemsets_and_rules_equal_those_found_in_process(spark, user):
    lines = pd.DataFrame(
        [(order, order % 2, item) for order, basket in enumerate(BASKETS) for item in basket],
        columns=["order", "store", "sku"],
    )
    df, shape = spark.createDataFrame(lines), {"transaction": "order", "items": "sku"}
    for asked in {"min_support": 0.05, "by": "store"}, {"top": 5, "min_size": 2}:
        found = mfi_core.spark.mine(df, **shape, **asked).toArrow()
        assert rows(found) == rows(mfi_core.mine(lines, **shape, **asked)) != []
    found = mfi_core.spark.rules(df, 0.3, min_support=0.05, **shape).toArrow()
    assert found.to_pylist() == mfi_core.rules(lines, 0.3, min_support=0.05, **shape).to_pylist()
    assert len(found) and mfi_core.spark.mine(df, min_count=999, **shape).count() == 0


@both_servers
@on_client
def test_input_that_differs_at_each_read_is_read_once(spark, user, tmp_path):
    def draw(batches):
        for batch in batches:
            drawn = os.urandom(4).hex()
            (tmp_path / drawn).touch()
            yield pd.DataFrame({"items": [["tea", drawn]] * len(batch)})

    df = spark.range(10, numPartitions=2).mapInPandas(draw, "items array<string>")
    found = mfi_core.spark.mine(df, items="items", min_count=1)
    answers = [oracle.as_dict(found.toArrow()) for _ in range(2)]
    expected = {(path.name, "tea"): 5 for path in tmp_path.iterdir()}
    assert answers == [expected] * 2 and len(expected) == 2


@both_servers
@on_client
def test_a_model_is_fitted_saved_and_used(spark, user, tmp_path):
    from mfi_core.spark import FPGrowth, FPGrowthModel

    df, path = frame(spark), str(tmp_path / "model")
    FPGrowth().save(path)
    assert FPGrowth.load(path).getMinSupport() == 0.3
    fitted = FPGrowth(minSupport=0.05, minConfidence=0.4).fit(df)
    fitted.write().overwrite().save(path)
    model = FPGrowthModel.read().session(spark).load(path)

    counts = oracle.frequent(BASKETS, 0.05, kind="all")
    assert {tuple(sorted(items)): n for items, n in model.freqItemsets.collect()} == counts
    rules = {
        (rest, item)
        for items, n in counts.items()
        for item in items
        if (rest := tuple(i for i in items if i != item)) and n / counts[rest] >= 0.4
    }
    found = model.associationRules.collect()
    assert {(tuple(sorted(r.antecedent)), *r.consequent) for r in found} == rules != set()
    assert [set(row.prediction) for row in fitted.transform(df).collect()] == [
        {item for rest, item in rules if set(rest) <= set(basket)} - set(basket)
        for basket in BASKETS
    ]


@both_servers
@on_client
def test_errors_of_tasks_arrive_as_ours(spark, user):
    with pytest.raises(TooManyItemsets, match="max_itemsets"):
        mfi_core.spark.mine(frame(spark), items="items", min_count=1, max_itemsets=2)


@pytest.mark.parametrize("user", ["keeps-nothing"])
@on_client
def test_too_much_to_pass_through_the_client_is_refused(spark, user):
    df = spark.range(50_000, numPartitions=1).selectExpr("array(sha2(string(id), 512)) AS items")
    with pytest.raises(MfiError, match=r"use mfi_core\.spark\.start"):
        mfi_core.spark.mine(df, items="items", min_count=2)


@on_client
def test_urls_are_refused(spark, tmp_path):
    with pytest.raises(MfiError, match="OUTPUT cannot be a URL; give the path"):
        mfi_core.spark.start(orders(spark, tmp_path), "viewfs://nowhere/out", **STREAM)
    with pytest.raises(MfiError, match="join that table"):
        lookup = "viewfs://nowhere/names.csv:id"
        mfi_core.spark.mine(frame(spark), items="items", min_count=1, lookup=lookup)


def orders(spark, tmp_path):
    (tmp_path / "in").mkdir(exist_ok=True)
    return spark.readStream.schema("skus array<string>").json(str(tmp_path / "in"))


def deliver(tmp_path, number):
    (tmp_path / "draft").write_text("\n".join(json.dumps({"skus": b}) for b in window(number)))
    (tmp_path / "draft").rename(tmp_path / "in" / f"{number}.json")
    return window(number)


def answer(tmp_path):
    return oracle.as_dict(read_snapshot(tmp_path / "out"))


@on_client
def test_a_stream_counts_each_batch_once_across_a_stop_and_a_replay(spark, tmp_path):
    hold, held = tmp_path / "hold", tmp_path / "held"

    def gate(batches):
        while hold.exists():
            held.touch()
            time.sleep(0.05)
        yield from batches

    stream = orders(spark, tmp_path).mapInArrow(gate, "skus array<string>")
    start = partial(mfi_core.spark.start, stream, tmp_path / "out", **STREAM)
    query, baskets = start(), []
    with pytest.raises(MfiError, match="another job is writing"):
        start()
    for number in range(2):
        baskets += deliver(tmp_path, number)
        query.processAllAvailable()
    assert query.isActive and query.awaitTermination(0.01) is False
    assert not published(tmp_path / "out")

    hold.touch()
    later = deliver(tmp_path, 2)
    while not held.exists():
        assert not query.awaitTermination(0.05)
    query.stop()  # in the middle of a window
    hold.unlink()
    assert answer(tmp_path) == oracle.frequent(baskets, 0.1)

    # As if the server had died between our commit of the second batch and its own.
    checkpoint = tmp_path / "out/_state/checkpoint"
    for entry in (*checkpoint.glob("commits/*1*"), *checkpoint.glob("offsets/*2*")):
        entry.unlink()
    start(follow=False, to_table="snapshots").awaitTermination()
    assert answer(tmp_path) == oracle.frequent(baskets + later, 0.1)
    assert len(published(tmp_path / "out")) == 2
    assert spark.table("snapshots").count() == sum(map(len, published(tmp_path / "out").values()))

    (checkpoint / "metadata").write_text('{"id": "0-0-0-0-0"}')
    with pytest.raises(MfiError, match="belongs to another job"):
        start()


@on_client
def test_a_stream_raises_the_error_of_its_window_and_leaves_nothing(spark, tmp_path):
    stream = orders(spark, tmp_path)
    deliver(tmp_path, 0)
    query = mfi_core.spark.start(stream, tmp_path / "out", **STREAM, max_basket=1)
    with pytest.raises(MfiError, match="--max-basket"):
        query.awaitTermination()
    assert not (tmp_path / "out").exists()


@on_client
def test_the_page(spark, tmp_path):
    assert run_page(Path("docs/connect.md"), tmp_path) == 3
