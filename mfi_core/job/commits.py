"""Windows and snapshots, each as one commit."""

from collections.abc import Callable, Sequence
from functools import partial
from time import perf_counter
from typing import Any, NamedTuple

from mfi_core.algorithms.base import Query
from mfi_core.algorithms.steps import advance, search, store_window
from mfi_core.errors import DamagedState, TooManyItemsets
from mfi_core.flow.runner import Aside, Flow, only
from mfi_core.flow.saved import piece_name
from mfi_core.flow.stored import StoringRunner
from mfi_core.history.blocks import Stored
from mfi_core.inputs import outcome
from mfi_core.inputs.advice import listed
from mfi_core.inputs.file_windows import FileWindow
from mfi_core.inputs.preparing import Preparer
from mfi_core.inputs.transactions import Shaping
from mfi_core.job import corrections, upgrade
from mfi_core.job.progress import Progress, counted
from mfi_core.settings import Settings
from mfi_core.store import layout
from mfi_core.store.manifest import SnapshotRecord, WindowRecord
from mfi_core.store.state import State
from mfi_core.store.writer import Store

_MENDED = "the summary is damaged, and is rebuilt from the history"


class Window(NamedTuple):
    """A basic window: a flow of tables that hold roughly so many items."""

    tables: Flow
    items: int
    files: FileWindow | None = None


