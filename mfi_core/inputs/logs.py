"""`--log-format`: the records of a raw log, as columns."""

import time
from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mfi_core.errors import MfiError
from mfi_core.inputs import times
from mfi_core.inputs.advice import UNCLOSED_QUOTE, excerpt, matching
from mfi_core.inputs.lines import garbled
from mfi_core.inputs.log_kernels import ACCESS_CELLS, access_cells, logfmt_pairs, stretches
from mfi_core.inputs.log_records import misfit, starts, uncoloured
from mfi_core.inputs.tables import Table
from mfi_core.inputs.values import bounds_of, distinct, is_text, lists_of, mask, value_type
from mfi_core.settings import InputSettings
from mfi_core.settings.time_format import MONTHS, time_regex

# By name, how to make each column: only those in use are made.
Columns = dict[str, Callable[[], pa.Array]]

_FITS = "--log-format"  # among a table's `found` or `missing`, like a field of JSON
_MOST_KEYS = 1000
_NEAR = 3  # a line that is no further than this from one of a stack trace is part of it
_ALIASES = {
    "time": ("time", "ts", "timestamp", "t"),
    "level": ("level", "lvl", "severity"),
    "message": ("message", "msg"),
}
_SEVERITIES = ["emerg", "alert", "crit", "err", "warning", "notice", "info", "debug"]
_FACILITIES = [
    *("kern", "user", "mail", "daemon", "auth", "syslog", "lpr", "news", "uucp", "cron"),
    *("authpriv", "ftp", "ntp", "audit", "alert", "clock", *(f"local{n}" for n in range(8))),
]
_EXCEPTION = (
    r"(?m)(?:(?:^|\s)(?P<name>(?:[\w$]+\.)*[A-Z][\w$]*(?:Exception|Error|Throwable))"
    r"|\n(?P<dotted>(?:[a-z_]\w*\.)+[A-Z]\w*))(?::|$)"  # such as Python's, below a traceback
)
_CLOCK = "H:mm:ss[.SSSSSSSSS]"
_TIME_PATTERNS = (
    *(f"MMM d {_CLOCK}", f"yy/MM/dd {_CLOCK}", "yyMMdd HHmmss"),
    *(f"EEE MMM d {_CLOCK} yyyy", f"MMM d yyyy {_CLOCK}"),
    *(f"dd/MMM/yyyy:{_CLOCK}[ Z]", f"dd-MMM-yyyy {_CLOCK}", f"dd MMM yyyy {_CLOCK}"),
)
_TIME_REGEXES = list(map(time_regex, _TIME_PATTERNS))


def parse(table: Table, settings: InputSettings) -> None:
    """Make a row of each record, from the table's column of raw lines."""
    source = _source(table)
    texts = uncoloured(table.cell(source).values.cast(pa.string()).fill_null(""))
    table.extra |= {source} - set(settings.log.columns)
    lines = texts
    if table.modified is None:  # a value may be a whole record
        lines = pc.replace_substring_regex(texts, r"[\r\n](?s:.*)", "")
    parsers = {"access": _access, "logfmt": _logfmt, "syslog": _by_head, "log4j": _by_head}
    parser = parsers.get(str(settings.log_format), _by_regex)
    is_start, columns = parser(table, lines, settings)
    if is_start.any():
        table.found.add(_FITS)
    elif table.modified is None:
        table.missing[_FITS] = misfit(table.subject, lines, settings)
    _count_strays(table, lines, is_start, settings)
    if settings.joins_lines:
        texts = _join(table, texts, lines, is_start, columns, settings)
    columns.setdefault("line", lambda: texts)
    if "exception" not in settings.log.columns:
        columns["exception"] = partial(_exceptions, texts, columns.get("exception"))
    # A regular expression's `time` may be anything, such as a duration, unless it is --time.
    for name in columns.keys() & {settings.time or "", "time" if settings.log.example else ""}:
        columns[name] = partial(_times, table, name, columns[name], is_start, settings)

    # These give items only by name.
    aliases = {alias for names in _ALIASES.values() for alias in names}
    extra = {"line", "exception", *aliases} - set(settings.log.columns)
    for name, make in columns.items():
        used = settings.mentions(name) if name in extra else settings.reads(name)
        table.add(name, (values := make()) if used else None)
        table.extra |= {name} & extra
        if used and table.garbled and values.type == pa.string():
            table.flag(garbled(pc.if_else(is_start, values, None), settings.encoding))
    table.keep(is_start)


