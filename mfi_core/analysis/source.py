"""What a question is put to: the stored state of a job, a `StreamMiner`, or data."""

import logging
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from difflib import get_close_matches
from fractions import Fraction
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mfi_core.algorithms.answer import Answer
from mfi_core.algorithms.base import Counts, Query
from mfi_core.algorithms.steps import count, search
from mfi_core.analysis.levels import as_lists, encode
from mfi_core.analysis.listing import Listing
from mfi_core.analysis.names import Names
from mfi_core.analysis.snapshots import open_output
from mfi_core.errors import MfiError, TooManyItemsets
from mfi_core.flow.runner import Runner
from mfi_core.flow.stored import ThreadRunner
from mfi_core.flow.threads import MemoryRunner
from mfi_core.history.items import count_items
from mfi_core.history.scope import EVERYTHING, Scope
from mfi_core.inputs import frames
from mfi_core.job.in_memory import StreamMiner, store_data
from mfi_core.settings import InputSettings
from mfi_core.settings.arguments import split_off
from mfi_core.settings.base import as_labels
from mfi_core.settings.mining import MiningSettings
from mfi_core.store.files import local_path
from mfi_core.store.layout import MANIFESTS
from mfi_core.store.output import Output
from mfi_core.store.state import State

if TYPE_CHECKING:
    from mfi_core.spark.session import SparkSession

type Subject = Any  # an OUTPUT, a StreamMiner, or data
type Spark = SparkSession | None
type Items = Iterable[str | int] | str | int | None
type GivenShare = float | str | None

_log = logging.getLogger("mfi_core")
_NEAR_ITEMS = 50_000  # the commonest, among which near names are sought


