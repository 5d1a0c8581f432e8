"""The Spark session of the command line: quiet, on loopback, and set up for many small jobs."""

import os
import re
import shlex
import sys
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from mfi_core.errors import MfiError
from mfi_core.machine import cores, memory

try:
    from py4j.java_gateway import JavaGateway
    from py4j.protocol import Py4JJavaError
    from pyspark import SparkConf, SparkContext
    from pyspark.errors import PySparkException, PySparkRuntimeError
    from pyspark.find_spark_home import _find_spark_home
    from pyspark.java_gateway import launch_gateway
    from pyspark.sql import SparkSession
except ImportError as error:
    raise MfiError(
        f"this needs the whole of PySpark, which is not installed ({error}); run it with your "
        "platform's spark-submit, or in an environment with `pip install pyspark`"
    ) from error

from mfi_core.spark import java

_SUBMIT_ARGUMENTS = "PYSPARK_SUBMIT_ARGS"
_DEFAULTS = {
    "spark.app.name": "mfi",
    "spark.ui.showConsoleProgress": "false",
    # The engine sizes its own partitions. Adaptive execution would merge the small, CPU-heavy
    # ones, and it runs each stage as a job of its own.
    "spark.sql.adaptive.enabled": "false",
    # An idle job would list its input a hundred times a second.
    "spark.sql.streaming.pollingDelay": "500ms",
    "spark.sql.streaming.minBatchesToRetain": "4",
    "spark.sql.streaming.fileSource.log.cleanupDelay": "0",
    # For the large Parquet files behind a URL, which Spark reads for us.
    "spark.sql.legacy.parquet.nanosAsLong": "true",
    "spark.sql.timeType.enabled": "true",
    # By default Spark lists each file of a window in a task of its own.
    "spark.sql.sources.parallelPartitionDiscovery.parallelism": "16",
    "spark.python.sql.dataFrameDebugging.enabled": "false",
    # Spark keeps the latest thousand of each for its web UI, even when that is off.
    "spark.ui.retainedJobs": "50",
    "spark.ui.retainedStages": "50",
    "spark.ui.retainedTasks": "2000",
    "spark.sql.ui.retainedExecutions": "20",
}
_LOCAL_DEFAULTS = {
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.host": "127.0.0.1",
    "spark.ui.enabled": "false",
    # The default writer runs `readlink` at each local rename, which doubles a batch's cost. This
    # one leaves it to our lock to keep a second writer out.
    "spark.sql.streaming.checkpointFileManagerClass": (
        "org.apache.spark.sql.execution.streaming.checkpointing.FileSystemBasedCheckpointFileManager"
    ),
    "spark.mfi.spill": "true",  # see flow/spill.py
    # Ten times the JVM's thresholds: its slow, optimising compiler then leaves Spark's planner
    # alone at the start, and still takes the hot loops.
    "spark.driver.defaultJavaOptions": (
        "-XX:Tier4InvocationThreshold=50000 -XX:Tier4MinInvocationThreshold=6000 "
        "-XX:Tier4CompileThreshold=150000 -XX:Tier4BackEdgeThreshold=400000 "
        f"-XX:ActiveProcessorCount={cores()}"  # the star of local[*]
    ),
    "spark.sql.shuffle.partitions": str(2 * cores()),
}


