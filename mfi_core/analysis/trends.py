"""How often some items occur in each stretch of the history, counted in one pass."""

import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from mfi_core.analysis.periods import held_panes
from mfi_core.analysis.source import Source
from mfi_core.flow.runner import Chunk, result
from mfi_core.history import blocks
from mfi_core.settings.base import seconds
from mfi_core.summary.tally import positions

_STRETCHES = 30  # and one more, where the clock cuts the first and the last
_ROUND = [seconds(each) for each in ("1m", "5m", "15m", "1h", "3h", "6h", "1d", "7d", "14d", "28d")]


class Trend(NamedTuple):
    """Stretches of panes, or without event time of windows. Each includes both its ends."""

    stretches: list[tuple[int, int]]
    transactions: np.ndarray  # [stretch]
    counts: np.ndarray  # [item, stretch]


def trend(source: Source, labels: pa.Array) -> Trend:
    """Stretches of time have a round length, and end on the hour or at midnight if they can."""
    history, panes = source.state.history, held_panes(source)
    first, last = panes or blocks.span_of(part.windows for part in history)
    length, unit, pane = (last - first) // _STRETCHES + 1, 1, source.settings.pane_seconds
    fitting = [each // pane for each in _ROUND if each % pane == 0 and each >= length * pane]
    if panes and fitting and length > 1:
        length, unit = fitting[0], math.gcd(fitting[0], max(seconds("1d") // pane, 1))
    ends = np.arange((last // unit + 1) * unit - 1, first - 1, -length)[::-1]
    task = partial(_count_blocks, labels, ends, bool(panes))
    counts = np.sum(blocks.read(source.runner, history).map(task).run(), axis=0)
    stretches = [(max(end - length + 1, first), min(end, last)) for end in ends.tolist()]
    return Trend(stretches, counts[-1], counts[:-1])


def _count_blocks(
    labels: pa.Array, ends: np.ndarray, by_pane: bool, chunks: Iterator[Chunk]
) -> Iterator[Chunk]:
    """A row of counts for each label, and a last one for the transactions."""
    counts = np.zeros((len(labels) + 1, len(ends)), np.int64)
    for _, block, contents in chunks:
        rows, stretch = block.rows, ends.searchsorted(block.panes if by_pane else block.windows)
        items = positions(contents.items.labels, labels)[rows.items]
        holders = np.repeat(np.arange(rows.size), rows.lengths)[items >= 0]
        np.add.at(
            counts.ravel(), items[items >= 0] * len(ends) + stretch[holders], rows.weights[holders]
        )
        np.add.at(counts[-1], stretch, rows.weights)
    yield result(counts)
