"""What a forest and a lattice share: pieces that stay with their partition, and an FI-list."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from mfi_core.algorithms import plan
from mfi_core.flow.runner import Chunk, Flow, Runner, partitions_for
from mfi_core.flow.saved import Saved
from mfi_core.history import blocks
from mfi_core.settings import MiningSettings
from mfi_core.store.state import Part, Summary
from mfi_core.summary.tally import FIList

ITEMS_PER_NODE = 4  # a node or entry takes as much memory as this many items


class OpenSummary(NamedTuple):
    """A summary on the driver while it changes. `summary.fi_list` is out of date."""

    summary: Summary
    fi_list: FIList

    @classmethod
    def blank(cls, transactions: int) -> OpenSummary:
        unsaved = Saved(name="", bytes=0)
        summary = Summary(
            fi_list=unsaved, pieces=None, floor=0, doubt=0, transactions=0, ordered_at=transactions
        )
        return cls(summary, FIList.empty())

    @classmethod
    def of(cls, runner: Runner, summary: Summary) -> OpenSummary:
        return cls(summary, runner.get(summary.fi_list))

    def updated(self, fi_list: FIList | None = None, **changes: object) -> OpenSummary:
        return OpenSummary(self.summary.model_copy(update=changes), fi_list or self.fi_list)

    def seal(self, runner: Runner) -> Summary:
        """Store the FI-list."""
        return self.summary.model_copy(update={"fi_list": runner.put(self.fi_list, "items")})


class ToProject(NamedTuple):
    """Transactions to project onto the suffixes where `suffixes` is true."""

    parts: Sequence[Part]
    suffixes: np.ndarray

    @property
    def is_wide(self) -> bool:
        return 2 * int(self.suffixes.sum()) > len(self.suffixes)


def recent_size(summary: Summary) -> int:
    """The nodes or entries in `summary.pieces`, which a window writes again."""
    return summary.size - sum(run.size for run in summary.runs)


def bring_together(
    runner: Runner,
    settings: MiningSettings,
    current: OpenSummary,
    projections: Sequence[ToProject],
) -> tuple[Flow, OpenSummary]:
    """Shuffle the stored pieces, and each projection as a group of shards, to their partitions.

    New suffixes get an owner. When tasks have grown too large, each partition's pieces go to
    several, which share out its suffixes.
    """
    summary, fi_list = current
    items = sum(
        part.items for projection in projections for part in projection.parts if projection.is_wide
    )
    wanted = max(
        partitions_for(runner, settings.partitions, ITEMS_PER_NODE * recent_size(summary)),
        plan.partitions_to_project(
            runner, settings.partitions, fi_list.counts, summary.transactions, items
        ),
    )
    before = summary.partitions if summary.pieces else wanted
    work = plan.estimate_work(fi_list.counts, summary.transactions)
    owners, arrivals = fi_list.owners.copy(), fi_list.owners < 0
    owners[arrivals] = plan.deal(work[arrivals], before, start=int((~arrivals).sum()))
    flow, factor = runner.load([summary.pieces] if summary.pieces else []), max(wanted // before, 1)
    if factor > 1:
        owners += before * (np.arange(len(owners), dtype=np.int32) % factor)
        flow = flow.map(partial(_copy, before, factor))
    for group, (parts, suffixes) in enumerate(projections):
        if parts and suffixes.any():
            fed = np.where(suffixes, owners, np.int32(-1))
            project = partial(plan.project_blocks, fi_list.labels, fed, group)
            flow = flow.union(blocks.read(runner, parts).map(project))
    placed = current.updated(fi_list._replace(owners=owners), partitions=before * factor)
    return flow.shuffle(before * factor), placed


def _copy(before: int, factor: int, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    return (p._replace(partition=p.partition + k * before) for p in chunks for k in range(factor))
