"""Lines of JSON as tables."""

import json
from collections.abc import Callable
from functools import reduce

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from mfi_core.errors import MfiError
from mfi_core.settings import InputSettings
from mfi_core.spark.inputs.advice import matching
from mfi_core.spark.inputs.sql import blaming, quoted
from mfi_core.spark.inputs.tables import BASKET, PROBLEM, TEXT, Table
from mfi_core.spark.inputs.text import bad_bytes

_CASE_SENSITIVE = "spark.sql.caseSensitive"
_RECORD = "__mfi_record"
_CORRUPT = "__mfi_corrupt"
_OPTIONS = {"columnNameOfCorruptRecord": _CORRUPT}


class JsonFields:
    """The schema of one window's records, joined with the fields that earlier windows had."""

    def __init__(self, known: str | None, settings: InputSettings):
        self._settings = settings
        self._known = T.StructType.fromJson(json.loads(known)) if known else T.StructType()
        self._inferred: dict[str, T.StructType] = {}

    def to_carry(self) -> str | None:
        """The fields seen so far that the settings use."""
        seen = reduce(_joined, self._inferred.values(), self._known)
        used = [field for field in seen if self._settings.mentions(field.name)]
        return T.StructType(used).json() if used else None

    def of(self, lines: DataFrame, origin: str) -> T.StructType:
        """Takes a pass over the lines, the first time, unless --record-schema is given."""
        if self._settings.record_schema:
            return declared_schema(lines, self._settings)
        if origin not in self._inferred:
            self._inferred[origin] = _joined(self._known, self._infer(lines))
        return self._inferred[origin]

    def _infer(self, lines: DataFrame) -> T.StructType:
        spark, items = lines.sparkSession, self._settings.items
        # PySpark would pass the lines through Python to infer from them.
        strings = getattr(lines.select(TEXT)._jdf, "as")(
            spark._jvm.org.apache.spark.sql.Encoders.STRING()  # type: ignore[union-attr]
        )
        reader = spark.read.options(**(self._settings.parser_options | _OPTIONS))._jreader
        # Spark would take two spellings of a name for one, and then parse only that one.
        before = spark.conf.get(_CASE_SENSITIVE)
        spark.conf.set(_CASE_SENSITIVE, "true")
        try:
            with blaming("the JSON records"):
                schema = DataFrame(reader.json(strings), spark).schema
        finally:
            spark.conf.set(_CASE_SENSITIVE, str(before))
        schema = _spelled_once(schema, self._settings.reads)
        fields = [_stable(field) for field in schema if field.name != _CORRUPT]
        if items and not (self._settings.item_separator or self._settings.transaction):
            for i in matching(items, [field.name for field in fields]):
                if fields[i].dataType == T.StringType() and _holds_arrays(lines, fields[i]):
                    fields[i].dataType = T.ArrayType(T.StringType())
        return T.StructType(fields)


def declared_schema(lines: DataFrame, settings: InputSettings) -> T.StructType:
    with blaming("--record-schema"):
        return lines.sparkSession.createDataFrame([], str(settings.record_schema)).schema


def _spelled_once(record: T.StructType, is_used: Callable[[str], bool]) -> T.StructType:
    """The fields, one for each name in any letter case. One in use must have one spelling."""

    def inside(data_type: T.DataType) -> T.DataType:
        if isinstance(data_type, T.ArrayType):
            return T.ArrayType(inside(data_type.elementType))
        if isinstance(data_type, T.StructType):
            return _spelled_once(data_type, is_used)
        return data_type

    fields: dict[str, T.StructField] = {}
    for field in record:
        first = fields.setdefault(field.name.lower(), field)
        if first is not field and is_used(field.name):
            raise MfiError(
                f"the JSON records have both {first.name!r} and {field.name!r}; spell them "
                "alike, or choose one with --record-schema"
            )
    return T.StructType([T.StructField(f.name, inside(f.dataType)) for f in fields.values()])


def _holds_arrays(lines: DataFrame, field: T.StructField) -> bool:
    """Spark infers text for arrays with one stray value among them, which is just a bad row."""
    arrays = F.from_json(TEXT, f"{quoted(field.name)} array<string>")[field.name]
    return not lines.where(arrays.isNotNull()).isEmpty()


def _stable(field: T.StructField) -> T.StructField:
    """Fractions stay text, so that 5 reads the same whether or not its window also holds 5.5."""

    def stable(data_type: T.DataType) -> T.DataType:
        if isinstance(data_type, T.StructType):
            return T.StructType([_stable(inner) for inner in data_type])
        if isinstance(data_type, T.ArrayType):
            return T.ArrayType(stable(data_type.elementType))
        return T.StringType() if isinstance(data_type, T.FractionalType) else data_type

    return T.StructField(field.name, stable(field.dataType))


def _joined(old: T.StructType, new: T.StructType) -> T.StructType:
    """The new fields, and the old ones that this window lacks or has only as nulls."""

    def joined(before: T.DataType | None, now: T.DataType) -> T.DataType:
        if isinstance(before, T.StructType) and isinstance(now, T.StructType):
            return _joined(before, now)
        if isinstance(before, T.ArrayType) and isinstance(now, T.ArrayType):
            return T.ArrayType(joined(before.elementType, now.elementType))
        nested = isinstance(before, T.StructType | T.ArrayType)
        return before if before and nested else now

    types = {field.name.lower(): field.dataType for field in old}
    fields = [T.StructField(f.name, joined(types.get(f.name.lower()), f.dataType)) for f in new]
    return T.StructType(fields + [field for field in old if not matching(field.name, new.names)])


def json_table(lines: DataFrame, fields: JsonFields, origin: str, settings: InputSettings) -> Table:
    """A row for each record; or with --baskets, for each array."""
    text = F.col(TEXT)
    lines = lines.where(F.btrim(text, F.lit(" \t\r\n")) != "")
    if settings.baskets:
        frame = lines.withColumn(BASKET, F.from_json(text, "array<string>"))
        problem = bad_bytes(text, settings).when(F.col(BASKET).isNull(), "it is not a JSON array")
        return Table(frame.withColumn(PROBLEM, problem), origin)

    schema = fields.of(lines, origin)
    # All the names stay, for messages, but a value that is not used cannot make its row bad.
    read = [f if settings.reads(f.name) else T.StructField(f.name, T.StringType()) for f in schema]
    # Inside an object, anything after the record is an error. Alone, it would be passed over.
    wrapped = F.concat(F.lit('{"record":'), text, F.lit("}"))
    outer = T.StructType().add("record", T.StructType(read)).add(_CORRUPT, T.StringType())
    parsed = F.col(_RECORD)
    malformed = "it is not one JSON record, or a field is not of the type that it has elsewhere"
    is_malformed = parsed[_CORRUPT].isNotNull() | parsed["record"].isNull()
    problem = bad_bytes(text, settings).when(is_malformed, malformed).alias(PROBLEM)
    frame = lines.withColumn(
        _RECORD, F.from_json(wrapped, outer, settings.parser_options | _OPTIONS)
    )
    return Table(frame.select(*lines.columns, f"{_RECORD}.record.*", problem), origin)
