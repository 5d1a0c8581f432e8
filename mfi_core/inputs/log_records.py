"""Where the records of a raw log start, and whether a file is such a log at all."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mfi_core.errors import MfiError, Unreadable
from mfi_core.inputs.advice import excerpt, shown
from mfi_core.inputs.lines import Lines
from mfi_core.inputs.values import as_bytes, mask
from mfi_core.settings import InputSettings
from mfi_core.settings.log_formats import LOG_FORMATS, LogFormat

_SAMPLES = (1 << 12, 1 << 20)  # bytes at the top of a file, in which a record must start
_BANNER = 50  # lines
_ESCAPE = 0x1B
_TRACE = (
    r"^(\s|Caused by|Traceback|During handling|The above exception|[\w.$]+(Exception|Error)\b|$)"
)


def uncoloured(lines: pa.Array) -> pa.Array:
    """Without the escape codes that a program writes for a terminal."""
    if (np.frombuffer(as_bytes(lines), np.uint8) != _ESCAPE).all():
        return lines
    return pc.replace_substring_regex(lines, r"\x1b\[[\d;]*[mK]", "")


def starts(lines: pa.Array, log: LogFormat) -> np.ndarray:
    """Whether each line starts a record. It may have its line end."""
    return mask(pc.match_substring_regex(pc.ascii_rtrim(uncoloured(lines), "\r\n"), log.start))


def open_lines(lines: Lines, log: LogFormat) -> int:
    """How many lines the last record has, to which more may yet be added."""
    for some in (lines.array[-100:], lines.array):
        if len(found := np.flatnonzero(starts(some, log))):
            return len(some) - int(found[-1])
    return lines.size


def next_line(data: bytes, encoding: str, log: LogFormat) -> tuple[bool, bool]:
    """Of the first line that is not blank: whether it has ended, and whether it starts a record."""
    lines = Lines(data, encoding).array
    first = lines.filter(pc.invert(pc.ascii_is_space(lines)))[:1]
    return "".join(first.to_pylist()).endswith(("\r", "\n")), bool(starts(first, log).any())


def check_format(
    path: str, read: Callable[[int], bytes], encoding: str, skip: int, settings: InputSettings
) -> None:
    """Refuse a file in which no record starts, unless it is a stack trace that rotation cut off."""
    for size in _SAMPLES:
        lines = pc.ascii_rtrim(Lines(read(size), encoding).below(skip).array, "\r\n")
        if _fits(lines := uncoloured(lines), str(settings.log_format), settings.log):
            return
    in_trace = mask(pc.match_substring_regex(lines, _TRACE))
    if not in_trace[:1].all() or 2 * in_trace.sum() < len(lines):
        message = misfit(shown(path), lines, settings)
        # A program that has just started may have written only its banner.
        may_wait = len(lines) <= _BANNER or getattr(settings, "follow", False)
        raise Unreadable(message, path) if may_wait else MfiError(message)


def _fits(lines: pa.Array, name: str, log: LogFormat) -> bool:
    """Both syslog and log4j may start with an ISO time. Only in log4j does a level follow it."""
    lines = lines.filter(starts(lines, log))[:100]
    if name not in ("syslog", "log4j"):
        return len(lines) > 0
    found = pc.extract_regex(lines, LOG_FORMATS["log4j"].start)
    levels = (g for n, g in zip(found.type.names, found.flatten(), strict=True) if "level" in n)
    has_level = mask(pc.not_equal(pc.binary_join_element_wise(*levels, ""), ""))
    return bool((has_level == (name == "log4j")).any())


def misfit(subject: str, lines: pa.Array, settings: InputSettings) -> str:
    """The message for lines of which none is in the format."""
    first = "".join(lines.filter(pc.not_equal(lines, ""))[:1].to_pylist())
    cures = [f"give --log-format {n}" for n, log in LOG_FORMATS.items() if _fits(lines, n, log)]
    if first.startswith("{"):
        cures = ["it looks like JSON, so give --format json in place of --log-format"]
    cures.append("give a regular expression that fits, or leave such files out of INPUT")
    wanted = f"is like '{settings.log.example}'" if settings.log.example else "matches it"
    return (
        f"{subject} does not fit --log-format, as no line at its top {wanted}\n"
        f"It reads: {excerpt(first, 200)}. {cures[0][0].upper()}{cures[0][1:]}"
    )
