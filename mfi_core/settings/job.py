"""How the job runs."""

import re
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from mfi_core.settings.base import BaseSettings, Duration

# Spark would expand `${...}` even between backticks.
_NAME_PART = r"[\w-]+|`(?:(?!\$\{)[^`])+`"


def properties(given: object) -> dict[str, str]:
    """Spark properties from `KEY=VALUE` strings, or from a table, which TOML nests at each dot."""
    if not isinstance(given, dict):
        pairs = [str(pair).partition("=") for pair in _listed(given)]
        if not all(key and equals for key, equals, _ in pairs):
            raise ValueError("write it as KEY=VALUE, such as spark.driver.memory=4g")
        return {key.strip(): value for key, _, value in pairs}
    flat: dict[str, str] = {}
    for key, value in given.items():
        if isinstance(value, dict):
            flat |= {f"{key}.{inner}": text for inner, text in properties(value).items()}
        else:
            flat[key] = str(value).lower() if isinstance(value, bool) else str(value)
    return flat


def _master(url: str) -> str:
    if not re.fullmatch(r"local(\[(\*|[1-9]\d*)(, *\d+)?\]|-cluster\[.+\])?|yarn|\w+://.+", url):
        raise ValueError(f"{url!r} is no master; write it like local[4], yarn or spark://host:7077")
    return url


def quoted_table(name: str) -> str:
    """A table's name with each part in backticks, so that Spark takes none of it for SQL."""
    if not re.fullmatch(rf"({_NAME_PART})(\.({_NAME_PART}))*", name):
        raise ValueError(
            f"{name!r} is no table's name; write it like main.shop.orders, with backticks around "
            "a part that holds more than letters, digits, _ and -"
        )
    return ".".join(f"`{part.strip('`')}`" for part in re.findall(_NAME_PART, name))


def _table(name: str) -> str:
    quoted_table(name := name.removeprefix("table://"))
    return name


def _listed(given: object) -> list[object]:
    return list(given) if isinstance(given, list | tuple) else [given]


class JobSettings(BaseSettings):
    """The settings of the Spark session, the stream and the output."""

    follow: bool = Field(False, description="Keep running and wait for new data.")
    trigger: Duration | None = Field(
        None,
        title="DURATION",
        description="With --follow, look for new data only this often, such as 1m. "
        "Default: as soon as it arrives.",
    )
    snapshot_every: int = Field(
        1, gt=0, description="Take a snapshot at every Nth window, and at the end of a run."
    )
    keep_snapshots: int | None = Field(
        None, gt=0, description="Remove all but the latest N snapshots. Default: keep all."
    )
    to_table: Annotated[str, AfterValidator(_table)] | None = Field(
        None, title="NAME", description="Also append each snapshot to this catalog table, once."
    )
    new_checkpoint: bool = Field(
        False,
        description="No longer needed. It is ignored for files, and refused where it would count "
        "other input twice.",
    )
    threads: int | None = Field(
        None, gt=0, description="Run on this many threads, never on Spark. Default: every core."
    )
    master: Annotated[str, AfterValidator(_master)] | None = Field(
        None, title="URL", description="Run on Spark, at this master URL, such as local[4] or yarn."
    )
    conf: Annotated[dict[str, str], BeforeValidator(properties)] = Field(
        {}, repr=False, description="Set a Spark property. Repeats."
    )
    verbose: bool = Field(False, description="Show Spark's own log, and stack traces.")
