"""Finding the cells of access logs and logfmt. With so many groups, RE2 takes ten times as long."""

import numpy as np
import pyarrow as pa

from mfi_core.inputs.values import as_bytes, bounds_of
from mfi_core.jit import at, kernel, loop, signed

ACCESS_CELLS = (
    *("vhost", "client", "user", "time", "message", "method", "path", "query", "protocol"),
    *("status", "bytes", "referrer", "agent", "rest"),
)
_VHOST, _CLIENT, _USER, _TIME, _REQUEST, _METHOD, _PATH, _QUERY, _PROTOCOL = range(9)
_STATUS, _BYTES, _REFERRER, _AGENT, _REST = range(9, 14)
_SPACE, _QUOTE, _BACKSLASH, _DASH, _COMMA, _OPEN, _CLOSE, _ASK, _EQUALS, _ZERO = b' "\\-,[]?=0'


def stretches(texts: pa.Array, edges: np.ndarray) -> pa.Array:
    """The text between each pair of `edges`, which ascend through the bytes of `texts`.

    An empty one is null.
    """
    offsets = np.append(edges, edges.max(initial=0)).astype(np.int32, copy=False)
    pieces = pa.StringArray.from_buffers(edges.size, pa.py_buffer(offsets), as_bytes(texts))
    return pieces.take(pa.array(np.arange(0, edges.size, 2), mask=edges[:, 0] == edges[:, 1]))


def _arrays(lines: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    bounds, data = bounds_of(lines), np.frombuffer(as_bytes(lines), np.uint8)
    data.flags.writeable = False  # so that a kernel is compiled for one type
    return bounds - bounds[0], data


def access_cells(lines: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Which lines are whole, and by line and by `ACCESS_CELLS` the edges of each cell."""
    whole = np.empty(len(lines), np.bool_)
    edges = np.empty((len(lines), len(ACCESS_CELLS), 2), np.int32)
    _find_cells(*_arrays(lines), whole, edges)
    return whole, edges


def logfmt_pairs(lines: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Which lines close their quotes; and each pair's line, and its key's and value's edges."""
    bounds, data = _arrays(lines)
    whole = np.ones(len(lines), np.bool_)
    pairs = np.empty((np.count_nonzero(data == _EQUALS), 5), np.int32)  # each pair has its own `=`
    return whole, pairs[: _find_pairs(bounds, data, whole, pairs)]


@loop
def _next(data: np.ndarray, byte: int, k: int, end: int) -> int:
    """Where `byte` is next, or else `end`."""
    while k < end and data[at(k)] != byte:
        k += 1
    return min(k, end)


@loop
def _closing_quote(data: np.ndarray, k: int, end: int) -> int:
    while k < end and data[at(k)] != _QUOTE:
        if data[at(k)] == _BACKSLASH:
            k += 1
        k += 1
    return min(k, end)


@loop
def _opens_quote(data: np.ndarray, k: int, end: int) -> bool:
    return k + 1 < end and data[k] == _SPACE and data[k + 1] == _QUOTE


@loop
def _note(data: np.ndarray, cells: np.ndarray, cell: int, start: int, end: int) -> None:
    """A lone dash is an empty cell."""
    if end > start + 1 or (end > start and data[start] != _DASH):
        cells[cell, 0], cells[cell, 1] = start, end


@kernel
def _find_cells(bounds: np.ndarray, data: np.ndarray, whole: np.ndarray, edges: np.ndarray) -> None:
    for line in range(len(whole)):
        start, end, cells = signed(bounds[line]), signed(bounds[line + 1]), edges[line]
        cells[:] = start
        # [vhost] client ident user [time] "request" status bytes ["referrer" "agent"] [rest]
        opened = _next(data, signed(_OPEN), _next(data, signed(_SPACE), start, end), end)
        closed = _next(data, signed(_CLOSE), opened, end)
        request = _closing_quote(data, closed + 3, end)
        status = request + 2
        whole[line] = _opens_quote(data, closed + 1, end) and _is_status(data, status, end)
        if not whole[line]:
            continue
        _note_sender(data, cells, start, opened - 1)
        _note(data, cells, signed(_TIME), opened + 1, closed)
        _note_request(data, cells, closed + 3, request)
        _note(data, cells, signed(_STATUS), status, status + 3)
        k = _next(data, signed(_SPACE), status + 4, end)
        _note(data, cells, signed(_BYTES), status + 4, k)
        for cell in range(_REFERRER, _REST):
            if _opens_quote(data, k, end):
                close = _closing_quote(data, k + 2, end)
                _note(data, cells, cell, k + 2, close)
                whole[line], k = close < end, close + 1
        _note(data, cells, signed(_REST), k + 1, end)


@loop
def _is_status(data: np.ndarray, k: int, end: int) -> bool:
    """Three digits, and then a size."""
    good = k + 4 < end and data[k - 1] == _SPACE and data[k + 3] == _SPACE
    for digit in range(k, k + 3):
        good = good and _ZERO <= data[digit] <= _ZERO + 9
    return good


@loop
def _note_sender(data: np.ndarray, cells: np.ndarray, start: int, end: int) -> None:
    space = signed(_SPACE)
    first = _next(data, space, start, end)
    second = _next(data, space, first + 1, end)
    has_four = _next(data, space, second + 1, end) < end
    # A user's name may hold a space, and then the second word is the dash of `ident`.
    if has_four and second > first + 2 and data[first - 1] != _COMMA:
        _note(data, cells, signed(_VHOST), start, first)
        start, first = first + 1, second
    _note(data, cells, signed(_CLIENT), start, first - (data[first - 1] == _COMMA))
    while first < end and data[first - 1] == _COMMA:  # the proxies of X-Forwarded-For
        first = _next(data, space, first + 1, end)
    _note(data, cells, signed(_USER), _next(data, space, first + 1, end) + 1, end)


@loop
def _note_request(data: np.ndarray, cells: np.ndarray, start: int, end: int) -> None:
    """A request of one word, as from a port scan, has no method and no path."""
    _note(data, cells, signed(_REQUEST), start, end)
    method, target = _next(data, signed(_SPACE), start, end), end
    if method == end:
        return
    while data[target] != _SPACE:
        target -= 1
    target = end if target == method else target
    path = _next(data, signed(_ASK), method, target)
    _note(data, cells, signed(_METHOD), start, method)
    _note(data, cells, signed(_PATH), method + 1, path)
    _note(data, cells, signed(_QUERY), path + 1, target)
    _note(data, cells, signed(_PROTOCOL), target + 1, end)


@kernel
def _find_pairs(bounds: np.ndarray, data: np.ndarray, whole: np.ndarray, pairs: np.ndarray) -> int:
    """Says how many there are. A word with no `=` is passed over."""
    size = 0
    for line in range(len(whole)):
        key, end = signed(bounds[line]), signed(bounds[line + 1])
        while key < end:
            stop = _next(data, signed(_SPACE), key, end)
            equals = _next(data, signed(_EQUALS), key, stop)
            if key < equals < stop:
                value = equals + 1
                if value < end and data[value] == _QUOTE:
                    value += 1
                    stop = _closing_quote(data, value, end)
                    whole[line] = stop < end
                for place, number in enumerate((line, key, equals, value, stop)):
                    pairs[size, place] = number
                size += 1
            key = stop + 1
    return size
