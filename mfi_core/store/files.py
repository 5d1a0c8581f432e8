"""The few file operations that the store needs, relative to OUTPUT."""

from typing import NamedTuple, Protocol


class Entry(NamedTuple):
    """A file or folder in a listing. `name` is its last component."""

    name: str
    bytes: int
    is_folder: bool


class Files(Protocol):
    """A folder on some file system."""

    def url(self, name: str) -> str:
        """What Spark's writers call `name`."""

    def read(self, name: str) -> bytes:
        """Raises `FileNotFoundError`."""

    def write(self, name: str, data: bytes) -> None:
        """Create a file, and the folders above it."""

    def list(self, name: str) -> list[Entry]:
        """What a folder holds; nothing, if it does not exist."""
