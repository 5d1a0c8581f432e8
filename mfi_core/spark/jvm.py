"""Whether a session has a JVM in this process. A client of Spark Connect has none, nor Py4J."""

from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession

from mfi_core.errors import MfiError

try:
    from py4j.protocol import Py4JError, Py4JJavaError
except ImportError:

    class Py4JError(Exception):  # type: ignore[no-redef]
        """Never raised."""

    Py4JJavaError = Py4JError

__all__ = ["SPARK_ERRORS", "Py4JError", "Py4JJavaError", "check_version", "is_connect"]

SPARK_ERRORS = (Py4JJavaError, PySparkException)


def is_connect(spark: SparkSession) -> bool:
    return ".connect." in type(spark).__module__


def check_version(spark: SparkSession) -> None:
    """By a method and not by a number, since vendors number their clients as they please."""
    if is_connect(spark) and not hasattr(DataFrame, "toArrow"):
        raise MfiError("Spark Connect needs PySpark 4; upgrade it, or use a classic session")
