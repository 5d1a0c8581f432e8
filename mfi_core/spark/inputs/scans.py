"""Spark's file readers, set up to take the files of a window exactly as they are."""

from collections.abc import Sequence
from typing import NamedTuple

from pyspark.sql import DataFrame, DataFrameReader, SparkSession
from pyspark.sql import functions as F

from mfi_core.settings import InputSettings
from mfi_core.spark.inputs.locations import glob_escaped, shown
from mfi_core.spark.inputs.tables import ROW, TEXT, down_the_file, placed
from mfi_core.spark.inputs.text import decoded
from mfi_core.store.carry import InputFile

NOT_BLANK = r"[^ \t\r\n]"
NTH = "__mfi_nth"  # counts the lines of a file that are not blank


class Scan(NamedTuple):
    """Files that are read together. If `located`, their rows are numbered, which takes a sort."""

    spark: SparkSession
    files: Sequence[InputFile]
    settings: InputSettings
    located: bool

    @property
    def origin(self) -> str:
        """The file that stands for them all in a message."""
        return shown(self.files[0].path)

    def reader(self, kind: str, **defaults: str) -> DataFrameReader:
        """The user's options overrule the `defaults`."""
        reader = self.spark.read.format(kind).options(**defaults).options(**self.settings.option)
        return reader.option("recursiveFileLookup", "true")

    def load(self, reader: DataFrameReader) -> DataFrame:
        return reader.load([glob_escaped(file.path) for file in self.files])

    def lines(self, skip: int = 0) -> DataFrame:
        """The lines as TEXT, after the first `skip` of each file that are not blank."""
        encoding = self.settings.encoding
        if encoding.startswith(("utf-16", "utf-32")):
            # The text reader looks for line ends among the bytes. This one decodes first.
            reader = self.reader("csv", encoding=encoding, multiLine="true", lineSep="\n")
            reader = reader.schema("value string").options(sep="\x01", quote="")
            line = F.regexp_replace(F.coalesce("value", F.lit("")), "^\ufeff|\r$", "")
        else:
            reader, line = self.reader("text"), decoded(F.col("value"), encoding)
        numbered = bool(skip or self.located)
        frame = placed(self.load(reader), line.alias(TEXT), ordered=numbered)
        if not numbered:
            return frame
        nth = F.sum(F.col(TEXT).rlike(NOT_BLANK).cast("int")).over(down_the_file())
        frame = frame.withColumns({NTH: nth, ROW: F.row_number().over(down_the_file())})
        return frame.where(F.col(NTH) > skip)

    def json_values(self) -> DataFrame:
        """As TEXT, the elements of files that each hold one JSON array, or one record."""
        read = self.load(self.reader("text", wholetext="true"))
        whole = F.btrim(decoded(F.col("value"), self.settings.encoding), F.lit("\ufeff \t\r\n"))
        enclosed = F.concat(F.lit("["), whole, F.lit("]"))
        array = F.when(whole.startswith("["), whole).otherwise(enclosed)
        values = F.coalesce(F.from_json(array, "array<string>"), F.array(whole))
        frame = placed(read, F.posexplode(values).alias(ROW, TEXT), ordered=False)
        return frame.withColumn(ROW, F.col(ROW) + 1)
