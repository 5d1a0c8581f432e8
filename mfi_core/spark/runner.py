"""Running flows on Spark, and keeping what they produce."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any

import pyarrow as pa
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from mfi_core.errors import MfiError
from mfi_core.flow import pieces
from mfi_core.flow.runner import ASIDE, RESULT, Aside, Chunk, ExportFormat
from mfi_core.flow.saved import Files, Saved, piece_name, size
from mfi_core.flow.stored import StoringRunner
from mfi_core.spark.flows import CHUNK_FRAME, SparkFlow, results_in, task_errors
from mfi_core.spark.jvm import is_connect

_VALUES_PER_TASK = 16
_STRICT = {
    "ignoreCorruptFiles": "false",
    "ignoreMissingFiles": "false",
}  # whatever the session says
_PARQUET = {
    "compression": "snappy",
    "parquet.enable.dictionary": "false",
    # Parquet would look at its buffer's size only every hundred rows, and ours are megabytes.
    "parquet.page.size.row.check.min": "1",
    "parquet.page.size.row.check.max": "1",
    "parquet.block.size": str(32 << 20),
}


def literally(path: str) -> str:
    """Spark takes every path as a glob."""
    return re.sub(r"[\\\[\]{}*?]", r"\\\g<0>", path)


class SparkTasks:
    """The part of a runner that starts flows on Spark."""

    task_items = 1 << 25  # about 1 GB of Python memory

    def __init__(self, spark: SparkSession) -> None:
        self.spark = spark

    @property
    def parallelism(self) -> int:
        if is_connect(self.spark):
            return self._server_parallelism
        return self.spark.sparkContext.defaultParallelism

    @cached_property
    def _server_parallelism(self) -> int:
        """By default a range has that many partitions."""
        return int(self.spark.range(1 << 16).select(F.spark_partition_id()).tail(1)[0][0]) + 1

    def distribute(self, bodies: Sequence[Any]) -> SparkFlow:
        if not bodies:
            return SparkFlow(None)
        rounds = min(-(-len(bodies) // (_VALUES_PER_TASK * self.parallelism)), _VALUES_PER_TASK)
        tasks = min(len(bodies), rounds * self.parallelism)
        numbers = self.spark.range(tasks, numPartitions=tasks)
        return SparkFlow(numbers, (partial(_shares, bodies, tasks),), raw=True)

    def frame(self, flow: SparkFlow, schema: pa.Schema) -> DataFrame:
        """A flow of record batches as a DataFrame."""
        columns = from_arrow_schema(schema)
        frame = flow.fused(columns)
        nothing = [F.lit(None).cast(field.dataType).alias(field.name) for field in columns]
        return self.spark.range(0, numPartitions=1).select(*nothing) if frame is None else frame


def _shares(bodies: Sequence[Any], tasks: int, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    for chunk in chunks:
        for task in chunk.body["id"].to_pylist():
            yield from (Chunk(0, body) for body in bodies[task::tasks])


class CacheRunner(SparkTasks):
    """Saves with `keep`, until `release`."""

    def __init__(self, spark: SparkSession) -> None:
        super().__init__(spark)
        self._cached: dict[str, DataFrame] = {}

    def load(self, saved: Sequence[Saved], *, bodies: bool = True) -> SparkFlow:
        if not saved:
            return SparkFlow(None)
        (frame,) = (self._cached[each.name].where("part >= 0") for each in saved)
        return SparkFlow(frame if bodies else frame.drop("body"))

    def save(self, flow: SparkFlow, kind: str) -> tuple[Saved, list[Any]]:
        name, frame = piece_name(kind), flow.fused()
        assert frame is not None
        self._cached[name] = frame = self.keep(frame)
        return Saved(name=name, bytes=0), results_in(frame.where(F.col("part") == RESULT))

    def put(self, value: Any, kind: str) -> Saved:
        raise TypeError("a single window is searched with no summary, so there is none to keep")

    def get(self, saved: Saved) -> Any:
        raise KeyError(saved.name)

    def keep(self, frame: DataFrame) -> DataFrame:
        """The same rows, for actions that do not read the input again.

        Over Connect `persist` may be refused. Where it is not, each action resolves its plan anew,
        so a new seed or a replaced view would miss the cache, and silently give other rows.
        """
        if not is_connect(self.spark):
            return frame.persist()
        with task_errors():
            return frame.localCheckpoint() if self._may_checkpoint else _through_client(frame)

    def let_go(self, frame: DataFrame) -> None:
        """A Connect server frees a checkpoint once the client has no DataFrame that uses it."""
        if not is_connect(self.spark):
            frame.unpersist()

    def release(self) -> None:
        while self._cached:
            self.let_go(self._cached.popitem()[1])

    @cached_property
    def _may_checkpoint(self) -> bool:
        try:
            self.spark.range(0).localCheckpoint(eager=False)
        except PySparkException:
            return False
        return True


def _through_client(frame: DataFrame) -> DataFrame:
    """The last resort, for a server that keeps nothing. Spark bounds the size of what it sends."""
    try:
        return frame.sparkSession.createDataFrame(frame.toArrow(), frame.schema)
    except PySparkException as error:
        if "spark.driver.maxResultSize" not in str(error):
            raise
        raise MfiError(
            "this server refuses localCheckpoint, so the data has to pass through the client, and "
            "it is larger than spark.driver.maxResultSize; use mfi_core.spark.start with "
            "follow=False, which keeps it in OUTPUT"
        ) from None


class SparkRunner(SparkTasks, StoringRunner):
    """Saves in OUTPUT. Tasks open a mounted one themselves, and Spark a URL for them."""

    def __init__(self, spark: SparkSession, files: Files) -> None:
        super().__init__(spark)
        self.files = files

    def check_alive(self) -> None:
        context = self.spark.sparkContext._jsc
        if context is None or context.sc().isStopped():
            raise OSError("Spark has stopped")

    def load(self, saved: Sequence[Saved], *, bodies: bool = True) -> Any:
        if self.files.root or not saved:
            return super().load(saved, bodies=bodies)
        urls = [literally(self.files.url(each.name)) for each in saved]
        frame = self.spark.read.options(**_STRICT).schema(CHUNK_FRAME).parquet(*urls)
        frame = frame.withColumn("part", F.greatest("part", F.lit(0)))
        return SparkFlow(frame if bodies else frame.drop("body"))

    def save(self, flow: SparkFlow, kind: str) -> tuple[Saved, list[Any]]:
        if self.files.root:
            return super().save(flow, kind)
        frame = flow.fused()
        if frame is None:
            self.files.write(f"{(name := piece_name(kind))}/_SUCCESS", b"")
            return Saved(name=name, bytes=0), []
        with self._held(frame):
            results = results_in(frame.where(F.col("part") == RESULT))
            sizes = frame.select(F.count_if(F.col("part") >= 0), F.count_if(F.col("part") == ASIDE))
            main, aside = sizes.collect()[0]
            if aside:
                results.append(
                    Aside(self._piece(frame.where(F.col("part") == ASIDE), aside, "aside"))
                )
            return self._piece(frame.where("part >= 0"), main, kind), results

    def export(self, flow: SparkFlow, schema: pa.Schema, name: str, format: ExportFormat) -> int:
        if self.files.root:
            return super().export(flow, schema, name, format)
        with self._held(self.frame(flow, schema)) as frame:
            self._write(frame, rows := frame.count(), name, format)
        return rows

    def _piece(self, frame: DataFrame, rows: int, kind: str) -> Saved:
        self._write(frame, rows, name := piece_name(kind), "parquet", **_PARQUET)
        return Saved(name=name, bytes=size(self.files, name))

    def _write(self, frame: DataFrame, rows: int, name: str, format: str, **options: str) -> None:
        """Spark's committer commits whatever the driver sees, even nothing, so count it."""
        url = self.files.url(name)
        frame.write.format(format).options(**options).save(url)
        stored = self.spark.read.format(format).options(**_STRICT).schema(frame.schema)
        if stored.load(literally(url)).count() != rows:
            raise pieces.not_shared(self.files.location)

    @contextmanager
    def _held(self, frame: DataFrame) -> Iterator[DataFrame]:
        try:
            with task_errors():
                yield frame.persist()
        finally:
            frame.unpersist()
