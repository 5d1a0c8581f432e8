"""Input files behind a URL. Spark fetches them with Hadoop's credentials; our readers parse."""

import io
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property, partial, reduce
from itertools import chain, groupby
from typing import Any, BinaryIO, NamedTuple, Self

import pyarrow.compute as pc
from pyspark.sql import DataFrame, DataFrameReader, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StructType

from mfi_core.errors import ChangedMeanwhile, MfiError
from mfi_core.flow.runner import Chunk, Flow, Runner, Stage
from mfi_core.inputs.advice import shown
from mfi_core.inputs.file_system import FileSystem, reading, refuse_table
from mfi_core.inputs.file_windows import FileWindow
from mfi_core.inputs.fingerprints import EDGE
from mfi_core.inputs.locations import (
    HADOOP_CODECS,
    TEXT_KINDS,
    InputFile,
    codec_of,
    name_of,
    only_spark_reads,
    refuse_delta_parts,
)
from mfi_core.inputs.ranges import is_local, may_share
from mfi_core.inputs.reading import ByteRange, TextReader, line_end, placed, read_range, read_ranges
from mfi_core.settings import InputSettings
from mfi_core.spark import frames
from mfi_core.spark.flows import SparkFlow, results_in
from mfi_core.spark.hadoop import java_errors
from mfi_core.spark.jvm import SPARK_ERRORS, is_connect
from mfi_core.spark.runner import literally
from mfi_core.store.files import local_path

FETCHED_WHOLE = 1 << 26  # bytes; Spark hands on a larger file line by line, or row by row


