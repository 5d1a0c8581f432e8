"""From files, Kafka or a DataFrame to transactions.

A source cuts its input into windows. A window reads it as tables, and shapes their rows.
Importing this package, and the checks before a run, load nothing of Spark.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

from mfi_core.settings import Settings
from mfi_core.spark.inputs.checks import check_input
from mfi_core.spark.inputs.locations import is_files, is_kafka

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

    from mfi_core.spark.inputs.sources import Source
    from mfi_core.spark.inputs.windows import InputWindow

__all__ = [
    "InputWindow",
    "Source",
    "check_input",
    "frame_source",
    "open_source",
    "shape",
    "spark_conf",
]


def __getattr__(name: str) -> object:
    if name not in ("InputWindow", "Source"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.sources"), name)


def spark_conf(location: str, settings: Settings) -> dict[str, str]:
    """The session properties under which input reads the same on any machine and any Spark."""
    conf = {
        "spark.sql.session.timeZone": settings.time_zone,
        # A failed cast in the user's SQL gives null, where it would fail on every replay.
        "spark.sql.ansi.enabled": "false",
        "spark.sql.legacy.timeParserPolicy": "CORRECTED",
        "spark.sql.legacy.javaCharsets": "true",
        "spark.sql.legacy.codingErrorAction": "true",
        "spark.sql.legacy.parquet.nanosAsLong": "true",
        # Without it a column of times of day, even an unused one, makes Parquet unreadable.
        "spark.sql.timeType.enabled": "true",
        # By default Spark lists each file of a window in a task of its own.
        "spark.sql.sources.parallelPartitionDiscovery.parallelism": "16",
        # The JVM never compiles a longer method, and a wide table's checks make one.
        "spark.sql.codegen.hugeMethodLimit": "8000",
        "spark.python.sql.dataFrameDebugging.enabled": "false",
    }
    if is_kafka(location, settings):
        from mfi_core.spark.inputs.kafka import connector_conf

        conf |= connector_conf(settings.conf)
    return conf


def open_source(
    spark: SparkSession, location: str, settings: Settings, resuming: bool = False
) -> Source:
    """The source that INPUT names. A job that is `resuming` may find no file there."""
    from mfi_core.spark.inputs.files import FileSource
    from mfi_core.spark.inputs.kafka import KafkaSource
    from mfi_core.spark.inputs.sources import FormatSource

    if is_kafka(location, settings):
        return KafkaSource(spark, location, settings)
    if is_files(location, settings):
        return FileSource(spark, location, settings, resuming)
    return FormatSource(spark, location, settings)


def frame_source(stream: DataFrame, settings: Settings) -> Source:
    """A streaming DataFrame as a source: each micro-batch is a window."""
    from mfi_core.spark.inputs.sources import FrameSource

    return FrameSource(stream, settings)


def shape(frame: DataFrame, settings: Settings) -> DataFrame:
    """The transactions of a batch DataFrame. Its end closes every session."""
    return frame_source(frame, settings).sample().all_transactions()
