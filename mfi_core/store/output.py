"""An OUTPUT as one manifest shows it. Reading takes no lock, so it is safe beside a job."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from mfi_core.errors import DamagedState, MfiError
from mfi_core.flow.saved import Files, size
from mfi_core.store.layout import BAD_ROWS, STATE
from mfi_core.store.manifest import Manifest, SnapshotRecord, WindowRecord, newest_manifest

type Location = str | os.PathLike[str] | Output

_ATTEMPTS = 20


@dataclass(frozen=True)
class Output:
    """A folder, and the manifest that was its newest when it was opened."""

    files: Files
    manifest: Manifest

    @staticmethod
    def newest(files: Files) -> Output:
        if manifest := newest_manifest(files):
            return Output(files, manifest)
        raise MfiError(f"{files.location} holds no results; give the OUTPUT of an `mfi run`")

    def retrying[T](self, read: Callable[[Output], T]) -> T:
        """`read(self)`; again on the newest manifest if a running job removed what it needed."""
        output = self
        for _ in range(_ATTEMPTS):
            try:
                return read(output)
            except DamagedState, FileNotFoundError:
                earlier, output = output, Output.newest(self.files)
                if output.manifest.number == earlier.manifest.number:
                    raise
        raise MfiError(
            f"the job that writes {self.files.location} replaces its state faster than this "
            "command reads it; ask again when the job has caught up"
        )

    def snapshots(self) -> list[SnapshotRecord]:
        """Every snapshot that was taken, oldest first, whether or not it is `kept`."""
        return self.retrying(lambda output: list(output.manifest.snapshots.records(self.files)))

    def windows(self) -> list[WindowRecord]:
        return self.retrying(lambda output: list(output.manifest.windows.records(self.files)))

    def kept(self, snapshot: SnapshotRecord) -> bool:
        return snapshot.number >= self.manifest.first_kept

    def snapshot(self, number: int | None = None) -> SnapshotRecord:
        """The record of a snapshot that is still kept; by default the latest."""
        latest, first = self.manifest.snapshot, self.manifest.first_kept
        if latest is None:
            cure = "run the job again" if self.manifest.owed else "the job has read no transaction"
            raise MfiError(f"{self.files.location} has no snapshot yet; {cure}")
        if number is None or number == latest.number:
            return latest
        if not first <= number <= latest.number:
            cause = "was removed by --keep-snapshots" if 0 < number < first else "does not exist"
            raise MfiError(f"snapshot {number} {cause}; choose from {first} to {latest.number}")
        return self.snapshots()[number - 1]

    def status(self) -> dict[str, Any]:
        manifest, state, latest = self.manifest, self.manifest.state, self.manifest.snapshot
        return {
            "transactions": state.transactions,
            "windows": state.windows,
            "snapshot": latest and latest.number,
            "min_count": latest and latest.min_count,
            "itemsets": latest and latest.itemsets,
            "exact": latest and latest.exact,
            "rebuilds": state.rebuilds,
            "state_bytes": sum(size(self.files, name, hidden=True) for name in (STATE, BAD_ROWS)),
            "bad_rows": manifest.bad_rows,
            "late_rows": manifest.input_state.late_rows,
            "expired": manifest.expired,
            "open_session_rows": manifest.input_state.open_session_rows,
            "unfinished_lines": manifest.unfinished_lines,
            "unmatched_rows": manifest.input_state.unmatched_rows,
            "lost_records": manifest.lost_records,
            "algorithm": manifest.mining.algorithm,
            "kind": manifest.mining.kind,
            "snapshot_owed": manifest.owed,
            "updated": manifest.time,
        }
