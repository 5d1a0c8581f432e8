"""The reading stage: from ranges of files to tables."""

import io
import os
import re
import zlib
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import BinaryIO, Literal, NamedTuple
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from mfi_core.errors import SharedWrongly
from mfi_core.flow.runner import Chunk, result
from mfi_core.history.blocks import FILE_BITS
from mfi_core.inputs import json_tables, log_records, text_tables, typed_tables, workbooks
from mfi_core.inputs.advice import excerpt, matching, shown
from mfi_core.inputs.cells import LONGEST_LINE
from mfi_core.inputs.csv_tables import csv_table
from mfi_core.inputs.file_system import FileSystem, changed_meanwhile, decompressed, reading
from mfi_core.inputs.fingerprints import EDGE, PIECE, Digests
from mfi_core.inputs.layouts import Layout, layout_of
from mfi_core.inputs.lines import Lines
from mfi_core.inputs.locations import TEXT_KINDS, InputFile
from mfi_core.inputs.tables import Table
from mfi_core.settings import InputSettings

LastLine = Literal["count", "wait", "wait if bad"]


class ByteRange(NamedTuple):
    """One task's share of a file. In Parquet and ORC, `start` and `end` number its row groups."""

    file: InputFile
    number: int  # the file's, in the ledger
    kind: str
    layout: Layout = Layout()
    start: int = 0
    end: int | None = None  # None: wherever the file ends
    lines_above: int | None = 0  # None: the task before this one is counting them
    is_last: bool = True
    counted: int = 0  # bytes at its start that were counted before their line end came
    fragment: int = 1  # the number for a last line that has no line end
    last_line: LastLine = "count"
    first_digest: int | None = None  # of the file as it was planned
    items: int = 0  # roughly


class Read(NamedTuple):
    """What a task read of a text file: whole lines up to `end`, and perhaps a fragment."""

    number: int
    start: int
    end: int
    lines: int
    first: int | None
    last: int
    checksum: int
    fragment: int
    fragment_digest: int
    waiting: bool


