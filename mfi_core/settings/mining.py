"""What to mine: the threshold, the kind, the algorithm, the span and the limits."""

import math
from collections.abc import Iterable
from fractions import Fraction
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PlainSerializer, PlainValidator, model_validator

from mfi_core.errors import MfiError
from mfi_core.settings.base import BaseSettings, Duration, as_labels, flag, fraction, seconds

Kind = Literal["maximal", "closed", "all"]
Algorithm = Literal["exact", "dsm-mfi", "suffixminer"]


def _support(value: object) -> Fraction:
    share = fraction(value)
    if 0 < share <= 1:
        return share
    cures = []
    if share > 1 and "%" not in str(value):
        cures += [f"{value}%"] if share <= 100 else []
        cures += [f"--min-count {share}"] if share.denominator == 1 else []
    cure = f"did you mean {' or '.join(cures)}?" if cures else "write it like 0.01 or 1%"
    raise ValueError(f"{value} is not a share above 0 and at most 1; {cure}")


Support = Annotated[Fraction, PlainValidator(_support), PlainSerializer(str)]
Share = Annotated[Fraction, PlainValidator(fraction), PlainSerializer(str)]


class MiningSettings(BaseSettings):
    """The settings that the algorithms read."""

    min_support: Support | None = Field(
        None,
        title="SHARE",
        description="A set is frequent if this share of the transactions holds it: 0.01 or 1%.",
    )
    min_count: int | None = Field(
        None,
        gt=0,
        lt=2**63,
        description="A set is frequent if N transactions hold it. With --min-support too, it must "
        "reach both.",
    )
    kind: Kind = Field("maximal", description="Which frequent itemsets to report.")
    exclude_item: Annotated[tuple[str, ...], BeforeValidator(as_labels)] = Field(
        (), title="ITEM", description="Leave this item out of every transaction. Repeats."
    )
    algorithm: Algorithm = Field(
        "exact",
        description="The exact algorithm stores the transactions. The other two do not, and may "
        "undercount by up to --epsilon.",
    )
    epsilon: Share | None = Field(
        None,
        title="SHARE",
        description="The largest error in a support. With the exact algorithm it affects only "
        "speed. Default: a tenth of --min-support, or half for exact.",
    )
    last_windows: int | None = Field(None, gt=0, description="Mine only the latest N windows.")
    last: Duration | None = Field(
        None, title="DURATION", description="Mine only the latest stretch of --time, such as 7d."
    )
    pane: Duration | None = Field(
        None,
        title="DURATION",
        description="The step in which --last moves and periods are measured. Default: one unit "
        "of --last; otherwise 1m for --fields without --transaction, and 1d for the rest.",
    )
    max_itemsets: int = Field(
        20_000_000, gt=0, lt=2**60, description="Stop a search that finds more than N itemsets."
    )
    max_basket: int = Field(
        10_000, gt=0, lt=2**30, description="A transaction of more than N items is a bad row."
    )
    partitions: int | None = Field(
        None,
        gt=0,
        le=100_000,
        description="The number of tasks that share the mining. Default: by the size of the data.",
    )

    @model_validator(mode="after")
    def _check_mining(self) -> Self:
        if self.min_support is None and self.min_count is None:
            raise ValueError("no threshold: give --min-support (such as 1%) or --min-count")
        if self.last and self.last_windows:
            raise ValueError("--last and --last-windows both set the span; give one of them")
        if self.last and seconds(self.last) % self.pane_seconds:
            raise ValueError(f"--last {self.last} is not a whole number of panes; change --pane")
        if not self.keeps_history:
            self._check_one_pass()
        if self.epsilon is not None:
            if self.min_support is None:
                raise ValueError("--epsilon is relative to a support; give --min-support too")
            if not 0 <= self.epsilon < self.min_support:
                raise ValueError("--epsilon must be at least 0 and less than --min-support")
        return self

    def _check_one_pass(self) -> None:
        if self.kind == "closed":
            reason = "--kind closed needs exact counts"
        elif self.sliding:
            reason = f"{flag('last' if self.last else 'last_windows')} must forget old windows"
        elif self.min_support is None:
            reason = "--min-count without --min-support leaves nothing safe to prune"
        else:
            return
        raise ValueError(f"{reason}, and {self.algorithm} keeps no history; use --algorithm exact")

    @classmethod
    def one_shot(cls, also: Iterable[str] = (), /, **values: Any) -> Self:
        """Settings for mining all at once: those of a stream, and `also` these, are refused."""
        settings = cls.of(**values)
        for name in ("algorithm", "epsilon", "last_windows", "last", "pane", *also):
            if getattr(settings, name) != cls.model_fields[name].default:
                raise MfiError(
                    f"`{name}` is for streams, and has no effect on `mine`; leave it out"
                )
        return settings

    @property
    def keeps_history(self) -> bool:
        return self.algorithm == "exact"

    @property
    def sliding(self) -> bool:
        return bool(self.last or self.last_windows)

    @property
    def pane_seconds(self) -> int:
        unit = self.last[-1].replace("w", "d") if self.last else "d"
        return seconds(self.pane or f"1{unit}")

    @property
    def pruning_level(self) -> Fraction:
        """ε, given or by default."""
        if self.epsilon is not None:
            return self.epsilon
        return (self.min_support or Fraction(0)) / (2 if self.keeps_history else 10)

    def threshold(self, transactions: int) -> int:
        """The least count that is frequent among this many transactions."""
        return max(math.ceil((self.min_support or 0) * transactions), self.min_count or 1)

    def floor(self, transactions: int) -> int:
        """The largest count that a summary may forget among this many transactions."""
        return math.floor(self.pruning_level * transactions)
