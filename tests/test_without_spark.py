"""Work that never touches Spark imports none of it."""

import subprocess
import sys

import pytest

from tests.jobs import write_windows
from tests.pages import ROOT, run_page

EVERYTHING_ELSE = """
import sys
from importlib import import_module
from pathlib import Path

import mfi_core
from tests.jobs import mfi

package, (source, out, page) = Path(mfi_core.__file__).parent, sys.argv[1:]
for file in package.rglob("[!_]*.py"):
    names = file.relative_to(package).with_suffix("").parts
    if names[0] != "spark":
        import_module(".".join(["mfi_core", *names]))
for command in (
    ["run", source, out, "--min-support=10%", "--files-per-window=1", "--where=line != ''"],
    *([name, out] for name in ("status", "show", "query", "diff")),
    ["rules", out, "--min-confidence=50%"],
    ["report", out, page],
    ["forget", "--help"],
):
    result = mfi(*command)
    assert result.status == 0, result.err
assert mfi_core.read_snapshot(out) and mfi_core.mine([[1]], 1)
print({"pyspark", "py4j", "mfi_core.spark"} & set(sys.modules))
"""


@pytest.mark.thorough
def test_no_module_command_or_function_outside_spark_imports_it(tmp_path):
    write_windows(tmp_path / "in", [0, 1])
    paths = [tmp_path / name for name in ("in", "out", "report.html")]
    command = [sys.executable, "-c", EVERYTHING_ELSE, *paths]
    assert subprocess.check_output(command, cwd=ROOT) == b"set()\n"


def test_the_page_on_installing_works_as_shown(tmp_path):
    (tmp_path / "conf").symlink_to(ROOT / "conf")
    assert run_page("docs/install.md", tmp_path) == 2
