"""`FPGrowth` and its model, in place of those of `pyspark.ml.fpm`."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

from pyspark.ml import Estimator, Model
from pyspark.ml.fpm import _FPGrowthParams
from pyspark.ml.param import Param, Params, TypeConverters
from pyspark.ml.util import (
    DefaultParamsReadable,
    DefaultParamsReader,
    DefaultParamsWritable,
    DefaultParamsWriter,
)
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T
from pyspark.sql.pandas.types import to_arrow_schema, to_arrow_type

from mfi_core.algorithms.steps import search_once, store_window
from mfi_core.errors import MfiError, TooManyItemsets
from mfi_core.flow.runner import Stage
from mfi_core.settings import MiningSettings
from mfi_core.spark.batch import computed, runner_for
from mfi_core.spark.flows import SparkFlow
from mfi_core.spark.jvm import is_connect
from mfi_core.spark.ml import tasks
from mfi_core.spark.ml.tasks import HAS_TREE, TREE

_TEXTS = T.ArrayType(T.StringType())
_pandas_udf: Any = F.pandas_udf  # its stubs know no function that is typed by its hints
_FIRST = "_mfi_first"


class _SharedParams(_FPGrowthParams, DefaultParamsReadable, DefaultParamsWritable):
    kind: Param[str] = Param(
        Params._dummy(),
        "kind",
        "Which frequent itemsets to find: all, closed or maximal. Rules need all.",
        TypeConverters.toString,
    )

    def __init__(self) -> None:
        super().__init__()
        self._setDefault(kind="all")

    def getKind(self) -> str:
        return self.getOrDefault(self.kind)

    def setItemsCol(self, value: str) -> Self:
        return self._set(itemsCol=value)

    def setMinConfidence(self, value: float) -> Self:
        return self._set(minConfidence=value)

    def setPredictionCol(self, value: str) -> Self:
        return self._set(predictionCol=value)

    def write(self) -> DefaultParamsWriter:
        return _ParamsWriter(self)

    def _checked_items(self, df: DataFrame) -> T.ArrayType:
        """The type of the items' column, once the parameters are known to suit `df`."""
        for name in ("minSupport", "minConfidence"):
            if not 0 <= (share := self.getOrDefault(name)) <= 1:
                raise MfiError(f"{name} is a share from 0 to 1, such as 0.01, not {share}")
        if self.getKind() not in ("all", "closed", "maximal"):
            raise MfiError(f"kind is 'all', 'closed' or 'maximal', not {self.getKind()!r}")
        if self.isSet("numPartitions") and self.getNumPartitions() < 1:
            raise MfiError(f"numPartitions must be at least 1, not {self.getNumPartitions()}")
        if self.getPredictionCol() in df.columns:
            raise MfiError(f"column {self.getPredictionCol()!r} exists; set another predictionCol")
        if (name := self.getItemsCol()) not in df.columns:
            raise MfiError(f"there is no column {name!r}; set itemsCol to one of {df.columns}")
        kind = df.schema[name].dataType
        if not isinstance(kind, T.ArrayType) or isinstance(
            kind.elementType, T.ArrayType | T.MapType | T.StructType | T.BinaryType
        ):
            raise MfiError(
                f"column {name!r} is {kind.simpleString()}; make it an array of text, numbers "
                "or dates, with a row for each transaction"
            )
        return kind


class FPGrowth(Estimator["FPGrowthModel"], _SharedParams):
    """Finds frequent itemsets at once, and caches them.

    It takes `minSupport=0.3`, `minConfidence=0.8`, `itemsCol="items"`,
    `predictionCol="prediction"` and `numPartitions` as MLlib does, and `kind="all"`.
    """

    def __init__(self, **params: Any) -> None:
        super().__init__()
        self.setParams(**params)

    def setParams(self, **params: Any) -> Self:
        if unknown := [name for name in params if not self.hasParam(name)]:
            raise TypeError(f"FPGrowth has no parameter {unknown[0]!r}; see explainParams()")
        return self._set(**{name: value for name, value in params.items() if value is not None})

    def setMinSupport(self, value: float) -> Self:
        return self._set(minSupport=value)

    def setNumPartitions(self, value: int) -> Self:
        return self._set(numPartitions=value)

    def setKind(self, value: str) -> Self:
        return self._set(kind=value)

    def _fit(self, dataset: DataFrame) -> FPGrowthModel:
        items = self._checked_items(dataset)
        settings = MiningSettings.of(
            min_support=self.getMinSupport() or None,
            min_count=1,
            kind=self.getKind(),
            partitions=self.getNumPartitions() if self.isSet("numPartitions") else None,
        )
        baskets = SparkFlow(dataset.select(_as_text(self.getItemsCol()).alias("items")), raw=True)
        with runner_for(dataset) as runner:
            rows = baskets.map(partial(tasks.transactions, settings))
            answer = search_once(runner, settings, store_window(runner, settings, rows))
            found: Any = answer.itemsets
            if found.frame is None:  # no item is frequent
                found = SparkFlow(dataset.sparkSession.range(0), raw=True)
            columns = [T.StructField("freq", T.LongType(), False)]
            sets = _typed(found, partial(tasks.itemsets, answer.labels), ["items"], items, columns)
            try:
                model = FPGrowthModel(computed(runner, sets, answer.checked), answer.transactions)
            except TooManyItemsets:
                raise TooManyItemsets(
                    f"there are over {answer.limit:,} itemsets; give a higher minSupport"
                    + (", or kind='maximal'" if settings.kind != "maximal" else "")
                ) from None
        return self._copyValues(model)._resetUid(self.uid)


