"""Mining a DataFrame all at once."""

from typing import Any

from pyspark.sql import DataFrame

from mfi_core.engine.snapshot import search
from mfi_core.engine.window import state_of, store_window
from mfi_core.errors import MfiError
from mfi_core.settings import JobSettings, Settings
from mfi_core.spark.inputs import shape
from mfi_core.spark.runner import SparkRunner
from mfi_core.store.state import State


def mine(df: DataFrame, **settings: Any) -> DataFrame:
    """The exact frequent itemsets of a DataFrame, with the columns of a snapshot.

    `settings` are those of `mfi run` that say what a transaction is and what to mine, such as
    `items="basket", min_support=0.01`. The search runs at once, and reads `df` once. The result is
    cached; `unpersist()` it when you are done.
    """
    if df.isStreaming:
        raise MfiError("`mine` takes a batch DataFrame; for a stream use `mfi_core.spark.start`")
    chosen, runner = (
        Settings.one_shot(JobSettings.model_fields, **settings),
        SparkRunner(df.sparkSession),
    )
    transactions = shape(df, chosen)
    try:
        stored = store_window(runner, chosen, State(), runner.transactions(transactions))
        if stored.bad_rows and chosen.bad_rows == "fail":
            problem = transactions.where("problem is not null").select("problem").take(1)[0][0]
            raise MfiError(f"{problem}; mend the row, or pass bad_rows='skip'")
        return runner.cache_itemsets(search(runner, chosen, state_of(stored)))
    finally:
        runner.release()
