"""What `make dist` builds, on YARN in cluster mode with HDFS, submitted as docs/deploy.md says."""

import re
import shlex
import subprocess
import time
from contextlib import contextmanager

import pytest

from mfi_core.spark.kafka import connector
from tests import maven
from tests.jobs import MFI, QUICK, mfi, published, window, write_baskets, write_windows
from tests.operations.hadoop import SPARK_HOME, mini_cluster
from tests.operations.processes import family, kill, living, local_addresses, running, wait_for
from tests.pages import ROOT
from tests.spark.test_kafka import broker  # noqa: F401

pytestmark = pytest.mark.yarn

PATIENCE = 1800  # seconds, after which a test would hang
SETTINGS = "min_support = 0.1\nbaskets = true\n"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with mini_cluster(tmp_path_factory.mktemp("hadoop")) as made:
        made.put(ROOT / "dist/environment.tar.gz", "/apps/mfi/environment.tar.gz")
        yield made


class Job:
    """One INPUT and one OUTPUT, in a folder of HDFS and again in a local one."""

    def __init__(self, cluster, folder):
        self.cluster, self.folder = cluster, folder
        self.home = f"hdfs:///{folder.parent.name}/{folder.name}"
        self.source, self.output = f"{self.home}/orders", f"{self.home}/out"
        (folder / "dist").symlink_to(ROOT / "dist")
        (folder / "job.toml").write_text(SETTINGS + "files_per_window = 1\n")

    def add_windows(self, numbers):
        write_windows(self.folder / "orders", numbers)
        for name in (f"{number:05}.dat" for number in numbers):
            self.cluster.put(self.folder / "orders" / name, f"{self.source}/{name}")

    @contextmanager
    def submitted(self, *options):
        page = (ROOT / "docs/deploy.md").read_text().replace("\\\n", " ")
        line = re.search(r"^spark-submit (--master yarn .*)", page, re.M)[1]
        places = {"hdfs:///orders": self.source, "hdfs:///out": self.output}
        words = [places.get(word, word) for word in shlex.split(line)]
        command = [SPARK_HOME / "bin/spark-submit", *options, *words]
        with (
            open(self.folder / "submit.log", "w") as log,
            running(command, cwd=self.folder, env=self.cluster.environment, stderr=log) as process,
        ):
            yield process

    def run(self, *options, status=0):
        with self.submitted(*options) as process:
            assert process.wait(PATIENCE) == status, self.said()
        return self.said()

    def said(self):
        """What the driver printed in each attempt of the last application."""
        log = (self.folder / "submit.log").read_text()
        application = re.search(r"application_\d+_\d+", log)
        assert application, log
        files = self.cluster.folder.glob(f"data/yarn/*/*logDir*/{application[0]}/*_000001/stdout")
        return [path.read_text() for path in sorted(files)]

    def snapshots(self):
        return published(self.cluster.get(self.output, self.folder / f"copy-{time.time_ns()}"))

    def local_snapshots(self):
        local = [self.folder / "orders", self.folder / "out", "--config", self.folder / "job.toml"]
        result = mfi("run", *local)
        assert result.status == 0, result.err
        return published(self.folder / "out")

    def ask(self, command, *options):
        """From outside the cluster, with nothing of it but HADOOP_CONF_DIR."""
        names = ("PATH", "JAVA_HOME", "HADOOP_CONF_DIR")
        environment = {k: v for k, v in self.cluster.environment.items() if k in names}
        words = [*MFI, command, self.output, *options, *QUICK]
        done = subprocess.run(words, cwd=ROOT, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout


@pytest.fixture
def job(cluster, tmp_path):
    return Job(cluster, tmp_path)


def test_a_run_a_second_with_new_files_and_questions_to_both(job):
    job.add_windows(range(2))
    [said] = job.run()
    assert "running on Spark, yarn" in said
    assert job.snapshots() == job.local_snapshots()

    job.add_windows([2])
    job.run()
    found = job.snapshots()
    assert found == job.local_snapshots() and len(found) == 3

    for command, *options in ("show",), ("query", "--min-support=3%"):
        local = mfi(command, job.folder / "out", *options, "--json").out
        assert job.ask(command, *options, "--json") == local and local.count("\n") > 3


def test_the_second_attempt_finishes_what_a_killed_application_master_began(cluster, job):
    def has_a_snapshot():
        time.sleep(0.2)
        return cluster.names(f"{job.output}/snapshots") or process.poll() is not None

    job.add_windows(range(5))
    with job.submitted() as process:
        wait_for(has_a_snapshot, PATIENCE)
        assert process.poll() is None, job.said()
        assert local_addresses(cluster.process) == {"127.0.0.1"}
        programs = living(family(cluster.process), lambda each: (each, each.cmdline()))
        master = "org.apache.spark.deploy.yarn.ApplicationMaster"
        kill([each for each, words in programs if master in words])
        assert len(cluster.names(f"{job.output}/snapshots")) < 5
        assert len(cluster.names(f"{job.output}/_state/locks")) == 1
        assert process.wait(PATIENCE) == 0, job.said()
    assert len(job.said()) == 2
    found = job.snapshots()
    assert found == job.local_snapshots() and len(found) == 5
    assert not cluster.names(f"{job.output}/_state/locks")


def test_kafka_as_input(broker, job):  # noqa: F811
    jars = [str(jar) for jar in maven.classpath(connector()) if re.search("kafka|pool", jar.name)]
    for number in range(2):
        (job.folder / "job.toml").write_text(SETTINGS)
        job.source = broker.send("orders", map(" ".join, window(number)))
        job.run("--jars", ",".join(jars))
        write_baskets(job.folder / f"orders/{number}.dat", window(number))
        assert job.snapshots() == job.local_snapshots()


def test_a_refusal_fails_the_application_and_its_log_has_the_cure(broker, job):  # noqa: F811
    job.source = f"kafka://127.0.0.1:{broker.port}/orders"
    [said] = job.run("--conf", "spark.yarn.maxAppAttempts=1", status=1)
    assert f"submit with --packages {connector()}" in said
