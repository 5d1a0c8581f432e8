"""Lines of text as tables: raw lines, baskets, and cells parted by a separator."""

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from mfi_core.settings import InputSettings
from mfi_core.spark.inputs.advice import matching, no_column, not_text
from mfi_core.spark.inputs.layouts import Layout, column_names
from mfi_core.spark.inputs.sql import garbled, literal, message, quoted, regex, repaired
from mfi_core.spark.inputs.tables import BASKET, PROBLEM, TEXT, Table, distinct_columns

BOM = "\ufeff"
UNCLOSED_QUOTE = "a quote is opened and not closed"
_SPMF_METADATA = "^@(CONVERTED_FROM_|[A-Z_]+=)"
_CELLS = "__mfi_cells"
_MOST_POSITIONS = 200


def decoded(raw: Column, encoding: str) -> Column:
    """Bytes as text, with U+FFFD for those that are not valid."""
    if encoding == "utf-8":
        return repaired(raw.cast("string"))
    return F.decode(raw.cast("binary"), encoding)


def bad_bytes(text: Column, settings: InputSettings) -> Column:
    return F.when(garbled(text), not_text(settings.encoding))


def cells_of(line: Column, separator: str | None, quote: str) -> Column:
    """A line's cells, with their quotes taken off; null if one of them is never closed."""
    if separator is None:
        return F.split(F.btrim(line, F.lit(" \t")), r"\s+")
    plain = F.split(line, regex(separator))
    if not quote:
        return plain
    end, space = regex(separator), f"[ \\t&&[^{regex(separator[0])}]]*+"
    closed = "|".join(f"{q}((?:[^{q}]++|{q}{q})*+){q}" for q in map(regex, quote))
    cell = rf"(?s)\G{space}(?:{closed}|(?![{regex(quote)}])(.*?)){space}{end}"
    # Each cell that is well formed becomes its content and a NUL, which no good row holds.
    content = "".join(f"${group + 1}" for group in range(len(quote) + 1))
    marked = F.regexp_replace(F.concat(line, F.lit(separator)), cell, content + "\0")
    for mark in quote:
        marked = F.replace(marked, F.lit(mark * 2), F.lit(mark))
    whole = F.nullif(F.regexp_extract(marked, r"(?s)\A(.*)\x00\z", 1), F.lit(""))
    has_quote = line.contains(quote[0]) | line.contains(quote[-1])
    return F.when(has_quote, F.split(whole, "\0")).otherwise(plain)


def line_table(lines: DataFrame, origin: str, settings: InputSettings) -> Table:
    """Raw lines as the column `line`."""
    line = F.col(TEXT)
    frame = lines.where(F.btrim(line, F.lit(" \t\r\n")) != "")
    return Table(frame.withColumns({"line": line, PROBLEM: bad_bytes(line, settings)}), origin)


def basket_table(lines: DataFrame, layout: Layout, origin: str, settings: InputSettings) -> Table:
    """Each line as a basket, less the cells of columns that are ignored or have another use."""
    line = F.col(TEXT)
    lines = lines.where(~(line.startswith("@") & line.rlike(_SPMF_METADATA)))
    # Files that were joined end to end keep their byte-order marks.
    unmarked = F.when(line.startswith(BOM), F.replace(line, F.lit(BOM))).otherwise(line)
    lines = lines.withColumn(TEXT, unmarked)
    if comment := settings.source_option("comment"):
        lines = lines.where(~line.startswith(comment))
    names = column_names(layout.columns or [""] * _MOST_POSITIONS)
    left_out = []
    for name in filter(None, (*settings.ignore_column, settings.weight, settings.time)):
        left_out += (found := matching(name, names))
        if name in settings.ignore_column and not found:
            cure = "without --header the columns are _c0, _c1 ..."
            raise no_column(origin, name, layout.columns, "" if layout.header else cure)
    uses_columns = settings.named_columns or settings.where or settings.column
    used = {n: i for i, n in enumerate(names) if uses_columns and settings.mentions(n)}
    problem = bad_bytes(line, settings)
    if layout.separator is None and not (left_out or uses_columns):
        # The engine splits a plain line, with Arrow, several times as fast as Spark would.
        return Table(lines.withColumns({BASKET: line, PROBLEM: problem}), origin)

    cells = F.col(_CELLS)
    basket = F.filter(cells, lambda _, i: ~i.isin(left_out)) if left_out else cells
    columns = {name: F.trim(F.get(cells, i)) for name, i in used.items()}
    unclosed = f"{UNCLOSED_QUOTE}; if a cell holds a line break, give --option multiLine=true"
    problem = problem.when(cells.isNull(), unclosed)
    frame = _split(lines, layout.separator, settings.quote)
    return Table(
        frame.withColumns({"line": line, **columns, BASKET: basket, PROBLEM: problem}), origin
    )


