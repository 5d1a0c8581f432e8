"""How a text file is laid out, as told by its first lines: separator, title, header, columns.

Each file is bound by its own header, so a later one may order or separate its columns otherwise.
"""

import codecs
import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from mfi_core.errors import MfiError
from mfi_core.inputs import basket_layouts
from mfi_core.inputs.advice import (
    SEPARATORS,
    excerpt,
    matching,
    no_column,
    no_shape,
    not_text,
    shown,
    spelled,
    unreadable,
)
from mfi_core.inputs.cells import LONGEST_LINE, CellRow, Dialect
from mfi_core.inputs.log_records import check_format
from mfi_core.settings import InputSettings

_HEAD_BYTES = 1 << 14
_SAMPLE_LINES = 50
_ARFF_ATTRIBUTE = re.compile(
    r"""^\s*@attribute\s+(?:'(.*?)'|"(.*?)"|([^\s{]+))\s*(?:\{\s*['"]?([^,}'"]*))?""", re.I | re.M
)


class Layout(NamedTuple):
    separator: str | None = None  # None: white space
    columns: tuple[str, ...] = ()  # an unnamed column is ""
    header: bool = False
    skip: int = 0  # lines above the data, the header included
    newline: str = "\n"
    encoding: str = "utf-8"  # with its byte order
    multi_line: bool = False  # a basket's cell holds a line break, or a JSON value spans lines
    defaults: tuple[str, ...] = ()  # what a sparse ARFF row leaves out
    guessed: bool = False  # the first lines showed no separator, and none was given
    habits: basket_layouts.Habits = basket_layouts.Habits()


def layout_of(
    kind: str, path: str, read: Callable[[int], bytes], settings: InputSettings
) -> Layout:
    """The layout of one file. Raises `MfiError` where it is ambiguous, or the settings misfit."""
    lines, encoding = _first_lines(kind, path, read, settings)
    if "".join(lines[:1]).startswith("\0" * 8):
        raise MfiError(
            f"{shown(path)} starts with NUL bytes, as a log does that was cut while its writer was "
            "not appending; have the writer append (>>), and remove those bytes with tr -d '\\0'"
        )
    if 4 * "".join(lines[:2]).count("\0") > len("".join(lines[:2])):
        raise MfiError(f"{shown(path)}, row 1: {not_text(settings.encoding)}")
    try:
        if kind == "arff":
            layout = _arff(lines, shown(path), settings)
        else:
            layout = _Top(lines, shown(path), settings).layout(kind)
    except csv.Error as error:
        raise unreadable(path, error) from None
    if kind == "text" and settings.log_format:
        check_format(path, read, encoding, layout.skip, settings)
    newline = "\r" if len(lines) > 1 and lines[0].endswith("\r") else "\n"
    return layout._replace(newline=newline, encoding=encoding)


def _first_lines(
    kind: str, path: str, read: Callable[[int], bytes], settings: InputSettings
) -> tuple[list[str], str]:
    """Whole lines from the top, with their ends: the title, the header and a sample of rows."""
    size, encoding = _HEAD_BYTES, settings.encoding
    while True:
        data = read(size)
        if data.startswith(codecs.BOM_UTF8) and encoding != "utf-8":
            raise MfiError(
                f"{shown(path)} is marked as UTF-8, and --encoding is {encoding}; "
                "drop the option, or save every file in one encoding"
            )
        if encoding in ("utf-16", "utf-32"):
            encoding += "-be" if data.startswith((b"\0", codecs.BOM_UTF16_BE)) else "-le"
        text = data.decode(encoding, "replace").removeprefix("\ufeff")
        lines = io.StringIO(text, newline="").readlines()
        if len(data) < size or size >= LONGEST_LINE or kind == "json":
            return lines, encoding
        filled = (
            line for line in lines[settings.skip_lines :] if line.strip(f'{SEPARATORS}" \r\n')
        )
        if next(islice(filled, 5, None), None) and (
            kind != "arff" or re.search(r"^\s*@data\b", text, re.I | re.M)
        ):
            return lines[:-1], encoding
        size *= 4


