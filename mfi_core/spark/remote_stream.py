"""The query over Spark Connect. The job runs in the server's Python process for `foreachBatch`.

That process lives as long as the query, which can outlive its client, so it holds the lock. The
client never opens OUTPUT, and need not see it.
"""

import json
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

from pyspark.errors import PySparkException
from pyspark.sql import DataFrame

from mfi_core.flow.saved import Files
from mfi_core.inputs.preparing import Preparer
from mfi_core.inputs.rewritten_sql import with_rewritten_sql
from mfi_core.job.commits import Job
from mfi_core.job.progress import Progress
from mfi_core.settings import Settings
from mfi_core.spark.delta import refuse_changed
from mfi_core.spark.file_system import SparkFileSystem
from mfi_core.spark.flows import errors_as_text, task_errors
from mfi_core.spark.jobs import spark_job
from mfi_core.spark.micro_batches import (
    batches_to,
    check_checkpoint,
    check_readable,
    misfit,
    take_once,
)
from mfi_core.spark.sources import FrameSource
from mfi_core.store.files import Locked
from mfi_core.store.layout import CHECKPOINT, LOCK
from mfi_core.store.writer import open_store

_CLOSING = f"{CHECKPOINT}/closing"  # the checkpoint of the query that closes a run
_UNLOCK_SECONDS = 30


class RemoteStream:
    """The client's side. It has the methods of `Stream`."""

    def __init__(self, stream: DataFrame, files: Files, settings: Settings) -> None:
        self._spark, self._files, self._settings = stream.sparkSession, files, settings
        preparer = Preparer(settings, SparkFileSystem(self._spark, settings))
        callback = _MadeOnServer(_Taker, files, settings, preparer)
        with self._our_errors():
            self.query = batches_to(callback, stream, files, settings).start()

    def stop(self) -> None:
        """The server gives up the window at hand, and offers it again to the next run."""
        self.query.stop()

    def finish(self) -> None:
        """Wait for the query to end, then close the run. Raises what made it fail.

        No callback knows that it is the last, so closing takes a query of one micro-batch.
        """
        with self._our_errors():
            while not self.query.awaitTermination(5):
                pass
            tick = self._spark.readStream.format("rate-micro-batch").load(rowsPerBatch=1)
            callback: Any = _MadeOnServer(_Closer, self._files, self._settings)
            closing = tick.writeStream.foreachBatch(callback).trigger(availableNow=True)
            closing.start(checkpointLocation=self._files.url(_CLOSING)).awaitTermination()

    @contextmanager
    def _our_errors(self) -> Iterator[None]:
        try:
            with task_errors():
                yield
        except PySparkException as error:
            refuse_changed(str(error), "the DataFrame", self._settings)
            check_readable(self._files, error)
            raise


class _MadeOnServer:
    """Unpickles as `kind(*arguments)`. The server does that before it starts the query, so a
    refusal comes out of `start`, and the checkpoint is touched only under the lock."""

    def __init__(self, kind: type, *arguments: Any) -> None:
        self._recipe = kind, arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return self._recipe


class _Callback:
    """Holds the store until it fails, or the server ends its process."""

    def __init__(self, files: Files, settings: Settings) -> None:
        self._settings, self._held = settings, ExitStack()
        self._job: Job | None = None
        with self._reporting():
            opened = open_store(files, settings, partial(with_rewritten_sql, settings))
            self._store = self._held.enter_context(opened)
            check_checkpoint(self._store, settings)
            self._store.begin()

    def _resumed(self, batch: DataFrame) -> Job:
        """The micro-batches have a session of their own, and frames of two sessions do not mix."""
        if self._job is None:
            self._job = spark_job(batch.sparkSession, self._store, self._settings, Progress())
            self._job.resume()
        return self._job

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        """OUTPUT is unlocked before the client hears of an error."""
        with errors_as_text(), ExitStack() as on_error:
            on_error.push(self._held)
            yield
            on_error.pop_all()


class _Taker(_Callback):
    def __init__(self, files: Files, settings: Settings, preparer: Preparer) -> None:
        super().__init__(files, settings)
        self._preparer = preparer
        with self._reporting():
            if (query := self._store.manifest.query) and query != _query_id(files):
                raise misfit(files, "belongs to another job")

    def __call__(self, batch: DataFrame, number: int) -> None:
        with self._reporting():
            job, source = self._resumed(batch), FrameSource(batch, self._settings)
            query = self._store.manifest.query or _query_id(self._store.files)
            take_once(job, source, self._preparer, batch, number, query)


class _Closer(_Callback):
    def __init__(self, files: Files, settings: Settings) -> None:
        # The server ends the process of the run's own query a moment after that query.
        for _ in range(10 * _UNLOCK_SECONDS):
            with errors_as_text(), suppress(Locked), files.lock(LOCK):
                break
            time.sleep(0.1)
        super().__init__(files, settings)
        files.delete(_CLOSING)

    def __call__(self, batch: DataFrame, _number: int) -> None:
        with errors_as_text(), self._held:
            self._resumed(batch).finish()


def _query_id(files: Files) -> str:
    """Nothing else tells a callback on the server which query it serves."""
    try:
        return str(json.loads(files.read(f"{CHECKPOINT}/metadata"))["id"])
    except FileNotFoundError, ValueError, KeyError, TypeError:
        raise misfit(files, "is corrupt or incomplete (its metadata cannot be read)") from None
