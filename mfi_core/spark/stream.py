"""The query over a source with offsets. It makes Spark's at-least-once batches exactly once."""

import os
import re
import threading
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException, StreamingQueryException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.streaming import StreamingQuery

from mfi_core.errors import MfiError
from mfi_core.inputs.preparing import Preparer
from mfi_core.inputs.rewritten_sql import with_rewritten_sql
from mfi_core.job.progress import Progress
from mfi_core.settings import Settings
from mfi_core.settings.base import seconds
from mfi_core.spark.file_system import SparkFileSystem
from mfi_core.spark.frames import first_sentence
from mfi_core.spark.hadoop import open_files
from mfi_core.spark.jobs import spark_job
from mfi_core.spark.sources import FrameSource
from mfi_core.store.layout import CHECKPOINT
from mfi_core.store.writer import Store, open_store

_queries: WeakValueDictionary[str, "JobQuery"] = WeakValueDictionary()
# The classes that read Spark's checkpoint, as the stack trace of a failure names them.
_CHECKPOINT_READERS = re.compile(
    r"(MetadataLog|StreamLog|OffsetSeqLog|CommitLog|StreamMetadata)\$?\.(get|read|deserialize|verify)"
    r"|\.populateStartOffsets|STREAMING_CHECKPOINT|MISSING_METADATA_FILE"
)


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
    source = FrameSource(stream, checked)
    files = open_files(spark, os.fspath(output))
    if (earlier := _queries.get(files.url(""))) and not earlier.isActive:
        earlier.join()
    with ExitStack() as stack:
        store = stack.enter_context(
            open_store(files, checked, partial(with_rewritten_sql, checked))
        )
        running = Stream(spark, source, store, checked, Progress())
        _queries[files.url("")] = query = JobQuery(running, stack.pop_all())
    return query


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
        if manifest.state.windows and manifest.files.tail:
            raise MfiError("OUTPUT was built from files, and this INPUT is not; use a new OUTPUT")
        if manifest.query and settings.new_checkpoint:
            raise MfiError(
                "--new-checkpoint would count this input twice, because only the checkpoint knows "
                "how far it was read; restore OUTPUT from a backup, or use a new one"
            )
        # Without that entry Spark would cut the last batch anew, and we would skip it unseen.
        if manifest.query and not store.files.list(f"{CHECKPOINT}/offsets/{manifest.batches - 1}"):
            raise self._misfit("is lost, or is older or newer than the state")
        if manifest.query and store.files.list(f"{CHECKPOINT}/commits/{manifest.batches}"):
            raise self._misfit("is newer than the state")
        source.check(store, None, read=False)
        batches = source.stream.writeStream.foreachBatch(self._on_batch)
        if not settings.follow:
            batches = batches.trigger(availableNow=True)
        elif settings.trigger:
            batches = batches.trigger(processingTime=f"{seconds(settings.trigger)} seconds")
        self._job.resume()
        with self._busy:
            try:
                self.query = batches.start(checkpointLocation=store.files.url(CHECKPOINT))
            except (Py4JJavaError, PySparkException) as error:
                self._check_readable(error)
                raise
            self._stopping = manifest.query not in (None, str(self.query.id))
        if self._stopping:
            self.query.stop()
            raise self._misfit("belongs to another job")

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
                self._check_readable(error)
                self._check_source()
                raise
        except MfiError:
            self.stop()
            raise
        finally:
            # A window can outlive the JVM, and nothing may be cleaned up until it has committed.
            self._halt()
        if isinstance(self._failure, Py4JJavaError | PySparkException):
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
            try:
                self._take(batch, number)
            except Halted:
                raise
            except Exception as error:
                self._failure = error
                raise

    def _take(self, batch: DataFrame, number: int) -> None:
        manifest, query = self._store.manifest, str(self.query.id)
        if self._stopping:
            raise Halted
        self._store.check()
        if number > manifest.batches:
            raise self._misfit("is newer than the state")
        if number < manifest.batches:
            # Committed by us, but the run ended before Spark noted it. Operators that keep a
            # state, such as dropDuplicates, must still see every row.
            batch.write.format("noop").mode("overwrite").save()
            return

        def position(_results: object) -> dict[str, Any]:
            self._check_source(read=True)
            return {"query": query, "batches": number + 1}

        self._check_source()
        self._job.take(self._source.window(batch), self._preparer, position)

    def _check_source(self, read: bool = False) -> None:
        if notice := self._source.check(self._store, self.query, read):
            self._progress.notice(notice)

    def _check_readable(self, error: Exception) -> None:
        trace = f"{error} {getattr(error, '_stackTrace', '')} {getattr(error, 'stackTrace', '')}"
        if self._store.manifest.query and _CHECKPOINT_READERS.search(trace):
            raise self._misfit(f"is corrupt or incomplete ({first_sentence(error)})") from None

    def _misfit(self, fault: str) -> MfiError:
        return MfiError(
            f"the checkpoint {self._store.files.location}/{CHECKPOINT} {fault}; "
            "restore all of OUTPUT from one backup, or use a new OUTPUT"
        )


class JobQuery(StreamingQuery):
    """A query that, however it ends, takes its last snapshot and unlocks OUTPUT."""

    def __init__(self, stream: Stream, held: ExitStack) -> None:
        super().__init__(stream.query._jsq)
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
            super().processAllAvailable()
        if not self.isActive:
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

    def _close(self, held: ExitStack) -> None:
        try:
            with held:
                self._stream.finish()
        except Exception as error:
            self._error = error
