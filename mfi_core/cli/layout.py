"""Cells as lines of a given width. Text is wrapped, and a figure is never cut."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

from rich.cells import cell_len, chop_cells

_GAP = "  "
_NARROWEST = 19  # cells; a date with its time fits, and text is hard to read in less


class Column(NamedTuple):
    name: str
    cells: list[str]
    is_figure: bool

    def width(self, heading: str) -> int:
        return max(map(cell_len, [heading, *self.cells]))


def laid_out(columns: Sequence[Column], width: int) -> list[str]:
    """Aligned columns; or, where even wrapped ones are too wide, a paragraph for each row."""
    widths = [column.width(column.name) for column in columns]
    room = width - len(_GAP) * (len(columns) - 1)
    if sum(widths) > room:
        widths = [column.width(max(column.name.split("_"), key=cell_len)) for column in columns]
        for most in range(room, _NARROWEST - 1, -1):
            widths = [
                n if c.is_figure else min(n, most) for c, n in zip(columns, widths, strict=True)
            ]
            if sum(widths) <= room:
                break
        else:
            return list(_paragraphs(columns, width))[1:]
    names = [
        c.name if cell_len(c.name) <= n else c.name.replace("_", " ")
        for c, n in zip(columns, widths, strict=True)
    ]
    lines = []
    for row in [names, *zip(*(column.cells for column in columns), strict=True)]:
        for parts in zip_longest(*map(wrapped, row, widths, strict=False), fillvalue=""):
            lines.append(_GAP.join(map(_padded, parts, widths, columns, strict=False)).rstrip())
    return lines


def _padded(text: str, width: int, column: Column) -> str:
    gap = " " * (width - cell_len(text))
    return gap + text if column.is_figure else text + gap


def _paragraphs(columns: Sequence[Column], width: int) -> Iterator[str]:
    for row in range(len(columns[0].cells)):
        yield ""
        yield from labelled_lines({c.name: c.cells[row] for c in columns if not c.is_figure}, width)
        figures = (f"{c.name} {c.cells[row]}" for c in columns if c.is_figure)
        yield from packed(figures, width, _GAP)


def labelled_lines(fields: dict[str, str], width: int) -> Iterator[str]:
    """Each text beside its name, or right after it if that leaves too little room."""
    indent = max(map(cell_len, fields), default=0) + len(_GAP)
    for name, text in fields.items():
        if width - indent < _NARROWEST:
            yield from wrapped(name + _GAP + text, width)
            continue
        for label, line in zip_longest([name], wrapped(text, width - indent), fillvalue=""):
            yield label + " " * (indent - cell_len(label)) + line


def wrapped(text: str, width: int) -> list[str]:
    """Lines that end at a space, unless a word is longer than a line."""
    if cell_len(text) <= width:
        return [text]
    words = (part for word in text.split(" ") for part in chop_cells(word, max(width, 2)) or [""])
    return packed(words, width)


def packed(words: Iterable[str], width: int, gap: str = " ") -> list[str]:
    """As many whole words on each line as fit."""
    lines: list[str] = []
    for word in words:
        if lines and cell_len(lines[-1] + gap + word) <= width:
            lines[-1] += gap + word
        else:
            lines.append(word)
    return lines
