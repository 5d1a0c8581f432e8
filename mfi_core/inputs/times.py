"""Event time, as microseconds since 1970. The machine's time zone plays no part."""

import re
from bisect import bisect_left
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mfi_core.settings import InputSettings
from mfi_core.settings.time_format import EPOCH_UNITS, MONTHS, ZONE, spark_pattern, time_regex

_DAY = 86_400
_MICROS = 10**6
_ISO = (
    r"(?i)^(?P<y>\d{4})[-/](?P<M>\d\d?)[-/](?P<d>\d\d?)(?:[ T](?P<H>\d\d?)"
    rf"(?::(?P<m>\d\d?)(?::(?P<s>\d\d?)(?:[.,](?P<S>\d*))?)?)? *(?P<z>{ZONE})?)?$"
)
_NUMBER = r"^-?\d{1,19}(\.\d*)?$|^\d(\.\d+)?[Ee]\+?\d\d?$"
_RUN_TOGETHER_DATE = r"^(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(\d\d){0,3}$"
_LARGEST = {"M": 12, "H": 23, "k": 24, "h": 12, "K": 11, "m": 59, "s": 59}
# Hours ahead of UTC. The abbreviations of --time-zone itself come first.
_ABBREVIATIONS = {
    **{"Z": 0, "UT": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2},
    **{"EET": 2, "EEST": 3, "MSK": 3, "IST": 5.5, "SGT": 8, "HKT": 8, "JST": 9, "KST": 9},
    **{"AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13, "HST": -10, "AKST": -9, "AKDT": -8},
    **{"PST": -8, "PDT": -7, "MST": -7, "MDT": -6, "CST": -6, "CDT": -5, "EST": -5, "EDT": -4},
}


def instants(values: pa.Array, settings: InputSettings, now: float) -> pa.Array:
    """Null where unreadable. A time without an offset is on the clock of --time-zone."""
    zone, time_format = settings.time_zone, settings.time_format
    if pa.types.is_timestamp(values.type) or pa.types.is_date(values.type):
        return from_timestamps(values, zone)
    if time_format in EPOCH_UNITS:
        return _from_epoch(values, EPOCH_UNITS[str(time_format)])
    if time_format:
        if pa.types.is_floating(values.type):  # pandas stores 20150403 so, beside a missing one
            whole = pc.and_(pc.equal(values, pc.floor(values)), pc.less(pc.abs(values), 1e18))
            values = pc.if_else(whole, values, None).cast(pa.int64())
        return from_text(
            values.cast(pa.string()), time_regex(spark_pattern(time_format)), zone, now
        )
    is_text = pa.types.is_string(values.type) or pa.types.is_large_string(values.type)
    times = from_iso(values, zone) if is_text else pa.nulls(len(values), pa.int64())
    if times.null_count == values.null_count:
        return times
    return pc.coalesce(times, _from_epoch(values, None, unasked=True))


def wall_clock(instants: np.ndarray, zone: str) -> np.ndarray:
    """Seconds since 1970 on the clock of `zone`, so that panes follow local days."""
    seconds, rules = instants // _MICROS, ZoneInfo(zone)
    if zone == "UTC":
        return seconds
    return seconds + _offsets(seconds, lambda time: time.replace(tzinfo=UTC).astimezone(rules))


def time_problems(
    name: str, text: pa.Array, instants: pa.Array, settings: InputSettings, now: float
) -> pa.Array | None:
    """Why each time is no good, or None if all are. One far ahead would push all off the span."""
    ahead = pc.greater_equal(instants, (int(now) + _DAY + 1) * _MICROS)
    if not instants.null_count and not ahead.true_count:
        return None
    if settings.time_format:
        unread = f"' does not match --time-format {settings.time_format}"
    else:
        unread = "' is not written year first; give --time-format, such as dd-MM-yyyy or MM/dd/yyyy"
    why = pc.if_else(ahead.is_null(), unread, "' is more than a day in the future")
    said = pc.binary_join_element_wise(f"{name} '", text.cast(pa.string()), why, "")
    return pc.if_else(ahead.fill_null(True), said.fill_null(f"it has no {name}"), None)


def from_timestamps(values: pa.Array, zone: str) -> pa.Array:
    """Timestamps or dates. Those that have no zone are on the clock of `zone`."""
    own_zone = getattr(values.type, "tz", None)
    micros = values.cast(pa.timestamp("us", own_zone), safe=False).cast(pa.int64())
    if own_zone or zone == "UTC":
        return micros
    return pa.array(_to_utc(_numpy(micros), ZoneInfo(zone)), mask=~_numpy(micros.is_valid()))


def from_iso(text: pa.Array, zone: str) -> pa.Array:
    """Text that starts with the year. Arrow's cast is the quickest, but takes all or nothing."""
    for kind in (pa.timestamp("us"), pa.timestamp("us", "UTC"), pa.timestamp("ns", "UTC")):
        with suppress(pa.ArrowInvalid):
            text[:100].cast(kind)  # a cast is slow to fail
            # Older Arrow wraps a year that nanoseconds cannot hold.
            if kind.unit == "us" or not pc.match_substring_regex(text, "^[^2]|^2[^01]").true_count:
                return from_timestamps(text.cast(kind), zone)
    return from_text(text, _ISO, zone)


def from_text(text: pa.Array, regex: str, zone: str, now: float | None = None) -> pa.Array:
    """Text that matches a `time_regex`. A date with no year is the latest by `now`, or of 1970."""
    found = pc.extract_regex(text, regex)
    good = _numpy(found.is_valid()).copy()
    fields: dict[str, pa.Array] = {}
    for group, cells in zip(found.type, found.flatten(), strict=True):
        cells = pc.if_else(pc.equal(cells, ""), None, cells)
        fields[group.name[0]] = pc.coalesce(fields.get(group.name[0], cells), cells)
    if "N" in fields:
        names = pc.utf8_slice_codeunits(pc.ascii_lower(fields["N"]), 0, 3)
        fields["M"] = pc.add(pc.index_in(names, pa.array([name[:3] for name in MONTHS])), 1)
    if "S" in fields:
        fields["S"] = pc.utf8_slice_codeunits(pc.ascii_rpad(fields["S"], 6, "0"), 0, 6)
    if "a" in fields:
        fields["a"] = pc.starts_with(fields["a"], "p", ignore_case=True)

    def number(letter: str, absent: int = 0) -> np.ndarray:
        if letter not in fields:
            return np.full(1, absent)
        numbers = _numpy(fields[letter].cast(pa.int64()), absent)
        good[(numbers > _LARGEST.get(letter, _MICROS)) | (numbers < (letter in "MdD"))] = False
        return numbers

    hour = number("H") + number("k") % 24
    if not fields.keys() & {"H", "k"}:
        hour = number("h") % 12 + number("K") + 12 * number("a")
    clock = (hour * 3600 + number("m") * 60 + number("s")) * _MICROS + number("S")
    month, day = number("M", 1), number("D" if "D" in fields else "d", 1)

    def in_year(year: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        months = ((year - 1970) * 12 + month - 1).astype("M8[M]")
        days = months.astype("M8[D]") + (day - 1).astype("m8[D]")
        exists = days < months + np.timedelta64(12 if "D" in fields else 1, "M")
        local = np.broadcast_to(days.astype(np.int64) * _DAY * _MICROS + clock, len(text))
        times, known = _in_zones(local, fields.get("z"), zone)
        return times, good & exists & known

    if now is None or fields.keys() & {"y", "Y"} or not fields.keys() & {"M", "D"}:
        times, read = in_year(number("Y") + 2000 if "Y" in fields else number("y", 1970))
        return pa.array(times, mask=~read)
    # A clock that runs a little ahead must not date its rows a year back.
    latest = int(now) + _DAY
    next_year = datetime.fromtimestamp(latest, UTC).year + 1
    times, read = np.zeros(len(text), np.int64), np.zeros(len(text), bool)
    for year in range(next_year, next_year - 10, -1):  # leap days are at most 8 years apart
        candidates, exists = in_year(np.full(1, year))
        chosen = exists & ~read & (candidates // _MICROS <= latest)
        times[chosen], read[chosen] = candidates[chosen], True
        if np.array_equal(read, good):
            break
    return pa.array(times, mask=~read)


def _from_epoch(values: pa.Array, unit: int | None, unasked: bool = False) -> pa.Array:
    """Without a unit, the one in which the number falls before the year 5000."""
    if not (pa.types.is_integer(values.type) or pa.types.is_floating(values.type)):
        text = values.cast(pa.string())
        values = pc.if_else(pc.match_substring_regex(text, _NUMBER), text, None)
        with suppress(pa.ArrowInvalid):  # a double cannot hold nanoseconds
            values[:100].cast(pa.int64())
            values = values.cast(pa.int64())
    number = _numpy(values.cast(pa.float64(), safe=False), np.nan)
    good = np.abs(number) < 9e18
    number = np.where(good, number, 0)
    whole = number.astype(np.int64)
    fraction, size = number - whole, np.abs(number)
    if pa.types.is_int64(values.type):
        whole, fraction = _numpy(values), np.zeros(1)
    units = unit or np.select([size < 1e11, size < 1e14, size < 1e17], [_MICROS, 1000, 1], 0)
    micros = np.where(units, whole * units + np.rint(fraction * units).astype(int), whole // 1000)
    good &= size * units < 1e17
    if unasked:  # day 7, month 202401 and hour 2024010109 are no seconds since 1970
        dates = pc.match_substring_regex(pa.array(whole).cast(pa.string()), _RUN_TOGETHER_DATE)
        good &= (number >= 1e8) & ~_numpy(dates)
    return pa.array(micros, mask=~good)


def _in_zones(
    local: np.ndarray, names: pa.Array | None, zone: str
) -> tuple[np.ndarray, np.ndarray]:
    """The instants of local times, each in the zone that it names; and whether that is known."""
    times, known = local.copy(), np.ones(len(local), bool)
    if names is None:
        return _to_utc(local, ZoneInfo(zone)), known
    coded = names.fill_null("").dictionary_encode()
    for code, name in enumerate(coded.dictionary.to_pylist()):
        rows = coded.indices.to_numpy() == code
        try:
            times[rows] = _to_utc(local[rows], _named_zone(name, ZoneInfo(zone)))
        except KeyError, ValueError, OSError:
            known[rows] = False
    return times, known


def _named_zone(name: str, own: ZoneInfo) -> tzinfo:
    if offset := re.fullmatch(r"(?i:GMT|UTC?)?([-+])([01]?\d)(?::?([0-5]\d))?(?::?(\d\d))?", name):
        hours, minutes, seconds = (int(offset[1] + digits) for digits in offset.groups("0")[1:])
        return timezone(timedelta(hours=hours, minutes=minutes, seconds=seconds))
    for season in (datetime(2025, 1, 1), datetime(2025, 7, 1)):
        if own.tzname(season) == name.upper():
            return timezone(own.utcoffset(season) or timedelta())
    if name.upper() in _ABBREVIATIONS:
        return timezone(timedelta(hours=_ABBREVIATIONS[name.upper()]))
    if name and "/" not in name:  # such as `localtime`, the machine's zone
        raise KeyError(name)
    return ZoneInfo(name) if name else own


def _to_utc(local: np.ndarray, zone: tzinfo) -> np.ndarray:
    """As in Java, a skipped or repeated hour has the offset from before the change."""
    if (fixed := zone.utcoffset(None)) is not None:
        return local - fixed // timedelta(microseconds=1)
    return local - _offsets(local // _MICROS, lambda time: time.replace(tzinfo=zone)) * _MICROS


def _offsets(seconds: np.ndarray, placed: Callable[[datetime], datetime]) -> np.ndarray:
    """The offset from UTC at each time, looked up once a day: no zone changes twice in one."""

    def offset(second: int) -> int:
        time = placed(datetime(1970, 1, 1) + timedelta(seconds=second))
        return int((time.utcoffset() or timedelta()).total_seconds())

    def changes(start: int) -> tuple[int, int, int]:
        before, after = offset(start), offset(start + _DAY)
        day = range(start, start + _DAY if before != after else start)
        return start + bisect_left(day, True, key=lambda at: offset(at) == after), before, after

    # Python's dates run from the year 1 to 9999.
    days = pa.array(np.clip(seconds // _DAY, -719_000, 2_932_000)).dictionary_encode()
    table = np.array([changes(day * _DAY) for day in days.dictionary.to_pylist()], np.int64)
    change, before, after = table.reshape(-1, 3).T[:, days.indices.to_numpy()]
    return np.where(seconds < change, before, after)


def _numpy(values: pa.Array, null: float = 0) -> np.ndarray:
    return (values.fill_null(null) if values.null_count else values).to_numpy(zero_copy_only=False)
