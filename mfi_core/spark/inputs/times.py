"""Event time. Nothing here depends on the time zone of the machine or of the Spark session."""

from pyspark.sql import Column
from pyspark.sql import functions as F
from pyspark.sql import types as T

from mfi_core.settings import InputSettings
from mfi_core.settings.time_format import EPOCH_UNITS, has_zone, spark_pattern
from mfi_core.spark.inputs.sql import message
from mfi_core.spark.inputs.tables import Cell

_DAY = 86_400
_YEAR_FIRST = r"^\d{4}[-/]\d\d?[-/]\d"
_RUN_TOGETHER_DATE = r"^(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(\d\d){0,3}$"


def instant(cell: Cell, settings: InputSettings) -> Column:
    """The cell as a timestamp, or null. A time without an offset is on the clock of --time-zone."""
    zone, time_format = settings.time_zone, settings.time_format
    if isinstance(cell.data_type, T.TimestampType):
        return cell.value
    if isinstance(cell.data_type, T.TimestampNTZType | T.DateType):
        since = cell.value.cast("timestamp_ntz") - F.expr("TIMESTAMP_NTZ'1970-01-01'")
        return F.to_utc_timestamp(F.timestamp_seconds(since.cast("decimal(18, 6)")), zone)
    text = cell.text()
    if time_format in EPOCH_UNITS:
        return _from_epoch(text, EPOCH_UNITS[str(time_format)])
    if time_format:
        pattern = spark_pattern(time_format)
        if not has_zone(pattern):
            text, pattern = F.concat(text, F.lit(f"|{zone}")), f"{pattern}|VV"
        return F.try_to_timestamp(text, F.lit(pattern))
    digits = 1 if isinstance(cell.data_type, T.NumericType) else 9
    is_epoch = text.rlike(rf"^\d{{{digits},}}(\.\d*)?$|E\d+$") & ~text.rlike(_RUN_TOGETHER_DATE)
    return F.when(text.rlike(_YEAR_FIRST), _from_iso(text, zone)).when(is_epoch, _from_epoch(text))


def _from_iso(text: Column, zone: str) -> Column:
    text = F.replace(F.replace(text, F.lit("/"), F.lit("-")), F.lit(","), F.lit("."))

    def read(ending: str) -> Column:
        return F.try_to_timestamp(F.concat(text, F.lit(ending)))

    # With a zone appended, only a time that has an offset of its own fails to parse.
    return (
        F.when(text.endswith("Z"), read(""))
        .when(F.length(text) <= len("2011-12-01"), read(f" 00:00:00 {zone}"))
        .otherwise(F.coalesce(read(f" {zone}"), read("")))
    )


def _from_epoch(text: Column, micros: int | None = None) -> Column:
    """Without a unit, the one in which the number falls before the year 5000."""
    number = F.when(text.rlike(r"^-?\d{1,19}(\.\d*)?$|^\d\.\d+E1?\d$"), text).cast("decimal(28, 6)")
    size = F.abs(number)
    guessed = (
        F.when(size < 10**11, number * 10**6)
        .when(size < 10**14, number * 10**3)
        .when(size < 10**17, number)
        .otherwise(number / 10**3)
    )
    since = number * micros if micros else guessed
    return F.timestamp_micros(F.when(F.abs(since) < 10**17, since).cast("long"))


def wall_clock(time: Column, settings: InputSettings) -> Column:
    """Seconds since 1970 on the clock of --time-zone, so that panes follow local days."""
    return F.unix_seconds(F.from_utc_timestamp(time, settings.time_zone))


def bad_time(cell: Cell, time: Column, now: float, settings: InputSettings) -> Column:
    """Why `time`, read from `cell`, is no good. One far ahead would push all else off the span."""
    if settings.time_format:
        unread = f"' does not match --time-format {settings.time_format}"
    else:
        unread = "' is not written year first; give --time-format, such as dd-MM-yyyy or MM/dd/yyyy"
    ahead = "' is more than a day in the future"
    return (
        F.when(time.isNull() & cell.text().isNull(), f"it has no {cell.name}")
        .when(time.isNull(), message(f"{cell.name} '", cell.text(), unread))
        .when(F.unix_seconds(time) > int(now) + _DAY, message(f"{cell.name} '", cell.text(), ahead))
    )
