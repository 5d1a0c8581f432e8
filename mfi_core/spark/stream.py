"""The query over a source with offsets, from its start to its last snapshot."""

import os
import threading
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any, cast
from weakref import WeakValueDictionary

from pyspark.errors import StreamingQueryException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.streaming import StreamingQuery

from mfi_core.errors import MfiError
from mfi_core.inputs.preparing import Preparer
from mfi_core.inputs.rewritten_sql import with_rewritten_sql
from mfi_core.job.progress import Progress
from mfi_core.settings import Settings
from mfi_core.spark.file_system import SparkFileSystem
from mfi_core.spark.hadoop import open_files
from mfi_core.spark.jobs import spark_job
from mfi_core.spark.jvm import SPARK_ERRORS, is_connect
from mfi_core.spark.micro_batches import (
    batches_to,
    check_checkpoint,
    check_readable,
    misfit,
    take_once,
)
from mfi_core.spark.remote_stream import RemoteStream
from mfi_core.spark.sources import FrameSource
from mfi_core.store.writer import Store, open_store

_queries: WeakValueDictionary[str, JobQuery] = WeakValueDictionary()


def start(stream: DataFrame, output: str | os.PathLike[str], **settings: Any) -> StreamingQuery:
    """Mine a streaming DataFrame into `output`, a micro-batch being a basic window.

    The settings are those of `mfi run`, with `_` for `-`. The query runs until it is stopped;
    with `follow=False` it takes what is there and ends. The session is used as it is.

        query = start(orders, "out", items="skus", min_support=0.01)
    """
    checked = Settings.of(**{"follow": True, **settings})
    if not stream.isStreaming:
        raise MfiError("start needs a streaming DataFrame; for this one use mfi_core.spark.mine")
    if checked.master or checked.conf:
        raise MfiError("start uses the DataFrame's session; set master and conf when you build it")
    spark = stream.sparkSession
    files = open_files(spark, os.fspath(output))
    if (earlier := _queries.get(files.url(""))) and earlier.is_closing():
        earlier.join()
    running: Stream | RemoteStream
    with ExitStack() as stack:
        if is_connect(spark):
            running = RemoteStream(stream, files, checked)
        else:
            store = stack.enter_context(
                open_store(files, checked, partial(with_rewritten_sql, checked))
            )
            running = Stream(spark, FrameSource(stream, checked), store, checked, Progress())
        # Classic Spark and Connect each have a class of queries, with no base in common.
        kind = type("JobQuery", (JobQuery, type(running.query)), {})
        _queries[files.url("")] = query = kind(running, stack.pop_all())
    return cast(StreamingQuery, query)


class Halted(Exception):
    """Fails a micro-batch that was left half done, so that Spark offers it again."""


class Stream:
    """A running query and the job behind it."""

    def __init__(
        self,
        spark: SparkSession,
        source: FrameSource,
        store: Store,
        settings: Settings,
        progress: Progress,
    ) -> None:
        self._source = source
        self._store, self._progress = store, progress
        self._job = spark_job(spark, store, settings, progress)
        self._preparer = Preparer(settings, SparkFileSystem(spark, settings))
        self._busy = threading.Lock()
        self._stopping = False
        self._failure: Exception | None = None

        manifest = store.manifest
        check_checkpoint(store, settings)
        source.check(store, None, read=False)
        batches = batches_to(self._on_batch, source.stream, store.files, settings)
        self._job.resume()
        with self._busy:
            try:
                self.query = batches.start()
            except SPARK_ERRORS as error:
                self._check_readable(error)
                raise
            self._stopping = manifest.query not in (None, str(self.query.id))
        if self._stopping:
            self.query.stop()
            raise misfit(store.files, "belongs to another job")

    def stop(self) -> None:
        """Let the window at hand commit, and take no other."""
        self._halt()
        self.query.stop()

    def finish(self) -> None:
        """Wait for the query to end, then close the run. Raises what made it fail."""
        try:
            while not self.query.awaitTermination(1):
                with self._busy:
                    self._store.watch()
        except StreamingQueryException as error:
            # Spark wraps the callback's exception in thirty lines, and loses its type.
            if self._failure is None and not self._stopping:
                self._check_source()
                self._check_readable(error)
                raise
        except MfiError:
            self.stop()
            raise
        finally:
            # A window can outlive the JVM, and nothing may be cleaned up until it has committed.
            self._halt()
        if isinstance(self._failure, SPARK_ERRORS):
            self._check_source()
        if self._failure:
            raise self._failure
        self._job.finish()

    def _halt(self) -> None:
        self._stopping = True
        with self._busy:
            pass

    def _on_batch(self, batch: DataFrame, number: int) -> None:
        with self._busy:
            if self._stopping:
                raise Halted
            try:
                query, check = str(self.query.id), self._check_source
                take_once(self._job, self._source, self._preparer, batch, number, query, check)
            except Exception as error:
                self._failure = error
                raise

    def _check_source(self, read: bool = False) -> None:
        if notice := self._source.check(self._store, self.query, read):
            self._progress.notice(notice)

    def _check_readable(self, error: Exception) -> None:
        if self._store.manifest.query:
            check_readable(self._store.files, error)


class JobQuery:
    """A mix-in: however the query ends, it takes its last snapshot and unlocks OUTPUT."""

    def __init__(self, stream: Stream | RemoteStream, held: ExitStack) -> None:
        vars(self).update(vars(stream.query))
        self._stream = stream
        self._error: Exception | None = None
        self._closer = threading.Thread(target=self._close, args=(held,), daemon=True)
        self._closer.start()

    def awaitTermination(self, timeout: int | None = None) -> bool | None:
        ended = self.join(timeout)
        if ended and self._error:
            raise self._error
        return None if timeout is None else ended

    def processAllAvailable(self) -> None:
        with suppress(StreamingQueryException):
            self._stream.query.processAllAvailable()
        if not self._stream.query.isActive:
            self.awaitTermination()

    def stop(self) -> None:
        was_running = self._closer.is_alive()
        self._stream.stop()
        if was_running:
            self.awaitTermination()

    def join(self, timeout: float | None = None) -> bool:
        """Wait until OUTPUT is unlocked, and say whether it is."""
        self._closer.join(timeout)
        return not self._closer.is_alive()

    def is_closing(self) -> bool:
        return self._closer.is_alive() and not self._stream.query.isActive

    def _close(self, held: ExitStack) -> None:
        try:
            with held:
                self._stream.finish()
        except Exception as error:
            self._error = error
