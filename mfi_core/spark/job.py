"""Windows and snapshots, each as one commit. The stream feeds this; it starts no Spark itself."""

import re
from collections.abc import Callable
from time import perf_counter
from typing import TYPE_CHECKING, Any, TypeVar

from mfi_core.engine.snapshot import search
from mfi_core.engine.window import advance, refresh, store_window
from mfi_core.errors import DamagedState, TooManyItemsets
from mfi_core.settings import Settings
from mfi_core.spark.progress import Progress, counted
from mfi_core.store import layout
from mfi_core.store.journal import damaged
from mfi_core.store.manifest import FileRecord, SnapshotRecord, WindowRecord
from mfi_core.store.state import State
from mfi_core.store.writer import Store

if TYPE_CHECKING:
    from mfi_core.spark.inputs import InputWindow
    from mfi_core.spark.runner import SparkRunner

T = TypeVar("T")

# How the JVM reports a file that is not what was written, before our own checksums see it.
_CORRUPT = re.compile(
    r"ChecksumException|ParquetDecodingException|not a Parquet file|can not read class"
    r"|FAILED_TO_UNCOMPRESS|PARSING_ERROR|CRC checksum verification failed"
)
_MENDED = "the forest is damaged, and is rebuilt from the history"


class Job:
    """Takes windows into a store, and pays the snapshots that they owe."""

    def __init__(
        self, runner: "SparkRunner", store: Store, settings: Settings, progress: Progress
    ) -> None:
        self._runner = runner
        self._store = store
        self._settings = settings
        self._progress = progress
        self._too_many: TooManyItemsets | None = None  # why the latest window has no snapshot

    def resume(self) -> None:
        """Take the snapshot that a killed run was about to take, before any new window."""
        if self._store.committed.state.summary and not self._store.manifest.state.summary:
            self._progress.notice(_MENDED)
        if self._store.committed.owed and (snapshot := self._snapshot_if_due()):
            self._progress.done(None, snapshot)

    def take(self, window: "InputWindow", **position: Any) -> None:
        """Commit one basic window, along with the stream's `position` after it."""
        runner, store, settings, files = (
            self._runner,
            self._store,
            self._settings,
            self._store.files,
        )
        self._refresh()
        began = perf_counter()
        rows = runner.transactions(window.transactions(store.manifest.carry, files))
        stored = store_window(runner, settings, store.manifest.state, rows)
        staged = self._set_aside(window) if stored.bad_rows else {}
        outcome = window.finish(files, stored.transactions)
        reading = perf_counter() - began
        notices, record = list(outcome.notices), None
        if stored.transactions:
            step = self._mending(lambda state: advance(runner, settings, state, stored))
            record = WindowRecord(
                number=step.state.windows,
                transactions=stored.transactions,
                bad_rows=stored.bad_rows,
                expired=step.expired,
                forest_size=step.state.summary.size if step.state.summary else 0,
                rebuilt=step.rebuilt,
                steps={k: round(v, 3) for k, v in {"read": reading, **step.seconds}.items()},
            )
            windows = store.manifest.windows.extended(files, [record])
            store.amend(state=step.state, windows=windows, owed=True)
            notices += step.notices
            self._too_many = None
        read = (FileRecord(**file._asdict()) for file in window.files)
        store.commit(
            staged,
            files=store.manifest.files.extended(files, read),
            carry=outcome.carry,
            bad_rows=store.manifest.bad_rows + stored.bad_rows,
            **position,
        )
        for name in staged:
            notices.append(
                f"{counted(stored.bad_rows, 'bad row')} skipped: {files.location}/{name}"
            )
        for notice in notices:
            self._progress.notice(notice)
        if record:
            self._progress.done(record, self._snapshot_if_due())
        store.sweep()

    def finish(self) -> None:
        """Pay the snapshot that is owed, and commit whatever else has changed."""
        store = self._store
        if self._too_many:
            raise self._too_many
        if store.manifest.owed:
            self._progress.done(None, self._snapshot())
        elif store.manifest != store.committed:
            self._refresh()
            store.commit()
        else:
            return
        store.sweep()

    def _set_aside(self, window: "InputWindow") -> dict[str, str]:
        """Stage the window's bad rows, or refuse the window."""
        if self._settings.bad_rows == "fail":
            raise window.refusal()
        private = layout.piece_name("bad-rows")
        window.bad_rows().write.json(self._store.files.url(private))
        return {layout.bad_rows_name(): private}

    def _snapshot_if_due(self) -> SnapshotRecord | None:
        window = self._store.manifest.state.windows
        if window % self._settings.snapshot_every:
            return None
        try:
            return self._snapshot()
        except TooManyItemsets as error:
            self._too_many = error
            self._progress.notice(
                f"window {window} is committed, but its snapshot is skipped: it would hold more "
                f"than --max-itemsets {self._settings.max_itemsets:,}"
            )
            return None

    def _snapshot(self) -> SnapshotRecord:
        store, settings = self._store, self._settings
        began = perf_counter()
        self._refresh()
        number = store.manifest.snapshot.number + 1 if store.manifest.snapshot else 1

        def write(state: State) -> tuple[str, SnapshotRecord]:
            answer, private = search(self._runner, settings, state), layout.piece_name("snapshot")
            return private, SnapshotRecord(
                number=number,
                window=state.windows,
                transactions=answer.transactions,
                min_support=settings.min_support,
                min_count=answer.min_count,
                kind=settings.kind,
                itemsets=self._runner.write_itemsets(answer, private),
                exact=answer.exact,
                seconds=round(perf_counter() - began, 3),
            )

        private, record = self._mending(write)
        snapshots = store.manifest.snapshots.extended(store.files, [record])
        store.commit({layout.snapshot_name(number): private}, snapshots=snapshots, owed=False)
        return record

    def _refresh(self) -> None:
        """Make the state fit the settings. It costs nothing when it does."""
        step = self._mending(lambda state: refresh(self._runner, self._settings, state))
        self._store.amend(state=step.state)
        for notice in step.notices:
            self._progress.notice(notice)

    def _mending(self, step: Callable[[State], T]) -> T:
        """Run a step on the state. If it meets damage, try once more on a rebuilt forest."""
        store = self._store
        try:
            return self._reading_state(step)
        except DamagedState:
            if self._settings.algorithm != "exact" or store.manifest.state.summary is None:
                raise
        store.drop_summary()
        self._refresh()
        result = self._reading_state(step)
        self._progress.notice(_MENDED)
        return result

    def _reading_state(self, step: Callable[[State], T]) -> T:
        try:
            return step(self._store.manifest.state)
        except Exception as error:
            if not _CORRUPT.search(str(error)):
                raise
            piece = re.search(rf"{layout.DATA}/[\w-]+", str(error))
            raise damaged(self._store.files, piece[0] if piece else layout.DATA) from error
