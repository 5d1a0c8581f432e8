"""A DataFrame's rows as tables for the input stages."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from mfi_core.flow.runner import Chunk, task_number
from mfi_core.inputs.advice import excerpt
from mfi_core.inputs.typed_tables import table_of
from mfi_core.settings import InputSettings
from mfi_core.spark.flows import SparkFlow
from mfi_core.spark.jvm import Py4JJavaError, is_connect

_BYTES_PER_ITEM = 8
_UNKNOWN_SIZE = 1 << 50  # Spark's estimate is then the largest number it has
_SIZE = re.compile(r"sizeInBytes=([\d.E+]+) ([BKMGTPE])")  # the first is that of the whole plan


def tables(frame: DataFrame, subject: str, settings: InputSettings) -> SparkFlow:
    """Only the columns in use leave the JVM."""
    used = [F.col(f"`{name.replace('`', '``')}`") for name in frame.columns if settings.reads(name)]
    stage = partial(_tables, frame.columns, subject)
    return SparkFlow(frame.select(*used or [F.lit(0)]), raw=True).map(stage)


def _tables(names: Sequence[str], subject: str, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    subject += f", partition {task_number.get()}" if task_number.get() else ""
    done = 0
    for _, batch, _ in chunks:
        yield Chunk(0, table_of(batch, names, done, subject))
        done += len(batch)


def items_in(frame: DataFrame) -> int:
    """Roughly, by Spark's estimate of its bytes; 0 where it has none."""
    if is_connect(frame.sparkSession):
        explained: Any = frame._explain_string  # `explain` would print it
        told = _SIZE.search(explained(mode="cost"))
        size = int(float(told[1]) * 1024 ** "BKMGTPE".index(told[2])) if told else 0
    else:
        size = int(str(frame._jdf.queryExecution().optimizedPlan().stats().sizeInBytes()))
    return size // _BYTES_PER_ITEM if size < _UNKNOWN_SIZE else 0


def first_sentence(error: object) -> str:
    """Spark's message, without its error class, state and query plan."""
    if isinstance(error, Py4JJavaError):
        error = error.java_exception.getMessage()
    line = re.sub(r"^\[[\w.]+\] ", "", str(error).strip().partition("\n")[0])
    return excerpt(re.split(r" ?SQLSTATE|; line \d", line)[0].rstrip(".; "), 300)
