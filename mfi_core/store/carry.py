"""What the input hands from one window to the next, through the manifest and the journal."""

from typing import NamedTuple

from mfi_core.store.state import Record, Saved


class InputFile(NamedTuple):
    """A file as it was when it was read. `modified` is in milliseconds since 1970."""

    path: str
    bytes: int
    modified: int


class Carry(Record):
    """The sessions that are still open, and the JSON fields that the settings use."""

    saved: Saved | None = None
    watermark: int | None = None  # microseconds since 1970; an earlier row is late
    json_fields: str | None = None  # a Spark schema, so that a window may lack a rare field
