"""Makes docs/reference.md from the commands themselves: `python -m tests.reference`."""

import inspect
import re
from collections import Counter

import click

from mfi_core.cli import mfi
from mfi_core.cli.options import sections
from mfi_core.settings import Settings
from tests.pages import ROOT

PAGE = ROOT / "docs/reference.md"
_TYPES = {"N": "integer", "X": "number", "SHARE": "share", "DURATION": "duration"}
_START = """\
<!-- Made from the commands' help texts by `python -m tests.reference`. Do not edit by hand. -->

# Reference: commands and options

`mfi COMMAND --help` prints the same information, with examples, and `mfi --version` prints the
version. [Concepts](concepts.md) explains the terms, and the functions are in the
[Python reference](reference-python.md). When a command asks about an OUTPUT, `--min-support`,
`--min-count` and `--max-itemsets` default to the values that the job ran with.

| type | how to write it |
|---|---|
| flag | `--follow` turns it on. A flag that is a TOML key also has a form such as `--no-follow`, \
to overrule the file. In TOML it is `true` or `false`. |
| share | A fraction or a percentage: `0.01` or `1%`. |
| duration | A whole number and a unit: `45s`, `30m`, `12h`, `7d` or `2w`. |
| list | Repeat the option. In TOML, give one value or an array. |
| table | Repeat the option with `KEY=VALUE`. In TOML, give a table such as `[conf]`. |
"""
_KEYS = """\
Give `--min-support` or `--min-count`; everything else is optional. The second column is the key in
a [`--config` file](running.md#settings), and also the name of the argument in Python."""


def page():
    root = click.Context(mfi, info_name="mfi", **mfi.context_settings)
    contexts = {
        name: click.Context(mfi.get_command(root, name), root, name)
        for name in mfi.list_commands(root)
    }
    rows = {name: _rows(context.command.params) for name, context in contexts.items()}
    uses = Counter(row for each in rows.values() for row in each)
    of_run = rows["run"]
    parts = [_START + "\n" + _table(["command", "what it does"], map(_summary, contexts.values()))]
    for name, context in contexts.items():
        command = context.command
        usage = " ".join([context.command_path, *command.collect_usage_pieces(context)])
        details = inspect.cleandoc(command.help).partition("\b")[0].partition("\n\n")[2].strip()
        parts += [f"## mfi {name}", f"```text\n{usage}\n```", _text(details)]
        if name == "run":
            parts += [_KEYS, *_run_sections(context)]
            continue
        parts.append(_options([row for row in rows[name] if uses[row] == 1]))
        shared = [row for row in rows[name] if uses[row] > 1]
        if not set(of_run) <= set(shared):
            parts.append(_also("Options as in [`mfi run`](#mfi-run)", shared, of_run))
        others = [row for row in shared if row not in of_run]
        parts.append(_also("[Shared options](#shared-options)", others, others))
    shared = [row for row in uses if uses[row] > 1 and row not in of_run]
    parts += ["## Shared options", _options(shared)]
    return "\n\n".join(filter(None, parts)) + "\n"


def _summary(context):
    first = " ".join(inspect.cleandoc(context.command.help).partition("\n\n")[0].split())
    return f"[`mfi {context.info_name}`](#mfi-{context.info_name})", _text(first)


def _run_sections(context):
    for heading, options in sections(context.command, context).items():
        rows = [
            (first, f"`{option.name}`" if option.name in Settings.model_fields else "", *rest)
            for option in options
            for first, *rest in _rows([option])
        ]
        yield "" if heading == "Options" else f"### {heading}"
        yield _table(["option", "key", "type", "default", "what it does"], rows)


def _rows(parameters):
    options = (each for each in parameters if isinstance(each, click.Option))
    return [_row(option) for option in options if "--help" not in option.opts]


def _row(option):
    text, _, default = option.help.replace(" Repeats.", "").partition("Default: ")
    if not default:
        given = type(option.default) in (int, float, str)
        default = str(option.default) if given else "off" if option.is_flag else "none"
    spelling = option.opts[0]
    if not option.is_flag:
        choices = getattr(option.type, "choices", ["N"])
        spelling += " " + (option.metavar or "|".join(choices))
    elif option.default is True:
        spelling += ", " + option.secondary_opts[0]
    return (
        f"`{spelling}`",
        _type(option, spelling),
        _text(default.removesuffix(".")),
        _text(text.strip()),
    )


def _type(option, spelling):
    value = spelling.partition(" ")[2]
    if option.is_flag:
        return "flag"
    if option.multiple:
        return "table" if value == "KEY=VALUE" else "list"
    return "choice" if "|" in value else _TYPES.get(value, "text")


def _text(text):
    """Options, and words that Markdown would take for markup, become code."""
    words = r"`[^`]*`|'[^' ][^']*'(?!\w)|--[a-z-]+|[^\s`]*[*<][^\s,.`]*"
    return re.sub(rf"(?<!\w)(?:{words})", lambda found: f"`{found[0].strip('`')}`", text)


def _also(what, rows, among):
    flags = [re.match(r"`[\w-]+", row[0])[0] + "`" for row in rows if row in among]
    return flags and f"{what}: {', '.join(flags)}."


def _options(rows):
    return rows and _table(["option", "type", "default", "what it does"], rows)


def _table(header, rows):
    lines = [" | ".join(cell.replace("|", r"\|") for cell in row) for row in [header, *rows]]
    first, *rest = (f"| {line} |" for line in lines)
    return "\n".join([first, "|" + "---|" * len(header), *rest])


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
