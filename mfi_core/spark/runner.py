"""Running the engine on Spark. Parcels travel as binary cells, which the JVM only moves."""

import gc
import pickle
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from itertools import count
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
from pyspark import Accumulator, AccumulatorParam, TaskContext
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.types import BinaryType, IntegerType, StructType

from mfi_core import errors
from mfi_core.engine.answer import Answer
from mfi_core.engine.local import parcel_at, read_value
from mfi_core.engine.parcels import pack
from mfi_core.engine.runner import NOTE, Parcel, Stage
from mfi_core.store.files import Files, size
from mfi_core.store.layout import piece_name
from mfi_core.store.state import Saved

_COLUMNS = "items", "weight", "time", "key", "problem"
_CELLS = pa.schema([("part", pa.int32()), ("head", pa.binary()), ("body", pa.binary())])
_PARCELS = (
    StructType().add("part", IntegerType()).add("head", BinaryType()).add("body", BinaryType())
)
_OUR_ERROR = re.compile(r"^mfi_core\.errors\.(\w+): (.*)$", re.MULTILINE)
_PARQUET = {
    "compression": "snappy",
    "parquet.enable.dictionary": "false",
    # Parquet would look at its buffer's size only every hundred rows, and ours are megabytes.
    "parquet.page.size.row.check.min": "1",
    "parquet.page.size.row.check.max": "1",
    "parquet.block.size": str(32 << 20),
}
_stage_numbers = count()


class _Notes(AccumulatorParam[dict[tuple[int, int], bytes]]):
    """Notes by (stage, task), so that a task that runs twice is heard once."""

    def zero(self, value: dict[Any, bytes]) -> dict[Any, bytes]:
        return {}

    def addInPlace(self, value1: dict[Any, bytes], value2: dict[Any, bytes]) -> dict[Any, bytes]:
        value1.update(value2)
        return value1


class SparkFlow(NamedTuple):
    """A DataFrame, and the stages still to be fused into one pass through Python.

    The DataFrame holds parcels, or if `raw`, transactions. None stands for no parcels at all.
    """

    runner: "SparkRunner"
    frame: DataFrame | None
    stages: tuple[Stage, ...] = ()
    raw: bool = False
    heard: tuple[int, ...] = ()  # the passes in `frame`, whose notes belong to this flow

    def map(self, stage: Stage) -> Self:
        return self._replace(stages=(*self.stages, stage))

    def shuffle(self, partitions: int) -> Self:
        flow = self.fused()
        if flow.frame is None:
            return flow
        keys = F.from_json(F.lit(str(_keys(partitions))), "array<int>")
        return flow._replace(frame=flow.frame.repartition(partitions, keys[F.col("part")]))

    def union(self, other: Self) -> Self:
        one, other = self.fused(), other.fused()
        if one.frame is None or other.frame is None:
            return other if one.frame is None else one
        return one._replace(frame=one.frame.union(other.frame), heard=one.heard + other.heard)

    def run(self) -> list[Any]:
        if self.frame is None:
            return []
        flow = self.fused()
        with flow.running() as notes:
            flow.dataframe().write.format("noop").mode("overwrite").save()
        return notes

    def fused(self, schema: StructType | None = None) -> Self:
        """Apply the stages. With a `schema`, the last one yields record batches of it."""
        if self.frame is None or not self.stages:
            return self._replace(stages=())
        number = next(_stage_numbers)
        task = partial(_task, self.stages, self.raw, bool(schema), self.runner.notes, number)
        frame = self.frame.mapInArrow(task, schema or _PARCELS)
        return type(self)(self.runner, frame, heard=(*self.heard, number))

    def dataframe(self, schema: StructType = _PARCELS) -> DataFrame:
        if self.frame is not None:
            return self.frame
        nothing = [F.lit(None).cast(field.dataType).alias(field.name) for field in schema]
        return self.runner.spark.range(0, numPartitions=1).select(*nothing)

    @contextmanager
    def running(self) -> Iterator[list[Any]]:
        """Gather the notes of an action on this flow, and raise our tasks' errors as they were."""
        notes: list[Any] = []
        try:
            yield notes
        except Exception as error:
            if ours := _OUR_ERROR.search(str(error)):
                raise getattr(errors, ours[1])(ours[2]) from None
            raise
        finally:
            heard, self.runner.notes.value = self.runner.notes.value, {}
        for (number, _), pickled in sorted(heard.items()):
            notes += pickle.loads(pickled) if number in self.heard else []


