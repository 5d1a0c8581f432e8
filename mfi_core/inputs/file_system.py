"""Listing and opening input files. Those behind a URL are reached by a subclass, through Spark."""

import bz2
import glob
import gzip
import io
import os
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from typing import Any, BinaryIO

import pyarrow as pa

from mfi_core.errors import ChangedMeanwhile, MfiError
from mfi_core.inputs.advice import shown, unreadable
from mfi_core.inputs.locations import (
    HADOOP_CODECS,
    TEXT_KINDS,
    InputFile,
    codec_of,
    delta_part,
    is_hidden,
)
from mfi_core.store.files import local_path

_GLOB = re.compile(r"[*?\[{\\]")


class FileSystem:
    """The files that this machine has mounted."""

    def list(self, location: str, wanted: str | None = None) -> list[InputFile]:
        """The files that a file, folder or glob names now, hidden ones too.

        `wanted` is a glob that their own names must match.
        """
        path = str(local_path(location))
        if os.path.exists(path):
            roots, base = [path], path if os.path.isdir(path) else os.path.dirname(path)
        elif _GLOB.search(path):
            patterns = map(_python_glob, _alternatives(path))
            roots = sorted({p for each in patterns for p in glob.glob(each, include_hidden=True)})
            base = os.path.dirname(_GLOB.split(path)[0])
        else:
            raise MfiError(f"there is no file or folder {location}; check the path")
        entered: set[tuple[int, int]] = set()
        return [
            InputFile(
                f"file:{name}",
                s.st_size,
                s.st_mtime_ns // 10**6,
                name[len(base) :].lstrip("/"),
                s.st_ino,
            )
            for root in roots
            for name, s in _walk(root, entered)
            if not wanted
            or any(fnmatchcase(os.path.basename(name), w) for w in _alternatives(wanted))
        ]

    def streams_exactly(self, file: InputFile, kind: str) -> bool:
        """Whether tasks get the very bytes of this text, and so can make its digests."""
        return kind in TEXT_KINDS and codec_of(file.path) not in HADOOP_CODECS

    def may_have_read_more(self, file: InputFile) -> bool:
        """Whether tasks that shared this file can have read past its listed size."""
        return False

    def exists(self, path: str) -> bool:
        return os.path.exists(path.removeprefix("file:"))

    def raw(self, path: str) -> BinaryIO:
        """The file as it is stored."""
        return open(path.removeprefix("file:"), "rb")

    @contextmanager
    def opened(self, path: str, start: int = 0) -> Iterator[BinaryIO]:
        """The file's decompressed bytes from `start`."""
        with reading(path), self.raw(path) as raw:
            yield decompressed(raw, path, start)

    def read(self, path: str, size: int, start: int = 0) -> bytes:
        with self.opened(path, start) as stream:
            return stream.read(size)


@contextmanager
def reading(path: str) -> Iterator[None]:
    """Name the file in what goes wrong while it is read."""
    try:
        yield
    except FileNotFoundError:
        raise ChangedMeanwhile(
            f"{shown(path)} went away while it was being read; run again, and on a cluster "
            "give an INPUT that the driver and every executor share",
            path,
        ) from None
    except (OSError, EOFError, zlib.error, pa.ArrowException) as error:
        raise unreadable(path, error) from None


def changed_meanwhile(path: str) -> ChangedMeanwhile:
    return ChangedMeanwhile(f"{shown(path)} changed while it was being read; run again", path)


def was_replaced(file: InputFile) -> bool:
    """Whether a mounted file's name has passed to another file since the listing."""
    with suppress(OSError):
        now = os.stat(file.path.removeprefix("file:")) if file.path.startswith("file:") else None
        # Some mounts make up a new inode for the same file.
        if now and (now.st_size, now.st_mtime_ns // 10**6) != (file.bytes, file.modified):
            return now.st_ino != file.inode or now.st_size < file.bytes
    return False


def decompressed(raw: BinaryIO, path: str, start: int) -> BinaryIO:
    openers: dict[str | None, Any] = {
        "gz": gzip.open,
        "bz2": bz2.open,
        "deflate": lambda file: io.BytesIO(zlib.decompress(file.read())),
        **dict.fromkeys(("zst", "zstd"), lambda file: pa.CompressedInputStream(file, "zstd")),
    }
    stream = openers[codec_of(path)](raw) if codec_of(path) in openers else raw
    if stream.seekable():
        stream.seek(start)
    else:
        while start and (skipped := stream.read(min(start, 1 << 22))):
            start -= len(skipped)
    return stream


def _walk(path: str, entered: set[tuple[int, int]]) -> Iterator[tuple[str, os.stat_result]]:
    """A file or folder may go away at any moment, and a link may lead back up."""
    with suppress(FileNotFoundError):
        status = os.stat(path)
        if os.path.isfile(path):
            yield path, status
        elif os.path.isdir(path) and (status.st_dev, status.st_ino) not in entered:
            entered.add((status.st_dev, status.st_ino))
            entries = sorted(os.scandir(path), key=lambda entry: entry.name)
            refuse_table(path, [entry.name for entry in entries])
            for entry in entries:
                if entry.is_file():
                    with suppress(FileNotFoundError):
                        yield entry.path, entry.stat()
                elif not is_hidden(entry.name):
                    yield from _walk(entry.path, entered)


def refuse_table(folder: str, names: Sequence[str]) -> None:
    """A table's folder also holds the files that were replaced, or never committed."""
    if "_delta_log" in names:
        raise delta_part(folder)
    if ".hoodie" in names:
        raise MfiError(
            f"{shown(folder)} is a Hudi table, whose log says which files count; "
            "give --format hudi, with its connector in --conf spark.jars"
        )
    if "_spark_metadata" in names:
        raise MfiError(
            f"{shown(folder)} is the sink of a Spark query, whose log says which files count; give "
            "`spark.readStream` of it to mfi_core.spark.start, or if none of that query's tasks "
            "has ever failed, pick its files with a glob such as 'FOLDER/part-*'"
        )
    if folder.endswith("/metadata") and any(name.endswith(".metadata.json") for name in names):
        raise MfiError(
            f"{shown(folder.removesuffix('/metadata'))} is an Iceberg table, whose log says which "
            "files count; give --format iceberg, with its connector in --conf spark.jars"
        )


def _alternatives(pattern: str) -> list[str]:
    """Hadoop's `{a,b}`, spelled out."""
    found = re.search(r"(?<!\\)\{([^{}]*)\}", pattern)
    if not found:
        return [pattern]
    before, after = pattern[: found.start()], pattern[found.end() :]
    return [each for one in found[1].split(",") for each in _alternatives(before + one + after)]


def _python_glob(pattern: str) -> str:
    return re.sub(r"\\(.)", lambda escaped: glob.escape(escaped[1]), pattern.replace("[^", "[!"))
