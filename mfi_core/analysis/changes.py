"""What rose, fell, appeared or vanished between two snapshots, periods or groups."""

import logging
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mfi_core.analysis.change_settings import Change, ChangeSettings
from mfi_core.analysis.groups import group_scope
from mfi_core.analysis.listing import Listing, facts_of, spelt
from mfi_core.analysis.periods import held_panes, recent
from mfi_core.analysis.sides import (
    SHORT_SET,
    Counted,
    Listed,
    Side,
    Tally,
    apart,
    latest_two,
    side,
    sides_for,
)
from mfi_core.analysis.snapshots import read_snapshot
from mfi_core.analysis.source import GivenShare, Source, Spark, Subject, ask
from mfi_core.analysis.surprise import FALSE_ALARM, findings, surprise_of
from mfi_core.errors import MfiError, TooManyItemsets
from mfi_core.history.scope import Scope
from mfi_core.settings.arguments import speaks_python

_LEAST_SHARE = 0.001  # of a side, for a set to be tried for significance, whatever the job's is
_MOST_TRIED = 200_000  # sets of a side
_LEAST_SURPRISE = 5  # no set passes with less, so one that cannot reach it is not sought


@speaks_python
def diff(
    output: Subject,
    before: int | str | None = None,
    after: int | str | None = None,
    *,
    last: str | None = None,
    against: str | None = None,
    significant: bool | None = None,
    only: Change | Iterable[Change] | None = None,
    group: str | None = None,
    min_support: GivenShare = None,
    min_count: int | None = None,
    max_itemsets: int | None = None,
    spark: Spark = None,
    **listing: Any,
) -> pa.Table:
    """The itemsets whose support differs, biggest change first.

    Each side is a snapshot's number, a period or a group; by default the latest two snapshots.
    `last="1h"` compares the newest hour of event time with the stretch `against` before it, or with
    all before it. `significant` keeps the changes that neither luck nor another change explains,
    most surprising first, and `only` those of some kinds, such as "appeared".

    A side that the history still holds is counted exactly, and brings every frequent set of up to
    three items besides those of the job's kind. Of any other side only the snapshot is known, and
    a support that it does not give is null. The other arguments are those of `query`.
    """
    wanted = Listing.checked(**listing)
    asked = ChangeSettings.of(last=last, against=against, significant=significant, only=only)
    given = [each for each in (before, after) if each is not None]
    if len(given) == 1:
        raise MfiError("give two snapshots or two periods to compare, or none for the latest two")
    if last and not all("=" in str(each) for each in given):
        raise MfiError("--last chooses the two periods itself; leave out either it or them")
    if group and any("=" in str(each) for each in given):
        raise MfiError("--group cannot be combined with two groups to compare; leave it out")
    has_threshold = (min_support, min_count) != (None, None)

    def answer(source: Source) -> pa.Table:
        source = source.at(min_support, min_count, max_itemsets=max_itemsets)
        if significant:
            source.need_history("--significant")
        sides = sides_for(source, given, asked)
        for each in sides:
            if isinstance(each, Listed) and (has_threshold or group):
                what = "threshold cannot change" if has_threshold else "group cannot be told"
                raise MfiError(
                    f"only the list of {each.name} is left, not its transactions, so the "
                    f"{what}; leave it out, or compare two periods"
                )
        if group:
            within = group_scope(source, Scope(), group).group
            sides = [each.narrowed(f"{group}, {each.name}", group=within) for each in sides]
        if significant:
            table = _significant(sides, wanted, asked.only, has_threshold)
        else:
            table = compare(sides[0], sides[1], wanted, asked.only)
        if remark := facts_of(table)["remark"]:
            logging.getLogger("mfi_core").warning("%s", remark)
        return source.explained(table, wanted)

    return ask(output, spark, answer)


def lately(
    source: Source, wanted: Listing, last: str | None = None, against: str | None = None
) -> pa.Table:
    """The significant changes at the end of the stream: by event time, snapshots or windows."""
    held = held_panes(source)
    latest = source.output and source.output.manifest.snapshot
    if last or (held and held[0] < held[1]):
        first, second = (Counted(name, source, at) for name, at in recent(source, last, against))
    elif latest and (not source.has_history or source.settings.last_windows == 1):
        return _beyond_luck(source, wanted)
    elif latest and latest.number > 1:
        first, second = apart(source, latest_two(source))
    else:
        newest = source.state.windows
        first = Counted("the earlier windows", source, Scope(windows=(0, newest - 1)))
        second = Counted(f"window {newest}", source, Scope(windows=(newest, newest)))
    return _significant([first, second], wanted)