def session(
    master: str | None = None, conf: Mapping[str, str] | None = None, *, verbose: bool = False
) -> SparkSession:
    """The running session, untouched, or else a new one.

    `conf` comes first, then what `spark-submit` was given, then our defaults.
    """
    running = running_session()
    given = {**(conf or {}), **({"spark.master": master} if master else {})}
    if not isinstance(running, SparkSession) and (running or _is_remote(given)):
        raise MfiError(
            "this needs classic Spark, not Spark Connect; leave out SPARK_REMOTE, spark.remote and "
            "an sc:// master, or call mfi_core.spark.start or mine (see docs/connect.md)"
        )
    if running:
        return running
    # The job passes rows as Arrow data, and never as pandas frames.
    warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")
    submitted = "PYSPARK_GATEWAY_PORT" in os.environ
    if submitted:
        SparkContext._ensure_initialized()
    properties = SparkConf().setAll(list(given.items())).setIfMissing("spark.master", "local[*]")
    local = str(properties.get("spark.master")).startswith("local")
    for key, value in {**_DEFAULTS, **(_LOCAL_DEFAULTS if local else {})}.items():
        properties.setIfMissing(key, value)
    if not verbose:
        properties.setIfMissing("spark.log.level", "ERROR" if submitted else "OFF")
    if local:
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
        os.environ.setdefault("SPARK_DRIVER_MEMORY", _local_heap())
    if local or not submitted:
        python = properties.get("spark.pyspark.python") or os.environ.get("PYSPARK_PYTHON")
        os.environ["PYSPARK_PYTHON"] = python or sys.executable
    if not SparkContext._gateway:
        SparkContext._ensure_initialized(gateway=_launch(properties, verbose))
    try:
        spark = SparkSession.builder.config(conf=properties).getOrCreate()
    except (Py4JJavaError, PySparkException) as error:
        raise _not_started(str(getattr(error, "java_exception", error))) from None
    return spark


def running_session() -> SparkSession | None:
    """The session of this process, whichever thread started it."""
    return SparkSession.getActiveSession() or SparkSession._instantiatedSession


def _is_remote(given: Mapping[str, str]) -> bool:
    asked = os.environ.get("SPARK_REMOTE") or given.get("spark.remote")
    return bool(asked) or given.get("spark.master", "").startswith("sc://")


def _local_heap() -> str:
    """In local mode the executor shares the driver's heap, and Spark's 1 GB is little for both."""
    megabytes = memory() >> 20
    wanted = min(max(megabytes // 4, 1024), 4096, megabytes // 2)  # Python needs the other half
    return f"{max(wanted, 512)}m"  # Spark does not start with less


def _launch(properties: SparkConf, verbose: bool) -> JavaGateway:
    """Start the JVM. Its launcher prints whatever the log level, so its output is set aside."""
    if not java.program():
        place = "in JAVA_HOME" if os.environ.get("JAVA_HOME") else "on PATH"
        raise MfiError(f"Spark needs Java, and none was found {place}; {java.CURE}")
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        target = sys.__stderr__ if verbose else log
        # A signal to our process group is ours to handle. The JVM ends when this process does.
        options = {"stdout": target, "stderr": target, "process_group": 0}
        try:
            with _in_private_file(properties):
                return launch_gateway(None, options)
        except PySparkRuntimeError:
            log.seek(0)
            said = re.findall(r"^(?!WARNING|Picked up)\S.*", log.read(), re.MULTILINE)
            causes = [line for line in said if "Exception" in line] + said
            raise _not_started(causes[0] if causes else "see its log above") from None


@contextmanager
def _in_private_file(properties: SparkConf) -> Iterator[None]:
    """PySpark would put them on the JVM's command line, which every user of the machine can read.

    Spark reads one such file, so ours starts with the one that it would have read.
    """

    def escaped(text: str) -> str:
        return "".join(f"\\u{unit}" for unit in re.findall("....", text.encode("utf-16-be").hex()))

    given = os.environ.get(_SUBMIT_ARGUMENTS, "pyspark-shell")
    *arguments, program = shlex.split(given.replace("--properties-file=", "--properties-file "))
    usual = Path(
        os.environ.get("SPARK_CONF_DIR", f"{_find_spark_home()}/conf"), "spark-defaults.conf"
    )
    if "--properties-file" in arguments:
        usual = Path(arguments[arguments.index("--properties-file") + 1])
    lines = "".join(f"\n{escaped(key)}={escaped(value)}" for key, value in properties.getAll())
    with tempfile.NamedTemporaryFile(suffix=".properties") as file:
        file.write((usual.read_bytes() if usual.is_file() else b"") + f"\n{lines}".encode())
        file.flush()
        os.environ[_SUBMIT_ARGUMENTS] = shlex.join(
            [*arguments, "--properties-file", file.name, program]
        )
        try:
            yield
        finally:
            os.environ[_SUBMIT_ARGUMENTS] = given


def _not_started(cause: str) -> MfiError:
    usual = "Check --master and --conf; --verbose shows Spark's log"
    cure = java.mismatch_at_launch() or usual
    return MfiError(f"Spark did not start: {cause.splitlines()[0]}\n{cure}")
