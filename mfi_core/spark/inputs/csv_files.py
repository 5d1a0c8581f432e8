"""CSV files as tables, through Spark's parser. Every cell is text."""

import re
from collections.abc import Sequence

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from mfi_core.spark.inputs import text
from mfi_core.spark.inputs.layouts import Layout, column_names
from mfi_core.spark.inputs.scans import NOT_BLANK, NTH, Scan
from mfi_core.spark.inputs.sql import literal, quoted, regex
from mfi_core.spark.inputs.tables import (
    FILE,
    PROBLEM,
    ROW,
    TEXT,
    Table,
    distinct_columns,
    down_the_file,
    placed,
)

WORTH_SPLITTING = 16 << 20  # bytes


def csv_table(scan: Scan, layout: Layout) -> Table:
    """The rows that are not empty, under the names in the header."""
    settings, separator = scan.settings, str(layout.separator)
    aliases = distinct_columns(column_names(layout.columns))
    columns = list(map(quoted, aliases))
    misfit = F.col(TEXT)
    has_cells = F.expr(f"coalesce({', '.join(columns)}) IS NOT NULL")
    frame = _parsed(scan, layout, list(aliases)).where(
        (has_cells | misfit.rlike(f'[^\\s"{regex(separator)}]')) & ~_is_header(columns, layout)
    )

    # A flag with invalid bytes is no flag, so it is found anyway.
    is_text = settings.mentions if settings.one_hot else settings.reads
    used = [quoted(column) for column, name in aliases.items() if is_text(name)]
    wrong_width = f"it does not have the {len(columns)} cells of the first row"
    problem = F.coalesce(
        text.bad_bytes(F.expr(f"concat_ws('', {', '.join(used) or 'NULL'})"), settings),
        F.when(~misfit.rlike(_padded_row(layout, settings.quote)), wrong_width),
        F.when(_swallows_rows(F.col(columns[-1]), layout), text.UNCLOSED_QUOTE),
    )
    ours = {PROBLEM: problem}
    if scan.located:
        joined = F.array_join(F.expr(f"array({', '.join(columns)})"), separator, "")
        ours[TEXT] = F.coalesce(_bare(misfit), joined)
    return Table(frame.withColumns(ours), scan.origin, aliases)


def csv_records(scan: Scan, layout: Layout) -> DataFrame:
    """Ragged rows as TEXT, as they were written. Each may span lines."""
    first, quote = F.col("first"), F.lit(scan.settings.quote)
    # A row of one cell fits, so it has no TEXT. If it ends in a line break it was never closed.
    closing = F.when(first.endswith("\n"), "").otherwise(quote)
    alone = F.concat(quote, F.replace(first, quote, F.concat(quote, quote)), closing)
    return (
        _parsed(scan, layout, ["first"])
        .withColumn(TEXT, F.coalesce(_bare(F.col(TEXT)), alone))
        .drop("first")
    )


def _parsed(scan: Scan, layout: Layout, columns: Sequence[str]) -> DataFrame:
    """The rows below the header, by position. One of another width also has its TEXT."""
    reader = scan.reader(
        "csv",
        escape=scan.settings.quote,
        multiLine=str(layout.multi_line or not _splits(scan, layout)),
        # Left to detect it, the parser runs rows together where the line ends are mixed.
        lineSep=layout.newline,
        ignoreLeadingWhiteSpace="true",
        ignoreTrailingWhiteSpace="true",
        columnPruning="false",
    )
    header_is_first = layout.header and layout.skip == 1 and not scan.located
    reader = reader.options(
        sep=str(layout.separator).replace("\\", "\\\\"),
        encoding=scan.settings.encoding,
        header=header_is_first,
        mode="PERMISSIVE",
        enforceSchema=True,
        columnNameOfCorruptRecord=TEXT,
    )
    schema = T.StructType([T.StructField(name, T.StringType()) for name in (*columns, TEXT)])
    read = scan.load(reader.schema(schema))
    numbered = scan.located or layout.skip > header_is_first
    frame = placed(read, "*", ordered=numbered)
    return _numbered(frame, scan, layout, columns) if numbered else frame


