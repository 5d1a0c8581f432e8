"""A table on its way out: laid out for people, as JSON Lines, or into a file."""

import os
import sys
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar

import click
import pyarrow as pa
from rich.cells import cell_len

from mfi_core.analysis.export import check_destination, json_lines, write_table

SHORT = 20  # rows that people are shown unless they ask for more

Command = TypeVar("Command", bound=Callable[..., Any])

_SHARES = ("support", "confidence", "difference", "expected")


def output_options(command: Command) -> Command:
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
        blocks = ([title] if title else [], _layout(shown) if len(shown) else [], notes)
        _write_lines("\n".join(map(printable, block)) + "\n" for block in blocks if block)


def print_record(record: Mapping[str, Any], as_json: bool = False, to: Path | None = None) -> None:
    """Give out one object; for people, a line for each field."""
    if as_json or to:
        print_table(pa.Table.from_pylist([dict(record)]), as_json, to)
        return
    width = max(map(len, record))
    lines = [printable(f"{name:{width}}  {_cell(name, value)}") for name, value in record.items()]
    _write_lines(["\n".join(lines) + "\n"])


def printable(text: str) -> str:
    """`text` with whatever could steer a terminal, or hide in it, spelt as an escape."""
    if text.isprintable():
        return text
    return "".join(
        repr(char)[1:-1] if unicodedata.category(char) in ("Cc", "Cf", "Cs", "Zl", "Zp") else char
        for char in text
    )


def _layout(table: pa.Table) -> list[str]:
    """Aligned lines. Lists go last, where a long one disturbs no other column."""
    fields = sorted(table.schema, key=lambda field: pa.types.is_nested(field.type))
    columns = []
    for field in fields:
        cells = [field.name, *(_cell(field.name, v) for v in table[field.name].to_pylist())]
        width = max(map(cell_len, cells))
        gaps = [" " * (width - cell_len(cell)) for cell in cells]
        numeric = pa.types.is_integer(field.type) or pa.types.is_floating(field.type)
        columns.append([g + c if numeric else c + g for c, g in zip(cells, gaps, strict=True)])
    return ["  ".join(row).rstrip() for row in zip(*columns, strict=True)]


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
            return ", ".join(f"{key} {_cell(key, part)}" for key, part in value.items())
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
