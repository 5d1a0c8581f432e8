"""What INPUT names: which files, in which format, or which table or Kafka topic."""

import os
import re
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import PurePosixPath
from typing import NamedTuple

from mfi_core.errors import MfiError
from mfi_core.inputs.advice import listed, shown
from mfi_core.settings import InputSettings
from mfi_core.settings.job import quoted_table
from mfi_core.store.files import local_path

# `lines` is text whose lines are baskets by default.
_FORMATS = {
    **dict.fromkeys(("dat", "txt", "basket", "spmf"), "lines"),
    **dict.fromkeys(("csv", "tsv", "tab", "psv"), "csv"),
    **dict.fromkeys(("json", "jsonl", "ndjson"), "json"),
    **dict.fromkeys(("parquet", "pq"), "parquet"),
    **dict.fromkeys(("log", "text"), "text"),
    **{name: name for name in ("arff", "orc", "avro", "xml")},
    **dict.fromkeys(("xlsx", "xlsm"), "xlsx"),
}
DELTA_LOG = "_delta_log"
TEXT_KINDS = ("lines", "text", "csv", "json", "arff")
HADOOP_CODECS = ("lz4", "snappy")  # in Hadoop's own framing
_UNREADABLE = {
    **dict.fromkeys(("xls", "ods"), "save the sheet as CSV or as .xlsx"),
    **dict.fromkeys(
        ("zip", "tar", "tgz", "7z", "rar", "xz"), "unpack it (gzip and bzip2 are read)"
    ),
}
_EXCEL_LOCK = "~$"  # beside a workbook that is open
_UNFINISHED = ("._COPYING_", ".tmp", ".part", ".partial", ".filepart", ".crdownload", "~")

_COMPRESSED = re.compile(r"\.(gz|bz2|zst|zstd|deflate|lz4|snappy)$")
_ROTATED = re.compile(r"[._-](\d[\d._T-]*|old|bak)$")
_DATED = re.compile(r"[._-](\d[\d._T-]*(?=\.log$)|\d[\d._T-]{7,}(?=\.\w+$))")

# Seconds since its last change, after which a file is ...
STILL = 2  # not being copied
OLD = 60  # not being written
ABANDONED = 3600  # not being written, though it is a log, whose writer may hold back half a line


class InputFile(NamedTuple):
    """A file in a listing. `modified` is in milliseconds since 1970, and `name` is below INPUT."""

    path: str
    bytes: int
    modified: int
    name: str = ""
    inode: int = 0  # 0: the file system has none

    @property
    def age(self) -> float:
        """Seconds since its last change, by a clock that may differ a little from ours."""
        return abs(time.time() - self.modified / 1000)


def is_kafka(location: str, settings: InputSettings) -> bool:
    return settings.format == "kafka" or location.startswith("kafka://")


def catalog_name(location: str) -> str | None:
    """The name in `table://CATALOG.SCHEMA.NAME`, quoted for Spark."""
    try:
        return quoted_table(location[8:]) if location.startswith("table://") else None
    except ValueError as error:
        raise MfiError(f"INPUT: {error}") from None


def is_files(location: str, settings: InputSettings) -> bool:
    """Whether INPUT is plain files, rather than a source that keeps track of its own data."""
    path = local_path(location)
    is_delta = not settings.format and path and _is_mounted(f"file:{path}/{DELTA_LOG}")
    tracked = is_delta or catalog_name(location) or is_kafka(location, settings)
    return not tracked and settings.format in (None, *_FORMATS)


def _is_mounted(path: str) -> bool:
    return path.startswith("file:") and os.path.exists(path.removeprefix("file:"))


def refuse_delta_parts(paths: Iterable[str], exists: Callable[[str], bool]) -> None:
    """A Delta table's folder also holds rows that were deleted, replaced or never committed."""
    below = {path.rpartition("/")[0] for path in paths if path.endswith(".parquet")}
    above = {
        folder[: end.start()] for folder in below for end in re.finditer(r"(?<![:/])/", folder)
    }
    for folder in sorted(below | above):
        with suppress(OSError):  # one may lack the right to look above INPUT
            if exists(f"{folder}/{DELTA_LOG}"):
                raise delta_part(folder)


def delta_part(folder: str) -> MfiError:
    return MfiError(
        f"{shown(folder)} is a Delta table, whose log says which files count; give that folder "
        "itself as INPUT, with no --format, and pick its rows with --where"
    )


def is_hidden(name: str) -> bool:
    """Whether a file is passed over: by Spark, or because its name says it is being written."""
    marked = name.startswith((".", _EXCEL_LOCK)) or (name[0] == "_" and "=" not in name)
    return marked or name.endswith(_UNFINISHED)


def name_of(path: str) -> str:
    return path.rpartition("/")[2]


def codec_of(path: str) -> str | None:
    found = _COMPRESSED.search(path)
    return found[1] if found else None


def only_spark_reads(path: str, settings: InputSettings) -> bool:
    name = uncompressed_name(path)
    return codec_of(path) in HADOOP_CODECS or (settings.format or name.rpartition(".")[2]) in (
        "avro",
        "xml",
    )


def earlier_names(path: str) -> set[str]:
    """What the file may have been called before it was rotated or compressed."""
    folder, slash, name = uncompressed_name(path).rpartition("/")
    names = {name, _ROTATED.sub("", name), _DATED.sub("", name)}
    return {folder + slash + each for each in names} - {path}


