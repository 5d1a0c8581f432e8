"""Listing files through Spark, whose `binaryFile` format reads nothing but the folder."""

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from mfi_core.errors import MfiError
from mfi_core.settings import InputSettings
from mfi_core.spark.inputs.locations import hadoop_pattern, is_hidden, local_files, name_of, shown
from mfi_core.spark.inputs.sql import first_sentence
from mfi_core.store.carry import InputFile

LISTING_SCHEMA = "path string, modificationTime timestamp, length long, content binary"


def listing_options(settings: InputSettings) -> dict[str, str]:
    """Spark's defaults would lose files or read them twice."""
    for_listing = ("fs.", "pathglobfilter")
    return {
        **{k: v for k, v in settings.option.items() if k.lower().startswith(for_listing)},
        # Without it subfolders are ignored, and a bracket in one name doubles the other files.
        "recursiveFileLookup": "true",
        # Without it a file a week older than the newest one is skipped.
        "maxFileAge": "36500d",
        # A batch that is replayed may name a bad file that has been removed since.
        "ignoreMissingFiles": "true",
    }


def described(listing: DataFrame) -> DataFrame:
    return listing.select("path", "length", F.unix_millis("modificationTime"))


def collected(described: DataFrame) -> list[InputFile]:
    return [InputFile(*row) for row in described.collect() if not is_hidden(name_of(row[0]))]


def list_files(spark: SparkSession, location: str, settings: InputSettings) -> list[InputFile]:
    """The files that `location` matches now."""
    files = local_files(location, settings)
    if files is not None:
        return files
    reader = spark.read.format("binaryFile").options(**listing_options(settings))
    try:
        return collected(described(reader.load(hadoop_pattern(location))))
    except (Py4JJavaError, PySparkException) as error:
        if "PATH_NOT_FOUND" in str(error):
            return []
        raise MfiError(f"cannot list {shown(location)}: {first_sentence(error)}") from None
