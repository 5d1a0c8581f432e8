"""Spark's SQL as a syntax tree, and the small languages inside its literals in DuckDB's terms."""

import re
from zoneinfo import ZoneInfo

import pyarrow as pa
from sqlglot import exp
from sqlglot.dialects.spark import Spark
from sqlglot.errors import ParseError, SqlglotError
from sqlglot.tokens import Token, TokenType

from mfi_core.errors import MfiError
from mfi_core.inputs.sql_functions import FUNCTIONS
from mfi_core.settings.time_format import PATTERN_PIECE, spark_pattern, time_regex, unquoted

_OWN_SYNTAX = {"cast", "try_cast", "trim", "substring", "position", "regexp", "char"}
# Operators whose precedence among each other sqlglot and Spark do not agree on.
_RANKED_OTHERWISE = (
    {"bitwiseand", "bitwiseor", "bitwisexor", "dpipe"},
    {"dpipe", "add"},
    {"dpipe", "sub"},
    {"eq", "neq", "nullsafeeq", "lt", "lte", "gt", "gte"},
)
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "\\": "\\", "'": "'", '"': '"'}
_TYPES = {
    **{"TEXT": pa.string(), "VARCHAR": pa.string(), "CHAR": pa.string(), "BINARY": pa.binary()},
    **{"TINYINT": pa.int8(), "SMALLINT": pa.int16(), "INT": pa.int32(), "BIGINT": pa.int64()},
    **{"FLOAT": pa.float32(), "DOUBLE": pa.float64(), "BOOLEAN": pa.bool_(), "DATE": pa.date32()},
    **dict.fromkeys(("TIMESTAMP", "TIMESTAMPTZ", "TIMESTAMPLTZ"), pa.timestamp("us", "UTC")),
    "TIMESTAMPNTZ": pa.timestamp("us"),
}
_STRFTIME = {
    **{"yyyy": "%Y", "y": "%Y", "yy": "%y", "M": "%-m", "MM": "%m", "MMM": "%b", "MMMM": "%B"},
    **{"d": "%-d", "dd": "%d", "D": "%-j", "DDD": "%j", "H": "%-H", "HH": "%H", "h": "%-I"},
    **{"hh": "%I", "m": "%-M", "mm": "%M", "s": "%-S", "ss": "%S", "SSS": "%g", "SSSSSS": "%f"},
    **{"a": "%p", "E": "%a", "EE": "%a", "EEE": "%a", "EEEE": "%A"},
}
_UNITS = {"yyyy": "year", "yy": "year", "mon": "month", "mm": "month", "dd": "day"}
_REGEX_PIECE = re.compile(r"\\Q.*?(?:\\E|$)|\\.|\[\^?\]?(?:\\.|[^]\\])*\]|.", re.DOTALL)


def parse(sql: str) -> exp.Expr:
    """A call becomes an `Anonymous` node named `name()`, whatever sqlglot knows of the function."""
    dialect = Spark()
    try:
        tokens = dialect.tokenize(sql)
        for place, token in enumerate(tokens):
            if token.token_type == TokenType.STRING:
                token.text = _unescaped(sql[token.start + 1 : token.end])
            elif token.token_type == TokenType.L_PAREN and place:
                _mark_call(tokens, place - 1)
        trees = [tree for tree in dialect.parser().parse(tokens, sql) if tree]
    except SqlglotError as error:
        raise MfiError(_syntax_error(error)) from None
    if len(trees) != 1 or isinstance(trees[0], exp.Alias):
        raise MfiError("Syntax error: give one expression, with backticks around names with spaces")
    for node in trees[0].find_all(exp.Binary):
        inner = {node.left.key, node.right.key} - {node.key}
        if any(node.key in group and inner & group for group in _RANKED_OTHERWISE):
            raise MfiError(f"put parentheses in {written(node)}, to say what comes first")
    return trees[0]


def _mark_call(tokens: list[Token], place: int) -> None:
    token, name = tokens[place], tokens[place].text.lower()
    if name == "extract" and len(tokens) > place + 3:  # extract(a FROM b) is date_part('a', b)
        tokens[place + 2].token_type = TokenType.RAW_STRING
        tokens[place + 3].token_type, name = TokenType.COMMA, "date_part"
    is_name = token.token_type == TokenType.VAR or name in (*FUNCTIONS, "map", "struct", "first")
    if is_name and name not in _OWN_SYNTAX:
        token.token_type, token.text = TokenType.VAR, f"{name}()"


def _syntax_error(error: SqlglotError) -> str:
    if isinstance(error, ParseError) and error.errors:
        return f"Syntax error at or near '{error.errors[0]['highlight']}'"
    return "Syntax error: a quote or a comment is not closed"


