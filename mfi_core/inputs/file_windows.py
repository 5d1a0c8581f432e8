"""A basic window of files: the ranges to read, and the ledger's records once they are read."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import accumulate
from typing import Any

from mfi_core.errors import FileError, LaidOutOtherwise, MfiError, SharedWrongly, Unreadable
from mfi_core.flow.runner import Runner, only
from mfi_core.history.blocks import FILE_BITS
from mfi_core.inputs import log_records, ranges, rereading
from mfi_core.inputs.advice import shown
from mfi_core.inputs.file_system import FileSystem, changed_meanwhile, reading, was_replaced
from mfi_core.inputs.fingerprints import PIECE, checksums, combined, content_of, following
from mfi_core.inputs.locations import (
    ABANDONED,
    OLD,
    STILL,
    TEXT_KINDS,
    InputFile,
    codec_of,
    earlier_names,
    format_of,
    is_log,
)
from mfi_core.inputs.outcome import RowsAbove
from mfi_core.inputs.reading import ByteRange, LastLine, Read, line_end
from mfi_core.inputs.survey import Change, seen_as
from mfi_core.inputs.transactions import HalfWritten
from mfi_core.settings import Settings
from mfi_core.store.ledger import Content, FileRecord

_NEXT_LINE = 1 << 20  # bytes


def takes_rows_back(settings: Settings) -> bool:
    return settings.keeps_history and not settings.session_gap


class FileWindow:
    """`first_number` is free in the ledger. The `unshared` files are each read by one task."""

    def __init__(
        self,
        changes: Sequence[Change],
        first_number: int,
        system: FileSystem,
        settings: Settings,
        unshared: Collection[str] = (),
    ) -> None:
        self.changes, self._system, self._settings = list(changes), system, settings
        self.ranges: list[ByteRange] = []
        self.origins_taken_back: list[int] = []
        self._records: dict[int, FileRecord] = {}
        kind = format_of([change.file.path for change in changes], settings)
        if kind in (*TEXT_KINDS, "parquet", "orc"):
            ranges.check_options(settings)
        for number, change in enumerate(changes, first_number):
            whole = self._planned(change, kind, number)
            shares = ranges.is_local(change.file) and change.file.path not in unshared
            self.ranges += ranges.shared(system, whole, settings) if shares else [whole]
        self.unshared = unshared

    @classmethod
    def sample(
        cls, files: Sequence[InputFile], size: int, system: FileSystem, settings: Settings
    ) -> FileWindow:
        """About the first `size` bytes, for a preview. A last line counts, however young it is."""
        above = accumulate((file.bytes for file in files), initial=0)
        first = [Change(file) for file, before in zip(files, above, strict=False) if before < size]
        whole = {change.file.path for change in first if change.file.bytes <= size}
        window = cls(first, 1, system, settings, whole)
        window.ranges = [
            each._replace(last_line="count" if each.is_last else "wait", is_last=True)
            for each in window.ranges
            if not each.start
        ]
        return window

    @property
    def items(self) -> int:
        return sum(each.items for each in self.ranges)

    def _planned(self, change: Change, kind: str, number: int) -> ByteRange:
        file, known, system = change.file, change.known, self._system
        try:
            whole = ranges.whole_range(system, file, kind, self._settings)
        except MfiError as error:
            # A header may be half written.
            if (
                isinstance(error, FileError)
                or file.age > OLD
                or b"\n" in system.read(file.path, PIECE)
            ):
                raise
            raise Unreadable(str(error), file.path) from None
        whole = whole._replace(
            number=known.number if known else number, last_line=self._last_line(change)
        )
        new = FileRecord(**file._asdict(), number=number, traced=takes_rows_back(self._settings))
        record = seen_as(known, file) if known else new
        if not system.streams_exactly(file, kind):
            grows = kind in TEXT_KINDS and not (codec_of(file.path) or whole.layout.multi_line)
            with reading(file.path):
                content = content_of(system, file.path, file.bytes, grows, whole=False)
            record, whole = (
                record.model_copy(update={"content": content}),
                whole._replace(fragment=0, last_line="count"),
            )
        self._records[whole.number] = record
        return self._continued(whole, change, known.content) if known and known.content else whole

    def _last_line(self, change: Change) -> LastLine:
        """Many files end without a line end, so such a line counts once the file is still."""
        file, settings = change.file, self._settings
        age = file.age

        def grows() -> bool:
            return bool(change.known) or is_log(file.path, settings)

        if codec_of(file.path) or age > ABANDONED:
            return "count"
        if age > OLD:
            return "wait if bad" if not earlier_names(file.path) and grows() else "count"
        if takes_rows_back(settings) and (not change.known or change.known.traced):
            return "wait" if settings.follow and age < STILL else "wait if bad"
        return "wait" if settings.follow or grows() else "wait if bad"

    def _continued(self, whole: ByteRange, change: Change, content: Content) -> ByteRange:
        # A log may have been rotated since the survey, and so often that it has its inode again.
        path = change.file.path
        if ranges.is_local(change.file) and following(self._system, path, content, False) is None:
            raise changed_meanwhile(path)
        if not rereading.reads_as_before(self._system, whole, content, self._settings):
            raise LaidOutOtherwise(
                f"the new lines of {shown(change.file.path)} show another layout than the one by "
                "which its first lines were counted",
                change.file.path,
            )
        newline, lines = line_end(whole.layout), content.lines
        if lines is None:
            with self._system.opened(change.file.path) as stream:
                sizes = (min(PIECE, content.bytes - k) for k in range(0, content.bytes, PIECE))
                lines = sum(stream.read(size).count(newline) for size in sizes)
        ended = change.following.startswith(tuple(c.encode(whole.layout.encoding) for c in "\r\n"))
        can_take_back = bool(change.known and change.known.traced and content.fragments)
        if whole.kind == "text" and self._settings.joins_lines:
            ended = self._record_ended(whole, content, ended, can_take_back)
            if content.fragment and not ended and whole.last_line == "wait" and can_take_back:
                whole = whole._replace(last_line="wait if bad")  # it was counted, and stays so
        if content.fragment and not ended:
            if not can_take_back:
                raise MfiError(
                    f"the last line of {shown(change.file.path)} was counted when it had no line "
                    "end, and has since gone on. This state cannot take a row back: move the "
                    "file out of INPUT, or read the input again into a new OUTPUT"
                )
            self.origins_taken_back.append(content.fragments << FILE_BITS | whole.number)
        share = 1 if codec_of(change.file.path) else 1 - content.bytes / change.file.bytes
        rest = whole._replace(
            start=content.bytes,
            lines_above=lines,
            counted=content.fragment if ended else 0,
            fragment=whole.fragment and content.fragments + 1,
            items=int(whole.items * share),
        )
        if content.forgotten and not rest.counted:
            return rereading.past_forgotten(self._system, rest, *content.forgotten, self._settings)
        return rest

    def _record_ended(
        self, whole: ByteRange, content: Content, line_ends: bool, can_take_back: bool
    ) -> bool:
        """Whether a log's last record stays as it was counted. It is the content's fragment."""
        path, layout, newline = whole.file.path, whole.layout, line_end(whole.layout)
        data = self._system.read(path, content.fragment + _NEXT_LINE, content.bytes)
        old, new = data[: content.fragment], data[content.fragment :]
        if old and not (line_ends or old.endswith(newline)):
            return False
        if content.forgotten or not (old or content.bytes):
            return True  # the rest of a forgotten record has no first line, and is passed over
        is_whole, starts = log_records.next_line(new, layout.encoding, self._settings.log)
        if old and can_take_back:
            return is_whole and starts
        if not starts and (is_whole or (new.strip() and whole.last_line != "wait")):
            raise LaidOutOtherwise(
                f"the last record of {shown(path)} has gone on since its lines were counted", path
            )
        return True

    def add_checksums(self, runner: Runner) -> None:
        """Of large files whose readers see only some bytes. Before the read, so that an edit in
        between is taken for a later one."""
        files = {change.file.path: change.file for change in self.changes}
        lacking = {
            record.path: (record, record.content)
            for record in self._records.values()
            if record.content and record.content.as_stored and record.content.checksum is None
        }
        local = [files[path] for path in lacking if ranges.is_local(files[path])]
        for path, checksum in checksums(runner, local).items():
            record, content = lacking[path]
            content = content.model_copy(update={"checksum": checksum})
            self._records[record.number] = record.model_copy(update={"content": content})

    def confirm(self) -> None:
        """After the read. Only a task that starts at the first line knows where to stop."""
        for file in (change.file for change in self.changes):
            if was_replaced(file):
                raise changed_meanwhile(file.path)
            if file.path not in self.unshared and self._system.may_have_read_more(file):
                raise SharedWrongly(f"{shown(file.path)} grew while it was read", file.path)

    def rows_above(self, results: Sequence[Any]) -> RowsAbove:
        reads, above = self._reads(results), {}
        for each in self.ranges:
            if each.lines_above is not None:
                lines = above[shown(each.file.path), each.start] = each.lines_above
                for read in reads[each.number]:
                    above[shown(each.file.path), read.start] = lines
                    lines += read.lines
                    above[shown(each.file.path), read.end] = lines
        return above

    def records(self, results: Sequence[Any]) -> list[FileRecord]:
        """What the ledger is to hold once this window commits."""
        reads, records = self._reads(results), []
        half_written = {each.number for each in only(HalfWritten, results)}
        firsts = {each.number: each for each in reversed(self.ranges)}
        records += [
            c.replaces.model_copy(update={"content": None}) for c in self.changes if c.replaces
        ]
        for number, record in self._records.items():
            first = firsts.get(number)
            if first and self._system.streams_exactly(first.file, first.kind):
                waiting = number in half_written or reads[number][-1].waiting
                content = _content(record.content, first, reads[number], not waiting)
                record = record.model_copy(update={"content": content, "waiting": waiting})
            records.append(record)
        return records

    def _reads(self, results: Sequence[Any]) -> dict[int, list[Read]]:
        reads = defaultdict(list)
        for read in sorted(only(Read, results), key=lambda read: read.start):
            reads[read.number].append(read)
        return reads


def _content(
    before: Content | None, first: ByteRange, reads: Sequence[Read], ended: bool
) -> Content:
    checksum, last = before.checksum if before else 0, reads[-1]
    for read in reads:
        if checksum is not None:
            checksum = (
                combined(checksum, read.checksum, read.end - read.start)
                if read.start
                else read.checksum
            )
    starts = [read.first for read in reads if read.first is not None]
    return Content(
        bytes=last.end,
        lines=(first.lines_above or 0) + sum(read.lines for read in reads),
        first=starts[-1] if starts or not before else before.first,
        last=last.last,
        checksum=checksum,
        fragment=last.fragment if ended else 0,
        fragment_digest=last.fragment_digest if ended else 0,
        fragments=first.fragment if last.fragment and ended else first.fragment - 1,
        forgotten=before.forgotten if before and before.bytes == last.end else None,
        guesses=rereading.guesses(first.layout),
        grows=not (first.kind == "json" and first.layout.multi_line),
    )
