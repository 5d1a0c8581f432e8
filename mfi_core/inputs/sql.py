"""The user's SQL over Arrow. The dialect is Spark's: sqlglot parses it, and DuckDB runs it."""

import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from sqlglot import exp

from mfi_core.errors import MfiError
from mfi_core.inputs import sql_syntax as syntax
from mfi_core.inputs import times
from mfi_core.inputs.sql_functions import MACROS
from mfi_core.inputs.sql_query import Select, Value, quoted
from mfi_core.inputs.sql_translation import Translation

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_SEALED = {
    "threads": "1",
    "autoinstall_known_extensions": "false",
    "autoload_known_extensions": "false",
    "enable_external_access": "false",
}
_this_thread = threading.local()


class Evaluated(NamedTuple):
    """A value for each row, and why each row is bad: null if it is good, None if all are."""

    values: pa.Array
    problems: pa.Array | None


@dataclass(frozen=True)
class Expression:
    """A `--where` or a `--column`, checked when it is made. `option` is blamed for its faults."""

    sql: str
    option: str
    time_zone: str

    def __post_init__(self) -> None:
        with _blaming(self.option):
            _plan(self, None)

    def evaluate(self, column: Callable[[str], pa.Array], rows: int) -> Evaluated:
        """`column` gives the `rows` values of a column's name or dotted path."""
        with _blaming(self.option):
            arrays = [_resolved(column, name) for name in _plan(self, None).columns]
            only = arrays[0] if len(arrays) == 1 else None
            if not (isinstance(only, pa.DictionaryArray) and len(only.dictionary) < rows):
                return self._run(arrays, rows)
            distinct = pa.concat_arrays([only.dictionary, pa.nulls(1, only.dictionary.type)])
            codes = only.indices.cast(pa.int64()).fill_null(len(distinct) - 1)
            values, problems = self._run([distinct], len(distinct))
            return Evaluated(values.take(codes), problems and _if_any(problems.take(codes)))

    def _run(self, arrays: list[pa.Array], rows: int) -> Evaluated:
        arrays = [array.cast(_plain(array.type), safe=False) for array in arrays]
        plan = _plan(self, tuple(array.type for array in arrays))
        batch = pa.table([pa.nulls(rows), *arrays], ["_", *plan.columns.values()])
        connection: Any = _connection().register("batch", batch)
        found = connection.sql(plan.query).to_arrow_table()
        connection.unregister("batch")
        values, problems = (column.combine_chunks() for column in found.columns)
        if getattr(values.type, "tz", None):
            values = values.cast(pa.timestamp("us", self.time_zone))
        return Evaluated(values, _if_any(problems))


def declared_schema(ddl: str) -> pa.Schema:
    """The fields that `--record-schema` declares."""
    try:
        return syntax.schema(ddl)
    except MfiError as error:
        example = "'id string, skus array<int>'"
        raise MfiError(f"--record-schema: {error}; write it like {example}") from None


class _Translated(NamedTuple):
    columns: dict[str, str]  # the user's names, and the query's
    query: str


@lru_cache(maxsize=1024)
def _plan(expression: Expression, types: tuple[pa.DataType, ...] | None) -> _Translated:
    """Without `types` every column is null, which fits anywhere."""
    tree = syntax.parse(expression.sql)
    if tree.find(exp.Select, exp.Window, exp.Filter):
        raise MfiError(
            "an expression sees one row, so it can hold no subquery, window or aggregate"
        )
    known = dict(zip(_plan(expression, None).columns, types, strict=True)) if types else {}
    query = Select(_connection(), expression.time_zone)
    translation = Translation(query, lambda name: known.get(name, pa.null()))
    filters = expression.option == "--where"
    result = translation.condition(tree) if filters else translation.value(tree).sql
    cases = [f"WHEN {result} IS NOT NULL THEN NULL" if filters else "WHEN false THEN NULL"]
    for when, text in dict.fromkeys(query.problems):
        cases.append(f"WHEN {when} THEN {_not_a_number(text, filters)}")
    columns = {name: value.sql for name, value in translation.columns.items()}
    return _Translated(
        columns, query.select(f"{result} AS value", f"CASE {' '.join(cases)} END AS problem")
    )


