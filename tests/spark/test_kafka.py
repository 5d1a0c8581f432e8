"""The job against a real Apache Kafka broker on loopback."""

import json
import os
import re
import shutil
import socket
import subprocess
import threading
from collections import Counter
from contextlib import closing
from unittest.mock import patch
from uuid import uuid4

import pytest
from py4j.java_gateway import get_java_class

from mfi_core.spark.kafka import KafkaSource, connector
from mfi_core.spark.session import running_session
from tests import maven
from tests.inputs.test_runs import ROOT, counts, status
from tests.jobs import MFI, QUICK, mfi, tree
from tests.operations.processes import free_ports, running, wait_for
from tests.spark.driver import driver

pytestmark = pytest.mark.servers

PASSWORD = "correct-horse"
PLAIN = "org.apache.kafka.common.security.plain.PlainLoginModule required"
BROKER = """
process.roles=broker,controller
node.id=1
controller.quorum.voters=1@127.0.0.1:{2}
controller.listener.names=CONTROLLER
listeners=PLAINTEXT://127.0.0.1:{0},SASL_PLAINTEXT://127.0.0.1:{1},CONTROLLER://127.0.0.1:{2}
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT
sasl.enabled.mechanisms=PLAIN
listener.name.sasl_plaintext.plain.sasl.jaas.config={plain} user_miner="{password}";
log.dirs={folder}/data
num.partitions=3
offsets.topic.replication.factor=1
"""


