from mfi_core.synthetic import generate
from tests.jobs import mfi, tree


def test_the_files_sort_into_the_stream(tmp_path):
    options = ["--window", 100, "--seed", 3, "--n-items", 50]
    assert mfi("generate", "T5.I2.D1150", tmp_path / "new", *options).status == 0
    files = [path.read_text().splitlines() for path in sorted((tmp_path / "new").iterdir())]
    assert [len(lines) for lines in files] == [100] * 11 + [50]
    baskets = [list(map(int, line.split())) for lines in files for line in lines]
    assert baskets == next(generate("T5.I2.D1150", 50, 3)).to_pylist()


def test_a_refusal_changes_nothing(tmp_path):
    mfi("generate", "T5.I2.D10", tmp_path)
    before = tree(tmp_path)
    again, wrong = mfi("generate", "T5.I2.D20", tmp_path), mfi("generate", "T5", tmp_path / "new")
    assert (again.status, wrong.status) == (2, 2)
    assert "already holds" in again.err
    assert tree(tmp_path) == before
