import pytest

from tests.job.test_raw_logs import WHOLE, expected, messages, written
from tests.spark.test_file_system import mined, small_limits, write  # noqa: F401


@pytest.mark.servers
def test_a_large_log_behind_a_url_keeps_its_records_whole_as_it_grows(url, tmp_path):
    texts = messages(2, 60)
    for last in "last", "last\n\tat more":
        write(tmp_path, {"app.log": written([*texts, last]).encode()})
        found = mined(url, tmp_path, *WHOLE)
        assert {item: n for (item,), n in found.items()} == expected([*texts, last])
