"""What the pipeline asks of the machinery that runs it."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any, Literal, NamedTuple, Protocol, Self

from mfi_core.flow.saved import Saved

ExportFormat = Literal["parquet", "json"]

# Chunks for these two partitions are side outputs: they pass around all later stages.
RESULT, ASIDE = -1, -2

# The number of the Spark task that is running. Threads are few, and all count as 0.
task_number = ContextVar("task_number", default=0)


class Chunk(NamedTuple):
    """A large piece of work on its way to a partition. `header` can be read without `body`."""

    partition: int
    body: Any
    header: Any = None


class Aside(NamedTuple):
    """Among the results of `Runner.save`: the piece that holds what the flow put aside."""

    saved: Saved


Stage = Callable[[Iterator[Chunk]], Iterable[Chunk]]


def result(value: object) -> Chunk:
    """A typed value for the driver. It must be small."""
    return Chunk(RESULT, value)


def only[T](kind: type[T], values: Iterable[object]) -> list[T]:
    return [value for value in values if isinstance(value, kind)]


def by_partition(chunks: Iterable[Chunk]) -> Iterable[tuple[int, list[Any]]]:
    """The bodies for each partition. A task may be given several partitions."""
    bodies: dict[int, list[Any]] = {}
    for chunk in chunks:
        bodies.setdefault(chunk.partition, []).append(chunk.body)
    return ((partition, bodies.pop(partition)) for partition in list(bodies))


def past_side_outputs(stage: Stage, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    """Run a stage on a task's chunks, passing the side outputs of earlier stages around it."""
    side: deque[Chunk] = deque()

    def main() -> Iterator[Chunk]:
        for chunk in chunks:
            if chunk.partition < 0:
                side.append(chunk)
            else:
                yield chunk

    for chunk in stage(main()):
        while side:
            yield side.popleft()
        yield chunk
    yield from side


class Flow(Protocol):
    """Chunks spread over tasks. Work may be put off until the flow is run or saved."""

    def map(self, stage: Stage) -> Self:
        """Pass each task's chunks through `stage`."""

    def shuffle(self, partitions: int) -> Self:
        """Bring all chunks of a partition to one task."""

    def union(self, other: Self) -> Self: ...

    def run(self, sink: Stage = iter) -> list[Any]:
        """Do the work, and return every task's results. `sink` also gets the side outputs."""


class Runner(Protocol):
    """Runs flows and keeps what they produce."""

    task_items: int  # how many items one task should hold at most

    @property
    def parallelism(self) -> int: ...

    def distribute(self, bodies: Sequence[Any]) -> Flow:
        """Deal these values out to tasks."""

    def load(self, saved: Sequence[Saved], *, bodies: bool = True) -> Flow: ...

    def save(self, flow: Any, kind: str) -> tuple[Saved, list[Any]]:
        """Run a flow and store its chunks. Also returns the results."""

    def put(self, value: Any, kind: str) -> Saved:
        """Store a small value from the driver."""

    def get(self, saved: Saved) -> Any: ...


def partitions_for(runner: Runner, given: int | None, items: float) -> int:
    """Whole rounds of the cores, with about `runner.task_items` of these items for each task."""
    rounds = -(-int(items) // (runner.task_items * runner.parallelism))
    return given or max(rounds, 1) * runner.parallelism
