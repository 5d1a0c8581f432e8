"""Running the engine in this process, on threads."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain
from operator import call
from threading import Lock
from typing import Any, Self

import numpy as np
import pyarrow as pa

from mfi_core.engine.parcels import unpack
from mfi_core.engine.runner import NOTE, Parcel, Stage
from mfi_core.errors import DamagedState, MfiError
from mfi_core.store.files import Files, visible
from mfi_core.store.layout import piece_name
from mfi_core.store.state import Saved

Task = Callable[[], Iterable[Parcel]]


class LocalFlow:
    """Parcels are passed as they are, never copied. A shuffle runs what comes before it."""

    def __init__(self, tasks: Sequence[Task], threads: int, notes: Sequence[Any] = ()) -> None:
        self._tasks, self._threads, self._notes = list(tasks), threads, list(notes)

    def map(self, stage: Stage) -> Self:
        tasks = [partial(_past_notes, stage, task) for task in self._tasks]
        return type(self)(tasks, self._threads, self._notes)

    def shuffle(self, partitions: int) -> Self:
        parcels, notes = self.gather()
        parts: list[list[Parcel]] = [[] for _ in range(partitions)]
        for parcel in parcels:
            parts[parcel.part % partitions].append(parcel)
        return type(self)([partial(iter, part) for part in parts if part], self._threads, notes)

    def union(self, other: Self) -> Self:
        return type(self)(self._tasks + other._tasks, self._threads, self._notes + other._notes)

    def run(self) -> list[Any]:
        return self.gather()[1]

    def gather(self) -> tuple[list[Parcel], list[Any]]:
        """All parcels, and all notes."""
        if min(self._threads, len(self._tasks)) <= 1:
            results = [list(task()) for task in self._tasks]
        else:
            with ThreadPoolExecutor(self._threads) as pool:
                results = list(pool.map(lambda task: list(task()), self._tasks))
        parcels = list(chain.from_iterable(results))
        notes = self._notes + [parcel.body for parcel in parcels if parcel.part == NOTE]
        return [parcel for parcel in parcels if parcel.part != NOTE], notes


def _past_notes(stage: Stage, task: Task) -> Iterator[Parcel]:
    """Run a stage on a task's parcels, passing the notes of earlier stages around it."""
    notes: list[Parcel] = []

    def parcels() -> Iterator[Parcel]:
        for parcel in task():
            if parcel.part == NOTE:
                notes.append(parcel)
            else:
                yield parcel

    yield from stage(parcels())
    yield from notes


class LocalRunner:
    """Keeps what it saves in memory. Given `files`, it also reads what a Spark job stored there."""

    task_items = sys.maxsize  # all tasks share one memory, so more of them would save nothing

    def __init__(self, threads: int | None = None, files: Files | None = None) -> None:
        if threads is not None and (not isinstance(threads, int) or threads < 1):
            raise MfiError(f"threads must be a whole number above 0, not {threads!r}")
        self.parallelism = threads or _cores()
        self._files = files
        self._memory: dict[str, Any] = {}

    def feed(self, parcels: Iterable[Parcel]) -> LocalFlow:
        """A flow whose tasks each take the next parcel when they are free. It can run once."""
        source, lock = iter(parcels), Lock()

        def take() -> Parcel | None:
            with lock:
                return next(source, None)

        tasks: list[Task] = [lambda: iter(take, None)] * self.parallelism
        return LocalFlow(tasks, self.parallelism)

    def load(self, saved: Sequence[Saved], *, bodies: bool = True) -> LocalFlow:
        makers = [make for each in saved for make in self._parcels(each, bodies)]
        n = self.parallelism
        shares = [makers[k::n] for k in range(min(n, len(makers)))]
        return LocalFlow([partial(map, call, share) for share in shares], n)

    def save(self, flow: LocalFlow, kind: str) -> tuple[Saved, list[Any]]:
        parcels, notes = flow.gather()
        return self.put(parcels, kind), notes

    def put(self, value: Any, kind: str) -> Saved:
        saved = Saved(name=piece_name(kind), bytes=_bytes(value))
        self._memory[saved.name] = value
        return saved

    def get(self, saved: Saved) -> Any:
        if saved.name in self._memory or not self._files:
            return self._memory[saved.name]
        return read_value(self._files, saved)

    def keep_only(self, saved: Iterable[Saved]) -> None:
        self._memory = {each.name: self._memory[each.name] for each in saved}

    def _parcels(self, saved: Saved, bodies: bool) -> Iterator[Callable[[], Parcel]]:
        if saved.name in self._memory or not self._files:
            yield from (partial(Parcel, *parcel) for parcel in self._memory[saved.name])
            return
        import pyarrow.parquet as pq  # slow to import, and `mine` never needs it

        entries = [entry for entry in self._files.list(saved.name) if visible(entry.name)]
        if sum(entry.bytes for entry in entries) != saved.bytes:
            raise _damaged(saved)
        for entry in entries:
            try:
                file = pq.ParquetFile(pa.py_buffer(self._files.read(f"{saved.name}/{entry.name}")))
                table = file.read(["part", "head", *["body"] * bodies])
            except (OSError, pa.ArrowException) as error:
                raise _damaged(saved) from error
            for batch in table.to_batches():
                yield from (partial(parcel_at, batch, row) for row in range(len(batch)))


def parcel_at(batch: pa.RecordBatch, row: int) -> Parcel:
    """Unpack a row of (part, head, body); the body's column may be left out."""
    cells = {name: batch[name][row] for name in batch.schema.names}
    body, head = (
        unpack(cells[name].as_buffer()) if name in cells and cells[name].is_valid else None
        for name in ("body", "head")
    )
    return Parcel(cells["part"].as_py(), body, head)


def read_value(files: Files, saved: Saved) -> Any:
    try:
        return unpack(files.read(saved.name))
    except (FileNotFoundError, DamagedState) as error:
        raise _damaged(saved) from error


def _damaged(saved: Saved) -> DamagedState:
    return DamagedState(f"{saved.name} is missing or damaged; restore OUTPUT from a backup")


def _cores() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1


def _bytes(value: Any) -> int:
    if isinstance(value, np.ndarray | pa.Array):
        return value.nbytes
    return sum(map(_bytes, value)) if isinstance(value, tuple | list) else 0
