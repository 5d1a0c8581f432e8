"""The job in this process, for as long as its windows fit in memory."""

from collections.abc import Iterator
from functools import partial

from mfi_core.flow.runner import Chunk, Flow, Runner
from mfi_core.inputs.file_windows import FileWindow
from mfi_core.inputs.reading import read_ranges
from mfi_core.job.commits import Job
from mfi_core.job.file_feed import FileFeed
from mfi_core.machine import memory
from mfi_core.settings import Settings
from mfi_core.store.state import State

# The most memory that a rebuild was seen to take for each item of the history, with room to spare.
_BYTES_PER_ITEM = 40
_TINY_FILE = 1 << 13  # items


def run(job: Job, feed: FileFeed, settings: Settings) -> bool:
    """False if it stopped at a window that is too large."""

    def take_round() -> bool:
        while window := feed.next_window():
            if not fits(window, job.store.manifest.state, settings):
                return False
            feed.take(job, partial(tables, job.runner, settings))
        return True

    return feed.serve(job, take_round)


def tables(runner: Runner, settings: Settings, window: FileWindow) -> Flow:
    if 0 < window.items < _TINY_FILE * len(window.ranges):  # threads would only fight for the GIL
        ranges = runner.distribute([window.ranges]).map(_one_by_one)
    else:
        ranges = runner.distribute(window.ranges)
    return ranges.map(partial(read_ranges, settings))


def _one_by_one(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    return (Chunk(0, each) for chunk in chunks for each in chunk.body)


def fits(window: FileWindow | None, state: State, settings: Settings) -> bool:
    """Threads hold a whole shuffle in memory, and a rebuild shuffles the whole history."""
    items = sum(part.items for part in state.history) + (window.items if window else 0)
    return bool(settings.threads) or items * _BYTES_PER_ITEM < memory()
