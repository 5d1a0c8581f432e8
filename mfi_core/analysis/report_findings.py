"""What the report finds, with searches that stay small however large the stream is."""

import sys
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mfi_core.analysis.changes import SHORT_SET
from mfi_core.analysis.listing import Listing
from mfi_core.analysis.mined import Mined
from mfi_core.analysis.narrowing import frequent, required_items, with_subsets
from mfi_core.analysis.rule_settings import RuleSettings
from mfi_core.analysis.source import Source
from mfi_core.errors import TooManyItemsets
from mfi_core.history.scope import EVERYTHING
from mfi_core.summary.tally import positions

MOST_SETS = 500_000  # in one search; past this its threshold is raised, and the page says so
MOST_ITEMS = 5_000
LEAST_LIFT = 1.1  # in a large stream, even a link too weak to matter is more than luck
_LINKS, _LINK_CANDIDATES = 10, 1_000
# An item that is barely frequent is in no frequent pair, so its companions are sought lower down.
_DEEPER, _FEWEST = 10, 3


class Together(NamedTuple):
    """No set below a count of `least` was looked at, and no link below `least_link`."""

    sets: pa.Table
    links: pa.Table
    sizes: tuple[int, int | None]
    kind: str
    least: int
    least_link: int


class Catalogue(NamedTuple):
    """The items that can be picked, commonest first."""

    items: pa.Table  # `label`, `count` and `max_error`
    left_out: int  # items that are as eligible as these, but do not fit
    companions: pa.Table  # `item` and `companion` as rows of `items`, and `count`; strongest first
    least: int  # no rarer pair was looked at


def together(source: Source, wanted: Listing, deep: int) -> Together:
    """The commonest sets and the strongest rules. Unless asked, they have two or three items.

    In a log the links are often among rare items, so if no frequent set has one, they are sought
    down to a count of `deep`.
    """
    shortest = wanted.min_size or min(2, wanted.max_size or 2)
    longest = wanted.max_size or max(SHORT_SET, shortest)
    required = required_items(source, wanted.containing, wanted)
    threshold = source.settings.threshold(source.state.transactions)

    def search(at: Source) -> pa.Table:
        return with_subsets(at, EVERYTHING, required, longest).table

    family, least = _within_budget(source, threshold, search)
    links, least_link = _links(source, family, wanted), least
    if not len(links) and deep < least == threshold:
        rarer, least_link = _within_budget(source, deep, search)
        links = _links(source, rarer, wanted)
    sizes: tuple[int, int | None] = (shortest, longest)
    sets, kind = family, "all"
    if least > threshold and shortest > SHORT_SET and source.settings.kind != "all":
        # Long sets have too many subsets to list, and a higher threshold would lose them.
        with suppress(TooManyItemsets):
            sets = frequent(source, EVERYTHING, required, wanted.max_size).table
            kind, sizes, least = source.settings.kind, (shortest, wanted.max_size), threshold
    if source.has_history or wanted.sort == "lift":
        sets = source.with_lift(sets, EVERYTHING)
    sets = wanted.model_copy(update={"min_size": shortest}).apply(sets)
    return Together(source.explained(sets, wanted), links, sizes, kind, least, least_link)