def _arff(lines: Sequence[str], subject: str, settings: InputSettings) -> Layout:
    attributes = _ARFF_ATTRIBUTE.findall("".join(lines))
    if not attributes:
        raise MfiError(f"{subject} declares no @attribute, so it is not ARFF; give its --format")
    columns = tuple("".join(found[:3]) for found in attributes)
    if "\ufffd" in "".join(columns):
        raise MfiError(f"{subject}, in its attributes: {not_text(settings.encoding)}")
    defaults = tuple(found[3].strip() or "0" for found in attributes)
    return Layout(settings.separator or ",", columns, defaults=defaults)


class _Top:
    """The top of one file, from which what stands above the data is taken off line by line."""

    def __init__(self, lines: list[str], subject: str, settings: InputSettings):
        self.lines, self.subject, self.settings = lines, subject, settings
        self.start = settings.skip_lines
        self.separator = settings.separator or settings.source_option("sep")
        self.separator = self.separator or settings.source_option("delimiter")
        self.guessed = not self.separator
        self._known: dict[tuple[str | None, int], list[CellRow]] = {}

    def layout(self, kind: str) -> Layout:
        settings = self.settings
        if kind == "json":
            return self._json()
        if kind == "text":
            self.start += bool(settings.header)
            return Layout(skip=self.start)
        if kind == "lines" and not self.separator:
            basket_layouts.check_white_space(self._sample()[bool(settings.header) :], self.subject)
        elif kind == "csv":
            self._settle_separator()
        baskets = kind == "lines" or settings.baskets
        return self._baskets() if baskets else self._table()

    def _sample(self) -> list[str]:
        return self.lines[self.start : self.start + _SAMPLE_LINES]

    def _rows(self, separator: str | None) -> list[CellRow]:
        """The next rows that are not empty, each with the number of its last line."""
        if (separator, self.start) in self._known:
            return self._known[separator, self.start]
        lines = self.lines[self.start :]
        if separator is None or (separator == " " and self.settings.takes_every_cell):
            rows: Iterator[CellRow] = (
                CellRow(n, n, line.split()) for n, line in enumerate(lines, 1)
            )
        else:
            rows = Dialect.of(separator, self.settings).records(lines, ended=True)
        kept = islice((row for row in rows if any(row.cells)), _SAMPLE_LINES)
        found = [CellRow(self.start + r.first, self.start + r.last, *r[2:]) for r in kept]
        return self._known.setdefault((separator, self.start), found)

    def _json(self) -> Layout:
        text = "".join(self._sample()).lstrip()
        whole = re.match(r"\[\s*(\{|\[|\]\s*\Z)|[\[{][ \t]*[\r\n]", text)
        stem = "".join(self.settings.fields[:1]).partition(".")[0]
        may_wrap = (
            self.settings.fields and len(self.lines) == 1 and re.search(r"\.json\b", self.subject)
        )
        wraps = (
            may_wrap
            and "." in self.settings.fields[0]
            and re.search(rf'"{re.escape(stem)}"\s*:\s*\[', text, re.I)
        )
        return Layout(skip=self.start, multi_line=bool(whole or wraps))

    def _settle_separator(self) -> None:
        if declared := re.fullmatch(r'"?sep=(.)"?\s*', "".join(self._sample()[:1])):
            self.start += 1
            self.separator = self.separator or declared[1]
        self.guessed = False
        if self.separator:
            return
        rows = {mark: [row.cells for row in self._rows(mark)] for mark in self._marks()}
        if not self.settings.baskets:
            # A table's rows have one width. A title may stand above them.
            even = {m: r for m, r in rows.items() if r and len(r[0]) == len(r[-1]) > 1}
            rows = even or {m: r for m, r in rows.items() if r and not self._one_column(rows)}
        split = {mark: sum(len(row) > 1 for row in found) for mark, found in rows.items()}
        likely = [mark for mark, count in split.items() if 2 * count > max(split.values())]
        if len(likely) > 1:
            raise MfiError(
                f"the cells of {self.subject} may be parted by "
                f"{' or by '.join(map(spelled, likely))}; say which with --separator"
            )
        self.separator, self.guessed = likely[0] if likely else self._unused_mark(), not likely

    def _marks(self) -> list[str]:
        """The separators that occur outside quotes."""
        text = re.sub(r'"[^"]*"', "", "".join(self._sample()))
        return [mark for mark in SEPARATORS if mark in text]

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
        names = ["line"] if settings.log_format else names or list(settings.ignore_column)
        made = [name for name, _ in settings.derived] + re.findall(r"/([^/=]+)=", self.subject)
        made += ["template"] if settings.template else []
        return [name for name in names if name != "*" and not matching(name, made)]

    def _names_in(self, row: Sequence[str]) -> int:
        return sum(bool(matching(name, row)) for name in self._wanted())

    def _take_header(self, rows: Sequence[CellRow]) -> tuple[str, ...]:
        """The first row; or, under a title, the first that has all the named columns."""
        wanted = len(self._wanted())
        titled = wanted and not self._names_in(rows[0].cells)
        under = (row for row in rows if titled and self._names_in(row.cells) == wanted)
        _, self.start, names, _ = next(under, rows[0])
        if "\ufffd" in "".join(names):
            raise MfiError(f"{self.subject}, row {self.start}: {not_text(self.settings.encoding)}")
        return tuple(names)

    def _baskets(self) -> Layout:
        settings, rows = self.settings, self._rows(self.separator)
        separator = None if self.separator == " " else self.separator
        if not rows:
            return Layout(separator, skip=self.start, guessed=self.guessed)
        columns = self._take_header(rows) if settings.header else ()
        data = [row for row in rows if row.last > self.start and row.cells[0][:1] != "@"]
        if columns and data and data[0].first > self.start + 1:
            self._refuse_title(columns, data)
        basket_layouts.refuse_other_shapes(
            self.subject, columns, data, separator, self.guessed, settings
        )
        broken = any(row.first < row.last for row in rows)
        return Layout(
            separator,
            columns,
            bool(columns),
            self.start,
            multi_line=broken or str(settings.source_option("multiLine")).lower() == "true",
            guessed=self.guessed,
            habits=basket_layouts.habits(self._sample(), data, separator, settings),
        )

    def _table(self) -> Layout:
        settings, rows = self.settings, self._rows(self.separator)
        if not rows:
            return Layout(self.separator, skip=len(self.lines))
        header = settings.header is not False
        header &= str(settings.source_option("header")).lower() != "false"
        columns = self._take_header(rows) if header else ("",) * len(rows[0].cells)
        data = [row for row in rows if row.last > self.start]
        names = column_names(columns)
        if settings.takes_every_cell:
            raise no_shape(self.subject, names, [row.cells for row in data])
        self._refuse_title(columns, data)
        for name in self._wanted():
            if not matching(name, names):
                cure = "see --separator, --skip-lines and --no-header"
                if len(columns) == 1 and all(" " in row.cells[0] for row in rows):
                    cure = "if spaces part its cells, give --separator space"
                raise no_column(self.subject, name, names, cure)
        spills = any(any(row.cells[1:]) for row in data) and header and not any(columns[1:])
        if spills and self.separator == settings.item_separator:
            raise MfiError(
                f"the items in {self.subject} stand in cells of their own, beside the one column "
                "that has a name; give --baskets --header in place of --items and --item-separator"
            )
        return Layout(self.separator, columns, header, self.start)

    def _refuse_title(self, columns: Sequence[str], data: Sequence[CellRow]) -> None:
        """A first row of one cell, above rows of many, may be a title or a short header."""
        wide = next((row.first for row in data if sum(map(bool, row.cells)) > 1), None)
        if wide and sum(map(bool, columns)) == 1 and not self._names_in(columns):
            raise MfiError(
                f"{self.subject} starts with '{excerpt(''.join(columns), 60)}', which looks like a "
                f"title and not a header; give --skip-lines {wide - 1}"
            )


def column_names(columns: Sequence[str]) -> list[str]:
    """Unnamed columns go by their position, as in Spark: `_c0`, `_c1` ..."""
    return [name or f"_c{position}" for position, name in enumerate(columns)]