class FPGrowthModel(Model, _SharedParams):
    """`freqItemsets` has the columns `items` and `freq`."""

    def __init__(self, freqItemsets: Any = None, transactions: int = 0) -> None:
        super().__init__()
        self.freqItemsets: DataFrame = freqItemsets
        self._transactions = transactions

    @property
    def associationRules(self) -> DataFrame:
        """Every rule with one consequent and at least `minConfidence`."""
        items: Any = self.freqItemsets.schema["items"].dataType
        measures = ("confidence", "lift", "support")
        return _typed(
            self._all_in_one_task(),
            partial(tasks.rules, self.getMinConfidence()),
            ["antecedent", "consequent"],
            items,
            [T.StructField(name, T.DoubleType(), nullable=name == "lift") for name in measures],
        )

    def _transform(self, dataset: DataFrame) -> DataFrame:
        """Each task reads the rules from a shuffle, joined to its first row.

        A broadcast would bring them to the driver, and a shuffle of the rows would reorder them.
        """
        items = self._checked_items(dataset)
        stage = partial(tasks.packed_tree, self.getMinConfidence())
        columns = T.StructType().add(TREE, "binary").add(HAS_TREE, "boolean")
        tree: Any = self._all_in_one_task().map(stage).fused(columns)
        marked = dataset.withColumn(_FIRST, _pandas_udf(tasks.first_rows, "boolean")(F.lit(0)))
        pairs = F.when(F.col(_FIRST), F.col(HAS_TREE)).otherwise(~F.col(HAS_TREE))
        joined = marked.join(tree.repartition(1).hint("shuffle_replicate_nl"), pairs)
        made = _made_in_python(items)
        predict = _pandas_udf(tasks.predictor(to_arrow_type(made.elementType)), made)
        offers = predict(_as_text(self.getItemsCol()), TREE)
        offers = offers if made == items else offers.cast(T.ArrayType(items.elementType))
        # Nondeterministic, so that no later filter is moved down to where it drops a first row.
        offers = F.when(F.spark_partition_id() >= 0, offers)
        return joined.withColumn(self.getPredictionCol(), offers).drop(_FIRST, TREE, HAS_TREE)

    def _all_in_one_task(self) -> SparkFlow:
        if self.getKind() != "all":
            raise MfiError(f"rules need kind='all', and this model has {self.getKind()} itemsets")
        sets = self._with_empty_set().select(_as_text("items").alias("items"), "freq")
        return SparkFlow(sets.repartition(1), raw=True)

    def _with_empty_set(self) -> DataFrame:
        """Every transaction holds the empty set, so this row keeps their number."""
        nothing = F.array().cast(self.freqItemsets.schema["items"].dataType)
        one_row = self.freqItemsets.sparkSession.range(1, numPartitions=1)
        return self.freqItemsets.union(one_row.select(nothing, F.lit(self._transactions)))

    def write(self) -> DefaultParamsWriter:
        return _ModelWriter(self)

    @classmethod
    def read(cls) -> DefaultParamsReader:
        return _ModelReader(cls)


class _ParamsWriter(DefaultParamsWriter):
    def _handleOverwrite(self, path: str) -> None:
        """MLlib deletes the folder through the JVM. Without one, writing no rows empties it."""
        if is_connect(self.sparkSession):
            self.sparkSession.range(0).write.mode("overwrite").json(path)
        else:
            super()._handleOverwrite(path)


class _ModelWriter(_ParamsWriter):
    instance: FPGrowthModel

    def saveImpl(self, path: str) -> None:
        super().saveImpl(path)
        self.instance._with_empty_set().write.parquet(f"{path}/data")


class _ModelReader(DefaultParamsReader):
    def load(self, path: str) -> FPGrowthModel:
        model, sets = super().load(path), self.sparkSession.read.parquet(f"{path}/data")
        model.freqItemsets = sets.where(F.size("items") > 0)
        model._transactions = sets.select(F.max("freq")).collect()[0][0]
        return model


def _as_text(name: str) -> Column:
    return F.col(f"`{name.replace('`', '``')}`").cast(_TEXTS)


def _made_in_python(items: T.ArrayType) -> T.ArrayType:
    """Only Spark is sure to read back how it spelt other items than integers."""
    return items if isinstance(items.elementType, T.IntegralType | T.StringType) else _TEXTS


def _typed(
    flow: SparkFlow,
    stage: Callable[..., Any],
    lists: list[str],
    items: T.ArrayType,
    others: list[T.StructField],
) -> DataFrame:
    """What `stage(schema, chunks)` makes: `lists` of the type `items`, and `others`."""
    made = _made_in_python(items)
    schema = T.StructType([*(T.StructField(name, made, False) for name in lists), *others])
    last: Stage = partial(stage, to_arrow_schema(schema))
    frame: Any = flow.map(last).fused(schema)
    casts = {name: F.col(name).cast(T.ArrayType(items.elementType)) for name in lists}
    return frame if made == items else frame.withColumns(casts)