def catalogue(source: Source, wanted: Listing) -> Catalogue:
    threshold = source.settings.threshold(source.state.transactions)
    spellings = sorted({label for item in wanted.containing for label in wanted.spellings(item)})
    asked = _counted(source, spellings)
    rarest = min([threshold, *asked["count"].to_pylist()])
    # Near the counts that one pass has forgotten, its errors are as large as the counts.
    summary = None if source.has_history else source.state.summary
    deep = min(threshold, max(rarest // _DEEPER, _FEWEST, 2 * summary.floor + 1 if summary else 0))
    singles, deep = _within_budget(source, deep, lambda at: at.itemsets(max_size=1)[0])
    if len(singles) > MOST_ITEMS:
        deep = max(deep, int(np.sort(singles["count"].to_numpy())[-MOST_ITEMS]))
    pairs, least = _within_budget(source, deep, lambda at: at.itemsets(max_size=2)[0])

    most = pc.field("count") + pc.field("max_error")
    singles = Listing.of(sort="count").apply(singles.filter(most >= min(least, threshold)))
    kept = singles[:MOST_ITEMS]
    items = pa.table([_labels(kept["items"]), kept["count"], kept["max_error"]], asked.column_names)
    is_new = pc.invert(pc.is_in(asked["label"], _labels(kept["items"])))
    items = pa.concat_tables([items, asked.filter(is_new)])

    rules = _rules(source, pairs).sort_by([("leverage", "descending"), ("count", "descending")])
    known = items["label"].combine_chunks()
    item, other = (positions(_labels(rules[side]), known) for side in ("antecedent", "consequent"))
    companions = pa.table({"item": item, "companion": other, "count": rules["count"]})
    companions = companions.filter((item >= 0) & (other >= 0))
    return Catalogue(items, len(singles) - len(kept), companions, least)


def _within_budget[T](source: Source, least: int, search: Callable[[Source], T]) -> tuple[T, int]:
    """Search all sets from a count of `least`, or from a higher one if they are too many."""
    while True:
        try:
            return search(source.at(min_count=least, kind="all", max_itemsets=MOST_SETS)), least
        except TooManyItemsets:
            least = min(2 * least, (least + source.state.transactions) // 2 + 1)


def _rules(source: Source, family: pa.Table, merge: bool = False) -> pa.Table:
    """The rules that are more than luck, among sets that come with all their subsets.

    After one pass they are of pairs alone. A pair has the least count that it may have and an item
    the most, so that confidence and lift are lower bounds.
    """
    if not source.has_history:
        singles, pairs = (family.filter(pc.field("size") == size) for size in (1, 2))
        known = pc.is_in(pc.list_flatten(pairs["items"]), pc.list_flatten(singles["items"]))
        pairs = pairs.filter(
            known.to_numpy().reshape(-1, 2).all(axis=1) & (pairs["count"].to_numpy() > 0)
        )
        most = pc.add(singles["count"], singles["max_error"]).to_numpy()
        most = most.clip(max=source.state.transactions)
        singles = singles.set_column(
            singles.column_names.index("count"), family.field("count"), [most]
        )
        family = pa.concat_tables([singles, pairs])
    settings = RuleSettings.of(significant=True, min_lift=LEAST_LIFT)
    mined = Mined.of(family, max(source.state.transactions, 1))
    return mined.rules(settings, sys.maxsize, merge)


def _links(source: Source, family: pa.Table, wanted: Listing) -> pa.Table:
    """The rules of the highest lift, each with an item that none above it has."""
    rules = _rules(source, family, merge=True)
    is_surer_way = pc.field("antecedent_count") <= pc.field("consequent_count")
    rules = rules.filter(is_surer_way | (pc.field("size") > 2))
    rules = wanted.model_copy(update={"top": _LINK_CANDIDATES, "sort": None}).apply(
        rules, rules["lift"].to_numpy()
    )
    seen: set[str | int] = set()
    fresh = []
    for rule in rules.select(["antecedent", "consequent"]).to_pylist():
        items = {*rule["antecedent"], *rule["consequent"]}
        fresh.append(not items <= seen)
        seen |= items
    return rules.filter(pa.array(fresh, pa.bool_()))[:_LINKS]


def _counted(source: Source, labels: list[str]) -> pa.Table:
    """Those of these items that have been seen."""
    counts = source.counts(pa.array([[label] for label in labels], pa.list_(pa.string())))
    columns = [pa.array(labels, pa.string()), counts.count, counts.max_error]
    return pa.table(columns, ["label", "count", "max_error"]).filter(counts.count > 0)


def _labels(singles: pa.ChunkedArray) -> pa.Array:
    return pc.list_flatten(singles).combine_chunks().cast(pa.string())
