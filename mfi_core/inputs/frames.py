"""Python's tables, records and matrices, as the input stages take them.

Polars and SciPy are known by their methods, and never imported.
"""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa

from mfi_core.errors import MfiError
from mfi_core.inputs.tables import Table
from mfi_core.inputs.typed_tables import table_of
from mfi_core.inputs.values import is_list, is_text, lists_of, relisted, value_type
from mfi_core.settings import InputSettings
from mfi_core.summary.blocks import compacted

_BATCH_ROWS, _BATCH_VALUES = 1 << 18, 1 << 24
# The columns of our itemsets, of mlxtend's, and of our rules.
_ANSWERS = (
    {"items", "size", "count", "support"},
    {"support", "itemsets"},
    {"antecedent", "consequent", "confidence"},
)


def recognised(data: Any, reading: Mapping[str, Any]) -> Any:
    """An Arrow or pandas table if `data` has columns, and otherwise baskets or a matrix."""
    library = type(data).__module__.partition(".")[0]
    if library == "pyspark":
        raise MfiError("give a Spark DataFrame to mfi_core.spark.mine or mfi_core.spark.rules")
    if library == "polars":
        data = (data.collect() if hasattr(data, "collect") else data).to_arrow()
    elif hasattr(data, "__arrow_c_stream__") and not (
        library == "pandas" or isinstance(data, pa.ChunkedArray)
    ):
        data = pa.table(data)
    elif isinstance(data, Mapping) and reading:
        data = _frame(data)
    elif isinstance(data, list | tuple | Iterator):
        first = list(islice(data, 1))
        data = chain(first, data) if isinstance(data, Iterator) else data
        data = _frame(list(data)) if first and isinstance(first[0], Mapping) else data
    if is_table(data) and any(answer <= set(_names(data)) for answer in _ANSWERS):
        raise MfiError(
            "this table is an answer, not transactions; give the data that it came from, as in "
            "mfi_core.rules(data, 0.3, min_support=0.01), which finds the itemsets by itself"
        )
    return data


