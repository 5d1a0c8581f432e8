"""How a text file is laid out, as told by its first lines: separator, title, header, columns.

Each file is bound by its own header, so a later one may order or separate its columns otherwise.
"""

import bz2
import codecs
import csv
import gzip
import io
import re
import zlib
from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any, NamedTuple

from mfi_core.errors import MfiError
from mfi_core.settings import InputSettings
from mfi_core.spark.inputs.advice import excerpt, matching, no_column, no_shape, not_text
from mfi_core.spark.inputs.locations import shown

ReadHead = Callable[[str, int], bytes]
Row = tuple[int, list[str]]  # the number of its last line, and its cells

_HEAD_BYTES = 1 << 14
_LONGEST_HEAD = 1 << 24
_SAMPLE_LINES = 50
_SEPARATORS = ",;\t|"
_ARFF_ATTRIBUTE = re.compile(
    r"""^\s*@attribute\s+(?:'(.*?)'|"(.*?)"|([^\s{]+))\s*(?:\{\s*['"]?([^,}'"]*))?""", re.I | re.M
)

csv.field_size_limit(_LONGEST_HEAD)


class Layout(NamedTuple):
    """Files with the same layout are read together."""

    separator: str | None = None  # None: white space
    columns: tuple[str, ...] = ()  # an unnamed column is ""
    header: bool = False
    skip: int = 0  # lines above the data that are not blank, the header included
    newline: str = "\n"
    multi_line: bool = False  # a quoted cell holds a line break, or a JSON value spans lines
    defaults: tuple[str, ...] = ()  # what a sparse ARFF row leaves out


def local_head(path: str, size: int) -> bytes:
    """The first bytes of a local file, decompressed; none if only Hadoop knows the codec."""
    if path.endswith((".zst", ".zstd", ".lz4", ".snappy", ".deflate")):
        return b""
    openers: dict[str, Any] = {"gz": gzip.open, "bz2": bz2.open}
    try:
        with openers.get(path.rpartition(".")[2], open)(path.removeprefix("file:"), "rb") as file:
            return bytes(file.read(size))
    except (OSError, EOFError, zlib.error) as error:
        raise unreadable(path, getattr(error, "strerror", None) or error) from None


def unreadable(path: str, cause: object) -> MfiError:
    return MfiError(f"cannot read {shown(path)} ({excerpt(cause, 200)}); mend it or move it away")


def layout_of(kind: str, path: str, read: ReadHead, settings: InputSettings) -> Layout:
    """The layout of one file. Raises `MfiError` where it is ambiguous, or the settings misfit."""
    lines = _head(kind, path, read, settings)
    try:
        if "\0" in "".join(lines[:2]):
            raise MfiError(f"{shown(path)}, row 1: {not_text(settings.encoding)}")
        if kind == "arff":
            return _arff(lines, shown(path), settings)
        return _Head(lines, shown(path), settings).layout(kind)
    except csv.Error as error:
        raise unreadable(path, error) from None


def _head(kind: str, path: str, read: ReadHead, settings: InputSettings) -> list[str]:
    """Whole lines from the top, with their ends: the title, the header and a sample of rows."""
    size = _HEAD_BYTES
    while True:
        data = read(path, size)
        if data.startswith(codecs.BOM_UTF8) and settings.encoding != "utf-8":
            raise MfiError(
                f"{shown(path)} is marked as UTF-8, and --encoding is {settings.encoding}; "
                "drop the option, or save every file in one encoding"
            )
        text = data.decode(settings.encoding, "replace").removeprefix("\ufeff")
        lines = io.StringIO(text, newline="").readlines()
        if len(data) < size or size >= _LONGEST_HEAD or kind == "json":
            return lines
        enough = len(lines) > settings.skip_lines + 5
        if enough and (kind != "arff" or re.search(r"^\s*@data\b", text, re.I | re.M)):
            return lines[:-1]
        size *= 4


def _arff(lines: Sequence[str], origin: str, settings: InputSettings) -> Layout:
    attributes = _ARFF_ATTRIBUTE.findall("".join(lines))
    if not attributes:
        raise MfiError(f"{origin} declares no @attribute, so it is not ARFF; give its --format")
    columns = tuple("".join(found[:3]) for found in attributes)
    if "\ufffd" in "".join(columns):
        raise MfiError(f"{origin}, in its attributes: {not_text(settings.encoding)}")
    defaults = tuple(found[3].strip() or "0" for found in attributes)
    return Layout(settings.separator or ",", columns, defaults=defaults)


