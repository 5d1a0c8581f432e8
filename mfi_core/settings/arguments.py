"""Settings as Python's arguments. Messages are written with flags, and respelt here."""

import re
from collections.abc import Callable, Collection
from functools import wraps
from typing import Any, Literal, get_args, get_origin

from mfi_core.errors import MfiError
from mfi_core.settings import Settings
from mfi_core.settings.base import BaseSettings, no_setting

# Commands, quoted text and rows of the input stay as they are. A flag may have a value after it.
_FLAG = re.compile(
    r"""`[^`]*`|(?<!\w)'[^'\n]*'|(?:first row is|It reads:) .*?(?=\. [A-Z]|$)"""
    r"""|(?<![\w=-])--([a-z]+(?:-[a-z]+)*)(?: ('[^']*'|"[^"]*"|(?!-)[^\s;:)]*[^\s;:),.?]))?""",
    re.MULTILINE,
)


def split_off(
    arguments: dict[str, Any], settings: type[BaseSettings], others: Collection[str]
) -> dict[str, Any]:
    """Take out the arguments that are `settings`, and give those that are set.

    What is left must be among `others`.
    """
    for name in arguments.keys() - settings.model_fields.keys() - set(others):
        raise no_setting(name, [*settings.model_fields, *others, "min_support", "min_count"])
    taken = {name: arguments.pop(name) for name in arguments.keys() & settings.model_fields}
    return {
        name: value
        for name, value in taken.items()
        if value is not None and value is not settings.model_fields[name].default
    }


def speaks_python[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """Have the errors of a public function name its arguments."""

    @wraps(function)
    def respelt(*arguments: P.args, **keywords: P.kwargs) -> T:
        try:
            return function(*arguments, **keywords)
        except MfiError as error:
            error.in_python = in_python(error.args[0])
            raise

    return respelt


def in_python(message: str) -> str:
    """A flag with a value becomes `kind='all'`, and one without is a name in backticks."""
    return _FLAG.sub(_argument, message)


def _argument(found: re.Match[str]) -> str:
    if not found[1]:
        return found[0]
    name, value = found[1].replace("-", "_"), found[2] or ""
    field, rest = Settings.model_fields.get(name), found[0][2 + len(name) :]
    kind = field.annotation if field else None
    # A line of options to try has nothing but flags and their values.
    is_offered = found.string[: found.start()].rpartition("\n")[2].startswith("Try ")
    then = "," if found.string.startswith(" --", found.end()) else ""
    if kind is bool:
        return f"{name}=True{rest or then}"
    if value.isdigit() or value.isupper() or value.startswith(("'", '"')):
        return f"{name}={value}{then}"
    choices = get_args(kind) if get_origin(kind) is Literal else ()
    if value and (is_offered or value in choices or value[0].isdigit()):
        return f"{name}={value!r}{then}"
    return f"`{name}`{rest}"
