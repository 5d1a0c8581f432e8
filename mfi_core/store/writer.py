"""The one writer of an OUTPUT: commits, publishes and sweeps.

A commit is the creation of the next numbered manifest. What comes before it is private, and is
garbage after a crash; what comes after it is repeatable, and the next run finishes it.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Any

from mfi_core.errors import DamagedState, MfiError
from mfi_core.flow.saved import DATA, Files, piece_name, visible
from mfi_core.settings import MiningSettings, Settings
from mfi_core.store import guards, layout
from mfi_core.store.files import Locked
from mfi_core.store.manifest import Manifest, manifest_numbers, now, read_manifest, write_manifest

# A reader may still be using a superseded manifest. Its pieces stay this long, but for no more
# than so many windows, or a job that is catching up would fill the disk with forests.
GRACE = timedelta(minutes=10)
GRACE_WINDOWS = 2
_GRACE_COMMITS = 8  # not every commit is a window

_DONE = "_SUCCESS"
_WATCH_PAUSE = timedelta(seconds=30)

# Gives the stored meaning of a transaction as this version must spell it.
Upgrade = Callable[[dict[str, Any]], dict[str, Any]]


@contextmanager
def open_store(files: Files, settings: Settings, upgraded: Upgrade = dict) -> Iterator[Store]:
    """Lock OUTPUT and check it against `settings`. A first run that fails leaves no trace."""
    guards.check_ours(files)
    with files.lock(layout.LOCK):
        store = Store(files, settings, upgraded)
        try:
            yield store
        except BaseException as error:
            with suppress(OSError):
                store.abandon()
                if isinstance(error, Exception):
                    store.check()  # a job that has lost OUTPUT can fail in any way
            raise


class Store:
    """`manifest` is the newest manifest, with the changes that the next commit will carry."""

    def __init__(self, files: Files, settings: Settings, upgraded: Upgrade = dict) -> None:
        """Reads and checks, and writes nothing until `begin`."""
        self.files = files
        self._begun, self._watched = False, now()
        self._recent = _read_manifests(files)
        self.settings = settings = _with_pane(settings, self._recent)
        self._stored = files.read(layout.manifest_name(self._last)) if self._recent else b""
        mining = MiningSettings(**{n: getattr(settings, n) for n in MiningSettings.model_fields})
        self.manifest = Manifest(mining=mining, input=settings.meaning())
        self._anew = True  # whether the input is read from its start
        if self._recent:
            stored = self.committed.model_copy(update={"input": upgraded(self.committed.input)})
            if self._goes_on(stored):
                self._adopt(stored, mining)
        self.amend(to_table=settings.to_table)

    def _goes_on(self, stored: Manifest) -> bool:
        """While no transaction has been found, other settings read the input again."""
        try:
            guards.check_settings(stored, self.manifest.mining, self.manifest.input)
        except MfiError:
            if stored.state.windows or stored.input_state.sessions:
                raise
            return False
        return True

    def _adopt(self, stored: Manifest, mining: MiningSettings) -> None:
        self.manifest, self._anew = stored, False
        if not guards.check_pieces(self.files, stored):
            self.drop_summary()
        self.amend(mining=mining)
        if stored.state.windows and _question(mining) != _question(stored.mining):
            self.amend(owed=True)

    @property
    def committed(self) -> Manifest:
        return self._recent[-1]

    @property
    def _last(self) -> int:
        return self.committed.number if self._recent else -1

    @property
    def resuming(self) -> bool:
        """Whether an earlier run has taken input."""
        return self.manifest.number > 0

    @property
    def settled(self) -> bool:
        """Whether there is a snapshot, and only new input could give a run something to do."""
        manifest = self.manifest
        if self._anew or manifest != self.committed or manifest.owed or not manifest.snapshot:
            return False
        return not (any(map(self.files.list, manifest.staged.values())) or self._overdue())

    def begin(self) -> None:
        """Finish what a killed run left undone."""
        if self._begun:
            return
        if self._recent:
            if self.files.root is None:
                self._shut_out()
            self._publish()
            self._collect_garbage()
        if self.manifest.query is None:  # then no checkpoint knows anything that the manifest lacks
            self.files.delete(layout.CHECKPOINT)
        self._begun = True
        if self._anew:
            self.commit()

    def amend(self, **changes: Any) -> None:
        """Change what the next commit will carry."""
        manifest = self.manifest.model_copy(update=changes)
        if manifest.snapshot and self.settings.keep_snapshots:
            first = manifest.snapshot.number - self.settings.keep_snapshots + 1
            manifest = manifest.model_copy(update={"first_kept": max(first, manifest.first_kept)})
        self.manifest = manifest

    def drop_summary(self) -> None:
        self.amend(state=self.manifest.state.model_copy(update={"summary": None}))

    def commit(self, staged: dict[str, str] | None = None, **changes: Any) -> None:
        """Commit `changes`, then move each `staged` folder to its public name."""
        self.amend(**changes, number=self._last + 1, time=now(), staged=staged or {})
        for name in _names(self.manifest) - (_names(self.committed) if self._recent else set()):
            self.files.sync(name)
        self._append(self.manifest)
        self._publish()

    def check(self) -> None:
        """Raise unless the newest manifest in OUTPUT is the one that this job knows."""
        newest = max(manifest_numbers(self.files), default=-1)
        if newest > self._last:
            raise Locked(self.files.location)
        with suppress(FileNotFoundError):
            if newest < 0 and not self._recent:
                return
            if self.files.read(layout.manifest_name(self._last)) == self._stored:
                return
        raise MfiError(
            f"{self.files.location} was deleted or replaced while the job was running; restore it "
            "from a backup, or run again to read INPUT from its start"
        )

    def watch(self) -> None:
        """`check` for an idle job: seldom behind a URL, and a store that is down can wait."""
        if self.files.root or now() - self._watched > _WATCH_PAUSE:
            self._watched = now()
            with suppress(OSError):
                self.check()

    def sweep(self, at_once: bool = False) -> None:
        """Remove the manifests that readers have had time to leave, and all garbage."""
        state = self.committed.state
        while len(self._recent) > 1 and (
            at_once
            or now() - self._recent[1].time > GRACE
            or state.windows - self._recent[0].state.windows > GRACE_WINDOWS
            or len(self._recent) > _GRACE_COMMITS
        ):
            self._recent.pop(0)
        kept = {layout.manifest_name(manifest.number) for manifest in self._recent}
        self._keep_only(layout.MANIFESTS, kept)
        self._collect_garbage()

    def abandon(self) -> None:
        """Take back what a failed run wrote but did not commit."""
        if not (self._begun and self._recent):
            return
        if not any(map(self.files.list, (layout.MANIFESTS, *_names(self.committed)))):
            self.files.delete(layout.STATE)  # OUTPUT was deleted, and tasks made its folders again
            return
        try:
            self.check()
        except MfiError:
            return
        if self._last == 0:
            for name in (DATA, layout.CHECKPOINT, layout.MANIFESTS):
                self.files.delete(name)
            self._recent.clear()
            return
        self._collect_garbage()

    def _shut_out(self) -> None:
        """Take the next numbers from a job that lost its lease, before its files are deleted.

        Two, because on S3 an upload that it has already begun would replace the first.
        """
        for _ in range(2):
            stamp = {"number": self._last + 1, "time": now()}
            self._append(self.committed.model_copy(update=stamp))
            self.amend(**stamp)

    def _append(self, manifest: Manifest) -> None:
        self.check()
        try:
            self._stored = write_manifest(self.files, manifest)
        except FileExistsError:
            raise Locked(self.files.location) from None
        self._recent.append(manifest)
        if self.files.root is None:
            self.check()  # the lease may have been lost since the first check

    def _publish(self) -> None:
        for public, private in self.committed.staged.items():
            if self.files.list(private):
                self._move(private, public)
        for public in self._overdue():
            self._withdraw(public)

    def _overdue(self) -> list[str]:
        """The snapshots that are no longer kept, but still there."""
        first = self.committed.first_kept
        listed = self.files.list(layout.SNAPSHOTS) if first > 1 else []
        numbers = (entry.name.removeprefix("snapshot=") for entry in listed)
        return [layout.snapshot_name(int(n)) for n in numbers if n.isdecimal() and int(n) < first]

    def _move(self, private: str, public: str) -> None:
        if self.files.atomic_rename:
            self.files.rename(private, public)
            return
        # A copying store would bring _SUCCESS first, by its name. Readers wait for it.
        arrived = {entry.name for entry in self.files.list(public)}
        names = [entry.name for entry in self.files.list(private) if visible(entry.name)]
        for name in sorted(set(names) - arrived):
            self.files.rename(f"{private}/{name}", f"{public}/{name}")
        self.files.write(f"{public}/{_DONE}", b"")
        self.files.delete(private)

    def _withdraw(self, public: str) -> None:
        if self.files.atomic_rename:
            self.files.rename(public, piece_name("removed"))
        else:
            self.files.delete(f"{public}/{_DONE}")
            self.files.delete(public)

    def _collect_garbage(self) -> None:
        self._keep_only(DATA, set().union(*map(_names, self._recent)))

    def _keep_only(self, folder: str, names: set[str]) -> None:
        listed = (f"{folder}/{entry.name}" for entry in self.files.list(folder))
        if unwanted := sorted(set(listed) - names):
            self.check()
        for name in unwanted:
            self.files.delete(name)


def _question(mining: MiningSettings) -> dict[str, Any]:
    """The settings on which a snapshot depends."""
    return mining.model_dump(exclude={"max_itemsets", "max_basket", "partitions"})


def _names(manifest: Manifest) -> set[str]:
    return {saved.name for saved in manifest.saved()} | set(manifest.staged.values())


def _with_pane(settings: Settings, recent: list[Manifest]) -> Settings:
    """Records get panes of a minute, so that `diff` can ask for any recent stretch."""
    if settings.pane or not settings.time:
        return settings
    if recent and (recent[-1].state.windows or recent[-1].query):  # it keeps its panes
        by_minute = recent[-1].mining.pane == "1m"
    else:
        by_minute = bool(settings.fields) and not (settings.transaction or settings.last)
    return settings.model_copy(update={"pane": "1m"}) if by_minute else settings


def _read_manifests(files: Files) -> list[Manifest]:
    """All that are stored. Only the newest matters to the job, so only it must be whole."""
    numbers = manifest_numbers(files)
    manifests = []
    for number in numbers[:-1]:
        with suppress(DamagedState):
            manifests.append(read_manifest(files, number))
    return manifests + [read_manifest(files, number) for number in numbers[-1:]]
