"""Files as tables: one for each layout or schema among them."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any, TypeVar

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from mfi_core.settings import InputSettings
from mfi_core.spark.inputs import text
from mfi_core.spark.inputs.advice import matching
from mfi_core.spark.inputs.csv_files import csv_records, csv_table
from mfi_core.spark.inputs.json_records import JsonFields, json_table
from mfi_core.spark.inputs.layouts import Layout, layout_of, local_head, unreadable
from mfi_core.spark.inputs.locations import format_of
from mfi_core.spark.inputs.scans import Scan
from mfi_core.spark.inputs.sql import blaming, first_sentence, quoted, regex, url_decoded
from mfi_core.spark.inputs.tables import FILE, ROW, Table, down_the_file, placed
from mfi_core.spark.inputs.typed import typed_table
from mfi_core.store.carry import InputFile

Key = TypeVar("Key", bound=Hashable)

_NANOSECONDS = re.compile(r"^  \w+ int64 (.+) \(TIMESTAMP\(NANOS,(true|false)\)\)", re.MULTILINE)


class FileReader:
    """Reads the files of a window as a batch."""

    def __init__(self, spark: SparkSession, settings: InputSettings):
        self._spark, self._settings = spark, settings
        self._jvm: Any = spark._jvm
        self._parquet_schemas: dict[str, T.StructType] = {}

    def tables(self, files: Sequence[InputFile], fields: JsonFields, located: bool) -> list[Table]:
        """With `located`, their rows have numbers."""
        whole = Scan(self._spark, files, self._settings, located)
        return [_with_folder_columns(table, scan) for scan, table in self._tables(whole, fields)]

    def _tables(self, whole: Scan, fields: JsonFields) -> Iterator[tuple[Scan, Table]]:
        settings = self._settings
        kind = format_of([file.path for file in whole.files], settings)
        if kind in ("lines", "text", "csv", "json", "arff"):
            for layout, scan in _grouped(whole, lambda p: layout_of(kind, p, self._head, settings)):
                if kind != "csv" or settings.baskets:
                    yield scan, _text_table(kind, scan, layout, fields)
                elif layout.columns:
                    yield scan, csv_table(scan, layout)
        elif kind == "parquet":
            for footer, scan in _grouped(whole, self._footer):
                yield scan, _typed(self._parquet(scan, footer), scan)
        else:
            with blaming(f"--format {kind}"):
                read = whole.load(whole.reader(kind, mergeSchema="true"))
            yield whole, _typed(read, whole)

    @cached_property
    def _hadoop_conf(self) -> Any:
        conf = self._spark._jsparkSession.sessionState().newHadoopConf()
        for key, value in self._settings.option.items():
            conf.set(key, value)
        return conf

    @cached_property
    def _classes(self) -> tuple[Any, ...]:
        """Looked up once: each part of a Java name is a call into the JVM."""
        apache = self._jvm.org.apache
        skip = apache.parquet.format.converter.ParquetMetadataConverter.SKIP_ROW_GROUPS
        open_file = apache.spark.sql.execution.datasources.CodecStreams.createInputStream
        read_footer = apache.parquet.hadoop.ParquetFileReader.readFooter
        return apache.hadoop.fs.Path, open_file, read_footer, skip

    def _head(self, path: str, size: int) -> bytes:
        if path.startswith("file:") and (data := local_head(path, size)):
            return data
        as_path, open_file, _, _ = self._classes
        try:
            stream = open_file(self._hadoop_conf, as_path(path))
            try:
                return bytes(stream.readNBytes(size))
            finally:
                stream.close()
        except (Py4JJavaError, PySparkException) as error:
            raise unreadable(path, first_sentence(error)) from None

    def _footer(self, path: str) -> str:
        """A Parquet file's schema. Spark would read a column that one file lacks as nulls."""
        as_path, _, read_footer, skip = self._classes
        try:
            footer = read_footer(self._hadoop_conf, as_path(path), skip)
        except (Py4JJavaError, PySparkException) as error:
            raise unreadable(path, first_sentence(error).removeprefix(f"{path} ")) from None
        return str(footer.getFileMetaData().getSchema().toString())

    def _parquet(self, scan: Scan, footer: str) -> DataFrame:
        if footer not in self._parquet_schemas:
            with blaming(scan.origin):
                first = scan._replace(files=scan.files[:1])
                self._parquet_schemas[footer] = first.load(scan.reader("parquet")).schema
        read = scan.load(scan.reader("parquet").schema(self._parquet_schemas[footer]))
        for name, in_utc in _NANOSECONDS.findall(footer):
            micros = f"({quoted(name)} div 1000)"
            local = f"TIMESTAMP_NTZ'1970-01-01' + {micros} * INTERVAL '0.000001' SECOND"
            time = f"timestamp_micros({micros})" if in_utc == "true" else local
            read = read.withColumn(name, F.expr(time))
        return read


def _grouped(scan: Scan, key: Callable[[str], Key]) -> list[tuple[Key, Scan]]:
    """The files by a key that takes a read, which on a remote store is mostly waiting."""
    paths = [file.path for file in scan.files]
    with ThreadPoolExecutor(16) as pool:
        keys = list((map if paths[0].startswith("file:") else pool.map)(key, paths))
    groups = defaultdict(list)
    for file, found in zip(scan.files, keys, strict=True):
        groups[found].append(file)
    return [(found, scan._replace(files=files)) for found, files in groups.items()]


def _typed(read: DataFrame, scan: Scan) -> Table:
    frame = placed(read, "*", ordered=scan.located)
    if scan.located:
        frame = frame.withColumn(ROW, F.row_number().over(down_the_file()))
    return typed_table(frame, scan.origin, scan.settings, scan.located)


def _text_table(kind: str, scan: Scan, layout: Layout, fields: JsonFields) -> Table:
    settings, origin = scan.settings, scan.origin
    if not layout.multi_line:
        lines = scan.lines(layout.skip)
    else:
        lines = scan.json_values() if kind == "json" else csv_records(scan, layout)
    if kind == "json":
        return json_table(lines, fields, origin, settings)
    if kind == "arff":
        return text.arff_table(lines, layout, origin, settings)
    if kind == "text":
        return text.line_table(lines, origin, settings)
    return text.basket_table(lines, layout, origin, settings)


def _with_folder_columns(table: Table, scan: Scan) -> Table:
    """`day=2011-12-01/` gives the column `day`, unless the file has its own."""
    keys = {key for file in scan.files for key in re.findall(r"/([^/=]+)=[^/]*(?=/)", file.path)}
    columns = {
        key: _folder_value(key)
        for key in sorted(keys)
        if scan.settings.mentions(key) and not matching(key, table.names)
    }
    return table.with_extra(table.frame.withColumns(columns)) if columns else table


def _folder_value(key: str) -> Column:
    """Decoded twice: once from the URL, and once from what the writer escaped."""
    value = F.regexp_extract(url_decoded(F.col(FILE)), f".*/{regex(key)}=([^/]*)/", 1)
    return F.nullif(url_decoded(value), F.lit("__HIVE_DEFAULT_PARTITION__"))