def cell_table(lines: DataFrame, layout: Layout, origin: str, settings: InputSettings) -> Table:
    """Lines whose cells are the layout's columns; any number of cells, if it has none."""
    frame = _split(lines, layout.separator, settings.quote)
    return _bound(frame, layout, origin, settings)


def arff_table(lines: DataFrame, layout: Layout, origin: str, settings: InputSettings) -> Table:
    """The data of Weka's format, dense or sparse (`{0 t, 3 t}`). `?` is a missing value."""
    line = F.col(TEXT)
    # A backslash escapes a quote, where CSV doubles it.
    doubled = F.regexp_replace(line, r"""\\(['"])""", "$1$1")
    pair = F.lit(r"""[{,]\s*(\d+)\s+('(?:[^']|'')*+'|"(?:[^"]|"")*+"|[^,}]*)""")
    positions = F.regexp_extract_all(doubled, pair, 1).cast("array<int>")
    given = F.map_from_arrays(positions, F.regexp_extract_all(doubled, pair, 2))
    defaults = F.expr(f"array({', '.join(map(literal, layout.defaults))})")
    sparse = F.col(_CELLS)
    filled = F.transform(
        defaults, lambda default, i: F.coalesce(F.try_element_at(sparse, i), default)
    )
    frame = (
        lines.where(~line.rlike(r"^\s*([@%]|$)"))
        .withColumn(_CELLS, F.when(F.ltrim(line).startswith("{"), given))
        .withColumn(_CELLS, F.when(sparse.isNull(), doubled).otherwise(F.array_join(filled, ",")))
        .withColumn(_CELLS, cells_of(F.col(_CELLS), layout.separator, "'\""))
    )
    return _bound(frame, layout, origin, settings, missing="?")


def _split(lines: DataFrame, separator: str | None, quote: str) -> DataFrame:
    """The lines that are not empty rows, with their cells."""
    empty = F.col(TEXT).rlike(f'^[\\s"{regex(separator or "")}]*+$')
    return lines.where(~empty).withColumn(_CELLS, cells_of(F.col(TEXT), separator, quote))


def _bound(
    frame: DataFrame, layout: Layout, origin: str, settings: InputSettings, missing: str = ""
) -> Table:
    cells = F.col(_CELLS)
    names = column_names(layout.columns or [""] * _MOST_POSITIONS)
    aliases = distinct_columns(names)
    columns = [
        f"nullif(trim(get({_CELLS}, {i})), '{missing}') AS {quoted(column)}"
        for i, column in enumerate(aliases)
        if layout.columns or i < 3 or settings.mentions(column)
    ]
    misfit = F.when(cells.isNull(), UNCLOSED_QUOTE)
    if width := len(layout.columns):
        counted = message(f"it should have {width} cells, and has ", F.size(cells))
        misfit = misfit.when(F.size(cells) != width, counted)
    problem = F.coalesce(bad_bytes(F.col(TEXT), settings), misfit)
    return Table(frame.selectExpr("*", *columns).withColumn(PROBLEM, problem), origin, aliases)
