"""Sources whose progress Spark keeps as offsets: each micro-batch of their stream is a window."""

from typing import Any

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.streaming import StreamingQuery

from mfi_core.errors import MfiError
from mfi_core.inputs.advice import shown
from mfi_core.inputs.locations import catalog_name
from mfi_core.job.commits import Window
from mfi_core.settings import Settings
from mfi_core.spark import delta, frames
from mfi_core.spark.jvm import SPARK_ERRORS
from mfi_core.store.writer import Store


class FrameSource:
    """A streaming DataFrame."""

    def __init__(self, stream: DataFrame, settings: Settings, subject: str = "the DataFrame"):
        self.stream, self.settings, self.subject = stream, settings, subject

    def window(self, batch: DataFrame) -> Window:
        return Window(frames.tables(batch, self.subject, self.settings), frames.items_in(batch))

    def check(self, store: Store, query: StreamingQuery | None, read: bool) -> str | None:
        """Refuse input that went away ahead of the batch at hand, or give a notice of it."""
        if failure := query and query.exception():
            delta.refuse_changed(str(failure), self.subject, self.settings)
        return None

    def sample(self) -> DataFrame:
        """What is there now, as a batch."""
        return self.stream


class FormatSource(FrameSource):
    """Any other source of Spark's, by its --format."""

    def __init__(self, spark: SparkSession, location: str, settings: Settings):
        self._spark, self._location, self.settings = spark, location, settings
        try:
            super().__init__(self._load(spark.readStream), settings, shown(location))
        except SPARK_ERRORS as error:
            what = f"--format {settings.format}" if settings.format else shown(location)
            cause = f"{what}: {frames.first_sentence(error)}"
            raise MfiError(delta.if_missing(error, cause)) from None

    def sample(self) -> DataFrame:
        return self._load(self._spark.read)

    def _load(self, reader: Any) -> DataFrame:
        settings = self.settings
        return reader.format(settings.format).options(**settings.option).load(self._location)


class DeltaSource(FormatSource):
    """A Delta table, by its folder or its name. Delta's reader stops at a change to its rows."""

    def _load(self, reader: Any) -> DataFrame:
        reader = reader.options(**delta.reader_options(self._spark, self.settings))
        if not (name := catalog_name(self._location)):
            return reader.format("delta").load(self._location)
        if not self._spark.catalog.tableExists(name):
            raise MfiError(
                f"the catalog has no {self._location}; check the name, and the catalog's "
                "properties in --conf"
            )
        facts = dict(row[:2] for row in self._spark.sql(f"DESCRIBE EXTENDED {name}").collect())
        kind = facts.get("Provider", "").lower()
        # Spark's stream over a plain table knows files by name, so an overwrite would count twice.
        if kind != "delta":
            cure = "give its streaming DataFrame to mfi_core.spark.start"
            if kind in ("parquet", "orc", "json", "csv"):
                cure = f"give its folder {shown(facts['Location'])} as INPUT"
            raise MfiError(
                f"{self._location} is not a Delta table, so changes to its rows would go "
                f"unnoticed; {cure}"
            )
        return reader.table(name)
