"""A run of whole lines, as UTF-8 in which each invalid byte has become U+FFFD."""

import io
import re
from functools import cached_property
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mfi_core.inputs.advice import not_text
from mfi_core.inputs.values import as_bytes, mask

BOM = "\ufeff"
_GARBLED = "[\ufffd\\x00]"


class Lines:
    """`first` is the number of its first line. Lines end in LF, CRLF or CR."""

    def __init__(self, data: bytes, encoding: str = "utf-8", first: int = 1) -> None:
        self.garbled = b"\0" in data
        if encoding != "utf-8" or not data.isascii():
            text = data.decode(encoding, "replace")
            # Files that were joined end to end keep their byte-order marks.
            data = text.removeprefix(BOM).replace(f"\n{BOM}", "\n").encode(errors="replace")
            self.garbled = "\ufffd" in text or "\0" in text
        self.data, self.encoding, self.first = data, encoding, first

    def _ends(self) -> np.ndarray:
        """For each byte, whether it is the last of a line."""
        data = np.frombuffer(self.data, np.uint8)
        ends = data == ord("\n")
        if b"\r" in self.data:
            ends[:-1] |= (data[:-1] == ord("\r")) & ~ends[1:]
        ends[-1:] = True
        return ends

    @cached_property
    def size(self) -> int:
        return len(self.array) if "array" in vars(self) else int(np.count_nonzero(self._ends()))

    @cached_property
    def array(self) -> pa.StringArray:
        """The lines, with their ends."""
        bounds = np.append(0, np.flatnonzero(self._ends()) + 1).astype(np.int32)
        return pa.StringArray.from_buffers(len(bounds) - 1, *map(pa.py_buffer, (bounds, self.data)))

    def strings(self) -> list[str]:
        return io.StringIO(self.data.decode(), newline="").readlines()

    def only(self, chosen: np.ndarray) -> bytes:
        """These lines. Each ends in LF, so that a CR and a later LF do not become one end."""
        bare = pc.ascii_rtrim(self.array.filter(chosen), "\r\n")
        return as_bytes(pc.binary_join_element_wise(bare, "", "\n")).to_pybytes()

    def numbers(self) -> np.ndarray:
        return np.arange(self.first, self.first + self.size)

    def text(self, number: int) -> str:
        return str(self.array[number - self.first].as_py()).rstrip("\r\n")

    def last(self) -> str:
        body = len(self.data.rstrip(b"\r\n"))
        start = self.data.rfind(b"\n", 0, body) + 1
        return self.data[max(self.data.rfind(b"\r", start, body) + 1, start) :].decode()

    def below(self, count: int) -> Lines:
        """Without the first lines."""
        ends = [found.end() for found in islice(re.finditer(rb"\r\n?|\n|$", self.data), count)]
        rest = Lines(self.data[ends[-1] if ends else 0 :], first=self.first + len(ends))
        rest.encoding = self.encoding
        return rest


def garbled(texts: pa.Array, encoding: str) -> dict[int, str]:
    """By position, the problem of each text that could not be decoded, or holds a NUL."""
    rows = np.flatnonzero(mask(pc.match_substring_regex(texts, _GARBLED)))
    nul = "it holds a NUL character, which is no part of text"
    return {
        int(row): not_text(encoding) if "\ufffd" in text else nul
        for row, text in zip(rows, texts.take(rows).to_pylist(), strict=True)
    }
