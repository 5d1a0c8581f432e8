"""A container's limits, in the files by which Linux tells them."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest

from mfi_core import machine
from mfi_core.flow.threads import Threads
from mfi_core.inputs import sql
from tests.conftest import QUICK_JVM

GIB = 1 << 30
V1 = "5:memory:/docker/abc\n4:cpu,cpuacct:/docker/abc\n1:name=systemd:/docker/abc\n0::/\n"


def lay_out(root, groups, files):
    named = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {"proc/self/cgroup": groups, **named}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}".rstrip() + "\n")


@pytest.fixture
def host(tmp_path, monkeypatch):
    """The root folder of a machine with 64 cores and 256 GiB."""
    monkeypatch.setattr(machine, "_ROOT", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(os, "sysconf", {"SC_PAGE_SIZE": GIB, "SC_PHYS_PAGES": 256}.get)
    machine._limits.cache_clear()
    yield tmp_path
    machine._limits.cache_clear()


@pytest.mark.parametrize(
    ("groups", "files", "cores", "gib"),
    [
        pytest.param("0::/", {"cpu.max": "150000 100000", "memory.max": 3 * GIB}, 2, 3, id="v2"),
        pytest.param("0::/", {"cpu.max": "max 100000", "memory.max": "max"}, 64, 256, id="v2 free"),
        pytest.param(
            "0::/pod/job",
            {"pod/job/cpu.max": "20000 100000", "pod/cpu.max": "800000 100000"}
            | {"pod/job/memory.max": "max", "pod/memory.max": GIB, "other/memory.max": 1},
            *(1, 1),
            id="v2 nested",
        ),
        pytest.param(
            V1,
            {"cpu,cpuacct/cpu.cfs_quota_us": 150000, "cpu,cpuacct/cpu.cfs_period_us": 50000}
            | {"memory/memory.limit_in_bytes": 5 * GIB},
            *(3, 5),
            id="v1 with its own group at the top",
        ),
        pytest.param(
            V1,
            {"cpu,cpuacct/cpu.cfs_quota_us": -1, "cpu,cpuacct/cpu.cfs_period_us": 100000}
            | {"memory/memory.limit_in_bytes": 2**63 - 4096}
            | {"memory/docker/abc/memory.limit_in_bytes": 2 * GIB},
            *(64, 2),
            id="v1 as the host sees it",
        ),
    ],
)
def test_the_tightest_limit_counts(host, groups, files, cores, gib):
    lay_out(host, groups, files)
    assert (machine.cores(), machine.memory()) == (cores, gib * GIB)


def test_without_control_groups_the_machine_counts(host):
    assert (machine.cores(), machine.memory()) == (64, 256 * GIB)


@pytest.mark.skipif(sys.platform != "linux", reason="needs CPU affinity")
def test_a_process_that_is_pinned_to_a_core_has_one():
    def pinned():
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])  # of this thread alone
        return machine.cores()

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(pinned).result() == 1


def test_our_threads_and_those_of_arrow_and_duckdb_keep_to_the_quota(host):
    lay_out(host, "0::/", {"cpu.max": "300000 100000"})
    before = pa.cpu_count()
    pa.set_cpu_count(64)
    try:
        assert (Threads().parallelism, pa.cpu_count()) == (3, 3)
    finally:
        pa.set_cpu_count(before)
    assert sql._connection().sql("SELECT current_setting('threads')").fetchall() == [(1,)]


@pytest.mark.parametrize(
    ("gib", "heap"), [(0.75, "512m"), (1.5, "768m"), (3, "1024m"), (10, "2560m"), (99, "4096m")]
)
def test_the_heap_leaves_room_for_python(host, gib, heap):
    from mfi_core.spark.session import _local_heap

    lay_out(host, "0::/", {"memory.max": int(gib * GIB)})
    assert _local_heap() == heap


@pytest.mark.servers
def test_a_local_spark_keeps_to_the_limits(tmp_path):
    lay_out(tmp_path, "0::/", {"cpu.max": "100000 100000", "memory.max": GIB})
    code = f"""
from mfi_core import machine
machine._ROOT = machine.Path({str(tmp_path)!r})
from mfi_core.spark.session import session
spark = session(conf={QUICK_JVM})
heap = spark._jvm.Runtime.getRuntime().maxMemory()
assert (spark.sparkContext.defaultParallelism, heap <= 2**29) == (1, True)
"""
    environment = {k: v for k, v in os.environ.items() if k != "SPARK_DRIVER_MEMORY"}
    subprocess.run([sys.executable, "-c", code], env=environment, check=True)
