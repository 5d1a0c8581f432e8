"""What this process may use: the machine's cores and memory, or its container's if that is less."""

import math
import os
from contextlib import suppress
from functools import cache
from pathlib import Path

_ROOT = Path("/")


def cores() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    allowed = len(affinity(0)) if affinity else os.cpu_count() or 1
    quotas = _limits("cpu.max") + _limits("cpu.cfs_quota_us", "cpu.cfs_period_us")
    return min([allowed, *(math.ceil(quota / period) for quota, period in quotas)])


def memory() -> int:
    """In bytes."""
    limits = _limits("memory.max") + _limits("memory.limit_in_bytes")
    installed = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return min([installed, *(limit for (limit,) in limits)])


@cache
def _limits(*names: str) -> list[list[int]]:
    """The numbers in these files, for each of our control groups that sets a limit with them."""
    limits = []
    for group in _control_groups():
        with suppress(OSError, ValueError):  # version 2 writes "max" for no limit, version 1 "-1"
            numbers = [int(word) for name in names for word in (group / name).read_text().split()]
            if min(numbers) > 0:
                limits.append(numbers)
    return limits


def _control_groups() -> list[Path]:
    """Ours and all above them, whose limits bind too. A container may see its own as the top."""
    groups = []
    with suppress(OSError):  # not Linux
        for line in (_ROOT / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            own = Path(path.lstrip("/"))
            groups += [_ROOT / "sys/fs/cgroup" / controllers / each for each in (own, *own.parents)]
    return groups
