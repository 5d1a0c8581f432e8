"""How kernels are compiled, and the machine instructions that they need.

Each kernel is always called with the same types, so it is compiled once. Kernels release the GIL
and start no threads, so callers decide on parallelism.
"""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}

# An unsigned index spares the test for a negative one, which matters in the innermost loops.
at: Any = np.uint64
# Arithmetic is signed. Numba would make a float of a sum of both kinds, and would compile a step
# once more for a literal argument.
signed: Any = np.int64
RUN = 16  # elements
_LANES = RUN // 2


def kernel[F: Callable[..., Any]](function: F, *, nogil: bool = True) -> F:
    """Compile on first call, and cache the machine code wherever Numba can write it."""
    compiled = numba.njit(nogil=nogil, **_OPTIONS)(function)
    # Code imported from an archive has no source file to cache beside.
    if Path(function.__code__.co_filename).is_file():
        # Numba notices a change only in the kernel's own file, and names its cache after it.
        function.__qualname__ += f"_{_shared_source()}"
        try:
            compiled.enable_caching()
        except RuntimeError:  # no writable folder, as in a container of YARN
            _cache_with_executor(compiled)
    return compiled


def _cache_with_executor(compiled: Any) -> None:
    """Spark ends a Python worker that is idle for a minute, and the next would compile anew.

    It tells its workers the executor's scratch folders, and removes those when the executor ends.
    """
    if not (scratch := os.environ.get("SPARK_LOCAL_DIRS")):
        return
    folder, usual = Path(scratch.split(",")[0], "mfi-kernels"), numba.config.CACHE_DIR
    with suppress(OSError, RuntimeError):
        folder.mkdir(0o700, exist_ok=True)
        # What is cached is run, so nobody else may be able to write there.
        if (found := folder.lstat()).st_uid == os.getuid() and not found.st_mode & 0o077:
            numba.config.CACHE_DIR = str(folder)
            compiled.enable_caching()
    numba.config.CACHE_DIR = usual


@cache
def _shared_source() -> str:
    """A digest of the files whose compiled code other files call."""
    here = Path(__file__)
    files = [here, *here.parent.glob("summary/*.py"), *here.parent.glob("search/*.py")]
    return hashlib.sha256(b"".join(map(Path.read_bytes, sorted(files)))).hexdigest()[:12]


def step[F: Callable[..., Any]](function: F) -> F:
    """A part of a kernel: only compiled code calls it, and it is cached within its callers."""
    return numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function)


def loop[F: Callable[..., Any]](function: F) -> F:
    """A `step` that neither allocates nor returns arrays, so it counts no references.

    It is compiled into its callers: a call would copy seven words for each array that it passes.
    """
    return numba.njit(no_cpython_wrapper=True, _nrt=False, forceinline=True, **_OPTIONS)(function)


@intrinsic
def popcount(_context: Any, word: Any) -> Any:
    """The number of set bits."""
    return types.int64(types.uint64), lambda _c, builder, _s, args: builder.ctpop(args[0])


@intrinsic
def lowest_bit(_context: Any, word: Any) -> Any:
    """The position of the lowest set bit of a word that is not zero."""
    never_zero = ir.Constant(ir.IntType(1), 1)
    return types.int64(types.uint64), lambda _c, builder, _s, args: builder.cttz(
        args[0], never_zero
    )


@intrinsic
def prefetch(_context: Any, array: Any, index: Any) -> Any:
    """Start loading `array[index]` into the cache. An index out of bounds does no harm."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, args[0]).data
        address = builder.bitcast(builder.gep(data, [args[1]]), cgutils.voidptr_t)
        int32 = ir.IntType(32)
        declared = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, int32, int32, int32])
        function = cgutils.get_or_insert_function(builder.module, declared, "llvm.prefetch.p0")
        builder.call(function, [address, int32(0), int32(3), int32(1)])

    return types.void(array, types.int64), generate


def _run_at(context: Any, builder: Any, kind: Any, value: Any, start: Any) -> list[Any]:
    """The addresses of `RUN` elements of an array, as two vectors.

    One vector of 512 bits would make many Intel processors lower their clock.
    """
    array = context.make_array(kind)(context, builder, value)
    if context.enable_boundscheck:
        for index in start, builder.add(start, start.type(RUN - 1)):
            cgutils.do_boundscheck(context, builder, index, array.nitems)
    vector = ir.VectorType(context.get_data_type(kind.dtype), _LANES).as_pointer()
    starts = start, builder.add(start, start.type(_LANES))
    return [builder.bitcast(builder.gep(array.data, [each]), vector) for each in starts]


@intrinsic
def _copy_run(_context: Any, source: Any, start: Any, target: Any, to: Any) -> Any:
    """`target[to : to + RUN] = source[start : start + RUN]`, in a few vector moves."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        places = (_run_at(context, builder, source, *each) for each in (args[:2], args[2:]))
        for origin, destination in zip(*places, strict=True):
            builder.store(builder.load(origin, align=1), destination, align=1)

    return types.void(source, types.int64, source, types.int64), generate


@intrinsic
def smaller_in_run(_context: Any, array: Any, start: Any, value: Any) -> Any:
    """A mask whose bit `k`, for `k` below `RUN`, is whether `array[start + k] < value`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        halves = [builder.load(p, align=1) for p in _run_at(context, builder, array, *args[:2])]
        copies = ir.Constant(halves[0].type, None)
        for lane in range(_LANES):
            copies = builder.insert_element(copies, args[2], ir.IntType(32)(lane))
        flags = (builder.icmp_unsigned("<", half, copies) for half in halves)
        word = ir.IntType(64)
        low, high = (builder.zext(builder.bitcast(f, ir.IntType(_LANES)), word) for f in flags)
        return builder.or_(low, builder.shl(high, word(_LANES)))

    return types.uint64(array, types.int64, array.dtype), generate


@loop
def copy_items(source: np.ndarray, start: int, end: int, target: np.ndarray, to: int) -> None:
    """Copy `source[start:end]` to `target[to:]`, and overwrite up to `RUN` elements after it.

    A loop over a short row ends in a mispredicted branch, which costs more than the row does.
    """
    shift = to - start
    while start + RUN <= len(source):
        _copy_run(source, start, target, start + shift)
        start += RUN
        if start >= end:
            return
    while start < end:
        target[at(start + shift)] = source[at(start)]
        start += 1


@loop
def mix(value: int) -> np.uint64:
    """Scatter an integer's bits. Sums of these hash a set whatever the order of its items."""
    word = (np.uint64(value) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    return (word ^ (word >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)


@loop
def table_bits(entries: int) -> int:
    """Log2 of the size of an open-addressing table that this many entries half fill at most."""
    bits = 3
    while 1 << bits < 2 * entries:
        bits += 1
    return bits


@loop
def slot_of(digest: np.uint64, bits: int) -> int:
    """Where to start probing a table of `2**bits` slots."""
    return signed(digest >> np.uint64(64 - bits))
