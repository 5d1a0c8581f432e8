"""Settings on the command line, and what is refused before Spark starts."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from mfi_core.cli.options import load_settings
from mfi_core.settings import Settings
from mfi_core.settings.base import flag
from tests.jobs import mfi, write_baskets


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_baskets(Path("in/1.txt"), ["ab"])
    Path("typo.toml").write_text("min_suport = 0.1")
    Path("broken.toml").write_text("min_support = 1%")


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("in out", "no threshold"),
        ("in out --min-support 0", "above 0"),
        ("in out --min-support 10", "10% or --min-count 10"),
        ("in out --min-support -1", "above 0"),
        ("in out --min-support abc", "not a number"),
        ("in out --min-suport 1%", "--min-support"),
        ("in out --min-count 1 --snapshot-every 0", "--snapshot-every"),
        ("in out --min-count 1 --conf spark.ui.enabled", "KEY=VALUE"),
        ("in out --min-count 1 --master 4", "local[4]"),
        ("in out --config typo.toml", "did you mean 'min_support'"),
        ("in out --config broken.toml", "not valid TOML"),
        ("in out --config none.toml", "does not exist"),
        ("in --min-count 1", "OUTPUT"),
        ("none out --min-count 1", "none"),
        ("in in/out --min-count 1", "inside INPUT"),
        ("in typo.toml --min-count 1", "holds something else"),
        ("in . --min-count 1", "holds something else"),
    ],
)
def test_a_wrong_command_gets_a_short_answer_and_changes_nothing(line, said):
    result = mfi("run", *line.split())
    assert (result.status, result.out) == (2, "")
    assert said in result.err and len(result.err.splitlines()) <= 2
    assert sorted(os.listdir()) == ["broken.toml", "in", "typo.toml"]


def test_refusals_and_status_wait_for_neither_spark_nor_numba():
    code = (
        "import sys; from tests.jobs import mfi\n"
        "assert mfi('run', 'in', '.', '--min-count=1').status == mfi('status', '.').status == 2\n"
        "print({'pyspark', 'numba'} & set(sys.modules))"
    )
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    assert subprocess.check_output([sys.executable, "-c", code], env=environment) == b"set()\n"


def test_flags_overrule_the_file_key_by_key():
    Path("job.toml").write_text(
        '\ufeffmin-count = 5\nfollow = true\nkind = "all"\n[conf]\nspark.a = true\n"spark.b" = 1'
    )
    given = {"min_count": "7", "follow": False, "kind": None, "conf": ("spark.b=x=2",)}
    settings = load_settings(Settings, Path("job.toml"), given)
    assert (settings.min_count, settings.follow, settings.kind) == (7, False, "all")
    assert settings.conf == {"spark.a": "true", "spark.b": "x=2"}


@pytest.mark.parametrize("path", sorted(Path(__file__).parents[2].glob("conf/*.toml")), ids=str)
def test_the_example_settings_are_valid(path):
    assert load_settings(Settings, path, {}).threshold(10_000) > 1


def test_help_names_every_setting():
    words = mfi("run", "--help").out.split()
    assert [name for name in Settings.model_fields if flag(name) not in words] == []
