"""How to read the input, and what a transaction is."""

import codecs
import re
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from mfi_core.settings.base import BaseSettings, Duration, flag
from mfi_core.settings.job import properties
from mfi_core.settings.log_formats import LogFormat, log_format_of
from mfi_core.settings.time_format import EPOCH_UNITS, spark_pattern

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}
_SECRET_KEY = re.compile(r"pass|pwd|secret|token|credential|jaas|auth|signature|\bsas|key\b", re.I)
_OPTION_VALUES = {
    **dict.fromkeys(("quote", "escape", "comment"), (".?", "one character")),
    **dict.fromkeys(("multiline", "header"), ("true|false", "true or false")),
    "linesep": ("..?", "one or two characters"),
}
_MEANING = (
    *("items", "item_separator", "fields", "one_hot", "transaction", "session_gap", "weight"),
    *("time", "time_zone", "column", "where", "ignore_column", "by", "log_format", "template"),
)


def _repeated(given: object) -> object:
    """One value stands for a list of one, and a table for its `NAME=VALUE` pairs."""
    if isinstance(given, dict):
        return [f"{name}={value}" for name, value in given.items()]
    return [given] if isinstance(given, str) else given


def _split_names(given: tuple[str, ...]) -> tuple[str, ...]:
    """Commas part the names, except between backticks."""
    names = (name.strip() for text in given for name in re.findall(r"(?:`[^`]*`|[^,])+", text))
    return tuple(dict.fromkeys(filter(None, names)))


def _separator(text: str) -> str:
    if not text:
        raise ValueError("it is empty; give a character such as ';', or `tab` or `space`")
    return _SEPARATOR_NAMES.get(text.lower(), text)


def _encoding(name: str) -> str:
    try:
        "text".encode(name)
    except LookupError:
        raise ValueError(f"{name!r} is unknown; try utf-8, windows-1252 or utf-16") from None
    return codecs.lookup(name).name.removesuffix("-sig")


def _zone(name: str) -> str:
    try:
        return ZoneInfo(name).key
    except KeyError, ValueError, OSError:
        raise ValueError(f"{name!r} is unknown; write it like UTC or Europe/London") from None


def _time_format(text: str) -> str:
    if text not in EPOCH_UNITS:
        letters = re.sub("'[^']*'", "", spark_pattern(text))
        if "h" in letters and "a" not in letters:
            raise ValueError(
                f"{text!r} has a 12-hour clock without AM or PM, so noon would be midnight; "
                "write the hour as HH or %H, or add a or %p"
            )
    return text


def _log_format(text: str) -> str:
    log_format_of(text)
    return text


def _options(given: object) -> dict[str, str]:
    try:
        options = properties(given)
    except ValueError:
        raise ValueError("write it as KEY=VALUE, such as startingOffsets=latest") from None
    for key, value in options.items():
        pattern, wanted = _OPTION_VALUES.get(key.lower(), (".*", ""))
        if not re.fullmatch(pattern, value, re.IGNORECASE | re.DOTALL):
            raise ValueError(f"{key} takes {wanted}, not {value!r}")
    return options


Repeated = Annotated[tuple[str, ...], BeforeValidator(_repeated)]
Names = Annotated[Repeated, AfterValidator(_split_names)]
Separator = Annotated[str, AfterValidator(_separator)]


