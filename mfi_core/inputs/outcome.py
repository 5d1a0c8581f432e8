"""What the driver makes of the results of reading a window: refusals, notices and counts."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa

from mfi_core.errors import MfiError, NotFoundYet
from mfi_core.flow.runner import Aside, Chunk, only
from mfi_core.inputs.advice import excerpt, refuse_two_spellings
from mfi_core.inputs.sessions import SessionCounts
from mfi_core.inputs.transactions import BadRows, Doubts, Fields, LookupMatches, Rejected
from mfi_core.settings import Settings
from mfi_core.store.state import InputState

# For each range of a file, by the file and the range's start, the rows above it. In reading order.
RowsAbove = Mapping[tuple[str, int], int]

BAD_ROW = pa.schema(
    [("file", pa.string()), ("row", pa.int64()), ("problem", pa.string()), ("text", pa.string())]
)


def check(
    results: Sequence[Any],
    settings: Settings,
    before: InputState,
    above: RowsAbove,
    skip: str = "give --bad-rows skip",
) -> None:
    """Refuse a window with a bad row, or one that does not fit the settings."""
    refuse_two_spellings({name for each in only(Fields, results) for name in each.spellings})
    found = _found(results, before)
    bad = [each.first for each in only(BadRows, results)] if settings.bad_rows == "fail" else []
    for fields in only(Fields, results):
        for name in sorted(fields.missing.keys() - found):
            if not bad or name.rpartition(".")[2] in bad[0].problem.lower():
                raise NotFoundYet(fields.missing[name])
    if bad:
        order = {place: position for position, place in enumerate(above)}
        first = min(bad, key=lambda row: (order.get(row[:2], 0), row))
        row = first.row + above.get(first[:2], 0)
        place = f"{first.file}, row {row}" if first.file else "a session"
        cure = f"Mend the file, or {skip}" if above else skip.capitalize()
        raise MfiError(
            f"{excerpt(place, 400)}: {excerpt(first.problem, 300)}\n"
            f"It reads: {excerpt(first.text)}. {cure} to set such rows aside"
        )
    joined = _joined(results)
    for path, key in settings.lookups:
        if joined[key, False] and not joined[key, True] and key not in before.matched:
            raise NotFoundYet(
                f"--lookup: no row of the input has a {key} that {path.rpartition('/')[2]} lists; "
                "keys are compared as text, so check that both spell them alike (7 is not 007)"
            )


def advanced(
    results: Sequence[Any], settings: Settings, before: InputState
) -> tuple[InputState, list[str]]:
    """The input's state after the window, and notices."""
    sessions, joined, notices = only(SessionCounts, results), _joined(results), []
    late, still_open = sum(s.late_rows for s in sessions), sum(s.open_sessions for s in sessions)
    open_rows = sum(each.open_rows for each in sessions)
    if still_open:
        notices.append(
            f"sessions still open: {still_open:,}, with {open_rows:,} rows; they count once later "
            "rows close them"
        )
    if late:
        notices.append(
            f"rows that came too late for their session, and were dropped: {late:,}; "
            "a longer --lateness waits for them"
        )
    for _, key in settings.lookups:
        if missed := joined[key, False]:
            share = missed / (missed + joined[key, True])
            notices.append(f"--lookup has no {key} for {missed:,} of the rows ({share:.0%})")
    doubts = sum((each.counts for each in only(Doubts, results)), Counter[str]())
    notices += [f"{doubt}: {count:,}" for doubt, count in sorted(doubts.items())]
    marks = [each.watermark for each in sessions if each.watermark is not None]
    return before.model_copy(
        update={
            "sessions": only(Aside, results)[0].saved if still_open else None,
            "watermark": max(marks, default=before.watermark),
            "fields": tuple(sorted(_found(results, before))),
            "matched": tuple(
                k for _, k in settings.lookups if joined[k, True] or k in before.matched
            ),
            "late_rows": before.late_rows + late,
            "open_session_rows": open_rows,
            "unmatched_rows": before.unmatched_rows
            + sum(n for (_, hit), n in joined.items() if not hit),
        }
    ), notices


def bad_row_count(results: Sequence[Any]) -> int:
    return sum(each.size for each in only(BadRows, results))


def numbered_bad_rows(above: RowsAbove, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    """The stage from what was put aside to batches of `BAD_ROW`."""
    for _, stored, _ in chunks:
        if stored.batch.schema.names == list(Rejected._fields):
            rows = stored.batch.to_pylist()
            for row in rows:
                row["row"] += above.get((row["file"], row["start"]), 0)
            yield Chunk(0, pa.RecordBatch.from_pylist(rows, BAD_ROW))


def _found(results: Sequence[Any], before: InputState) -> set[str]:
    return set(before.fields).union(*(each.found for each in only(Fields, results)))


def _joined(results: Sequence[Any]) -> Counter[tuple[str, bool]]:
    return sum((each.rows for each in only(LookupMatches, results)), Counter())
