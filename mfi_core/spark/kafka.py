"""Kafka as a source, through Spark's own connector."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyspark
from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.streaming import StreamingQuery

from mfi_core.errors import MfiError
from mfi_core.inputs.advice import excerpt
from mfi_core.inputs.locations import kafka_options
from mfi_core.inputs.messages import ENVELOPE, MessageReader
from mfi_core.job.commits import Window
from mfi_core.job.progress import counted
from mfi_core.settings import Settings
from mfi_core.spark.flows import SparkFlow
from mfi_core.spark.frames import first_sentence
from mfi_core.spark.sources import FrameSource
from mfi_core.store.writer import Store

_ITEMS_PER_RECORD = 8
_SAMPLE_RECORDS = 1000
_TIMEOUT_MS = "15000"
_NO_ID = "A" * 22  # what a broker older than Kafka 2.8 gives as a topic's id


def connector() -> str:
    """The Maven coordinates of the connector for the Spark that is installed."""
    version = [*re.findall(r"spark-sql_2\.13-(.+)\.jar", _jars()), pyspark.__version__][0]
    return f"org.apache.spark:spark-sql-kafka-0-10_2.13:{version}"


def connector_conf(given: Mapping[str, str]) -> dict[str, str]:
    """Have Spark fetch the connector, unless it is installed or the user's `--conf` names it."""
    submitted = "PYSPARK_GATEWAY_PORT" in os.environ  # the JVM runs already, and fetches no more
    if submitted or any("spark-sql-kafka" in names for names in (_jars(), *given.values())):
        return {}
    return {"spark.jars.packages": connector()}


def _jars() -> str:
    """The names of Spark's jars. In a container of YARN, PySpark's own search ends the process."""
    home = os.environ.get("SPARK_HOME") or Path(pyspark.__file__).parent
    return "\n".join(jar.name for jar in Path(home).glob("jars/*"))


