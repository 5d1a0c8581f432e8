"""Association rules with one consequent, from true counts."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mfi_core.algorithms.base import Query
from mfi_core.algorithms.groups import Groups, search_groups
from mfi_core.analysis.groups import Asked, Columns, each_alone, facts_about
from mfi_core.analysis.levels import as_lists, encode, levels
from mfi_core.analysis.listing import Listing, holds
from mfi_core.analysis.merging import merged
from mfi_core.analysis.narrowing import required_items, with_subsets
from mfi_core.analysis.periods import period_scope
from mfi_core.analysis.rule_settings import RuleSettings
from mfi_core.analysis.source import (
    GivenShare,
    Items,
    Source,
    Spark,
    Subject,
    ask,
    listing_and_reading,
)
from mfi_core.errors import MfiError, TooManyItemsets
from mfi_core.history.scope import Scope
from mfi_core.settings.arguments import speaks_python
from mfi_core.settings.base import as_labels

_FALSE_ALARM = 0.05  # the chance that any of the rules compared at once passes by luck
# With `then`, a rule of this lift counts as a cause, once the target has been seen this often.
_CAUSE_LIFT, _CAUSE_CASES = 10, 100
_SINGLE_CASE_SETS = 10**6


class RuleCandidates(NamedTuple):
    """Rules of one size, a row each. Items are places among the labels."""

    antecedent: np.ndarray  # a matrix
    consequent: np.ndarray
    both: np.ndarray  # counts: of the whole rule, and of each side
    antecedent_count: np.ndarray
    consequent_count: np.ndarray
    shorter: np.ndarray  # the best confidence with only a part of the antecedent; -1 for one item

    def take(self, keep: np.ndarray) -> RuleCandidates:
        return RuleCandidates(*(column[keep] for column in self))


@speaks_python
def rules(
    output: Subject,
    min_confidence: GivenShare = None,
    *,
    given: Items = None,
    then: Items = None,
    without: Items = None,
    min_support: GivenShare = None,
    min_count: int | None = None,
    min_lift: float | None = None,
    redundant: bool | None = None,
    significant: bool | None = None,
    merge: bool = False,
    period: str | None = None,
    by: Columns = None,
    group: str | None = None,
    max_itemsets: int | None = None,
    spark: Spark = None,
    **options: Any,
) -> pa.Table:
    """Rules `antecedent -> consequent`, highest lift first. Needs a history.

    A rule no more confident than a shorter one is left out unless `redundant`; with
    `significant`, so is one whose gain could be luck. `then` names the consequent, or several: the
    support is then taken among the transactions that hold it, and a strong rule is not followed by
    its lucky refinements. The antecedent holds every item that is `given`. With `merge`, the
    default of `mfi_core.rules`, rules that cover the same transactions share a row, unless
    `redundant`. Sizes count both sides of a rule. Other arguments are those of `query`.
    """
    wanted, reading = listing_and_reading(options)
    asked = Asked.of(by, group)
    reading = asked.reading(output, reading)
    settings = RuleSettings.of(
        min_confidence=min_confidence,
        min_lift=min_lift,
        redundant=redundant,
        significant=significant,
    )
    if wanted.max_size == 1:
        raise MfiError("--max-size counts both sides of a rule, so it must be at least 2")

    premises, outcomes = (() if each is None else as_labels(each) for each in (given, then))
    merges = merge and not settings.redundant

    def ending_in(
        source: Source, scope: Scope, target: str | int | None, required: list[str]
    ) -> tuple[pa.Table, int, int]:
        if target is not None and min_support is None and min_count is None:
            source = source.at(_as_share(source, scope))
            source = _past_single_cases(source, scope._replace(holding=str(target)))

        def holding(items: list[str]) -> tuple[pa.Table, int]:
            if target is None:
                found = any_consequent(source, scope, wanted.max_size, items)
            else:
                found = _one_consequent(source, scope, wanted, target, items)
            return rules_table(found, settings, source.settings.max_itemsets), found.among

        required = [item for item in required if target is None or item != str(target)]
        table, among = holding(required)
        if required and _tested_for_luck(table, settings, target is not None):
            with suppress(TooManyItemsets):  # the test is stricter, the more rules are compared
                table, _ = holding([])
        if merges:
            table = merged(source, scope, table)
        return table, among, source.settings.threshold(among)

    def in_groups(
        source: Source, scope: Scope, groups: Groups, targets: list[Any], required: list[str]
    ) -> pa.Table:
        def alone(group: Source, scope: Scope) -> pa.Table:
            held = [each for each in targets if group.counts(pa.array([[each]]), scope).count[0]]
            if targets and not held:
                return rules_table(FoundRules(pa.array(targets), [], 1, 1), settings, 0)
            tables = [ending_in(group, scope, each, required)[0] for each in held or [None]]
            return pa.concat_tables(tables)

        for target in targets:
            _holders(source, scope, wanted, target)
        if not targets:
            with suppress(*[TooManyItemsets] if required else []):
                found = _within_groups(source, scope, groups, wanted.max_size)
                table = rules_table(found, settings, source.settings.max_itemsets)
                return merged(source, scope, table, groups.by) if merges else table
        return each_alone(source, scope, groups, alone)

    def answer(source: Source) -> pa.Table:
        source.need_history("a rule")
        source = source.at(min_support, min_count, kind="all", max_itemsets=max_itemsets)
        scope = source.without(asked.scope(source, period_scope(source, period)), without, wanted)
        targets = list(dict.fromkeys(source.item(item, wanted.known_names) for item in outcomes))
        if both := set(map(str, targets)) & set(scope.without):
            raise MfiError(f"--then asks for {min(both)!r}, and --without hides it; give one")
        required = required_items(source, [*premises, *wanted.containing], wanted)
        if groups := asked.groups(source, scope):
            table, facts = in_groups(source, scope, groups, targets, required), facts_about(groups)
        else:
            parts = [ending_in(source, scope, target, required) for target in targets]
            parts = parts or [ending_in(source, scope, None, required)]
            tables, among, least = zip(*parts, strict=True)
            table, facts = pa.concat_tables(tables), {"transactions": among, "min_count": least}
            facts = facts if len(targets) > 1 else {name: each[0] for name, each in facts.items()}
        for item in premises:
            table = table.filter(holds(table["antecedent"], wanted.spellings(item)))
        source.warn_of_unseen(() if len(table) else premises, wanted.known_names)
        table = wanted.apply(table, table["lift"].to_numpy(), **facts, then=targets)
        return source.explained(table, wanted)

    return ask(output, spark, answer, reading, min_support=min_support, min_count=min_count)


class FoundRules(NamedTuple):
    """With `groups`, an item has a label for each group that has it, and `group_of` says which."""

    labels: pa.Array
    candidates: Iterable[RuleCandidates]
    transactions: int
    among: int  # the transactions that support is a share of
    groups: Groups | None = None
    group_of: Any = None

    def totals(self, rule: RuleCandidates) -> Any:
        """N, which with groups is each rule's own."""
        if not self.groups:
            return self.transactions
        return self.groups.totals[self.group_of[rule.consequent]]

    def compared(self, rule: RuleCandidates) -> Any:
        """How many of these rules each is compared with: those of its group."""
        if not self.groups:
            return len(rule.both)
        numbers = self.group_of[rule.consequent]
        return np.bincount(numbers)[numbers]