def _source(table: Table) -> str:
    own = [name for name in table.names if name not in table.extra]
    for name in ("line", "value", *own[: len(own) == 1]):
        for k in matching(name, table.names):
            if (column := table.columns[k]) is not None and is_text(value_type(column)):
                return table.names[k]
    raise MfiError(
        f"--log-format reads a text column named line or value, and {table.subject} has "
        f"{excerpt(', '.join(table.names), 300)}; give the raw lines one of those names"
    )


def _exceptions(texts: pa.Array, stated: Callable[[], pa.Array] | None) -> pa.Array:
    """The first exception's class in each record, unless logfmt has a key for it."""
    found = pc.binary_join_element_wise(*pc.extract_regex(texts, _EXCEPTION).flatten(), "")
    return pc.coalesce(stated(), found) if stated else found


def _count_strays(
    table: Table, lines: pa.Array, is_start: np.ndarray, settings: InputSettings
) -> None:
    """Lines that start no record and are no stack trace may be records in another layout."""
    if not is_start.all():
        others, numbers = lines.filter(~is_start), np.flatnonzero(~is_start)
        places = numbers + _NEAR * np.cumsum(is_start)[numbers]  # records are never near each other
        traces = places[mask(pc.match_substring_regex(others, r"^\s|Exception|Error"))]
        near = np.searchsorted(traces, places - _NEAR) < np.searchsorted(traces, places + _NEAR + 1)
        strays = ~near & mask(pc.not_equal(others, ""))
        strays &= ~starts(others, settings.log)  # those are bad rows
        table.doubts["lines that start no record, and are no stack trace"] += int(strays.sum())


def _join(
    table: Table,
    texts: pa.Array,
    lines: pa.Array,
    is_start: np.ndarray,
    columns: Columns,
    settings: InputSettings,
) -> pa.Array:
    """The whole text of each record, in the row of its first line. Its message grows too."""
    if table.modified is None:
        alone = np.flatnonzero(~is_start & mask(pc.not_equal(texts, "")))
        why = "it starts no record, and only a file's lines are joined; keep a record in one value"
        table.flag(dict.fromkeys(alone, why))
    else:
        firsts = np.flatnonzero(is_start)
        lengths = np.zeros(len(texts), np.int32)
        lengths[firsts] = np.diff(firsts, append=len(texts))
        texts = pc.binary_join(lists_of(lengths, texts[len(texts) - lengths.sum() :]), "\n")
    if name := settings.log.message:
        first = columns[name]
        below = _part(texts, np.where(is_start, _sizes(lines), 0), _sizes(texts)).fill_null("")
        columns[name] = lambda: _or_null(
            pc.binary_join_element_wise(first().fill_null(""), below, "")
        )
    return texts


def _sizes(texts: pa.Array) -> np.ndarray:
    return np.diff(bounds_of(texts))


def _part(texts: pa.Array, start: np.ndarray | int, end: np.ndarray) -> pa.Array:
    """These bytes of each text."""
    firsts = bounds_of(texts)[:-1] - bounds_of(texts)[0]
    return stretches(texts, np.column_stack([firsts + start, firsts + end]))


def _or_null(texts: pa.Array) -> pa.Array:
    return pc.if_else(pc.equal(texts, ""), None, texts)


