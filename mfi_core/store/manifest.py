"""The manifest: one small file, written last, that says what OUTPUT holds."""

import json
import re
import zlib
from datetime import UTC, datetime
from typing import Any

from pydantic import Field

from mfi_core.errors import MfiError
from mfi_core.settings.mining import Kind, MiningSettings, Share
from mfi_core.store.carry import Carry
from mfi_core.store.files import Files
from mfi_core.store.journal import Journal, damaged
from mfi_core.store.layout import MANIFESTS, manifest_name
from mfi_core.store.state import Record, Saved, State

FORMAT_VERSION = 1


def now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)


class FileRecord(Record):
    """An `InputFile` that was read."""

    path: str
    bytes: int
    modified: int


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
    query: str | None = None  # the id of the Spark checkpoint that feeds this state
    batches: int = 0  # micro-batches taken whole; `files` tells how far the next one has got
    state: State = State()
    carry: Carry | None = None
    bad_rows: int = 0
    owed: bool = False  # the latest snapshot is for another window or other settings
    first_kept: int = 1  # snapshots below this number were removed
    staged: dict[str, str] = Field(default={})  # public name -> the folder that moves there
    files: Journal[FileRecord] = Journal[FileRecord]()
    windows: Journal[WindowRecord] = Journal[WindowRecord]()
    snapshots: Journal[SnapshotRecord] = Journal[SnapshotRecord]()

    @property
    def snapshot(self) -> SnapshotRecord | None:
        """The latest snapshot."""
        return self.snapshots.tail[-1] if self.snapshots.tail else None

    def saved(self) -> list[Saved]:
        """Every stored piece that this manifest refers to."""
        journals = (self.files, self.windows, self.snapshots)
        carried = [self.carry.saved] if self.carry and self.carry.saved else []
        return self.state.saved() + carried + [s for each in journals for s in each.segments]


def manifest_numbers(files: Files) -> list[int]:
    """The numbers of the stored manifests, in order."""
    names = (re.fullmatch(r"([0-9]+)\.json", entry.name) for entry in files.list(MANIFESTS))
    return sorted(int(name[1]) for name in names if name)


def write_manifest(files: Files, manifest: Manifest) -> None:
    """The commit itself. Raises `FileExistsError` if the number is taken."""
    body = manifest.model_dump(mode="json")
    stored = {"format_version": FORMAT_VERSION, "checksum": _checksum(body), **body}
    files.create(manifest_name(manifest.number), json.dumps(stored).encode())


def read_manifest(files: Files, number: int) -> Manifest:
    """Raises `FileNotFoundError` if a running job has removed it meanwhile."""
    name = manifest_name(number)
    try:
        body = json.loads(files.read(name))
        version = int(body.pop("format_version"))
        if version <= FORMAT_VERSION:
            if body.pop("checksum") != _checksum(body):
                raise ValueError("wrong checksum")
            return Manifest.model_validate(body)
    except (ValueError, KeyError, TypeError, AttributeError):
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
