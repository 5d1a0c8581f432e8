"""Which rows of an answer to list, in what order, and with what names."""

import json
from functools import cached_property
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BeforeValidator, Field

from mfi_core.analysis.names import Names
from mfi_core.errors import MfiError
from mfi_core.settings.base import BaseSettings, as_labels

# Past this size, a column's 32-bit offsets may not survive its chunks being joined.
_NARROW_BYTES = 2**30


def _as_names(given: Any) -> str | dict[str, str]:
    """A file's description as it is; a dict or a Series as text, less its empty names."""
    if isinstance(given, str):
        return given
    if hasattr(given, "columns") or not (hasattr(given, "items") or hasattr(given, "to_list")):
        raise ValueError(f"give FILE:KEY:LABEL, a dict or a Series, not a {type(given).__name__}")
    given = given.dropna() if hasattr(given, "dropna") else given
    # Polars has no index, so its names go by position. An item's first name wins.
    pairs = list(given.items() if hasattr(given, "items") else enumerate(given))[::-1]
    texts = (as_labels([item, name]) for item, name in pairs if name is not None and name == name)
    return {item: name for item, name in texts if name}


class Listing(BaseSettings):
    """The filters of every command that lists itemsets or rules."""

    top: int | None = Field(
        None, ge=0, description="List only the first N rows. Default: 20 on screen, otherwise all."
    )
    sort: str | None = Field(
        None,
        title="COLUMN",
        description="Sort by this column, largest first. Itemsets can also be sorted by lift.",
    )
    containing: Annotated[tuple[str, ...], BeforeValidator(as_labels)] = Field(
        (),
        title="ITEM",
        description="List only sets that hold this item, given by id or by name. Repeats.",
    )
    min_size: int | None = Field(None, gt=0, description="List only sets of at least N items.")
    max_size: int | None = Field(None, gt=0, description="List only sets of at most N items.")
    names: Annotated[str | dict[str, str], BeforeValidator(_as_names)] | None = Field(
        None,
        title="FILE:KEY:LABEL",
        description="Show names beside ids, from two columns of a CSV or Parquet file.",
    )

    @classmethod
    def checked(cls, **values: Any) -> Listing:
        """Like `of`, but also reads the names, so that a wrong file is told before the search."""
        listing = cls.of(**values)
        if listing.max_size and (listing.min_size or 1) > listing.max_size:
            raise MfiError("--min-size is above --max-size, so no set fits; change one")
        _ = listing.known_names
        return listing

    @cached_property
    def known_names(self) -> Names | None:
        return None if self.names is None else Names.read(self.names)

    def spellings(self, item: str) -> list[str]:
        """`item` itself, and the items that it is the name of."""
        return self.known_names.spellings(item) if self.known_names else [item]

    def apply(self, table: pa.Table, rank: np.ndarray | None = None, **facts: Any) -> pa.Table:
        """Filter, order and name the rows. Without `--sort`, the highest `rank` comes first.

        By default that is the commonest set of two or more items. `facts` go into the schema's
        metadata, with `rows`: how many passed the filters. Rows with a `group` come group by
        group, and `top` is for each.
        """
        rank = self._rank(table, rank)
        keep = self.matches(table)
        rows = int(keep.sum())
        has_groups = "group" in table.column_names
        if self.top is not None and self.top < rows and not has_groups:
            keep &= rank >= np.partition(rank[keep], -self.top)[-self.top] if self.top else False
        table = _widened(table.filter(keep))
        order = self._order(table, rank[keep])
        if has_groups and self.top is not None:
            groups = pc.index_in(table["group"].take(order), table["group"].unique().sort())
            places = np.arange(len(order)) - np.searchsorted(groups, groups)
            table = table.take(order.filter(places < self.top))
        else:
            table = table.take(order[: self.top])
        if self.known_names:
            for name in item_columns(table):
                beside = table.column_names.index(name) + 1
                table = table.add_column(
                    beside, names_column(name), self.known_names.of(table[name])
                )
        return table.replace_schema_metadata({"mfi": json.dumps(facts | {"rows": rows})})

    def _rank(self, table: pa.Table, default: np.ndarray | None) -> np.ndarray:
        if self.sort is None and default is not None:
            return default
        if self.sort is None:
            return table["support"].to_numpy() + 2.0 * (table["size"].to_numpy() > 1)
        if self.sort in item_columns(table):
            return np.zeros(len(table))
        kinds = {field.name: field.type for field in table.schema}
        numbers = [name for name, kind in kinds.items() if pa.types.is_primitive(kind)]
        if self.sort not in numbers:
            choices = ", ".join(numbers + item_columns(table))
            raise MfiError(f"--sort: cannot order by {self.sort!r}; choose from {choices}")
        return table[self.sort].cast(pa.float64(), safe=False).fill_null(-np.inf).to_numpy()

    def matches(self, table: pa.Table) -> np.ndarray:
        size = table["size"].to_numpy()
        keep = (size >= (self.min_size or 0)) & (size <= (self.max_size or np.inf))
        for item in self.containing:
            spellings = self.spellings(item)
            keep &= np.any([holds(table[name], spellings) for name in item_columns(table)], axis=0)
        return keep

    def _order(self, table: pa.Table, rank: np.ndarray) -> pa.Array:
        """Ties go to the commoner, the shorter, then the alphabet: never to the partitioning."""
        keys = {"group": table["group"]} if "group" in table.column_names else {}
        keys["rank"] = -rank
        if self.sort in item_columns(table):
            keys["asked"] = spelt(_sortable(table[self.sort]))
        if "count" in table.column_names:
            keys["count"] = pc.negate(table["count"])
        keys["size"] = table["size"]
        keys |= {name: spelt(table[name]) for name in item_columns(table)}
        return pc.sort_indices(pa.table(keys), [(name, "ascending") for name in keys])


