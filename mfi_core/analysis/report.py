"""One offline page that answers four questions about an OUTPUT."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from jinja2 import Environment, PackageLoader, StrictUndefined

from mfi_core.analysis import report_findings as findings
from mfi_core.analysis.changes import lately
from mfi_core.analysis.export import check_destination, replace_file
from mfi_core.analysis.listing import Listing, facts_of
from mfi_core.analysis.periods import held_panes, pane_start, period_scope
from mfi_core.analysis.source import Source, Spark, ask
from mfi_core.analysis.trends import trend
from mfi_core.errors import DamagedState, MfiError
from mfi_core.settings.arguments import speaks_python
from mfi_core.store.output import Location

# With the limits of `findings`, these keep the page small.
_ROWS, _COMPANIONS, _CHANGES, _NAME_LENGTH = 500, 8, 15, 300


@speaks_python
def report(
    output: Location, file: str | os.PathLike[str], *, spark: Spark = None, **listing: Any
) -> Path:
    """Write a page that opens offline, and return its path.

    `listing` (see `query`) chooses the combinations that it lists, 500 by default. `containing` and
    the sizes also narrow its rules and changes.
    """
    path = check_destination(Path(file), (".html", ".htm"))
    wanted = Listing.checked(**listing)
    content = ask(output, spark, lambda source: _content(source, wanted))
    environment = Environment(
        loader=PackageLoader(__package__, ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    environment.filters |= {"number": "{:,}".format, "share": _share, "cut": _cut}
    page = environment.get_template("report.html").render(content)
    replace_file(path, lambda draft: draft.write_text(page, "utf-8", "replace"))
    return path


def _content(source: Source, wanted: Listing) -> dict[str, Any]:
    output, panes = source.stored, held_panes(source)
    snapshot = output.snapshot()
    top = _ROWS if wanted.top is None else wanted.top
    catalogue = findings.catalogue(source, wanted)
    together = findings.together(source, wanted.model_copy(update={"top": top}), catalogue.least)
    labels = catalogue.items["label"].to_pylist()
    return {
        "name": output.files.location.rstrip("/").rpartition("/")[2],
        "snapshot": snapshot,
        "previous": output.snapshots()[-2] if snapshot.number > 1 else None,
        "status": output.status(),
        "settings": source.settings,
        "state": source.state,
        "input": output.manifest.input,
        "wanted": wanted,
        "threshold": source.settings.threshold(source.state.transactions),
        "dates": panes and _dates(source, *panes),
        "together": together,
        "matching": facts_of(together.sets)["rows"],
        "changes": _changes(source, wanted),
        "catalogue": catalogue,
        "places": {label: place for place, label in enumerate(labels)},
        "picker": _picker(source, wanted, catalogue),
        "least_lift": findings.LEAST_LIFT,
    }


def _changes(source: Source, wanted: Listing) -> dict[str, Any]:
    try:
        table = lately(source, wanted.model_copy(update={"top": _CHANGES, "sort": None}))
    except DamagedState:
        raise
    except MfiError as error:
        return {"remark": f"Nothing could be compared: {error}."}
    facts = facts_of(table) | {"shown": table.to_pylist()}
    for side in () if facts["remark"] else ("before", "after"):
        # A period is named by the start of its last pane, and people want to know where it ends.
        panes = facts[side][0].isdigit() and period_scope(source, facts[side]).panes
        facts[side] = _dates(source, *panes) if panes else facts[side].split("..")
    return facts


def _picker(source: Source, wanted: Listing, catalogue: findings.Catalogue) -> dict[str, Any]:
    """What report.js needs. Every list with an entry for each item is in the catalogue's order."""
    items, companions = catalogue.items, catalogue.companions
    labels, names = items["label"].combine_chunks(), wanted.known_names
    as_a_set = pa.chunked_array([pa.ListArray.from_arrays([0, len(labels)], labels)])
    ids = labels.to_pylist()
    owners = companions["item"].to_numpy()
    found = np.bincount(owners, minlength=len(ids))
    pairs = np.column_stack([companions["companion"], companions["count"]])
    each = np.split(pairs[owners.argsort(kind="stable")], found.cumsum())[:-1]
    asked = (label for item in wanted.containing for label in wanted.spellings(item))
    picker = {
        "ids": list(map(_cut, ids)),
        "names": names and list(map(_cut, names.of(as_a_set)[0].as_py())),
        "counts": items["count"].to_pylist(),
        "errors": items["max_error"].to_pylist(),
        "companions": [rows[:_COMPANIONS].tolist() for rows in each],
        "found": found.tolist(),
        "first": [*(ids.index(label) for label in asked if label in ids), *owners[:1].tolist(), 0][
            0
        ],
        "transactions": source.state.transactions,
        "least": catalogue.least,
        "rough": not source.has_history,
        "nameLength": _NAME_LENGTH,
        "trend": None,
    }
    if source.has_history and ids:
        stretches, totals, counts = trend(source, labels)
        if len(stretches) > 1:
            steps = [_dates(source, *ends) for ends in stretches]
            picker["trend"] = {"steps": steps, "totals": totals.tolist(), "counts": counts.tolist()}
    return picker


def _dates(source: Source, first: int, last: int) -> list[str]:
    """Where a range of panes begins and ends, or without event time, a range of windows."""
    if not held_panes(source):
        return [f"window {first}", f"window {last}"]
    # One less is a day, a minute or a second earlier: the unit in which panes are written.
    after = np.datetime64(pane_start(source, last + 1))
    unit: Any = np.datetime_data(after.dtype)
    end = after - np.timedelta64(1, unit)
    ends = [str(moment).replace("T", " ") for moment in (pane_start(source, first), end)]
    is_whole_days = ends[0].endswith(" 00:00") and ends[1].endswith(" 23:59")
    return [text.partition(" ")[0] for text in ends] if is_whole_days else ends


def _share(value: float) -> str:
    """With one decimal, or as many as keep it apart from none and from all: 0.026%, 99.97%."""
    nearest = min(value, 1 - value)
    digits = max(1, -int(np.floor(np.log10(100 * nearest))) + (value < 0.5)) if nearest > 0 else 0
    return f"{value:.{digits}%}"


def _cut(text: object) -> str:
    text = str(text)
    return text if len(text) <= _NAME_LENGTH else f"{text[:_NAME_LENGTH]}…"