class InputSettings(BaseSettings):
    """The settings that sources and shapes read."""

    baskets: bool = Field(
        False, description="Read each line as one transaction. Default: on for .dat and .txt files."
    )
    items: str | None = Field(
        None,
        title="COLUMN",
        description="The column that holds the items: one item, an array, or text to split at "
        "--item-separator.",
    )
    item_separator: Separator | None = Field(
        None, description="The text between the items in a cell of --items, such as ';'."
    )
    fields: Names = Field(
        (),
        title="COLUMNS",
        description="Make an item column=value from each of these columns, given as A,B, or as "
        "'*' for all.",
    )
    one_hot: bool = Field(
        False,
        description="Read each column as an item, which a row holds if its cell is true or above "
        "0.",
    )
    transaction: Names = Field(
        (),
        title="COLUMNS",
        description="Merge the rows that agree in these columns, given as A,B, into one "
        "transaction.",
    )
    session_gap: Duration | None = Field(
        None,
        title="DURATION",
        description="End a key's transaction after this long without a row, such as 30m.",
    )
    lateness: Duration | None = Field(
        None,
        title="DURATION",
        description="How far out of time order the rows of a session may arrive. Default: the "
        "session gap.",
    )
    weight: str | None = Field(
        None, title="COLUMN", description="The column that says how many times each row counts."
    )
    by: Names = Field(
        (),
        title="COLUMN",
        description="Put each transaction in the group COLUMN=value, so that groups can be "
        "queried later. Repeats.",
    )
    time: str | None = Field(
        None, title="COLUMN", description="The column that says when each row happened."
    )
    time_format: Annotated[str, AfterValidator(_time_format)] | None = Field(
        None,
        title="PATTERN",
        description="How --time is written, such as dd-MM-yyyy, %d-%m-%Y or epoch. Default: ISO "
        "8601.",
    )
    time_zone: Annotated[str, AfterValidator(_zone)] = Field(
        "UTC",
        title="ZONE",
        description="The time zone of times that have no offset, and of day boundaries.",
    )
    log_format: Annotated[str, AfterValidator(_log_format)] | None = Field(
        None,
        title="FORMAT",
        description="Make columns of raw lines: access, syslog, log4j, logfmt, or a regular "
        "expression with named groups.",
    )
    template: str | None = Field(
        None,
        title="COLUMN",
        description="Add the column `template`: this text, with its variable parts as <*>.",
    )
    lookup: Repeated = Field(
        (),
        title="FILE:KEY",
        description="Add the columns of a small table, by a left join on the column KEY. Repeats.",
    )
    column: Repeated = Field(
        (),
        title="NAME=SQL",
        description="Add or replace a column, computed by a Spark SQL expression. Repeats.",
    )
    where: str | None = Field(
        None,
        title="SQL",
        description="Keep only the rows for which this Spark SQL condition is true.",
    )
    ignore_column: Repeated = Field(
        (), title="COLUMN", description="Take no items from this column. Repeats."
    )

    format: Annotated[str, AfterValidator(str.lower)] | None = Field(
        None,
        title="NAME",
        description="The format of INPUT, such as csv, text, json, parquet or xlsx. Default: by "
        "file extension.",
    )
    option: Annotated[dict[str, str], BeforeValidator(_options)] = Field(
        {},
        repr=False,
        title="KEY=VALUE",
        description="An option for the file reader or the Kafka connector. Repeats.",
    )
    separator: Separator | None = Field(
        None,
        description="The character between the cells of a line, or `tab` or `space`. Default: "
        "detected.",
    )
    encoding: Annotated[str, AfterValidator(_encoding)] = Field(
        "utf-8", title="NAME", description="The encoding of text, such as windows-1252 or utf-16."
    )
    skip_lines: int = Field(0, ge=0, description="Skip this many lines at the top of each file.")
    header: bool | None = Field(
        None,
        description="Whether the first row names the columns. Default: yes, except for baskets.",
    )
    record_schema: str | None = Field(
        None,
        title="DDL",
        description="The fields of JSON or Kafka records, such as 'id string, skus array<int>'. "
        "Default: inferred.",
    )
    bad_rows: Literal["fail", "skip"] = Field(
        "fail",
        description="Whether a malformed row stops the run, or is set aside in OUTPUT/bad_rows.",
    )
    rewritten: Literal["refuse", "replace", "append"] | None = Field(
        None,
        description="What to do when a file that was read has been overwritten: stop, replace its "
        "old rows, or keep them and append the new ones. Default: append for logs, "
        "otherwise refuse.",
    )
    files_per_window: int | None = Field(
        None, gt=0, description="Commit after every N new files. Default: all new files together."
    )
    records_per_window: int = Field(
        1_000_000, gt=0, lt=2**63, description="Commit after at most N Kafka records."
    )

    @model_validator(mode="after")
    def _check_input(self) -> Self:
        if self.baskets and (self.log_format or self.template):
            name = "--log-format" if self.log_format else "--template"
            raise ValueError(f"{name} makes columns, and --baskets has none; give --fields instead")
        vars(self).update(self._implied())  # past the freeze, and not among the fields that are set
        shapes = [flag(n) for n in ("baskets", "items", "fields", "one_hot") if getattr(self, n)]
        if len(shapes) > 1:
            raise ValueError(f"{' and '.join(shapes)} each say what a transaction is; give one")
        if self.transaction and not (self.items or self.fields):
            raise ValueError("--transaction groups the items of rows; give --items or --fields too")
        if self.transaction and self.weight:
            raise ValueError("--weight counts rows, and --transaction merges them; give one")
        for name, needed in (
            ("item_separator", "items"),
            ("session_gap", "transaction"),
            ("session_gap", "time"),
            ("lateness", "session_gap"),
            ("time_format", "time"),
        ):
            if getattr(self, name) and not getattr(self, needed):
                raise ValueError(f"{flag(name)} needs {flag(needed)}; give it too")
        if self.by and not getattr(self, "keeps_history", True):
            raise ValueError(
                "--by mines each group from the history, which a one-pass algorithm does not keep; "
                "use --algorithm exact"
            )
        if not all(name and sql for name, sql in self.derived):
            raise ValueError("--column: write it as NAME=SQL, such as 'hour=hour(time)'")
        if not all(path and key for path, key in self.lookups):
            raise ValueError("--lookup: write it as FILE:KEY, such as products.csv:sku")
        return self

    def _implied(self) -> dict[str, Any]:
        """What --log-format and --template stand for, where nothing else is said."""
        implied: dict[str, Any] = {}
        fields: tuple[str, ...] = ()
        if self.log_format:
            fields, columns = self.log.fields, self.log.columns
            implied["time"] = "time" if "time" in columns else None
            is_made = "template" in (*columns, *(name for name, _ in self.derived))
            if self.mentions("template") and not is_made:
                implied["template"] = self.log.message or "message"
            elif self.takes_every_cell and not is_made:
                implied["template"] = self.log.message
        if self.takes_every_cell:
            has_template = (self.template or implied.get("template")) and "*" not in fields
            fields += ("template",) if has_template else ()
            implied["fields"] = tuple(name for name in fields if name not in self.by)
        return {name: value for name, value in implied.items() if not getattr(self, name)}

    @property
    def log(self) -> LogFormat:
        assert self.log_format
        return log_format_of(self.log_format)

    @property
    def joins_lines(self) -> bool:
        """Whether the lines below a log record's first can affect the transactions."""
        if self.log_format in (None, "access"):
            return False
        name = self.log.message
        names = ["line", "exception", *filter(None, [name])]
        # A template is of the first line alone, and takes the message's place under `*`.
        in_all = name and "*" in self.fields and name not in (self.template, *self.ignore_column)
        return bool(in_all) or any(map(self.model_copy(update={"template": None}).mentions, names))

    @property
    def needs_time(self) -> bool:
        """Whether event time was asked for, and is not just what --log-format has to offer."""
        return bool("time" in self.model_fields_set or self.session_gap or getattr(self, "last", 0))

    @property
    def derived(self) -> list[tuple[str, str]]:
        """The name and the SQL of each `--column`."""
        parts = (text.partition("=") for text in self.column)
        return [(name.strip().strip("`"), sql.strip()) for name, _, sql in parts]

    @property
    def lookups(self) -> list[tuple[str, str]]:
        """The file and the key of each `--lookup`."""
        return [(path, key) for path, _, key in (text.rpartition(":") for text in self.lookup)]

    @property
    def takes_every_cell(self) -> bool:
        """Whether the shape is baskets, given or by default."""
        return not (self.items or self.fields or self.one_hot)

    @property
    def named_columns(self) -> list[str]:
        """The columns that settings name outright."""
        names = (self.items, *self.fields, *self.transaction, *self.by, self.weight, self.time)
        return [name for name in (*names, self.template, *(k for _, k in self.lookups)) if name]

    def mentions(self, column: str) -> bool:
        """Whether a setting may refer to `column`, by name or inside SQL."""
        texts = (*self.named_columns, self.where or "", *(sql for _, sql in self.derived))
        word = re.compile(rf"(?<!\w){re.escape(column)}(?!\w)", re.IGNORECASE)
        return any(word.search(text) for text in texts)

    def reads(self, column: str) -> bool:
        """Whether the cells of `column` can affect the transactions."""
        if self.log_format and column.lower() in ("line", "value"):
            return True
        return not (self.items or self.fields) or "*" in self.fields or self.mentions(column)

    def source_option(self, key: str) -> str | None:
        """An `--option`, whose keys Spark takes in any letter case."""
        return {name.lower(): value for name, value in self.option.items()}.get(key.lower())

    @property
    def quote(self) -> str:
        """The character that quotes a cell; empty if none does."""
        given = self.source_option("quote")
        return '"' if given is None else given

    def meaning(self) -> dict[str, Any]:
        """What a transaction is. How files are written may change between runs; this may not."""
        meaning = self.model_dump(mode="json", include=set(_MEANING), exclude_defaults=True)
        # A lookup's folder may move, and its URL may hold a password.
        lookups = [f"{path.rstrip('/').rpartition('/')[2]}:{key}" for path, key in self.lookups]
        return meaning | ({"lookup": lookups} if lookups else {})

    def secrets(self) -> list[str]:
        """What no message may show, longest first. A JAAS line is also quoted in pieces."""
        values = [value for key, value in self.option.items() if _SECRET_KEY.search(key)]
        inside = r"""(?:password|secret|token)\w*\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s;]+))"""
        for value in self.option.values():
            values += ["".join(found) for found in re.findall(inside, value, re.IGNORECASE)]
        for text in (*self.option.values(), *self.lookup):
            values += re.findall(r"://[^/:@]*:([^@]+)@", text)
        return sorted(set(filter(None, values)), key=len, reverse=True)