def _as_share(source: Source, scope: Scope) -> Fraction:
    """The job's threshold as a share: a count meant for all transactions hides a rare target."""
    settings, total = source.settings, source.transactions(Scope(group=scope.group))
    return settings.min_support or min(
        Fraction(settings.threshold(total), max(total, 1)), Fraction(1)
    )


def _past_single_cases(source: Source, cases: Scope) -> Source:
    """Raise a threshold of one case to two, if it would list every subset of long records."""
    singles, answer = source.itemsets(cases, max_size=1)
    if answer.min_count > 1 or answer.transactions < 2:
        return source
    length = singles["support"].to_numpy().sum() - 1  # on average, less the target
    is_flood = length > np.log2(_SINGLE_CASE_SETS / answer.transactions)
    return source.at(min_count=2) if is_flood else source


def _tested_for_luck(table: pa.Table, settings: RuleSettings, has_target: bool) -> bool:
    """Whether one of these rules may have been kept because it passed `_beyond_luck`."""
    if settings.significant:
        return len(table) > 0
    may_refine = (table["lift"].to_numpy() >= _CAUSE_LIFT) & (table["size"].to_numpy() > 2)
    return has_target and not settings.redundant and bool(may_refine.any())


def any_consequent(
    source: Source, scope: Scope, max_size: int | None, required: Sequence[str] = ()
) -> FoundRules:
    table, total, _, _ = with_subsets(source, scope, required, max_size)
    labels, codes, sizes = encode(table["items"])
    return FoundRules(labels, _candidates(codes, sizes, table["count"].to_numpy()), total, total)


