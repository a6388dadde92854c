"""Which columns of a table hold which marker's x, y and z."""

import re

from kappafold._core.errors import InputError
from kappafold._core.table_reader.cells import MISSING, Rows, is_number
from kappafold.origami.io.columns import Header, title_parts

Markers = dict[str, dict[str, int]]
"""`markers[name][axis]` is a column, where "likelihood" counts as an axis. A lone x and y have the name ""."""

# The column of names in a table with a row for each marker and time.
NAME_TITLES = "marker markerid markername node particle point bodypart track trackid name id".split()  # noqa: SIM905

_AXIS_LAST = re.compile(r"(?P<name>.*?)(?P<gap>[ _./:-]*)(?P<axis>[xyz])", re.IGNORECASE)
_AXIS_FIRST = re.compile(r"(?P<axis>[xyz])(?P<gap>[ _./:-]*)(?P<name>.*)", re.IGNORECASE)


def find_header(head: Rows) -> int | None:
    """The first row that names an x and a y, and has numbers below it."""
    for row, cells in enumerate(head):
        if len(cells) > 1 and "x" in "".join(cells).lower():
            axes = {axis for _, axis in _coordinates([title_parts(cell)[0] for cell in cells]).values()}
            below = [cell for later in head[row + 1 : row + 3] for cell in later] or [""]
            if {"x", "y"} <= axes and any(is_number(cell) or cell.lower() in MISSING for cell in below):
                return row
    return None


def find_markers(header: Header, above: Rows) -> Markers:
    """Pair the x, y and z columns. The rows `above` the header may name markers whose columns are just x and y."""
    found = _coordinates(header.titles)
    if bare := {column: axis for column, (name, axis) in found.items() if not name}:
        # Beside plain x and y, such columns as Tracker's vx and pixelx are no markers.
        x_columns = [column for column, axis in bare.items() if axis == "x"]
        names = names_above(above, x_columns) if header.find(NAME_TITLES) is None else []
        bare |= {at: "likelihood" for at, title in enumerate(header.titles) if title.lower() == "likelihood"}
        found, count = {}, 0
        for column, axis in sorted(bare.items()):
            count += axis == bare[min(bare)]
            unnamed = f"m{count}" if len(x_columns) > 1 else ""
            found[column] = names[count - 1] if count <= len(names) else unnamed, axis
    markers: Markers = {}
    for column, (name, axis) in found.items():
        if markers.setdefault(name, {}).setdefault(axis, column) != column:
            raise InputError(f"Two columns hold the {axis} of {name or 'the marker'}. Rename or remove one.")
    axes = {"x", "y"}.union(*markers.values())
    if lacking := [f"{axis} of {name}" for name, own in markers.items() for axis in sorted(axes - set(own))]:
        raise InputError(
            f"There is no column for the {', '.join(lacking[:10])}. Add it, or remove the marker."
        )
    return markers


def names_above(above: Rows, x_columns: list[int]) -> list[str]:
    """The names in the rows over repeated x and y columns, as DeepLabCut and Tracker write them."""
    labelled = [row for row in above if row and row[0].lower() in ("individuals", "bodyparts")]
    rows = labelled or [row for row in above if any(row)][-1:]
    names = ["_".join(row[column] for row in rows if column < len(row)) for column in x_columns]
    # A title or a note starts in the first column. A single marker's name does not.
    return names if names and all(names) and (labelled or len(names) > 1 or not rows[0][0]) else []


def _coordinates(titles: list[str]) -> dict[int, tuple[str, str]]:
    """The marker and axis of each column such as a_x, aX, x1 or x. A word such as index is not one."""
    readings = []
    for pattern in _AXIS_LAST, _AXIS_FIRST:
        matches = {at: match for at, title in enumerate(titles) if (match := pattern.fullmatch(title[:300]))}
        pairs = {at: (match["name"], match["axis"].lower()) for at, match in matches.items()}
        present = set(pairs.values())
        paired = {name for name, _ in present if name.isdigit() or {(name, "x"), (name, "y")} <= present}
        readings.append({at: pair for at, pair in pairs.items() if matches[at]["gap"] or pair[0] in paired})
    return max(readings, key=len)
