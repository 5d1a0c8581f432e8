"""Spark's checkpoint, as far as the job must know it to take each micro-batch once."""

import json
import re

from mfi_core.errors import MfiError
from mfi_core.store.files import Files
from mfi_core.store.layout import CHECKPOINT
from mfi_core.store.manifest import Manifest

_FILE_LOG = "sources/0"


class Checkpoint:
    """Spark logs a batch in `offsets` before it runs, and in `commits` after."""

    def __init__(self, files: Files) -> None:
        self._files = files

    def query(self) -> str:
        return str(json.loads(self._files.read(f"{CHECKPOINT}/metadata"))["id"])

    def committed(self) -> int:
        """How many batches Spark will never offer again."""
        return self._length("commits")

    def check(self, manifest: Manifest) -> None:
        """Refuse a checkpoint with which Spark would skip input, or offer it twice."""
        try:
            fault = self._fault(manifest)
        except FileNotFoundError:
            fault = "is lost"
        except (ValueError, KeyError, IndexError, TypeError):
            fault = "is corrupt"
        if fault:
            cure = "run once with --new-checkpoint" if manifest.files.tail else "use a new OUTPUT"
            raise MfiError(
                f"the checkpoint {self._files.location}/{CHECKPOINT} {fault}; "
                f"restore all of OUTPUT from one backup, or {cure}"
            )

    def rewind(self, batches: int) -> None:
        """Forget the files planned beyond `batches`, so that the next run looks at them anew.

        Spark would otherwise hold a refused file to be read, even if it is taken away and mended.
        """
        if self.committed() == batches:
            self._cut("offsets", batches)
            self._cut(_FILE_LOG, self._file_entries(batches))

    def delete(self) -> None:
        self._files.delete(CHECKPOINT)

    def _fault(self, manifest: Manifest) -> str | None:
        if self.query() != manifest.query:
            return "belongs to another job"
        committed, planned = self.committed(), self._length("offsets")
        if planned < manifest.batches or self._length(_FILE_LOG) < self._file_entries(planned):
            return "is older than the state"
        if committed > manifest.batches:
            return "is newer than the state"
        if planned > committed + 1:
            return "is incomplete"
        return None

    def _file_entries(self, batches: int) -> int:
        """The length of the file source's own log after `batches`; 0 for any other source."""
        if not batches:
            return 0
        line = self._files.read(f"{CHECKPOINT}/offsets/{batches - 1}").splitlines()[2]
        offset = re.search(rb'\{"logOffset":([0-9]+)\}', line)
        return int(offset[1]) + 1 if offset else 0

    def _log(self, log: str) -> dict[str, int]:
        """The names in a log, and the number of each."""
        names = (entry.name for entry in self._files.list(f"{CHECKPOINT}/{log}"))
        stems = {name: name.removesuffix(".compact") for name in names}
        return {name: int(stem) for name, stem in stems.items() if stem.isdecimal()}

    def _length(self, log: str) -> int:
        return max(self._log(log).values(), default=-1) + 1

    def _cut(self, log: str, length: int) -> None:
        for name, number in sorted(self._log(log).items(), key=lambda entry: -entry[1]):
            if number >= length:
                self._files.delete(f"{CHECKPOINT}/{log}/{name}")
