"""A job's progress on standard error: a line for each window and, on a terminal, a bar."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

from mfi_core.cli.printing import printable
from mfi_core.job.progress import Progress

if TYPE_CHECKING:
    import rich.progress


@contextmanager
def terminal_progress() -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield _Plain()
        return
    from rich import console, progress

    with progress.Progress(
        progress.TextColumn("{task.description}"),
        progress.BarColumn(),
        progress.TimeElapsedColumn(),
        progress.TimeRemainingColumn(),
        console=console.Console(stderr=True),
        transient=True,
        refresh_per_second=4,
    ) as bar:
        yield _Bar(bar)


class _Plain(Progress):
    def line(self, text: str) -> None:
        click.echo(printable(text), err=True)

    def notice(self, text: str) -> None:
        self.line(f"note: {text}")


class _Bar(_Plain):
    def __init__(self, bar: rich.progress.Progress) -> None:
        self._bar = bar
        self._task = bar.add_task("starting", total=None)
        self._total = 0

    def expect(self, windows: int) -> None:
        if windows and self._total:
            self._bar.update(self._task, completed=self._total - windows)
        else:
            self._total = windows
            self._bar.remove_task(self._task)
            self._task = self._bar.add_task("waiting", total=windows if windows > 1 else None)
        if windows:
            text = f"window {self._total - windows + 1:,} of {self._total:,}"
            self._bar.update(self._task, description=text)

    def line(self, text: str) -> None:
        self._bar.console.out(printable(text), highlight=False)
