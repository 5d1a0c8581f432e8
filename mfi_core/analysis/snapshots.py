"""Opening an OUTPUT, and reading a snapshot by its manifest: never half of one."""

import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.parquet as pq

from mfi_core.errors import DamagedState
from mfi_core.flow.saved import Files, visible
from mfi_core.machine import cores
from mfi_core.store.files import LocalFiles, local_path
from mfi_core.store.layout import snapshot_name
from mfi_core.store.output import Location, Output


def open_output(location: Location, conf: Mapping[str, str] | None = None) -> Output:
    """A URL is reached through the active Spark session, or a new one with `conf`."""
    if isinstance(location, Output):
        return location
    if path := local_path(location):
        return Output.newest(LocalFiles(path, os.fspath(location)))
    from mfi_core.spark.hadoop import open_files
    from mfi_core.spark.session import session

    return Output.newest(open_files(session(conf=conf), os.fspath(location)))


def read_snapshot(
    output: Location, snapshot: int | None = None, columns: Sequence[str] | None = None
) -> pa.Table:
    """A snapshot's `items`, `size`, `count`, `max_error` and `support`; by default the latest.

    `output` is the OUTPUT of a job. Only one on another file system needs Spark.
    """
    return open_output(output).retrying(lambda newest: _read(newest, snapshot, columns))


def _read(output: Output, number: int | None, columns: Sequence[str] | None) -> pa.Table:
    files, record = output.files, output.snapshot(number)
    public = snapshot_name(record.number)
    # Files only ever move from the staged folder to the public one, so look in that order.
    folders = [name for name in (output.manifest.staged.get(public), public) if name]
    names = {entry.name for name in folders for entry in files.list(name) if visible(entry.name)}
    try:
        with ThreadPoolExecutor(cores()) as pool:
            parts = list(pool.map(lambda n: _part(files, folders, n).read(columns), sorted(names)))
    except OSError, pa.ArrowException:
        parts = []
    if not parts or sum(part.num_rows for part in parts) != record.itemsets:
        raise DamagedState(
            f"{files.location}/{public} is missing or corrupt; restore it from a backup, or get "
            "the latest itemsets from `mfi query`"
        )
    return pa.concat_tables(parts).replace_schema_metadata()


def _part(files: Files, folders: list[str], name: str) -> pq.ParquetFile:
    try:
        return pq.ParquetFile(pa.BufferReader(files.read(f"{folders[0]}/{name}")))
    except FileNotFoundError:
        return pq.ParquetFile(pa.BufferReader(files.read(f"{folders[-1]}/{name}")))
