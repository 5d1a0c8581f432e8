import pytest

from mfi_core.errors import MfiError
from mfi_core.settings import Settings
from mfi_core.store.files import LocalFiles
from mfi_core.store.guards import check_apart, check_ours, check_settings
from mfi_core.store.manifest import Manifest


@pytest.mark.parametrize(
    ("source", "output"),
    [
        ("in", "in/out"),
        ("in/", "./in"),
        (".", "out"),
        ("in/*", "in/out/deep"),
        ("in/{a,out}", "in/out"),
        ("in[1]", "in[1]/out"),
        ("s3a://bucket/in/", "s3a://bucket/in/out"),
    ],
)
def test_an_output_inside_the_input_is_refused(source, output):
    with pytest.raises(MfiError, match="lies inside INPUT"):
        check_apart(source, output)


@pytest.mark.parametrize(
    ("source", "output"),
    [("in", "input"), ("in/*.csv", "in/out"), ("in/a.dat", "in/out"), ("s3a://a/in", "s3a://b/in")],
)
def test_an_output_beside_the_input_is_not(source, output):
    assert check_apart(source, output) is None


def test_a_link_does_not_hide_the_input(tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "link").symlink_to(tmp_path / "in")
    with pytest.raises(MfiError, match="lies inside INPUT"):
        check_apart(str(tmp_path / "in"), str(tmp_path / "link" / "out"))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("thesis.tex", r"holds something else \(thesis.tex\)"),
        ("snapshots/holiday.jpg", "holds something else"),
        ("_state/data/history-1", "manifests is missing"),
    ],
)
def test_a_folder_in_use_without_a_manifest_is_refused(tmp_path, name, message):
    files = LocalFiles(tmp_path)
    for harmless in (".DS_Store", "_state/lock"):
        files.write(harmless, b"")
    check_ours(files)
    files.write(name, b"")
    if name.startswith("snapshots"):
        files.delete("_state")
    with pytest.raises(MfiError, match=message):
        check_ours(files)


def fit(before, after):
    before, after = (Settings.of(**{"min_support": 0.1} | each) for each in (before, after))
    return check_settings(Manifest(mining=before, input=before.meaning()), after, after.meaning())


TIMED = {"items": "sku", "time": "at"}
ONE_PASS = {"algorithm": "dsm-mfi"}


@pytest.mark.parametrize(
    ("before", "after", "message"),
    [
        ({}, ONE_PASS, "with --algorithm 'exact', and this run is with --algorithm 'dsm-mfi'"),
        ({"items": "a"}, {"items": "b"}, "with --items 'a', and this run is with --items 'b'"),
        ({"where": "x > 1"}, {}, "this run is without --where"),
        ({}, {"exclude_item": ["bag"]}, "built without --exclude-item"),
        (TIMED, TIMED | {"pane": "1h"}, "with --pane '1d'"),
        ({"last_windows": 3}, {"last_windows": 4}, "only be made shorter"),
        ({"last_windows": 3}, {}, "only be made shorter"),
        (TIMED | {"last_windows": 3}, TIMED | {"last": "1d"}, "only be made shorter"),
        (TIMED | {"last": "7d"}, TIMED | {"last": "8d"}, "only be made shorter"),
        (ONE_PASS, ONE_PASS | {"min_support": 0.05}, "give --epsilon 1/100"),
    ],
)
def test_settings_that_do_not_fit_the_state_are_refused(before, after, message):
    with pytest.raises(MfiError, match=message) as refusal:
        fit(before, after)
    assert "new OUTPUT" in str(refusal.value)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({}, {"min_support": 0.01, "kind": "closed", "max_itemsets": 5, "encoding": "latin-1"}),
        ({"exclude_item": ["a", "b"]}, {"exclude_item": ["b", "a"]}),
        ({"last_windows": 3}, {"last_windows": 2}),
        ({}, {"last_windows": 2}),
        (TIMED | {"last": "1w"}, TIMED | {"last": "3d", "pane": "24h"}),
        (ONE_PASS, ONE_PASS | {"min_support": 0.2}),
        (ONE_PASS, ONE_PASS | {"min_support": 0.05, "epsilon": "1/100"}),
    ],
)
def test_settings_that_the_state_can_serve_are_taken(before, after):
    assert fit(before, after) is None
