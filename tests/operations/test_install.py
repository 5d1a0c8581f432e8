"""Each way to install runs the job, in a new environment, from outside the checkout."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.conftest import QUICK_JVM
from tests.jobs import QUICK, published, write_baskets
from tests.spark.connect_server import connect_server

pytestmark = pytest.mark.installs

ROOT = Path(__file__).parents[2]
ANSWER = {1: [(["a", "b"], 2, 0)]}
OVER_CONNECT = """
import sys
from pyspark.sql import SparkSession
from mfi_core.spark import FPGrowth, mine, rules, start

spark = SparkSession.builder.remote(sys.argv[1]).getOrCreate()
baskets = spark.createDataFrame([([*each],) for each in ("ab", "abc", "d")], "items array<string>")
found = mine(baskets, items="items", min_count=2).collect()
print([(sorted(row["items"]), row["count"]) for row in found])
"""


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("environment")
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    return folder


@pytest.fixture
def call(environment, tmp_path):
    """Runs one of its programs. From test to test it keeps only libraries and compiled kernels."""
    variables = os.environ | {"PYTHONPATH": "", "NUMBA_CACHE_DIR": str(environment / "kernels")}

    def call(program, *arguments, status=0):
        command = [environment / "bin" / program, *arguments]
        ended = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
        assert ended.returncode == status, ended.stdout + ended.stderr
        return ended.stderr if status else ended.stdout

    write_baskets(tmp_path / "in.txt", ["ab", "abc", "d"])
    yield call
    call("pip", "uninstall", "--yes", "spark-mfi", "pyspark-client")


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_an_installed_package_runs_the_job(call, tmp_path, way):
    package = f"git+{ROOT.as_uri()}"
    if way == "wheel":
        call("pip", "wheel", "--no-deps", ROOT)
        [package] = tmp_path.glob("*.whl")
    call("pip", "install", "--no-compile", package)
    call("mfi", "run", "in.txt", "no-java", "--min-count=2", "--where=line != 'd'")
    assert published(tmp_path / "no-java") == ANSWER
    call("mfi", "run", "in.txt", "out", "--min-count=2", *QUICK)
    assert published(tmp_path / "out") == ANSWER
    call("mfi", "report", "out", "report.html")


def test_the_wheel_without_spark_leaves_a_platforms_pyspark_alone(call, tmp_path):
    subprocess.run(["make", "-s", "wheel-without-spark"], cwd=ROOT, check=True)
    call("pip", "uninstall", "--yes", "pyspark", "py4j")
    call("pip", "install", "--no-compile", "pyspark-client")
    call("pip", "install", "--no-compile", *ROOT.glob("dist/without-spark/*.whl"))
    call("pip", "check")
    installed = {each["name"] for each in json.loads(call("pip", "list", "--format=json"))}
    assert not installed & {"pyspark", "py4j"}

    call("mfi", "run", "in.txt", "out", "--min-count=2")
    assert published(tmp_path / "out") == ANSWER
    refusal = call("mfi", "run", "in.txt", "classic", "--min-count=2", *QUICK, status=2)
    assert "needs the whole of PySpark" in refusal
    (tmp_path / "client.py").write_text(OVER_CONNECT)  # PySpark takes `python -c` for its doctests
    with connect_server(tmp_path, QUICK_JVM) as url:
        assert call("python", "client.py", url) == "[(['a', 'b'], 2)]\n"
