"""What the job asks of any source, and the sources whose rows are already a DataFrame."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from mfi_core.errors import MfiError
from mfi_core.settings import Settings
from mfi_core.spark.inputs.json_records import JsonFields
from mfi_core.spark.inputs.locations import shown
from mfi_core.spark.inputs.preparing import Preparer
from mfi_core.spark.inputs.sql import first_sentence
from mfi_core.spark.inputs.tables import FILE, ROW, Table
from mfi_core.spark.inputs.typed import typed_table
from mfi_core.spark.inputs.windows import InputWindow


class Source(ABC):
    """A stream, and the way from each of its micro-batches to basic windows."""

    def __init__(self, spark: SparkSession, settings: Settings):
        self.spark, self.settings = spark, settings
        self.prepare = Preparer(spark, settings)

    @abstractmethod
    def stream(self) -> DataFrame:
        """The streaming DataFrame to run `foreachBatch` on."""

    @abstractmethod
    def windows(self, batch: DataFrame, done: Collection[str]) -> Iterator[InputWindow]:
        """The windows of a micro-batch, less the files that are `done` before a replay."""

    @abstractmethod
    def sample(self) -> InputWindow:
        """What is there now, as one window, without a stream."""

    def changed(self, read: Iterable[tuple[str, int, int]], caught_up: bool = True) -> list[str]:
        """Notices on what differs from the files that were `read`."""
        return []


class FrameSource(Source):
    """Each micro-batch of a DataFrame is a window."""

    origin = "the DataFrame"

    def __init__(self, frame: DataFrame, settings: Settings):
        super().__init__(frame.sparkSession, settings)
        self._frame = frame

    def stream(self) -> DataFrame:
        return self._frame

    def windows(self, batch: DataFrame, done: Collection[str]) -> Iterator[InputWindow]:
        def read(fields: JsonFields, located: bool) -> list[Table]:
            frame = batch
            if located:
                number = F.monotonically_increasing_id() + 1
                frame = batch.coalesce(1).withColumns({FILE: F.lit(self.origin), ROW: number})
            return [typed_table(frame, self.origin, self.settings, located)]

        yield InputWindow(self.spark, read, self.prepare, self.settings)

    def sample(self) -> InputWindow:
        return next(self.windows(self._frame, ()))


class FormatSource(FrameSource):
    """Any other source of Spark's, such as Delta, by its --format."""

    def __init__(self, spark: SparkSession, location: str, settings: Settings):
        self.origin, self._location = shown(location), location
        reader = spark.readStream.format(str(settings.format)).options(**settings.option)
        try:
            super().__init__(reader.load(location), settings)
        except (Py4JJavaError, PySparkException) as error:
            raise MfiError(f"--format {settings.format}: {first_sentence(error)}") from None

    def sample(self) -> InputWindow:
        reader = self.spark.read.format(str(self.settings.format)).options(**self.settings.option)
        return next(self.windows(reader.load(self._location), ()))
