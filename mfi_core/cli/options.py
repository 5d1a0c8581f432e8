"""Command-line options, made from the settings' own fields so that the two cannot differ."""

import tomllib
from collections import defaultdict
from collections.abc import Callable, Collection
from functools import wraps
from pathlib import Path
from types import NoneType
from typing import Any, Literal, Union, get_args, get_origin

import click
from pydantic.fields import FieldInfo

from mfi_core.analysis.snapshots import open_output
from mfi_core.errors import MfiError
from mfi_core.settings import Settings
from mfi_core.settings.base import BaseSettings, flag
from mfi_core.settings.job import JobSettings, properties

Command = Callable[..., Any]

# A heading starts at this setting, and takes in those that are declared after it.
_HEADINGS = {
    "min_support": "What to mine",
    "last_windows": "Recent data only",
    "max_itemsets": "Limits",
    "baskets": "What a transaction is",
    "time": "Event time",
    "lookup": "Preparing rows",
    "format": "Reading INPUT",
    "files_per_window": "Windows and snapshots",
    "threads": "Where it runs",
}

config_option = click.option(
    "--config",
    metavar="FILE",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Read options from a TOML file. Those on the command line take priority.",
)


def settings_options(
    settings: type[BaseSettings], only: Collection[str] | None = None
) -> Callable[[Command], Command]:
    """Add an option for each field. The command gets it by name: None where it was not given."""

    def decorate(command: Command) -> Command:
        for name, field in reversed(settings.model_fields.items()):
            if only is None or name in only:
                command = _option(name, field)(command)
        return command

    return decorate


def sections(command: click.Command, context: click.Context) -> dict[str, list[click.Option]]:
    """A command's options by heading. One that takes only a few of the settings has one heading."""
    options = [each for each in command.get_params(context) if isinstance(each, click.Option)]
    is_long = _HEADINGS.keys() <= {option.name for option in options}
    found: dict[str, list[click.Option]] = defaultdict(list)
    heading = "Options"
    for option in options:
        heading = _HEADINGS.get(option.name or "", heading)
        is_setting = option.name in Settings.model_fields
        found[heading if is_long and is_setting else "Options"].append(option)
    return found


def format_sections(
    command: click.Command, context: click.Context, formatter: click.HelpFormatter
) -> None:
    for heading, options in sections(command, context).items():
        with formatter.section(heading):
            formatter.write_dl([row for each in options if (row := each.get_help_record(context))])


def load_settings[S: BaseSettings](
    settings: type[S], config: Path | None, flags: dict[str, Any]
) -> S:
    """Validate the flags, laid over a TOML file. The file may hold any setting of `mfi run`."""
    unwanted = Settings.model_fields.keys() - settings.model_fields.keys()
    values = {name: value for name, value in _toml(config).items() if name not in unwanted}
    for name, value in flags.items():
        if value is None:
            continue
        if name in values and _kind(settings.model_fields[name]) is dict:
            try:
                value = properties(values[name]) | properties(value)
            except ValueError as error:
                raise MfiError(f"{flag(name)}: {error}") from None
        values[name] = value
    return settings.of(**values)


def output_argument(command: Command) -> Command:
    """Add OUTPUT, which the command gets opened, and the `--conf` that a URL may need."""

    @wraps(command)
    def opened(output: str, conf: tuple[str, ...] | None, **others: Any) -> Any:
        return command(output=open_output(output, JobSettings.of(conf=conf).conf), **others)

    return click.argument("output")(settings_options(JobSettings, ["conf"])(opened))


def _toml(config: Path | None) -> dict[str, Any]:
    try:
        table = tomllib.loads(config.read_text("utf-8-sig")) if config else {}
    except ValueError as error:
        raise MfiError(f"--config {config} is not valid TOML: {error}") from None
    return {key.replace("-", "_"): value for key, value in table.items()}


def _option(name: str, field: FieldInfo) -> Callable[[Command], Command]:
    kind, text = _kind(field), field.description or ""
    if kind is bool:
        # Either form can overrule a config file.
        both = f"{flag(name)}/--no-{flag(name)[2:]}"
        return click.option(both, name, default=None, help=text)
    if field.default not in (None, (), {}) and "Default" not in text:
        text += f" Default: {field.default:,}." if kind is int else f" Default: {field.default}."
    if kind is Literal:
        metavar = "|".join(get_args(_bare(field.annotation)))
    else:
        metavar = field.title or {int: "N", dict: "KEY=VALUE"}.get(kind, "TEXT")
    return click.option(
        flag(name),
        name,
        metavar=metavar,
        help=text,
        multiple=kind in (tuple, list, dict),
        callback=lambda _context, _option, value: None if value == () else value,
    )


def _kind(field: FieldInfo) -> Any:
    annotation = _bare(field.annotation)
    return get_origin(annotation) or annotation


def _bare(annotation: Any) -> Any:
    """`X` for `X | None`."""
    if get_origin(annotation) is Union:
        return next(each for each in get_args(annotation) if each is not NoneType)
    return annotation
