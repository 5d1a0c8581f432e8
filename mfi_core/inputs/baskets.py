"""Python's baskets as record batches."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from numbers import Integral, Real
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mfi_core.errors import MfiError
from mfi_core.inputs.python_lists import plain_lists

_FIRST_CHUNK = 1 << 10  # baskets
_CHUNK_ITEMS = 1 << 20
_CURE = "each basket must be a list, tuple or set of strings or integers"
_MATRIX = (
    "the baskets are a matrix of 0 and 1; pass one_hot=True. If 0 and 1 are the items, give each "
    "basket as a set"
)
_RECORD = (
    "a basket cannot be a dict; make items of it, as in `[f'{k}={v}' for k, v in row.items()]`, "
    "or for flags `[k for k, v in row.items() if v]`"
)


def to_arrays(baskets: Any) -> Iterator[pa.Array]:
    """List arrays, each about a block long."""
    if hasattr(baskets, "columns") or isinstance(baskets, str | bytes | dict):
        raise MfiError(f"baskets cannot be a {type(baskets).__name__}; give one column of lists")
    if hasattr(baskets, "tocsr") or (
        isinstance(baskets, np.ndarray) and baskets.ndim == 2 and _is_flags(np.asarray(baskets), 2)
    ):
        raise MfiError(_MATRIX)
    if hasattr(getattr(baskets, "dtype", None), "pyarrow_dtype"):
        baskets = pa.array(baskets)
    if isinstance(baskets, pa.Array | pa.ChunkedArray):
        if _is_flags(row.as_py() for row in baskets[:_FIRST_CHUNK]):
            raise MfiError(_MATRIX)
        for array in getattr(baskets, "chunks", [baskets]):
            step = max(_CHUNK_ITEMS * 8 * len(array) // max(array.nbytes, 1), 1)
            yield from (_checked(array[k : k + step]) for k in range(0, len(array), step))
        return
    if not isinstance(baskets, Iterable):
        raise MfiError(f"baskets cannot be a {type(baskets).__name__}; {_CURE}")
    rest = iter(baskets) if isinstance(baskets, list | tuple) else map(_held, baskets)
    chunk = list(islice(rest, _FIRST_CHUNK))
    if _is_flags(chunk):
        raise MfiError(_MATRIX)
    if type(baskets) is list:  # read where it lies, for as long as its baskets are plain
        done = 0
        while (array := plain_lists(baskets, done, _CHUNK_ITEMS)) is not None:
            yield array
            done += len(array)
        rest = iter(baskets[done:])
        chunk = list(islice(rest, _FIRST_CHUNK))
    while chunk:
        array = _checked(_convert(chunk))
        size = _CHUNK_ITEMS * len(array) // max(len(array.values), 4 * len(array)) + 1
        yield array
        chunk = list(islice(rest, size))


def _held(basket: Any) -> Any:
    """A lazy source may empty or reuse a basket when it gives the next, as `groupby` does."""
    if type(basket) is list or type(basket) is set:
        return basket.copy()
    return list(basket) if hasattr(basket, "__next__") else basket


def _is_flags(rows: Iterable[Any], least_width: int = 3) -> bool:
    """Whether rows of one length have both 0 and 1, and nothing else. `[0, 1]` is a basket too."""
    widths, values = [], set[Any]()
    for row in islice(rows, _FIRST_CHUNK):
        if not isinstance(row, list | tuple | np.ndarray) or getattr(row, "ndim", 1) != 1:
            return False
        cells = [cell for cell in row if not _is_null(cell)]
        if not all(isinstance(cell, Real | np.bool_) and cell in (0, 1) for cell in cells):
            return False
        widths.append(len(row))
        values.update(cells)
    return len(values) == 2 and min(widths) == max(widths) >= least_width


def _convert(chunk: list[Any]) -> pa.Array:
    if (array := plain_lists(chunk)) is not None and len(array) == len(chunk):
        return array
    kinds = set(map(type, chunk))
    if any(issubclass(kind, Mapping) for kind in kinds):
        raise MfiError(_RECORD)
    if any(issubclass(kind, Iterator) for kind in kinds):
        return _convert(list(map(_held, chunk)))
    try:
        array = pa.array(chunk, from_pandas=True)
        if pa.types.is_list(array.type) and _is_item(array.type.value_type):
            return array
    except pa.ArrowException, OverflowError, TypeError, UnicodeError:
        pass
    return _convert_odd(chunk)


def _convert_odd(chunk: list[Any]) -> pa.Array:
    """What Arrow cannot read: other iterables, huge integers, or integers mixed with strings."""
    lists: list[list[Any] | None] = []
    for basket in chunk:
        if _is_null(basket):
            lists.append(None)
        elif isinstance(basket, str | bytes) or not isinstance(basket, Iterable):
            raise MfiError(f"the basket {basket!r:.40} is a {type(basket).__name__}; {_CURE}")
        else:
            lists.append([item for item in basket if not _is_null(item)])
    items = [item for basket in lists for item in basket or ()]
    for item in items:
        if isinstance(item, bool) or not isinstance(item, str | Integral):
            raise MfiError(f"the item {item!r:.40} is a {type(item).__name__}; {_CURE}")
    if all(isinstance(item, Integral) and -(2**63) <= int(item) < 2**63 for item in items):
        return pa.array(lists, pa.list_(pa.int64()))
    return pa.array([basket and list(map(str, basket)) for basket in lists], pa.list_(pa.string()))


def _is_null(value: object) -> bool:
    return (
        value is None
        or type(value).__name__ == "NAType"
        or (isinstance(value, float) and value != value)
    )


def _is_item(kind: pa.DataType) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return kind in (pa.string(), pa.large_string(), pa.null()) or pa.types.is_integer(kind)


def _checked(array: pa.Array) -> pa.Array:
    if pa.types.is_null(array.type):
        return array.cast(pa.list_(pa.string()))
    item = getattr(array.type, "value_type", None)
    if item is None or pa.types.is_dictionary(array.type) or not _is_item(item):
        raise MfiError(f"the baskets have the type {array.type}; {_CURE}")
    item = item.value_type if pa.types.is_dictionary(item) else item
    if not pa.types.is_list(array.type):
        ends = np.cumsum(array.value_lengths().fill_null(0), dtype=np.int32)
        array = pa.ListArray.from_arrays(
            np.append(np.int32(0), ends), array.flatten(), mask=array.is_null()
        )
    too_large = item == pa.uint64() and (pc.max(array.flatten()).as_py() or 0) >= 2**63
    return array.cast(
        pa.list_(pa.int64() if pa.types.is_integer(item) and not too_large else pa.string())
    )
