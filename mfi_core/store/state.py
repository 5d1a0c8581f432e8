"""What the engine knows after a window: small, immutable, and stored in the manifest."""

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    """An immutable record that is stored as JSON."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class Saved(Record):
    """An immutable folder or file of the state. `name` is relative to OUTPUT.

    `bytes` leaves out names that start with `_` or `.`, which are Hadoop's own.
    """

    name: str
    bytes: int


class Part(Record):
    """A stretch of the history. Each range includes both its ends."""

    saved: Saved
    transactions: int
    items: int
    labels: int  # distinct items per block, summed
    windows: tuple[int, int]
    panes: tuple[int, int]
    keys: tuple[str, str] | None = None


class Summary(Record):
    """The FI-list, and the SFI-forest or the lattice that is numbered by it."""

    fi_list: Saved
    pieces: Saved | None  # None: no forest is kept
    floor: int  # no count above this has been forgotten
    doubt: int  # the largest count that a set could have while the summary is not sure of it
    transactions: int  # folded in so far
    size: int = 0  # nodes of the forest, or entries of the lattice
    partitions: int = 1
    ordered_at: int  # `transactions` when the items were last put in order


class State(Record):
    """The stream so far.

    `transactions` is N: when sliding, those in the span. With the one-pass algorithms `history`
    holds only what they still need: rows held back, and the latest window's keys.
    """

    windows: int = 0
    transactions: int = 0
    rebuilds: int = 0
    regrouped_at: int = 0  # the latest window in which a key returned
    integer_items: bool | None = None  # None until an item is seen
    history: tuple[Part, ...] = ()
    previous: Part | None = None
    summary: Summary | None = None

    def saved(self) -> list[Saved]:
        """Every stored piece that this state refers to."""
        parts = (*self.history, self.previous)
        pieces = [part.saved for part in parts if part and part.saved]
        return list({saved.name: saved for saved in pieces + self.summarised()}.values())

    def summarised(self) -> list[Saved]:
        """The summary's pieces: with `exact`, the history can replace them."""
        if self.summary is None:
            return []
        return [saved for saved in (self.summary.fi_list, self.summary.pieces) if saved]
