"""Reading a DataFrame all at once, and keeping a result."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from pyspark.sql import DataFrame

from mfi_core.algorithms.steps import store_window
from mfi_core.errors import MfiError
from mfi_core.flow.runner import Chunk, task_number
from mfi_core.history.blocks import Stored
from mfi_core.inputs import outcome
from mfi_core.inputs.preparing import Preparer
from mfi_core.inputs.transactions import Shaping
from mfi_core.settings import Settings
from mfi_core.spark import frames
from mfi_core.spark.file_system import SparkFileSystem
from mfi_core.spark.flows import task_errors
from mfi_core.spark.runner import CacheRunner
from mfi_core.store.state import InputState


@contextmanager
def runner_for(df: DataFrame) -> Iterator[CacheRunner]:
    if df.isStreaming:
        raise MfiError("this takes a batch DataFrame; for a stream use `mfi_core.spark.start`")
    runner = CacheRunner(df.sparkSession)
    try:
        yield runner
    finally:
        runner.release()


def store_frame(runner: CacheRunner, df: DataFrame, settings: Settings) -> Stored:
    shaping = Shaping(settings, Preparer(settings, SparkFileSystem(runner.spark, settings)))
    tables = frames.tables(df, "the DataFrame", settings)
    tables = tables.map(_in_order) if settings.by else tables
    rows = shaping.transactions(runner, tables, frames.items_in(df), None)
    stored = store_window(runner, settings, rows)
    outcome.check(stored.results, settings, InputState(), {}, "pass bad_rows='skip'")
    return stored


def _in_order(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    """Partitions stand in for files, so that a key's first row is the DataFrame's first."""
    for chunk in chunks:
        chunk.body.origin = task_number.get()
        yield chunk


def computed(
    runner: CacheRunner, frame: DataFrame, check: Callable[[int], object] = int
) -> DataFrame:
    """Keep a result now, while the runner still holds its input. `check` gets its length."""
    frame = runner.keep(frame)
    try:
        with task_errors():
            check(frame.count())
        return frame
    except BaseException:
        runner.let_go(frame)
        raise
