"""Files as a source. The stream carries only their paths, and each window reads its own."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import partial

from pyspark.sql import DataFrame, SparkSession

from mfi_core.errors import MfiError
from mfi_core.settings import Settings
from mfi_core.spark.inputs import listing
from mfi_core.spark.inputs.checks import hidden_notices, listed, readable
from mfi_core.spark.inputs.locations import hadoop_pattern, in_order, shown
from mfi_core.spark.inputs.readers import FileReader
from mfi_core.spark.inputs.sources import Source
from mfi_core.spark.inputs.sql import blaming
from mfi_core.spark.inputs.windows import InputWindow
from mfi_core.store.carry import InputFile


class FileSource(Source):
    """A file, a folder with its subfolders, or a glob."""

    def __init__(self, spark: SparkSession, location: str, settings: Settings, resuming: bool):
        super().__init__(spark, settings)
        self._location = location
        self._reader = FileReader(spark, settings)
        self._listed = listing.list_files(spark, location, settings)
        self._at_start = readable(location, self._listed, settings, resuming)

    def stream(self) -> DataFrame:
        reader = self.spark.readStream.format("binaryFile").schema(listing.LISTING_SCHEMA)
        reader = reader.options(**listing.listing_options(self.settings))
        with blaming("INPUT"):
            return listing.described(reader.load(hadoop_pattern(self._location)))

    def windows(self, batch: DataFrame, done: Collection[str]) -> Iterator[InputWindow]:
        files = [file for file in in_order(listing.collected(batch)) if file.path not in done]
        size = self.settings.files_per_window or len(files) or 1
        for start in range(0, len(files), size):
            yield self._window(files[start : start + size])

    def sample(self) -> InputWindow:
        if not self._at_start:
            raise MfiError(f"{shown(self._location)} matches no file; check it")
        return self._window(in_order(self._at_start))

    def _window(self, files: Sequence[InputFile]) -> InputWindow:
        read = partial(self._reader.tables, files)
        return InputWindow(self.spark, read, self.prepare, self.settings, files)

    def changed(self, read: Iterable[tuple[str, int, int]], caught_up: bool = True) -> list[str]:
        """Spark knows a file by its path alone, so it never reads one again.

        Once the stream has `caught_up`, a file that was never handed over was empty when Spark
        first saw it.
        """
        then = {path: InputFile(path, size, modified) for path, size, modified in read}
        edited = [file.path for file in self._listed if then.get(file.path, file) != file]
        missed = [file.path for file in self._at_start if caught_up and file.path not in then]
        notices = hidden_notices(self._listed)
        if not self._at_start:
            notices.append(f"{shown(self._location)} matches no file")
        if edited:
            notices.append(
                f"{listed(edited)} changed after being read, and will not be read again; "
                "put new rows in a new file"
            )
        if missed:
            notices.append(
                f"{listed(missed)} empty when first seen, and so never read; a new name is read"
            )
        return notices
