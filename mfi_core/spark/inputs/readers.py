"""Files as tables: one for each layout or schema among them."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any, TypeVar

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import Column, DataFrame, DataFrameReader, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from mfi_core.settings import InputSettings
from mfi_core.spark.inputs import text
from mfi_core.spark.inputs.advice import matching
from mfi_core.spark.inputs.json_records import JsonFields, json_table
from mfi_core.spark.inputs.layouts import Layout, column_names, layout_of, local_head, unreadable
from mfi_core.spark.inputs.locations import format_of, glob_escaped, shown
from mfi_core.spark.inputs.sql import blaming, first_sentence, literal, quoted, regex
from mfi_core.spark.inputs.tables import (
    FILE,
    PROBLEM,
    ROW,
    TEXT,
    Table,
    distinct_columns,
    down_the_file,
    placed,
)
from mfi_core.spark.inputs.typed import typed_table

Key = TypeVar("Key", bound=Hashable)

_NOT_BLANK = r"[^ \t\r\n]"
_NTH = "__mfi_nth"  # counts the lines of a file that are not blank
_NANOSECONDS = re.compile(r"^  \w+ int64 (.+) \(TIMESTAMP\(NANOS,(true|false)\)\)", re.MULTILINE)


class FileReader:
    """Reads files as a batch. With `located`, rows also get their numbers, which takes a sort."""

    def __init__(self, spark: SparkSession, settings: InputSettings):
        self._spark, self._settings = spark, settings
        self._jvm: Any = spark._jvm
        self._parquet_schemas: dict[str, T.StructType] = {}

    def tables(self, paths: Sequence[str], fields: JsonFields, located: bool) -> list[Table]:
        kind = format_of(paths, self._settings)
        if kind in ("lines", "text", "csv", "json", "arff"):
            groups = _grouped(paths, lambda path: layout_of(kind, path, self._head, self._settings))
            found = [
                (group, self._text_table(kind, group, layout, fields, located))
                for layout, group in groups.items()
                if layout.columns or kind != "csv" or self._settings.baskets
            ]
        elif kind == "parquet":
            footers = _grouped(paths, self._footer).items()
            found = [(group, self._parquet(group, footer, located)) for footer, group in footers]
        else:
            with blaming(f"--format {kind}"):
                read = self._load(self._reader(kind, mergeSchema="true"), paths)
            found = [(list(paths), self._typed(read, paths, located))]
        return [self._with_folder_columns(table, group) for group, table in found]

    def _reader(self, kind: str, **defaults: str) -> DataFrameReader:
        reader = self._spark.read.format(kind).options(**defaults).options(**self._settings.option)
        return reader.option("recursiveFileLookup", "true")

    def _load(self, reader: DataFrameReader, paths: Sequence[str]) -> DataFrame:
        return reader.load([glob_escaped(path) for path in paths])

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

    def _parquet(self, paths: Sequence[str], footer: str, located: bool) -> Table:
        if footer not in self._parquet_schemas:
            with blaming(shown(paths[0])):
                self._parquet_schemas[footer] = self._load(
                    self._reader("parquet"), paths[:1]
                ).schema
        read = self._load(self._reader("parquet").schema(self._parquet_schemas[footer]), paths)
        for name, in_utc in _NANOSECONDS.findall(footer):
            micros = f"({quoted(name)} div 1000)"
            local = f"TIMESTAMP_NTZ'1970-01-01' + {micros} * INTERVAL '0.000001' SECOND"
            time = f"timestamp_micros({micros})" if in_utc == "true" else local
            read = read.withColumn(name, F.expr(time))
        return self._typed(read, paths, located)

    def _typed(self, read: DataFrame, paths: Sequence[str], located: bool) -> Table:
        frame = placed(read, "*", ordered=located)
        if located:
            frame = frame.withColumn(ROW, F.row_number().over(down_the_file()))
        return typed_table(frame, shown(paths[0]), self._settings, located)

    def _text_table(
        self, kind: str, paths: Sequence[str], layout: Layout, fields: JsonFields, located: bool
    ) -> Table:
        settings, origin = self._settings, shown(paths[0])
        if kind == "csv" and not settings.baskets:
            return self._csv(paths, layout, located)
        if not layout.multi_line:
            lines = self._lines(paths, layout.skip, located)
        elif kind == "json":
            lines = self._json_values(paths)
        else:
            lines = self._csv_records(paths, layout, located)
        if kind == "json":
            return json_table(lines, fields, origin, settings)
        if kind == "arff":
            return text.arff_table(lines, layout, origin, settings)
        if kind == "text":
            return text.line_table(lines, origin, settings)
        return text.basket_table(lines, layout, origin, settings)

    def _lines(self, paths: Sequence[str], skip: int, located: bool) -> DataFrame:
        encoding = self._settings.encoding
        if encoding.startswith(("utf-16", "utf-32")):
            # The text reader looks for line ends among the bytes. This one decodes first.
            reader = self._reader("csv", encoding=encoding, multiLine="true", lineSep="\n")
            reader = reader.schema("value string").options(sep="\x01", quote="")
            line = F.regexp_replace(F.coalesce("value", F.lit("")), "^\ufeff|\r$", "")
        else:
            reader, line = self._reader("text"), text.decoded(F.col("value"), encoding)
        frame = placed(self._load(reader, paths), line.alias(TEXT), ordered=bool(skip or located))
        if not (skip or located):
            return frame
        nth = F.sum(F.col(TEXT).rlike(_NOT_BLANK).cast("int")).over(down_the_file())
        frame = frame.withColumns({_NTH: nth, ROW: F.row_number().over(down_the_file())})
        return frame.where(F.col(_NTH) > skip)

    def _json_values(self, paths: Sequence[str]) -> DataFrame:
        """The elements of files that each hold one JSON array, or one record over many lines."""
        read = self._load(self._reader("binaryFile"), paths)
        if any(path.endswith((".gz", ".bz2")) for path in paths):
            read = self._load(self._reader("text", wholetext="true"), paths)
        raw = F.col("content" if "content" in read.columns else "value")
        whole = F.btrim(text.decoded(raw, self._settings.encoding), F.lit("\ufeff \t\r\n"))
        array = F.when(whole.startswith("["), whole).otherwise(
            F.concat(F.lit("["), whole, F.lit("]"))
        )
        values = F.coalesce(F.from_json(array, "array<string>"), F.array(whole))
        frame = placed(read, F.posexplode(values).alias(ROW, TEXT), ordered=False)
        return frame.withColumn(ROW, F.col(ROW) + 1)

    def _parsed(
        self, paths: Sequence[str], layout: Layout, columns: Sequence[str], located: bool
    ) -> DataFrame:
        """CSV rows by position, as text. One of another width also has its TEXT."""
        reader = self._reader(
            "csv",
            escape=self._settings.quote,
            multiLine="true",
            # Left to detect it, the parser runs rows together where the line ends are mixed.
            lineSep=layout.newline,
            ignoreLeadingWhiteSpace="true",
            ignoreTrailingWhiteSpace="true",
            columnPruning="false",
        )
        by_spark = layout.header and layout.skip == 1 and not located
        reader = reader.options(
            sep=str(layout.separator).replace("\\", "\\\\"),
            encoding=self._settings.encoding,
            header=by_spark,
            mode="PERMISSIVE",
            enforceSchema=True,
            columnNameOfCorruptRecord=TEXT,
        )
        schema = T.StructType([T.StructField(name, T.StringType()) for name in (*columns, TEXT)])
        numbered = located or layout.skip > by_spark
        frame = placed(self._load(reader.schema(schema), paths), "*", ordered=numbered)
        if not numbered:
            return frame
        # The parser passes over blank lines, so rows are counted by the others that they span.
        cells = f"concat_ws(',', {', '.join(map(quoted, columns))}, '.')"
        spans = 1 + F.regexp_count(F.coalesce(TEXT, F.expr(cells)), F.lit(r"\n\s*\S"))
        frame = frame.withColumn(_NTH, F.sum(spans).over(down_the_file()) - spans + 1)
        frame = frame.where(F.col(_NTH) > layout.skip)
        if not located:
            return frame
        lines = self._lines(paths, 0, located).where(F.col(TEXT).rlike(_NOT_BLANK))
        frame = frame.join(lines.select(FILE, _NTH, ROW), [FILE, _NTH], "left")
        return frame.withColumn(ROW, F.coalesce(ROW, _NTH))

    def _csv_records(self, paths: Sequence[str], layout: Layout, located: bool) -> DataFrame:
        """Ragged rows as they were written, each of which may span lines."""
        frame = self._parsed(paths, layout, ["first"], located)
        quote = self._settings.quote
        only = F.concat(F.lit(quote), F.replace("first", F.lit(quote), F.lit(quote * 2)))
        # A cell that ends its file with a line break was never closed.
        only = F.concat(only, F.when(F.col("first").endswith("\n"), "").otherwise(quote))
        return frame.withColumn(TEXT, F.coalesce(F.btrim(TEXT, F.lit("\r\n")), only)).drop("first")

    def _csv(self, paths: Sequence[str], layout: Layout, located: bool) -> Table:
        settings = self._settings
        aliases = distinct_columns(column_names(layout.columns))
        frame = self._parsed(paths, layout, list(aliases), located)
        columns = list(map(quoted, aliases))
        keep = f"coalesce({', '.join(columns)}, {TEXT}) IS NOT NULL"
        if layout.header and len(columns) > 1:
            # Exports that were joined end to end repeat their header.
            named = zip(columns, layout.columns, strict=True)
            same = [f"{column} <=> {literal(name)}" for column, name in named if name][:8]
            keep += f" AND NOT ({' AND '.join(same)})"
        raw = F.btrim(TEXT, F.lit("\r\n"))
        keep_row = F.expr(keep) & (
            raw.isNull() | raw.rlike(f'[^\\s"{regex(str(layout.separator))}]')
        )
        used = [quoted(column) for column, name in aliases.items() if settings.reads(name)]
        cells = text.cells_of(raw, layout.separator, settings.quote)
        problem = F.coalesce(
            text.bad_bytes(F.expr(f"concat_ws('', {', '.join(used) or 'NULL'})"), settings),
            F.when(raw.isNotNull(), text.wrong_width(cells, layout)),
            F.when(_swallows_rows(F.col(columns[-1]), layout), text.UNCLOSED_QUOTE),
        )
        as_written = ", ".join(f"coalesce({column}, '')" for column in columns)
        written = F.coalesce(
            raw, F.expr(f"concat_ws({literal(str(layout.separator))}, {as_written})")
        )
        frame = frame.where(keep_row).withColumns({PROBLEM: problem, TEXT: written})
        return Table(frame, shown(paths[0]), aliases)

    def _with_folder_columns(self, table: Table, paths: Sequence[str]) -> Table:
        """`day=2011-12-01/` gives the column `day`, unless the file has its own."""
        keys = {key for path in paths for key in re.findall(r"/([^/=]+)=[^/]*(?=/)", path)}
        columns = {
            key: _folder_value(key)
            for key in sorted(keys)
            if self._settings.mentions(key) and not matching(key, table.names)
        }
        return table.with_extra(table.frame.withColumns(columns)) if columns else table


def _grouped(paths: Sequence[str], key: Callable[[str], Key]) -> dict[Key, list[str]]:
    """The paths by a key that takes a read, which on a remote store is mostly waiting."""
    if paths[0].startswith("file:"):
        keys = list(map(key, paths))
    else:
        with ThreadPoolExecutor(16) as pool:
            keys = list(pool.map(key, paths))
    groups = defaultdict(list)
    for path, found in zip(paths, keys, strict=True):
        groups[found].append(path)
    return groups


def _swallows_rows(last: Column, layout: Layout) -> Column:
    """Whether the last cell is an unclosed quote that has taken in the rows below it.

    In any other cell that leaves the row short. The parser keeps the opening quote if it meets
    a stray one, and else reads on to the end of the file.
    """
    part = regex(str(layout.separator))
    row = f"(?:[^\\n]*?{part}){{{len(layout.columns) - 1}}}[^\\n]*+"
    to_the_end = last.rlike(
        f"\\n\\s*\\z|\\n{row}\\n{row}\\z" if len(layout.columns) > 1 else r"\n\z"
    )
    return last.contains("\n") & (last.startswith('"') | to_the_end)


def url_decoded(encoded: Column) -> Column:
    """`%20` as a space. A plus, or a lone percent sign, stands for itself."""
    kept = F.regexp_replace(encoded, "%(?![0-9A-Fa-f]{2})", "%25")
    return F.url_decode(F.replace(kept, F.lit("+"), F.lit("%2B")))


def _folder_value(key: str) -> Column:
    """Decoded twice: once from the URL, and once from what the writer escaped."""
    value = F.regexp_extract(url_decoded(F.col(FILE)), f".*/{regex(key)}=([^/]*)/", 1)
    return F.nullif(url_decoded(value), F.lit("__HIVE_DEFAULT_PARTITION__"))
