"""Runs the examples of a Markdown page, in order, so that the docs cannot drift from the product.

- A `python` block is executed; one written with `>>>` prompts is a doctest.
- In a `console` block, each `$ command` must succeed. Where output follows it, standard output
  must match, with `...` for anything and white space ignored.
- Other blocks (`sh`, `text`, `toml`, `py`) are not run.
- The examples see the project's `conf` and `jobs` folders.
"""

import doctest
import os
import re
import shlex
import subprocess
import sys
from contextlib import chdir
from pathlib import Path

from tests.jobs import mfi

ROOT = Path(__file__).parents[1]
_LOOSELY = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


def run_page(page, folder, replace=("", "")):
    """Run `page` (relative to the project) in `folder`. Returns how many examples were run."""
    text = (ROOT / page).read_text("utf-8").replace(*replace)
    for name in {"conf", "jobs"} - set(os.listdir(folder)):
        (folder / name).symlink_to(ROOT / name)
    names, ran = {}, 0
    with chdir(folder):
        for language, block in re.findall(r"^```(\w*)\n(.*?)^```$", text, re.M | re.S):
            if language == "python":
                _python(block, names, str(page))
                ran += 1
            elif language == "console":
                for command, shown in commands(block):
                    _command(command, shown)
                    ran += 1
    return ran


def commands(block):
    """(command, the output shown under it) for each `$` line. A backslash continues a line."""
    examples = re.split(r"^\$ ", block.replace("\\\n", " "), flags=re.M)[1:]
    return [example.partition("\n")[::2] for example in examples]


def _python(block, names, page):
    if not block.startswith(">>>"):
        exec(compile(block, page, "exec"), names)
        return
    test = doctest.DocTestParser().get_doctest(block, names, page, page, 0)
    assert not doctest.DocTestRunner(optionflags=_LOOSELY).run(test, clear_globs=False).failed
    names.update(test.globs)


def _command(command, shown):
    words = shlex.split(command, comments=True)
    if words[0] == "mfi" and not {"|", ">", "&&"} & set(words):
        # In this process, `mfi run` borrows the session of the `spark` fixture.
        status, out, err = mfi(*words[1:])
    else:
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        shell = ["bash", "-o", "pipefail", "-c", command]
        done = subprocess.run(
            shell, env=os.environ | {"PATH": path}, capture_output=True, text=True
        )
        status, out, err = done.returncode, done.stdout, done.stderr
    assert status == 0, f"$ {command}\n{err}"
    if shown.strip():
        assert doctest.OutputChecker().check_output(shown, out, _LOOSELY), f"$ {command}\n{out}"
