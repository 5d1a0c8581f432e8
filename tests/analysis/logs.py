"""Seeded logs of many shapes and sizes: quiet, or with a fault in the last hour."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from mfi_core import StreamMiner
from tests.analysis.streams import NEW_YEAR

HOUR = 3600
FAULTS = ["cause", "meeting"]


class Log(NamedTuple):
    table: pa.Table
    culprit: list[str]


def log(seed, fault=None, hours=25):
    """A fault is in 2% of the last hour's rows. Two values are the `cause` of status 500 there, or
    have a `meeting`, which was rare before.

    The traffic follows the time of day. A host is in one rack, and the level follows the status.
    """
    rng = np.random.default_rng(seed)
    busy = 1 + rng.choice([0, 0.6]) * np.sin((np.arange(hours) - hours + 1) * 2 * np.pi / 24)
    sizes = (rng.choice([1000, 2000, 5000]) * busy).astype(int)
    hour = np.repeat(np.arange(hours), sizes)

    def skewed(values):
        weights = np.arange(1, values + 1) ** -rng.uniform(0, 1.2)
        return rng.choice(values, len(hour), p=weights / weights.sum())

    fields = {f"f{n}": skewed(rng.choice([3, 5, 8, 20])) for n in range(rng.integers(2, 6))}
    fields |= {"host": skewed(rng.choice([6, 42])), "user": skewed(rng.choice([1, 300, 20_000]))}
    errors = rng.choice([0, 0.0005, 0.005, 0.02])
    fields["status"] = rng.choice([200, 404, 500], len(hour), p=[0.95 - errors, 0.05, errors])
    # The two values are ones that meet in few rows, since a cause that strikes always has 2%.
    pair = {
        name: np.bincount(fields[name]).argmin() for name in ("f0", str(rng.choice(["f1", "host"])))
    }
    culprit = pair | ({"status": 500} if fault == "cause" else {})
    if fault == "meeting":
        (first, value), (second, other) = pair.items()
        met = (fields[first] == value) & (fields[second] == other) & (rng.random(len(hour)) < 0.9)
        fields[second][met] = np.bincount(fields[second]).argmax()
    if fault:
        struck = rng.choice(np.flatnonzero(hour == hours - 1), sizes[-1] // 50, replace=False)
        for name, value in culprit.items():
            fields[name][struck] = value
    fields["rack"] = fields["host"] // 3
    if rng.random() < 0.5:
        fields["level"] = np.where(fields["status"] == 404, "WARN", "INFO")
    times = NEW_YEAR + hour * HOUR + rng.integers(HOUR, size=len(hour))
    table = pa.table(fields | {"ts": pa.array(times, pa.timestamp("s"))}).sort_by("ts")
    return Log(table, sorted(f"{name}={value}" for name, value in culprit.items()))


def mined(table, **options):
    miner = StreamMiner(**{"min_support": 0.2, "pane": "1m", "threads": 1} | options)
    miner.update(table, fields=[name for name in table.column_names if name != "ts"], time="ts")
    return miner
