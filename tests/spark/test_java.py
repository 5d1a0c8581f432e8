"""A Spark and a Java that cannot work together are named, and so is a Spark that we cannot use."""

import os
import subprocess
from pathlib import Path

import pyspark
import pytest

from mfi_core import MfiError
from mfi_core.spark import java, session
from tests.jobs import MFI, QUICK, published, write_baskets

ROOT = Path(__file__).parents[2]
ON_SPARK_3 = pyspark.__version__.startswith("3.")


@pytest.mark.parametrize(
    ("spark", "good", "bad", "cure"),
    [
        ("3.5.1-amzn-0", ["1.8.0_392", "11.0.2", "17"], ["21.0.1", "25-ea"], 17),
        ("4.1.2", ["17.0.15", "21"], ["1.8.0_392", "11.0.2", "23.0.1", "25.0.3"], 21),
        ("4.3.0.dev1", ["17.0.15", "22", "25.0.3"], ["11.0.2", "26"], 25),
    ],
)
def test_the_ranges_are_those_of_sparks_documentation(spark, good, bad, cure):
    assert not any(java.mismatch(spark, version) for version in good)
    assert all(f"install Java {cure} " in java.mismatch(spark, version) for version in bad)


def run_on(major, folder):
    homes = [*ROOT.glob(f"build/java-{major}"), *Path("/usr/lib/jvm").glob(f"*-{major}-*")]
    if not homes:
        pytest.skip(f"needs Java {major}")
    write_baskets(folder / "in.txt", ["ab", "abc", "d"])
    command = [*MFI, "run", folder / "in.txt", folder / "out", "--min-count=2", *QUICK]
    environment = os.environ | {"JAVA_HOME": str(homes[0])}
    return subprocess.run(command, env=environment, capture_output=True, text=True)


# On 11 Spark 4's launcher fails, on 25 Spark 3's context, and on 21 only its Arrow.
@pytest.mark.spark
@pytest.mark.thorough
@pytest.mark.parametrize("major", [21, 25] if ON_SPARK_3 else [11])
def test_a_java_that_cannot_work_is_named_before_anything_is_written(major, tmp_path):
    ended = run_on(major, tmp_path)
    assert ended.returncode == 2 and "Traceback" not in ended.stderr, ended.stderr
    assert f"this is Java {major}; install Java" in ended.stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.servers
def test_the_job_runs_on_the_newest_java(tmp_path):
    ended = run_on(25, tmp_path)
    assert ended.returncode == 0, ended.stderr
    assert published(tmp_path / "out") == {1: [(["a", "b"], 2, 0)]}


def test_a_pair_that_works_is_not_refused_whatever_the_documentation_says(spark, monkeypatch):
    monkeypatch.setattr(java, "_JAVAS", {(0, 0): (6, 7)})
    assert session.session() is spark


def test_a_java_home_without_java_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    with pytest.raises(MfiError, match="none was found in JAVA_HOME"):
        session._launch(pyspark.SparkConf(loadDefaults=False), verbose=False)


@pytest.mark.parametrize("way", ["SPARK_REMOTE", "spark.remote", "spark.master"])
def test_the_commands_do_not_start_over_spark_connect(way, monkeypatch):
    monkeypatch.setattr(session, "running_session", lambda: None)
    monkeypatch.setenv(way, "sc://127.0.0.1:1")
    with pytest.raises(MfiError, match="needs classic Spark"):
        session.session(conf={way: "sc://127.0.0.1:1"})
