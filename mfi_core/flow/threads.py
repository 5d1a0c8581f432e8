"""Running flows in this process, on threads."""

import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import partial
from itertools import chain
from threading import Lock
from typing import Any, Self

import numpy as np
import pyarrow as pa

from mfi_core.errors import MfiError
from mfi_core.flow.runner import ASIDE, RESULT, Aside, Chunk, Flow, Stage, past_side_outputs
from mfi_core.flow.saved import Saved, piece_name
from mfi_core.machine import cores
from mfi_core.team import Stopped, Team, current_team

Task = Callable[[], Iterable[Chunk]]

_WORTH_THREADS = 1 << 18  # bytes


class ThreadFlow:
    """Chunks are passed as they are, never copied. A shuffle runs what comes before it."""

    def __init__(self, tasks: Sequence[Task], threads: int) -> None:
        self._tasks, self._threads = list(tasks), threads

    def map(self, stage: Stage) -> Self:
        return self._through(partial(past_side_outputs, stage))

    def shuffle(self, partitions: int) -> Self:
        dealt: list[list[Chunk]] = [[] for _ in range(partitions)]
        for chunk in self.gather():
            dealt[max(chunk.partition, 0) % partitions].append(chunk)
        return type(self)([partial(iter, each) for each in dealt if each], self._threads)

    def union(self, other: Self) -> Self:
        return type(self)(self._tasks + other._tasks, self._threads)

    def run(self, sink: Stage = iter) -> list[Any]:
        return [chunk.body for chunk in self._through(sink).gather() if chunk.partition == RESULT]

    def gather(self) -> list[Chunk]:
        """All chunks, side outputs included. Ctrl-C, or an error in one task, stops them all."""
        team = Team()

        def work(task: Task) -> list[Chunk]:
            current_team.set(team)
            try:
                return list(_until_stopped(task))
            except BaseException:
                team.stopped = True
                raise

        if min(self._threads, len(self._tasks)) <= 1:
            return [chunk for task in self._tasks for chunk in copy_context().run(work, task)]
        with ThreadPoolExecutor(self._threads) as pool:
            try:
                futures = [pool.submit(work, task) for task in self._tasks]
                errors = [error for future in futures if (error := future.exception())]
            finally:
                team.stopped = True
        if errors:
            raise min(errors, key=lambda error: isinstance(error, Stopped))
        return list(chain.from_iterable(future.result() for future in futures))

    def _through(self, stage: Stage) -> Self:
        def staged(task: Task) -> Iterable[Chunk]:
            return stage(_until_stopped(task))

        return type(self)([partial(staged, task) for task in self._tasks], self._threads)


def settled(flow: Flow) -> Flow:
    """On threads, do the work so far now. What is returned can run once."""
    if not isinstance(flow, ThreadFlow):
        return flow
    chunks = deque(flow.gather())
    if _bytes(list(chunks)) < _WORTH_THREADS:
        return ThreadFlow([partial(iter, chunks)], flow._threads)
    return Threads(flow._threads).feed(chunks.popleft() for _ in range(len(chunks)))


def _until_stopped(task: Task) -> Iterator[Chunk]:
    team = current_team.get() or Team()
    for chunk in () if team.stopped else task():
        if team.stopped:
            break
        yield chunk
    if team.stopped:
        raise Stopped


class Threads:
    """The part of a runner that starts flows on threads."""

    task_items = sys.maxsize  # all tasks share one memory, so more of them would save nothing

    def __init__(self, threads: int | None = None) -> None:
        if threads is not None and (not isinstance(threads, int) or threads < 1):
            raise MfiError(f"threads must be a whole number above 0, not {threads!r}")
        self._threads = threads or cores()
        pa.set_cpu_count(min(pa.cpu_count(), cores()))  # Arrow overlooks a container's quota

    @property
    def parallelism(self) -> int:
        return self._threads

    def feed(self, chunks: Iterable[Chunk]) -> ThreadFlow:
        """A flow whose tasks each take the next chunk when they are free. It can run once."""
        source, lock = iter(chunks), Lock()

        def take() -> Chunk | None:
            with lock:
                return next(source, None)

        tasks: list[Task] = [lambda: iter(take, None)] * self.parallelism
        return ThreadFlow(tasks, self.parallelism)

    def distribute(self, bodies: Sequence[Any]) -> ThreadFlow:
        return self._dealt([Chunk(0, body) for body in bodies])

    def _dealt(self, chunks: Sequence[Chunk]) -> ThreadFlow:
        n = self.parallelism
        return ThreadFlow([partial(iter, chunks[k::n]) for k in range(min(n, len(chunks)))], n)


class MemoryRunner(Threads):
    """Keeps what it saves in memory."""

    def __init__(self, threads: int | None = None) -> None:
        super().__init__(threads)
        self._memory: dict[str, Any] = {}

    def load(self, saved: Sequence[Saved], *, bodies: bool = True) -> ThreadFlow:
        return self._dealt([chunk for each in saved for chunk in self._memory[each.name]])

    def save(self, flow: ThreadFlow, kind: str) -> tuple[Saved, list[Any]]:
        chunks = flow.gather()
        results = [chunk.body for chunk in chunks if chunk.partition == RESULT]
        if aside := [chunk._replace(partition=0) for chunk in chunks if chunk.partition == ASIDE]:
            results.append(Aside(self.put(aside, "aside")))
        return self.put([chunk for chunk in chunks if chunk.partition >= 0], kind), results

    def put(self, value: Any, kind: str) -> Saved:
        saved = Saved(name=piece_name(kind), bytes=_bytes(value))
        self._memory[saved.name] = value
        return saved

    def get(self, saved: Saved) -> Any:
        return self._memory[saved.name]

    def keep_only(self, saved: Iterable[Saved]) -> None:
        self._memory = {each.name: self._memory[each.name] for each in saved}


def _bytes(value: Any) -> int:
    if isinstance(value, np.ndarray | pa.Array):
        return value.nbytes
    return sum(map(_bytes, value)) if isinstance(value, tuple | list) else 0