def is_table(data: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return isinstance(data, pa.Table) or bool(pandas and isinstance(data, pandas.DataFrame))


def tables(data: Any, settings: InputSettings) -> Iterator[Table]:
    """Only the columns in use are converted."""
    if not isinstance(data, pa.Table):
        levels = [n for n in data.index.names if n is not None and n not in data.columns]
        levels = [name for name in levels if settings.mentions(str(name))]
        data = data.reset_index(levels) if levels else data
    names = _names(data)
    used = [k for k, name in enumerate(names) if settings.reads(name)] or range(len(names))[:1]
    for name, times in Counter(names[k] for k in used).most_common(1):
        if times > 1:
            raise MfiError(f"the data has two columns named {name!r}; rename one")
    size = max(min(_BATCH_ROWS, _BATCH_VALUES // max(len(used), 1)), 1)
    arrow = pa.table([_column(data, k) for k in used], [names[k] for k in used])
    for start in range(0, len(arrow), size):
        columns = [_plain(column[start : start + size]) for column in arrow.columns]
        yield table_of(pa.record_batch(columns, arrow.column_names), names, start, "the data")


def flagged(data: Any) -> pa.Array | None:
    """For each row of a matrix, the numbers of its columns that are above 0; of a table, the names.

    None for a table that has more than plain flags and quantities, whose cells need judging.
    """
    if not is_table(data):
        return _positions(_matrix(data) > 0)
    if isinstance(data, pa.Table):
        if not all(pa.types.is_primitive(kind) for kind in data.schema.types):
            return None
        data = data.to_pandas()
    if not data.size or any(kind.kind not in "biuf" for kind in data.dtypes):
        return None
    if hasattr(data, "sparse") and not any(kind.fill_value for kind in data.dtypes):
        cells = data.sparse.to_coo().tocsr()
    elif all(isinstance(kind, np.dtype) for kind in data.dtypes):
        cells = data.to_numpy(np.result_type(*set(data.dtypes)))
    else:
        cells = data.to_numpy(np.float32, na_value=0)
    flags = cells if cells.dtype == bool else cells > 0
    if flags is not cells:
        # Quantities are often 0, and ids at most once.
        may_be_ids = np.ravel((cells > 1).sum(0) > 0) & np.ravel(flags.sum(0) >= len(data) - 1)
        if may_be_ids.any() or (cells < 0).sum():
            return None
    columns = _positions(flags)
    return relisted(columns, pa.array(_names(data)).take(columns.values))


def _matrix(data: Any) -> Any:
    if not hasattr(data, "tocsr"):
        with suppress(ValueError):  # rows of several lengths
            data = np.asarray(list(data) if isinstance(data, Iterator) else data)
    if getattr(data, "ndim", 0) != 2 or data.dtype.kind not in "biuf":
        raise MfiError("--one-hot needs a table, or a matrix of booleans or numbers")
    data = data.tocsr() if hasattr(data, "tocsr") else data
    if data.dtype.kind in "if" and (data < 0).sum():
        raise MfiError("the matrix has a number below 0, which is no flag; give `matrix > 0`")
    return data


def _positions(flags: Any) -> pa.Array:
    rows, columns = flags.nonzero()
    return lists_of(np.bincount(rows, minlength=flags.shape[0]), pa.array(columns))


def _frame(records: Mapping[Any, Any] | Sequence[Any]) -> Any:
    import pandas

    if isinstance(records, Sequence) and not all(isinstance(each, Mapping) for each in records):
        raise MfiError("the first row is a dict, and another is not; give every row as a dict")
    try:
        return pandas.DataFrame(records, dtype=object)  # so that ids do not become floats
    except ValueError as error:
        raise MfiError(f"a dict must map each name to a column of values ({error})") from None


def _names(table: Any) -> list[str]:
    names = table.column_names if isinstance(table, pa.Table) else table.columns
    return [str(name).strip() for name in names]


def _column(table: Any, position: int) -> pa.Array | pa.ChunkedArray:
    if isinstance(table, pa.Table):
        return table.column(position)
    cells = table.iloc[:, position]
    cells = cells.sparse.to_dense() if hasattr(cells, "sparse") else cells
    with suppress(pa.ArrowException, OverflowError, TypeError, UnicodeError):
        column = pa.array(cells, from_pandas=True)
        if not isinstance(value_type(column), pa.BaseExtensionType):
            return column
    try:
        return pa.array(cells.map(_spelt, na_action="ignore"), from_pandas=True)
    except pa.ArrowException, UnicodeError:
        raise MfiError(
            f"column {cells.name!r} mixes lists with single values, or holds broken text; "
            "give every cell the same type"
        ) from None


def _spelt(cell: Any) -> Any:
    """What Arrow has no type for, such as numbers among text or `pandas.cut`'s bins, is text."""
    if isinstance(cell, Iterable) and not isinstance(cell, str | bytes | Mapping):
        return [_spelt(each) for each in cell]
    if cell is None or (isinstance(cell, float) and cell != cell):
        return None
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def _plain(column: pa.ChunkedArray) -> pa.Array:
    """One array, of a type that the readers of files give too."""
    values = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if not pa.types.is_dictionary(values.type):
        return values.cast(_without_views(values.type))
    labels = values.dictionary.cast(_without_views(values.dictionary.type))
    if not is_text(labels.type):
        return labels.take(values.indices)
    return compacted(pa.DictionaryArray.from_arrays(values.indices, labels, safe=False))


def _without_views(kind: pa.DataType) -> pa.DataType:
    if is_list(kind) and (inner := _without_views(kind.value_type)) != kind.value_type:
        return pa.large_list(inner)
    return pa.large_string() if kind == pa.string_view() else kind
