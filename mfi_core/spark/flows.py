"""Flows as DataFrames. Chunks travel as binary cells, which the JVM only moves."""

import gc
import json
import pickle
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, partial
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyspark
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.types import StructType

from mfi_core import errors
from mfi_core.flow.codec import CHUNK_ROWS, as_row, chunks_in
from mfi_core.flow.pieces import damaged_piece
from mfi_core.flow.runner import RESULT, Chunk, Stage, past_side_outputs, task_number
from mfi_core.flow.saved import DATA
from mfi_core.flow.spill import Spill
from mfi_core.spark.jvm import is_connect

CHUNK_FRAME = from_arrow_schema(CHUNK_ROWS)
SPILL = "spark.mfi.spill"  # "true" only where all tasks run on the driver's machine
_FOLDER = "mfi.spill.folder"
_OUR_ERROR = re.compile(r"^mfi-error ([0-9a-f]+)$", re.MULTILINE)
# How the JVM reports a file that is not what was written, before our own checksums see it.
_CORRUPT = re.compile(
    r"ChecksumException|ParquetDecodingException|not a Parquet file|can not read class"
    r"|FAILED_TO_UNCOMPRESS|PARSING_ERROR|CRC checksum verification failed"
)


class SparkFlow(NamedTuple):
    """A DataFrame, and the stages still to be fused into one pass through Python.

    The DataFrame holds chunks; or if `raw`, any rows, whose record batches are the first bodies.
    None stands for no chunks at all.
    """

    frame: DataFrame | None
    stages: tuple[Stage, ...] = ()
    raw: bool = False

    def map(self, stage: Stage) -> Self:
        return self._replace(stages=(*self.stages, partial(past_side_outputs, stage)))

    def shuffle(self, partitions: int) -> Self:
        frame = self.fused(spills=True)
        if frame is None:
            return type(self)(None)
        keys = F.from_json(F.lit(str(_keys(partitions))), "array<int>")
        return type(self)(frame.repartition(partitions, keys[F.greatest("part", F.lit(0))]))

    def union(self, other: Self) -> Self:
        one, two = self.fused(spills=True), other.fused(spills=True)
        return type(self)(two if one is None else one if two is None else one.union(two))

    def run(self, sink: Stage = iter) -> list[Any]:
        """Results come back as rows, so Spark gives those of every task, once, or fails."""
        frame = self.ending(sink).fused()
        if frame is None:
            return []
        with _spill_folder(frame.sparkSession):
            return results_in(frame)

    def ending(self, sink: Stage) -> Self:
        """The flow of the results alone, once `sink` has taken the rest."""
        return self._replace(stages=(*self.stages, sink, _results_alone))

    def fused(self, schema: StructType | None = None, spills: bool = False) -> DataFrame | None:
        """Apply the stages. With a `schema`, the last one yields record batches of it.

        A frame that `spills` must go on to another task of ours, and is not to be stored.
        """
        if self.frame is None or not self.stages:
            return self.frame
        task = partial(_task, self.stages, self.raw, bool(schema), spills)
        return self.frame.mapInArrow(task, schema or CHUNK_FRAME)


@contextmanager
def _spill_folder(spark: SparkSession) -> Iterator[None]:
    """For the tasks of one job. It lies among Spark's files, which the JVM clears after a kill."""
    if is_connect(spark) or spark.conf.get(SPILL, None) != "true":
        yield
        return
    with TemporaryDirectory(
        dir=pyspark.SparkFiles.getRootDirectory(), ignore_cleanup_errors=True
    ) as folder:
        spark.sparkContext.setLocalProperty(_FOLDER, folder)
        try:
            yield
        finally:
            with suppress(Exception):  # the JVM may be gone
                spark.sparkContext.setLocalProperty(_FOLDER, "")


def results_in(frame: DataFrame) -> list[Any]:
    with task_errors():
        rows = frame.collect()
    return [pickle.loads(row.body) for row in rows]


@contextmanager
def task_errors() -> Iterator[None]:
    """Raise our tasks' errors as they were raised. Spark hands on only their text."""
    try:
        yield
    except Exception as error:
        if ours := _OUR_ERROR.search(str(error)):
            name, *arguments = json.loads(bytes.fromhex(ours[1]))
            raise getattr(errors, name, errors.MfiError)(*arguments) from None
        if "No module named 'mfi_core'" in str(error):
            raise errors.MfiError(
                "Spark's Python workers cannot import mfi_core; install this version of "
                "spark-mfi on every machine of the cluster"
            ) from None
        if (piece := re.search(rf"{DATA}/[\w-]+", str(error))) and _CORRUPT.search(str(error)):
            raise damaged_piece(piece[0]) from error
        raise


@contextmanager
def errors_as_text() -> Iterator[None]:
    """In a process of Spark's, put our errors in the form that `task_errors` reads."""
    try:
        yield
    except errors.MfiError as error:
        path = [error.path] if isinstance(error, errors.FileError) else []
        text = json.dumps([type(error).__name__, str(error), *path])
        raise RuntimeError(f"{error}\nmfi-error {text.encode().hex()}\n") from None


def _results_alone(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    return (chunk for chunk in chunks if chunk.partition == RESULT)


def _task(
    stages: Sequence[Stage],
    raw_in: bool,
    raw_out: bool,
    spills: bool,
    batches: Iterable[pa.RecordBatch],
) -> Iterator[pa.RecordBatch]:
    context = pyspark.TaskContext.get()
    task_number.set(context.partitionId() if context else 0)
    folder = context and context.getLocalProperty(_FOLDER)
    pack, unpack = ((spill := Spill(folder)).pack, spill.unpack) if folder else (None, None)
    chunks: Iterator[Chunk]
    if raw_in:
        chunks = (Chunk(0, batch) for batch in batches)
    else:
        chunks = (
            c for batch in batches for c in chunks_in(batch, stored=False, unpack_body=unpack)
        )
    with errors_as_text():
        for stage in stages:
            chunks = iter(stage(chunks))
        for chunk in chunks:
            if not raw_out:
                yield as_row(chunk, pack if spills else None)
            elif chunk.partition >= 0:
                yield chunk.body
    _spare_the_collector()


@cache
def _spare_the_collector() -> None:
    """Spark's worker collects garbage after every task. Walking Numba's objects each time takes
    longer than a small task does, so those of the first task are set aside."""
    gc.collect()
    gc.freeze()


@cache
def _keys(partitions: int) -> list[int]:
    """For each partition, an integer that Spark's hash (Murmur3, seed 42) sends there.

    Hashing the partitions' own numbers would give some tasks several and others none.
    """

    def rotated(words: np.ndarray, bits: int) -> np.ndarray:
        return words << np.uint32(bits) | words >> np.uint32(32 - bits)

    word = np.arange(64 * partitions, dtype=np.uint32) * np.uint32(0xCC9E2D51)
    word = rotated(rotated(word, 15) * np.uint32(0x1B873593) ^ np.uint32(42), 13)
    word = (word * np.uint32(5) + np.uint32(0xE6546B64)) ^ np.uint32(4)
    for shift, factor in (16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1):
        word = (word ^ word >> np.uint32(shift)) * np.uint32(factor)
    return np.unique(word.view(np.int32) % partitions, return_index=True)[1].tolist()
