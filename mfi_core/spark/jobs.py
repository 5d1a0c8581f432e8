"""The job, set up to run on Spark."""

from functools import partial

from pyspark.sql import SparkSession

from mfi_core.job.commits import Job
from mfi_core.job.progress import Progress
from mfi_core.settings import Settings
from mfi_core.spark.runner import SparkRunner
from mfi_core.spark.to_table import SnapshotTable
from mfi_core.store.writer import Store


def spark_job(spark: SparkSession, store: Store, settings: Settings, progress: Progress) -> Job:
    job = partial(Job, SparkRunner(spark, store.files), store, settings, progress)
    name = settings.to_table
    return job(SnapshotTable(spark, name, store, progress).catch_up) if name else job()
