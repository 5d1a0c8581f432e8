"""What can be checked about INPUT before the JVM starts."""

import os
from collections.abc import Sequence

from mfi_core.errors import MfiError
from mfi_core.settings import InputSettings
from mfi_core.spark.inputs import locations
from mfi_core.spark.inputs.layouts import layout_of, local_head
from mfi_core.spark.inputs.locations import is_hidden, name_of, shown
from mfi_core.store.carry import InputFile
from mfi_core.store.files import local_path


def check_input(location: str, settings: InputSettings, resuming: bool = False) -> None:
    """Raise `MfiError` for wrong input. A job that is `resuming` has read some of it already."""
    for path, _ in settings.lookups:
        if locations.local_files(path, InputSettings.of()) == []:
            raise MfiError(f"--lookup: there is no file {path}; check the path")
    if locations.is_kafka(location, settings):
        locations.kafka_options(location, settings)
    elif locations.is_files(location, settings):
        files = locations.local_files(location, settings)
        if files is not None:
            _check_local(location, files, settings, resuming)


def _check_local(
    location: str, files: Sequence[InputFile], settings: InputSettings, resuming: bool
) -> None:
    path = str(local_path(location))
    if not (files or os.path.exists(path) or set(path) & set("*?[")):
        raise MfiError(f"there is no file or folder {location}; check the path")
    paths = [file.path for file in readable(location, files, settings, resuming)]
    if paths and not resuming:
        kind = locations.format_of(paths, settings)
        if kind in ("lines", "csv", "arff"):
            layout_of(kind, paths[0], local_head, settings)


def readable(
    location: str, files: Sequence[InputFile], settings: InputSettings, resuming: bool
) -> list[InputFile]:
    """The files with something to read. A job that is new, and will not wait, needs one."""
    visible = [file for file in files if not is_hidden(name_of(file.path))]
    for file in visible:
        if ":" in name_of(file.path):
            raise MfiError(f"Hadoop cannot read {shown(file.path)}: rename it without the colon")
    found = [file for file in visible if file.bytes]
    if found or resuming or getattr(settings, "follow", False):
        return found
    if visible:
        raise MfiError(f"{shown(visible[0].path)} is empty; check INPUT")
    passed_over = hidden_notices(files)
    raise MfiError(
        "; ".join([f"{shown(location)} matches no file", *(passed_over or ["check it"])])
    )


def hidden_notices(files: Sequence[InputFile]) -> list[str]:
    """Say so, if files that look like data are passed over because of their names."""
    names = [(file.path, name_of(file.path)) for file in files if file.bytes]
    hidden = [path for path, name in names if is_hidden(name) and not name.startswith("._")]
    data = [path for path in hidden if locations.looks_like_data(path)]
    if not data:
        return []
    return [
        f"{listed(data)} not read: a name that starts with _ or . or ends like .tmp is passed over"
    ]


def listed(paths: Sequence[str]) -> str:
    """The subject of a sentence about these files, with its verb."""
    more = f" and {len(paths) - 3:,} more" if len(paths) > 3 else ""
    return f"{', '.join(map(shown, paths[:3]))}{more} {'was' if len(paths) == 1 else 'were'}"
