"""Tables of positions: plain ones, wide or long, and the exports of DeepLabCut, DLTdv, Argus and Tracker."""

import re

import numpy as np

from kappafold._core.errors import InputError
from kappafold._core.table_reader.cells import Table, split_unit
from kappafold.origami.io.columns import Columns, Header, unquoted
from kappafold.origami.io.coordinates import NAME_TITLES, Markers, find_markers
from kappafold.origami.io.raw import MILLIMETRES, Options, RawRecording, gathered, plain


def read_positions(table: Table, options: Options) -> RawRecording:
    """Read a table that was opened with `coordinates.find_header`."""
    if table.header is None:
        raise InputError(
            f"No header row names x and y columns; the first row starts with {', '.join(table.head[0][:6])[:80]!r}. "
            "Use the columns time_s, a_x, a_y, b_x, b_y, ..., or time_s, marker, x, y with a row for each marker."
        )
    header = Header(table.head, table.header)
    markers = find_markers(header, table.head[: table.header])
    name_column = header.find(NAME_TITLES) if list(markers) == [""] else None
    timed = header.time is not None or header.frame is not None
    if name_column is not None and not timed:
        raise InputError("It has a row for each marker, and so needs a column called time_s or frame.")
    # Where the rows are the only clock, an empty one is a frame without markers.
    columns = Columns(table, header, [] if name_column is None else [name_column], keep_empty=not timed)
    used = [marker[axis] for marker in markers.values() for axis in "xyz" if axis in marker]
    points = columns.values(*used).reshape(-1, len(markers), len(used) // len(markers))
    program, up = _program(header, markers)
    raw = RawRecording(program, points, [name or "m1" for name in markers])
    raw.unit = _length_unit([header.units[column] for column in used])
    raw.up = header.up or (up if points.shape[2] == 2 else None)
    if rated := [marker["likelihood"] for marker in markers.values() if "likelihood" in marker]:
        raw.drop_unlikely(columns.values(*rated), options.min_likelihood)
    if (drive := _drive_column(header, options.drive)) is not None:
        raw.drive, raw.drive_name = columns.values(drive)[:, 0], header.titles[drive]
    if timed:
        _sort_by_time(raw, columns, name_column, by_frame=options.fps is not None and program != "Tracker")
    return raw


def _sort_by_time(raw: RawRecording, columns: Columns, name_column: int | None, *, by_frame: bool) -> None:
    """Put the rows in order of time, and gather those of a long table by marker."""
    header, rows = columns.header, columns.cells.rows
    if header.time is not None and not (by_frame and header.frame is not None):
        clock, kind = columns.seconds(header.time), "time_s"
    else:
        clock, kind = columns.complete(header.frame or 0), "frames"
    marker = np.zeros(len(rows), int)
    if name_column is not None:
        marker, raw.markers = _numbered(columns.cells.columns[name_column])
        if "" in raw.markers:
            raise InputError(
                f"Row {rows[marker == raw.markers.index('')][0]} has no {header.titles[name_column]}."
            )
    instants, positions = gathered(clock, marker, raw.positions.reshape(len(rows), -1), rows)
    raw.positions = positions.reshape(len(instants), -1, raw.positions.shape[2])
    setattr(raw, kind, instants)
    if raw.drive is not None:
        drive, raw.drive = raw.drive, np.full(len(instants), np.nan)
        np.fmax.at(raw.drive, np.searchsorted(instants, clock), drive)


def _numbered(cells: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """Each cell's number among the distinct names, and those names as first spelled. Letter case is ignored."""
    firsts: dict[str, tuple[int, str]] = {}
    numbers = {}
    for cell in dict.fromkeys(cells):
        numbers[cell] = firsts.setdefault(unquoted(cell).casefold(), (len(firsts), unquoted(cell)))[0]
    return np.array([numbers[cell] for cell in cells]), [name for _, name in firsts.values()]


def _program(header: Header, markers: Markers) -> tuple[str, str | None]:
    """The program that wrote these columns, and its upward axis if it has a fixed one."""
    names, first = " ".join(markers).lower(), header.titles[0].lower()
    if first == "coords":
        return "DeepLabCut", "-y"
    if "_cam_" in names:
        return "Argus", "y"
    if re.search(r"_cam\d", names):
        return "DLTdv", "-y"
    if first == "t" and header.find(["x"]) is not None and next(iter(markers)) not in ("", "m1"):
        return "Tracker", "y"
    return "table", None


def _length_unit(units: list[str]) -> str | None:
    """The one unit of the coordinates, if any column states it."""
    stated = sorted(set(units) - {""})
    if unknown := [unit for unit in stated if unit not in MILLIMETRES]:
        raise InputError(f"Lengths are in {unknown[0]!r}, and must be in one of {', '.join(MILLIMETRES)}.")
    if len({MILLIMETRES[unit] for unit in stated}) > 1:
        raise InputError(f"The coordinates mix the units {', '.join(stated)}. Keep one kind.")
    return stated[0] if stated else None


def _drive_column(header: Header, name: str | None) -> int | None:
    if name is None:
        return header.drive
    if (column := header.find([plain(split_unit(name)[0]), plain(name.rsplit("_", 1)[0])])) is None:
        raise InputError(f"It has no column {name}. Its columns are {', '.join(header.titles[:60])}.")
    return column
