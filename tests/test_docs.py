"""The manual: its examples run, its reference is complete and current, and its links resolve."""

import doctest
import inspect
import re
from functools import reduce

import pytest

import mfi_core.spark
from mfi_core.analysis import queries
from mfi_core.job import in_memory
from mfi_core.settings import Settings
from tests import reference
from tests.jobs import ON_SPARK, mfi
from tests.pages import ROOT, run_page

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
SUBMIT = "spark-submit --master 'local[*]' jobs/stream_mfi.py"


def test_the_readmes_examples_run_in_the_shared_session(spark, tmp_path):
    assert run_page("README.md", tmp_path, replace=(SUBMIT, f"mfi run {ON_SPARK}")) == 4


@pytest.mark.servers
def test_the_readmes_examples_run_as_they_are_written(tmp_path, monkeypatch):
    monkeypatch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
    assert f"$ {SUBMIT}" in (ROOT / "README.md").read_text("utf-8")
    assert run_page("README.md", tmp_path) == 4


@pytest.mark.parametrize(
    "page", ["concepts", "running", "input", "files", "sql", "python", "algorithms"]
)
def test_a_guide_gives_what_it_shows(tmp_path, page):
    assert run_page(f"docs/{page}.md", tmp_path)


@pytest.mark.servers
def test_the_streaming_example_gives_what_it_shows(spark, tmp_path):
    page = "docs/python.md"
    (tmp_path / "without").mkdir()
    with_spark = run_page(page, tmp_path, replace=("```py\n", "```python\n"))
    assert with_spark == run_page(page, tmp_path / "without") + 1


def test_the_docstrings_examples_give_what_they_show():
    for module in in_memory, queries:
        failed, attempted = doctest.testmod(module)
        assert attempted and not failed


def test_the_reference_has_every_command_option_and_key():
    page = reference.PAGE.read_text("utf-8")
    assert page == reference.page(), "it is stale: run `python -m tests.reference`"
    assert [name for name in Settings.model_fields if f"| `{name}` |" not in page] == []
    for command in re.findall(r"^  (\w+)  ", mfi("--help").out.partition("Commands:")[2], re.M):
        section = page.split(f"\n## mfi {command}\n")[1].partition("\n## ")[0]
        flags = set(re.findall(r"^  (--[\w-]+)", mfi(command, "--help").out, re.M))
        assert flags and flags <= set(
            re.findall(r"--[\w-]+", page if command == "preview" else section)
        )


def test_the_help_of_run_has_headings():
    sections = dict(re.findall(r"^(\w.*):\n((?:  .*\n)+)", mfi("run", "--help").out, re.M))
    assert "\n  --min-count N" in sections["What to mine"]
    assert "\n  --transaction COLUMNS" in sections["What a transaction is"]
    assert "\n  --master URL" in sections["Where it runs"]
    assert re.findall(r"^  (-[\w-]+)", sections["Options"], re.M) == ["--config", "-h"]


def test_the_python_reference_has_every_public_name_with_its_arguments():
    page = (ROOT / "docs/reference-python.md").read_text("utf-8")
    public = [*mfi_core.__all__, *(f"spark.{name}" for name in mfi_core.spark.__all__)]
    public += [f"StreamMiner.{name}" for name in vars(mfi_core.StreamMiner) if name[0] != "_"]
    sections = dict(re.findall(r"^### mfi_core\.(\S+)\n(.*?)(?=^#|\Z)", page, re.M | re.S))
    assert sorted(sections) == sorted(public)
    for name, section in sections.items():
        found = reduce(getattr, name.split("."), mfi_core)
        if inspect.isfunction(found) or found is mfi_core.StreamMiner:
            arguments = [
                a for a in inspect.signature(found).parameters.values() if a.name != "self"
            ]
            bare = inspect.Signature([a.replace(annotation=a.empty) for a in arguments])
            # `rules` wraps a function whose own default is not to merge.
            written = str(bare).replace("merge=False", "merge=True")
            assert name.rpartition(".")[2] + written in " ".join(section.split())
            named = [a.name for a in arguments if a.kind != a.VAR_KEYWORD]
            assert [word for word in named if f"`{word}`" not in page] == []
    for parameter in vars(mfi_core.spark.FPGrowth()).values():
        if hasattr(parameter, "typeConverter"):
            assert f"| `{parameter.name}` |" in sections["spark.FPGrowth"]


def _prose(page):
    return re.sub(r"^```.*?^```$", "", page.read_text("utf-8"), flags=re.M | re.S)


def _links(page):
    """(file, anchor) of each link into the project."""
    for link in re.findall(r"\]\((?!\w+://)([^)\s]+)\)", re.sub("`[^`]*`", "", _prose(page))):
        path, _, anchor = link.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


def _anchors(page):
    headings = re.findall(r"^#+ (.*)", _prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    broken = [
        (file.name, anchor)
        for file, anchor in _links(page)
        if not file.exists() or (anchor and anchor not in _anchors(file))
    ]
    assert broken == []


def test_the_readme_leads_to_every_page():
    assert set(PAGES) - {file for file, _ in _links(ROOT / "README.md")} == {ROOT / "README.md"}
