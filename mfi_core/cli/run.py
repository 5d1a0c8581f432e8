"""`mfi run`."""

import os
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from mfi_core.cli.options import config_option, load_settings, settings_options
from mfi_core.cli.progress import terminal_progress
from mfi_core.cli.signals import Signals
from mfi_core.errors import MfiError
from mfi_core.settings import Settings
from mfi_core.spark.inputs import check_input, open_source, spark_conf
from mfi_core.spark.inputs.checks import hidden_notices, readable
from mfi_core.spark.inputs.locations import is_files, local_files, shown
from mfi_core.spark.progress import Progress
from mfi_core.store.files import LocalFiles, local_path
from mfi_core.store.guards import check_apart
from mfi_core.store.writer import Store, open_store

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_PACKAGES = "spark.jars.packages"
_SECRET_KEY = re.compile(r"secret|password|token|\.key\b", re.IGNORECASE)


@click.command()
@click.argument("source", metavar="INPUT")
@click.argument("output")
@config_option
@settings_options(Settings)
def run(source: str, output: str, config: Path | None, **flags: Any) -> None:
    """Read what is new in INPUT, and write snapshots of its frequent itemsets to OUTPUT.

    INPUT is a file, a folder or a glob, on any file system that Spark reads.

    \b
    mfi run baskets.txt out --min-support 1%
    mfi run exports/ out --min-support 1% --transaction InvoiceNo --items StockCode
    mfi run logs/ out --min-count 50 --fields host,path,status --last-windows 10 --follow
    mfi run exports/ out --config job.toml --master spark://master:7077
    """
    settings = load_settings(Settings, config, flags)
    if not output:
        raise MfiError("OUTPUT is empty; name a folder")
    with explained_errors(settings), terminal_progress() as progress, Signals(progress) as signals:
        check_apart(source, output)
        _run(source, output, settings, progress, signals)


@contextmanager
def explained_errors(settings: Settings) -> Iterator[None]:
    """Keep secrets out of messages, and tell an unexpected error by its root cause."""
    try:
        yield
    except MfiError as error:
        raise MfiError(_scrubbed(str(error), settings)) from None
    except click.ClickException:
        raise
    except Exception as error:
        if settings.verbose:
            raise
        raise click.ClickException(
            f"{_scrubbed(_root_cause(error), settings)}\n"
            "Nothing that was committed is lost. --verbose shows more."
        ) from None


def _run(
    source: str, output: str, settings: Settings, progress: Progress, signals: Signals
) -> None:
    with ExitStack() as sessions, ExitStack() as stores:
        # A local OUTPUT is locked and checked before the JVM is paid for.
        store = None
        if path := local_path(output):
            store = stores.enter_context(open_store(LocalFiles(path, output), settings))
        check_input(source, settings, resuming=store is None or store.resuming)
        if store and _has_nothing_to_do(source, settings, store):
            progress.line(_nothing_new(source, output))
            return

        spark = sessions.enter_context(session_for(source, settings))
        signals.install()  # again: Spark has put in a handler of its own
        from mfi_core.spark.hadoop import open_files
        from mfi_core.spark.stream import Stream

        files = open_files(spark, output)
        store = store or stores.enter_context(open_store(files, settings))

        before = store.manifest
        opened = open_source(spark, source, settings, store.resuming)
        stream = Stream(spark, opened, store, settings, progress)
        signals.stop_with(stream.stop)
        stream.finish()
        if signals.received and not settings.follow:
            raise click.ClickException("stopped before the end; the next run goes on from here")
        after = store.manifest
        if not after.state.windows:
            progress.notice("no transaction has been read, so there is no snapshot yet")
        elif (after.batches, after.snapshot) == (before.batches, before.snapshot):
            progress.line(_nothing_new(source, output))


def _has_nothing_to_do(source: str, settings: Settings, store: Store) -> bool:
    """Whether Spark would surely find nothing to read or to report, so that it need not start."""
    if settings.follow or not store.settled or not is_files(source, settings):
        return False
    listed = local_files(source, settings)
    if not listed or hidden_notices(listed):
        return False
    return set(readable(source, listed, settings, resuming=True)) <= set(store.files_read())


def _nothing_new(source: str, output: str) -> str:
    return f"nothing new in {shown(source)}; {output} is up to date"


@contextmanager
def session_for(source: str, settings: Settings) -> Iterator["SparkSession"]:
    """A session that is stopped at the end, unless it was running before."""
    from mfi_core.spark.session import running_session, session

    borrowed, conf = running_session(), session_conf(source, settings)
    with ThreadPoolExecutor(1) as beside:
        # Numba and pandas load while this thread waits for the JVM.
        for module in ("pandas", "mfi_core.spark.job"):
            beside.submit(import_module, module)
        spark = session(settings.master, conf, verbose=settings.verbose)
    try:
        yield spark
    finally:
        if not borrowed:
            spark.stop()


def session_conf(source: str, settings: Settings) -> dict[str, str]:
    """What the input needs of a session, and over it what the user asked for."""
    needed = spark_conf(source, settings)
    packages = [conf[_PACKAGES] for conf in (needed, settings.conf) if conf.get(_PACKAGES)]
    return needed | settings.conf | ({_PACKAGES: ",".join(packages)} if packages else {})


def _root_cause(error: Exception) -> str:
    """The innermost cause. Spark's errors hold the stack traces of Java and of the workers."""
    lines = re.findall(r"^(?:Caused by: |: )?([\w.$]*(?:Error|Exception)\b.*)", str(error), re.M)
    text = lines[-1] if lines else f"{type(error).__name__}: {error}"
    return text.strip().partition(os.linesep)[0][:500]


def _scrubbed(message: str, settings: Settings) -> str:
    keys = [value for key, value in settings.conf.items() if _SECRET_KEY.search(key) and value]
    for secret in (*settings.secrets(), *keys):
        message = message.replace(secret, "***")
    return message
