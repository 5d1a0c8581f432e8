"""What parcels carry, and how that is written: Arrow IPC behind a checksum.

This is part of the stored format. Changing a name or a field here needs a new format version.
"""

import json
import zlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from mfi_core.errors import DamagedState
from mfi_core.summary.forest import Forest, OFILists, SFITrees
from mfi_core.summary.rows import Rows, concat, cuts, section, take
from mfi_core.summary.tally import FIList, ItemCounts


class Block(NamedTuple):
    """Transactions of the history, with the pane and the window of each. Its head is `Contents`."""

    rows: Rows
    panes: np.ndarray
    windows: np.ndarray


class Contents(NamedTuple):
    """What a block holds. Its rows' items index `items.labels`; `keys` has one key per row."""

    items: ItemCounts
    transactions: int
    first_window: int
    keys: pa.Array | None


class Shard(NamedTuple):
    """Rows projected for one partition and one of the plan's groups of suffixes."""

    group: int
    rows: Rows


class Itemsets(NamedTuple):
    """Sets of ranks, each starting with its suffix. The weights are their counts."""

    sets: Rows
    errors: np.ndarray

    @classmethod
    def exact(cls, sets: Rows) -> "Itemsets":
        return cls(sets, np.zeros(sets.size, np.int64))

    @classmethod
    def join(cls, pieces: Sequence["Itemsets"]) -> "Itemsets":
        errors = np.concatenate([np.zeros(0, np.int64), *(piece.errors for piece in pieces)])
        return cls(concat([piece.sets for piece in pieces]), errors)

    def where(self, chosen: np.ndarray) -> "Itemsets":
        return Itemsets(take(self.sets, chosen), self.errors[chosen])

    def pieces(self, items: int = 1 << 20) -> Iterator["Itemsets"]:
        runs = cuts(self.sets.offsets, items)
        return (Itemsets(section(self.sets, run), self.errors[run]) for run in runs)


class Keys(NamedTuple):
    """Transaction keys, of the new window or of earlier ones."""

    keys: pa.Array
    new: bool


class Table(NamedTuple):
    """Plain rows, as one struct array."""

    rows: pa.Array


_RECORDS = (Block, Contents, FIList, Forest, ItemCounts, Itemsets, Keys, OFILists, Rows, SFITrees)
_TYPES = {kind.__name__: kind for kind in (*_RECORDS, Shard, Table)}


def pack(value: Any) -> bytes | None:
    if value is None:
        return None
    columns: list[pa.Array] = []
    layout = json.dumps(_flatten(value, columns))
    cells = [pa.LargeListArray.from_arrays(np.array([0, len(each)]), each) for each in columns]
    batch = pa.record_batch(cells, list(map(str, range(len(cells)))), metadata={"layout": layout})
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    data = sink.getvalue()
    return b"".join((data, _checksum(data)))


def unpack(data: bytes | pa.Buffer | None) -> Any:
    if data is None:
        return None
    view = memoryview(data)
    if _checksum(view[:-4]) != view[-4:].tobytes():
        raise DamagedState("a file of the state fails its checksum; restore OUTPUT from a backup")
    batch = pa.ipc.open_stream(view[:-4]).read_next_batch()
    return _rebuild(json.loads(batch.schema.metadata[b"layout"]), batch)


def _checksum(data: pa.Buffer | memoryview) -> bytes:
    return zlib.crc32(data).to_bytes(4, "little")


def _flatten(value: Any, columns: list[pa.Array]) -> Any:
    if isinstance(value, tuple):
        return {"type": type(value).__name__, "fields": [_flatten(v, columns) for v in value]}
    if isinstance(value, np.ndarray):
        # Most arrays fit a narrower type, which is quicker than compression and saves as much.
        narrow = np.min_scalar_type(value.max(initial=0)) if value.min(initial=0) >= 0 else None
        columns.append(pa.array(np.asarray(value, narrow)))
        return {"column": len(columns) - 1, "dtype": value.dtype.name}
    if isinstance(value, pa.Array):
        columns.append(value)
        return {"column": len(columns) - 1}
    return None if value is None else int(value)


def _rebuild(layout: Any, batch: pa.RecordBatch) -> Any:
    if not isinstance(layout, dict):
        return layout
    if "type" in layout:
        return _TYPES[layout["type"]](*(_rebuild(field, batch) for field in layout["fields"]))
    column = batch.column(layout["column"]).values
    return column.to_numpy().astype(layout["dtype"]) if "dtype" in layout else column