def _within_groups(
    source: Source, scope: Scope, groups: Groups, max_size: int | None
) -> FoundRules:
    query = Query(source.settings, scope, max_size)
    table = search_groups(source.runner, source.state, query, groups).table()
    labels, codes, sizes = encode(table["items"])
    numbers = pc.index_in(table["group"], groups.labels).to_numpy().astype(np.int64)
    pairs = np.repeat(numbers, sizes) << 32 | codes
    singles = np.sort(pairs[np.repeat(sizes == 1, sizes)])
    candidates = _candidates(singles.searchsorted(pairs), sizes, table["count"].to_numpy())
    return FoundRules(labels.take(singles & 0xFFFFFFFF), candidates, 0, 0, groups, singles >> 32)


def _candidates(
    codes: np.ndarray, sizes: np.ndarray, counts: np.ndarray
) -> Iterator[RuleCandidates]:
    by_size = levels(codes, sizes)
    # Every item is frequent by itself, so the first level is in the order of the labels.
    singles = below = counts[next(by_size).rows] if len(counts) else counts
    best: np.ndarray = np.full((len(singles), 1), -1.0)
    for level in by_size:
        both, size = counts[level.rows], level.codes.shape[1]
        best_here = np.empty(level.codes.shape)
        for place in range(size):
            others = np.delete(np.arange(size), place)
            # Leaving out an earlier item moves the consequent one place to the left.
            shorter = best[level.subsets[:, others], place - (others < place)].max(axis=1)
            item, given = level.codes[:, place], below[level.subsets[:, place]]
            best_here[:, place] = np.maximum(shorter, both / given)
            yield RuleCandidates(level.codes[:, others], item, both, given, singles[item], shorter)
        below, best = both, best_here


def _holders(source: Source, scope: Scope, wanted: Listing, target: str | int) -> tuple[int, int]:
    """How many transactions hold the target, which some must, and how many there are."""
    alone = source.counts(pa.array([[target]]), scope)
    if not alone.count[0]:
        where = "group; give another" if scope.group else "period; give a longer one"
        why = source.unseen([target], wanted.known_names)
        why = why or [f"no transaction holds {target!r} in this {where}"]
        raise MfiError(f"--then: {why[0]}")
    return int(alone.count[0]), alone.transactions


def _one_consequent(
    source: Source, scope: Scope, wanted: Listing, target: str | int, required: Sequence[str] = ()
) -> FoundRules:
    (holders, total), max_size = _holders(source, scope, wanted, target), wanted.max_size
    cases = scope._replace(holding=str(target), without=(*scope.without, str(target)))
    table = with_subsets(source, cases, required, max_size and max_size - 1).table
    labels, codes, sizes = encode(table["items"])
    counts = table["count"].to_numpy()
    overall = source.counts(table["items"], scope).count

    def candidates() -> Iterator[RuleCandidates]:
        best: np.ndarray = np.full(1, -1.0)
        for level in levels(codes, sizes):
            both, given = counts[level.rows], overall[level.rows]
            shorter = best[level.subsets].max(axis=1)
            best = np.maximum(shorter, both / given)
            item = np.full(len(both), len(labels))
            yield RuleCandidates(
                level.codes, item, both, given, np.full(len(both), holders), shorter
            )

    with_target = pa.concat_arrays([labels, pa.array([target], labels.type)])
    return FoundRules(with_target, candidates(), total, holders)


