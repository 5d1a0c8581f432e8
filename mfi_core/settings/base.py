"""What all settings share: validation with messages for people, fractions and durations."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from fractions import Fraction
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError

from mfi_core.errors import MfiError

_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


def as_labels(given: object) -> tuple[str, ...]:
    """One item or several, spelled as blocks spell them."""

    def is_many(value: object) -> bool:
        return isinstance(value, Iterable) and not isinstance(value, str | bytes)

    items: Any = list(given) if is_many(given) else [given]  # type: ignore[call-overload]
    if any(map(is_many, items)):
        raise MfiError("an item cannot be a list; give one item, or one list of items")
    # One missing value makes floats of all of a pandas column's ids.
    whole = (int(item) if isinstance(item, float) and item.is_integer() else item for item in items)
    return tuple(str(item).strip() for item in whole)


def flag(name: str) -> str:
    """The command-line spelling of a setting."""
    return "--" + name.replace("_", "-")


def fraction(value: object) -> Fraction:
    """`0.07`, `"0.07"` or `"7%"` as exactly 7/100, and the float `5 / 6` as exactly 5/6."""
    if isinstance(value, float) and 0 < value < 1:
        simple = Fraction(value).limit_denominator(10**9)
        if float(simple) == value:
            return simple
    text = str(value).strip()
    try:
        return Fraction(text.removesuffix("%").strip()) / (100 if text.endswith("%") else 1)
    except ValueError, ZeroDivisionError:
        raise ValueError(f"{text!r} is not a number; write it like 0.01 or 1%") from None


def seconds(duration: str) -> int:
    """The length of a duration such as `30m` or `7d`."""
    match = re.fullmatch(r"([0-9]+)([smhdw])", duration)
    if not match or int(match[1]) == 0:
        raise ValueError(f"{duration!r} is not a duration; write it like 45s, 30m, 12h, 7d or 2w")
    return int(match[1]) * _UNIT_SECONDS[match[2]]


def _duration(text: str) -> str:
    seconds(text)
    return text


Duration = Annotated[str, AfterValidator(_duration)]


def no_setting(name: str, known: Iterable[str]) -> MfiError:
    close = get_close_matches(name, list(known), n=1)
    cure = f"did you mean {close[0]!r}?" if close else "see `mfi run --help`"
    return MfiError(f"there is no setting {name!r}; {cure}")


class BaseSettings(BaseModel):
    """Frozen and validated. A field is a flag, a TOML key and a Python argument at once."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    @classmethod
    def of(cls, **values: Any) -> Self:
        """Validate `values`, where None means "not given". Raises `MfiError`."""
        given = {k: v for k, v in values.items() if v is not None or k not in cls.model_fields}
        try:
            return cls(**given)
        except ValidationError as error:
            first = error.errors()[0]
            name = str(first["loc"][0]) if first["loc"] else ""
            if first["type"] == "extra_forbidden":
                raise no_setting(name, cls.model_fields) from None
            if first["type"] == "value_error":
                cause = str(first["ctx"]["error"])
            else:
                cause = f"{first['msg'].replace('Input', 'it', 1)}, not {first['input']!r}"
            raise MfiError(f"{flag(name)}: {cause}" if name else cause) from None