class SparkFileSystem(FileSystem):
    def __init__(self, spark: SparkSession, settings: InputSettings) -> None:
        self._spark, self._settings = spark, settings

    def list(self, location: str, wanted: str | None = None) -> list[InputFile]:
        if local_path(location):
            return super().list(location, wanted)
        if is_connect(self._spark):
            raise MfiError(
                f"{shown(location)} is a URL, which cannot be read over Spark Connect; give a "
                "file on this machine, or join that table to the DataFrame yourself"
            )
        reader = self._reader("binaryFile").options(
            **({"pathGlobFilter": wanted} if wanted else {})
        )
        base = re.sub(r"[^/]*[*?\[{].*", "", location).rstrip("/")
        try:
            if base != location.rstrip("/") and self.exists(location):  # a name, and not a glob
                base, location = location.rstrip("/"), literally(location)
            place = self._java.fs.Path(f"{base}/")
            system = place.getFileSystem(self._conf)
            base = system.makeQualified(place).toString().rstrip("/")
            if system.isDirectory(place):
                logs = ("_delta_log", ".hoodie")
                refuse_table(base, [name for name in logs if self.exists(f"{base}/{name}")])
                metadata = self._java.fs.Path(f"{literally(base)}/metadata/*.metadata.json")
                if self.exists(f"{base}/metadata") and len(system.globStatus(metadata) or ()):
                    refuse_table(f"{base}/metadata", [".metadata.json"])
            listing = reader.load(location).select(
                "path", "length", F.unix_millis("modificationTime")
            )
            rows = listing.collect()
        except (*SPARK_ERRORS, OSError) as error:
            if "PATH_NOT_FOUND" in str(error):
                return []
            raise MfiError(
                f"cannot list {shown(location)}: {frames.first_sentence(error)}"
            ) from None
        refuse_delta_parts((row[0] for row in rows), self.exists)
        return [
            InputFile(path, size, time, path[len(base) + 1 :] or name_of(path))
            for path, size, time in rows
        ]

    def streams_exactly(self, file: InputFile, kind: str) -> bool:
        return super().streams_exactly(file, kind) and _comes_whole(file)

    def may_have_read_more(self, file: InputFile) -> bool:
        return not _comes_whole(file) and self._size(file.path) != file.bytes

    def exists(self, path: str) -> bool:
        if path.startswith("file:"):
            return super().exists(path)
        with java_errors(shown(path)):
            place = self._java.fs.Path(path)
            return bool(place.getFileSystem(self._conf).exists(place))

    def raw(self, path: str) -> BinaryIO:
        if path.startswith("file:"):
            return super().raw(path)
        with java_errors(shown(path)):
            place = self._java.fs.Path(path)
            return io.BufferedReader(_JavaStream(place.getFileSystem(self._conf).open(place), path))

    @contextmanager
    def opened(self, path: str, start: int = 0) -> Iterator[BinaryIO]:
        if codec_of(path) not in HADOOP_CODECS:
            with super().opened(path, start) as stream:
                yield stream
            return
        codecs: Any = self._spark._jvm.org.apache.spark.sql.execution.datasources.CodecStreams  # type: ignore[union-attr]
        with reading(path), java_errors(shown(path)):
            java = codecs.createInputStream(self._conf, self._java.fs.Path(path))
            with io.BufferedReader(_JavaStream(java, path)) as stream:
                stream.read(start)
                yield stream

    def tables(self, runner: Runner, window: FileWindow) -> Flow:
        settings, local, small, flows = self._settings, [], {}, []
        for each in window.ranges:
            if only_spark_reads(each.file.path, settings) or not _comes_whole(each.file):
                flows.append(self._in_pieces(each, each.file.path not in window.unshared))
            elif is_local(each.file):
                local.append(each)
            else:
                small[each.file.path] = each
        if small:
            frame = self._load(self._reader("binaryFile"), *small).select("path", "content")
            flows.append(SparkFlow(frame, raw=True).map(partial(_read_fetched, small, settings)))
        first: Any = runner.distribute(local).map(partial(read_ranges, settings))
        return _Beside((first, *flows)) if flows else first

    def _load(self, reader: DataFrameReader, *paths: str) -> DataFrame:
        try:
            return reader.load(list(map(literally, paths)))
        except SPARK_ERRORS:
            for path in paths:
                if not self.exists(path):
                    raise ChangedMeanwhile(f"{shown(path)} went away; run again", path) from None
            raise

    def _in_pieces(self, whole: ByteRange, shared: bool) -> SparkFlow:
        settings, path = self._settings, whole.file.path
        if whole.kind not in TEXT_KINDS:
            try:
                frame = self._load(self._reader(whole.kind).options(**settings.option), path)
            except SPARK_ERRORS as error:
                raise MfiError(f"--format {whole.kind}: {frames.first_sentence(error)}") from None
            return frames.tables(frame, shown(whole.file.path), settings).map(
                partial(_placed, whole, settings)
            )
        lines = self._load(self._reader("text").option("lineSep", "\n"), path)
        lines = lines.select(
            F.col("value").cast("binary"), F.input_file_block_start().alias("start")
        )
        shared &= not whole.start and whole.layout.newline == "\n" and may_share(whole, settings)
        has_mark = self.read(whole.file.path, 3) == "\ufeff".encode()
        stage = partial(_read_lines, whole, shared, has_mark, settings)
        return SparkFlow(lines if shared else lines.coalesce(1), raw=True).map(stage)

    def _size(self, path: str) -> int:
        with reading(path), java_errors(shown(path)):
            place = self._java.fs.Path(path)
            return int(place.getFileSystem(self._conf).getFileStatus(place).getLen())

    def _reader(self, kind: str) -> DataFrameReader:
        """Spark's defaults would lose files, or read them twice."""
        strict = dict.fromkeys(("ignoreCorruptFiles", "ignoreMissingFiles"), "false")
        reader = self._spark.read.format(kind).options(**self._hadoop_options, **strict)
        return reader.option("recursiveFileLookup", "true")

    @property
    def _hadoop_options(self) -> dict[str, str]:
        return {key: value for key, value in self._settings.option.items() if key.startswith("fs.")}

    @cached_property
    def _java(self) -> Any:
        return self._spark._jvm.org.apache.hadoop  # type: ignore[union-attr]

    @cached_property
    def _conf(self) -> Any:
        conf = self._spark._jsparkSession.sessionState().newHadoopConf()
        for key, value in self._hadoop_options.items():
            conf.set(key, value)
        return conf


def _comes_whole(file: InputFile) -> bool:
    """Whether a task gets the file as it is stored. Hadoop seldom has the library for zstd."""
    return is_local(file) or file.bytes <= FETCHED_WHOLE or codec_of(file.path) in ("zst", "zstd")


