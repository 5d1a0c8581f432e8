"""A DuckDB query that is built a step at a time, and Spark's rules for the types of its values."""

import re
from typing import TYPE_CHECKING, NamedTuple

import pyarrow as pa

from mfi_core.errors import MfiError

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

TYPES = {
    **{"text": pa.string(), "int": pa.int64(), "double": pa.float64(), "bool": pa.bool_()},
    **{"date": pa.date32(), "clock": pa.timestamp("us"), "instant": pa.timestamp("us", "UTC")},
}
NUMBERS = {"int", "decimal", "double"}
TIMES = {"date", "clock", "instant"}

_MONTHS = {"year": 12, "month": 1}
_SECONDS = {"week": 604_800, "day": 86_400, "hour": 3600, "minute": 60, "second": 1}
_KINDS = {
    **{"null": "null", "string": "text", "int": "int", "decimal": "decimal", "bool": "bool"},
    **{"float": "double", "double": "double", "date": "date", "timestamp": "clock"},
    **{"list": "list", "map": "map", "struct": "struct"},
}
# From one kind to another. `#` is the value, and `#z` the time zone.
_CASTS = {
    ("text", "int"): r"if(regexp_matches(#, '^\s*[-+]?(\d+\.?|\.)\d*\s*$'), "
    r"regexp_replace(#, '^\s*([-+]?)(\d*)(?s:.*)', '\10\2'), NULL)",
    ("text", "double"): "text_double(#)",
    ("text", "decimal"): "if(contains(#, '_'), NULL, #)",
    ("text", "bool"): "trim(#)",
    ("text", "date"): r"regexp_extract(pad_date(#), '^(\d{4}-\d\d?-\d\d?)($|[ T])', 1)",
    ("text", "instant"): "make_timestamptz(parse_time(pad_time(#, #z), '', #z))",
    ("text", "clock"): r"make_timestamp(parse_time(regexp_replace(pad_date(#), "
    r"'(:[\d.]+) *[-+A-Z].*', '\1'), '', 'UTC'))",
    ("double", "text"): "float_text(#)",
    ("double", "int"): "trunc(#)",
    ("double", "decimal"): "#::TEXT",
    ("decimal", "text"): r"regexp_replace(#::TEXT, '^(-?)\.', '\10.')",
    ("decimal", "int"): "trunc(#)",
    ("decimal", "double"): "#::TEXT",
    **dict.fromkeys(((kind, "bool") for kind in NUMBERS), "# <> 0"),
    **dict.fromkeys(
        ((kind, "instant") for kind in NUMBERS),
        "TRY(make_timestamptz(trunc(#::DOUBLE * 1e6)::BIGINT))",
    ),
    **dict.fromkeys((("date", "instant"), ("clock", "instant")), "instant(#::TIMESTAMP, #z)"),
    **dict.fromkeys((("instant", kind) for kind in ("text", "date", "clock")), "clock(#, #z)"),
    ("instant", "int"): "seconds(#)",
    ("instant", "double"): "epoch_us(#) / 1e6",
    **dict.fromkeys(((kind, "text") for kind in ("int", "bool", "date", "clock")), "#"),
    **dict.fromkeys(((kind, to) for kind in ("int", "bool") for to in NUMBERS), "#"),
    **dict.fromkeys((("date", "clock"), ("clock", "date")), "#"),
    ("other", "text"): "#",
}


def kind_of(of: pa.DataType) -> str:
    """What Spark's rules go by. A `clock` is a timestamp without a zone, an `instant` has one."""
    name = re.split(r"[^a-z]", str(of))[0]
    return "instant" if getattr(of, "tz", None) else _KINDS.get(name, "other")


def quoted(text: str) -> str:
    """Text in DuckDB's SQL."""
    return "'" + text.replace("'", "''") + "'"


class Value(NamedTuple):
    """A step's name, or SQL that needs none. `source` is the user's SQL, unless it is a literal."""

    sql: str
    type: pa.DataType
    source: str = ""

    @property
    def kind(self) -> str:
        return kind_of(self.type)


NULL = Value("NULL", pa.null())