def with_lift_if_sorted(
    source: Source, snapshot: int, table: pa.Table, wanted: Listing
) -> pa.Table:
    """A snapshot's rows, with the column that `--sort lift` needs."""
    if wanted.sort != "lift":
        return table
    source.need_history("lift")
    if not isinstance(counted := side(source, snapshot), Counted):
        raise MfiError(f"the history can no longer count snapshot {snapshot}; use `mfi query`")
    return source.with_lift(table, counted.scope)


def compare(before: Side, after: Side, wanted: Listing, only: Sequence[Change] = ()) -> pa.Table:
    """Every set whose share differs."""
    sides = before, after
    remark = _lack(sides)
    lists = (table for each in sides for table in each.itemsets(wanted.max_size))
    itemsets = _no_sets(before) if remark else _distinct(list(lists))
    old, new = before.tally(itemsets), after.tally(itemsets)
    table = _changes(itemsets, old, new)
    # Where a side has only bounds, the change is ranked by the least that it can have been.
    (old_low, old_high), (new_low, new_high) = old.shares(), new.shares()
    least_change = np.maximum(new_low - old_high, old_low - new_high).clip(0)
    both_counted = old.counted & new.counted
    rank = np.where(both_counted, abs(new_low - old_low), least_change)
    unknown = int(np.sum(~both_counted & (rank == 0)))
    return _listing(table, rank, sides, wanted, only, unknown=unknown, remark=remark)


def _significant(
    sides: Sequence[Counted],
    wanted: Listing,
    only: Sequence[Change] = (),
    has_threshold: bool = False,
) -> pa.Table:
    source, totals = sides[0].source, [each.transactions for each in sides]
    remark, itemsets = _lack(sides), _no_sets(sides[0])
    if not remark:
        size = wanted.max_size or max(wanted.min_size or 0, SHORT_SET)
        # A group's column may be a field too, and that item's change is no news.
        labels = tuple("=".join(each.scope.group) for each in sides if each.scope.group)
        searched = [each.narrowed(each.name, without=labels) for each in sides] if labels else sides
        itemsets = _distinct(
            [t for s in searched for t in _tried(s, sum(totals), size, has_threshold)]
        )
    old, new = (each.tally(itemsets) for each in sides)
    table = _changes(itemsets, old, new)
    found = findings(
        itemsets,
        np.array([old.low, new.low]),
        np.array(totals)[:, None],
        source.state.items / max(source.state.transactions, 1),
        wanted.matches(table) & _is_one_of(table, only),  # a row left out must explain no other
        lambda unions: np.array([each.tally(unions).low for each in sides]),
    )
    table = _with_surprise(table.take(found.rows), pa.array(found.expected), found.surprise)
    facts = {"tried": len(itemsets), "unweighed": found.unweighed, "remark": remark}
    return _listing(table, found.surprise, sides, wanted, only, **facts)


def _tried(side: Counted, of_both: int, size: int, has_threshold: bool) -> Iterator[pa.Table]:
    """A side's sets of up to `size` items. If they are too many, the longer must be commoner."""
    settings, total = side.source.settings, side.transactions
    least = settings.threshold(total)
    least = least if has_threshold else min(least, math.ceil(_LEAST_SHARE * total))
    least = max(least, int(_LEAST_SURPRISE / math.log(of_both / total)))
    source = side.source.at(kind="all", max_itemsets=min(settings.max_itemsets, _MOST_TRIED))
    sizes = [size]
    while sizes:
        try:
            yield source.at(min_count=least).itemsets(side.scope, sizes[-1])[0]
            sizes.pop()
        except TooManyItemsets:
            if sizes == [size] and size > 2:
                sizes, size = [*sizes, size - 1], size - 1
            else:
                least *= 2