def _task(
    stages: Sequence[Stage],
    raw_in: bool,
    raw_out: bool,
    accumulator: Accumulator[Any],
    number: int,
    batches: Iterable[pa.RecordBatch],
) -> Iterator[pa.RecordBatch]:
    notes: list[Any] = []

    def without_notes(parcels: Iterable[Parcel]) -> Iterator[Parcel]:
        for parcel in parcels:
            if parcel.part == NOTE:
                notes.append(parcel.body)
            else:
                yield parcel

    parcels: Iterator[Parcel]
    if raw_in:
        parcels = (Parcel(0, batch) for batch in batches)
    else:
        parcels = (parcel_at(batch, row) for batch in batches for row in range(len(batch)))
    for stage in stages:
        parcels = without_notes(stage(parcels))
    for part, body, head in parcels:
        yield body if raw_out else pa.record_batch([[part], [pack(head)], [pack(body)]], _CELLS)
    if notes and (context := TaskContext.get()):
        accumulator.add({(number, context.partitionId()): pickle.dumps(notes)})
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


class SparkRunner:
    """Saves under OUTPUT. Without `files` it saves in Spark's cache, until `release`."""

    task_items = 1 << 25  # about 1 GB of Python memory

    def __init__(self, spark: SparkSession, files: Files | None = None) -> None:
        self.spark, self._files = spark, files
        self.notes = spark.sparkContext.accumulator({}, _Notes())
        self._cached: dict[str, DataFrame] = {}

    @property
    def parallelism(self) -> int:
        return self.spark.sparkContext.defaultParallelism

    @property
    def files(self) -> Files:
        assert self._files, "this runner has no OUTPUT"
        return self._files

    def transactions(self, frame: DataFrame) -> SparkFlow:
        """Record batches of `items`, and of `weight`, `time`, `key` and `problem` if present."""
        columns = [name for name in frame.columns if name in _COLUMNS]
        return SparkFlow(self, frame.select(*columns), raw=True)

    def load(self, saved: Sequence[Saved], *, bodies: bool = True) -> SparkFlow:
        if not saved:
            return SparkFlow(self, None)
        if saved[0].name in self._cached:
            (frame,) = (self._cached[each.name] for each in saved)
        else:
            # Spark takes every path as a glob.
            urls = [re.sub(r"[\\\[\]{}*?]", r"\\\g<0>", self.files.url(s.name)) for s in saved]
            frame = self.spark.read.schema(_PARCELS).parquet(*urls)
        return SparkFlow(self, frame if bodies else frame.drop("body"))

    def save(self, flow: SparkFlow, kind: str) -> tuple[Saved, list[Any]]:
        flow, name = flow.fused(), piece_name(kind)
        with flow.running() as notes:
            if self._files:
                flow.dataframe().write.options(**_PARQUET).parquet(self.files.url(name))
            else:
                self._cached[name] = flow.dataframe().persist()
                self._cached[name].count()
        return Saved(name=name, bytes=size(self._files, name) if self._files else 0), notes

    def put(self, value: Any, kind: str) -> Saved:
        name, data = piece_name(kind), pack(value) or b""
        self.files.write(name, data)
        return Saved(name=name, bytes=len(data))

    def get(self, saved: Saved) -> Any:
        return read_value(self.files, saved)

    def release(self) -> None:
        while self._cached:
            self._cached.popitem()[1].unpersist()

    def write_itemsets(self, answer: Answer, name: str) -> int:
        """Write a snapshot into a folder of OUTPUT, and give its number of rows."""
        flow, frame = _itemsets(answer)
        with flow.running() as notes:
            frame.write.parquet(self.files.url(name))
        return answer.size(notes)

    def cache_itemsets(self, answer: Answer) -> DataFrame:
        """Search now, and keep the result in Spark's cache."""
        flow, frame = _itemsets(answer)
        try:
            with flow.running() as notes:
                frame.persist().count()
            answer.size(notes)
        except BaseException:
            frame.unpersist()
            raise
        return frame


def _itemsets(answer: Answer) -> tuple[SparkFlow, DataFrame]:
    schema, batches = from_arrow_schema(answer.schema), answer.batches()
    assert isinstance(batches, SparkFlow)
    flow = batches.fused(schema)
    return flow, flow.dataframe(schema)