class Job:
    """Takes windows into a store, and pays the snapshots that they owe.

    `deliver` copies the published snapshots elsewhere. It is called at the start and after each
    snapshot, so it has seen every one before the next can remove it.
    """

    def __init__(
        self,
        runner: StoringRunner,
        store: Store,
        settings: Settings,
        progress: Progress,
        deliver: Callable[[], None] = lambda: None,
    ) -> None:
        self.runner, self.store = runner, store
        self._settings = settings.model_copy(update={"pane": store.settings.pane})
        self._progress, self._deliver = progress, deliver
        self._too_many: TooManyItemsets | None = None  # why the latest window has no snapshot

    def resume(self) -> None:
        """Finish what a killed run left undone, its snapshot included, before any new window."""
        store = self.store
        store.begin()
        self._deliver()
        upgrade.convert(self.runner, store)
        if store.committed.state.summary and not store.manifest.state.summary:
            self._progress.notice(_MENDED)
        if store.committed.owed and (snapshot := self._snapshot_if_due()):
            self._progress.done(None, snapshot)

    def take(
        self,
        window: Window,
        preparer: Preparer,
        position: Callable[[Sequence[Any]], dict[str, Any]],
    ) -> None:
        """Commit one window. `position` says how far the input is then read, given the results."""
        runner, store, settings = self.runner, self.store, self._settings
        self._refresh()
        began, before = perf_counter(), store.manifest
        shaping = Shaping(settings, preparer, before.state.windows + 1)
        rows = shaping.transactions(runner, window.tables, window.items, before.input_state)
        stored = store_window(runner, settings, rows)
        if window.files:
            window.files.confirm()
        above = window.files.rows_above(stored.results) if window.files else {}
        outcome.check(stored.results, settings, before.input_state, above)
        input_state, notices = outcome.advanced(stored.results, settings, before.input_state)
        bad_rows, staged = outcome.bad_row_count(stored.results), {}
        if bad_rows:
            staged[layout.bad_rows_name()] = private = piece_name("bad-rows")
            aside = runner.load([only(Aside, stored.results)[0].saved])
            numbered = aside.map(partial(outcome.numbered_bad_rows, above))
            runner.export(numbered, outcome.BAD_ROW, private, "json")
            notices += [
                f"{counted(bad_rows, 'bad row')} skipped: {store.files.location}/{n}"
                for n in staged
            ]
        notices = notices or self._why_empty(stored, window.files)
        reading = perf_counter() - began

        took_back = window.files and self._take_back(window.files)
        record = self._advance(stored, bad_rows, reading, notices) if stored.transactions else None
        if took_back:
            corrections.check_span(settings, before.state, store.manifest.state)
        changes = position(stored.results)
        store.commit(
            staged, input_state=input_state, bad_rows=before.bad_rows + bad_rows, **changes
        )
        for notice in notices:
            self._progress.notice(notice)
        if record or took_back:
            self._too_many = None
            self._progress.done(record, self._snapshot_if_due() if record else self._snapshot())
        store.sweep()

    def finish(self) -> None:
        """Pay the snapshot that is owed, and commit whatever else has changed."""
        store = self.store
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

    def _why_empty(self, stored: Stored, files: FileWindow | None) -> list[str]:
        settings = self._settings
        if stored.part and not stored.part.items:
            cause = (
                "--column gives null, or the cells are empty"
                if settings.column
                else "the cells are empty"
            )
            cause += " or left out by --exclude-item" if settings.exclude_item else ""
            return [f"no transaction of this window has an item: {cause}; see `mfi preview`"]
        if stored.part or (files and any(change.known for change in files.changes)):
            return []
        if settings.where:
            return [f"--where matched no row of this window: {settings.where}"]
        paths = [change.file.path for change in files.changes] if files else []
        return [f"{listed(paths)} read, and gave no transaction"] if paths else []

    def _take_back(self, files: FileWindow) -> bool:
        replaced = [change.replaces.number for change in files.changes if change.replaces]
        state, removed = corrections.without_files(
            self.runner,
            self._settings,
            self.store.manifest.state,
            replaced,
            files.origins_taken_back,
        )
        if removed:
            self.store.amend(state=state, owed=True)
        return bool(removed)

    def _advance(
        self, stored: Stored, bad_rows: int, reading: float, notices: list[str]
    ) -> WindowRecord:
        store, began = self.store, perf_counter()
        step, key = self._mending(lambda state: advance(self.runner, self._settings, state, stored))
        record = WindowRecord(
            number=step.state.windows,
            transactions=stored.transactions,
            bad_rows=bad_rows,
            expired=step.expired,
            forest_size=step.state.summary.size if step.state.summary else 0,
            rebuilt=step.rebuilt,
            steps={"read": round(reading, 3), "fold": round(perf_counter() - began, 3)},
        )
        if key is not None:
            notices.append(f"transaction {key!r} returned, and is regrouped with its earlier rows")
        if step.expired:
            notices.append(
                f"{counted(step.expired, 'transaction')} older than the span, and dropped"
            )
        windows = store.manifest.windows.extended(store.files, [record])
        expired = store.manifest.expired + step.expired
        store.amend(state=step.state, windows=windows, expired=expired, owed=True)
        return record

    def _snapshot_if_due(self) -> SnapshotRecord | None:
        window = self.store.manifest.state.windows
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
        store, settings = self.store, self._settings
        began = perf_counter()
        self._refresh()
        number = store.manifest.snapshot.number + 1 if store.manifest.snapshot else 1

        def write(state: State) -> tuple[str, SnapshotRecord, bool]:
            answer, private = search(self.runner, state, Query(settings)), piece_name("snapshot")
            size = self.runner.export(answer.batches(), answer.schema, private, "parquet")
            record = SnapshotRecord(
                number=number,
                window=state.windows,
                transactions=answer.transactions,
                min_support=settings.min_support,
                min_count=answer.min_count,
                kind=settings.kind,
                itemsets=answer.checked(size),
                exact=answer.exact,
                seconds=round(perf_counter() - began, 3),
            )
            return private, record, answer.reads_history and state.windows > 1

        with self._progress.searching():
            private, record, reread = self._mending(write)
        state = store.manifest.state
        store.commit(
            {layout.snapshot_name(number): private},
            snapshots=store.manifest.snapshots.extended(store.files, [record]),
            state=state.model_copy(update={"rebuilds": state.rebuilds + reread}),
            owed=False,
        )
        self._deliver()
        return record

    def _refresh(self) -> None:
        """Make the state fit the settings. It costs nothing when it does."""
        step, _ = self._mending(lambda state: advance(self.runner, self._settings, state, None))
        self.store.amend(state=step.state)

    def _mending[T](self, step: Callable[[State], T]) -> T:
        """Run a step on the state. If it meets damage, try once more on a rebuilt summary."""
        store = self.store
        try:
            return step(store.manifest.state)
        except DamagedState:
            if not self._settings.keeps_history or store.manifest.state.summary is None:
                raise
        store.drop_summary()
        self._refresh()
        result = step(store.manifest.state)
        self._progress.notice(_MENDED)
        return result
