"""Hashing labels and keys, to spread them over partitions."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from mfi_core.jit import at, kernel, mix, signed


def hashes(texts: pa.Array) -> np.ndarray:
    """A uint32 for each string, the same in every process."""
    texts = texts.cast(pa.string())
    _, offsets, data = texts.buffers()
    bounds = np.frombuffer(offsets, np.int32, len(texts) + 1, 4 * texts.offset).copy()
    return _hashes(bounds, np.frombuffer(data or b"", np.uint8).copy())


@kernel
def _hashes(bounds: np.ndarray, data: np.ndarray) -> np.ndarray:
    result = np.empty(len(bounds) - 1, np.uint32)
    for row in range(len(result)):
        digest = signed(0)
        for k in range(bounds[row], bounds[row + 1]):
            digest = digest * 1_000_003 + data[at(k)]
        result[row] = mix(digest) >> at(32)
    return result


def spread(digests: np.ndarray, partitions: int) -> Iterator[tuple[int, np.ndarray]]:
    """For each partition that has some, the positions of the digests that fall to it."""
    parts = (digests % digests.dtype.type(partitions)).astype(np.min_scalar_type(partitions))
    groups = np.split(np.argsort(parts, kind="stable"), np.cumsum(np.bincount(parts))[:-1])
    return ((part, members) for part, members in enumerate(groups) if len(members))