class _Beside(NamedTuple):
    """Flows of tables. These cannot leave Python, so the union waits for the stages that follow."""

    flows: tuple[SparkFlow, ...]

    def map(self, stage: Stage) -> Self:
        return type(self)(tuple(flow.map(stage) for flow in self.flows))

    def shuffle(self, partitions: int) -> Self:
        return type(self)((SparkFlow(self.fused()).shuffle(partitions),))

    def union(self, other: Any) -> Self:
        return type(self)((*self.flows, SparkFlow(other.fused())))

    def run(self, sink: Stage = iter) -> list[Any]:
        frame = _Beside(tuple(flow.ending(sink) for flow in self.flows)).fused()
        return [] if frame is None else results_in(frame)

    def fused(self, schema: StructType | None = None) -> DataFrame | None:
        parts = [frame for flow in self.flows if (frame := flow.fused(schema)) is not None]
        return reduce(lambda one, two: one.union(two), parts) if parts else None


class _JavaStream(io.RawIOBase):
    """One of Hadoop's input streams, read by the driver."""

    def __init__(self, stream: Any, path: str) -> None:
        self._stream, self._path = stream, shown(path)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return codec_of(self._path) not in HADOOP_CODECS

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        with java_errors(self._path):
            position = offset + (self._stream.getPos() if whence == io.SEEK_CUR else 0)
            self._stream.seek(position)
        return int(position)

    def readinto(self, buffer: Any) -> int:
        with java_errors(self._path):
            data = self._stream.readNBytes(min(len(buffer), 1 << 22))
        buffer[: len(data)] = data
        return len(data)

    def close(self) -> None:
        if not self.closed:
            super().close()
            self._stream.close()


def _read_fetched(
    ranges: Mapping[str, ByteRange], settings: InputSettings, chunks: Iterator[Chunk]
) -> Iterator[Chunk]:
    for _, batch, _ in chunks:
        for path, content in zip(batch["path"].to_pylist(), batch["content"], strict=True):
            yield from read_range(ranges[path], io.BytesIO(content.as_py()), settings)


def _placed(whole: ByteRange, settings: InputSettings, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    return placed(whole, (chunk.body for chunk in chunks), settings)


def _read_lines(
    whole: ByteRange, shared: bool, has_mark: bool, settings: InputSettings, chunks: Iterator[Chunk]
) -> Iterator[Chunk]:
    """Put Spark's lines together again: each of its splits as a range, or all as one.

    Spark drops a byte-order mark. `whole.end` drops the line end that the last line may lack.
    """

    def runs() -> Iterator[tuple[int, bytes]]:
        for _, batch, _ in chunks:
            for start in batch["start"].unique().to_pylist():
                lines = batch["value"].filter(pc.equal(batch["start"], start))
                yield start if shared else 0, b"\n".join([*lines.to_pylist(), b""])

    def ended(pieces: Iterator[bytes]) -> Iterator[bytes]:
        """In UTF-16 a last line end that was not in the file would be half a character."""
        size = 0
        for data in pieces:
            yield b"\n" * bool(size) + data[:-1]
            size += len(data)
        yield b"\n" * (size % len(line_end(whole.layout)) == 0)

    for start, group in groupby(runs(), key=lambda run: run[0]):
        mark = ["\ufeff".encode()] * (has_mark and not start)
        stream = io.BufferedReader(_Joined(chain(mark, ended(data for _, data in group))))
        part = whole
        if shared:
            # The reader expects the bytes before its range, for digests that are not used here.
            stream = io.BufferedReader(
                _Joined(chain([bytes(min(start, EDGE))], iter(partial(stream.read, 1 << 22), b"")))
            )
            part = whole._replace(
                start=start, end=None, lines_above=None if start else 0, is_last=False
            )
        else:
            for _ in range(0, skipped := max(whole.start - EDGE, 0), 1 << 22):
                skipped -= len(stream.read(min(skipped, 1 << 22)))
        yield from placed(part, TextReader(part, settings).read(stream), settings)


class _Joined(io.RawIOBase):
    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces, self._piece = pieces, memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not self._piece and (piece := next(self._pieces, None)) is not None:
            self._piece = memoryview(piece)
        size = min(len(buffer), len(self._piece))
        buffer[:size], self._piece = self._piece[:size], self._piece[size:]
        return size