def _by_regex(_: Table, lines: pa.Array, settings: InputSettings) -> tuple[np.ndarray, Columns]:
    found = pc.extract_regex(lines, settings.log.start)
    groups = zip(found.type.names, found.flatten(), strict=True)
    return mask(found.is_valid()), {name: partial(_or_null, cells) for name, cells in groups}


def _by_head(_: Table, lines: pa.Array, settings: InputSettings) -> tuple[np.ndarray, Columns]:
    """RE2 is quick to match and slow to find groups, so it finds those of each distinct head."""
    log = settings.log
    messages = pc.replace_substring_regex(lines, log.start, "")
    sizes = _sizes(lines) - _sizes(messages)
    heads = _part(lines, 0, sizes).fill_null("")
    # But for their times, few heads differ.
    before = pc.replace_substring_regex(heads, f"(?:{log.stamp}).*", "")
    from_time = _part(heads, _sizes(before), sizes).fill_null("")
    after = pc.replace_substring_regex(from_time, f"^(?:{log.stamp})", "")
    stamps = _part(from_time, 0, _sizes(from_time) - _sizes(after))
    any_time = pc.if_else(stamps.is_valid(), "2000-01-01T00:00:00Z", "")
    codes, kinds = distinct(pc.binary_join_element_wise(before, any_time, after, ""))
    found = pc.extract_regex(kinds, log.start)
    groups = dict(zip(found.type.names, map(_or_null, found.flatten()), strict=True))

    def group(name: str) -> pa.Array:
        return pc.coalesce(*(g for n, g in groups.items() if n.split("__")[0] == name)).take(codes)

    def of_priority(names: list[str]) -> pa.Array:
        number = group("priority").cast(pa.int64())
        return pa.array(names).take(pc.if_else(pc.less(number, len(names)), number, None))

    columns: Columns = {name: partial(group, name) for name in log.columns}
    columns["time"] = lambda: pc.if_else(group("time").is_valid(), stamps, None)
    columns["message"] = partial(_or_null, messages)
    if settings.log_format == "syslog":
        columns["level"] = partial(of_priority, _SEVERITIES * len(_FACILITIES))
        columns["facility"] = partial(of_priority, [f for f in _FACILITIES for _ in _SEVERITIES])
    return sizes > 0, columns


def _access(table: Table, lines: pa.Array, settings: InputSettings) -> tuple[np.ndarray, Columns]:
    whole, edges = access_cells(lines)
    broken = np.flatnonzero(~whole)
    broken = broken[starts(lines.take(broken), settings.log)]
    table.flag(dict.fromkeys(broken, f"it is not whole, like {settings.log.example}"))
    columns: Columns = {
        name: partial(stretches, lines, edges[:, k]) for k, name in enumerate(ACCESS_CELLS)
    }

    def level() -> pa.Array:
        status = columns["status"]()
        lower = pc.if_else(pc.greater_equal(status, "400"), "WARN", "INFO")
        return pc.if_else(pc.greater_equal(status, "500"), "ERROR", lower)

    return whole, columns | {"level": level}


def _logfmt(table: Table, lines: pa.Array, settings: InputSettings) -> tuple[np.ndarray, Columns]:
    is_start, (whole, pairs) = starts(lines, settings.log), logfmt_pairs(lines)
    table.flag(dict.fromkeys(np.flatnonzero(is_start & ~whole), UNCLOSED_QUOTE))
    pairs = pairs[is_start[pairs[:, 0]]]
    codes, coded = distinct(pc.ascii_lower(stretches(lines, pairs[:, 1:3])))
    keys = {key: code for code, key in enumerate(coded.to_pylist())}
    if len(keys) > _MOST_KEYS and "*" in settings.fields:
        raise MfiError(
            f"{table.subject} has over {_MOST_KEYS:,} keys; name those that matter with --fields"
        )

    def values(*names: str) -> pa.Array:
        """Of the first of these keys that a line has; of a key that repeats, the last value."""
        edges = np.repeat(bounds_of(lines)[:-1, None] - bounds_of(lines)[0], 2, axis=1)
        for name in reversed(names):
            chosen = pairs[codes == keys.get(name, -1)]
            edges[chosen[:, 0]] = chosen[:, 3:]
        return _unescaped(stretches(lines, edges), lines, edges)

    table.sparse = True
    columns: Columns = {key: partial(values, key) for key in keys if key != "line"}
    return is_start, columns | {name: partial(values, *all) for name, all in _ALIASES.items()}


