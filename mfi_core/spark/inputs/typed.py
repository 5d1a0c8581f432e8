"""DataFrames whose columns already have types, as tables: Parquet, ORC, or the caller's own."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from mfi_core.settings import InputSettings
from mfi_core.spark.inputs.sql import no_problem, quoted, repaired
from mfi_core.spark.inputs.tables import PROBLEM, TEXT, Table


def typed_table(frame: DataFrame, origin: str, settings: InputSettings, located: bool) -> Table:
    """Nothing checks text on its way into Parquet, so it is checked here."""
    table = Table(frame, origin)
    texts = [
        F.concat_ws("", F.col(quoted(field.name)).cast(as_type))
        for field in frame.schema
        if field.name in table.columns
        and settings.reads(field.name)
        and (as_type := _text_type(field.dataType))
    ]
    invalid = repaired(F.concat(*texts)).contains("\ufffd") if texts else F.lit(False)
    ours = {PROBLEM: F.when(invalid, "it holds text that is not UTF-8").otherwise(no_problem())}
    if located:
        ours[TEXT] = F.to_json(F.struct(*map(quoted, table.columns)))
    return table.with_frame(frame.withColumns(ours))


def _text_type(data_type: T.DataType) -> str | None:
    if isinstance(data_type, T.ArrayType):
        return "array<string>" if _text_type(data_type.elementType) == "string" else None
    return "string" if isinstance(data_type, T.StringType | T.BinaryType) else None
