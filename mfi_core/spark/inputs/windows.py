"""One basic window of the input: its transactions, its bad rows, and what to say about it."""

import re
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple
from urllib.parse import unquote

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from mfi_core.errors import MfiError
from mfi_core.settings import Settings
from mfi_core.spark.inputs.advice import excerpt
from mfi_core.spark.inputs.checks import listed
from mfi_core.spark.inputs.json_records import JsonFields
from mfi_core.spark.inputs.layouts import unreadable
from mfi_core.spark.inputs.locations import shown
from mfi_core.spark.inputs.preparing import Preparer
from mfi_core.spark.inputs.sessions import Sessions, all_sessions
from mfi_core.spark.inputs.shapes import grouped, shaped, united
from mfi_core.spark.inputs.sql import first_sentence, url_decoded
from mfi_core.spark.inputs.tables import Table
from mfi_core.store.carry import Carry, InputFile
from mfi_core.store.files import Files

# Given the JSON schema so far, and whether to number the rows.
ReadTables = Callable[[JsonFields, bool], list[Table]]

_WRONG_SQL = (
    r"\[(INVALID_PARAMETER_VALUE|INVALID_DATETIME_PATTERN|USER_RAISED_EXCEPTION).*"
    r"|PatternSyntaxException: .*"
)
_NO_ROWS = (
    "items array<string>, weight long, time long, instant timestamp, key string, problem string, "
    "file string, row long, text string"
)


class Outcome(NamedTuple):
    """What to tell the user about a window, and what to hand to the next one."""

    notices: list[str]
    carry: Carry | None


class InputWindow:
    """Call `transactions`, then `bad_rows` or `refusal` if it had any, then `finish`."""

    def __init__(
        self,
        spark: SparkSession,
        read: ReadTables,
        prepare: Preparer,
        settings: Settings,
        files: Sequence[InputFile] = (),
    ):
        self.files = list(files)
        self._spark, self._read, self._prepare, self._settings = spark, read, prepare, settings
        self._now = time.time()
        self._fields = JsonFields(None, settings)
        self._sessions: Sessions | None = None

    def transactions(self, carry: Carry | None, files: Files) -> DataFrame:
        """A row for each transaction and each bad row. `files` is OUTPUT."""
        carry = carry or Carry()
        self._fields = JsonFields(carry.json_fields, self._settings)
        rows = self._rows(located=False)
        if self._settings.session_gap:
            self._sessions = Sessions(rows, self._settings, carry, files)
        return self._merged(rows)

    def all_transactions(self) -> DataFrame:
        """The same, where this window is the whole input."""
        return self._merged(self._rows(located=False))

    def _rows(self, located: bool) -> DataFrame:
        tables = map(self._prepare, self._read(self._fields, located))
        rows = [shaped(table, self._settings, self._now, located) for table in tables]
        if rows:
            return united(rows)
        unset = {"weight": self._settings.weight, "time": self._settings.time}
        unset["key"] = "".join(self._settings.transaction)
        empty = self._spark.createDataFrame([], _NO_ROWS)
        return empty.drop(*(name for name, setting in unset.items() if not setting))

    def _merged(self, rows: DataFrame) -> DataFrame:
        if self._sessions:
            return self._sessions.transactions(rows)
        if self._settings.session_gap:
            return all_sessions(rows, self._settings)
        return grouped(rows, self._settings) if self._settings.transaction else rows

    def bad_rows(self) -> DataFrame:
        """`file`, `row`, `problem` and `text`. Reads the input again, to number its rows."""
        bad = self._merged(self._rows(located=True)).where(F.col("problem").isNotNull())
        file = F.regexp_replace(url_decoded(F.col("file")), "^file:/+|(?<=://)[^/@]*:[^/]*@", "")
        local = F.when(F.col("file").startswith("file:"), "/").otherwise("")
        return bad.select(F.concat(local, file).alias("file"), "row", "problem", "text")

    def refusal(self) -> MfiError:
        """The error that names the first bad row."""
        first = self.bad_rows().orderBy("file", "row").first()
        if first is None:
            return MfiError("the input changed while it was being read; run again")
        place = f"{first.file}, row {first.row}" if first.file else "a session"
        cure = "Mend the file, or give" if self.files else "Give"
        return MfiError(
            f"{excerpt(place, 400)}: {excerpt(first.problem, 300)}\n"
            f"It reads: {excerpt(first.text)}. {cure} --bad-rows skip to set such rows aside"
        )

    def explain(self, error: BaseException) -> MfiError | None:
        """The input's part in an error that Spark raised during the pass, if it has one."""
        trace = str(error)
        causes = re.findall(r"^Caused by: [\w.$]+:? ?(.*)", trace, re.MULTILINE) or [trace]
        named = re.search(r"(?:reading|decoding|in|read) file:? (\S+?)\.?(?:\s|$)", trace)
        if (named and "FAILED_READ_FILE" in trace) or (
            named and "_LEGACY_ERROR_TEMP_2063" in trace
        ):
            path = shown(unquote(named[1]))
            if any(shown(file.path) == path for file in self.files):
                return unreadable(path, first_sentence(causes[-1]))
        if self.files and re.search(r"DecompressorStream|ZlibDecompressor|BZip2Input", trace):
            packed = [file.path for file in self.files if file.path.endswith((".gz", ".bz2"))]
            return MfiError(
                f"one of {listed(packed)} cut short or damaged; mend it or move it away"
            )
        if re.search(r"`charset`|UnsupportedCharsetException|UnsupportedEncodingException", trace):
            return MfiError(f"--encoding: Java lacks {self._settings.encoding}; save it as UTF-8")
        if self._settings.option and (found := re.search("For input string: .*", trace)):
            return MfiError(
                f"--option: Spark cannot read a value ({excerpt(found[0])}); check each"
            )
        if found := re.search(_WRONG_SQL, trace):
            return MfiError(f"--column, --where or --time-format: {first_sentence(found[0])}")
        return None

    def finish(self, files: Files, transactions: int) -> Outcome:
        """After the pass, which found this many transactions."""
        carry, notices = self._sessions.finish() if self._sessions else (Carry(), [])
        if not (transactions or notices):
            paths = [file.path for file in self.files]
            if self._settings.where:
                notices.append(f"--where matched no row of this window: {self._settings.where}")
            elif paths:
                notices.append(f"{listed(paths)} read, and gave no transaction")
        carry = carry.model_copy(update={"json_fields": self._fields.to_carry()})
        return Outcome(notices, None if carry == Carry() else carry)
