"""A table on its way out: laid out for people, as JSON Lines, or into a file."""

import os
import shlex
import shutil
import sys
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import click
import pyarrow as pa

from mfi_core.analysis.export import check_destination, json_lines, write_table
from mfi_core.cli.layout import Column, labelled_lines, laid_out, packed, wrapped

SHORT = 20  # rows that people are shown unless they ask for more


_SHARES = ("support", "confidence", "difference", "expected")


def output_options[Command: Callable[..., Any]](command: Command) -> Command:
    """Add `--json` and `--to`, passed as `as_json` and `to`."""
    as_json = click.option("--json", "as_json", is_flag=True, help="Print every row as JSON Lines.")
    to = click.option(
        "--to",
        metavar="FILE",
        callback=lambda _context, _option, name: None if name is None else check_destination(name),
        help="Write every row to a .csv, .parquet or .xlsx file.",
    )
    return as_json(to(command))


def print_table(
    table: pa.Table,
    as_json: bool = False,
    to: Path | None = None,
    *,
    title: str = "",
    notes: Sequence[str] = (),
    hide: Sequence[str] = (),
) -> None:
    """Give out every row. `title`, `notes` and `hide` (column names) concern only people."""
    if to:
        write_table(table, to)
        click.echo(f"Wrote {table.num_rows:,} rows to {printable(str(to))}", err=True)
    if as_json:
        _write(json_lines(table))
    elif not to:
        shown = table.select([name for name in table.column_names if name not in hide])
        rows = laid_out([*_columns(shown)], _width()) if len(shown) else []
        blocks = ("\n".join(lines) for lines in (_prose([title]), rows, _prose(notes)))
        _write_lines(block + "\n" for block in blocks if block)


def print_record(record: Mapping[str, Any], as_json: bool = False, to: Path | None = None) -> None:
    """Give out one object; for people, a line for each field."""
    if as_json or to:
        print_table(pa.Table.from_pylist([dict(record)]), as_json, to)
        return
    lines = labelled_lines({name: _cell(name, value) for name, value in record.items()}, _width())
    _write_lines(["\n".join(lines) + "\n"])


def printable(text: str) -> str:
    """`text` with whatever could steer a terminal, or hide in it, spelt as an escape."""
    if text.isprintable():
        return text
    return "".join(
        repr(char)[1:-1] if unicodedata.category(char) in ("Cc", "Cf", "Cs", "Zl", "Zp") else char
        for char in text
    )


def _width() -> int:
    """That of the terminal. A pipe or a file gets each row whole, on one line."""
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize


def _columns(table: pa.Table) -> Iterator[Column]:
    """Lists go last, where a long one disturbs no other column."""
    for field in sorted(table.schema, key=lambda field: pa.types.is_nested(field.type)):
        name, kind = field.name, field.type
        cells = [_cell(name, value) for value in table[name].to_pylist()]
        yield Column(
            printable(name), cells, pa.types.is_integer(kind) or pa.types.is_floating(kind)
        )


def _prose(paragraphs: Iterable[str]) -> Iterator[str]:
    """An indented paragraph is a command, which can still be pasted into a shell once wrapped."""
    for text in map(printable, paragraphs):
        if text.startswith(" "):
            lines = packed(map(shlex.quote, shlex.split(text)), _width() - 4)
            yield "  " + " \\\n  ".join(lines)
        else:
            yield from wrapped(text, _width())


def _cell(name: str, value: Any) -> str:
    match value:
        case None:
            return "-"
        case bool():
            return "yes" if value else "no"
        case int():
            return f"{value:,}"
        case float() if name.startswith(_SHARES):
            sign = "+" if name == "difference" else ""
            return f"{value:{sign}.{4 if 0 < abs(value) < 1e-4 else 2}%}"
        case float():
            return f"{value:,.{4 if 0 < abs(value) < 0.1 else 2}f}"
        case datetime():
            return value.isoformat(" ", "seconds")
        case list():
            return ", ".join(map(_item, value))
        case dict():
            return ", ".join(f"{printable(key)} {_cell(key, part)}" for key, part in value.items())
    return printable(str(value))


def _item(item: object) -> str:
    text = printable(str(item))
    return f'"{text}"' if ", " in text else text


def _write_lines(blocks: Iterable[str]) -> None:
    _write(["\n".join(blocks).encode(sys.stdout.encoding, "backslashreplace")])


def _write(chunks: Iterable[bytes | pa.Buffer]) -> None:
    sys.stdout.flush()
    try:
        for chunk in chunks:
            sys.stdout.buffer.write(chunk)
        sys.stdout.buffer.flush()
    except BrokenPipeError:
        # The reader (`head`, say) has all it wants. Python would flush again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
