"""The job without Spark: the real engine, store and commits, on windows held in memory."""

import pickle
from functools import partial
from itertools import count
from types import SimpleNamespace

import pyarrow as pa
import pyarrow.parquet as pq

from mfi_core.engine.local import LocalRunner
from mfi_core.engine.runner import Parcel
from mfi_core.settings import Settings
from mfi_core.spark.job import Job
from mfi_core.spark.progress import Progress
from mfi_core.store.carry import InputFile
from mfi_core.store.files import LocalFiles
from mfi_core.store.layout import piece_name
from mfi_core.store.state import Saved
from mfi_core.store.writer import open_store


class FileRunner(LocalRunner):
    """Keeps each piece in a file, so that a later run finds it."""

    def __init__(self, files):
        super().__init__(threads=1, files=files)

    def transactions(self, baskets):
        items = pa.array(baskets, pa.list_(pa.string()))
        return self.feed([Parcel(0, pa.record_batch({"items": items}))])

    def put(self, value, kind):
        name, data = piece_name(kind), pickle.dumps(value)
        self._files.write(name, data)
        return Saved(name=name, bytes=len(data))

    def get(self, saved):
        return pickle.loads(self._files.read(saved.name))

    def load(self, saved, *, bodies=True):
        return self.feed([parcel for each in saved for parcel in self.get(each)])

    def write_itemsets(self, answer, name):
        table = answer.table()
        for number, half in enumerate((table[: len(table) // 2], table[len(table) // 2 :])):
            sink = pa.BufferOutputStream()
            pq.write_table(half, sink)
            self._files.write(f"{name}/part-{number}.parquet", sink.getvalue().to_pybytes())
        self._files.write(f"{name}/_SUCCESS", b"")
        return len(table)


def run(files, windows, **given):
    """Take those of `windows` that earlier runs have not, as the stream does."""
    settings = Settings.of(**given)
    with open_store(files, settings) as store:
        job = Job(FileRunner(files), store, settings, Progress())
        store.begin()
        job.resume()
        read = {file.path for file in store.files_read()}
        for number, baskets in enumerate(windows):
            if str(number) not in read:
                window = SimpleNamespace(
                    files=[InputFile(str(number), 0, 0)],
                    transactions=lambda *_, baskets=baskets: baskets,
                    finish=lambda *_: SimpleNamespace(notices=[], carry=None),
                )
                job.take(window)
        job.finish()


class Killed(BaseException):
    pass


class MortalFiles(LocalFiles):
    """Makes so many changes, leaves the next half done, and from then on makes none."""

    def __init__(self, root, changes, atomic_rename=True):
        super().__init__(root)
        self.atomic_rename = atomic_rename
        self._left = count(changes, -1)

    def _change(self, whole, half=lambda: None):
        left = next(self._left)
        if left > 0:
            return whole()
        if left == 0:
            half()
        raise Killed

    def write(self, name, data):
        write = partial(super().write, name)
        self._change(partial(write, data), partial(write, data[: len(data) // 2]))

    def create(self, name, data):
        self._change(partial(super().create, name, data))

    def rename(self, name, target):
        if self.atomic_rename:
            return self._change(partial(super().rename, name, target))
        self._change(partial(super().write, target, self.read(name)))
        self.delete(name)

    def delete(self, name):
        inside = [path for path in sorted((self.root / name).rglob("*")) if path.is_file()]
        self._change(partial(super().delete, name), lambda: inside and inside[-1].unlink())

    def sync(self, name):
        """A killed process loses nothing that the kernel has."""
