"""A Java that Spark cannot work on is named, and so is a Spark that we cannot use."""

import os
import socket
import subprocess
from pathlib import Path

import pyspark
import pytest

from mfi_core import MfiError
from mfi_core.spark import java, session
from tests.jobs import MFI, QUICK, write_baskets

ROOT = Path(__file__).parents[2]


def test_the_range_is_that_of_sparks_documentation():
    assert not any(map(java.mismatch, ["17.0.15", "22", "25.0.3"]))
    assert all("install Java 25 " in java.mismatch(bad) for bad in ["1.8.0_392", "11.0.2", "26-ea"])


def run_on(major, folder):
    homes = [*ROOT.glob(f"build/java-{major}"), *Path("/usr/lib/jvm").glob(f"*-{major}-*")]
    if not homes:
        pytest.skip(f"needs Java {major}")
    write_baskets(folder / "in.txt", ["ab", "abc", "d"])
    command = [*MFI, "run", folder / "in.txt", folder / "out", "--min-count=2", *QUICK]
    environment = os.environ | {"JAVA_HOME": str(homes[0])}
    return subprocess.run(command, env=environment, capture_output=True, text=True)


@pytest.mark.spark
@pytest.mark.thorough
def test_a_java_that_cannot_work_is_named_before_anything_is_written(tmp_path):
    ended = run_on(11, tmp_path)
    assert ended.returncode == 2 and "Traceback" not in ended.stderr, ended.stderr
    assert "this is Java 11; install Java" in ended.stderr
    assert not (tmp_path / "out").exists()


def test_a_java_home_without_java_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    with pytest.raises(MfiError, match="none was found in JAVA_HOME"):
        session._launch(pyspark.SparkConf(loadDefaults=False), verbose=False)


@pytest.mark.parametrize("way", ["SPARK_REMOTE", "spark.remote", "spark.master"])
def test_the_commands_do_not_start_over_spark_connect(way, monkeypatch):
    monkeypatch.setattr(session, "running_session", lambda: None)
    with socket.create_server(("127.0.0.1", 0)) as ours:
        url = f"sc://127.0.0.1:{ours.getsockname()[1]}"
        monkeypatch.setenv(way, url)
        with pytest.raises(MfiError, match="needs classic Spark"):
            session.session(conf={way: url})
