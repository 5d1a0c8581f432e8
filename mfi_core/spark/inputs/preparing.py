"""What happens to a table before it is shaped: --lookup, then --column, then --where."""

from functools import cached_property, reduce

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from mfi_core.errors import MfiError
from mfi_core.settings import InputSettings
from mfi_core.spark.inputs.advice import excerpt, matching
from mfi_core.spark.inputs.checks import readable
from mfi_core.spark.inputs.json_records import JsonFields
from mfi_core.spark.inputs.listing import list_files
from mfi_core.spark.inputs.readers import FileReader
from mfi_core.spark.inputs.sql import blaming, compared_with_numbers, message, quoted, user_sql
from mfi_core.spark.inputs.tables import PROBLEM, ROW, Table

_LOOKUP_KEY = "__mfi_lookup_key"


class Preparer:
    """Prepares the tables of every window. A lookup is read and checked once."""

    def __init__(self, spark: SparkSession, settings: InputSettings):
        self._spark, self._settings = spark, settings

    def __call__(self, table: Table) -> Table:
        for key, lookup in self._lookups:
            table = self._joined(table, key, lookup)
        for name, sql in self._settings.derived:
            with blaming(f"--column {name}"):
                table = table.with_frame(table.frame.withColumn(name, user_sql(sql)))
        if self._settings.where:
            with blaming("--where"):
                table = _filtered(table, self._settings.where)
        return table

    @cached_property
    def _lookups(self) -> list[tuple[str, DataFrame]]:
        return [(key, self._lookup(path, key)) for path, key in self._settings.lookups]

    def _lookup(self, location: str, key: str) -> DataFrame:
        plain = InputSettings.of(fields=(key, "*"), encoding=self._settings.encoding)
        files = readable(location, list_files(self._spark, location, plain), plain, False)
        reader, frames = FileReader(self._spark, plain), []
        for table in reader.tables(files, JsonFields(None, plain), located=True):
            if bad := table.frame.where(F.col(PROBLEM).isNotNull()).orderBy(ROW).first():
                raise MfiError(f"--lookup: {table.origin}, row {bad[ROW]}: {excerpt(bad[PROBLEM])}")
            used = [
                c for c in table.columns if self._settings.mentions(c) and not matching(key, [c])
            ]
            frames.append(
                table.frame.select(table.cell(key).text().alias(_LOOKUP_KEY), *map(quoted, used))
            )
        if not frames:
            raise MfiError(f"--lookup: {location} has no rows; check the path")
        with blaming("--lookup"):
            lookup = reduce(DataFrame.unionByName, frames).dropna(subset=_LOOKUP_KEY).distinct()
        lookup = lookup.cache()
        if twice := lookup.groupBy(_LOOKUP_KEY).count().where("count > 1").first():
            raise MfiError(
                f"--lookup: {location} has rows that differ for {key} '{excerpt(twice[0])}', "
                "which would count a row of the input twice; keep one of them"
            )
        return lookup

    def _joined(self, table: Table, key: str, lookup: DataFrame) -> Table:
        for name in lookup.columns:
            if matching(name, table.names):
                raise MfiError(
                    f"{table.origin} and --lookup both have a column {name!r}; rename one"
                )
        on = table.cell(key).text() == F.col(_LOOKUP_KEY)
        return table.with_extra(table.frame.join(F.broadcast(lookup), on, "left").drop(_LOOKUP_KEY))


def _filtered(table: Table, where: str) -> Table:
    """The rows that match, and the bad ones: text that is no number must not vanish as null."""
    keep = user_sql(where)
    problems = [
        F.when(keep.isNull(), _not_a_number(table, name))
        for name in compared_with_numbers(where)
        if len(matching(name, table.names)) == 1
        and isinstance(table.cell(name).data_type, T.StringType)
    ]
    table = table.flagged(*problems) if problems else table
    return table.with_frame(table.frame.where(F.col(PROBLEM).isNotNull() | keep))


def _not_a_number(table: Table, name: str) -> Column:
    cell = table.cell(name)
    column = quoted(table.columns[matching(name, table.names)[0]])
    cure = f"' is not a number; to let --where drop such rows, write try_cast({name} AS double)"
    unread = cell.text().isNotNull() & F.expr(f"try_cast({column} AS DOUBLE)").isNull()
    return F.when(unread, message(f"{cell.name} '", cell.value, cure))
