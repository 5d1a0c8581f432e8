"""What a transaction is: the five shapes, as expressions on the rows of a table."""

from collections.abc import Sequence
from functools import reduce

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from mfi_core.errors import MfiError
from mfi_core.settings import Settings
from mfi_core.spark.inputs import times
from mfi_core.spark.inputs.advice import FALSE_FLAGS, TRUE_FLAGS, excerpt, matching, no_shape
from mfi_core.spark.inputs.sql import as_text, blank_as_null, literal, message, quoted, regex
from mfi_core.spark.inputs.tables import BASKET, FILE, PROBLEM, ROW, TEXT, Cell, Table
from mfi_core.spark.inputs.text import cells_of

_ITEMS, _INSTANT, _KEY, _FLAGS = "__mfi_items", "__mfi_instant", "__mfi_key", "__mfi_flags"
_NEXT_FLAG, _NO_FLAG = "\x1f", "\x1e"


def shaped(table: Table, settings: Settings, now: float, located: bool) -> DataFrame:
    """Each row as `items`, `problem` and, where they are set, `weight`, `time` and `key`."""
    if settings.one_hot:
        table = _with_flags(table, settings)
    # Values come first and their checks after, so that Spark computes each value once.
    values = {_ITEMS: _items(table, settings)}
    columns: dict[str, Column] = {"items": F.col(_ITEMS)}
    problems: list[Column] = []
    if settings.transaction:
        values[_KEY] = _key([table.cell(name) for name in settings.transaction])
        columns["key"] = F.col(_KEY)
        problems.append(
            F.when(F.col(_KEY).isNull(), f"it has no {' or no '.join(settings.transaction)}")
        )
    if settings.weight:
        columns["weight"], problem = _weight(table.cell(settings.weight))
        problems.append(problem)
    if settings.time:
        cell, time = table.cell(settings.time), F.col(_INSTANT)
        values[_INSTANT] = times.instant(cell, settings)
        columns |= {"time": times.wall_clock(time, settings), "instant": time}
        problems.append(times.bad_time(cell, time, now, settings))
    frame = table.frame.withColumns(values)
    if not settings.transaction:
        is_line = isinstance(frame.schema[_ITEMS].dataType, T.StringType)
        problems.append(too_long(F.col(_ITEMS), settings, is_line))
        problems = [F.when(F.col(_ITEMS).isNotNull(), F.coalesce(*problems))]
    columns["problem"] = F.coalesce(PROBLEM, *problems)
    if located:
        columns |= {"file": F.col(FILE), "row": F.col(ROW).cast("long"), "text": F.col(TEXT)}
    return frame.select(*(column.alias(name) for name, column in columns.items()))


def united(frames: Sequence[DataFrame]) -> DataFrame:
    """The rows of all. Items are integers only if they are in each, and lines likewise."""
    types = {frame.schema["items"].dataType.simpleString() for frame in frames}
    if len(types) > 1:
        common = "array<string>" if any("string" in name for name in types) else "array<long>"
        frames = [frame.withColumn("items", _as_array(frame).cast(common)) for frame in frames]
    return reduce(DataFrame.unionByName, frames)


def _as_array(frame: DataFrame) -> Column:
    if isinstance(frame.schema["items"].dataType, T.StringType):
        return F.split(blank_as_null(F.col("items")), r"\s+")
    return F.col("items")


def grouped(rows: DataFrame, settings: Settings) -> DataFrame:
    """One transaction for each key, at the time of its earliest row. Bad rows stay apart."""
    apart = F.when(F.col("problem").isNotNull(), F.monotonically_increasing_id())
    firsts = [F.min("time").alias("time")] if settings.time else []
    if "row" in rows.columns:
        firsts += [F.min_by(n, F.struct("file", "row")).alias(n) for n in ("file", "row", "text")]
    groups = rows.withColumn("apart", apart).groupBy("key", "apart", "problem")
    merged = groups.agg(F.flatten(F.collect_list("items")).alias("items"), *firsts)
    problem = F.coalesce("problem", too_long(F.col("items"), settings))
    return merged.withColumn("problem", problem).drop("apart")


