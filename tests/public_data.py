"""Public data sets, which are not part of the project. Tests that use them skip without them."""

import csv
import gzip
import os
from pathlib import Path

import pytest

DATA = Path(os.environ.get("MFI_DATA", Path(__file__).parents[2] / "shared" / "data"))
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="set MFI_DATA to the public data sets")


def expected(prefix):
    """The rows of expected.csv whose file starts with `prefix`."""
    if not DATA.is_dir():
        return []
    with open(DATA / "expected.csv") as file:
        return [row for row in csv.DictReader(file) if row["file"].startswith(prefix)]


def baskets(name):
    """A FIMI file as lists of integers."""
    with (gzip.open if name.endswith(".gz") else open)(DATA / name, "rt") as file:
        return [list(map(int, line.split())) for line in file if line.strip()]
