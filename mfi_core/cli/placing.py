"""Whether a command needs Spark, and the session if it does."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING

from mfi_core.errors import MfiError
from mfi_core.inputs.file_system import FileSystem
from mfi_core.inputs.locations import (
    DELTA_LOG,
    catalog_name,
    is_files,
    is_hidden,
    is_kafka,
    kafka_options,
    name_of,
    only_spark_reads,
)
from mfi_core.settings import Settings
from mfi_core.store.files import local_path

if TYPE_CHECKING:
    from mfi_core.spark.file_system import SparkFileSystem
    from mfi_core.spark.session import SparkSession
    from mfi_core.spark.sources import FrameSource

_PACKAGES = "spark.jars.packages"


def table_conf(given: Mapping[str, str], in_catalog: bool) -> dict[str, str]:
    """What tables need of a session that we start: Delta's classes, and a catalog that lasts."""
    from mfi_core.spark.delta import SESSION

    needed = {"spark.sql.catalogImplementation": "hive"} if in_catalog else {}
    return needed | (SESSION if any("delta-spark" in value for value in given.values()) else {})


class Placement:
    """A session that this starts is stopped when `sessions` closes."""

    def __init__(
        self,
        location: str,
        settings: Settings,
        sessions: ExitStack,
        output: str = ".",
        submitted: bool = False,
    ) -> None:
        self._location, self._settings, self._sessions = location, settings, sessions
        self._submitted = submitted
        if is_kafka(location, settings):
            kafka_options(location, settings)
        if catalog_name(location) and settings.format not in (None, "delta"):
            raise MfiError("the catalog knows a table's format; leave out --format")
        asked = submitted or settings.master or settings.conf or settings.to_table
        self.wants_spark = bool(asked) or not local_path(output) or self.reads_through_spark
        if self.wants_spark and settings.threads:
            raise MfiError("--threads runs without Spark, and this job runs on it; leave it out")

    @cached_property
    def reads_through_spark(self) -> bool:
        location, settings = self._location, self._settings
        paths = [location, *(path for path, _ in settings.lookups)]
        if not (is_files(location, settings) and all(map(local_path, paths))):
            return True
        files = FileSystem().list(location, settings.source_option("pathGlobFilter"))
        return any(
            only_spark_reads(f.path, settings) and not is_hidden(name_of(f.path)) for f in files
        )

    @cached_property
    def is_files(self) -> bool:
        """Only Spark can tell whether a URL names a Delta table."""
        location, settings = self._location, self._settings
        if not is_files(location, settings):
            return False
        if local_path(location) or settings.format:
            return True
        with suppress(OSError):  # the listing will say what is wrong
            return not self.spark_file_system().exists(f"{location}/{DELTA_LOG}")
        return True

    @property
    def started(self) -> bool:
        return "spark" in vars(self)

    @cached_property
    def spark(self) -> SparkSession:
        from mfi_core.spark.session import running_session, session

        settings, borrowed = self._settings, running_session()
        with ThreadPoolExecutor(1) as beside:
            beside.submit(import_module, "pandas")  # while this thread waits for the JVM
            spark = session(settings.master, self._conf(), verbose=settings.verbose)
        if not borrowed:
            self._sessions.callback(spark.stop)
        return spark

    def file_system(self) -> FileSystem:
        return self.spark_file_system() if self.reads_through_spark else FileSystem()

    def spark_file_system(self) -> SparkFileSystem:
        from mfi_core.spark.file_system import SparkFileSystem

        return SparkFileSystem(self.spark, self._settings)

    def source(self) -> FrameSource:
        """For an INPUT that is not files."""
        from mfi_core.spark.kafka import KafkaSource
        from mfi_core.spark.sources import DeltaSource, FormatSource

        location, settings = self._location, self._settings
        if is_kafka(location, settings):
            return KafkaSource(self.spark, location, settings)
        if not settings.format and (path := local_path(location)):
            location = f"file:{path}"  # where its log was found, whatever the default file system
        kind = DeltaSource if settings.format in (None, "delta") else FormatSource
        return kind(self.spark, location, settings)

    def _conf(self) -> dict[str, str]:
        """What the input needs of a session, and over it what the user asked for."""
        given, needed = self._settings.conf, {}
        if is_kafka(self._location, self._settings):
            from mfi_core.spark.kafka import connector_conf

            needed = connector_conf(given)
        if not self._submitted:
            in_catalog = self._settings.to_table or catalog_name(self._location)
            needed |= table_conf(given, bool(in_catalog))
        packages = [conf[_PACKAGES] for conf in (needed, given) if conf.get(_PACKAGES)]
        return needed | given | ({_PACKAGES: ",".join(packages)} if packages else {})