def too_long(items: Column, settings: Settings, is_line: bool = False) -> Column:
    """Why a transaction is over --max-basket. Only one that may be is counted with care."""
    limit = settings.max_basket
    may_be = F.octet_length(items) > 2 * limit if is_line else F.size(items) > limit
    # A lambda here would take the whole query out of generated code.
    if is_line:
        each = F.split(items, r"\s+")
    else:
        edge = F.lit("\0")
        joined = F.concat(edge, F.array_join(items.cast("array<string>"), "\0"), edge)
        each = F.split(joined, r"\s*\x00\s*")
    size = F.size(F.array_except(each, F.lit(["", *settings.exclude_item])))
    over = message("its transaction has ", size, f" items, and --max-basket is {limit}")
    return F.when(may_be, F.when(size > limit, over))


def _items(table: Table, settings: Settings) -> Column:
    if settings.items:
        return _cell_items(table, table.cell(settings.items), settings)
    if settings.fields:
        return _field_items(table, settings)
    if settings.one_hot:
        return F.split(_FLAGS, _NEXT_FLAG)
    if BASKET in table.frame.columns:
        return F.col(BASKET)
    if settings.baskets:
        cells = [table.cell(name) for name in _item_columns(table, settings).values()]
        return _values(cells, labelled=False)
    sample = table.frame.where(F.col(PROBLEM).isNull()).select(*map(quoted, table.columns)).take(20)
    raise no_shape(table.origin, table.names, sample)


def _cell_items(table: Table, cell: Cell, settings: Settings) -> Column:
    """A cell's array, its text split, or with --transaction the one item that it is."""
    data_type = getattr(cell.data_type, "elementType", cell.data_type)
    plain = isinstance(data_type, T.IntegralType | T.StringType)
    if isinstance(cell.data_type, T.ArrayType):
        return cell.value if plain else _texts(cell)
    if settings.item_separator:
        return _split(cell.text(), settings.item_separator)
    if settings.transaction:
        return F.array(cell.value if plain else cell.text())
    first = table.frame.select(cell.text()).dropna().first()
    raise MfiError(
        f"column {cell.name!r} of {table.origin} is no array: its first row is "
        f"'{excerpt(first[0] if first else '')}'\nGive --item-separator if a cell holds a whole "
        "basket, or --transaction COLUMN if a row holds one item"
    )


def _split(text: Column, separator: str) -> Column:
    parts = F.split(text, regex(separator))
    if separator.strip() != ",":
        return parts
    # Python writes ['a', 'b'], {'a', 'b'} or ('a', 'b'); PostgreSQL {a,"b c"}; Spark [a, b].
    opens = F.substring(text, 1, 1).isin("[", "{", "(")
    is_list = opens & text.rlike(r"""^(\[[^\]]*\]|\{[^}]*\}|\((['"].*['"],?)?\))$""")
    as_json = F.when(text.startswith("["), F.from_json(text, "array<string>"))
    inside = cells_of(text.substr(F.lit(2), F.length(text) - 2), ",", "'\"")
    return F.when(is_list, F.coalesce(as_json, inside, parts)).otherwise(parts)


def _field_items(table: Table, settings: Settings) -> Column:
    names = [name for name in settings.fields if not matching(name, settings.ignore_column)]
    if "*" in names:
        names = [*(name for name in names if name != "*"), *_item_columns(table, settings).values()]
    if not names:
        raise MfiError("--ignore-column leaves none of --fields; drop it")
    return _values([table.cell(name) for name in names], labelled=True)


def _texts(cell: Cell, prefix: str = "") -> Column:
    """The elements of an array, as text."""
    element = cell.data_type.elementType  # type: ignore[attr-defined]
    return F.transform(
        cell.value, lambda value: F.concat(F.lit(prefix), Cell(cell.name, value, element).text())
    )


def _values(cells: Sequence[Cell], labelled: bool) -> Column:
    """The values of all the cells in one array, each as `name=value` if `labelled`."""
    singles, arrays = [], []
    for cell in cells:
        prefix = f"{cell.name}=" if labelled else ""
        if isinstance(cell.data_type, T.ArrayType):
            arrays.append(F.coalesce(_texts(cell, prefix), F.array()))
        else:
            singles.append(F.concat(F.lit(prefix), cell.text()))
    return F.concat(F.array(*singles), *arrays) if arrays else F.array(*singles)


