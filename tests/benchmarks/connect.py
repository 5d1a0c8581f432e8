"""`mfi_core.spark.mine` on a million baskets, over Spark Connect against classic Spark.

    python -m tests.benchmarks.connect

Both JVMs run on `local[2]`, one after the other. The server has Spark's own defaults, and the
classic session those of `mfi run`.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa
import pyarrow.parquet as pq

import mfi_core.spark
from mfi_core.synthetic import generate
from tests import oracle
from tests.benchmarks.timing import Timed, heading, row, timed
from tests.spark.connect_server import client_process, connect_server

WARM_UPS = 3


def measure(spark, path):
    def mine():
        found = mfi_core.spark.mine(spark.read.parquet(path), items="items", min_support=0.001)
        table = found.toArrow()
        if not hasattr(spark, "client"):
            found.unpersist()
        return table

    for _ in range(WARM_UPS):
        mine()
    seconds, table = timed(mine)
    spark.stop()
    return Timed(seconds, oracle.as_dict(table))


def over_connect(url, path):
    from pyspark.sql import SparkSession

    return measure(SparkSession.builder.remote(url).getOrCreate(), path)


def against_classic(_patience=None, name="T10.I5.D1000K"):
    from mfi_core.spark.session import session

    conf, remote = {"spark.driver.memory": "4g"}, {}
    with TemporaryDirectory() as scratch:
        (folder := Path(scratch, "in")).mkdir()
        for number, window in enumerate(generate(name)):
            pq.write_table(pa.table({"items": window}), folder / f"{number}.parquet")
        with connect_server(Path(scratch), conf) as url:
            for label, user in ("refuses `persist`", "any"), ("keeps nothing", "keeps-nothing"):
                with client_process() as client:
                    address = f"{url}/;user_id={user}"
                    remote[label] = client.apply(over_connect, (address, str(folder)))
        classic = measure(session("local[2]", conf), str(folder))
    heading(f"{name} at 0.1%, on a server that", "itemsets", "Connect", "classic", "ratio")
    for label, ours in remote.items():
        assert ours.result == classic.result
        row(label, len(ours.result), ours, classic, f"{ours.seconds / classic.seconds:.2f}")


if __name__ == "__main__":
    against_classic(None, *sys.argv[1:])
