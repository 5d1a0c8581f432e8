"""--session-gap: a key's rows are one transaction until it falls silent.

The watermark is the newest time seen, less --lateness. A session that ends before it is closed,
and a row that later arrives from before it is late, since it might belong to a closed session.
Open sessions are carried to the next window in a file that the manifest commits with the rest.
"""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from mfi_core.settings import Settings
from mfi_core.settings.base import seconds
from mfi_core.spark.inputs.shapes import too_long, united
from mfi_core.store.carry import Carry
from mfi_core.store.files import Files, size
from mfi_core.store.layout import piece_name
from mfi_core.store.state import Saved

_MICROS = 10**6


def _stretches(rows: DataFrame, settings: Settings) -> DataFrame:
    """Each good row as a session of its own, from `start` to `end` in microseconds."""
    start = F.unix_micros("instant")
    end = start + seconds(str(settings.session_gap)) * _MICROS
    columns = [start.alias("start"), end.alias("end"), F.lit(1).cast("long").alias("rows")]
    return rows.where(F.col("problem").isNull()).select("key", "items", "time", *columns)


def _merged(stretches: DataFrame) -> DataFrame:
    length = F.make_interval(secs=(F.col("end") - F.col("start")).cast("decimal(18)") / _MICROS)
    session = F.session_window(F.timestamp_micros("start"), length)
    merged = stretches.groupBy("key", session).agg(
        F.array_distinct(F.flatten(F.collect_list("items"))).alias("items"),
        F.min("time").alias("time"),
        F.min("start").alias("start"),
        F.max("end").alias("end"),
        F.sum("rows").alias("rows"),
    )
    return merged.drop("session_window")


def _transactions(closed: DataFrame, rows: DataFrame, settings: Settings) -> DataFrame:
    """The sessions and the bad rows. Neither has a `key`: one that returns starts a new session."""
    problem = too_long(F.col("items"), settings).alias("problem")
    sessions = closed.select("items", "time", problem, F.col("key").alias("text"))
    bad = rows.where(F.col("problem").isNotNull()).drop("key", "instant")
    return sessions.unionByName(bad, allowMissingColumns=True)


def all_sessions(rows: DataFrame, settings: Settings) -> DataFrame:
    """The transactions of an input that has ended."""
    return _transactions(_merged(_stretches(rows, settings)), rows, settings)


class Sessions:
    """The sessions that one window's rows close, continue or open."""

    def __init__(self, rows: DataFrame, settings: Settings, carry: Carry, files: Files):
        self._settings, self._files = settings, files
        self._rows = rows.persist()
        stretches = _stretches(self._rows, settings)
        late = F.lit(False) if carry.watermark is None else F.col("start") < carry.watermark
        newest, self._late = stretches.agg(F.max("start"), F.count_if(late)).collect()[0]
        lateness = seconds(settings.lateness or str(settings.session_gap)) * _MICROS
        marks = (carry.watermark, None if newest is None else newest - lateness)
        self._watermark = max((mark for mark in marks if mark is not None), default=None)
        self._is_open = F.col("end") >= (self._watermark or 0)
        pieces = [stretches.where(~late)]
        if carry.saved:
            pieces.append(rows.sparkSession.read.parquet(files.url(carry.saved.name)))
        self._sessions = _merged(united(pieces)).persist()

    def transactions(self, rows: DataFrame) -> DataFrame:
        """The closed sessions, and the bad ones among `rows`."""
        return _transactions(self._sessions.where(~self._is_open), rows, self._settings)

    def finish(self) -> tuple[Carry, list[str]]:
        """Store the open sessions, and tell of them and of the late rows."""
        still_open = self._sessions.where(self._is_open)
        sessions, rows = still_open.agg(F.count("key"), F.sum("rows")).collect()[0]
        saved, notices = None, []
        if sessions:
            name = piece_name("sessions")
            still_open.write.parquet(self._files.url(name))
            saved = Saved(name=name, bytes=size(self._files, name))
            notices.append(
                f"sessions still open: {sessions:,}, with {rows:,} rows; they count once later "
                "rows close them"
            )
        if self._late:
            notices.append(
                f"rows that came too late for their session, and were dropped: {self._late:,}; "
                "a longer --lateness waits for them"
            )
        self._sessions.unpersist()
        self._rows.unpersist()
        return Carry(saved=saved, watermark=self._watermark), notices
