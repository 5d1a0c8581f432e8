"""A search's result, and turning its ranks back into labels."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mfi_core.engine.runner import Flow, Parcel, note, only
from mfi_core.search.todo_mfi import too_many
from mfi_core.summary.blocks import as_lists
from mfi_core.summary.rows import CACHE_ITEMS, ranked


class Answer(NamedTuple):
    """Itemsets that may not have been searched for yet. `itemsets` has ranks in `labels`."""

    itemsets: Flow
    labels: pa.Array
    transactions: int
    min_count: int
    exact: bool
    limit: int

    @property
    def schema(self) -> pa.Schema:
        """The columns of a snapshot."""
        return _schema(self.labels.type)

    def batches(self) -> Flow:
        """Record batches of the snapshot. Pass the notes of the run to `size`."""
        order = pc.sort_indices(self.labels).to_numpy()
        places = np.empty(len(order), np.int32)
        places[order] = np.arange(len(order))
        stage = partial(_label, places, self.labels.take(order), self.transactions, self.limit)
        return self.itemsets.map(stage)

    def size(self, notes: Iterable[object]) -> int:
        """How many itemsets there were. Raises `TooManyItemsets`."""
        size = sum(only(int, notes))
        if size > self.limit:
            raise too_many(self.limit)
        return size

    def table(self) -> pa.Table:
        """Run the search, and bring the itemsets here."""
        notes = self.batches().map(_to_driver).run()
        self.size(notes)
        return pa.Table.from_batches(only(pa.RecordBatch, notes), self.schema)


def _schema(item: pa.DataType) -> pa.Schema:
    numbers = [("count", pa.int64()), ("max_error", pa.int64()), ("support", pa.float64())]
    return pa.schema([("items", pa.list_(item)), ("size", pa.int32()), *numbers])


def _label(
    places: np.ndarray, labels: pa.Array, transactions: int, limit: int, parcels: Iterator[Parcel]
) -> Iterator[Parcel]:
    schema, size = _schema(labels.type), 0
    for parcel in parcels:
        size += parcel.body.sets.size
        if size > limit:
            raise too_many(limit)
        for sets, errors in parcel.body.pieces(max(CACHE_ITEMS, 4 * len(places))):
            sets = ranked(sets, places, len(places))
            items = as_lists(sets, labels.take(sets.items))
            counts = sets.weights
            columns = [items, sets.lengths.view(np.int32), counts, errors, counts / transactions]
            yield Parcel(0, pa.record_batch(columns, schema=schema))
    yield note(size)


def _to_driver(parcels: Iterator[Parcel]) -> Iterator[Parcel]:
    return (note(parcel.body) for parcel in parcels)