class Broker:
    def __init__(self, folder):
        self.port, self.guarded_port, _ = ports = free_ports(3)
        self.config = folder / "server.properties"
        self.config.write_text(BROKER.format(*ports, plain=PLAIN, password=PASSWORD, folder=folder))
        jars = maven.classpath("org.apache.kafka:kafka_2.13:3.9.1")
        self.java = ["java", "-XX:TieredStopAtLevel=1", "-cp", os.pathsep.join(map(str, jars))]
        self.spark = [*QUICK, f"--conf=spark.jars.ivySettings={maven.ivy_settings(folder)}"]

    def tool(self, name, *arguments, **options):
        command = [*self.java, f"kafka.tools.{name}", *arguments]
        subprocess.run(command, check=True, capture_output=True, **options)

    def listens(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def send(self, topic, values, spread=True):
        """If `spread`, keyed by their number, so that the records go to every partition."""
        lines = b"".join(
            b"%d\t%s\n" % (n * spread, value.encode("latin-1")) for n, value in enumerate(values)
        )
        where = [f"--bootstrap-server=127.0.0.1:{self.port}", f"--topic={topic}"]
        self.tool("ConsoleProducer", *where, "--property=parse.key=true", input=lines)
        return f"kafka://127.0.0.1:{self.port}/{topic}"

    def command(self, *arguments):
        return [*MFI, *map(str, arguments), *self.spark]

    def mfi(self, *arguments, status=0):
        result = subprocess.run(self.command(*arguments), capture_output=True, text=True)
        assert result.returncode == status, result.stderr
        return result.stdout + result.stderr


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    made = Broker(tmp_path_factory.mktemp("kafka"))
    made.tool("StorageTool", "format", "--cluster-id=" + "A" * 21 + "Q", f"--config={made.config}")
    with running([*made.java, "kafka.Kafka", made.config], stderr=subprocess.DEVNULL):
        wait_for(made.listens)
        yield made


@pytest.fixture(scope="module")
def call(tmp_path_factory):
    """A driver that has the connector."""
    jars = [str(jar) for jar in maven.classpath(connector()) if re.search("kafka|pool", jar.name)]
    conf = {"spark.driver.extraClassPath": os.pathsep.join(jars)}
    with driver(tmp_path_factory.mktemp("driver"), conf) as made:
        yield made


def kafka_client(topic):
    jvm = running_session()._jvm
    properties = jvm.java.util.Properties()
    servers, name = topic.removeprefix("kafka://").split("/")
    properties.put("bootstrap.servers", servers)
    return jvm.org.apache.kafka, properties, name


def make_anew(topic):
    """Delete it if it is there, and make it with one partition."""
    kafka, properties, name = kafka_client(topic)
    with closing(kafka.clients.admin.AdminClient.create(properties)) as admin:
        if admin.listTopics().names().get().contains(name):
            admin.deleteTopics([name]).all().get()
        admin.createTopics([kafka.clients.admin.NewTopic(name, {0: [1]})]).all().get()


def append(topic, items):
    """A basket for each item."""
    frame = running_session().createDataFrame([(str(item),) for item in items], "value string")
    _, properties, name = kafka_client(topic)
    options = {"kafka.bootstrap.servers": properties["bootstrap.servers"], "topic": name}
    frame.coalesce(1).write.format("kafka").options(**options).save()


def expire(topic, offset):
    """Move the start of the log, as retention does."""
    kafka, properties, name = kafka_client(topic)
    # Py4J cannot call a static method that shares its name with another.
    methods = get_java_class(kafka.clients.admin.RecordsToDelete).getMethods()
    [make] = [m for m in methods if (m.getName(), m.getParameterCount()) == ("beforeOffset", 1)]
    arguments = running_session()._jvm.java.util.ArrayList([offset]).toArray()
    before = make.invoke(None, arguments)
    with closing(kafka.clients.admin.AdminClient.create(properties)) as admin:
        admin.deleteRecords({kafka.common.TopicPartition(name, 0): before}).all().get()


@pytest.fixture
def started(broker, call, tmp_path):
    """A topic of five records, and the command that has read them."""
    topic = f"kafka://127.0.0.1:{broker.port}/{uuid4().hex}"
    call(make_anew, topic)
    call(append, topic, range(5))
    job = [mfi, "run", topic, tmp_path / "out", "--baskets", "--min-count=1"]
    result = call(*job)
    assert result.status == 0, result.err
    return topic, job


def test_a_topic_that_was_made_again_is_refused(call, started, tmp_path):
    topic, job = started
    call(make_anew, topic)
    for more in (range(3), range(2), range(4)):  # it ends before, at and after the old offset
        call(append, topic, more)
        for options in ([], ["--option=failOnDataLoss=false"]):
            result = call(*job, *options)
            assert result.status == 2, result.err
            assert "was deleted and made again" in result.err and "new OUTPUT" in result.err
    assert status(tmp_path / "out")["transactions"] == 5


def follow_while_made_again(topic, job, output):
    def replace():
        wait_for((output / "snapshots/snapshot=2").exists)
        make_anew(topic)
        append(topic, range(20))

    append(topic, [5])
    threading.Thread(target=replace, daemon=True).start()
    return mfi(*job[1:], "--follow", "--trigger=3s", "--option=failOnDataLoss=false")


def test_so_is_one_that_is_made_again_under_the_job(call, started, tmp_path):
    result = call(follow_while_made_again, *started, tmp_path / "out")
    assert result.status == 2 and "was deleted and made again" in result.err, result.err
    assert status(tmp_path / "out")["transactions"] == 6


def test_records_that_retention_took_are_counted(call, started, tmp_path):
    topic, job = started
    call(append, topic, range(5, 8))
    call(expire, topic, 5)
    result = call(*job)
    assert result.status == 0 and "deleted" not in result.err

    call(append, topic, range(8, 20))
    call(expire, topic, 18)
    job.append("--records-per-window=4")
    refused = call(*job)
    assert refused.status == 2 and "Kafka deleted 10 records" in refused.err, refused.err
    assert "--option failOnDataLoss=false" in refused.err and "retention" in refused.err
    assert status(tmp_path / "out")["transactions"] == 8

    result = call(*job, "--option=failOnDataLoss=false")
    assert result.status == 0 and re.findall(r"deleted (\d+) records", result.err) == ["10"]
    assert counts(tmp_path / "out") == {str(n): 1 for n in (*range(8), 18, 19)}
    assert status(tmp_path / "out")["lost_records"] == 10

    call(append, topic, range(20, 24))
    call(expire, topic, 23)
    assert call(*job, "--option=failOnDataLoss=false").status == 0
    assert status(tmp_path / "out").items() >= {"lost_records": 13, "transactions": 11}.items()


def test_a_lost_checkpoint_is_refused_and_so_is_a_new_one(call, started, tmp_path):
    shutil.rmtree(tmp_path / "out/_state/checkpoint")
    before = tree(tmp_path / "out")
    for options, said in ([], "is lost"), (["--new-checkpoint"], "count this input twice"):
        result = call(*started[1], *options)
        assert result.status == 2 and said in result.err and "backup" in result.err
    assert tree(tmp_path / "out") == before


def test_a_killed_job_counts_every_record_once(broker, tmp_path):
    # Each record has an item of its own, so any that is lost or doubled shows.
    topic = broker.send("orders", [json.dumps({"skus": [n, -1]}) for n in range(600)])
    output = tmp_path / "out"
    job = ["run", topic, output, "--items=skus", "--min-count=1", "--records-per-window=100"]
    with running(broker.command(*job), stderr=subprocess.DEVNULL) as process:
        wait_for(lambda: (output / "snapshots/snapshot=2").exists() or process.poll() is not None)
    assert 0 < status(output)["transactions"] < 600
    broker.mfi(*job)
    assert counts(output) == {f"-1 {n}": 1 for n in range(600)}
    assert status(output)["windows"] >= 6


def test_delimited_values_behind_a_password_and_a_bad_record(broker, tmp_path):
    broker.send("cells", ["a;200", 'a;"200"', "b;500", "caf\xe9;200", "c;200;extra"])
    topic, output = f"kafka://127.0.0.1:{broker.guarded_port}/cells", tmp_path / "out"

    def job(password):
        return [
            *("run", topic, output, "--min-count=1", "--separator=;", "--fields=host,status"),
            *("--record-schema=host string, status string", "--verbose"),
            "--option=kafka.security.protocol=SASL_PLAINTEXT",
            "--option=kafka.sasl.mechanism=PLAIN",
            f'--option=kafka.sasl.jaas.config={PLAIN} username="miner" password="{password}";',
        ]

    refused = broker.mfi(*job(PASSWORD + "-not"), status=2)
    assert "Authentication failed" in refused.splitlines()[-1]
    assert not output.exists()
    said = broker.mfi(*job(PASSWORD), "--bad-rows=skip")
    assert counts(output) == {"host=a status=200": 2, "host=b status=500": 1}
    kept = [path.read_text() for path in output.glob("bad_rows/*/*.json")]
    places = Counter(json.loads(line)["file"][:22] for line in "".join(kept).splitlines())
    assert places == {"topic cells, partition": 2}
    stored = b"".join(path.read_bytes() for path in output.rglob("*") if path.is_file())
    assert PASSWORD not in refused + said + stored.decode("latin-1")


def test_the_recipe_for_clicks(broker, tmp_path):
    clicks = (ROOT / "conf/clicks.jsonl").read_text().splitlines()
    topic = broker.send("clicks", clicks, spread=False)  # as the recipe's producer sends them
    said = broker.mfi("run", topic, tmp_path / "out", "--config", ROOT / "conf/clicks.toml")
    assert "sessions still open: 1" in said
    assert counts(tmp_path / "out") == {"/home /pricing /signup": 2, "/docs /home": 2}


def test_a_preview_of_baskets_and_a_topic_that_is_not_there(broker):
    topic = broker.send("baskets", ["a b"] * 3)
    assert broker.mfi("preview", topic, "--baskets", "--json").count('["a", "b"]') == 3
    assert "no topic 'basketsx'" in broker.mfi("preview", topic + "x", "--baskets", status=2)


def run_as_with_delegation_tokens(*job):
    """No broker here issues tokens, so this shows only that Spark alone talks to it."""
    conf = running_session().sparkContext._conf
    conf.set(key := "spark.kafka.clusters.shop.target.bootstrap.servers.regex", "no-such-broker")
    try:
        with patch.object(KafkaSource, "_admin", side_effect=AssertionError("it has no token")):
            return mfi(*job)
    finally:
        conf._jconf.remove(key)


def test_no_client_of_our_own_is_made_where_spark_holds_the_tokens(call, started, tmp_path):
    topic, job = started
    call(append, topic, [5])
    result = call(run_as_with_delegation_tokens, *job[1:])
    assert result.status == 0, result.err
    assert status(tmp_path / "out")["transactions"] == 6
