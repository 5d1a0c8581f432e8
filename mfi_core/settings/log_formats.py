"""`--log-format`: what starts a record in each format, as RE2, and which columns it has."""

import re
from functools import cache
from typing import NamedTuple


class LogFormat(NamedTuple):
    start: str  # matches a record's first line; `level` and `level__2` both give the column `level`
    columns: tuple[str, ...]
    fields: tuple[str, ...]  # the columns that give items unless others are named
    example: str = ""
    message: str | None = "message"  # the column that takes the lines below the first
    stamp: str = ""  # matches the time within `start`


def _numbered(regex: str) -> str:
    """RE2 wants a different name for each group."""
    return re.sub(r"\(\?P<\w+", lambda found: f"{found[0]}__{found.start()}", regex)


_CLOCK = r"\d\d?:\d\d:\d\d(?:[.,]\d+)?"
_ISO = rf"\d{{4}}[-/]\d\d[-/]\d\d[T ]{_CLOCK}(?:Z| ?[-+]\d\d:?\d\d| UTC| GMT)?"
_DAY = r"[A-Z][a-z]{2} [ \d]?\d"
_SYSLOG_TIME = rf"{_ISO}|{_DAY}(?: \d{{4}})? {_CLOCK}"
_LOG4J_TIME = (
    rf"{_ISO}|\d\d[-/. ](?:\d\d|[A-Z][a-z]{{2}})[-/. ]\d{{2,4}} {_CLOCK}"
    rf"|\d{{6}} \d{{6}}|[A-Z][a-z]{{2}} {_DAY} {_CLOCK} \d{{4}}"
)
_STAMP = rf"\[?(?P<time>{_LOG4J_TIME})\]?"
_LEVELS = "TRACE|DEBUG|INFO|NOTICE|WARNING|WARN|ERROR|SEVERE|FATAL|CRITICAL|CONFIG|FINE(?:R|ST)?"
_LEVEL = (
    rf"(?:\[ *(?:\w+:)?(?P<level>(?i:{_LEVELS}|crit|alert|emerg)) *\]"
    rf"|(?P<level>{_LEVELS})\b|(?P<level>{_LEVELS.lower()}):)"
)
_GAP = r"[ \t|-]*"
_THREAD = r"\[ *(?P<thread>(?:[^][]|\[[^][]*\])*?) *\]"
_LOGGER = r"(?P<logger>[A-Za-z_][\w.$/-]*)(?::[\w<>]+)?(?::\d+)?"
_BEFORE_LEVEL = rf"(?:{_GAP}(?:{_THREAD}|\{{[^}}]*\}}|\d+\b))*?"
_AFTER_LEVEL = (
    rf"(?:\[{_LOGGER} *\]|(?: +\d+ ---)?(?:[ \t|]*{_THREAD})*"
    rf"(?:[ \t|]+{_LOGGER} *:(?: |$)|{_GAP}{_LOGGER} +[-|] "
    r"| (?P<logger>(?:[a-z]\w*\.){2,}[A-Z]\S*) )?)"
)
_LOG4J = (
    rf"^(?:(?:{_STAMP}[: ])?(?P<level>{_LEVELS}):(?P<logger>[\w.]+):"
    rf"|(?:{_STAMP}|{_CLOCK}){_BEFORE_LEVEL}{_GAP}"
    rf"(?:{_LEVEL}{_AFTER_LEVEL}|{_LOGGER}[ \t|:-]+{_LEVEL})"
    rf"|{_LEVEL} +(?:{_THREAD} +)?{_STAMP}(?: +{_LOGGER} - )?"
    rf"|{_STAMP})(?:[ \t]*[-|:](?: |$))?[ \t]*"
)
_SYSLOG = (
    rf"^(?:<(?P<priority>\d{{1,3}})>1 (?:-|(?P<time>{_ISO})) "
    r"(?:-|(?P<host>\S+)) (?:-|(?P<program>\S+)) "
    r"(?:-|(?P<pid>\S+)) (?:-|(?P<msgid>\S+)) "
    r'(?:-|(?P<data>(?:\[(?:[^]"]|"(?:[^"\\]|\\.)*")*\])+))(?: \x{feff}?|$)'
    rf"|(?:<(?P<priority>\d{{1,3}})>)?(?P<time>{_SYSLOG_TIME}) "
    r"(?:(?P<host>[^\s[]*[^\s:[]) +)?"
    r"(?:(?P<program>[^\s:[]+|[^:[]{1,40}?)\[(?P<pid>\d+)\](?: \([^)]*\))?:"
    r"|(?P<program>[^\s:]+):)? *)"
)

LOG_FORMATS = {
    "access": LogFormat(
        r"^(?:\S+ ){3,}\[\d\d[^]]*:\d\d:"
        r"|^(?:\S+ )?(?:\d+\.\d+\.\d+\.\d+|[\da-f:]*::[\da-f:]+|(?:[\da-f]+:){3}[\da-f:]+)(?: |$)",
        (
            *("time", "vhost", "client", "user", "method", "path", "query", "protocol", "status"),
            *("bytes", "referrer", "agent", "rest", "level", "message"),
        ),
        ("vhost", "client", "method", "path", "status"),
        '10.0.0.1 - - [01/Mar/2025:09:30:00 +0000] "GET / HTTP/1.1" 200 512',
        message=None,
    ),
    "syslog": LogFormat(
        _numbered(_SYSLOG),
        ("time", "host", "program", "pid", "facility", "level", "msgid", "data", "message"),
        ("host", "program", "level"),
        "Mar  1 09:30:00 web1 sshd[42]: text",
        stamp=_SYSLOG_TIME,
    ),
    "log4j": LogFormat(
        _numbered(_LOG4J),
        ("time", "level", "thread", "logger", "message"),
        ("level", "logger"),
        "2025-03-01 09:30:00,123 INFO [main] shop.Cart: text",
        stamp=_LOG4J_TIME,
    ),
    "logfmt": LogFormat(
        r"^[\w.@/-]+=",
        ("time", "level", "message"),
        ("*",),
        'time=2025-03-01T09:30:00Z level=info msg="text"',
    ),
}


@cache
def log_format_of(text: str) -> LogFormat:
    """One of the named formats, or a regular expression's. Raises `ValueError`."""
    if text in LOG_FORMATS:
        return LOG_FORMATS[text]
    import pyarrow as pa
    import pyarrow.compute as pc

    # Arrow takes only named groups, and older versions only in Python's spelling.
    respelt = {"(": "(?:", "(?<": "(?P<"}
    pieces = r"\\.|\[\^?\]?(?:\[:\w+:\]|\\.|[^]])*\]|\((?!\?)|\(\?<(?=\w)"
    regex = re.sub(pieces, lambda found: respelt.get(found[0], found[0]), text)
    try:
        columns = tuple(pc.extract_regex(pa.array([""]), regex).type.names)
    except pa.ArrowInvalid as error:
        raise ValueError(
            f"{error}; write it for RE2, which has no look-around or back-reference, and give "
            "each group a name of its own"
        ) from None
    if not columns:
        raise ValueError(
            f"{text!r} is none of {', '.join(LOG_FORMATS)}, and has no named group; write a "
            r"regular expression like '^(?P<time>\S+) (?P<level>\w+) (?P<message>.*)'"
        )
    last = re.search(r"\(\?P<(\w+)>\.[*+]\)\$?$", regex)
    message = "message" if "message" in columns else last[1] if last else None
    # An indented line is part of a stack trace, whatever it holds further on.
    start = regex if regex.startswith("^") else rf"^(?:\S.*?)??(?:{regex})"
    return LogFormat(start, columns, ("*",), message=message)
