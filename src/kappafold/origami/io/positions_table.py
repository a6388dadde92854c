"""Tables of positions: plain ones, wide or long, and the CSV and text exports of other trackers."""

import re

import numpy as np

from kappafold._core.errors import InputError
from kappafold._core.table_reader.cells import Table, split_unit
from kappafold.origami.io import kinovea
from kappafold.origami.io.columns import Columns, Header, unquoted
from kappafold.origami.io.coordinates import NAME_TITLES, Markers, find_markers
from kappafold.origami.io.raw import MILLIMETRES, Options, RawRecording, gathered, plain


def read_positions(table: Table, options: Options) -> RawRecording:
    """Read a table that was opened with `coordinates.find_header`."""
    if table.header is None:
        raise InputError(
            f"No header row names x and y columns; the first row starts with {', '.join(table.head[0][:6])[:80]!r}. "
            "Use the columns time_s, a_x, a_y, b_x, b_y, ..., or time_s, marker, x, y with a row for each marker. "
            "For plain channels, use origami.load_signals."
        )
    header = Header(table.head, table.header)
    markers = find_markers(header, table.head[: table.header])
    name_column, track_column = _name_columns(header, markers)
    timed = header.time is not None or header.frame is not None
    named_by = [column for column in (name_column, track_column) if column is not None]
    if name_column is not None and not timed:
        raise InputError("It has a row for each marker, and so needs a column called time_s or frame.")
    # Where the rows are the only clock, an empty one is a frame without markers.
    columns = Columns(table, header, named_by, keep_empty=not timed)
    used = [marker[axis] for marker in markers.values() for axis in "xyz" if axis in marker]
    points = columns.values(*used).reshape(-1, len(markers), len(used) // len(markers))
    program, up = _program(table, header, markers, columns.cells.separator)
    raw = RawRecording(program, points, [name or "m1" for name in markers])
    raw.unit = _length_unit([header.units[column] for column in used])
    raw.up = header.up or (up if points.shape[2] == 2 else None)
    if rated := [marker["likelihood"] for marker in markers.values() if "likelihood" in marker]:
        raw.drop_unlikely(columns.values(*rated), options.min_likelihood)
    if (drive := _drive_column(header, options)) is not None:
        raw.drive, raw.drive_name = columns.values(drive)[:, 0], header.titles[drive]
    if timed:
        by_frame = header.time is None or (options.fps and header.frame is not None and program != "Tracker")
        clock = columns.complete(header.frame or 0) if by_frame else columns.seconds(header.time or 0)
        instants = _gather(raw, clock, columns, name_column, track_column)
        setattr(raw, "frames" if by_frame else "time_s", instants)
        if program == "Kinovea" and not header.units[header.time or 0]:
            kinovea.set_clock(raw, instants)
    return raw


def _name_columns(header: Header, markers: Markers) -> tuple[int | None, int | None]:
    """The column that names each row's marker, and the one that names the animal or object that it is on."""
    if any(re.fullmatch(r"inst[1-9]\d*\.track", title) for title in header.titles):
        raise InputError("Its columns don't follow one track each. Export SLEAP's analysis CSV or HDF5 file.")
    name_column = header.find(NAME_TITLES) if list(markers) == [""] else None
    has_parts = name_column is None or name_column == header.find(["node", "bodypart"])
    return name_column, header.find(["track", "individual", "animal"]) if has_parts else None


def _gather(
    raw: RawRecording, clock: np.ndarray, columns: Columns, name_column: int | None, track_column: int | None
) -> np.ndarray:
    """Give `raw` a frame for each instant of `clock`, which is returned in order, and a marker for each name."""
    rows, cells, names = columns.cells.rows, columns.cells.columns, raw.markers or []
    group = np.zeros(len(rows), int)
    kept: slice | np.ndarray = slice(None)
    if name_column is not None:
        group, names = _numbered(cells[name_column])
        if "" in names:
            raise InputError(
                f"Row {rows[group == names.index('')][0]} has no {columns.header.titles[name_column]}."
            )
    count, tracks = len(names) // raw.positions.shape[1], [""]
    if track_column is not None and len({*cells[track_column]} - {""}) > 1:
        kept = cells[track_column] != ""
        if untracked := np.count_nonzero(cells[track_column] == ""):
            raw.notes.append(f"{untracked} rows belong to no track: left out.")
        track, tracks = _numbered(cells[track_column][kept])
        group[kept] += track * count
    points = raw.positions.reshape(len(rows), -1)[kept]
    instants, positions = gathered(clock[kept], group[kept], points, rows[kept], count * len(tracks))
    raw.markers = [f"{track}_{name}" if track else name for track in tracks for name in names]
    raw.positions = positions.reshape(len(instants), len(raw.markers), -1)
    if raw.drive is not None:
        drive, raw.drive = raw.drive, np.full(len(instants), np.nan)
        np.fmax.at(raw.drive, np.searchsorted(instants, clock[kept]), drive[kept])
    return instants


def _numbered(cells: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """Each cell's number among the distinct names, and those names as first spelled. Letter case is ignored."""
    firsts: dict[str, tuple[int, str]] = {}
    numbers = {}
    for cell in dict.fromkeys(cells):
        numbers[cell] = firsts.setdefault(unquoted(cell).casefold(), (len(firsts), unquoted(cell)))[0]
    return np.array([numbers[cell] for cell in cells]), [name for _, name in firsts.values()]


def _program(table: Table, header: Header, markers: Markers, separator: str) -> tuple[str, str | None]:
    """The program that wrote these columns, and its upward axis if it has a fixed one."""
    names = " ".join(markers).lower()
    if header.find(["coords"]) is not None:
        return "DeepLabCut", "-y"
    if header.find(["frameidx"]) is not None and header.find(["track"]) is not None:
        return "SLEAP", "-y"
    if "_cam_" in names:
        return "Argus", "y"
    if re.search(r"_cam\d", names):
        return "DLTdv", "-y"
    coordinates = [header.titles[marker["x"]] for marker in markers.values()]
    if header.time is not None and all(
        re.fullmatch(r".*/.+/X", title, re.IGNORECASE) for title in coordinates
    ):
        return "Kinovea", "y"
    if header.find(["t"]) is not None and {title.lower() for title in coordinates} == {"x"}:
        # Tracker names each mass over its x, or in a copied table alone on the first line.
        title = " ".join(cell for row in table.head[: table.header] for cell in row if cell)
        named = {*markers} - {"", "m1"} or re.fullmatch(r"\w+" if separator == "\t" else r"\w+_[A-Z]", title)
        # Without a name, its own columns give it away, or numbers such as 5.0E-2, which only Java writes.
        java = any(re.fullmatch(r"-?\d[.,]\d+E-?\d", cell) for row in table.head[-2:] for cell in row)
        if named or java or header.find(["pixelx", "θr"]) is not None:
            return "Tracker", "y"
    return "table", None


def _length_unit(units: list[str]) -> str | None:
    """The one unit of the coordinates, if any column states it."""
    stated = sorted(set(units) - {""})
    if len({MILLIMETRES.get(unit, unit) for unit in stated}) > 1:
        raise InputError(f"The coordinates mix the units {', '.join(stated)}. Keep one kind.")
    return stated[0] if stated else None


def _drive_column(header: Header, options: Options) -> int | None:
    if (name := options.drive) is None:
        return header.drive
    column = header.find([plain(split_unit(name)[0]), plain(name.rsplit("_", 1)[0])])
    if column is None and options.needs_drive:
        raise InputError(f"It has no column {name}. Its columns are {', '.join(header.titles[:60])}.")
    return column
