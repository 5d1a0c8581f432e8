"""Rows as a reader hands them on: the user's columns, and where each row came from."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mfi_core.errors import MfiError
from mfi_core.inputs.advice import matching, no_column
from mfi_core.inputs.values import Distinct, as_text, distinct, is_list, relisted


class BadRow(NamedTuple):
    row: int
    problem: str
    text: str


class Cell(NamedTuple):
    """A column, or a field nested in one, under the name that the user gave it."""

    name: str
    values: pa.Array

    def texts(self, zone: str) -> Distinct:
        """Trimmed, and null if empty."""
        kind = self.values.type
        if pa.types.is_nested(kind):
            inner = kind.field(0).name if pa.types.is_struct(kind) and kind.num_fields else "FIELD"
            raise MfiError(
                f"column {self.name!r} holds {str(kind)[:100]}, not one value; name a part of it, "
                f"as in {self.name}.{inner}, or derive one with --column"
            )
        codes, values = distinct(self.values)
        return Distinct(codes, as_text(values, zone))


@dataclass
class Table:
    """Stages change it in place. A column that no setting uses is None, but keeps its name."""

    subject: str  # the file or topic, for messages
    names: list[str]
    columns: list[pa.Array | None]
    rows: np.ndarray  # the number of each row
    text: Callable[[int], str]  # the row with this number, as it was written
    basket: pa.Array | None = None  # the line or its cells, where a line is a transaction
    start: int = 0  # of the range of the file in which `rows` count
    origin: int = 0
    lane: int = 0  # rows are in order of time only within a lane, such as a partition of Kafka
    tentative: bool = False  # a last line that may be half written, and so is not bad yet
    sparse: bool = False  # like JSON, its records may lack a field that others have
    modified: float | None = None  # when its file last changed, if its rows are a log's lines
    garbled: bool = False  # some of those lines could not be decoded, and are not flagged yet
    doubts: Counter[str] = field(default_factory=Counter)  # what to tell the user, and how often
    extra: set[str] = field(default_factory=set)  # from folders, lookups and Kafka's envelope
    bad_rows: list[BadRow] = field(default_factory=list)
    found: set[str] = field(default_factory=set)  # the fields that were asked for, in lower case
    missing: dict[str, str] = field(default_factory=dict)  # the others, each with its message
    _problems: dict[int, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.rows)

    def texts(self) -> pa.Array:
        """The lines, while they have not been taken apart."""
        assert self.basket is not None
        return self.basket

    def add(self, name: str, column: pa.Array | None, extra: bool = False) -> None:
        """Add or replace a column. An `extra` one gives items only where a setting names it."""
        if found := matching(name, self.names):
            self.columns[found[0]] = column
        else:
            self.names, self.columns = [*self.names, name], [*self.columns, column]
            self.extra |= {name} if extra else set()

    def flag(self, problems: Mapping[int, str]) -> None:
        """Mark rows as bad, by position, until the next `keep`. A row's first problem is kept."""
        self._problems = {**problems, **self._problems}

    def reject(self, row: int, problem: str, text: str) -> None:
        self.bad_rows.append(BadRow(row, problem, text))

    def keep(self, wanted: np.ndarray | None = None) -> np.ndarray | None:
        """Drop the bad rows and those not wanted. Says which are left, or None if all are."""
        kept = np.ones(len(self), np.bool_) if wanted is None else wanted.copy()
        for position, problem in self._problems.items():
            kept[position], row = False, int(self.rows[position])
            self.reject(row, problem, self.text(row))
        self._problems = {}
        if kept.all():
            return None
        self.columns = [each if each is None else each.filter(kept) for each in self.columns]
        self.basket = None if self.basket is None else self.basket.filter(kept)
        self.rows = self.rows[kept]
        return kept

    def cell(self, name: str) -> Cell:
        """The column `name`, in any letter case; or, past a dot, a field inside one."""
        label = name.strip().replace("`", "")
        try:
            values = self._values(name.strip())
        except _Missing as missing:
            if not self.sparse:
                raise MfiError(str(missing)) from None
            self.missing[label.lower()] = str(missing)
            return Cell(label, pa.nulls(len(self)))
        self.found.add(label.lower())
        return Cell(label, values)

    def _values(self, name: str) -> pa.Array:
        for end in (len(name), *(i for i in range(len(name))[::-1] if name[i] == ".")):
            if found := matching(name[:end], self.names):
                if len(found) > 1:
                    raise MfiError(f"{self.subject} has two columns named {name!r}; rename one")
                values, stem = self.columns[found[0]], name[:end]
                for inner in name[end:].split(".")[1:]:
                    values, stem = self._inside(values, stem, inner, name), f"{stem}.{inner}"
                return values
        raise _Missing(no_column(self.subject, name, self.names))

    def _inside(self, values: pa.Array, stem: str, inner: str, name: str) -> pa.Array:
        if pa.types.is_map(values.type):
            return pc.map_lookup(values, pa.scalar(inner).cast(values.type.key_type), "first")
        if is_list(values.type):
            return relisted(values, self._inside(values.flatten(), stem, inner, name))
        names = values.type.names if pa.types.is_struct(values.type) else []
        if found := matching(inner, names):
            return pc.struct_field(values, found[0])
        raise _Missing(no_column(self.subject, name, [f"{stem}.{n}" for n in names] or [stem]))


class _Missing(Exception):
    pass
