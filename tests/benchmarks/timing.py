"""Clocks and inputs that the speed benchmarks share."""

import gc
import multiprocessing
import statistics
from collections import deque
from contextlib import contextmanager
from itertools import chain
from time import perf_counter
from typing import NamedTuple

from mfi_core.synthetic import generate
from tests import public_data

_LONG = 5  # seconds; a call is not repeated once its runs have taken this long


class Timed(NamedTuple):
    """`result` is None for a call that was stopped after `seconds`."""

    seconds: float
    result: object

    def __str__(self):
        return f"{'over ' * (self.result is None)}{self.seconds:.3g} s"

    def over(self, ours):
        """How many times as long as `ours` this took."""
        return f"{'over ' * (self.result is None)}{self.seconds / ours.seconds:.1f}"


def timed(call, runs=5):
    """The median of some runs."""
    times = []
    while len(times) < runs and sum(times) < _LONG:
        began = perf_counter()
        result = call()
        times.append(perf_counter() - began)
    return Timed(statistics.median(times), result)


def timed_apart(call, baskets, patience, runs=5):
    """`timed` in a forked process, which can be stopped. The result must be small."""
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()

    def work():
        deque(chain.from_iterable(baskets), 0)  # copy the shared pages before the clock starts
        theirs.send(None)
        theirs.send(timed(call, runs))

    process = context.Process(target=work)
    process.start()
    theirs.close()
    ours.recv()
    result = ours.recv() if ours.poll(patience + _LONG) else Timed(patience, None)
    process.kill()
    process.join()
    return result


def pyfim(baskets, count, kind, patience):
    """The better of PyFIM's two miners. It counts maximal sets, and returns the other kinds."""
    import fim

    # PyFIM leaves out the sets that are in every transaction, unless there is another one.
    padded = [*baskets, [type(baskets[0][0])(-1)]]

    def mine(miner):
        if kind != "maximal":
            return len(miner(padded, target=kind[0].replace("a", "s"), supp=-count))
        return int(sum(miner(padded, target="m", supp=-count, report="#").values()))

    first = timed_apart(lambda: mine(fim.fpgrowth), padded, patience)
    second = timed_apart(lambda: mine(fim.eclat), padded, first.seconds)
    best = min(first, second, key=lambda each: (each.result is None, each.seconds))
    return best._replace(result=best.result and best.result - (count == 1))  # less the padding


@contextmanager
def lists_of(name):
    """A FIMI file or a synthetic stream as lists of integers, out of the collector's way."""
    gc.disable()
    if name.startswith("fimi/"):
        baskets = public_data.baskets(name)
    else:
        baskets = [basket for window in generate(name) for basket in window.to_pylist()]
    gc.freeze()
    gc.enable()
    yield baskets
    baskets.clear()
    gc.unfreeze()


def agree(ours, theirs):
    assert theirs.result in (None, ours.result), f"we found {ours.result}, they {theirs.result}"


def heading(*columns):
    print()
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)
