"""Small Spark expressions that readers and shapes share, and the user's own SQL."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager

from py4j.protocol import Py4JJavaError
from pyspark.errors import AnalysisException
from pyspark.sql import Column
from pyspark.sql import functions as F
from pyspark.sql import types as T

from mfi_core.errors import MfiError
from mfi_core.spark.inputs.advice import excerpt

# Longer numbers are ids, which a comparison as doubles would merge.
_DIGITS = r"\d{1,15}(?:\.\d+)?(?![\w.])"
_NUMBER = rf"[-+]?{_DIGITS}"
_COMPARES = r"(?<![-<>=!])(?:<=>|[<>!=]=|<>|[<>=])(?![<>=])"
_NAME = r"(?:`[^`]+`|\b[^\W\d][\w.]*)"
_STRING = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
_COMPARED_NUMBERS = re.compile(
    rf"""(?P<name>{_NAME}) (?P<among> (?:\s+NOT)? \s+IN \s*\( (?:\s*{_NUMBER}\s*,?)+ \) )
    | {_STRING} | `[^`]*`
    | (?P<numbers> {_COMPARES} [\s(]*{_NUMBER}
        | \bBETWEEN \s+{_NUMBER} \s+AND \s+{_NUMBER}
        | (?:^|\(|\b(?:AND|OR|NOT|WHEN)\b) \s*{_NUMBER} (?=\s*{_COMPARES}) )""",
    re.IGNORECASE | re.VERBOSE,
)


def quoted(name: str) -> str:
    """A column's name in SQL, whatever dots and spaces it holds."""
    return "`" + name.replace("`", "``") + "`"


def literal(text: str) -> str:
    """Text in SQL. Wide expressions are built as SQL, as each `Column` is a call into the JVM."""
    return (
        "'" + "".join(c if c.isalnum() or ord(c) > 127 else f"\\u{ord(c):04x}" for c in text) + "'"
    )


def regex(text: str) -> str:
    """Text in a Java regular expression. Spark splits fastest on one character, or its escape."""
    return re.sub(r"[.$|()\[\]{}^?*+\\&-]", r"\\\g<0>", text)


def no_problem() -> Column:
    return F.lit(None).cast("string")


def message(*parts: str | Column) -> Column:
    return F.concat_ws("", *(F.lit(p) if isinstance(p, str) else p.cast("string") for p in parts))


def blank_as_null(text: Column) -> Column:
    return F.nullif(F.btrim(text, F.lit(" \t\r\n\xa0")), F.lit(""))


def as_text(value: Column, data_type: T.DataType) -> Column:
    """A cell as trimmed text; null if it is empty. pandas stores 5 as 5.0 beside a missing one."""
    if isinstance(data_type, T.StringType):
        return blank_as_null(value)
    if isinstance(data_type, T.FloatType | T.DoubleType):
        whole = (F.abs(value) < 2**53) & (value == F.floor(value))
        number = F.when(whole, value.cast("long").cast("string")).otherwise(value.cast("string"))
        return F.when(~F.isnan(value), number)
    return value.cast("string")


def repaired(text: Column) -> Column:
    """Text in which each invalid byte has become U+FFFD."""
    if hasattr(F, "make_valid_utf8"):  # Spark 4, whose `decode` would raise
        return F.make_valid_utf8(text)
    return F.decode(text.cast("binary"), "UTF-8")


def garbled(text: Column) -> Column:
    """Whether decoding failed somewhere, or UTF-16 was taken for bytes."""
    return text.contains("\ufffd") | text.contains("\0")


def user_sql(text: str) -> Column:
    """The user's expression, in which text compares with a number as decimals.

    Left alone, Spark casts the text to the number's own type: '0.5' > 0 is false, or an error.
    """

    def as_decimals(found: re.Match[str]) -> str:
        if found["name"] and found["name"].upper() not in ("NOT", "END"):
            return f"try_cast({found['name']} AS DECIMAL(38, 9)){found['among']}"
        if found["numbers"]:
            return re.sub(_DIGITS, r"\g<0>D", found[0])
        return found[0]

    return F.expr(_COMPARED_NUMBERS.sub(as_decimals, text))


def compared_with_numbers(text: str) -> list[str]:
    """The columns that the user's SQL compares, bare, with a number, or multiplies or divides."""
    number = rf"(?:{_NUMBER}|[-+]?\.\d+)"
    after = rf"\s*(?:[*/%]|(?:{_COMPARES}|[-+]|(?:NOT\s+)?(?:BETWEEN|IN)\b)[\s(]*{number})"
    before = rf"(?:[*/%]|(?<![\w.]){number}\s*{_COMPARES})\s*"
    pattern = rf"{_STRING}|({_NAME})(?={after})|{before}({_NAME})(?![\w.]|\s*\()|`[^`]*`"
    return list(filter(None, map("".join, re.findall(pattern, text, re.IGNORECASE))))


def first_sentence(error: object) -> str:
    """Spark's message, without its error class, state and query plan."""
    if isinstance(error, Py4JJavaError):
        error = error.java_exception.getMessage()
    line = re.sub(r"^\[[\w.]+\] ", "", str(error).strip().partition("\n")[0])
    line = re.sub(r"`__mfi_\w+`, |, `__mfi_\w+`", "", line)  # ours, among the suggested columns
    return excerpt(re.split(r" ?SQLSTATE|; line \d", line)[0].rstrip(".; "), 300)


@contextmanager
def blaming(option: str) -> Iterator[None]:
    """Report Spark's objection to a plan as a fault in `option`, without PySpark's log."""
    before = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        yield
    except AnalysisException as error:
        raise MfiError(f"{option}: {first_sentence(error)}") from None
    finally:
        logging.disable(before)


def url_decoded(encoded: Column) -> Column:
    """`%20` as a space. A plus, or a lone percent sign, stands for itself."""
    kept = F.regexp_replace(encoded, "%(?![0-9A-Fa-f]{2})", "%25")
    return F.url_decode(F.replace(kept, F.lit("+"), F.lit("%2B")))
