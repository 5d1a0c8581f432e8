"""One basic window, from its rows to the next state."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from mfi_core.engine import history, keys, lattice, upkeep
from mfi_core.engine.fold import fold_window
from mfi_core.engine.history import Stored
from mfi_core.engine.runner import Flow, Runner
from mfi_core.errors import MfiError
from mfi_core.settings import MiningSettings
from mfi_core.store.state import Part, State


class Step(NamedTuple):
    """A new state, and what it took. `expired` counts new transactions older than the span."""

    state: State
    seconds: dict[str, float]
    rebuilt: bool
    expired: int
    notices: list[str]


def store_window(runner: Runner, settings: MiningSettings, state: State, rows: Flow) -> Stored:
    """Write the next window's record batches as history and count its items, in one pass."""
    blocks = rows.map(partial(history.to_blocks, settings, state.windows + 1))
    return history.write(runner, blocks.map(keys.mark))


def state_of(window: Stored) -> State:
    """A window on its own, with no summary: what a one-shot search starts from."""
    parts = (window.part,) if window.part else ()
    return State(
        transactions=window.transactions, integer_items=window.integer_items, history=parts
    )


def advance(runner: Runner, settings: MiningSettings, state: State, window: Stored) -> Step:
    """Take in a stored window that has transactions."""
    assert window.part
    seconds: dict[str, float] = {}
    with _timed(seconds, "history"):
        state, notices = _append(runner, settings, state, window, window.part)
        state, expired = upkeep.slide(runner, settings, state)
    with _timed(seconds, "fold"):
        rebuilt = False
        if settings.algorithm == "suffixminer":
            state = lattice.fold_held(runner, settings, state, window.counts)
        else:
            state, rebuilt = _summarise(runner, settings, state, window)
    with _timed(seconds, "history"):
        state = upkeep.compact(runner, settings, state)
    return _step(state, seconds, rebuilt or bool(notices), expired, notices)


def refresh(runner: Runner, settings: MiningSettings, state: State) -> Step:
    """Fit an `exact` state to changed settings, or rebuild its summary, with no new window."""
    seconds: dict[str, float] = {}
    rebuilt = False
    if settings.algorithm == "exact" and state.history:
        state, _ = upkeep.slide(runner, settings, state)
        summary = state.summary
        doubtful = (
            summary and summary.pieces and summary.doubt >= settings.threshold(state.transactions)
        )
        if doubtful or bool(summary) != _keeps_summary(settings):
            with _timed(seconds, "fold"):
                state, rebuilt = _summarise(runner, settings, state, None)
    return _step(state, seconds, rebuilt, 0, [])


def _append(
    runner: Runner, settings: MiningSettings, state: State, window: Stored, part: Part
) -> tuple[State, list[str]]:
    """Add the window to the history. If a key returns, group its rows and forget the summary."""
    exact, parts, summary, notices = settings.algorithm == "exact", state.history, state.summary, []
    earlier = keys.within_reach(part, parts if exact else list(filter(None, [state.previous])))
    added = part.transactions
    if (key := keys.returning(runner, window, earlier)) is not None:
        if not exact:
            raise MfiError(
                f"transaction {key!r} has rows in the previous window too, which only --algorithm "
                "exact can regroup; use that, or keep a key's rows in one window"
            )
        part = keys.regroup(runner, settings, [*earlier, part]) or part
        added = part.transactions - sum(old.transactions for old in earlier)
        parts, summary = tuple(old for old in parts if old not in earlier), None
        notices.append(f"transaction {key!r} returned, so the history was regrouped and rebuilt")
    integers = [flag for flag in (state.integer_items, window.integer_items) if flag is not None]
    return State(
        windows=state.windows + 1,
        transactions=state.transactions + added,
        rebuilds=state.rebuilds,
        regrouped_at=state.windows + 1 if notices else state.regrouped_at,
        integer_items=all(integers) if integers else None,
        history=(*parts, part),
        previous=part if part.keys and not exact else None,
        summary=summary,
    ), notices


def _keeps_summary(settings: MiningSettings) -> bool:
    """Nothing can be pruned for a fixed count, and a forest cannot forget a window."""
    return settings.min_support is not None and not settings.sliding


def _summarise(
    runner: Runner, settings: MiningSettings, state: State, window: Stored | None
) -> tuple[State, bool]:
    summary, rebuilt = None, False
    if _keeps_summary(settings):
        summary, rebuilt = fold_window(runner, settings, state, window)
    kept = state.history if settings.algorithm == "exact" else ()
    return state.model_copy(update={"summary": summary, "history": kept}), rebuilt


def _step(
    state: State, seconds: dict[str, float], rebuilt: bool, expired: int, notices: list[str]
) -> Step:
    if rebuilt:
        state = state.model_copy(update={"rebuilds": state.rebuilds + 1})
    return Step(state, seconds, rebuilt, expired, notices)


@contextmanager
def _timed(seconds: dict[str, float], name: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    seconds[name] = seconds.get(name, 0) + time.perf_counter() - start