def rules_table(found: FoundRules, settings: RuleSettings, limit: int) -> pa.Table:
    nothing = np.empty(0, np.int64)
    tables = [_measures(found, RuleCandidates(nothing[:, None], *[nothing] * 5))]
    for candidates in found.candidates:
        chosen = candidates.take(_passing(candidates, settings, found))
        if sum(map(len, tables)) + len(chosen.both) > limit:
            raise TooManyItemsets(
                f"there are over {limit:,} rules (--max-itemsets); give a higher --min-confidence "
                "or --min-support, or a lower --max-size"
            )
        tables.append(_measures(found, chosen))
    return pa.concat_tables(tables)


def _passing(rule: RuleCandidates, settings: RuleSettings, found: FoundRules) -> np.ndarray:
    total = found.totals(rule)
    confidence, base_rate = rule.both / rule.antecedent_count, rule.consequent_count / total
    keep = confidence >= float(settings.min_confidence)
    keep &= _lift(rule, total) >= settings.min_lift
    if settings.redundant:
        return keep
    keep &= confidence > rule.shorter
    if settings.significant:
        keep &= _beyond_luck(rule, np.maximum(rule.shorter, base_rate), found.compared(rule))
    elif _CAUSE_CASES <= found.among < found.transactions:
        # Add any field to a cause that strikes only sometimes, and half of the time it is a
        # little more confident. Those rules would bury the cause.
        refines_a_cause = rule.shorter >= np.maximum(
            _CAUSE_LIFT * base_rate, float(settings.min_confidence)
        )
        keep &= ~refines_a_cause | _beyond_luck(rule, rule.shorter, found.compared(rule))
    return keep


def _beyond_luck(rule: RuleCandidates, expected: np.ndarray, compared: Any) -> np.ndarray:
    """Chernoff's bound on one rule's luck, times the number of rules that had the chance."""
    confidence = rule.both / rule.antecedent_count
    surprise = rule.antecedent_count * _divergence(confidence, expected)
    return (confidence > expected) & (surprise > np.log(compared / _FALSE_ALARM))


def _divergence(seen: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Kullback-Leibler, between two coins."""
    with np.errstate(divide="ignore", invalid="ignore"):
        tails = np.where(seen < 1, (1 - seen) * np.log((1 - seen) / (1 - expected)), 0)
        return seen * np.log(seen / expected) + tails


def _lift(rule: RuleCandidates, total: Any) -> np.ndarray:
    # One division of exact products, so that equal lifts are equal floats.
    return rule.both * (1.0 * total) / (rule.antecedent_count * rule.consequent_count.astype(float))


def _measures(found: FoundRules, rule: RuleCandidates) -> pa.Table:
    total = found.totals(rule)
    confidence, base_rate = rule.both / rule.antecedent_count, rule.consequent_count / total
    certain = np.full(len(confidence), np.inf)
    columns = {
        "antecedent": as_lists(found.labels, rule.antecedent),
        "consequent": as_lists(found.labels, rule.consequent[:, None]),
        "size": np.full(len(confidence), rule.antecedent.shape[1] + 1, np.int32),
        "count": rule.both,
        "support": rule.both / (total if found.groups else found.among),
        "confidence": confidence,
        "lift": _lift(rule, total),
        "leverage": (rule.both - rule.antecedent_count * base_rate) / total,
        "conviction": np.divide(1 - base_rate, 1 - confidence, out=certain, where=confidence < 1),
        "antecedent_count": rule.antecedent_count,
        "consequent_count": rule.consequent_count,
    }
    if found.groups:
        columns = {"group": found.groups.labels.take(found.group_of[rule.consequent])} | columns
    return pa.table(columns)