@dataclass(frozen=True)
class Source:
    """One state of a stream, and the means to search and count it. Only a job has an `output`."""

    runner: Runner
    settings: MiningSettings
    state: State
    output: Output | None = None
    by: tuple[str, ...] = ()  # the columns by which the transactions were filed under groups

    @property
    def stored(self) -> Output:
        if self.output is None:
            raise MfiError(
                "a StreamMiner keeps no snapshots, nor does data; give the OUTPUT of a job"
            )
        return self.output

    @property
    def has_history(self) -> bool:
        return self.settings.keeps_history

    def need_history(self, what: str) -> None:
        if not self.has_history:
            raise MfiError(
                f"{what} needs exact counts, and {self.settings.algorithm} keeps no history; "
                "run the job with --algorithm exact into a new OUTPUT"
            )

    def at(
        self, min_support: GivenShare | Fraction = None, min_count: int | None = None, **others: Any
    ) -> Self:
        """With other settings, where they are not None. Either threshold replaces both."""
        changes = {name: value for name, value in others.items() if value is not None}
        if min_support is None and min_count is not None and not self.has_history:
            min_support = Fraction(1, self.state.transactions + 1)  # one pass insists on a support
        if min_support is not None or min_count is not None:
            changes |= {"min_support": min_support, "min_count": min_count, "epsilon": None}
        kept = {name: getattr(self.settings, name) for name in MiningSettings.model_fields}
        return replace(self, settings=MiningSettings.of(**kept | changes))

    def itemsets(
        self, scope: Scope = EVERYTHING, max_size: int | None = None
    ) -> tuple[pa.Table, Answer]:
        """The frequent itemsets, and the search that gave them."""
        answer = search(self.runner, self.state, Query(self.settings, scope, max_size))
        try:
            return answer.table(), answer
        except TooManyItemsets:
            cure = "a higher --min-support"
            cure += " or a lower --max-size" if self.settings.kind == "all" else ""
            raise TooManyItemsets(
                f"the answer needs over {self.settings.max_itemsets:,} itemsets (--max-itemsets); "
                f"give {cure}"
            ) from None

    def counts(self, itemsets: pa.Array | pa.ChunkedArray, scope: Scope = EVERYTHING) -> Counts:
        return count(self.runner, self.settings, self.state, itemsets, scope)

    def transactions(self, scope: Scope) -> int:
        if all(map(scope.spans, self.state.history)):
            return sum(part.transactions for part in self.state.history)
        no_item_has = self.state.transactions + 1
        return count_items(self.runner, self.state.history, no_item_has, scope=scope)[1]

    def with_lift(self, table: pa.Table, scope: Scope) -> pa.Table:
        """Add how many times as common each set is as its items' own supports would make it."""
        self.need_history("lift")
        labels, codes, sizes = encode(table["items"])
        singles = self.counts(as_lists(labels, np.arange(len(labels))[:, None]), scope)
        shares = (singles.count / max(singles.transactions, 1))[codes]
        with np.errstate(divide="ignore", over="ignore"):  # of very long sets
            lift = table["support"].to_numpy() / np.multiply.reduceat(
                shares, np.cumsum(sizes) - sizes
            )
        return table.append_column("lift", pa.array(lift))

    def without(self, scope: Scope, items: Items, wanted: Listing) -> Scope:
        """The scope, less these items."""
        given = () if items is None else as_labels(items)
        if given:
            self.need_history("--without")
            self.warn_of_unseen(given, wanted.known_names)
        return scope._replace(without=tuple(k for item in given for k in wanted.spellings(item)))

    def item(self, given: str | int, names: Names | None = None) -> str | int:
        """An item as the stream spells it. Refuses one that cannot have been counted."""
        label = str(given).strip()
        label = self._named(names.spellings(label)) if names else label
        if not label:
            raise MfiError("an item cannot be empty")
        if label in self.settings.exclude_item:
            raise MfiError(f"{label!r} was left out by --exclude-item, so it has no count")
        if not self.state.integer_items:
            return label
        try:
            return pa.scalar(label).cast(pa.int64()).as_py()
        except pa.ArrowInvalid:
            raise MfiError(f"the items of this stream are integers, and {label!r} is not") from None

    def unseen(self, items: Iterable[str | int], names: Names | None = None) -> list[str]:
        """A remark on each of these items that the state does not know, with the nearest names."""
        asked = {str(item): names.spellings(str(item)) if names else [str(item)] for item in items}
        if not asked:
            return []
        history, summary = self.state.history, self.state.summary
        labels = pa.array([label for each in asked.values() for label in each], pa.string())
        least = 1 + sum(part.items for part in history) // (20 * _NEAR_ITEMS)
        counted = count_items(self.runner, history, least, labels)[0]
        known = counted.labels.take((-counted.counts).argsort()[: (counted.counts > 0).sum()])
        lack = "no transaction holds"
        if summary and not self.has_history:
            known = pa.concat_arrays([known, self.runner.get(summary.fi_list).labels])
            lack = f"{self.settings.algorithm} has never seen, or has forgotten,"
        near = known[:_NEAR_ITEMS]
        if names:
            near = pa.concat_arrays([near, names.labels.filter(pc.is_in(names.keys, near))])
        return [
            f"{lack} {item!r}; {_nearest(item, near.to_pylist())}"
            for item, spellings in asked.items()
            if not pc.is_in(pa.array(spellings), known).true_count
        ]

    def warn_of_unseen(self, items: Iterable[str | int], names: Names | None = None) -> None:
        for remark in self.unseen(items, names):
            _log.warning("%s", remark)

    def explained(self, table: pa.Table, wanted: Listing) -> pa.Table:
        """The table, after a warning if it is empty because `containing` names no known item."""
        self.warn_of_unseen(() if len(table) else wanted.containing, wanted.known_names)
        return table

    def _named(self, spellings: list[str]) -> str:
        """The first spelling, unless the stream lacks it and has an item of that name."""
        given, *ids = spellings
        if not ids:
            return given
        counts = self.counts(pa.array([[label] for label in spellings])).count
        seen = [label for label, count in zip(spellings, counts, strict=True) if count]
        if len(seen) > 1 and seen[0] != given:
            raise MfiError(f"{given!r} is the name of {seen[0]} and of {seen[1]}; give the id")
        return (seen or ids)[0]


