"""The `mfi` command. Exit status: 0 done, 2 wrong settings or input, 1 anything else."""

import atexit
import gc
import sys
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from typing import NoReturn

import click

from mfi_core.errors import MfiError

# Command -> its module. Loaded on use, so that `mfi status` waits for neither Spark nor Numba.
_COMMANDS = {
    "run": "run",
    "preview": "preview",
    "forget": "forget",
    "status": "status",
    "snapshots": "status",
    "show": "show",
    "query": "ask",
    "count": "ask",
    "rules": "ask",
    "recommend": "recommend",
    "diff": "ask",
    "report": "ask",
    "generate": "generate",
}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        from mfi_core.cli.options import format_sections

        command = getattr(import_module(f"{__name__}.{_COMMANDS[cmd_name]}"), cmd_name)
        command.format_options = partial(format_sections, command)
        return command


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="spark-mfi")
def mfi() -> None:
    """Find the items that often occur together in a stream of transactions.

    \b
    mfi run sales/ out --min-support 1%     read what is new and take a snapshot
    mfi show out                            print the latest snapshot
    mfi run --help                          every option, with examples
    """


def main(arguments: Sequence[str] | None = None, on_spark: bool = False) -> NoReturn:
    """Run a command and exit. Whatever users can put right is told without a stack trace.

    With `on_spark`, `run` never chooses threads.
    """
    if arguments is None and "pandas" not in sys.modules:
        _start_quickly()
    try:
        sys.exit(mfi.main(arguments, "mfi", standalone_mode=False, obj=on_spark) or 0)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(error.exit_code)
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "mfi"
        _fail(f"{error.format_message()} See `{command} --help`.", 2)
    except click.ClickException as error:
        _fail(error.format_message(), error.exit_code)
    except MfiError as error:
        _fail(str(error.args[0]), 2)
    except OSError as error:
        _fail(str(error), 1)
    except click.Abort:
        _fail("interrupted", 1)


def _start_quickly() -> None:
    """A small job is mostly imports, so spare it the needless ones. For a process that is ours."""
    # The collector would walk the libraries' objects again and again, and once more at the exit.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    # At its first conversion pyarrow imports pandas, only to ask whether the value is from there.
    sys.meta_path.insert(0, no_pandas := _NoPandas())
    import_module("pyarrow").array([])
    sys.meta_path.remove(no_pandas)


class _NoPandas:
    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


def _fail(message: str, status: int) -> NoReturn:
    from mfi_core.cli.printing import printable

    click.echo("mfi: " + "\n".join(map(printable, message.split("\n"))), err=True)
    sys.exit(status)
