"""What the engine asks of the machinery that runs it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol, Self, TypeVar

from mfi_core.store.state import Saved

T = TypeVar("T")

NOTE = -1


class Parcel(NamedTuple):
    """A large block of work on its way to partition `part`. `head` can be read without `body`."""

    part: int
    body: Any
    head: Any = None


Stage = Callable[[Iterator[Parcel]], Iterable[Parcel]]


def note(value: object) -> Parcel:
    """A parcel that leaves the flow at once, for the driver. It must be small."""
    return Parcel(NOTE, value)


def only(kind: type[T], values: Iterable[object]) -> list[T]:
    return [value for value in values if isinstance(value, kind)]


def by_part(parcels: Iterable[Parcel]) -> Iterable[tuple[int, list[Any]]]:
    """The bodies for each partition. A task may be given several partitions."""
    bodies: dict[int, list[Any]] = {}
    for parcel in parcels:
        bodies.setdefault(parcel.part, []).append(parcel.body)
    return ((part, bodies.pop(part)) for part in list(bodies))


class Flow(Protocol):
    """Parcels spread over tasks. Work may be put off until the flow is run or saved."""

    def map(self, stage: Stage) -> Self:
        """Pass each task's parcels through `stage`."""

    def shuffle(self, partitions: int) -> Self:
        """Bring all parcels of a `part` to one task."""

    def union(self, other: Self) -> Self: ...

    def run(self) -> list[Any]:
        """Do the work, and return the notes."""


class Runner(Protocol):
    """Runs flows and keeps what they produce."""

    task_items: int  # how many items one task should hold at most

    @property
    def parallelism(self) -> int: ...

    def load(self, saved: Sequence[Saved], *, bodies: bool = True) -> Flow: ...

    def save(self, flow: Any, kind: str) -> tuple[Saved, list[Any]]:
        """Run a flow and store its parcels. Also returns the notes."""

    def put(self, value: Any, kind: str) -> Saved:
        """Store a small value from the driver."""

    def get(self, saved: Saved) -> Any: ...
