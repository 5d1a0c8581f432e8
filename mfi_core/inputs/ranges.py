"""Cutting what is to be read of a file into ranges for tasks."""

import zlib
from itertools import pairwise

from mfi_core.errors import MfiError
from mfi_core.inputs import log_records, typed_tables
from mfi_core.inputs.cells import LONGEST_LINE
from mfi_core.inputs.file_system import FileSystem, reading
from mfi_core.inputs.fingerprints import EDGE
from mfi_core.inputs.layouts import layout_of
from mfi_core.inputs.lines import Lines
from mfi_core.inputs.locations import TEXT_KINDS, InputFile, codec_of
from mfi_core.inputs.reading import ByteRange, line_end
from mfi_core.settings import InputSettings

RANGE_BYTES = 1 << 24
_RANGE_VALUES = 1 << 22  # of Parquet
_BYTES_PER_ITEM = {"lines": 4, "csv": 6, "arff": 4, "json": 14, "text": 20}  # else 1
_LONG_RECORD = 1 << 18  # bytes; a cut that falls in a longer stack trace is not made
_COMPRESSION = 5
_OPTIONS = ("quote", "escape", "comment", "multiline", "header", "sep", "delimiter", "nullvalue")


def check_options(settings: InputSettings) -> None:
    """Refuse an --option that our readers would pass over."""
    for key, value in settings.option.items():
        if key.lower() not in (*_OPTIONS, "pathglobfilter") and not key.startswith("fs."):
            raise MfiError(
                f"--option: {key}={value} has no meaning for these files; leave it out. They take "
                "quote, escape, comment, multiLine, header, sep, nullValue and pathGlobFilter"
            )


def whole_range(
    system: FileSystem, file: InputFile, kind: str, settings: InputSettings
) -> ByteRange:
    size = file.bytes * (_COMPRESSION if codec_of(file.path) else 1)
    whole = ByteRange(file, 0, kind, items=size // _BYTES_PER_ITEM.get(kind, 1))
    if kind not in TEXT_KINDS:
        return whole
    head = b""

    def first_bytes(size: int) -> bytes:
        nonlocal head
        head = system.read(file.path, size)
        # The reader refuses a line this long, so its cells need not be parsed here.
        overlong = len(head) >= LONGEST_LINE and b"\n" not in head and b"\r" not in head
        return head[:EDGE] if overlong else head

    layout = layout_of(kind, file.path, first_bytes, settings)
    digest = zlib.crc32(head[: min(file.bytes, EDGE)]) if is_local(file) else None
    end = None if codec_of(file.path) else file.bytes
    return whole._replace(layout=layout, end=end, first_digest=digest)


def is_local(file: InputFile) -> bool:
    return file.path.startswith("file:")


def may_share(whole: ByteRange, settings: InputSettings) -> bool:
    """Whether a task can start at any line. A cut inside quotes is noticed, and taken back."""
    return _may_cut(whole, settings) and not settings.joins_lines


def _may_cut(whole: ByteRange, settings: InputSettings) -> bool:
    layout = whole.layout
    spans_lines = layout.multi_line or str(settings.source_option("multiLine")).lower() == "true"
    return len(line_end(layout)) == 1 and layout.skip < 1000 and not spans_lines


def shared(system: FileSystem, whole: ByteRange, settings: InputSettings) -> list[ByteRange]:
    """The ranges of a local file."""
    if whole.kind == "parquet":
        return _row_groups(system, whole, settings)
    if whole.end is None or whole.end - whole.start <= RANGE_BYTES or not _may_cut(whole, settings):
        return [whole]
    cuts, count = [whole.start], -(-(whole.end - whole.start) // RANGE_BYTES)
    for k in range(1, count):
        near = max(whole.start + whole.counted + k * (whole.end - whole.start) // count, cuts[-1])
        with system.opened(whole.file.path, near) as stream:
            line = stream.readline(LONGEST_LINE)
            if whole.kind == "text" and settings.joins_lines:
                line += _rest_of_record(stream.read(_LONG_RECORD), settings)
        if line.endswith(b"\n") and near + len(line) < whole.end:
            cuts.append(near + len(line))
    share = whole._replace(items=whole.items // len(cuts))
    later = share._replace(lines_above=None, counted=0)
    return [
        (later if k else share)._replace(start=start, end=end, is_last=end == whole.end)
        for k, (start, end) in enumerate(pairwise([*cuts, whole.end]))
    ]


def _rest_of_record(data: bytes, settings: InputSettings) -> bytes:
    """The lines above the first that starts a record. With no such line, they have no end."""
    lines = data.splitlines(keepends=True)[:-1]
    found = log_records.starts(Lines(b"".join(lines), settings.encoding).array, settings.log)
    return b"".join(lines[: found.argmax()]) if found.any() else b"?"


def _row_groups(system: FileSystem, whole: ByteRange, settings: InputSettings) -> list[ByteRange]:
    with reading(whole.file.path), system.raw(whole.file.path) as raw:
        groups = typed_tables.row_groups(raw, settings)
    ranges: list[ByteRange] = []
    above = 0
    for number, (rows, values) in enumerate(groups):
        if not ranges or ranges[-1].items >= _RANGE_VALUES:
            ranges.append(whole._replace(start=number, lines_above=above, items=0))
        ranges[-1] = ranges[-1]._replace(end=number + 1, items=ranges[-1].items + values)
        above += rows
    return ranges