def _not_a_number(text: Value, filters: bool) -> str:
    aim = "--where drop such rows" if filters else "--column take it as null"
    cure = f"' is not a number; to let {aim}, write try_cast({text.source} AS double)"
    start = text.source.replace("`", "") + " '"
    return f"{quoted(start)} || {text.sql} || {quoted(cure)}"


def _resolved(column: Callable[[str], pa.Array], name: str) -> pa.Array:
    try:
        return column(name)
    except MfiError as error:
        raise MfiError(f"cannot resolve `{name}`: {error}") from None


def _if_any(problems: pa.Array) -> pa.Array | None:
    return problems if problems.null_count < len(problems) else None


def _plain(of: pa.DataType) -> pa.DataType:
    """The nearest of the types that Spark has."""
    if pa.types.is_dictionary(of):
        return _plain(of.value_type)
    if pa.types.is_map(of):
        return pa.map_(_plain(of.key_type), _plain(of.item_type))
    if pa.types.is_struct(of):
        return pa.struct([(field.name, _plain(field.type)) for field in of])
    if pa.types.is_list(of) or pa.types.is_large_list(of) or pa.types.is_fixed_size_list(of):
        return pa.list_(_plain(of.value_type))
    if pa.types.is_timestamp(of):
        return pa.timestamp("us", of.tz and "UTC")
    if pa.types.is_unsigned_integer(of):
        return pa.decimal128(20, 0) if of == pa.uint64() else pa.int64()
    return {
        **dict.fromkeys((pa.large_string(), pa.string_view()), pa.string()),
        **{pa.large_binary(): pa.binary(), pa.date64(): pa.date32(), pa.float16(): pa.float32()},
    }.get(of, of)


@contextmanager
def _blaming(option: str) -> Iterator[None]:
    from duckdb import Error

    try:
        yield
    except (MfiError, Error) as error:
        said = str(error) if isinstance(error, MfiError) else str(error).partition("\n")[0]
        raise MfiError(f"{option}: {said}") from None
    except RecursionError:
        raise MfiError(f"{option}: it is nested too deeply; split it among --column") from None


def _connection() -> DuckDBPyConnection:
    if not hasattr(_this_thread, "connection"):
        import duckdb

        connection: Any = duckdb.connect(config={**_SEALED})
        connection.execute("SET TimeZone = 'UTC'")
        for function, parameters in (
            (_to_clock, ["BIGINT", "TEXT"]),
            (_from_clock, ["BIGINT", "TEXT"]),
            (_parse_time, ["TEXT", "TEXT", "TEXT"]),
            (_crc, ["TEXT"]),
        ):
            connection.create_function(
                function.__name__[1:],
                function,
                parameters,
                "BIGINT",
                type="arrow",
                null_handling="special",
            )
        for macro in MACROS.split(";\n"):
            connection.execute(f"CREATE MACRO {macro}")
        _this_thread.connection = connection
    return _this_thread.connection


# DuckDB calls these with a chunk of rows. Its own zones give a repeated hour the later offset.
def _to_clock(micros: pa.ChunkedArray, zone: pa.ChunkedArray) -> pa.Array:
    instants = micros.fill_null(0).to_numpy()
    offsets = times.wall_clock(instants, zone[0].as_py()) - instants // 10**6
    return pc.add(micros, offsets * 10**6)


def _from_clock(micros: pa.ChunkedArray, zone: pa.ChunkedArray) -> pa.Array:
    return times.from_timestamps(micros.combine_chunks().cast("timestamp[us]"), zone[0].as_py())


def _parse_time(text: pa.ChunkedArray, regex: pa.ChunkedArray, zone: pa.ChunkedArray) -> pa.Array:
    if pattern := regex[0].as_py():
        return times.from_text(text.combine_chunks(), pattern, zone[0].as_py())
    return times.from_iso(text.combine_chunks(), zone[0].as_py())


def _crc(text: pa.ChunkedArray) -> pa.Array:
    return pa.array([zlib.crc32((cell or "").encode()) for cell in text.to_pylist()], pa.int64())