def _unescaped(text: str) -> str:
    """Spark drops the backslash of an escape that it lacks. Kept, it lets '\\d' be a regex."""

    def character(found: re.Match[str]) -> str:
        if found[1] or found[2]:
            return chr(int(found[1], 16) if found[1] else int(found[2], 8))
        return _ESCAPES.get(found[0][1], found[0])

    return re.sub(r"\\(?:u([0-9a-fA-F]{4})|([01][0-7]{2})|.)", character, text)


def written(node: exp.Expr) -> str:
    """The node as the user might have written it."""
    return node.sql("spark", normalize_functions=False).replace("()(", "(")


def schema(ddl: str) -> pa.Schema:
    """The fields that a list such as `id string, skus array<int>` declares."""
    whole = ddl if re.match(r"\s*struct\s*<", ddl, re.IGNORECASE) else f"struct<{ddl}>"
    cast = parse(f"cast(x AS {whole})")
    if not isinstance(cast, exp.Cast):
        raise MfiError("Syntax error")
    fields = pa.schema(arrow_type(cast.to))
    if len({name.lower() for name in fields.names}) < len(fields):
        raise MfiError("it names a field twice")
    return fields


def arrow_type(node: exp.Expr) -> pa.DataType:
    """Spark's type, in Arrow."""
    name, inner = node.this.name if isinstance(node, exp.DataType) else "", node.expressions
    if name == "DECIMAL" and len(inner) <= 2:
        digits, scale, *_ = (
            [*(int(number.name) for number in inner or ()), 0, 0] if inner else (10, 0)
        )
        if 0 < digits <= 38 and scale <= digits:
            return pa.decimal128(digits, scale)
    if name == "ARRAY" and len(inner) == 1:
        return pa.list_(arrow_type(inner[0]))
    if name == "MAP" and len(inner) == 2:
        return pa.map_(*map(arrow_type, inner))
    if name == "STRUCT" and inner and all(field.args.get("kind") for field in inner):
        return pa.struct([(field.name, arrow_type(field.args["kind"])) for field in inner])
    if name not in _TYPES:
        raise MfiError(f"{written(node)} is not a type that can be read")
    return _TYPES[name]


def regex(pattern: str, splits: bool = False) -> str:
    """Java's regular expression for RE2, unless RE2 would take it and mean something else."""
    pieces = _REGEX_PIECE.findall(pattern)
    for piece in pieces:
        if piece.startswith("[") and re.search(r"\[|&&", re.sub(r"\\.", "", piece[1:])):
            raise MfiError(f"the pattern '{pattern}' nests classes; write [ in a class as \\[")
    if splits and {"^", r"\A", r"\b", r"\B"} & set(pieces):
        raise MfiError(f"split cannot take an anchor, as in '{pattern}'; use regexp_extract_all")
    return pattern


def replacement(text: str) -> str:
    """Java writes a group as `$1`, and RE2 as `\\1`."""

    def piece(found: re.Match[str]) -> str:
        if found[0] in ("$", "\\"):
            raise MfiError(f"in the replacement '{text}', write a group as $1 and a dollar as \\$")
        return f"\\{found[1]}" if found[1] else found[2].replace("\\", r"\\")

    return re.sub(r"\$(\d)|\\(.)|[$\\]", piece, text)


def json_path(path: str) -> str:
    """DuckDB quotes a key as `."key"`."""
    step = r"""\.([^.\[*"]+)|\['([^'"*]+)'\]|(\[\d+\])"""
    if not re.fullmatch(rf"\$(?:{step})*", path):
        raise MfiError(
            f"the JSON path '{path}' is not supported; write it like $.a.b[0], with no *"
        )
    return re.sub(step, lambda found: found[3] or f'."{found[1] or found[2]}"', path)


def strftime(pattern: str) -> str:
    """Spark's pattern for writing a time."""
    text = ""
    for piece in PATTERN_PIECE.finditer(pattern):
        if (piece[1] and piece[0] not in _STRFTIME) or piece[0] in "[]'":
            raise MfiError(f"{piece[0]} in '{pattern}' is not supported; use {' '.join(_STRFTIME)}")
        text += _STRFTIME.get(piece[0]) or unquoted(piece[0]).replace("%", "%%")
    return text


def strptime(pattern: str) -> str:
    """Spark's pattern for reading a time, as a `time_regex`."""
    try:
        spark_pattern(pattern.replace("%", ""))
    except ValueError:
        raise MfiError(f"'{pattern}' cannot be read; write it like 'dd/MM/yyyy HH:mm'") from None
    return time_regex(pattern)


def zone(name: str) -> str:
    """A zone that has a name."""
    try:
        return ZoneInfo(name).key
    except KeyError, ValueError, OSError:
        raise MfiError(f"the zone '{name}' is unknown; write it like Europe/London") from None


def unit(name: str) -> str:
    """What a time is truncated to."""
    known = ("year", "quarter", "month", "week", "day", "hour", "minute", "second")
    if (found := _UNITS.get(name.lower(), name.lower())) not in known:
        raise MfiError(f"the unit '{name}' is not supported; use {', '.join(known)}")
    return found
