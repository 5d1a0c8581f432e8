"""Turning baskets into blocks: small integers with a dictionary of labels.

The rules for every shape are applied here, to the dictionary where that is possible: items are
trimmed, null, empty and excluded ones are dropped, and a repeated one counts once.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mfi_core.jit import at, kernel
from mfi_core.summary.rows import Rows, rows_of
from mfi_core.summary.tally import ItemCounts


def is_transaction(items: pa.Array) -> pa.Array:
    """Null baskets and blank lines are not transactions."""
    if _is_text(items.type):
        return pc.and_(pc.not_equal(items, ""), pc.invert(pc.utf8_is_space(items))).fill_null(False)
    return items.is_valid()


def _is_text(kind: pa.DataType) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind)


def encode(
    items: pa.Array, weights: np.ndarray, excluded: Sequence[str] = ()
) -> tuple[Rows, ItemCounts]:
    """Encode lists, or lines to split on white space. A row's items index the labels."""
    lists = pc.ascii_split_whitespace(items) if _is_text(items.type) else items
    values = lists.flatten()
    coded = values if pa.types.is_dictionary(values.type) else values.dictionary_encode()
    labels = pc.utf8_trim_whitespace(coded.dictionary.cast(pa.string()))
    dropped = pc.is_in(labels, pa.array(["", *excluded], pa.string()))
    tidied = pc.if_else(dropped, None, labels).dictionary_encode()
    # Null items take the code after the last.
    codes = np.append(tidied.indices.fill_null(-1).to_numpy(), np.int32(-1))
    indices = coded.indices.cast(pa.int32())
    indices = indices.fill_null(len(labels)) if indices.null_count else indices
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    rows = rows_of(lengths, indices.to_numpy(), weights)
    counts = np.zeros(len(tidied.dictionary), np.int64)
    size = _drop_repeats(rows, codes, counts)
    return rows._replace(items=rows.items[:size]), ItemCounts(tidied.dictionary, counts)


@kernel
def _drop_repeats(rows: Rows, codes: np.ndarray, counts: np.ndarray) -> int:
    """Recode in place, once per row, and count. Returns how many items are left."""
    offsets, items, weights = rows
    last_row = np.zeros(len(counts), np.int64)
    start = size = 0
    for row in range(len(weights)):
        end = np.int64(offsets[row + 1])
        for k in range(start, end):
            code = codes[items[at(k)]]
            if code >= 0 and last_row[at(code)] <= row:
                last_row[at(code)] = row + 1
                counts[at(code)] += weights[row]
                items[at(size)] = code
                size += 1
        offsets[row + 1], start = size, end
    return size


def as_lists(rows: Rows, values: pa.Array) -> pa.Array:
    """The rows as an Arrow list array over `values`, which has an element for each item."""
    return pa.ListArray.from_arrays(rows.offsets.view(np.int32), values)


def tidy(items: pa.Array, excluded: Sequence[str] = ()) -> pa.Array:
    """The transactions among `items` as the engine sees them, as lists of strings."""
    items = items.filter(is_transaction(items))
    rows, counts = encode(items, np.ones(len(items), np.int64), excluded)
    return as_lists(rows, counts.labels.take(rows.items))
