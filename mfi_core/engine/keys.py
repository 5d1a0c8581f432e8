"""Transaction keys that return in a later window: finding them, and grouping their rows."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mfi_core.engine import history
from mfi_core.engine.parcels import Keys, Table
from mfi_core.engine.plan import partitions_for
from mfi_core.engine.runner import Parcel, Runner, by_part, note, only
from mfi_core.settings import MiningSettings
from mfi_core.store.state import Part
from mfi_core.summary.text import hashes, spread

_SIEVE_BITS = 23


class _Marks(NamedTuple):
    """The cells of the sieve that a block's keys fall into."""

    cells: np.ndarray


def _cells(keys: pa.Array) -> np.ndarray:
    return hashes(keys) >> np.uint32(32 - _SIEVE_BITS)


def mark(parcels: Iterator[Parcel]) -> Iterator[Parcel]:
    """Pass a window's blocks on, and note what `returning` needs to sieve the earlier keys."""
    for parcel in parcels:
        yield parcel
        if parcel.head.keys:
            yield note(_Marks(_cells(parcel.head.keys)))


def within_reach(part: Part, earlier: Sequence[Part]) -> list[Part]:
    """The parts whose range of keys meets this one's. With ascending keys there are none."""
    low, high = part.keys or ("", "")
    return [old for old in earlier if old.keys and old.keys[0] <= high and low <= old.keys[1]]


def returning(runner: Runner, stored: history.Stored, earlier: Sequence[Part]) -> str | None:
    """A key of the window that an earlier part has too. Reads only the heads of blocks."""
    if not (earlier and stored.part):
        return None
    sieve = np.zeros(1 << _SIEVE_BITS, np.bool_)
    for marks in only(_Marks, stored.notes):
        sieve[marks.cells] = True
    n = partitions_for(runner, None, 8 * stored.transactions)
    new = history.read(runner, [stored.part], bodies=False).map(partial(_spread_keys, None, n))
    old = history.read(runner, earlier, bodies=False)
    both = new.union(old.map(partial(_spread_keys, np.packbits(sieve), n)))
    return min(both.shuffle(n).map(_common_keys).run(), default=None)


def _spread_keys(sieve: np.ndarray | None, n: int, parcels: Iterator[Parcel]) -> Iterator[Parcel]:
    marked = None if sieve is None else np.unpackbits(sieve).view(np.bool_)
    for parcel in parcels:
        keys = parcel.head.keys
        keys = keys if marked is None else keys.filter(marked[_cells(keys)])
        for part, members in spread(hashes(keys), n):
            yield Parcel(part, Keys(keys.take(members), new=sieve is None))


def _common_keys(parcels: Iterator[Parcel]) -> Iterator[Parcel]:
    for _, pieces in by_part(parcels):
        old, new = (
            pa.chunked_array([piece.keys for piece in pieces if piece.new == side], pa.string())
            for side in (False, True)
        )
        common = new.filter(pc.is_in(new, old.combine_chunks()))
        if len(common):
            yield note(pc.min(common).as_py())


def regroup(runner: Runner, settings: MiningSettings, parts: Sequence[Part]) -> Part | None:
    """These parts as one, in which a key has one transaction, dated by its earliest row."""
    n = partitions_for(runner, settings.partitions, 8 * sum(part.items for part in parts))
    rows = history.read(runner, parts).map(history.to_batches).map(partial(_spread_rows, n))
    grouped = rows.shuffle(n).map(_group).map(partial(history.to_blocks, settings, None))
    return history.write(runner, grouped).part


def _spread_rows(n: int, parcels: Iterator[Parcel]) -> Iterator[Parcel]:
    for parcel in parcels:
        for part, members in spread(hashes(parcel.body["key"]), n):
            yield Parcel(part, Table(parcel.body.take(members).to_struct_array()))


def _group(parcels: Iterator[Parcel]) -> Iterator[Parcel]:
    for _, pieces in by_part(parcels):
        rows = pa.RecordBatch.from_struct_array(pa.concat_arrays([piece.rows for piece in pieces]))
        keys = rows["key"].dictionary_encode().indices.to_numpy()
        order = np.argsort(keys, kind="stable")
        rows, firsts = rows.take(order), np.flatnonzero(np.diff(keys[order], prepend=-1))
        items = rows["items"]
        bounds = items.offsets.take(np.append(firsts, len(rows)))
        grouped = {"items": pa.ListArray.from_arrays(bounds, items.values)}
        grouped["key"] = rows["key"].take(firsts)
        for name in "pane", "window":
            grouped[name] = np.minimum.reduceat(rows[name].to_numpy(), firsts)
        for batch in pa.table(grouped).to_batches(max_chunksize=20_000):
            yield Parcel(0, batch)
