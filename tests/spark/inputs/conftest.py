import gzip

import pytest

from mfi_core.settings import Settings
from mfi_core.spark.inputs import check_input, open_source, spark_conf
from mfi_core.spark.inputs.preview import first_transactions


class Inputs:
    """A folder of input, read as `mfi run` reads it."""

    def __init__(self, spark, folder):
        self.spark, self.folder, self.before = spark, folder, {}
        folder.mkdir()

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        data = content.encode() if isinstance(content, str) else content
        path.write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
        return path

    def configure(self, **given):
        """The session is shared, so it is given the input's properties for this test alone."""
        settings = Settings.of(min_count=1, **given)
        for key, value in spark_conf(str(self.folder), settings).items():
            if key.startswith("spark.sql."):
                self.set(key, value)
        return settings

    def set(self, key, value):
        self.before.setdefault(key, self.spark.conf.get(key, None))
        self.spark.conf.set(key, value)

    def source(self, path=None, **given):
        settings, location = self.configure(**given), str(path or self.folder)
        check_input(location, settings)
        return open_source(self.spark, location, settings)

    def rows(self, path=None, **given):
        return first_transactions(self.source(path, **given), 10**5)[0].to_pylist()

    def baskets(self, path=None, **given):
        return sorted(sorted(row["items"]) for row in self.rows(path, **given))

    def bad_rows(self, path=None, **given):
        """Each bad row's number and problem."""
        rows = self.source(path, **given).sample().bad_rows().collect()
        return dict(sorted((row.row, row.problem) for row in rows))

    def restore(self):
        for key, value in self.before.items():
            self.spark.conf.unset(key) if value is None else self.spark.conf.set(key, value)


@pytest.fixture
def inputs(spark, tmp_path):
    made = Inputs(spark, tmp_path / "in")
    yield made
    made.restore()
