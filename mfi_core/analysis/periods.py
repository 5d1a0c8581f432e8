"""Periods such as `2011-11-01..2011-11-30`, as ranges of panes."""

import re
from datetime import UTC, datetime
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from mfi_core.analysis.source import Source
from mfi_core.errors import MfiError
from mfi_core.history.scope import EVERYTHING, Scope
from mfi_core.settings.base import seconds

_MOMENT = re.compile(r"\d{4}(-\d\d(-\d\d([T ]\d\d(:\d\d){0,2})?)?)?", re.ASCII)
_ROUND = ("1m", "5m", "15m", "1h", "6h", "1d", "7d", "30d")
_MOST_AHEAD, _STRAY_ROWS = 0.25, 10  # of the newest stretch; and rows that are few in any case


def held_panes(source: Source) -> tuple[int, int] | None:
    """The first and last pane of the history; None if it has no event time."""
    panes = [pane for part in source.state.history for pane in part.panes]
    return (min(panes), max(panes)) if source.has_history and any(panes) else None


def pane_start(source: Source, pane: int) -> str:
    length = source.settings.pane_seconds
    unit = "s" if length % 60 else "m" if length % 86400 else "D"
    return str(np.datetime64(pane * length, "s").astype(f"datetime64[{unit}]"))


def period_scope(source: Source, period: str | None, *, may_be_empty: bool = False) -> Scope:
    """`FROM..TO`, where either end may be left open, or a single year, month, day or hour."""
    if period is None:
        return EVERYTHING
    source.need_history("a period")
    held = held_panes(source)
    if held is None:
        raise MfiError("a period needs event time; run the job with --time into a new OUTPUT")
    opening, dots, closing = (text.strip() for text in str(period).partition(".."))
    closing = closing if dots else opening
    first = _pane(source, opening, closing=False) if opening else held[0]
    last = _pane(source, closing, closing=True) if closing else held[1]
    holds = f"the history holds {pane_start(source, held[0])}..{pane_start(source, held[1])}"
    if opening and closing and first > last:
        raise MfiError(f"the period {period} ends before it starts; write it as FROM..TO")
    if opening and _expired(source, first, held):
        raise MfiError(f"the period {period} starts before the sliding span; {holds}")
    scope = Scope(panes=(first, last))
    if not may_be_empty and (first > last or not source.transactions(scope)):
        raise MfiError(f"the period {period} has no transactions; {holds}")
    return scope


def recent(source: Source, last: str | None, against: str | None) -> list[tuple[str, Scope]]:
    """The stretch `against`, then the newest stretch `last` that follows it, with their names.

    By default `last` is a round length, up to an eighth of the history, and `against` all the rest.
    """
    source.need_history("--last")
    held, pane = held_panes(source), source.settings.pane_seconds
    if held is None:
        is_timed = source.output is None or "time" in source.output.manifest.input
        if is_timed and not source.state.history:
            return [("the start", EVERYTHING), ("the stream", EVERYTHING)]
        raise MfiError("--last needs event time; run the job with --time into a new OUTPUT")
    # As in a sliding span, a row ahead of the clock counts, and moves nothing.
    now = _pane_at(source, datetime.now(UTC))
    ends = [p.panes[1] if p.panes[1] <= now else p.newest_pane for p in source.state.history]
    newest = max((end for end in ends if end is not None), default=held[1])
    if last is None:
        fitting = [seconds(each) // pane for each in _ROUND if seconds(each) % pane == 0]
        length = max((n for n in fitting if 8 * n <= newest - held[0]), default=1)
    else:
        length = _in_panes(source, "--last", last)
        if (span := source.settings.last) and seconds(last) >= seconds(span):
            raise MfiError(
                f"the job slides over {span}, so nothing is left from before the last {last}; "
                "ask for less, or run it with a longer span into a new OUTPUT"
            )
        # A pane that was still filling does not count, or runs a pane apart would skip rows.
        windows = source.output.manifest.windows.tail if source.output else ()
        length += newest == (_pane_at(source, windows[-1].time) if windows else now)
    if newest < held[1]:
        # Many such rows mean a local time east of the job's zone. They would dilute a fault.
        ahead, within = (
            source.transactions(Scope(panes=panes))
            for panes in ((newest + 1, held[1]), (newest - length + 1, newest))
        )
        newest = held[1] if ahead > max(within * _MOST_AHEAD, _STRAY_ROWS) else newest
    first = newest - length + 1
    oldest = max(first - _in_panes(source, "--against", against), held[0]) if against else held[0]
    return [
        (_name(source, min(oldest, first - 1), first - 1), Scope(panes=(oldest, first - 1))),
        (_name(source, first, newest), Scope(panes=(first, held[1]))),
    ]


def _name(source: Source, first: int, last: int) -> str:
    return "..".join(dict.fromkeys(pane_start(source, pane) for pane in (first, last)))


def _pane_at(source: Source, moment: datetime) -> int:
    zone = source.output.manifest.input.get("time_zone", "UTC") if source.output else "UTC"
    on_the_wall = moment.astimezone(ZoneInfo(zone)).replace(tzinfo=UTC)
    return int(on_the_wall.timestamp()) // source.settings.pane_seconds


def _in_panes(source: Source, option: str, duration: str) -> int:
    pane = source.settings.pane_seconds
    if seconds(duration) % pane:
        unit = next(unit for unit in "dhms" if pane % seconds(f"1{unit}") == 0)
        length = f"{pane // seconds(f'1{unit}')}{unit}"
        finer = "1s" if seconds(duration) % 60 else "1m"
        raise MfiError(
            f"{option} {duration} cuts a pane in two; give a multiple of {length}, or "
            f"run the job with --pane {finer} into a new OUTPUT"
        )
    return seconds(duration) // pane


def _expired(source: Source, pane: int, held: tuple[int, int]) -> bool:
    settings = source.settings
    if settings.last:
        return pane <= held[1] - seconds(settings.last) // settings.pane_seconds
    return pane < held[0] and source.state.windows > (settings.last_windows or np.inf)


def _pane(source: Source, text: str, *, closing: bool) -> int:
    """The pane in which a period opens or closes. A closing `2011-11` means all of November."""
    try:
        if not _MOMENT.fullmatch(text):
            raise ValueError
        moment = np.datetime64(text)
    except ValueError:
        raise MfiError(
            f"{text!r} is not a date; write a period like 2011-11-01..2011-11-30, 2011-11 or "
            "2011-11-01T08:00..2011-11-01T17:00"
        ) from None
    length = source.settings.pane_seconds
    unit: Any = np.datetime_data(moment.dtype)
    ends = moment, moment + np.timedelta64(1, unit)
    start, stop = (int(end.astype("datetime64[s]").astype(int)) for end in ends)
    if closing and stop % length == 0:
        return stop // length - 1
    if start % length or (closing and stop - start > length):
        raise MfiError(
            f"{text} cuts a pane in two, and a period is whole panes; the one it starts in begins "
            f"at {pane_start(source, start // length)}"
        )
    return start // length
