"""The manifest: one small file, written last, that says what OUTPUT holds."""

import json
import re
import zlib
from datetime import UTC, datetime
from typing import Any

from pydantic import Field

from mfi_core.errors import MfiError
from mfi_core.flow.saved import Files, Record, Saved
from mfi_core.settings.mining import Kind, MiningSettings, Share
from mfi_core.store.journal import Journal, damaged
from mfi_core.store.layout import MANIFESTS, manifest_name
from mfi_core.store.ledger import FileRecord
from mfi_core.store.migration import from_format_1
from mfi_core.store.state import InputState, State

FORMAT_VERSION = 2


def now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)


class WindowRecord(Record):
    """The figures of one basic window."""

    number: int
    time: datetime = Field(default_factory=now)
    transactions: int  # in this window
    bad_rows: int
    expired: int  # transactions dropped as older than the span
    forest_size: int  # nodes of the forest, or entries of the lattice
    rebuilt: bool
    steps: dict[str, float]  # seconds

    @property
    def seconds(self) -> float:
        return round(sum(self.steps.values()), 3)


class SnapshotRecord(Record):
    """The figures of one snapshot."""

    number: int
    time: datetime = Field(default_factory=now)
    window: int
    transactions: int  # N
    min_support: Share | None
    min_count: int
    kind: Kind
    itemsets: int
    exact: bool
    seconds: float  # to search and write it


class Manifest(Record):
    """Everything committed so far. All that it names is immutable."""

    number: int = 0
    time: datetime = Field(default_factory=now)
    mining: MiningSettings
    input: dict[str, Any]  # what a transaction is: `InputSettings.meaning()`
    query: str | None = None  # for Kafka, tables and DataFrames: the id of Spark's checkpoint
    batches: int = 0  # and how many of its micro-batches were taken
    topics: dict[str, str] = Field(default={})  # Kafka's id of each topic that was read
    state: State = State()
    input_state: InputState = InputState()
    bad_rows: int = 0
    expired: int = 0  # transactions that were older than the span when they came
    unfinished_lines: int = 0
    lost_records: int = 0  # that Kafka deleted before the job had read them
    forgotten_until: int = 0  # keys or periods were forgotten in the files up to this number
    owed: bool = False  # the latest snapshot is for another window or other settings
    first_kept: int = 1  # snapshots below this number were removed
    to_table: str | None = None  # the latest run's --to-table
    staged: dict[str, str] = Field(default={})  # public name -> the folder that moves there
    files: Journal[FileRecord] = Journal[FileRecord]()  # the ledger
    windows: Journal[WindowRecord] = Journal[WindowRecord]()
    snapshots: Journal[SnapshotRecord] = Journal[SnapshotRecord]()

    @property
    def snapshot(self) -> SnapshotRecord | None:
        """The latest snapshot."""
        return self.snapshots.tail[-1] if self.snapshots.tail else None

    def saved(self) -> list[Saved]:
        """Every stored piece that this manifest refers to."""
        journals = (self.files, self.windows, self.snapshots)
        sessions = [self.input_state.sessions] if self.input_state.sessions else []
        return self.state.saved() + sessions + [s for each in journals for s in each.segments]


def manifest_numbers(files: Files) -> list[int]:
    """The numbers of the stored manifests, in order."""
    names = (re.fullmatch(r"([0-9]+)\.json", entry.name) for entry in files.list(MANIFESTS))
    return sorted(int(name[1]) for name in names if name)


def write_manifest(files: Files, manifest: Manifest) -> bytes:
    """The commit itself. Returns what it wrote. Raises `FileExistsError` if the number is taken."""
    body = manifest.model_dump(mode="json")
    stored = {"format_version": FORMAT_VERSION, "checksum": _checksum(body), **body}
    files.create(manifest_name(manifest.number), data := json.dumps(stored).encode())
    return data


def read_manifest(files: Files, number: int) -> Manifest:
    """Raises `FileNotFoundError` if a running job has removed it meanwhile."""
    name = manifest_name(number)
    try:
        body = json.loads(files.read(name))
        version = int(body.pop("format_version"))
        if version <= FORMAT_VERSION:
            if body.pop("checksum") != _checksum(body):
                raise ValueError("wrong checksum")
            return Manifest.model_validate(from_format_1(body) if version == 1 else body)
    except ValueError, KeyError, TypeError, AttributeError:
        raise damaged(files, name) from None
    raise MfiError(
        f"{files.location} has format version {version}, and this spark-mfi reads up to "
        f"{FORMAT_VERSION}; upgrade spark-mfi"
    )


def newest_manifest(files: Files) -> Manifest | None:
    numbers = manifest_numbers(files)
    while numbers:
        try:
            return read_manifest(files, numbers[-1])
        except FileNotFoundError:
            missed, numbers = numbers, manifest_numbers(files)
            if numbers == missed:
                raise damaged(files, manifest_name(numbers[-1])) from None
    return None


def _checksum(body: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps(body, sort_keys=True).encode())
