"""Naming a Spark and a Java that cannot work together.

Vendors patch Spark for newer Javas, so a pair is blamed only once something has failed on it.
"""

import os
import re
import shutil
import subprocess
from contextlib import suppress
from typing import Any

import pyspark
from pyspark.sql import SparkSession

from mfi_core.errors import MfiError

# From each release of Spark on, the long-term Javas that its documentation names.
_JAVAS = {(0, 0): (8, 11, 17), (4, 0): (17, 21), (4, 2): (17, 21, 25)}


def program() -> str | None:
    """The `java` that Spark's launcher would start."""
    home = os.environ.get("JAVA_HOME")
    return shutil.which("java", path=f"{home}/bin" if home else None)


def mismatch(spark: str, java: str) -> str | None:
    """What is wrong with these two versions, and the cure."""
    release = tuple(map(int, re.findall(r"\d+", spark)[:2]))
    *older, newest = javas = _JAVAS[max(first for first in _JAVAS if first <= release)]
    major = int(re.findall(r"\d+", java.removeprefix("1."))[0])
    if javas[0] <= major <= newest:
        return None
    return (
        f"Spark {spark} runs on Java {', '.join(map(str, older))} or {newest}, and this is Java "
        f"{major}; install Java {newest} and set JAVA_HOME to its folder"
    )


def mismatch_at_launch(jvm: Any) -> str | None:
    """For a Spark that did not start. `jvm` is None if not even that did."""
    if jvm:
        return mismatch(pyspark.__version__, jvm.System.getProperty("java.version"))
    said = subprocess.run([program() or "java", "-version"], capture_output=True, text=True).stderr
    version = re.search(r'version "(\d[^"]*)', said)
    return mismatch(pyspark.__version__, version[1]) if version else None


def check_arrow(spark: SparkSession) -> None:
    """On too new a Java, Spark may start well and fail only when it passes rows to Python."""
    jvm = vars(spark).get("_jvm")  # Spark Connect has none
    if jvm and (problem := mismatch(spark.version, jvm.System.getProperty("java.version"))):
        from py4j.protocol import Py4JJavaError

        try:
            with suppress(TypeError):  # a vendor has moved the class
                allocator = jvm.org.apache.arrow.memory.RootAllocator()
                buffer = allocator.buffer(8)
                buffer.nioBuffer(0, 8)
                buffer.close()
        except (Py4JJavaError, pyspark.errors.PySparkException):
            raise MfiError(problem) from None
