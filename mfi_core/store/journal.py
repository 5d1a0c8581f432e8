"""An append-only list that keeps the manifest small: a short tail, and sealed segments."""

import gzip
import zlib
from collections.abc import Iterable, Iterator
from typing import Self

from mfi_core.errors import DamagedState
from mfi_core.flow.saved import Files, Record, Saved, piece_name

_TAIL = 8
_FULL_SEGMENT_BYTES = 2**20


class Journal[R: Record](Record):
    """Records, oldest first. A segment is a gzip file of JSON Lines."""

    segments: tuple[Saved, ...] = ()
    tail: tuple[R, ...] = ()

    def extended(self, files: Files, records: Iterable[R]) -> Self:
        """With `records` at the end. The latest record always stays in the tail."""
        tail = (*self.tail, *records)
        if len(tail) <= _TAIL:
            return self.model_copy(update={"tail": tail})
        text = "".join(f"{record.model_dump_json()}\n" for record in tail[:-1]).encode()
        data = gzip.compress(text, 6)
        # Merging segments of like size keeps them few, and rewrites a record only log n times.
        segments = list(self.segments)
        while segments and segments[-1].bytes <= min(2 * len(data), _FULL_SEGMENT_BYTES):
            text = _text(files, segments.pop()) + text
            data = gzip.compress(text, 6)
        sealed = Saved(name=piece_name("journal"), bytes=len(data))
        files.write(sealed.name, data)
        return self.model_copy(update={"segments": (*segments, sealed), "tail": tail[-1:]})

    def records(self, files: Files) -> Iterator[R]:
        for segment in self.segments:
            yield from map(self.tail[-1].model_validate_json, _text(files, segment).splitlines())
        yield from self.tail


def _text(files: Files, segment: Saved) -> bytes:
    try:
        # Unlike gzip.decompress, this refuses a file that was cut to nothing.
        return zlib.decompress(files.read(segment.name), wbits=31)
    except FileNotFoundError, zlib.error:
        raise damaged(files, segment.name) from None


def damaged(files: Files, name: str) -> DamagedState:
    return DamagedState(
        f"{files.location}/{name} is missing or corrupt; restore OUTPUT from a backup, "
        "or read the input again into a new OUTPUT"
    )
