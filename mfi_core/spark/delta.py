"""What Delta Lake needs of a session and of its reader, and what its errors mean to the job."""

import re

from pyspark.sql import SparkSession

from mfi_core.errors import MfiError
from mfi_core.settings import Settings

SESSION = {
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
}
# Nearly all of the reader's other options make it pass over rows, or give some of them twice.
_SAFE_OPTION = re.compile(r"max(files|bytes)pertrigger|starting(version|timestamp)|d?fs\..+", re.I)
_MISSING = re.compile(
    r"Failed to find (the )?data source: delta|DELTA_CONFIGURE_SPARK_SESSION"
    r"|Cannot find catalog plugin class.*delta"
)
_CHANGES = {
    "DELTA_SOURCE_(TABLE_)?IGNORE_(CHANGES|DELETE)": (
        "rows of {} were updated, deleted or overwritten, and the job can follow only appends"
    ),
    "DIFFERENT_DELTA_TABLE_READ": (
        "{} is not the table that OUTPUT was built from, or it was dropped and made anew"
    ),
    "DELTA_SCHEMA_CHANGED|DELTA_STREAMING_INCOMPATIBLE_SCHEMA_CHANGE": (
        "the columns of {} were changed (if one was only added, it is enough to run again)"
    ),
    "Trying to load a non-existent version": "{} is an older copy of the table that was read",
    "DELTA_MISSING_FILES_UNEXPECTED|DELTA_LOG_FILE_NOT_FOUND|DELTA_TRUNCATED_TRANSACTION_LOG": (
        "the log of {} no longer reaches back to where the job stopped reading"
    ),
    r"(?s)FileNotFoundException: (?![^\n]*/_state/)[^\n]*\.parquet.*DeltaSource": (
        "a file of {} was removed, as by VACUUM, before the job had read it"
    ),
}


def has_delta(spark: SparkSession) -> bool:
    return SESSION["spark.sql.extensions"] in (spark.conf.get("spark.sql.extensions", "") or "")


def reader_options(spark: SparkSession, settings: Settings) -> dict[str, str]:
    """Options under which every row is read once. As with files, all that is new is one window."""
    for key in settings.option:
        if not _SAFE_OPTION.fullmatch(key):
            raise MfiError(
                f"--option {key} could make the counts differ from the table; leave it out. "
                "A Delta table takes maxFilesPerTrigger, maxBytesPerTrigger, startingVersion, "
                "startingTimestamp and fs.*"
            )
    for key in "spark.sql.files.ignoreMissingFiles", "spark.sql.files.ignoreCorruptFiles":
        if str(spark.conf.get(key)).lower() == "true":
            raise MfiError(f"{key} would leave out rows unnoticed; give --conf {key}=false")
    return {"maxFilesPerTrigger": str(settings.files_per_window or 2**31 - 1)} | settings.option


def if_missing(error: Exception, otherwise: str) -> str:
    """How to set up Delta Lake, if the error says that the session lacks it."""
    if not _MISSING.search(str(error)):
        return otherwise
    return (
        "Spark lacks Delta Lake; give the delta-spark jars for your Spark in --conf spark.jars or "
        "spark.jars.packages. With spark-submit, or jars that are installed, also give "
        + " ".join(f"--conf {key}={value}" for key, value in SESSION.items())
    )


def refuse_changed(failure: str, subject: str, settings: Settings) -> None:
    """Delta's own advice is to skip the change, which would leave the counts wrong."""
    for pattern, cause in _CHANGES.items():
        if re.search(pattern, failure):
            starts = [key for key in settings.option if key.lower().startswith("starting")]
            raise MfiError(
                f"{cause.format(subject)}; use a new OUTPUT, which reads the table as it is now"
                + "".join(f", and leave out --option {key}" for key in starts)
                + (", and give it a new --to-table" if settings.to_table else "")
            ) from None
