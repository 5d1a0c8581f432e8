"""Keeping the history short and in few parts: sliding (DSM-RMFI) and compaction."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

from mfi_core.engine import history
from mfi_core.engine.history import Scope
from mfi_core.engine.runner import Flow, Parcel, Runner, note, only
from mfi_core.settings import MiningSettings
from mfi_core.settings.base import seconds
from mfi_core.store.state import Part, State

_MERGED_AT_ONCE = 16
_LARGE_PART = 1 << 26  # items
_SLIDING_PARTS = 64  # merged parts expire by halves, so a short queue is left as it is


def slide(runner: Runner, settings: MiningSettings, state: State) -> tuple[State, int]:
    """Drop what is older than the span. Also counts the newest window's transactions among them."""
    if not (settings.sliding and state.history):
        return state, 0
    span = _span(settings, state)
    whole = [part for part in state.history if span.spans(part)]
    partly = [part for part in state.history if span.meets(part) and not span.spans(part)]
    newest = (state.windows, state.windows)
    late = sum(p.transactions for p in state.history if p.windows == newest and not span.spans(p))
    if partly:
        blocks = history.read(runner, partly, span).map(partial(_count_window, state.windows))
        stored = _rewrite(runner, settings, blocks)
        whole += [stored.part] if stored.part else []
        late = max(late - sum(only(int, stored.notes)), 0)
    transactions = sum(part.transactions for part in whole)
    return state.model_copy(update={"history": tuple(whole), "transactions": transactions}), late


def _span(settings: MiningSettings, state: State) -> Scope:
    if settings.last_windows:
        return Scope(windows=(state.windows - settings.last_windows + 1, state.windows))
    newest = max(part.panes[1] for part in state.history)
    return Scope(panes=(newest - seconds(settings.last or "") // settings.pane_seconds + 1, newest))


def _count_window(window: int, parcels: Iterator[Parcel]) -> Iterator[Parcel]:
    for parcel in parcels:
        yield note(int(parcel.body.rows.weights[parcel.body.windows == window].sum()))
        yield parcel


def compact(runner: Runner, settings: MiningSettings, state: State) -> State:
    """Merge parts of like size, so that there are few and each row is rewritten a few times."""
    if settings.sliding and len(state.history) <= _SLIDING_PARTS:
        return state
    tiers: dict[int, list[Part]] = defaultdict(list)
    for part in state.history:
        if part.items < _LARGE_PART:
            tiers[part.items.bit_length() // 4].append(part)
    small: Sequence[Part] = max(tiers.values(), key=len, default=[])
    if len(small) < _MERGED_AT_ONCE:
        return state
    merged = _rewrite(runner, settings, history.read(runner, small)).part
    parts = (*(part for part in state.history if part not in small), merged)
    return state.model_copy(update={"history": parts})


def _rewrite(runner: Runner, settings: MiningSettings, blocks: Flow) -> history.Stored:
    batches = blocks.map(history.to_batches)
    return history.write(runner, batches.map(partial(history.to_blocks, settings, None)))
