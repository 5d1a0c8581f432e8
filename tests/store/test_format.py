"""An OUTPUT of each format version must open, and go on, for as long as we read that version.

`python -m tests.store.test_format` writes the fixture of the current version.
"""

import shutil
import tarfile
import tempfile
from pathlib import Path

import pytest

from mfi_core import read_snapshot
from mfi_core.store.manifest import FORMAT_VERSION
from tests import oracle
from tests.jobs import flags, mfi, published, window, write_windows

FIXTURES = Path(__file__).parent / "fixtures"
ALGORITHMS = ("exact", "dsm-mfi", "suffixminer")
FILES = range(10)  # enough to seal a segment of the journal


def run(source, output, algorithm):
    settings = {"min_support": 0.1, "algorithm": algorithm, "files_per_window": 5}
    result = mfi("run", source, output, *flags(settings))
    assert result.status == 0, result.err


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_stored_output_opens_and_goes_on(spark, tmp_path, version, algorithm):
    shutil.unpack_archive(FIXTURES / f"format-{version}.tar.gz", tmp_path, filter="data")
    output = tmp_path / algorithm
    before = published(output)
    assert len(before) == 2 and read_snapshot(output).num_rows == len(before[2])

    baskets = [b for number in FILES for b in window(number)] + write_windows(tmp_path / "in", [10])
    run(tmp_path / "in", output, algorithm)
    found, truth = read_snapshot(output).to_pylist(), oracle.true_counts(baskets)
    for row in found:
        assert row["count"] <= truth[tuple(row["items"])] <= row["count"] + row["max_error"]
    for items in oracle.frequent(baskets, 0.1):
        assert any(set(items) <= set(row["items"]) for row in found)
    assert published(output).items() > before.items()


def write_fixture():
    def anonymous(member):
        return member.replace(uid=0, gid=0, uname="", gname="", deep=False)

    FIXTURES.mkdir(exist_ok=True)
    with (
        tempfile.TemporaryDirectory() as folder,
        tarfile.open(FIXTURES / f"format-{FORMAT_VERSION}.tar.gz", "w:gz") as archive,
    ):
        write_windows(Path(folder, "in"), FILES)
        for algorithm in ALGORITHMS:
            run(Path(folder, "in"), Path(folder, algorithm), algorithm)
            archive.add(Path(folder, algorithm), algorithm, filter=anonymous)


if __name__ == "__main__":
    from mfi_core.spark.session import session

    session()
    write_fixture()
