"""A real Spark Connect server on loopback, which refuses `persist`, and a client with no JVM."""

import multiprocessing
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

HERE = Path(__file__).parent


@contextmanager
def connect_server(folder, conf):
    """Gives its address. It is the one that pip's PySpark holds, behind `Serverless.java`."""
    # A home without pyspark.zip, which each Python worker would compile anew. On a busy machine
    # that takes more than the ten seconds that Spark gives a worker to start.
    (home := folder / "home").mkdir()
    for name in "bin", "jars":
        (home / name).symlink_to(Path(find_spec("pyspark").origin).with_name(name))
    javac = ["javac", "-proc:none", "-cp", f"{home}/jars/*", "-d", folder / "classes"]
    subprocess.run([*javac, HERE / "Serverless.java"], check=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    properties = {
        "spark.master": "local[2]",
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": port,
        "spark.connect.grpc.interceptor.classes": "Serverless",
        "spark.driver.extraClassPath": folder / "classes",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.log.level": "WARN",
        **conf,
    }
    command = [home / "bin/spark-submit"]
    command += [word for key, value in properties.items() for word in ("--conf", f"{key}={value}")]
    command += ["--class", "org.apache.spark.sql.connect.service.SparkConnectServer"]
    environment = os.environ | {
        "SPARK_HOME": str(home),
        "SPARK_SCALA_VERSION": "2.13",
        "SPARK_LOCAL_IP": "127.0.0.1",
        "PYSPARK_PYTHON": sys.executable,
        "PYTHONPATH": str(HERE.parents[1]),
    }
    with (folder / "server.log").open("w") as log:
        options = {"cwd": folder, "stdout": log, "stderr": log, "start_new_session": True}
        server = subprocess.Popen([*command, "spark-internal"], env=environment, **options)
    try:
        while not _listens(port):
            assert server.poll() is None, (folder / "server.log").read_text()
            time.sleep(0.2)
        yield f"sc://127.0.0.1:{port}"
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def client_process():
    """A pool of one process, whose PySpark is as in the package `pyspark-client`."""
    return multiprocessing.get_context("spawn").Pool(1, _without_jvm)


def _without_jvm():
    assert "pyspark" not in sys.modules
    sys.modules.update({"py4j": None, "pyspark.core": None})  # importing these now fails
    os.environ["PATH"] = os.environ["JAVA_HOME"] = os.devnull
