"""`mfi_core.spark.mine` on a million baskets, over Spark Connect against classic Spark.

    python -m tests.benchmarks.connect

Both JVMs run on `local[2]`, one after the other. The server has Spark's own defaults, and the
classic session those of `mfi run`. PySpark is imported late, since the client must load its own.
"""

import os
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq

import mfi_core.spark
from mfi_core.synthetic import generate
from tests import oracle
from tests.benchmarks.timing import heading, row
from tests.spark.connect_server import client_process, connect_server

WARM_UPS = RUNS = 3


def cpu_seconds(root):
    """Of the benchmark's process and all below it: JVMs, their workers and the client."""
    total, top = 0, psutil.Process(root)
    for process in top, *top.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


def measure(spark, path, root):
    """The medians of the seconds and of the CPU seconds, and the answer."""
    from mfi_core.spark.jvm import is_connect

    clocks = []
    for _ in range(WARM_UPS + RUNS):
        cpu, began = cpu_seconds(root), perf_counter()
        found = mfi_core.spark.mine(spark.read.parquet(path), items="items", min_support=0.001)
        table = found.toArrow()
        clocks.append((perf_counter() - began, cpu_seconds(root) - cpu))
        if not is_connect(spark):
            found.unpersist()
    del found
    spark.stop()
    return np.median(clocks[WARM_UPS:], axis=0), oracle.as_dict(table)


def over_connect(url, path):
    from pyspark.sql import SparkSession

    return measure(SparkSession.builder.remote(url).getOrCreate(), path, os.getppid())


def against_classic(_patience=None):
    from mfi_core.spark.session import session

    conf, remote = {"spark.driver.memory": "4g"}, {}
    with TemporaryDirectory() as scratch:
        (folder := Path(scratch, "in")).mkdir()
        for number, window in enumerate(generate("T10.I5.D1000K")):
            pq.write_table(pa.table({"items": window}), folder / f"{number}.parquet")
        with connect_server(Path(scratch), conf) as url:
            for label, user in ("`persist`", "any"), ("`localCheckpoint` too", "keeps-nothing"):
                with client_process() as client:
                    address = f"{url}/;user_id={user}"
                    remote[label] = client.apply(over_connect, (address, str(folder)))
        classic, expected = measure(session("local[2]", conf), str(folder), os.getpid())
    heading("T10.I5.D1000K at 0.1%", "itemsets", "s", "CPU s", "over classic", "in CPU s")
    row("classic", len(expected), *classic.round(2), 1, 1)
    for label, (clocks, found) in remote.items():
        assert found == expected
        row(f"Connect, refusing {label}", len(found), *np.round([*clocks, *clocks / classic], 2))


if __name__ == "__main__":
    against_classic()