def read_ranges(settings: InputSettings, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    """The stage for files that tasks open themselves."""
    # Once it has freed so large a block, glibc keeps the memory of one piece for the next, and
    # does not fetch fresh pages for each. See M_MMAP_THRESHOLD in mallopt(3).
    np.empty(31 << 20, np.uint8)
    system = FileSystem()
    for _, byte_range, _ in chunks:
        path = byte_range.file.path
        with reading(path):
            raw = system.raw(path)
        with raw:
            yield from read_range(byte_range, raw, settings)
        if byte_range.first_digest is not None:
            with reading(path):
                now = os.stat(path.removeprefix("file:"))
                first = system.read(path, min(byte_range.file.bytes, EDGE))
            if zlib.crc32(first) != byte_range.first_digest or now.st_size < byte_range.file.bytes:
                raise changed_meanwhile(path)


def read_range(byte_range: ByteRange, raw: BinaryIO, settings: InputSettings) -> Iterator[Chunk]:
    path = byte_range.file.path
    with reading(path):
        if byte_range.kind in TEXT_KINDS:
            stream = decompressed(raw, path, max(byte_range.start - EDGE, 0))
            found = TextReader(byte_range, settings).read(stream)
        elif byte_range.kind == "xlsx":
            found = _read_sheet(byte_range, raw, settings)
        else:
            found = typed_tables.read(
                raw, byte_range.kind, byte_range.start, byte_range.end, shown(path), settings
            )
        yield from placed(byte_range, found, settings)


def _read_sheet(whole: ByteRange, raw: BinaryIO, settings: InputSettings) -> Iterator[Table]:
    sheet = workbooks.sheet_of(raw, shown(whole.file.path), settings)
    layout = layout_of("csv", whole.file.path, lambda size: sheet.text[:size], sheet.settings)
    text = ByteRange(whole.file, whole.number, "csv", layout, fragment=0)
    found = TextReader(text, sheet.settings).read(io.BytesIO(sheet.text))
    return (sheet.renumber(each) for each in found if isinstance(each, Table))


def placed(
    byte_range: ByteRange, found: Iterable[Table | Read], settings: InputSettings
) -> Iterator[Chunk]:
    """Tell each table where it came from. `day=2011-12-01/` gives it the column `day`."""
    folders = dict(re.findall(r"/([^/=]+)=([^/]*)(?=/)", byte_range.file.path))
    for table in found:
        if isinstance(table, Read):
            yield result(table)
            continue
        table.start, table.origin = byte_range.start, table.origin | byte_range.number
        for key, value in folders.items():
            if settings.mentions(key) and not matching(key, table.names):
                text = None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
                table.add(key, pa.repeat(pa.scalar(text, pa.string()), len(table)), extra=True)
        yield Chunk(0, table)


class TextReader:
    """Reads one range of a text file, some megabytes of whole records at a time."""

    def __init__(self, byte_range: ByteRange, settings: InputSettings) -> None:
        self._range, self._layout, self._settings = byte_range, byte_range.layout, settings
        self._subject, self._newline = shown(byte_range.file.path), line_end(byte_range.layout)
        above = byte_range.lines_above
        self._skip = 0 if above is None else self._layout.skip - above
        self._lines, self._joins = 0, byte_range.kind == "text" and settings.joins_lines

    def read(self, stream: BinaryIO) -> Iterator[Table | Read]:
        """`stream` stands `EDGE` bytes before the range, or at the start of the file."""
        start, last_line = self._range.start, self._range.last_line
        digests = Digests(start, stream.read(min(start, EDGE)))
        digests.add(counted := stream.read(self._range.counted))
        self._lines, rest = counted.count(self._newline), b""
        if self._range.kind == "json" and self._layout.multi_line:
            digests.add(data := b"".join(self._pieces(stream, digests.end)))
            yield from self._document(data)
        else:
            rest = yield from self._whole_records(self._pieces(stream, digests.end), digests)
        if self._joins and (size := self._closed_record(rest)):
            digests.add(rest[:size])
            yield self._table(rest[:size], ended=True)[0]
            rest = rest[size:]
        lines, fragment = self._lines, b""
        if rest and not self._range.is_last:
            raise SharedWrongly(f"{self._subject} has line breaks in cells", self._range.file.path)
        if rest.strip() and last_line != "wait":
            table, _ = self._table(rest, ended=True)
            table.origin, table.tentative = self._range.fragment << FILE_BITS, last_line != "count"
            # A quote that is left open in a file that nobody was seen to write is simply wrong.
            watched = bool(start or getattr(self._settings, "follow", False))
            table.tentative &= (watched and not self._joins) or not rest.endswith(self._newline)
            fragment = rest if len(table) or table.bad_rows else b""
            yield table
        yield Read(
            number=self._range.number,
            start=start,
            end=digests.end,
            lines=lines,
            first=digests.first,
            last=digests.last,
            checksum=digests.checksum,
            fragment=len(fragment),
            fragment_digest=zlib.crc32(fragment),
            waiting=bool(rest.strip()) and last_line == "wait",
        )

    def _closed_record(self, rest: bytes) -> int:
        """The bytes of a log's last record if another follows it; otherwise it may yet go on."""
        if not self._range.is_last:
            return len(rest)
        cut = self._line_end_in(rest, rest.rfind)
        _, starts = log_records.next_line(rest[cut:], self._layout.encoding, self._settings.log)
        return cut if starts else 0

    def _pieces(self, stream: BinaryIO, position: int) -> Iterator[bytes]:
        end = self._range.end

        def size() -> int:
            """Up to a line end where one is near, as such a piece is parsed without a copy."""
            if end is None or end - position <= PIECE:
                return PIECE if end is None else end - position
            if not stream.seekable():
                return PIECE
            here = stream.tell()
            stream.seek(here + PIECE)
            more = len(stream.readline(PIECE >> 6))
            stream.seek(here)
            return min(end - position, PIECE + more)

        while data := stream.read(size()):
            position += len(data)
            yield data
        if end is not None and position < end:
            raise changed_meanwhile(self._range.file.path)

    def _whole_records(
        self, pieces: Iterator[bytes], digests: Digests
    ) -> Generator[Table, None, bytes]:
        """Returns what follows the last whole record."""
        rest, overlong = b"", False
        for piece in pieces:
            data = rest + piece
            if overlong:  # nothing is kept of it but its digest
                cut = self._line_end_in(data, data.find)
                digests.add(data[: cut or len(data)])
                data, overlong = data[cut:] if cut else b"", not cut
            cut = self._line_end_in(data, data.rfind)
            if cut:
                whole = data[:cut]
                table, left = self._table(whole, ended=len(rest) > LONGEST_LINE)
                cut -= self._bytes_of_last(left, whole)
                digests.add(whole[:cut])
                yield table
            elif len(data) > LONGEST_LINE:
                self._lines += 1
                yield self._bad(self._lines, f"it is over {LONGEST_LINE >> 20} MB long", data)
                digests.add(data)
                cut, overlong = len(data), True
            rest = data[cut:]
        return rest

    def _line_end_in(self, data: bytes, find: Callable[..., int]) -> int:
        """Just after the first or the last line end, or 0. In UTF-16 one starts at an even byte."""
        width, found = len(self._newline), find(self._newline)
        while found > 0 and found % width:
            found = find(
                self._newline, *((found + 1,) if find == data.find else (0, found + width - 1))
            )
        return found + width if found >= 0 else 0

    def _bytes_of_last(self, lines: int, data: bytes) -> int:
        if not lines:
            return 0
        codec = "latin-1" if len(self._newline) == 1 else self._layout.encoding
        last = io.StringIO(data.decode(codec, "replace"), newline="").readlines()[-lines:]
        return len("".join(last).encode(codec))

    def _table(self, data: bytes, ended: bool) -> tuple[Table, int]:
        """Also says how many lines at the end were left, as they belong to an open record."""
        kind, layout, subject, settings = (
            self._range.kind,
            self._layout,
            self._subject,
            self._settings,
        )
        lines = Lines(data, layout.encoding, self._lines + 1)
        skipped, left = (
            min(self._skip - self._lines, lines.size) if self._skip > self._lines else 0,
            0,
        )
        lines = lines.below(skipped) if skipped else lines
        if not lines.data or (kind == "csv" and not (settings.baskets or layout.columns)):
            table = Table(subject, [], [], np.zeros(0, np.int64), str)
        elif kind == "csv" and not settings.baskets:
            table, left = csv_table(lines, layout, subject, settings, ended)
        elif kind in ("csv", "lines"):
            table, left = text_tables.basket_table(lines, layout, subject, settings, ended)
        elif kind == "json":
            json_tables.as_records(table := text_tables.table_of(lines, subject), settings)
        elif kind == "arff":
            text_tables.as_arff(table := text_tables.table_of(lines, subject), layout, settings)
        elif settings.log_format:
            left = log_records.open_lines(lines, settings.log) if self._joins and not ended else 0
            kept = lines.size - left
            table = text_tables.text_table(
                lines.array[:kept], lines.numbers()[:kept], subject, None
            )
            table.modified, table.garbled = self._range.file.modified / 1000, lines.garbled
            text_tables.as_lines(table)
        else:
            text_tables.as_lines(table := text_tables.table_of(lines, subject))
        self._lines += skipped + lines.size - left
        return table, left

    def _document(self, data: bytes) -> Iterator[Table]:
        """A file that is one JSON value. Its rows are the records."""
        text = Lines(data, self._layout.encoding).below(self._skip).data.decode()
        try:
            records = json_tables.document_records(text, self._subject, self._settings)
        except (ValueError, RecursionError) as error:
            if self._range.last_line != "count":
                raise OSError(f"it is not whole JSON: {error}") from None
            yield self._bad(1, json_tables.MALFORMED, data)
            return
        rows = np.arange(1, len(records) + 1)
        table = text_tables.text_table(records, rows, self._subject, self._layout.encoding)
        json_tables.as_records(table, self._settings)
        yield table

    def _bad(self, row: int, problem: str, data: bytes) -> Table:
        table = Table(self._subject, [], [], np.zeros(0, np.int64), str)
        table.reject(
            row, problem, excerpt(data[:EDGE].decode(self._layout.encoding, "replace"), EDGE)
        )
        return table


def line_end(layout: Layout) -> bytes:
    return layout.newline.encode(layout.encoding)
