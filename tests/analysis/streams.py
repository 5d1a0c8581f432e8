"""Small streams to ask questions of."""

from hypothesis import settings
from hypothesis import strategies as st

from mfi_core import StreamMiner

DAY = 86400
NEW_YEAR = 1735689600  # 2025-01-01

quickly = settings(max_examples=40, deadline=None, derandomize=True)
baskets = st.lists(st.lists(st.sampled_from("abcdef"), max_size=6), min_size=1, max_size=30)
supports = st.sampled_from([0.05, 0.2, 0.4])


def miner_of(*windows, **options):
    miner = StreamMiner(threads=1, **options)
    for window in windows:
        miner.update([list(basket) for basket in window])
    return miner


def daily(*days, **options):
    """A window for each day from 2025-01-01 on."""
    miner = StreamMiner(threads=1, **options)
    for number, day in enumerate(days):
        miner.update([list(basket) for basket in day], times=[NEW_YEAR + number * DAY] * len(day))
    return miner


def sets(table, column="items"):
    return ["".join(items) for items in table[column].to_pylist()]
