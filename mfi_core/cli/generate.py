"""`mfi generate`."""

from pathlib import Path

import click
import pyarrow as pa
import pyarrow.compute as pc

from mfi_core import synthetic
from mfi_core.analysis.export import joined, replace_file
from mfi_core.errors import MfiError


@click.command()
@click.argument("name")
@click.argument("folder", type=click.Path(path_type=Path, file_okay=False))
@click.option("--n-items", default=1000, show_default=True, help="How many items there are.")
@click.option("--seed", default=0, show_default=True, help="The same seed gives the same files.")
@click.option("--window", default=50_000, show_default=True, help="Transactions in a file.")
def generate(name: str, folder: Path, n_items: int, seed: int, window: int) -> None:
    """Write a synthetic stream into FOLDER, one file per window.

    NAME gives the mean size of a transaction (T) and of a pattern (I), and the number of
    transactions (D), for the generator of Agrawal and Srikant (1994).

    \b
    mfi generate T10.I5.D1000K stream
    mfi run stream out --min-support 0.1% --files-per-window 1
    """
    windows = synthetic.generate(name, n_items, seed, window)
    total = synthetic.Parameters.parse(name).transactions
    files = -(-total // window)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise MfiError(f"cannot create {folder}: {error.strerror}; choose another") from None
    if any(folder.glob("window-*.dat")):
        raise MfiError(f"{folder} already holds a generated stream; name another folder")
    digits = max(5, len(str(files)))
    for number, baskets in enumerate(windows, 1):
        _write_lines(folder / f"window-{number:0{digits}}.dat", baskets)
    click.echo(f"Wrote {total:,} transactions to {folder}, in {files:,} file(s)", err=True)


def _write_lines(path: Path, baskets: pa.ListArray) -> None:
    text = joined(pc.binary_join(baskets.cast(pa.list_(pa.string())), " "))
    # A job that follows the folder must never see half a file.
    replace_file(path, lambda draft: draft.write_bytes(text))
