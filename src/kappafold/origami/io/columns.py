"""What the columns of a table of positions mean, from its header rows."""

import re
from dataclasses import dataclass, field

from kappafold._core.errors import InputError
from kappafold.origami.io.cells import MISSING, Rows, is_number, split_unit
from kappafold.origami.io.raw import DRIVE_NAMES, FRAME_NAMES, MILLIMETRES, SECONDS, TIME_NAMES, plain

_MARKER_NAMES = (
    "marker",
    "markerid",
    "markername",
    "node",
    "particle",
    "point",
    "bodypart",
    "track",
    "trackid",
    "name",
    "id",
)
_UNIT_SUFFIX = re.compile(rf"(.+?)[ _/]+({'|'.join([*MILLIMETRES, *SECONDS])})", re.IGNORECASE)
_DIRECTION = re.compile(r"(.+)_(up|down)", re.IGNORECASE)
_AXIS_LAST = re.compile(r"(.*?)([ _./:-]*)([xyz])", re.IGNORECASE)
_AXIS_FIRST = re.compile(r"([xyz])([ _./:-]*)(.*)", re.IGNORECASE)


@dataclass
class Columns:
    """Column numbers. `markers[name][axis]` is one coordinate, where "likelihood" also counts as an axis."""

    first_row: int
    titles: list[str]
    units: list[str]
    markers: dict[str, dict[str, int]] = field(default_factory=dict)
    named_above: bool = False
    up: str | None = None

    def find(self, names: tuple[str, ...]) -> int | None:
        """The column with the first of `names` that there is, ignoring case and punctuation."""
        titles = [plain(title) for title in self.titles]
        return next((titles.index(name) for name in names if name in titles), None)

    @property
    def time(self) -> int | None:
        return self.find(TIME_NAMES)

    @property
    def frame(self) -> int | None:
        return self.find((*FRAME_NAMES, "coords"))

    @property
    def marker(self) -> int | None:
        """The column of names, in a table with a row for each marker and time."""
        return self.find(_MARKER_NAMES) if list(self.markers) == [""] else None

    @property
    def drive(self) -> int | None:
        return self.find(DRIVE_NAMES)


def positions_fit(head: Rows) -> float:
    """1 or more for rows that hold coordinates, and higher the more of their cells are numbers."""
    cells = sum(is_number(cell) or cell.lower() == "nan" for row in head for cell in row)
    return (_header_row(head) is not None) + cells / (cells + 1000)


def read_header(head: Rows) -> Columns:
    """Find the header below any title rows, and pair its x, y and z columns."""
    row = _header_row(head)
    if row is None:
        raise InputError(
            f"No header row names x and y columns; the first row starts with {', '.join(head[0][:6])[:80]!r}. Use "
            "the columns time_s, a_x, a_y, b_x, b_y, ..., or time_s, marker, x, y with a row for each marker."
        )
    columns = header_columns(head, row)
    found = _coordinates(columns.titles)
    bare = [(column, axis) for column, (name, axis) in found.items() if not name]
    if bare:
        # Tracker adds such columns as vx and pixelx, which are not markers.
        names = _names_above(head[:row], [column for column, axis in bare if axis == "x"], columns)
        columns.named_above = bool(names)
        bare += [
            (column, "likelihood")
            for column, title in enumerate(columns.titles)
            if plain(title) == "likelihood"
        ]
        found, count = {}, 0
        repeated = sum(axis == "x" for _, axis in bare) > 1
        for column, axis in sorted(bare):
            count += axis == min(bare)[1]
            found[column] = (
                names[count - 1] if 0 < count <= len(names) else f"m{count}" if repeated else "",
                axis,
            )
    for column, (name, axis) in found.items():
        if columns.markers.setdefault(name, {}).setdefault(axis, column) != column:
            raise InputError(f"Two columns hold the {axis} of {name or 'the marker'}. Rename or remove one.")
    axes = {axis for marker in columns.markers.values() for axis in marker} | {"x", "y"}
    if lacking := [
        f"{axis} of {name}" for name, marker in columns.markers.items() for axis in sorted(axes - set(marker))
    ]:
        raise InputError(
            f"There is no column for the {', '.join(lacking[:10])}. Add it, or remove the marker."
        )
    return columns


def header_columns(head: Rows, row: int) -> Columns:
    """The titles in `row`, and their units, from the titles themselves or from a row of units below."""
    below = head[row + 1] if row + 1 < len(head) else []
    below = [cell.strip("()[]") for cell in below]
    has_units = any(cell.lower() in MILLIMETRES | SECONDS for cell in below) and not any(
        map(is_number, below)
    )
    columns = Columns(row + 1 + has_units, [], [])
    for at, cell in enumerate(head[row]):
        title, unit, direction = _parts(cell)
        columns.titles.append(title)
        columns.units.append(unit or (below[at].lower() if has_units and at < len(below) else ""))
        if direction and title[-1:].lower() in "xyz":
            columns.up = ("-" if direction == "down" else "") + title[-1:].lower()
    return columns


def unquoted(name: str) -> str:
    """A name without the apostrophe that keeps a spreadsheet from running it."""
    return name[1:] if re.match(r"' *[=+@-]", name) else name


def _parts(cell: str) -> tuple[str, str, str]:
    """A header's title, unit, and "up" or "down" if it has one."""
    title, unit = split_unit(unquoted(cell.removeprefix("# ")))
    direction = ""
    if match := _DIRECTION.fullmatch(title):
        title, direction = match[1], match[2].lower()
    if not unit and (match := _UNIT_SUFFIX.fullmatch(title)):
        title, unit = match[1], match[2]
    return title, unit.lower(), direction


def _header_row(head: Rows) -> int | None:
    for row, cells in enumerate(head):
        axes = {axis for _, axis in _coordinates([_parts(cell)[0] for cell in cells]).values()}
        below = [cell for later in head[row + 1 : row + 3] for cell in later]
        if {"x", "y"} <= axes and (
            not below or any(is_number(cell) or cell.lower() in MISSING for cell in below)
        ):
            return row
    return None


def _coordinates(titles: list[str]) -> dict[int, tuple[str, str]]:
    """The marker and axis of each column such as a_x, aX, x1 or x. A word such as index is not one."""
    readings = []
    for pattern, name_group, axis_group in (_AXIS_LAST, 1, 3), (_AXIS_FIRST, 3, 1):
        matches = {at: match for at, title in enumerate(titles) if (match := pattern.fullmatch(title[:300]))}
        pairs = {at: (match[name_group], match[axis_group].lower()) for at, match in matches.items()}
        present = set(pairs.values())
        readings.append(
            {
                at: (name, axis)
                for at, (name, axis) in pairs.items()
                if matches[at][2] or name.isdigit() or {(name, "x"), (name, "y")} <= present
            }
        )
    return max(readings, key=len)


def _names_above(above: Rows, x_columns: list[int], columns: Columns) -> list[str]:
    """Names in the rows over repeated x and y columns, as DeepLabCut and Tracker write them."""
    if columns.find(_MARKER_NAMES) is not None:
        return []
    labelled = [row for row in above if row and row[0].lower() in ("individuals", "bodyparts")]
    rows = labelled or [row for row in above if any(row)][-1:]
    names = ["_".join(row[column] for row in rows if column < len(row)) for column in x_columns]
    # A title or a note starts in the first column. A single marker's name does not.
    return names if names and all(names) and (labelled or len(names) > 1 or not rows[0][0]) else []
