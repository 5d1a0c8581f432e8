"""The first transactions of a source, as the engine would get them."""

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import functions as F
from pyspark.sql import types as T

from mfi_core.errors import MfiError
from mfi_core.spark.inputs.sources import Source
from mfi_core.spark.inputs.windows import InputWindow
from mfi_core.summary.blocks import tidy


def first_transactions(source: Source, top: int) -> tuple[pa.Table, list[str]]:
    """Up to `top` transactions, and notices. Raises at a bad row among them, as a run would."""
    window = source.sample()
    try:
        return _first(window, source, top)
    except MfiError:
        raise
    except Exception as error:
        raise (window.explain(error) or error) from None


def _first(window: InputWindow, source: Source, top: int) -> tuple[pa.Table, list[str]]:
    settings, frame = source.settings, window.all_transactions()
    items_type = frame.schema["items"].dataType
    is_line = isinstance(items_type, T.StringType)
    present = F.col("items").rlike(r"(?U)\S") if is_line else F.col("items").isNotNull()
    frame = frame.where(present | F.col("problem").isNotNull())
    if settings.transaction:
        frame = frame.orderBy(
            F.col("problem").isNull(), "key" if "key" in frame.columns else "time"
        )
    rows = frame.drop("instant").take(top)
    good = [row for row in rows if row.problem is None]
    notices = source.changed([], caught_up=False)
    if len(good) < len(rows):
        if settings.bad_rows == "fail":
            raise window.refusal()
        good = frame.drop("instant").where(F.col("problem").isNull()).take(top)
        notices.append("bad rows are left out; without --bad-rows skip, the first is shown")
    if not good:
        notices.append("--where matched no row" if settings.where else "there is no transaction")

    integers = isinstance(getattr(items_type, "elementType", None), T.IntegralType)
    label = pa.list_(pa.int64() if integers else pa.string())
    raw = pa.array([row["items"] for row in good], pa.string() if is_line else label)
    types = {"key": pa.string(), "time": pa.timestamp("s"), "weight": pa.int64()}
    columns = {
        name: pa.array([row[name] for row in good], arrow_type)
        for name, arrow_type in types.items()
        if name in frame.columns
    }
    items = pc.cast(tidy(raw, settings.exclude_item), label)
    return pa.table(columns | {"items": items}), notices