def _item_columns(table: Table, settings: Settings) -> dict[str, str]:
    """Spark's and the user's name of each column that has no other use."""
    others = [*settings.ignore_column, *settings.transaction, settings.weight, settings.time]
    names = table.names
    for name in settings.ignore_column:
        if not matching(name, names):
            table.cell(name)
    taken = {i for name in others if name for i in matching(name, names)}
    columns = {
        column: name
        for i, (column, name) in enumerate(zip(table.columns, names, strict=True))
        if i not in taken and column not in table.extra
    }
    if not columns:
        raise MfiError(f"no column of {table.origin} is left for items; drop an --ignore-column")
    return columns


def _with_flags(table: Table, settings: Settings) -> Table:
    """The names of each row's true flags, joined: an array would mostly hold nulls."""
    cases = []
    for i, (column, name) in enumerate(_item_columns(table, settings).items()):
        if (i == 0 and name in ("_c0", "Unnamed: 0") and settings.header is not False) or (
            name == "__index_level_0__"
        ):
            continue  # the index that pandas writes
        cases.append(_flag_case(table, column, name))
    joined = F.expr(f"concat_ws({literal(_NEXT_FLAG)}, {', '.join(cases) or 'NULL'})")
    flags = F.col(_FLAGS)
    wrong = F.regexp_extract(flags, f"{_NO_FLAG}([^{_NEXT_FLAG}]*)", 1)
    cure = ", which is neither 1 nor 0; if the column holds no flags, give it to --ignore-column"
    table = table.with_frame(table.frame.withColumn(_FLAGS, joined))
    return table.flagged(F.when(flags.contains(_NO_FLAG), message(wrong, cure)))


def _flag_case(table: Table, column: str, name: str) -> str:
    """SQL for the item that one flag gives, with the commonest values tested first."""
    value, item = quoted(column), literal(name)
    data_type = table.frame.schema[column].dataType
    wrong = f"concat({literal(f'{_NO_FLAG}{name} is ')}, CAST({value} AS STRING))"
    if isinstance(data_type, T.BooleanType):
        return f"IF({value}, {item}, NULL)"
    if isinstance(data_type, T.NumericType):
        unset = f"{value} = 0 OR isnan({value})"
        return f"CASE WHEN {unset} THEN NULL WHEN {value} = 1 THEN {item} ELSE {wrong} END"
    text = f"CAST({value} AS STRING)"
    spelled = f"lower(trim({text}))"
    false, true = (", ".join(map(literal, flags)) for flags in (FALSE_FLAGS, TRUE_FLAGS))
    return (
        f"CASE WHEN {text} = '0' THEN NULL WHEN {text} = '1' THEN {item} "
        f"WHEN {spelled} IN ({false}) THEN NULL WHEN {spelled} IN ({true}) THEN {item} "
        f"ELSE {wrong} END"
    )


def _key(cells: Sequence[Cell]) -> Column:
    """The cells joined by commas, with their own escaped; null if one of them is empty."""
    if len(cells) == 1:
        return cells[0].text()
    parts = []
    for cell in cells:
        text = F.replace(cell.text(), F.lit("\\"), F.lit("\\\\"))
        parts += [F.lit(","), F.replace(text, F.lit(","), F.lit("\\,"))]
    return F.concat(*parts[1:])


def _weight(cell: Cell) -> tuple[Column, Column]:
    """The weight, and why there is none. `1.000` may be one or a thousand, so it is neither."""
    text = cell.text()
    if isinstance(cell.data_type, T.DecimalType):
        text = as_text(cell.value.cast("double"), T.DoubleType())
    digits = F.regexp_extract(text, r"^\+?0*([1-9]\d{0,11})([.,]0{0,2})?$", 1)
    weight = F.nullif(digits, F.lit("")).cast("long")
    wrong = message(f"{cell.name} '", text, "' is not a weight: a whole number from 1 to 10^12")
    return weight, F.when(weight.isNull(), wrong)
