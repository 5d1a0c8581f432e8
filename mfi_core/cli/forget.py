"""`mfi forget`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from mfi_core.analysis.snapshots import open_output
from mfi_core.cli.options import settings_options
from mfi_core.cli.placing import table_conf
from mfi_core.cli.progress import terminal_progress
from mfi_core.errors import MfiError
from mfi_core.job.progress import counted
from mfi_core.settings import JobSettings, Settings
from mfi_core.store.files import local_path
from mfi_core.store.writer import open_store


@click.command()
@click.argument("output")
@click.option(
    "--file",
    "files",
    metavar="PATH",
    multiple=True,
    help="Remove the rows that came from this file. Repeats.",
)
@click.option(
    "--period",
    "periods",
    metavar="FROM..TO",
    multiple=True,
    help="Remove the rows of this period, such as 2025-03-01..2025-03-07. Repeats.",
)
@click.option(
    "--transactions",
    metavar="FILE",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Remove the transactions whose --transaction keys this file lists, one on each line.",
)
@settings_options(JobSettings, ["master", "conf", "to_table"])
def forget(
    output: str,
    files: Sequence[str],
    periods: Sequence[str],
    transactions: Path | None,
    **flags: Any,
) -> None:
    """Remove rows from OUTPUT for good, and write a new snapshot. They are not read again.

    \b
    mfi forget out --file exports/2025-03-01.csv
    mfi forget out --period 2025-03-01..2025-03-07 --transactions erased-orders.txt
    """
    if not (files or periods or transactions):
        raise MfiError("say what to forget: give --file, --period or --transactions")
    from mfi_core.analysis.periods import period_scope
    from mfi_core.analysis.source import Source
    from mfi_core.flow.stored import ThreadRunner
    from mfi_core.job import forgetting
    from mfi_core.job.commits import Job

    given, keys = JobSettings.of(**flags), _keys(transactions) if transactions else []
    # With no word of Spark, the job's table might be looked for in another catalog.
    names_spark = bool(given.master or given.conf or given.to_table)
    if not local_path(output):
        _session(given, names_spark)
    opened = open_output(output)
    manifest = opened.manifest
    table = given.to_table or manifest.to_table
    settings = Settings.of(**dict(manifest.mining), **manifest.input, to_table=table)
    on_spark = given.master or (table and names_spark) or not opened.files.root
    with terminal_progress() as progress, open_store(opened.files, settings) as store:
        if on_spark:
            from mfi_core.spark.jobs import spark_job

            delivering = settings.model_copy(update={"to_table": table if names_spark else None})
            job = spark_job(_session(given, bool(table)), store, delivering, progress)
        else:
            job = Job(ThreadRunner(opened.files), store, settings, progress)
        source = Source(job.runner, manifest.mining, manifest.state, opened)
        removed = forgetting.forget(job, files, [period_scope(source, p) for p in periods], keys)
        if not removed:
            progress.line("the state holds no such row, so nothing has changed")
            return
        progress.line(f"forgot the rows of {counted(removed, 'transaction')}")
        progress.notice(
            "earlier snapshots still hold their counts: run the job once with --keep-snapshots 1 "
            "to remove those" + (f", and see {output}/bad_rows" if manifest.bad_rows else "")
        )
        if table:
            later = "" if names_spark else "; the job's next run appends the new one"
            progress.notice(f"{table} keeps its earlier snapshots until you delete them{later}")


def _session(given: JobSettings, in_catalog: bool) -> Any:
    from mfi_core.spark.session import session

    return session(given.master, table_conf(given.conf, in_catalog) | given.conf)


def _keys(file: Path) -> list[str]:
    try:
        keys = [key for line in file.read_text("utf-8-sig").splitlines() if (key := line.strip())]
    except UnicodeDecodeError:
        raise MfiError(f"--transactions: {file} is not UTF-8 text; save it as that") from None
    if not keys:
        raise MfiError(f"--transactions: {file} is empty; write a key on each line")
    return keys