def _nearest(item: str, known: list[str]) -> str:
    item, spelt = item.casefold(), {label.casefold(): label for label in reversed(known)}
    inside = [label.casefold() for label in known if item in label.casefold()]
    close = list(dict.fromkeys([*get_close_matches(item, spelt), *inside[:3]]))[:3]
    if not close:
        return "`mfi show` spells out the items"
    return f"did you mean {' or '.join(repr(spelt[label]) for label in close)}?"


def ask[T](
    subject: Subject,
    spark: Spark,
    question: Callable[[Source], T],
    reading: Mapping[str, Any] = MappingProxyType({}),
    **mining: Any,
) -> T:
    """Answer from one state throughout; start again if a running job has replaced it.

    A question that gives the settings `mining` takes data too, which is read as `reading` says.
    """
    if mining and is_data(subject, reading):
        if spark is not None:
            raise MfiError("`spark` is for an OUTPUT; for a DataFrame see `mfi_core.spark`")
        return question(from_data(subject, **reading, **mining))
    for name in reading:
        raise MfiError(f"`{name}` is for data that has not been read yet; leave it out")
    if isinstance(subject, StreamMiner):
        return question(Source(subject.runner, subject.settings, subject.state, by=subject.by))
    if not isinstance(subject, str | os.PathLike | Output):
        raise MfiError(f"give the OUTPUT of a job or a StreamMiner, not a {type(subject).__name__}")

    def answer(output: Output) -> T:
        manifest = output.manifest
        runner, by = _runner(output, spark), tuple(manifest.input.get("by", ()))
        return question(Source(runner, manifest.mining, manifest.state, output, by))

    return open_output(subject).retrying(answer)


def is_data(subject: Subject, reading: Mapping[str, Any]) -> bool:
    """A path is an OUTPUT, unless it is a file or comes with settings for reading it."""
    if not isinstance(subject, str | os.PathLike):
        return not isinstance(subject, StreamMiner | Output)
    path = local_path(subject)
    return bool(path and (os.path.isfile(path) or reading)) and not _is_output(subject)


def from_data(data: Any, threads: int | None = None, **given: Any) -> Source:
    """Read data into memory. It needs no summary, as no window follows."""
    if isinstance(data, StreamMiner) or _is_output(data):
        raise MfiError("this has been mined already; ask it with mfi_core.query")
    reading = split_off(given, InputSettings, MiningSettings.model_fields)
    data, pane = frames.recognised(data, reading), given.pop("pane", None)
    settings = MiningSettings.one_shot(**given, pane=None if "time" in reading else pane)
    settings = MiningSettings.of(**given, pane=pane) if pane else settings
    runner = MemoryRunner(threads)
    stored, _ = store_data(runner, settings, data, reading)
    return Source(runner, settings, stored.alone, by=InputSettings.of(by=reading.get("by")).by)


def listing_and_reading(options: dict[str, Any]) -> tuple[Listing, dict[str, Any]]:
    """Of a question's further arguments, those that choose rows, and those for `from_data`."""
    others = ("threads", "exclude_item", "max_basket", "partitions", "pane")
    reading = split_off(options, InputSettings, [*Listing.model_fields, *others])
    reading |= {name: options.pop(name) for name in others if name in options}
    return Listing.checked(**options), reading


def _is_output(subject: Subject) -> bool:
    path = isinstance(subject, str | os.PathLike) and local_path(subject)
    return bool(path and os.path.isdir(os.path.join(path, MANIFESTS)))


def _runner(output: Output, spark: Spark) -> Runner:
    if spark is None:
        return ThreadRunner(output.files)
    from mfi_core.spark.runner import SparkRunner

    return SparkRunner(spark, output.files)
