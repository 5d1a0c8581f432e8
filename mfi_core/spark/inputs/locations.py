"""What INPUT names: which files, in which format, or which Kafka topic."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath

from mfi_core.errors import MfiError
from mfi_core.settings import InputSettings
from mfi_core.store.carry import InputFile
from mfi_core.store.files import local_path

# `lines` is text whose lines are baskets by default.
_FORMATS = {
    **dict.fromkeys(("dat", "txt", "basket", "spmf"), "lines"),
    **dict.fromkeys(("csv", "tsv", "tab", "psv"), "csv"),
    **dict.fromkeys(("json", "jsonl", "ndjson"), "json"),
    **dict.fromkeys(("parquet", "pq"), "parquet"),
    **dict.fromkeys(("log", "text"), "text"),
    **{name: name for name in ("arff", "orc", "avro", "xml")},
}
_UNREADABLE = {
    **dict.fromkeys(("xlsx", "xls", "xlsm", "ods"), "save the sheet as CSV"),
    **dict.fromkeys(
        ("zip", "tar", "tgz", "7z", "rar", "xz"), "unpack it (gzip and bzip2 are read)"
    ),
}
_UNFINISHED = ("._COPYING_", ".tmp", ".part", ".partial", ".filepart", ".crdownload", "~")


def is_kafka(location: str, settings: InputSettings) -> bool:
    return settings.format == "kafka" or location.startswith("kafka://")


def is_files(location: str, settings: InputSettings) -> bool:
    """Whether INPUT is plain files, rather than a source that keeps track of its own data."""
    return not is_kafka(location, settings) and settings.format in (None, *_FORMATS)


def shown(path: str) -> str:
    """A path for a message: as its user would write it, and without a password."""
    return re.sub(r"(://[^/:@]*):[^@]*@", r"\1@", re.sub("^file:/+", "/", path))


def glob_escaped(path: str) -> str:
    return re.sub(r"[\\\[\]{}*?]", r"\\\g<0>", path)


def hadoop_pattern(location: str) -> str:
    """The glob for Hadoop. A name that exists is taken as it is, whatever characters it holds."""
    path = local_path(location)
    if path is None:
        return location
    return "file:" + (glob_escaped(str(path)) if path.exists() else str(path))


def is_hidden(name: str) -> bool:
    """Whether a file is passed over: by Spark, or because its name says it is being written."""
    return name[0] == "." or (name[0] == "_" and "=" not in name) or name.endswith(_UNFINISHED)


def name_of(path: str) -> str:
    return path.rpartition("/")[2]


def looks_like_data(path: str) -> bool:
    return bool(_FORMATS.keys() & set(_extensions(path)[:2])) and not path.endswith(".crc")


def local_files(location: str, settings: InputSettings) -> list[InputFile] | None:
    """The files that INPUT matches, hidden ones too; None where only Hadoop can tell."""
    path = local_path(location)
    if path is None or settings.source_option("pathGlobFilter"):
        return None
    if path.exists():
        return list(_walk([str(path)]))
    if re.search(r"[{\\]", str(path)):
        return None
    return list(_walk(glob.glob(str(path).replace("[^", "[!"), include_hidden=True)))


def _walk(paths: Iterable[str]) -> Iterator[InputFile]:
    for path in sorted(paths):
        if os.path.isdir(path):
            inside = os.scandir(path)
            yield from _walk(e.path for e in inside if not (e.is_dir() and is_hidden(e.name)))
        elif os.path.isfile(path):
            status = os.stat(path)
            yield InputFile(f"file:{path}", status.st_size, status.st_mtime_ns // 10**6)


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
    return [suffix[1:].lower() for suffix in reversed(PurePosixPath(path).suffixes)]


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