def uncompressed_name(path: str) -> str:
    return _COMPRESSED.sub("", path)


def numbered_stem(path: str) -> str | None:
    """`app.log` for `app.log.2.gz`, whose number goes up at each rotation."""
    found = re.fullmatch(r"(.*\D)\.\d{1,3}", uncompressed_name(path))
    return found[1] if found and _FORMATS.keys() & set(_extensions(found[1])[:1]) else None


def is_log(path: str, settings: InputSettings) -> bool:
    with suppress(MfiError):
        return "log" in _extensions(path) or _file_format(path, settings) == "text"
    return False


def readable(
    location: str, files: Sequence[InputFile], must_find: bool
) -> tuple[list[InputFile], list[str]]:
    """The files that are not passed over, and notices. A first run that will not wait needs one."""
    refuse_delta_parts((file.path for file in files), _is_mounted)
    visible = [file for file in files if not is_hidden(name_of(file.path))]
    hidden = [file.path for file in set(files).difference(visible) if file.bytes]
    data = sorted(path for path in hidden if _looks_like_data(path))
    rule = "a name that starts with _ or . or ends like .tmp is passed over"
    notices = [f"{listed(data)} not read: {rule}"] if data else []
    if must_find and visible and not any(file.bytes for file in visible):
        raise MfiError(f"{shown(visible[0].path)} is empty; check INPUT")
    if must_find and not visible:
        raise MfiError(f"{shown(location)} matches no file; {(notices or ['check it'])[0]}")
    return visible, notices if visible else [*notices, f"{shown(location)} matches no file"]


def _looks_like_data(path: str) -> bool:
    is_companion = path.endswith(".crc") or name_of(path).startswith(("._", _EXCEL_LOCK))
    return bool(_FORMATS.keys() & set(_extensions(path)[:2])) and not is_companion


def in_order(files: Iterable[InputFile]) -> list[InputFile]:
    """Oldest first. Files that came within seconds of each other were copied at once, in no
    telling order, so they go by name, with `day2` before `day10`."""
    keyed, arrival, previous = [], 0, 0
    for file in sorted(files, key=lambda file: file.modified):
        arrival += file.modified - previous > 2000
        previous = file.modified
        keyed.append((arrival, re.sub(r"\d+", lambda n: n[0].zfill(24), file.path), file))
    return [file for *_, file in sorted(keyed)]


def format_of(paths: Iterable[str], settings: InputSettings) -> str:
    """The one format of these files: `lines`, `text`, `csv`, `json`, `arff` or Spark's name."""
    examples = {_file_format(path, settings): path for path in paths}
    if len(examples) > 1:
        one, other = map(shown, list(examples.values())[:2])
        raise MfiError(
            f"{one} and {other} differ in format; move one away, pick files with a glob such as "
            "'FOLDER/*.csv', or give --format"
        )
    return next(iter(examples))


def _file_format(path: str, settings: InputSettings) -> str:
    extensions = _extensions(path)
    if cure := next(filter(None, map(_UNREADABLE.get, extensions[:2])), None):
        raise MfiError(f"{shown(path)} cannot be read as it is; {cure}")
    found = next(filter(None, map(_FORMATS.get, [settings.format or "", *extensions])), None)
    if settings.log_format and not settings.format and found not in ("parquet", "orc", "avro"):
        return "text"  # whatever it is called: syslog, access_log, app.out
    if found is None and not settings.baskets:
        raise MfiError(
            f"the name of {shown(path)} does not tell its format; move it away, or give --baskets "
            "or --format (csv, text, json, parquet ...)"
        )
    if found == "lines" and not settings.takes_every_cell:
        return "text" if settings.mentions("line") and not settings.header else "csv"
    if found in (None, "text") and (settings.baskets or _is_bare_text(settings)):
        return "lines"
    return str(found)


def _is_bare_text(settings: InputSettings) -> bool:
    return settings.format == "text" and settings.takes_every_cell


def _extensions(path: str) -> list[str]:
    """Last first: `app.log.1.gz` is a log."""
    suffixes = reversed(PurePosixPath(path).suffixes)
    return [_ROTATED.sub("", suffix[1:].lower()) for suffix in suffixes]


def kafka_options(location: str, settings: InputSettings) -> dict[str, str]:
    """The connector's options, from `kafka://SERVERS/TOPIC`, a topic or servers, and `--option`."""
    servers, _, topic = location.removeprefix("kafka://").partition("/")
    if not location.startswith("kafka://") and ":" not in location:
        servers, topic = "", location
    options = {
        "kafka.bootstrap.servers": servers,
        "startingoffsets": "earliest",
        "maxoffsetspertrigger": str(settings.records_per_window),
        "kafka.isolation.level": "read_committed",
        **{key.lower(): value for key, value in settings.option.items()},
    }
    chosen = options.keys() & {"subscribe", "subscribepattern", "assign"}
    if "@" in servers:
        raise MfiError("INPUT takes no password; give it in --option kafka.sasl.jaas.config=...")
    if not options["kafka.bootstrap.servers"] or not (topic or chosen):
        raise MfiError("Kafka needs a broker and a topic; write INPUT as kafka://HOST:PORT/TOPIC")
    return options if chosen else options | {"subscribe": topic}