def _beyond_luck(source: Source, wanted: Listing) -> pa.Table:
    """The sets of the latest two snapshots that changed, at the least, by more than luck.

    Only their lists are left, so nothing is known of a set's parts.
    """
    output = source.stored
    kept = [record for record in output.snapshots() if output.kept(record)][-2:]
    sides = [Listed(each, read_snapshot(output, each.number)) for each in (kept[0], kept[-1])]
    itemsets = _distinct([t for each in sides for t in each.itemsets(wanted.max_size)])
    old, new = (each.tally(itemsets) for each in sides)
    table = _changes(itemsets, old, new)
    rose, fell = new.shares()[0] > old.shares()[1], new.shares()[1] < old.shares()[0]
    counts = np.where(rose, [old.high, new.low], [old.low, new.high])
    totals = np.array([[old.transactions], [new.transactions]], float)
    if not source.settings.sliding:  # then the later snapshot includes the earlier
        totals[1] = (totals[1] - totals[0]).clip(1)
        counts[1] = (counts[1] - counts[0]).clip(0, totals[1])
    surprise = surprise_of(counts, totals)
    rank = surprise * ((rose | fell) & (surprise > math.log(max(len(table), 1) / FALSE_ALARM)))
    table = _with_surprise(table, table["support_before"], surprise)
    remark = "" if len(kept) > 1 else "There is only one snapshot, so nothing was compared."
    return _listing(table, rank, sides, wanted, tried=len(table), remark=remark)


def _lack(sides: Sequence[Side]) -> str:
    if not sides[1].transactions:
        return f"There is no transaction in {sides[1].name}, so nothing was compared."
    return (
        "" if sides[0].transactions else f"There is no transaction to compare {sides[1].name} with."
    )


def _changes(itemsets: pa.Array, old: Tally, new: Tally) -> pa.Table:
    (old_low, old_high), (new_low, new_high) = old.shares(), new.shares()
    was_rare, is_rare = old.high < old.min_count, new.high < new.min_count
    # To cross the threshold is not enough, and a set that is rare on both sides needs more still.
    factor = np.where(was_rare & is_rare, 10, 2)
    rose, fell = new_low > old_high, new_high < old_low
    cases = {
        "appeared": rose & was_rare & (new_low >= factor * old_high),
        "vanished": fell & is_rare & (old_low >= factor * new_high),
        "rose": rose,
        "fell": fell,
    }
    case = np.select(list(cases.values()), range(len(cases)), -1)
    columns = old.columns("before") | new.columns("after")
    return pa.table(
        {
            "items": itemsets,
            "change": pa.array(list(cases)).take(pa.array(case, mask=case < 0)),
            "support_before": columns.pop("support_before"),
            "support_after": columns.pop("support_after"),
            "difference": pa.array(new_low - old_low, mask=~(old.counted & new.counted)),
            "size": pc.list_value_length(itemsets),
            **columns,
        }
    )


def _with_surprise(
    table: pa.Table, expected: pa.Array | pa.ChunkedArray, surprise: np.ndarray
) -> pa.Table:
    place = table.column_names.index("size")
    table = table.add_column(place, "surprise", [surprise / math.log(10)])
    return table.add_column(place, "expected", expected)


def _listing(
    table: pa.Table,
    rank: np.ndarray,
    sides: Sequence[Side],
    wanted: Listing,
    only: Sequence[Change] = (),
    **facts: Any,
) -> pa.Table:
    """The rows that have a `rank`, highest first."""
    keep = (rank > 0) & _is_one_of(table, only)
    return wanted.apply(
        table.filter(keep),
        rank[keep],
        before=sides[0].name,
        after=sides[1].name,
        transactions=[each.transactions for each in sides],
        listed=[each.name for each in sides if isinstance(each, Listed)],
        **facts,
    )


def _is_one_of(table: pa.Table, kinds: Sequence[Change]) -> np.ndarray:
    return pc.is_in(table["change"], pa.array(kinds, pa.string())).to_numpy() | (not kinds)


def _no_sets(side: Side) -> pa.Array:
    has_integers = isinstance(side, Counted) and side.source.state.integer_items
    return pa.array([], pa.list_(pa.int64() if has_integers else pa.string()))


def _distinct(tables: list[pa.Table]) -> pa.Array:
    # A snapshot that was taken before any item was seen does not know the items' type.
    filled = [table["items"] for table in tables if len(table)] or [tables[0]["items"]]
    kind = pa.list_(filled[0].type.value_type)
    itemsets = pa.chunked_array([c for each in filled for c in each.cast(kind).chunks], kind)
    keys = spelt(itemsets)
    return itemsets.take(pc.index_in(keys.unique(), keys)).combine_chunks()
