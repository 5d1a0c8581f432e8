"""A table as a reader hands it on: the user's columns, beside a few of our own."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from pyspark.sql import Column, DataFrame, Window, WindowSpec
from pyspark.sql import functions as F
from pyspark.sql import types as T

from mfi_core.errors import MfiError
from mfi_core.spark.inputs.advice import matching, no_column
from mfi_core.spark.inputs.sql import as_text, quoted

_OURS = "__mfi_"
PROBLEM = _OURS + "problem"  # why the row is bad, or null
BASKET = _OURS + "basket"  # the line or its cells, where a line is a transaction
FILE = _OURS + "file"  # URL-encoded
ROW = _OURS + "row"  # only where rows are located, which takes a sort
TEXT = _OURS + "text"  # the row as it was written
PLACE = _OURS + "place"  # orders the rows of a file


class Cell(NamedTuple):
    """A column, or a field nested in one, under the name that the user gave it."""

    name: str
    value: Column
    data_type: T.DataType

    def text(self) -> Column:
        """Trimmed, and null if empty."""
        if isinstance(self.data_type, T.StructType | T.MapType | T.ArrayType):
            inner = getattr(self.data_type, "names", ["FIELD"])[0]
            raise MfiError(
                f"column {self.name!r} holds {self.data_type.simpleString()[:100]}, not one "
                f"value; name a part of it, as in {self.name}.{inner}, or derive one with --column"
            )
        return as_text(self.value, self.data_type)


@dataclass(frozen=True)
class Table:
    """`aliases` gives the names of columns that Spark knows by another: it ignores letter case."""

    frame: DataFrame
    origin: str
    aliases: Mapping[str, str] = field(default_factory=dict)
    extra: frozenset[str] = frozenset()  # columns from folders, lookups and Kafka's envelope

    @property
    def columns(self) -> list[str]:
        """The user's columns, as Spark knows them."""
        return [name for name in self.frame.columns if not name.startswith(_OURS)]

    @property
    def names(self) -> list[str]:
        """The same, as the user knows them."""
        return [self.aliases.get(column, column) for column in self.columns]

    def with_frame(self, frame: DataFrame) -> Self:
        return replace(self, frame=frame)

    def with_extra(self, frame: DataFrame) -> Self:
        """The table with more columns, which are items only where a setting names them."""
        added = set(frame.columns) - set(self.frame.columns)
        return replace(self, frame=frame, extra=self.extra | added)

    def flagged(self, *problems: Column) -> Self:
        """The table with more reasons for a row to be bad. The first that holds is kept."""
        return self.with_frame(self.frame.withColumn(PROBLEM, F.coalesce(PROBLEM, *problems)))

    def cell(self, name: str) -> Cell:
        """The column `name`, in any letter case; or, past a dot, a field inside one."""
        name = name.strip()
        for end in (len(name), *(i for i in range(len(name))[::-1] if name[i] == ".")):
            if found := matching(name[:end], self.names):
                if len(found) > 1:
                    raise MfiError(f"{self.origin} has two columns named {name!r}; rename one")
                column = self.columns[found[0]]
                cell = Cell(name.replace("`", ""), F.col(quoted(column)), self._type(column))
                for part in name[end:].split(".")[1:]:
                    cell = self._inside(cell, part)
                return cell
        raise no_column(self.origin, name, self.names)

    def _type(self, column: str) -> T.DataType:
        return self.frame.schema[column].dataType

    def _inside(self, cell: Cell, part: str) -> Cell:
        many = isinstance(cell.data_type, T.ArrayType)
        outer = getattr(cell.data_type, "elementType", cell.data_type)
        if isinstance(outer, T.MapType) and not many:
            return Cell(cell.name, cell.value[part], outer.valueType)
        fields = outer.fields if isinstance(outer, T.StructType) else []
        found = matching(part, [inner.name for inner in fields])
        if not found:
            stem = cell.name.rpartition(f".{part}")[0]
            raise no_column(self.origin, cell.name, [f"{stem}.{f.name}" for f in fields] or [stem])
        inner = fields[found[0]]
        data_type = T.ArrayType(inner.dataType) if many else inner.dataType
        return Cell(cell.name, cell.value.getField(inner.name), data_type)


def distinct_columns(names: Sequence[str]) -> dict[str, str]:
    """For each of a header's names, in order, a name that Spark can tell from the others."""
    uses = Counter(name.lower() for name in names)
    return {name if uses[name.lower()] == 1 else f"_c{i}": name for i, name in enumerate(names)}


def placed(read: DataFrame, *columns: Column | str, ordered: bool) -> DataFrame:
    """Select from a file reader, noting each row's file and, if `ordered`, its place there."""
    # Spark would build `_metadata` for every row, even where nothing uses it.
    ours = [F.input_file_name().alias(FILE)]
    if ordered:
        place = F.struct(F.input_file_block_start(), F.monotonically_increasing_id())
        ours.append(place.alias(PLACE))
    return read.select(*columns, *ours)


def down_the_file() -> WindowSpec:
    """The rows of the file so far, this one included."""
    rows = Window.partitionBy(FILE).orderBy(PLACE)
    return rows.rowsBetween(Window.unboundedPreceding, Window.currentRow)