def _unescaped(values: pa.Array, lines: pa.Array, edges: np.ndarray) -> pa.Array:
    """A backslash escapes only between quotes."""
    escaped = mask(pc.match_substring(values, "\\"))
    if not escaped.any():
        return values
    before = stretches(lines, edges[:, :1] - np.outer(escaped, [1, 0]))
    plain = values
    for written, meant in (r"\\", "\0"), (r"\"", '"'), (r"\n", "\n"), (r"\t", "\t"), ("\0", "\\"):
        plain = pc.replace_substring(plain, written, meant)
    return pc.if_else(mask(pc.equal(before, '"')), plain, values)


def _times(
    table: Table,
    name: str,
    written: Callable[[], pa.Array],
    is_start: np.ndarray,
    settings: InputSettings,
) -> pa.Array:
    """A time with no year is from before its file last changed, whenever the file is read."""
    latest = min(table.modified or np.inf, time.time())
    is_event_time = name == settings.time and name not in dict(settings.derived)
    column = distinct(written())
    if is_event_time and settings.time_format:
        read = times.instants(column.values, settings, latest)
    else:
        read = _instants(column.values, settings, latest)
    if is_event_time and read.null_count:
        cure = "give its --time-format, such as 'dd/MM/yyyy HH:mm:ss'"
        why = pc.binary_join_element_wise(
            f"{name} '", column.values, f"' cannot be read; {cure}", ""
        )
        table.flag(column.problems(pc.if_else(read.is_null(), why, None)))
        if not settings.needs_time:
            undated = column.rows(column.values.is_null()) & is_start
            doubt = "records that have no date, and take that of their file or of this run"
            table.doubts[doubt] += int(undated.sum())
            read = read.fill_null(int(latest * 10**6))
    return read.cast(pa.timestamp("us", "UTC")).take(column.codes)


def _instants(texts: pa.Array, settings: InputSettings, latest: float) -> pa.Array:
    zone = settings.time_zone
    readers: list[Callable[[pa.Array], pa.Array]] = [
        lambda some: times.instants(some, InputSettings.model_construct(time_zone=zone), latest),
        *(partial(times.from_text, regex=regex, zone=zone, now=latest) for regex in _TIME_REGEXES),
    ]
    if settings.log_format == "access":
        read = _access_instants(texts)
    else:
        read, texts = pa.nulls(len(texts), pa.int64()), pc.replace_substring(texts, ",", ".")
    for reader in readers:
        unread = pc.and_(read.is_null(), texts.is_valid())
        if unread.true_count:
            read = pc.replace_with_mask(read, unread, reader(texts.filter(unread)))
    return read


def _access_instants(texts: pa.Array) -> pa.Array:
    """`01/Mar/2025:09:30:00 +0000`, in ISO's order for Arrow's cast, which takes all or none."""
    part = partial(pc.binary_slice, texts.cast(pa.binary()))
    months = pc.index_in(part(2, 7), pa.array([f"/{m[:3].title()}/".encode() for m in MONTHS]))
    month = pa.array([b"-%02d-" % (n + 1) for n in range(12)]).take(months)
    iso = part(7, 11), month, part(0, 2), b"T", part(12, 20), part(21, 99)
    try:
        text = pc.binary_join_element_wise(*iso, b"").cast(pa.string())
        return text.cast(pa.timestamp("us", "UTC")).cast(pa.int64())
    except pa.ArrowInvalid:
        return pa.nulls(len(texts), pa.int64())
