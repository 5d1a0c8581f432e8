import pytest

from tests.pages import run_page


@pytest.mark.parametrize("page", ["walkthrough-baskets.md", "walkthrough-logs.md"])
def test_a_walk_through_prints_what_it_shows(spark, tmp_path, page):
    assert run_page(f"docs/{page}", tmp_path) > 5


@pytest.mark.parametrize("page", ["answers.md", "experiments.md"])
def test_a_reference_page_prints_what_it_shows(tmp_path, page):
    assert run_page(f"docs/{page}", tmp_path)


@pytest.mark.parametrize(
    "block", ["console\n$ echo a\nb", "console\n$ mfi show absent", "python\n>>> 1\n2"]
)
def test_a_page_that_has_drifted_fails(tmp_path, block):
    (tmp_path / "page.md").write_text(f"```{block}\n```\n")
    with pytest.raises(AssertionError):
        run_page(tmp_path / "page.md", tmp_path)
