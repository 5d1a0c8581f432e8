"""Kafka as a source, through Spark's own connector."""

import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import pyspark
from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.find_spark_home import _find_spark_home
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from mfi_core.errors import MfiError
from mfi_core.settings import Settings
from mfi_core.spark.inputs import text
from mfi_core.spark.inputs.advice import excerpt, matching
from mfi_core.spark.inputs.json_records import JsonFields, declared_schema, json_table
from mfi_core.spark.inputs.layouts import Layout, check_white_space
from mfi_core.spark.inputs.locations import kafka_options
from mfi_core.spark.inputs.sources import Source
from mfi_core.spark.inputs.sql import first_sentence, message
from mfi_core.spark.inputs.tables import FILE, ROW, TEXT, Table
from mfi_core.spark.inputs.windows import InputWindow

_ENVELOPE = ("key", "timestamp", "topic", "partition", "offset")
_SAMPLE_RECORDS = 1000
_TIMEOUT_MS = "15000"


def connector() -> str:
    """The Maven coordinates of the connector for the Spark, and the Scala, that are installed."""
    jars = Path(_find_spark_home(), "jars").glob("spark-sql_*.jar")
    found = next((re.findall(r"_([\d.]+)-(.+)\.jar", jar.name) for jar in jars), None)
    scala, version = found[0] if found else ("2.13", pyspark.__version__)
    return f"org.apache.spark:spark-sql-kafka-0-10_{scala}:{version}"


def connector_conf(given: Mapping[str, str]) -> dict[str, str]:
    """Have Spark fetch the connector, unless it is installed or the user's `--conf` names it."""
    installed = any(Path(_find_spark_home(), "jars").glob("spark-sql-kafka*"))
    if installed or any("spark-sql-kafka" in value for value in given.values()):
        return {}
    return {"spark.jars.packages": connector()}


class KafkaSource(Source):
    """Each micro-batch is a window, of at most --records-per-window records."""

    def __init__(self, spark: SparkSession, location: str, settings: Settings):
        super().__init__(spark, settings)
        self._options = kafka_options(location, settings)
        self._origin = f"topic {self._options.get('subscribe', '')}".strip()
        self._separator = settings.separator or {"csv": ",", "tsv": "\t"}.get(str(settings.format))
        self._kind: str | None = None
        self._held: DataFrame | None = None
        self._stream = self._load(spark.readStream, self._options)
        self._check_topics()

    def stream(self) -> DataFrame:
        return self._stream

    def windows(self, batch: DataFrame, done: Collection[str]) -> Iterator[InputWindow]:
        yield self._window(batch)

    def sample(self) -> InputWindow:
        options = self._options | {"startingoffsets": "earliest"}
        return self._window(self._load(self.spark.read, options).limit(_SAMPLE_RECORDS))

    def _load(self, reader: Any, options: dict[str, str]) -> DataFrame:
        try:
            return reader.format("kafka").options(**options).load()
        except (Py4JJavaError, PySparkException) as error:
            if "Failed to find data source" in str(error):
                raise MfiError(
                    f"Spark lacks its Kafka connector; submit with --packages {connector()}"
                ) from None
            raise self._refusal(first_sentence(error)) from None

    def _check_topics(self) -> None:
        """Fail in seconds and in plain words, where the stream would retry for minutes."""
        jvm: Any = self.spark._jvm
        properties = jvm.java.util.Properties()
        timeouts = {f"kafka.{name}.timeout.ms": _TIMEOUT_MS for name in ("request", "default.api")}
        for key, value in (timeouts | self._options).items():
            if key.startswith("kafka."):
                properties.put(key.removeprefix("kafka."), value)
        try:
            admin = jvm.org.apache.kafka.clients.admin.AdminClient.create(properties)
            try:
                topics = sorted(admin.listTopics().names().get())
            finally:
                admin.close()
        except (Py4JJavaError, PySparkException) as error:
            causes = re.findall(r"(?:Exception|Error): (.+)", str(error)) or [first_sentence(error)]
            raise self._refusal(excerpt(causes[-1].rpartition("Exception: ")[2], 200)) from None
        for topic in filter(None, map(str.strip, self._options.get("subscribe", "").split(","))):
            if topic not in topics and not self.settings.follow:
                known = excerpt(", ".join(topics), 200) or "none"
                raise MfiError(f"Kafka has no topic {topic!r} (it has {known}); check INPUT")

    def _refusal(self, cause: str) -> MfiError:
        for secret in self.settings.secrets():
            cause = cause.replace(secret, "***")
        servers = self._options["kafka.bootstrap.servers"]
        return MfiError(f"cannot read Kafka at {servers} ({cause}); check INPUT and each --option")

    def _window(self, records: DataFrame) -> InputWindow:
        # The JSON schema and the bad rows each take a pass, which should not fetch them again.
        if self._held is not None:
            self._held.unpersist()
        self._held = records.persist()

        def read(fields: JsonFields, located: bool) -> list[Table]:
            lines = records.where(F.col("value").isNotNull()).select(
                F.btrim(text.decoded(F.col("value"), self.settings.encoding), F.lit("\r\n")).alias(
                    TEXT
                ),
                message("topic ", F.col("topic"), ", partition ", F.col("partition")).alias(FILE),
                F.col("offset").alias(ROW),
                F.struct(*_ENVELOPE).alias("__mfi_envelope"),
            )
            table = self._table(lines, fields)
            return [self._with_envelope(table)] if table else []

        return InputWindow(self.spark, read, self.prepare, self.settings)

    def _table(self, lines: DataFrame, fields: JsonFields) -> Table | None:
        settings, origin = self.settings, self._origin
        self._kind = self._kind or self._kind_of([row[0] for row in lines.select(TEXT).take(50)])
        separator = None if self._separator == " " else self._separator
        if self._kind is None:
            return None
        if self._kind == "json":
            return json_table(lines, fields, origin, settings)
        if self._kind == "text":
            table = text.line_table(lines, origin, settings)
            return table.with_extra(table.frame.withColumn("value", F.col("line")))
        names = declared_schema(lines, settings).names if settings.record_schema else []
        make = text.basket_table if self._kind == "baskets" else text.cell_table
        return make(lines, Layout(separator, tuple(names)), origin, settings)

    def _kind_of(self, values: list[str]) -> str | None:
        """What the values are: told by the settings where they can tell, else by the first few."""
        settings = self.settings
        if not values:
            return None
        opener = "[" if settings.baskets else "{"
        is_json = any(value.lstrip().startswith(opener) for value in values)
        if self._separator:
            return "baskets" if settings.takes_every_cell else "cells"
        if settings.format == "json" or (is_json and not settings.mentions("line")):
            return "json"
        if settings.baskets:
            check_white_space(values, self._origin)
            return "baskets"
        wants_text = settings.mentions("line") or settings.mentions("value")
        return "text" if wants_text or settings.takes_every_cell else "json"

    def _with_envelope(self, table: Table) -> Table:
        """`kafka_key`, `kafka_timestamp` and so on, for the settings that name them."""
        columns = {
            f"kafka_{name}": F.col("__mfi_envelope")[name]
            for name in _ENVELOPE
            if self.settings.mentions(f"kafka_{name}")
            and not matching(f"kafka_{name}", table.names)
        }
        if "kafka_key" in columns:
            key = text.decoded(columns["kafka_key"], self.settings.encoding)
            columns["kafka_key"] = key
            table = table.flagged(text.bad_bytes(key, self.settings))
        return table.with_extra(table.frame.withColumns(columns))