class KafkaSource(FrameSource):
    """Each micro-batch is a window, of at most --records-per-window records."""

    def __init__(self, spark: SparkSession, location: str, settings: Settings):
        self.spark, self.settings, self._options = (
            spark,
            settings,
            kafka_options(location, settings),
        )
        subject = f"topic {self._options.get('subscribe', '')}".strip()
        super().__init__(self._load(spark.readStream, self._options), settings, subject)
        self._reader: MessageReader | None = None
        self._lost_until: dict[tuple[str, int], int] = {}  # the offsets of losses already told
        # A client of our own would lack Spark's delegation tokens.
        keys = (key for key, _ in spark.sparkContext.getConf().getAll())
        self._may_ask = not any(key.startswith("spark.kafka.clusters.") for key in keys)
        if self._may_ask:
            self._check_topics()

    def window(self, batch: DataFrame) -> Window:
        records = batch.where(F.col("value").isNotNull()).select("value", *ENVELOPE)
        if not self._reader and (first := [bytes(row.value) for row in records.take(50)]):
            self._reader = MessageReader.of(first, self.subject, self.settings)
        if not self._reader:
            return Window(SparkFlow(None), 0)
        items = self.settings.records_per_window * _ITEMS_PER_RECORD
        return Window(SparkFlow(records, raw=True).map(self._reader.tables), items)

    def check(self, store: Store, query: StreamingQuery | None, read: bool) -> str | None:
        """Spark knows a topic by its name alone, and does not count what retention took."""
        if not self._may_ask:
            return None
        running = query and query._jsq.streamingQuery()
        starts = _offsets(running.committedOffsets()) if running else {}
        ends = _offsets(running.availableOffsets()) if running else {}
        with self._admin() as admin:
            ids = _topic_ids(admin)
            for topic, known in store.manifest.topics.items():
                if known != _NO_ID and ids.get(topic, known) != known:
                    raise MfiError(
                        f"topic {topic} was deleted and made again, so how far it was read means "
                        "nothing now; use a new OUTPUT, which reads it from its start"
                    )
            firsts = self._first_offsets(admin, [place for place in starts if place[0] in ids])
        store.amend(topics=store.manifest.topics | {t: ids[t] for t, _ in ends if t in ids})
        strict = self._options.get("failondataloss", "true").lower() != "false"
        # A batch commits the loss among its own offsets, so that each lost record counts once.
        own = sum(max(min(first, ends.get(at, 0)) - starts[at], 0) for at, first in firsts.items())
        if own and not strict:
            store.amend(lost_records=store.committed.lost_records + own)
        starts = {place: max(at, self._lost_until.get(place, 0)) for place, at in starts.items()}
        lost = sum(max(first - starts[place], 0) for place, first in firsts.items())
        if not lost or (strict and read):  # a strict read that ended has missed nothing
            return None
        said = f"Kafka deleted {counted(lost, 'record')} of {self.subject}"
        cure = "raise the topic's retention, or run the job more often"
        if strict:
            raise MfiError(
                f"{said} before the job read them; give --option failOnDataLoss=false to go on "
                f"without them, and {cure}"
            )
        self._lost_until |= firsts
        when = "while the job was reading" if read else "before the job read them"
        return f"{said} {when}, and they {'may be' if read else 'are'} left out; {cure}"

    def sample(self) -> DataFrame:
        options = self._options | {"startingoffsets": "earliest"}
        return self._load(self.spark.read, options).limit(_SAMPLE_RECORDS)

    def _load(self, reader: Any, options: dict[str, str]) -> DataFrame:
        try:
            return reader.format("kafka").options(**options).load()
        except (Py4JJavaError, PySparkException) as error:
            if "Failed to find data source" in str(error):
                raise MfiError(
                    f"Spark lacks its Kafka connector; submit with --packages {connector()}"
                ) from None
            raise self._refusal(first_sentence(error)) from None

    def _first_offsets(
        self, admin: Any, places: list[tuple[str, int]]
    ) -> dict[tuple[str, int], int]:
        kafka: Any = self.spark._jvm.org.apache.kafka  # type: ignore[union-attr]
        partition, earliest = kafka.common.TopicPartition, kafka.clients.admin.OffsetSpec.earliest()
        asked = {place: partition(*place) for place in places}
        found = admin.listOffsets(dict.fromkeys(asked.values(), earliest))
        return {place: found.partitionResult(key).get().offset() for place, key in asked.items()}

    @contextmanager
    def _admin(self) -> Iterator[Any]:
        jvm: Any = self.spark._jvm
        properties = jvm.java.util.Properties()
        timeouts = {f"kafka.{name}.timeout.ms": _TIMEOUT_MS for name in ("request", "default.api")}
        for key, value in (timeouts | self._options).items():
            if key.startswith("kafka."):
                properties.put(key.removeprefix("kafka."), value)
        try:
            admin = jvm.org.apache.kafka.clients.admin.AdminClient.create(properties)
            try:
                yield admin
            finally:
                admin.close()
        except (Py4JJavaError, PySparkException) as error:
            causes = re.findall(r"(?:Exception|Error): (.+)", str(error)) or [first_sentence(error)]
            raise self._refusal(excerpt(causes[-1].rpartition("Exception: ")[2], 200)) from None

    def _check_topics(self) -> None:
        """Fail in seconds and in plain words, where the stream would retry for minutes."""
        with self._admin() as admin:
            topics = sorted(_topic_ids(admin))
        for topic in filter(None, map(str.strip, self._options.get("subscribe", "").split(","))):
            if topic not in topics and not self.settings.follow:
                known = excerpt(", ".join(topics), 200) or "none"
                raise MfiError(f"Kafka has no topic {topic!r} (it has {known}); check INPUT")

    def _refusal(self, cause: str) -> MfiError:
        for secret in self.settings.secrets():
            cause = cause.replace(secret, "***")
        servers = self._options["kafka.bootstrap.servers"]
        return MfiError(f"cannot read Kafka at {servers} ({cause}); check INPUT and each --option")


def _topic_ids(admin: Any) -> dict[str, str]:
    listings = admin.listTopics().listings().get().toArray()
    return {topic.name(): topic.topicId().toString() for topic in listings}


def _offsets(of_sources: Any) -> dict[tuple[str, int], int]:
    """Where a running query stands in each topic and partition."""
    values = of_sources.valuesIterator()
    topics = json.loads(values.next().json()) if values.hasNext() else {}
    return {(topic, int(n)): at for topic, each in topics.items() for n, at in each.items()}
