"""`mfi run`."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import click

from mfi_core.cli.options import config_option, load_settings, settings_options
from mfi_core.cli.placing import Placement
from mfi_core.cli.progress import terminal_progress
from mfi_core.cli.signals import Signals
from mfi_core.errors import MfiError
from mfi_core.inputs.rewritten_sql import with_rewritten_sql
from mfi_core.settings import Settings
from mfi_core.store.files import LocalFiles, local_path
from mfi_core.store.guards import check_apart
from mfi_core.store.writer import open_store

_BLAS = "scipy.linalg.cython_blas"
_SECRET_KEY = re.compile(r"secret|password|token|\.key\b", re.IGNORECASE)


@contextmanager
def without_blas() -> Iterator[None]:
    """Numba imports much of SciPy only to ask whether there is a BLAS, which no kernel uses."""
    modules: dict[str, Any] = sys.modules
    modules.setdefault(_BLAS, None)
    try:
        yield
    finally:
        if modules.get(_BLAS) is None:
            modules.pop(_BLAS, None)


@click.command()
@click.argument("source", metavar="INPUT")
@click.argument("output")
@config_option
@settings_options(Settings)
@click.pass_obj
@without_blas()
def run(
    submitted: bool | None, source: str, output: str, config: Path | None, **flags: Any
) -> None:
    """Read what is new in INPUT, and write snapshots of its frequent itemsets to OUTPUT.

    INPUT is a file, a folder or a glob, on any file system that Spark reads, or a Delta table: its
    folder, or table://CATALOG.SCHEMA.NAME. Local files are mined in this process, with no Java,
    unless you give --master, --conf or --to-table, or they need Spark's memory.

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
        with ExitStack() as sessions, ExitStack() as stores:
            # A local OUTPUT is locked and checked before Numba or the JVM is paid for.
            path, upgraded = local_path(output), partial(with_rewritten_sql, settings)
            store = path and stores.enter_context(
                open_store(LocalFiles(path, output), settings, upgraded)
            )
            from mfi_core.cli.running import Run

            placement = Placement(source, settings, sessions, output, bool(submitted))
            running = Run(source, output, settings, progress, signals, placement)
            running.run(
                store
                or stores.enter_context(open_store(running.remote_files(), settings, upgraded))
            )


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
