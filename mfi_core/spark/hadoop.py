"""OUTPUT on any file system that Hadoop has a client for, with the session's own credentials."""

import posixpath
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any
from uuid import uuid4

from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from mfi_core.errors import MfiError
from mfi_core.flow.saved import Entry, Files
from mfi_core.spark.jvm import Py4JError, is_connect
from mfi_core.store.files import LocalFiles, local_path
from mfi_core.store.lease import lease

# Elsewhere a rename is assumed to copy: slower, but right on any store.
_RENAMING_SCHEMES = {"file", "hdfs", "viewfs", "webhdfs", "swebhdfs", "ofs", "o3fs"}
# Here a file appears whole, when its upload ends. Elsewhere `create` may show an empty one at once.
_UPLOADING_SCHEMES = {"s3", "s3a", "s3n"}
CHUNK = 1 << 22  # bytes in one call through Py4J, which holds several copies of them in the heap
_PYTHON_ERRORS = {
    "FileNotFoundException": FileNotFoundError,
    "FileAlreadyExistsException": FileExistsError,
    "AccessDeniedException": PermissionError,
    "AccessControlException": PermissionError,
}


def open_files(spark: SparkSession, location: str) -> Files:
    """The folder at a path or URL. A local one is reached without the JVM, which is faster."""
    path = local_path(location)
    if path is None:
        return HadoopFiles(spark, location)
    default = "file:" if is_connect(spark) else _configuration(spark).get("fs.defaultFS", "file:")
    if not (default.startswith("file:") or location.startswith("file:")):
        raise MfiError(
            f"{location} could be on this machine or on {default}, the default file system; "
            "write OUTPUT as a full URL"
        )
    return LocalFiles(path, location)


class HadoopFiles:
    """A folder reached through the driver's JVM. Java's errors arrive as `OSError`."""

    root = None

    def __init__(self, spark: SparkSession, location: str) -> None:
        if is_connect(spark):
            raise MfiError(
                "over Spark Connect OUTPUT cannot be a URL; give the path of a folder that the "
                "server and its executors have mounted, such as /Volumes/... on Databricks, "
                "or run the job with spark-submit"
            )
        jvm: Any = spark._jvm
        self.location = location.rstrip("/")
        self._path_class = jvm.org.apache.hadoop.fs.Path
        try:
            with java_errors(self.location):
                root = self._path_class(location)
                self._system = root.getFileSystem(_configuration(spark))
                self._root = self._system.makeQualified(root).toString().rstrip("/")
        except OSError as error:
            cure = "check the URL, and the file system's properties in --conf"
            if "S3AFileSystem not found" in str(error):
                version = jvm.org.apache.hadoop.util.VersionInfo.getVersion()
                cure = f"add --conf spark.jars.packages=org.apache.hadoop:hadoop-aws:{version}"
            raise MfiError(f"cannot open {error}; {cure}") from None
        self._scheme = self._root.partition(":")[0]
        self.atomic_rename = self._scheme in _RENAMING_SCHEMES

    def url(self, name: str) -> str:
        return f"{self._root}/{name}"

    def read(self, name: str) -> bytes:
        with java_errors(self.location):
            stream = self._system.open(self._path(name))
            try:
                data = b"".join(iter(lambda: stream.readNBytes(CHUNK), b""))
                # Py4J repeats a call whose answer was lost, and the stream has then moved on.
                if len(data) != stream.getPos():
                    raise OSError(f"a part of {self.url(name)} was lost on its way from the JVM")
                return data
            finally:
                stream.close()

    def write(self, name: str, data: bytes, overwrite: bool = True) -> None:
        with java_errors(self.location):
            stream = self._system.create(self._path(name), overwrite)
            for start in range(0, len(data), CHUNK):
                stream.write(data[start : start + CHUNK])
            stream.close()

    def create(self, name: str, data: bytes) -> None:
        if self._scheme in _UPLOADING_SCHEMES:
            return self.write(name, data, overwrite=False)
        draft = posixpath.join(posixpath.dirname(name), f".{uuid4().hex}")
        self.write(draft, data)
        try:
            self.rename(draft, name)
        except FileExistsError:
            self.delete(draft)
            raise

    def list(self, name: str) -> list[Entry]:
        with suppress(FileNotFoundError), java_errors(self.location):
            return [
                Entry(status.getPath().getName(), status.getLen(), status.isDirectory())
                for status in self._system.listStatus(self._path(name))
            ]
        return []

    def rename(self, name: str, target: str) -> None:
        with java_errors(self.location):
            path = self._path(target)
            # Hadoop would move a folder into an existing one, and call that a success.
            if self._system.exists(path):
                raise FileExistsError(self.url(target))
            self._system.mkdirs(path.getParent())
            if not self._system.rename(self._path(name), path):
                raise OSError(f"{self.url(name)} could not be renamed to {target}")

    def delete(self, name: str) -> None:
        with java_errors(self.location):
            self._system.delete(self._path(name), True)

    def sync(self, name: str) -> None:
        """These file systems have replicated a file by the time it is closed."""

    def lock(self, name: str) -> AbstractContextManager[None]:
        return lease(self, f"{name}s")

    def _path(self, name: str) -> Any:
        return self._path_class(self.url(name))


@contextmanager
def java_errors(location: str) -> Iterator[None]:
    try:
        yield
    except (Py4JError, PySparkException) as error:
        java = getattr(error, "java_exception", None)
        text = str(error if java is None else java.toString()).partition("\n")[0]
        kind = _PYTHON_ERRORS.get(text.partition(":")[0].rpartition(".")[2], OSError)
        raise kind(f"{location}: {text}") from error


def _configuration(spark: SparkSession) -> Any:
    return spark._jsparkSession.sessionState().newHadoopConf()
