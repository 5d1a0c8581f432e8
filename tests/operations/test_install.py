"""Each way to install runs the job, in a new environment, from outside the checkout."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.jobs import QUICK, published, write_baskets

pytestmark = pytest.mark.installs

ROOT = Path(__file__).parents[2]
ANSWER = {1: [(["a", "b"], 2, 0)]}


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    return tmp_path_factory.mktemp("environment")


@pytest.fixture
def call(environment, tmp_path):
    """Runs a program of an empty environment, or a tool on it. Only the kernels are kept."""
    variables = os.environ | {"VIRTUAL_ENV": str(environment), "PYTHONPATH": ""}
    variables |= {"PIP_PYTHON": str(environment), "NUMBA_CACHE_DIR": f"{environment}-kernels"}

    def call(program, *arguments, status=0):
        tools = {name: [sys.executable, "-m", name] for name in ("uv", "pip")}
        command = [*tools.get(program, [environment / "bin" / program]), *arguments]
        ended = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
        assert ended.returncode == status, ended.stderr
        return ended.stderr if status else ended.stdout

    call("uv", "venv", "--clear", "--python", sys.executable, environment)
    write_baskets(tmp_path / "in.txt", ["ab", "abc", "d"])
    return call


def install(call, package):
    """uv brings what the package declares in a second, where pip takes a minute."""
    call("uv", "pip", "install", package)
    call("uv", "pip", "uninstall", "spark-mfi")
    call("pip", "install", package)


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_an_installed_package_runs_the_job(call, tmp_path, way):
    package = f"git+{ROOT.as_uri()}"
    if way == "wheel":
        call("pip", "wheel", "--no-deps", ROOT)
        [package] = tmp_path.glob("*.whl")
    install(call, package)
    call("mfi", "run", "in.txt", "no-java", "--min-count=2", "--where=line != 'd'")
    assert published(tmp_path / "no-java") == ANSWER
    call("mfi", "run", "in.txt", "out", "--min-count=2", *QUICK)
    assert published(tmp_path / "out") == ANSWER
    call("mfi", "report", "out", "report.html")


def test_the_wheel_without_spark_leaves_a_platforms_pyspark_alone(call, tmp_path):
    def installed():
        return {each["name"] for each in json.loads(call("pip", "list", "--format=json"))}

    subprocess.run(["make", "-s", "wheel-without-spark"], cwd=ROOT, check=True)
    install(call, *ROOT.glob("dist/without-spark/*.whl"))
    call("mfi", "run", "in.txt", "out", "--min-count=2")
    assert published(tmp_path / "out") == ANSWER
    call("uv", "pip", "install", "pyspark-client")
    call("pip", "check")
    assert not {"pyspark", "py4j"} & installed()
    refusal = call("mfi", "run", "in.txt", "classic", "--min-count=2", *QUICK, status=2)
    assert "needs the whole of PySpark" in refusal
