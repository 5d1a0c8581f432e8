"""Reading plain lists of integers or strings through Python's C API, from a kernel.

On easy inputs, Arrow's general converter alone takes longer than the whole search. A kernel holds
the GIL from its first look at a list to its last, and runs no Python code, so nothing can change.
"""

import sys
import sysconfig
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from mfi_core.jit import at, kernel, loop, signed, step

_OBJECT = types.intp
_as_integer = types.ExternalFunction(
    "PyLong_AsLongLongAndOverflow", types.int64(_OBJECT, types.uintp)
)
_as_utf8 = types.ExternalFunction("PyUnicode_AsUTF8AndSize", types.intp(_OBJECT, types.uintp))
_clear_error = types.ExternalFunction("PyErr_Clear", types.void())
# Every object ends its header with its type. In a list or a tuple the length comes next. Then a
# list has the address of its items, and a tuple ends with the items themselves.
_POINTER = np.dtype(np.intp).itemsize
_TYPE, _LENGTH = object.__basicsize__ - _POINTER, object.__basicsize__
_LIST_ITEMS, _TUPLE_ITEMS = _LENGTH + _POINTER, tuple.__basicsize__

_SAMPLE = 1 << 10  # baskets
_NEWEST_TESTED = 3, 15

_with_gil = partial(kernel, nogil=False)


class _Types(NamedTuple):
    """Addresses of type objects. They differ from run to run, so they are never compiled in."""

    list: int
    tuple: int
    item: int


def _is_tested_build() -> bool:
    """The kernels rely on how objects are laid out, and on the GIL to keep lists still."""
    has_gil = not sysconfig.get_config_var("Py_GIL_DISABLED")
    return (
        sys.implementation.name == "cpython" and sys.version_info[:2] <= _NEWEST_TESTED and has_gil
    )


def plain_lists(baskets: list[Any], first: int = 0, enough: int = 2**30) -> pa.Array | None:
    """The baskets from `first` on as an Arrow array, up to the one that makes `enough` items.

    Gives None unless they are lists or tuples of only `int` or only `str`.
    """
    sample = (each for each in baskets[first : first + _SAMPLE] if type(each) in (list, tuple))
    kind = next((type(item) for each in sample for item in each), None)
    if kind not in (int, str) or type(baskets) is not list or not _is_tested_build():
        return None
    arguments = id(baskets), first, enough, _Types(id(list), id(tuple), id(kind))
    if kind is int:
        offsets, numbers = _read_integers(*arguments)
        values = pa.array(numbers)
    else:
        offsets, ends, data = _read_strings(*arguments)
        values = pa.StringArray.from_buffers(len(ends) - 1, pa.py_buffer(ends), pa.py_buffer(data))
    return pa.ListArray.from_arrays(offsets, values) if len(values) else None


@intrinsic
def _field(_context: Any, address: Any, offset: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(builder.inttoptr(builder.add(*args), args[0].type.as_pointer()))

    return _OBJECT(_OBJECT, types.intp), generate


@intrinsic
def _byte_at(_context: Any, address: Any) -> Any:
    pointer = ir.IntType(8).as_pointer()
    return types.uint8(types.intp), lambda _c, b, _s, args: b.load(b.inttoptr(args[0], pointer))


@loop
def _item(sequence: int, k: int, known: _Types) -> int:
    is_list = _field(sequence, _TYPE) == known.list
    items = _field(sequence, _LIST_ITEMS) if is_list else sequence + _TUPLE_ITEMS
    return _field(items, k * _POINTER)


@step
def _measure(baskets: int, first: int, enough: int, known: _Types) -> np.ndarray:
    """Arrow's offsets of the baskets to read; of none, if one of them is no list or tuple."""
    offsets = np.empty(max(min(_field(baskets, _LENGTH) - first, enough), 0) + 1, np.int32)
    offsets[0] = row = total = signed(0)
    while row + 1 < len(offsets) and total < enough:
        basket = _item(baskets, first + row, known)
        if _field(basket, _TYPE) != known.list and _field(basket, _TYPE) != known.tuple:
            return offsets[:1]
        row, total = row + 1, total + _field(basket, _LENGTH)
        offsets[at(row)] = total
    return offsets[: row + 1 if total < 2**31 else 1]


@_with_gil
def _read_integers(
    baskets: int, first: int, enough: int, known: _Types
) -> tuple[np.ndarray, np.ndarray]:
    """The offsets and the items, or on failure no items."""
    offsets, overflow = _measure(baskets, first, enough, known), np.zeros(1, np.int32)
    numbers, flag = np.empty(offsets[-1], np.int64), overflow.ctypes.data
    for row in range(len(offsets) - 1):
        basket, start = _item(baskets, first + row, known), offsets[row]
        for k in range(offsets[row + 1] - start):
            item = _item(basket, k, known)
            if _field(item, _TYPE) != known.item:
                return offsets, numbers[:0]
            numbers[at(start + k)] = _as_integer(item, flag)
            if overflow[0]:
                return offsets, numbers[:0]
    return offsets, numbers


@_with_gil
def _read_strings(
    baskets: int, first: int, enough: int, known: _Types
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The offsets of the baskets, those of the items, and the bytes; or on failure no items."""
    offsets, size = _measure(baskets, first, enough, known), np.zeros(1, np.intp)
    n_items, total, size_address = offsets[-1], 0, size.ctypes.data
    ends, texts = np.zeros(n_items + 1, np.int32), np.empty(n_items, np.intp)
    for row in range(len(offsets) - 1):
        basket, start = _item(baskets, first + row, known), offsets[row]
        for k in range(offsets[row + 1] - start):
            item = _item(basket, k, known)
            is_text = _field(item, _TYPE) == known.item
            texts[at(start + k)] = text = _as_utf8(item, size_address) if is_text else 0
            total += size[0]
            if not text or total >= 2**31:
                _clear_error()
                return offsets, ends[:1], np.empty(0, np.uint8)
            ends[at(start + k + 1)] = total
    data = np.empty(total, np.uint8)
    for k in range(n_items):
        for position in range(ends[k], ends[k + 1]):
            data[at(position)] = _byte_at(texts[k] + position - ends[k])
    return offsets, ends, data
