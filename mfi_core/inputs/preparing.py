"""What happens to a table before it is shaped: --log-format, --lookup, --column, --where."""

import io
from collections import Counter
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mfi_core.errors import MfiError
from mfi_core.flow.runner import only
from mfi_core.inputs import logs
from mfi_core.inputs.advice import excerpt, matching
from mfi_core.inputs.file_system import FileSystem
from mfi_core.inputs.locations import format_of, readable
from mfi_core.inputs.ranges import whole_range
from mfi_core.inputs.reading import read_range
from mfi_core.inputs.tables import Table
from mfi_core.inputs.templates import templates
from mfi_core.inputs.values import Distinct, distinct, mask, value_type
from mfi_core.settings import InputSettings

if TYPE_CHECKING:
    from mfi_core.inputs.sql import Expression


class Lookup(NamedTuple):
    """A small table with one row for each of `keys`, and the columns that the settings use."""

    key: str
    keys: pa.Array
    columns: dict[str, pa.Array]


class Preparer:
    """Made once on the driver, which checks the SQL and reads the lookups, and sent to tasks."""

    def __init__(self, settings: InputSettings, system: FileSystem) -> None:
        self._settings, self._zone = settings, settings.time_zone
        self._derived = [(n, self._expression(sql, f"--column {n}")) for n, sql in settings.derived]
        self._where = self._expression(settings.where, "--where") if settings.where else None
        self._lookups = [_lookup(system, path, key, settings) for path, key in settings.lookups]

    def _expression(self, sql: str, option: str) -> Expression:
        from mfi_core.inputs.sql import Expression  # slow to import

        return Expression(sql, option, self._zone)

    def prepare(self, table: Table, joined: Counter[tuple[str, bool]]) -> None:
        """`joined` counts the rows for each lookup's key, by whether they found a match."""
        if self._settings.log_format:
            logs.parse(table, self._settings)
            if not len(table):
                return
        for lookup in self._lookups:
            for name in lookup.columns:
                if matching(name, table.names):
                    raise MfiError(
                        f"{table.subject} and --lookup both have a column {name!r}; rename one"
                    )
            codes, texts = table.cell(lookup.key).texts(self._zone)
            rows = pc.index_in(texts, lookup.keys).take(codes)
            joined[lookup.key, True] += len(rows) - rows.null_count
            joined[lookup.key, False] += rows.null_count
            for name, column in lookup.columns.items():
                table.add(name, column.take(rows), extra=True)
        # The template is made as soon as its text is final, so that later columns may use it.
        source, names = self._settings.template, [name for name, _ in self._derived]
        ready = max(matching(source or "", names), default=-1) + 1
        for name, expression in self._derived[:ready]:
            table.add(name, _evaluated(expression, table))
        if source:
            made = templates(table.cell(source).texts(self._zone))
            is_alias = (self._settings.log_format, source) == ("logfmt", "msg")
            texts = (source, "message") if is_alias else (source,)
            table.extra |= {table.names[k] for n in texts for k in matching(n, table.names)}
            table.extra.discard("template")
            table.add("template", made)
        for name, expression in self._derived[ready:]:
            table.add(name, _evaluated(expression, table))
        table.keep(mask(_evaluated(self._where, table)) if self._where else None)


def _evaluated(expression: Expression, table: Table) -> pa.Array:
    values, problems = expression.evaluate(lambda name: table.cell(name).values, len(table))
    table.flag(Distinct(np.arange(len(table)), values).problems(problems))
    return values


def _lookup(system: FileSystem, location: str, key: str, settings: InputSettings) -> Lookup:
    plain = InputSettings.of(fields=(key, "*"), encoding=settings.encoding)
    try:
        files, _ = readable(location, system.list(location), must_find=True)
    except MfiError as error:
        raise MfiError(f"--lookup: {str(error).replace('file or folder', 'file')}") from None
    pieces = []
    for file in (file for file in files if file.bytes):
        byte_range = whole_range(system, file, format_of([file.path], plain), plain)
        with system.raw(file.path) as raw:
            chunks = list(read_range(byte_range, io.BytesIO(raw.read()), plain))
        for table in only(Table, (chunk.body for chunk in chunks)):
            for row, problem, _ in sorted(table.bad_rows):
                raise MfiError(f"--lookup: {table.subject}, row {row}: {excerpt(problem)}")
            if len(table):
                used = [n for n in table.names if settings.mentions(n) and not matching(key, [n])]
                codes, texts = table.cell(key).texts(settings.time_zone)
                cells = [table.cell(name).values for name in used]
                columns = [texts.take(codes), *(each.cast(value_type(each)) for each in cells)]
                pieces.append(pa.table(columns, [key, *used]).filter(columns[0].is_valid()))
    if not sum(map(len, pieces)):
        raise MfiError(f"--lookup: {location} has no rows with a {key}; check the path")
    try:
        rows = (
            pa.concat_tables(pieces, promote_options="permissive").combine_chunks().to_batches()[0]
        )
    except pa.ArrowException as error:
        raise MfiError(f"--lookup: the columns of {location} differ ({excerpt(error)})") from None
    codes, keys = distinct(rows[key])
    first = rows.take(np.unique(codes, return_index=True)[1])
    if len(first) < len(rows) and not (again := first.take(codes)).equals(rows):
        twice = next(
            a[key] for a, b in zip(rows.to_pylist(), again.to_pylist(), strict=True) if a != b
        )
        raise MfiError(
            f"--lookup: {location} has rows that differ for {key} '{excerpt(twice)}', "
            "which would count a row of the input twice; keep one of them"
        )
    return Lookup(key, keys, {name: first[name] for name in first.schema.names[1:]})