def facts_of(table: pa.Table) -> dict[str, Any]:
    """What `Listing.apply` noted about the whole answer."""
    return json.loads(table.schema.metadata[b"mfi"])


def item_columns(table: pa.Table) -> list[str]:
    return [name for name in ("items", "antecedent", "consequent") if name in table.column_names]


def names_column(items_column: str) -> str:
    return "names" if items_column == "items" else f"{items_column}_names"


def holds(itemsets: pa.ChunkedArray, labels: list[str]) -> np.ndarray:
    """Which of the sets hold any of these items."""
    found = np.zeros(len(itemsets), bool)
    hits = pc.is_in(pc.list_flatten(itemsets).cast(pa.string()), pa.array(labels, pa.string()))
    found[pc.list_parent_indices(itemsets).filter(hits).to_numpy()] = True
    return found


def spelt(itemsets: pa.ChunkedArray | pa.Array) -> pa.ChunkedArray | pa.Array:
    """Each set as one string, which is equal for equal sets."""
    text = itemsets.cast(pa.large_list(pa.large_string()))
    return pc.binary_join(text, pa.scalar("\0", pa.large_string()))


def _sortable(itemsets: pa.ChunkedArray) -> pa.ChunkedArray | pa.Array:
    """The sets with items whose text is in their order: 9 comes before 10."""
    if not pa.types.is_integer(itemsets.type.value_type):
        return itemsets
    sets = itemsets.combine_chunks()
    places = pc.rank(sets.values, tiebreaker="dense").cast(pa.large_string())
    return type(sets).from_arrays(sets.offsets, pc.utf8_lpad(places, 10, "0"))


def _widened(table: pa.Table) -> pa.Table:
    for name in item_columns(table):
        kind = table[name].type.value_type
        if table[name].nbytes > _NARROW_BYTES:
            wide = pa.large_list(pa.large_string() if pa.types.is_string(kind) else kind)
            table = table.set_column(table.column_names.index(name), name, table[name].cast(wide))
    return table
