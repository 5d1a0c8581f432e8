"""Makes Spark's at-least-once micro-batches exactly once, wherever its callback runs."""

import re
from collections.abc import Callable
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql.streaming import DataStreamWriter

from mfi_core.errors import MfiError
from mfi_core.flow.saved import Files
from mfi_core.inputs.preparing import Preparer
from mfi_core.job.commits import Job
from mfi_core.settings import Settings
from mfi_core.settings.base import seconds
from mfi_core.spark.frames import first_sentence
from mfi_core.spark.sources import FrameSource
from mfi_core.store.layout import CHECKPOINT
from mfi_core.store.writer import Store

# The classes that read Spark's checkpoint, as the stack trace of a failure names them.
_CHECKPOINT_READERS = re.compile(
    r"(MetadataLog|StreamLog|OffsetSeqLog|CommitLog|StreamMetadata)\$?\.(get|read|deserialize|verify)"
    r"|\.populateStartOffsets|STREAMING_CHECKPOINT|MISSING_METADATA_FILE"
)


def batches_to(
    callback: Any, stream: DataFrame, files: Files, settings: Settings
) -> DataStreamWriter:
    """The query, ready to start."""
    batches = stream.writeStream.foreachBatch(callback)
    if not settings.follow:
        batches = batches.trigger(availableNow=True)
    elif settings.trigger:
        batches = batches.trigger(processingTime=f"{seconds(settings.trigger)} seconds")
    return batches.option("checkpointLocation", files.url(CHECKPOINT))


def take_once(
    job: Job,
    source: FrameSource,
    preparer: Preparer,
    batch: DataFrame,
    number: int,
    query: str,
    check_source: Callable[[bool], None] = lambda read: None,
) -> None:
    """`query` is the id of the query. `check_source` is called before and after reading."""
    store = job.store
    store.check()
    if number > store.manifest.batches:
        raise misfit(store.files, "is newer than the state")
    if number < store.manifest.batches:
        # Committed by us, but the run ended before Spark noted it. Operators that keep a
        # state, such as dropDuplicates, must still see every row.
        batch.write.format("noop").mode("overwrite").save()
        return

    def position(_results: object) -> dict[str, Any]:
        check_source(True)
        return {"query": query, "batches": number + 1}

    check_source(False)
    job.take(source.window(batch), preparer, position)


def check_checkpoint(store: Store, settings: Settings) -> None:
    """Refuse to start a query that would skip input, or count it twice."""
    manifest, files = store.manifest, store.files
    if manifest.state.windows and manifest.files.tail:
        raise MfiError("OUTPUT was built from files, and this INPUT is not; use a new OUTPUT")
    if manifest.query and settings.new_checkpoint:
        raise MfiError(
            "--new-checkpoint would count this input twice, because only the checkpoint knows "
            "how far it was read; restore OUTPUT from a backup, or use a new one"
        )
    # Without that entry Spark would cut the last batch anew, and we would skip it unseen.
    if manifest.query and not files.list(f"{CHECKPOINT}/offsets/{manifest.batches - 1}"):
        raise misfit(files, "is lost, or is older or newer than the state")
    if manifest.query and files.list(f"{CHECKPOINT}/commits/{manifest.batches}"):
        raise misfit(files, "is newer than the state")


def check_readable(files: Files, error: Exception) -> None:
    """Raise our own error if the query failed while it read its checkpoint."""
    trace = f"{error} {getattr(error, '_stackTrace', '')} {getattr(error, 'stackTrace', '')}"
    if _CHECKPOINT_READERS.search(trace):
        raise misfit(files, f"is corrupt or incomplete ({first_sentence(error)})") from None


def misfit(files: Files, fault: str) -> MfiError:
    return MfiError(
        f"the checkpoint {files.location}/{CHECKPOINT} {fault}; "
        "restore all of OUTPUT from one backup, or use a new OUTPUT"
    )
