"""`mfi run` with an answer that is larger than the memory that it may take."""

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
from scipy.sparse import csr_array

from mfi_core.analysis.snapshots import open_output
from mfi_core.synthetic import generate
from tests.benchmarks.on_spark import folder_of
from tests.benchmarks.timing import heading, row
from tests.benchmarks.whole_job import measure

SUPPORTS = "0.35%", "0.16%"


def into_parquet(_patience):
    """No rival finishes the larger answer, so a sample of each is checked against the rows."""
    heading("T30.I20.D1000K at", "maximal sets", "s", "µs for each set", "GB in all")
    with folder_of(generate("T30.I20.D1000K")) as folder:
        for support in SUPPORTS:
            output = folder / support.strip("%")
            options = f"--min-support={support}", "--max-itemsets=200000000"
            run = measure(["-m", "mfi_core", "run", folder / "in", output, *options])
            sets = open_output(str(output)).snapshot(1).itemsets
            written = ds.dataset(output / "snapshots")
            assert written.count_rows() == sets
            _check(written.take(list(range(0, sets, sets // 100))), float(support.strip("%")))
            each = f"{run.seconds / sets * 1e6:.2f}"
            row(support, f"{sets:,}", f"{run.seconds:.1f}", each, f"{run.peak / 1e9:.2f}")


def _check(sample, percent):
    """Each set has its count, and no item extends it."""
    baskets = pa.concat_arrays(list(generate("T30.I20.D1000K")))
    holds = csr_array((np.ones(len(baskets.values), np.int8), baskets.values, baskets.offsets))
    columns, least = holds.tocsc(), round(percent * len(baskets) / 100)
    for items, count in zip(sample["items"].to_pylist(), sample["count"].to_pylist(), strict=True):
        rows = np.flatnonzero(columns[:, list(map(int, items))].sum(axis=1) == len(items))
        assert len(rows) == count >= least
        assert np.count_nonzero(holds[rows].sum(axis=0) >= least) == len(items)
