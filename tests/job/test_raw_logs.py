"""A record of several lines counts once and whole, wherever a read of its log ends."""

import os
import random
from collections import Counter

import pytest

from mfi_core.inputs import ranges, reading
from tests.job.folder import append, compress, counts, in_tmp_path, make_old, run  # noqa: F401
from tests.jobs import mfi

pytestmark = pytest.mark.usefixtures("in_tmp_path")
WHOLE = ("--log-format=log4j", "--fields=message")
HEAD = "2025-03-01 09:30:00,123 ERROR [main] shop.Pay: "


def messages(seed, size):
    rng = random.Random(seed)
    return [
        "\n".join([f"m{k}", *(f"\tat f{n}" for n in range(rng.choice([0, 0, 1, 9])))])
        for k in range(size)
    ]


def written(texts, newline="\n"):
    return "".join(f"{HEAD}{text}\n" for text in texts).replace("\n", newline)


def expected(texts):
    return Counter(f"message={text}" for text in texts)


def test_records_stay_whole_across_pieces_and_tasks(monkeypatch, runner_options):
    monkeypatch.setattr(ranges, "RANGE_BYTES", 700)
    monkeypatch.setattr(reading, "PIECE", 100)
    append("in/app.log", written(texts := messages(1, 40), "\r\n"))
    run(*WHOLE, *runner_options)
    assert counts() == expected(texts)
    append("in/app.log", "\tat more\n" + written(["last"]))
    run(*WHOLE, *runner_options)
    assert counts() == expected([*texts[:-1], f"{texts[-1]}\n\tat more", "last"])


def grows_like_a_fresh_run(cuts, text, *options):
    for start, end in zip([0, *cuts], [*cuts, len(text)], strict=True):
        append("in/app.log", text[start:end])
        run(*options)
        os.rename("out", "kept")
        run(*options)
        fresh = counts()
        os.rename("out", f"fresh{end}")
        os.rename("kept", "out")
        assert counts() == fresh, repr(text[:end])


def test_a_log_may_grow_by_any_part_of_a_record():
    text = written(texts := ["a\n\tat f\n\n\tat g", "b", "c"])
    ends = ["Pay: a", "a\n", "at f", "g\n2025", "g\n2025-03-01 09:30:00,123 E", "b\n"]
    grows_like_a_fresh_run([text.index(end) + len(end) for end in ends], text, *WHOLE)
    assert counts() == expected(text.replace("\n\n", "\n") for text in texts)


@pytest.mark.servers
@pytest.mark.parametrize("seed", range(3))
def test_a_log_may_grow_by_any_bytes(seed):
    text = written(texts := messages(seed, 8), "\r\n" if seed % 3 == 0 else "\n")
    cuts = sorted(random.Random(seed).sample(range(len(HEAD) + 2, len(text)), 12))
    grows_like_a_fresh_run(cuts, text, *WHOLE, *["--last=1h"] * (seed % 2))
    assert counts() == expected(texts)


def test_a_trace_that_goes_on_just_before_a_rotation_joins_its_record():
    append("in/app.log", written(["a", "b"]))
    run(*WHOLE)
    append("in/app.log", "\tat f\n")
    os.rename("in/app.log", "in/app.log.1")
    compress("in/app.log.1")
    append("in/app.log", written(["c"]))
    run(*WHOLE)
    assert counts() == expected(["a", "b\n\tat f", "c"])


@pytest.mark.servers
def test_a_forgotten_record_stays_forgotten_when_its_trace_goes_on():
    append("in/app.log", written(["a"]).replace("03-01", "03-02") + written(["b"]))
    run(*WHOLE)
    assert mfi("forget", "out", "--period=2025-03-01").status == 0
    for more in "\tat f\n", "\tat g\n" + written(["c"]):
        append("in/app.log", more)
        run(*WHOLE)
    assert counts() == expected(["a", "c"])


def test_one_pass_waits_for_the_end_of_a_record_only_if_its_later_lines_matter():
    one_pass = ("--algorithm=suffixminer", "--min-support=1%")
    append("in/app.log", written(["a", "b"]))
    run("--log-format=log4j", "--fields=template", *one_pass)
    assert counts() == {"template=a": 1, "template=b": 1}
    os.rename("out", "templates")

    assert "a later run takes it" in run(*WHOLE, *one_pass)
    assert counts() == expected(["a"])
    append("in/app.log", "\tat f\n")
    make_old("in/app.log")
    run(*WHOLE, *one_pass)
    assert counts() == expected(["a", "b\n\tat f"])
    append("in/app.log", "\tat g\n")
    assert "has gone on since" in run(*WHOLE, *one_pass, status=2)


@pytest.mark.parametrize("top", ["Starting app v1", "During handling of the above exception:"])
def test_a_new_file_that_has_no_record_yet_does_not_stop_the_job(top):
    append("in/app.log.1", written(["old"]))
    run(*WHOLE)
    append("in/app.log", f"{top}\n")
    run(*WHOLE)
    append("in/app.log", written(["new"]))
    run(*WHOLE)
    assert counts() == expected(["old", "new"])
