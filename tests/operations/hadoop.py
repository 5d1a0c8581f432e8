"""Hadoop's own mini cluster: HDFS and YARN in one JVM on loopback, driven through Py4J."""

import os
from contextlib import closing, contextmanager
from pathlib import Path

import psutil
import pyspark
from py4j.java_gateway import GatewayParameters, JavaGateway, launch_gateway
from py4j.protocol import Py4JJavaError

from tests import maven
from tests.operations.processes import family, kill

SPARK_HOME = Path(pyspark.__file__).parent
_JARS = (
    "org.apache.hadoop:hadoop-client-minicluster:3.5.0",
    # The mini cluster calls these, and does not declare them.
    "org.junit.jupiter:junit-jupiter-api:5.13.3",
    "org.mockito:mockito-core:4.11.0",
    "org.bouncycastle:bcpkix-jdk18on:1.82",
    "org.slf4j:slf4j-simple:1.7.36",
    "org.slf4j:log4j-over-slf4j:1.7.36",
)
_SITE = {
    "dfs.replication": "1",
    "yarn.minicluster.yarn.nodemanager.resource.memory-mb": "16384",
    "yarn.scheduler.capacity.root.queues": "default",
    "yarn.scheduler.capacity.root.default.capacity": "100",
    "yarn.scheduler.capacity.maximum-am-resource-percent": "1",
    "yarn.nodemanager.disk-health-checker.enable": "false",
    "yarn.minicluster.control-resource-monitoring": "true",  # kill what outgrows its container
    "yarn.nodemanager.vmem-check-enabled": "false",
    **{
        f"yarn.{daemon}.{key}": "127.0.0.1"
        for daemon in ("resourcemanager", "nodemanager")
        for key in ("hostname", "bind-host")
    },
}
_QUICK = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
# What the administrator of a cluster would set, and time enough for a busy machine.
_SPARK_DEFAULTS = f"""
spark.yarn.jars local:{SPARK_HOME}/jars/*
spark.executor.instances 1
spark.ui.enabled false
spark.yarn.appMasterEnv.SPARK_LOCAL_IP 127.0.0.1
spark.driver.extraJavaOptions {_QUICK}
spark.executor.extraJavaOptions {_QUICK}
spark.yarn.am.waitTime 900s
spark.network.timeout 900s
spark.python.authenticate.socketTimeout 900s
"""


@contextmanager
def mini_cluster(folder):
    with open(folder / "hadoop.log", "w") as log:
        port, token, process = launch_gateway(
            jarpath=str(next(SPARK_HOME.glob("jars/py4j-*.jar"))),
            classpath=os.pathsep.join(map(str, maven.classpath(*_JARS))),
            javaopts=[
                *_QUICK.split(),
                "--add-opens=java.base/java.lang=ALL-UNNAMED",
                "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
                # Without its native library, Hadoop runs `chmod` for each file of the archive.
                "-Djdk.lang.Process.launchMechanism=VFORK",
                f"-Djava.io.tmpdir={folder}",
                f"-Dtest.build.data={folder}/data",
            ],
            cwd=folder,
            die_on_exit=True,
            enable_auth=True,
            return_proc=True,
            redirect_stderr=log,
        )
        try:
            cluster = Cluster(folder, port, token, process.pid)
            cluster.start()
            yield cluster
        except Py4JJavaError as error:
            raise RuntimeError(
                str(error)
            ) from None  # its text is in the JVM, which is about to end
        finally:
            kill(family(psutil.Process(process.pid)))


class Cluster:
    def __init__(self, folder, port, token, pid):
        self.folder, self.process = folder, psutil.Process(pid)
        # Otherwise each object that outlives the JVM would call it to be freed, and log a trace.
        parameters = GatewayParameters(port=port, auth_token=token, enable_memory_management=False)
        self._jvm = JavaGateway(gateway_parameters=parameters).jvm
        self._hadoop = self._jvm.org.apache.hadoop
        # A client has the cluster's Spark and its configuration, and nothing of the checkout.
        self.environment = {
            "PATH": os.environ["PATH"],
            "SPARK_HOME": str(SPARK_HOME),
            "SPARK_LOCAL_IP": "127.0.0.1",
            "SPARK_SUBMIT_OPTS": _QUICK,
            **dict.fromkeys(("HADOOP_CONF_DIR", "SPARK_CONF_DIR"), str(folder / "conf")),
        } | {name: os.environ[name] for name in os.environ.keys() & {"JAVA_HOME"}}

    def start(self):
        site = self._hadoop.yarn.conf.YarnConfiguration()
        for key, value in _SITE.items():
            site.set(key, value)
        hdfs = self._hadoop.hdfs.MiniDFSCluster.Builder(site).build()
        yarn = self._hadoop.yarn.server.MiniYARNCluster("yarn", 1, 1, 1)
        yarn.init(site)
        yarn.start()
        assert yarn.waitForNodeManagersToConnect(600_000)
        self.files, self._yarn = hdfs.getFileSystem(), yarn
        conf = self.folder / "conf"
        conf.mkdir()
        (conf / "spark-defaults.conf").write_text(_SPARK_DEFAULTS)
        site = yarn.getConfig()
        site.unset("net.topology.node.switch.mapping.impl")  # a class that Spark does not have
        for name in "core-site.xml", "yarn-site.xml":
            with closing(self._jvm.java.io.FileWriter(str(conf / name))) as file:
                site.writeXml(file)

    def put(self, local, path):
        self.files.copyFromLocalFile(self._path(local), self._path(path))

    def get(self, path, local):
        self.files.copyToLocalFile(False, self._path(path), self._path(local), True)
        return local

    def names(self, path):
        found = self.files.globStatus(self._path(f"{path}/*")) or ()
        return [status.getPath().getName() for status in found]

    def _path(self, path):
        return self._hadoop.fs.Path(str(path))
