"""`--to-table`: each snapshot is appended to a catalog table, once.

The table itself says how far it has got: snapshots go in order, and each appears whole or not at
all. So nothing is lost or doubled by a kill between the job's commit and the table's.
"""

import re

from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from mfi_core.errors import MfiError
from mfi_core.job.progress import Progress, counted
from mfi_core.settings.job import quoted_table
from mfi_core.spark import delta
from mfi_core.spark.frames import first_sentence
from mfi_core.spark.jvm import SPARK_ERRORS
from mfi_core.spark.runner import literally
from mfi_core.store.journal import damaged
from mfi_core.store.layout import snapshot_name
from mfi_core.store.output import Output
from mfi_core.store.writer import Store

_COLUMNS = {
    "items": "array<string>",
    "size": "int",
    "count": "bigint",
    "max_error": "bigint",
    "support": "double",
    "snapshot": "bigint",
}
_SCHEMA = ", ".join(map(" ".join, _COLUMNS.items()))


class SnapshotTable:
    def __init__(self, spark: SparkSession, name: str, store: Store, progress: Progress) -> None:
        self._spark, self._store, self._progress = spark, store, progress
        self._name, self._quoted = name, quoted_table(name)
        self._opened = self._is_plain = False
        self._newest = 0  # the newest snapshot that this job has seen in the table

    def catch_up(self) -> None:
        """Append the published snapshots that the table lacks."""
        try:
            if not self._opened:
                self._open()
            self._append_missing(Output(self._store.files, self._store.committed))
        except SPARK_ERRORS as error:
            cure = "check the name and your rights, and the next run appends what the table lacks"
            cause = delta.if_missing(error, f"{first_sentence(error)}; {cure}")
            raise MfiError(f"--to-table {self._name}: {cause}") from None

    def _open(self) -> None:
        nulls = (F.lit(None).cast(kind).alias(name) for name, kind in _COLUMNS.items())
        nothing = self._spark.range(0).select(*nulls)
        if not self._spark.catalog.tableExists(self._quoted):
            self._create(nothing)
        if dict(self._spark.table(self._quoted).dtypes) != _COLUMNS:
            raise self._refusal(f"its columns are not those of a snapshot ({_SCHEMA})")
        # An empty append tries our rights. In a plain table it also completes a write that was
        # killed after its task had committed, which would otherwise come in with the next one.
        try:
            self._append(nothing)
        except AnalysisException as error:
            if "v1 table" not in str(error):
                raise
            self._is_plain = True
            self._append(nothing)
        self._opened = True

    def _create(self, nothing: DataFrame) -> None:
        catalog, source = self._spark.catalog, "delta" if delta.has_delta(self._spark) else None
        try:
            catalog.createTable(self._quoted, source=source, schema=nothing.schema)
        except PySparkException as error:
            # The files outlived their entry: Delta makes that last, and Spark's default catalog
            # ends with its session.
            if not (
                left := re.search(r"associated location ?\(?'(.+)'\)? (is|already)", str(error))
            ):
                raise
            catalog.createTable(self._quoted, left[1], source, nothing.schema)

    def _append(self, rows: DataFrame) -> None:
        if self._is_plain:  # it has no transactions, but a single file appears whole
            rows.coalesce(1).write.saveAsTable(self._quoted, mode="append")
        else:
            rows.writeTo(self._quoted).append()

    def _append_missing(self, output: Output) -> None:
        newest = self._spark.table(self._quoted).agg(F.max("snapshot")).collect()[0][0] or 0
        if newest and newest != self._newest:
            self._check_ours(output, newest)
        self._newest = newest
        missing = [record for record in output.snapshots()[newest:] if record.itemsets]
        for record in filter(output.kept, missing):
            rows = self._rows(record.number)
            if rows.count() != record.itemsets:
                raise damaged(output.files, snapshot_name(record.number))
            self._store.check()  # a job that has lost its lock may have a successor
            self._append(rows)
            self._newest = record.number
        if gone := sum(not output.kept(record) for record in missing):
            self._progress.notice(
                f"{self._name} lacks {counted(gone, 'snapshot')} that --keep-snapshots had removed"
            )

    def _check_ours(self, output: Output, number: int) -> None:
        """Every OUTPUT numbers its snapshots from 1, so a number alone proves nothing."""
        held = _digest(self._spark.table(self._quoted).where(F.col("snapshot") == number))
        for record in output.snapshots()[number - 1 : number]:
            if held[0] == record.itemsets and (
                not output.kept(record) or held == _digest(self._rows(number))
            ):
                return
        raise self._refusal(
            f"its snapshot {number} is not that of {output.files.location}, so another OUTPUT "
            "wrote it, or its rows were changed"
        )

    def _rows(self, number: int) -> DataFrame:
        folder = literally(self._store.files.url(snapshot_name(number)))
        rows = self._spark.read.parquet(folder).withColumn("snapshot", F.lit(number))
        return rows.select(*(rows[name].cast(kind) for name, kind in _COLUMNS.items()))

    def _refusal(self, cause: str) -> MfiError:
        return MfiError(f"--to-table {self._name}: {cause}; name a new table, which the job makes")


def _digest(rows: DataFrame) -> tuple[int, int]:
    return rows.agg(F.count("*"), F.bit_xor(F.xxhash64(*_COLUMNS))).collect()[0]
