import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from numba.core.dispatcher import Dispatcher

import mfi_core
from tests.streams import drifting

PACKAGE = Path(mfi_core.__file__).parent
PROBE = """
import pyarrow as pa
from mfi_core.summary import text
text.hashes(pa.array(["a"]))
print(text.__file__, sum(text._hashes.stats.cache_hits.values()))
"""


def cache_hits(path, folder, **environment):
    environment = {**os.environ, "PYTHONPATH": str(path), **environment}
    done = subprocess.run(
        [sys.executable, "-c", PROBE], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.stdout.startswith(str(path)), done.stderr
    return int(done.stdout.split()[-1])


def archive(path):
    with zipfile.ZipFile(path, "w") as file:
        for source in PACKAGE.rglob("*.py"):
            file.write(source, source.relative_to(PACKAGE.parent))
    return path


@pytest.fixture
def copy(tmp_path):
    with zipfile.ZipFile(archive(tmp_path / "package.zip")) as file:
        file.extractall(tmp_path / "copy")
    return tmp_path / "copy"


def test_kernels_are_cached_until_code_that_they_call_changes(copy, tmp_path):
    assert [cache_hits(copy, tmp_path) for _ in range(2)] == [0, 1]
    with open(copy / "mfi_core" / "jit.py", "a") as file:
        file.write("# changed\n")
    assert cache_hits(copy, tmp_path) == 0


@pytest.fixture
def nowhere(copy):
    """An environment in which Numba finds no folder for the kernels of `copy`."""
    blocked = copy / "mfi_core" / "summary" / "__pycache__"
    blocked.touch()  # a file in the folder's place stops even root
    return dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked))


def test_kernels_run_where_no_cache_can_be_written(copy, nowhere, tmp_path):
    for path in copy, archive(tmp_path / "package.whl"), tmp_path / "package.zip":
        assert cache_hits(path, tmp_path, **nowhere) == 0


@pytest.mark.servers
def test_an_executor_s_workers_then_share_a_private_folder(copy, nowhere, tmp_path):
    worker = nowhere | {"SPARK_LOCAL_DIRS": f"{tmp_path},{tmp_path}/second"}
    assert [cache_hits(copy, tmp_path, **worker) for _ in range(2)] == [0, 1]
    (tmp_path / "mfi-kernels").chmod(0o777)
    assert cache_hits(copy, tmp_path, **worker) == 0


def test_each_kernel_has_one_signature():
    for algorithm in "exact", "dsm-mfi", "suffixminer":
        miner = mfi_core.StreamMiner(0.1, algorithm=algorithm, epsilon=0.08, partitions=20)
        for window in drifting(0):
            miner.update(window)
            miner.snapshot()
    modules = [module for name, module in sys.modules.items() if name.startswith("mfi_core")]
    values = [value for module in modules for value in vars(module).values()]
    kernels = [v for v in values if isinstance(v, Dispatcher) and "nogil" in v.targetoptions]
    assert len(kernels) > 10
    assert [kernel for kernel in kernels if len(kernel.signatures) > 1] == []