class Select:
    """Each step is a column, so that SQL which repeats its arguments does not repeat their work.

    All steps are computed for all rows, so none may fail on a row's value. `problems` are the
    places where text is used as a number: the SQL that says when it is none, and the text.
    """

    def __init__(self, connection: DuckDBPyConnection, zone: str):
        self.connection, self.zone = connection, quoted(zone)
        self.problems: list[tuple[str, Value]] = []
        self._types: dict[str, pa.DataType] = {}
        self._depths: dict[str, int] = {}
        self._steps: dict[str, Value] = {}
        self._parameters: set[str] = set()

    def input(self, of: pa.DataType, parameter: bool = False) -> Value:
        """A column of the table `batch`, or a lambda's parameter."""
        name = f"v{len(self._types)}"
        self._types[name], self._depths[name] = of, 0
        if parameter:
            self._parameters.add(name)
        return Value(name, of)

    def step(self, sql: str) -> Value:
        """The value of `sql`. DuckDB says what its type is."""
        if sql in self._steps:
            return self._steps[sql]
        unquoted = re.sub("'[^']*'", "", sql)
        used = set(re.findall(r"\bv\d+\b", unquoted)) & self._types.keys()
        empty = pa.table(
            {"_": pa.nulls(0), **{name: pa.nulls(0, self._types[name]) for name in used}}
        )
        of = self.connection.from_arrow(empty).project(sql).to_arrow_table().schema.types[0]
        free = used & self._parameters - set(re.findall(r"lambda (v\d+)", unquoted))
        if free or not used:  # constants stay in place, since some functions take only those
            return Value(f"({sql})", of)
        value = self._steps[sql] = self.input(of)
        self._depths[value.sql] = 1 + max(self._depths[name] for name in used)
        return value

    def select(self, *results: str) -> str:
        """The whole query."""
        layers: dict[int, list[str]] = {}
        for sql, value in self._steps.items():
            layers.setdefault(self._depths[value.sql], []).append(f"{sql} AS {value.sql}")
        source = "batch"
        for depth in sorted(layers):
            source = f"(SELECT *, {', '.join(layers[depth])} FROM {source})"
        return f"SELECT {', '.join(results)} FROM {source}"

    def cast(self, value: Value, to: pa.DataType) -> Value:
        """Spark's cast, which gives null where it fails."""
        kinds = (value.kind, kind_of(to))
        if value.type == to or to == pa.null() or kinds == ("instant", "instant"):
            return value
        if kinds == ("list", "list"):
            element = self.input(value.type.value_type, parameter=True)
            each = self.cast(element, to.value_type)
            return self.step(f"list_transform({value.sql}, lambda {element.sql}: {each.sql})")
        if kinds == ("list", "text"):
            texts = self.cast(value, pa.list_(to)).sql
            filled = f"list_transform({texts}, lambda e: coalesce(e, 'null'))"
            return self.step(f"if({texts} IS NULL, NULL, '[' || joined({filled}, ', ') || ']')")
        as_it_is = value.kind == "null" or (
            kinds[0] == kinds[1] and value.kind in {*NUMBERS, *TIMES}
        )
        if not as_it_is and kinds not in _CASTS:
            raise MfiError(f"{value.source or 'a value'} is {value.type}, where {to} is needed")
        template = "TRY(decode(#))" if pa.types.is_binary(value.type) else _CASTS.get(kinds, "#")
        sql = re.sub("#z?", lambda found: self.zone if found[0] == "#z" else value.sql, template)
        name = self.connection.from_arrow(pa.table({"_": pa.nulls(0, to)})).types[0]
        return self.step(f"TRY_CAST({sql} AS {name})")

    def alike(self, values: list[Value]) -> list[Value]:
        """The values in one type, as the branches of a CASE: text if any is text."""
        kinds = {value.kind for value in values} - {"null"}
        for kind in ("text", "double", "instant", "clock"):
            if kind in kinds and len(kinds) > 1:
                return [self.cast(value, TYPES[kind]) for value in values]
        if len(kinds) > 1 and not kinds <= NUMBERS:
            raise MfiError(f"{' and '.join(sorted(kinds))} values do not go together; cast one")
        if kinds == {"list"}:
            lists = [value.type for value in values if value.kind == "list"]
            if pa.string() in [of.value_type for of in lists]:
                return [self.cast(value, pa.list_(pa.string())) for value in values]
        return values

    def restrict(self, start: int, to: str) -> None:
        """Let the problems from `start` on count only in rows where `to` is true."""
        self.problems[start:] = [(f"{when} AND {to}", text) for when, text in self.problems[start:]]

    def number(self, value: Value) -> Value:
        """Text becomes a double. Blank text is a missing number; other text is a problem."""
        if value.kind in NUMBERS:
            return value
        if value.kind not in ("text", "null"):
            raise MfiError(f"{value.source or 'a value'} is {value.type}, not a number; cast it")
        number = self.cast(value, pa.float64() if value.kind == "text" else pa.int32())
        problem = (f"{number.sql} IS NULL AND trim({value.sql}, ' \t\r\n\xa0') <> ''", value)
        if value.kind == "text" and value.source:
            self.problems.append(problem)
        return number

    def compared(self, left: Value, operator: str, right: Value) -> str:
        """The SQL of a comparison."""
        cast, sides, kinds = self.cast, [left, right], {left.kind, right.kind}

        def compare(values: list[Value]) -> str:
            return f"({values[0].sql} {operator} {values[1].sql})"

        def as_numbers(numbers: list[Value]) -> str:
            """Doubles would merge long ids, so those that tie are compared digit by digit."""
            doubles = [n if n.type == pa.int32() else cast(n, pa.float64()) for n in numbers]
            if "double" in kinds or any(side.type == pa.int32() for side in sides):
                return compare(doubles)
            exact = compare([cast(side, pa.decimal128(38, 3)) for side in sides])
            long = f"abs({doubles[0].sql}) BETWEEN 1e14 AND 1e34"
            return (
                f"if({long} AND {doubles[0].sql} = {doubles[1].sql}, {exact}, {compare(doubles)})"
            )

        if "text" in kinds and kinds & NUMBERS:
            return as_numbers([self.number(side) for side in sides])
        cells = kinds == {"text"} and left.source and right.source
        if cells and operator in ("<", "<=", ">", ">="):
            both = " AND ".join(f"isfinite({cast(side, pa.float64()).sql})" for side in sides)
            return f"if({both}, {as_numbers(sides)}, {compare(sides)})"
        for kind in ("instant", "clock", "date", "double", "int", "bool"):
            if kind in kinds and len(kinds - {"null"}) == 2 and kinds != {"int", "decimal"}:
                if kinds & TIMES and kinds & NUMBERS:
                    raise MfiError("a time cannot be compared with a number; quote the date")
                return compare([cast(side, TYPES[kind]) for side in sides])
        return compare(sides)

    def field(self, of: Value, name: str) -> Value:
        """Null if this batch lacks the field. Of an array, that field of each element."""
        if of.kind == "list":
            element = self.input(of.type.value_type, parameter=True)
            each = self.field(element, name)
            return self.step(f"list_transform({of.sql}, lambda {element.sql}: {each.sql})")
        if of.kind == "map":
            return self.step(f"{of.sql}[{quoted(name)}]")
        if of.kind not in ("struct", "null"):
            raise MfiError(f"{of.source or 'a value'} is {of.type}, which has no field {name}")
        if of.kind == "null" or name.lower() not in (field.name.lower() for field in of.type):
            return NULL
        return self.step(f"struct_extract({of.sql}, {quoted(name)})")

    def shifted(self, time: Value, count: int, unit: str) -> Value:
        """Months and whole days move the clock, and what is left moves the instant."""
        if unit not in _MONTHS | _SECONDS:
            raise MfiError(f"an interval's unit is one of {', '.join(_MONTHS | _SECONDS)}")
        seconds = count * _SECONDS.get(unit, 0)
        months, days = count * _MONTHS.get(unit, 0), int(seconds / 86_400)
        rest, cast = (seconds - days * 86_400) * 10**6, self.cast
        calendar = f"to_months({months}) + to_days({days})"
        if time.kind == "date" and unit not in ("hour", "minute", "second"):
            return self.step(f"({time.sql} + {calendar})::DATE")
        if time.kind == "clock":
            return self.step(f"{time.sql} + {calendar} + to_microseconds({rest})")
        moved = cast(time, TYPES["instant"])
        if months or days:
            moved = cast(self.step(f"{cast(moved, TYPES['clock']).sql} + {calendar}"), moved.type)
        moved = self.step(f"make_timestamptz(epoch_us({moved.sql}) + {rest})")
        return cast(moved, time.type) if time.kind == "text" else moved
