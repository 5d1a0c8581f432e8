"""One `mfi run`, on the runner that suits it."""

from dataclasses import dataclass
from typing import Any

import click

from mfi_core.cli.placing import Placement
from mfi_core.cli.signals import Signals
from mfi_core.flow.saved import Files
from mfi_core.flow.stored import ThreadRunner
from mfi_core.inputs.advice import shown
from mfi_core.job import on_threads
from mfi_core.job.commits import Job
from mfi_core.job.file_feed import FileFeed
from mfi_core.job.progress import Progress, counted
from mfi_core.settings import Settings
from mfi_core.store.writer import Store
from mfi_core.team import Stopped


@dataclass
class Run:
    source: str
    output: str
    settings: Settings
    progress: Progress
    signals: Signals
    placement: Placement

    def run(self, store: Store) -> None:
        before, self.settings = store.manifest, store.settings
        try:
            if self.placement.reads_through_spark:
                self._spark()
            if self.placement.is_files:
                self._run_files(store)
            else:
                self._run_source(store)
        except Exception as error:
            if not (isinstance(error, Stopped) or self.signals.cancelled):
                raise
            self.progress.notice("a long search was given up; the next run takes the snapshot")
            if self.settings.follow:
                return
        if self.signals.received and not self.settings.follow:
            raise click.ClickException("stopped before the end; the next run goes on from here")
        after = store.manifest
        if not after.state.windows:
            self.progress.notice("no transaction has been read, so there is no snapshot yet")
        elif (after.input_state, after.bad_rows, after.snapshot) == (
            before.input_state,
            before.bad_rows,
            before.snapshot,
        ):
            self.progress.line(f"nothing new in {shown(self.source)}; {self.output} is up to date")

    def remote_files(self) -> Files:
        spark = self._spark()
        from mfi_core.spark.hadoop import open_files

        return open_files(spark, self.output)

    def _run_files(self, store: Store) -> None:
        settings, progress, placement = self.settings, self.progress, self.placement
        feed = FileFeed(self.source, placement.file_system(), store, settings, progress)
        self.signals.stop_with(feed.stopping.set)
        window = feed.next_window()
        # Only the table knows whether it lacks a snapshot.
        if store.settled and not (
            window or feed.has_records or settings.follow or settings.to_table
        ):
            return
        if not placement.wants_spark and on_threads.fits(window, store.manifest.state, settings):
            runner = ThreadRunner(store.files, settings.threads)
            progress.line(f"running on {counted(runner.parallelism, 'thread')}")
            job = Job(runner, store, settings, progress)
            job.resume()
            if on_threads.run(job, feed, settings):
                job.finish()
                return
        spark = self._spark()
        from mfi_core.spark.file_stream import FileStream
        from mfi_core.spark.jobs import spark_job

        job = spark_job(spark, store, settings, progress)
        job.resume()
        FileStream(spark, job, feed, placement.spark_file_system()).run()
        job.finish()

    def _run_source(self, store: Store) -> None:
        spark = self._spark()
        from mfi_core.spark.stream import Stream

        stream = Stream(spark, self.placement.source(), store, self.settings, self.progress)
        self.signals.stop_with(stream.stop)
        stream.finish()

    def _spark(self) -> Any:
        if not self.placement.started:
            spark = self.placement.spark
            self.signals.install()  # again: Spark has put in a handler of its own
            self.signals.cancel_with(spark.sparkContext.cancelAllJobs)
            needed = self.placement.wants_spark
            why = "" if needed else ", as the data would not fit in this machine's memory"
            self.progress.line(f"running on Spark, {shown(str(spark.sparkContext.master))}{why}")
            from mfi_core.spark.hadoop import open_files

            open_files(spark, self.output)  # refuses a path that could mean two places
        return self.placement.spark