def check_white_space(lines: Sequence[str], origin: str) -> None:
    """Refuse to split on white space where most lines suggest another separator."""
    baskets = [line.strip() for line in lines if line.strip() and line[0] != "@"]
    for mark in _SEPARATORS:
        marked = [line for line in baskets if mark in line and (mark != "\t" or " " in line)]
        if 2 * len(marked) > len(baskets) and (mark != "\t" or re.search("[A-Za-z]", marked[0])):
            raise MfiError(
                f"{origin} has lines like '{excerpt(marked[0], 60)}'; say what parts the items, "
                f"with --separator {_spelled(mark)} or --separator space"
            )


def _spelled(separator: str) -> str:
    return "tab" if separator == "\t" else f"'{separator}'"


class _Head:
    """The top of one file, from which what stands above the data is taken off line by line."""

    def __init__(self, lines: list[str], origin: str, settings: InputSettings):
        self.lines, self.origin, self.settings = lines, origin, settings
        self.start = settings.skip_lines
        self.separator = settings.separator or settings.source_option("sep")
        self.separator = self.separator or settings.source_option("delimiter")
        self.quote = settings.quote

    def layout(self, kind: str) -> Layout:
        settings = self.settings
        if kind == "json":
            return self._json()
        if kind == "text":
            self.start += bool(settings.header)
            return Layout(skip=self._skipped())
        if kind == "lines" and not self.separator:
            check_white_space(self._sample()[bool(settings.header) :], self.origin)
        elif kind == "csv":
            self._settle_separator()
        baskets = kind == "lines" or settings.baskets
        return self._baskets() if baskets else self._table()

    def _sample(self) -> list[str]:
        return self.lines[self.start : self.start + _SAMPLE_LINES]

    def _skipped(self) -> int:
        return sum(bool(line.strip(" \t\r\n")) for line in self.lines[: self.start])

    def _rows(self, separator: str | None) -> list[Row]:
        """The next rows that are not empty."""
        lines = self.lines[self.start :]
        if separator is None or (separator == " " and self.settings.takes_every_cell):
            rows = ((number, line.split()) for number, line in enumerate(lines, 1))
        else:
            # The csv module takes a separator of one character.
            reader = csv.reader(
                (line.replace(separator, "\x1f") for line in lines),
                delimiter="\x1f",
                quotechar=self.quote or None,
                quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
                skipinitialspace=True,
            )
            rows = (
                (reader.line_num, [cell.replace("\x1f", separator).strip() for cell in row])
                for row in reader
            )
        comment = self.settings.source_option("comment")
        kept = (row for row in rows if any(row[1]) and not (comment and row[1][0][:1] == comment))
        return [(self.start + number, row) for number, row in islice(kept, _SAMPLE_LINES)]

    def _json(self) -> Layout:
        text = "".join(self._sample()).lstrip()
        whole = re.match(r"\[\s*(\{|\[|\]\s*\Z)|[\[{][ \t]*[\r\n]", text)
        return Layout(skip=self._skipped(), multi_line=bool(whole))

    def _settle_separator(self) -> None:
        if declared := re.fullmatch(r'"?sep=(.)"?\s*', "".join(self._sample()[:1])):
            self.start += 1
            self.separator = self.separator or declared[1]
        if self.separator:
            return
        rows = {mark: [row for _, row in self._rows(mark)] for mark in self._marks()}
        if not self.settings.baskets:
            # A table's rows have one width. A title may stand above them.
            even = {m: r for m, r in rows.items() if r and len(r[0]) == len(r[-1]) > 1}
            rows = even or {m: r for m, r in rows.items() if r and not self._one_column(rows)}
        split = {mark: sum(len(row) > 1 for row in found) for mark, found in rows.items()}
        likely = [mark for mark, count in split.items() if 2 * count > max(split.values())]
        if len(likely) > 1:
            raise MfiError(
                f"the cells of {self.origin} may be parted by "
                f"{' or by '.join(map(_spelled, likely))}; say which with --separator"
            )
        self.separator = likely[0] if likely else self._unused_mark()

    def _marks(self) -> list[str]:
        """The separators that occur outside quotes."""
        text = "".join(self._sample())
        return [mark for mark in _SEPARATORS if mark in re.sub(r'"[^"]*"', "", text)]

    def _one_column(self, rows: dict[str, list[list[str]]]) -> bool:
        """Whether the header is just the one column that the settings name."""
        firsts = [found[0] for found in rows.values() if found]
        return any(len(row) == 1 and self._names_in(row) for row in firsts)

    def _unused_mark(self) -> str:
        """A single column needs no separator, and may hold its items' without quotes."""
        return "\t" if self.settings.item_separator == "," else ","

    def _wanted(self) -> list[str]:
        """The columns that this file must have, as far as the settings alone can tell."""
        settings = self.settings
        names = [key for _, key in settings.lookups[:1]] or settings.named_columns
        names = names or list(settings.ignore_column)
        made = [name for name, _ in settings.derived] + re.findall(r"/([^/=]+)=", self.origin)
        return [name for name in names if name != "*" and not matching(name, made)]

    def _names_in(self, row: Sequence[str]) -> int:
        return sum(bool(matching(name, row)) for name in self._wanted())

    def _newline(self) -> str:
        return "\r" if self.lines and self.lines[0].endswith("\r") else "\n"

    def _take_header(self, rows: Sequence[Row]) -> tuple[str, ...]:
        """The first row; or, under a title, the first that has all the named columns."""
        wanted = len(self._wanted())
        titled = wanted and not self._names_in(rows[0][1])
        under = (row for row in rows if titled and self._names_in(row[1]) == wanted)
        self.start, names = next(under, rows[0])
        if "\ufffd" in "".join(names):
            raise MfiError(f"{self.origin}, row {self.start}: {not_text(self.settings.encoding)}")
        return tuple(names)

    def _baskets(self) -> Layout:
        rows = self._rows(self.separator)
        if not rows:
            return Layout(self.separator, skip=self._skipped())
        columns = self._take_header(rows) if self.settings.header else ()
        self._refuse_preamble(rows, columns)
        closed = "".join(self.lines[: rows[-1][0]]).count(self.quote or '"') % 2 == 0
        broken = closed and any("\n" in cell for _, row in rows for cell in row)
        multi_line = broken or str(self.settings.source_option("multiLine")).lower() == "true"
        separator = None if self.separator == " " else self.separator
        return Layout(
            separator, columns, bool(columns), self._skipped(), self._newline(), multi_line
        )

    def _refuse_preamble(self, rows: Sequence[Row], columns: Sequence[str]) -> None:
        """Any line can be a basket, so only what is plainly something else is questioned."""
        data = [row for row in rows if row[0] > self.start and row[1][0][:1] != "@"]
        numeric = [all(cell.isdigit() for cell in row if cell) for _, row in data]
        words = numeric.index(True) if True in numeric else 0
        if columns:
            if data and data[0][0] > self.start + 1:
                self._refuse_title(columns, data)
        elif (
            self.settings.header is None
            and 0 < words <= min(5, len(data) - 3)
            and all(numeric[words:])
        ):
            raise MfiError(
                f"{self.origin} starts with '{excerpt(' '.join(data[0][1]), 60)}', above rows "
                f"of numbers; give --skip-lines {data[words][0] - 1}, or --no-header if that "
                "is a basket"
            )

    def _table(self) -> Layout:
        settings, rows = self.settings, self._rows(self.separator)
        if not rows:
            return Layout(self.separator)
        header = settings.header is not False
        header &= str(settings.source_option("header")).lower() != "false"
        columns = self._take_header(rows) if header else ("",) * len(rows[0][1])
        data = [(number, row) for number, row in rows if number > self.start]
        names = column_names(columns)
        if settings.takes_every_cell:
            raise no_shape(self.origin, names, [row for _, row in data])
        self._refuse_title(columns, data)
        for name in self._wanted():
            if not matching(name, names):
                cure = "see --separator, --skip-lines and --no-header"
                raise no_column(self.origin, name, names, cure)
        return Layout(self.separator, columns, header, self._skipped(), self._newline())

    def _refuse_title(self, columns: Sequence[str], data: Sequence[Row]) -> None:
        """A first row of one cell, above rows of many, may be a title or a short header."""
        wide = next((number for number, row in data if sum(map(bool, row)) > 1), None)
        if wide and sum(map(bool, columns)) == 1 and not self._names_in(columns):
            raise MfiError(
                f"{self.origin} starts with '{excerpt(''.join(columns), 60)}', which looks like a "
                f"title and not a header; give --skip-lines {wide - 1}"
            )


def column_names(columns: Sequence[str]) -> list[str]:
    """Unnamed columns go by their position, as in Spark: `_c0`, `_c1` ..."""
    return [name or f"_c{position}" for position, name in enumerate(columns)]
