"""Whether a session has a JVM in this process. A client of Spark Connect has none, nor Py4J."""

from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

try:
    from py4j.protocol import Py4JError, Py4JJavaError
except ImportError:

    class Py4JError(Exception):  # type: ignore[no-redef]
        """Never raised."""

    Py4JJavaError = Py4JError

__all__ = ["SPARK_ERRORS", "Py4JError", "Py4JJavaError", "is_connect"]

SPARK_ERRORS = (Py4JJavaError, PySparkException)


def is_connect(spark: SparkSession) -> bool:
    return ".connect." in type(spark).__module__
