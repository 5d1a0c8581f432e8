"""`--time-format`, written for Spark or for strftime, as the pattern that Spark parses with."""

import re

# Microseconds in a unit. Plain `epoch` tells the unit from the size of each number.
EPOCH_UNITS = {"epoch": None, "epoch-s": 10**6, "epoch-ms": 10**3, "epoch-us": 1}

_STRFTIME = {
    **{"Y": "yyyy", "y": "yy", "m": "MM", "b": "MMM", "B": "MMMM", "d": "dd", "e": "d", "j": "DDD"},
    **{"H": "HH", "I": "hh", "p": "a", "M": "mm", "S": "ss", "f": "SSSSSS", "%": "%"},
    **{"z": "[XXX][XX]", "Z": "z", "F": "yyyy-MM-dd", "T": "HH:mm:ss"},
}
_QUOTED = "'[^']*'"


def spark_pattern(time_format: str) -> str:
    """A pattern that also takes `1/2/2011` for `dd/MM/yyyy`. Raises `ValueError`."""
    pattern = time_format
    if "%" in pattern:
        pattern = re.sub(r"%-?(.?)|[^%]*[A-Za-z][^%]*", _from_strftime, pattern)
    letters = set(re.sub(rf"{_QUOTED}|[^A-Za-z]", "", pattern))
    mistaken = letters - set("yMLdDHhkKamsSVzOXxZ") or {"D", "M"} <= letters
    if mistaken or not letters or ({"y", "d"} <= letters and not letters & {"M", "L"}):
        raise ValueError(
            f"{time_format!r} is not a pattern that can be read; write it like "
            "'dd/MM/yyyy HH:mm:ss' (MM is the month, mm the minute), '%d/%m/%Y' or epoch"
        )
    lone_pair = r"(?<![A-Za-z])([dMHh])\1(?![A-Za-z])"
    return re.sub(f"{_QUOTED}|{lone_pair}", lambda found: found[1] or found[0], pattern)


def has_zone(pattern: str) -> bool:
    """Whether times in this pattern carry their own zone or offset."""
    return bool(re.search("[VzOXxZ]", re.sub(_QUOTED, "", pattern)))


def _from_strftime(found: re.Match[str]) -> str:
    if found[1] is None:
        return f"'{found[0]}'"
    if found[1] not in _STRFTIME:
        raise ValueError(f"{found[0]} is not supported; use {' '.join('%' + c for c in _STRFTIME)}")
    return _STRFTIME[found[1]]
