from tests.pages import run_page


def test_the_page_on_raw_logs_prints_what_it_shows(tmp_path):
    assert run_page("docs/logs.md", tmp_path) == 6