def _numbered(frame: DataFrame, scan: Scan, layout: Layout, columns: Sequence[str]) -> DataFrame:
    """The parser passes over blank lines, so a row is placed by the other lines above it."""
    cells = F.expr(f"concat_ws(',', {', '.join(map(quoted, columns))}, '.')")
    spans = 1 + F.regexp_count(F.coalesce(_bare(F.col(TEXT)), cells), F.lit(r"\n\s*\S"))
    frame = frame.withColumn(NTH, F.sum(spans).over(down_the_file()) - spans + 1)
    frame = frame.where(F.col(NTH) > layout.skip)
    if not scan.located:
        return frame
    lines = scan.lines().where(F.col(TEXT).rlike(NOT_BLANK)).select(FILE, NTH, ROW)
    return frame.join(lines, [FILE, NTH], "left").withColumn(ROW, F.coalesce(ROW, NTH))


def _splits(scan: Scan, layout: Layout) -> bool:
    """Whether to share large files among tasks, which is right if no line ends inside quotes.

    Finding that out takes a pass, but one that is much quicker than parsing.
    """
    settings, quote = scan.settings, regex(scan.settings.quote)
    large = [f for f in scan.files if f.bytes > WORTH_SPLITTING and not f.path.endswith(".gz")]
    escapes = settings.source_option("escape") or settings.source_option("multiLine")
    if not (large and quote) or escapes or settings.encoding != "utf-8":
        return False
    line = F.col("value")
    opened = f"(?:^|{regex(str(layout.separator))})[ \\t]*{quote}(?:[^{quote}]++|{quote}{quote})*+$"
    lines = scan.load(scan.reader("text"))
    return lines.where(line.contains(settings.quote) & line.rlike(opened)).count() == 0


def _bare(row: Column) -> Column:
    return F.btrim(row, F.lit("\r\n"))


def _padded_row(layout: Layout, quote: str) -> str:
    """A pattern for rows that differ from the header only by empty cells on the right."""
    part, mark, width = regex(str(layout.separator)), regex(quote), len(layout.columns)
    named = max((i + 1 for i, name in enumerate(layout.columns) if name), default=width)
    in_quotes = f"(?: *{mark}(?:[^{mark}]++|{mark}{mark})*+{mark})?+" if quote else ""
    cell = f"{in_quotes}(?:(?!{part}).)*+"
    return rf'(?s)\A[\r\n]*+(?:{cell}{part}){{{named - 1},{width - 1}}}+{cell}[\s"{part}]*+\z'


def _is_header(columns: Sequence[str], layout: Layout) -> Column:
    """Exports that were joined end to end repeat their header. Data may resemble a terse one."""
    # Each export may bring its byte-order mark, behind which a quote is not taken off.
    marked = f"startswith({columns[0]}, '{text.BOM}')"
    first = f"IF({marked}, btrim({columns[0]}, '{text.BOM}\"'), {columns[0]})"
    named = zip((first, *columns[1:]), layout.columns, strict=True)
    same = [f"{column} <=> {literal(name)}" for column, name in named if re.search(r"\D\D", name)]
    return F.expr(" AND ".join(same[:8])) if len(same) > 1 else F.lit(False)


def _swallows_rows(last: Column, layout: Layout) -> Column:
    """Whether the last cell is an unclosed quote that has taken in the rows below it.

    In any other cell that leaves the row short. The parser keeps the opening quote if it meets
    a stray one, and else reads on to the end of the file.
    """
    part = regex(str(layout.separator))
    row = f"(?:[^\\n]*?{part}){{{len(layout.columns) - 1}}}[^\\n]*+"
    to_the_end = last.rlike(
        f"\\n\\s*\\z|\\n{row}\\n{row}\\z" if len(layout.columns) > 1 else r"\n\z"
    )
    return last.contains("\n") & (last.startswith('"') | to_the_end)
