"""Every algorithm and sliding, through each interface, on a tiny stream and a large one."""

import subprocess
from time import perf_counter

import pyarrow as pa
import pyarrow.parquet as pq

import mfi_core.spark
from mfi_core import StreamMiner, mine, read_snapshot
from mfi_core.spark.session import session
from mfi_core.synthetic import generate
from tests.benchmarks.on_spark import folder_of
from tests.benchmarks.timing import heading, row, timed
from tests.jobs import MFI, flags
from tests.oracle import as_dict

MODES = {
    "exact": {},
    "the last 4 windows": {"last_windows": 4},
    "dsm-mfi": {"algorithm": "dsm-mfi"},
    "suffixminer": {"algorithm": "suffixminer"},
}
# Of a shape and a seed that no other benchmark has.
STREAMS = {"3 windows of 200": (600, 200, 0.05), "10 of 200,000": (2_000_000, 200_000, 0.002)}


def _in_python(windows, settings):
    miner = StreamMiner(**settings)
    for window in windows:
        miner.update(window)
        snapshot = miner.snapshot()
    return snapshot


def _by_command(folder, name, settings):
    options = *flags(settings), "--items=items", "--files-per-window=1"
    command = [*MFI, "run", folder / "in", folder / f"run {name}", *options]
    subprocess.run(command, check=True, capture_output=True)
    return read_snapshot(folder / f"run {name}")


def _on_spark(folder, name, settings):
    reader = session().readStream.schema("items array<long>").option("maxFilesPerTrigger", 1)
    stream, output = reader.parquet(str(folder / "in")), folder / f"start {name}"
    mfi_core.spark.start(stream, output, items="items", follow=False, **settings).awaitTermination()
    return read_snapshot(output)


def each_interface(_patience):
    """A time is that of all windows, each with its snapshot."""
    heading("stream", "mode", "`StreamMiner`", "`mfi run`", "`spark.start`", "one `mine`")
    for stream, (size, rows, support) in STREAMS.items():
        windows = list(generate(f"T8.I3.D{size}", n_items=3000, seed=11, window=rows))
        once = timed(lambda w=windows, s=support: mine(pa.chunked_array(w), s), 3)
        with folder_of([]) as folder:
            for number, window in enumerate(windows):
                table = pa.table({"items": window.cast(pa.list_(pa.int64()))})
                pq.write_table(table, folder / "in" / f"{number}.parquet")
            for name, mode in MODES.items():
                settings, seconds, answers = {"min_support": support, **mode}, [], []
                if size == 600:  # load the kernels, and warm the JVM
                    _in_python(windows, settings)
                    _on_spark(folder, f"warm {name}", settings)
                for way, *given in (
                    (_in_python, windows),
                    (_by_command, folder, name),
                    (_on_spark, folder, name),
                ):
                    began = perf_counter()
                    answer = way(*given, settings)
                    seconds.append(f"{perf_counter() - began:.2g}")
                    answers.append(as_dict(answer))
                assert answers[0] == answers[1] == answers[2]
                row(stream, name, *seconds, f"{once.seconds:.2g}")
