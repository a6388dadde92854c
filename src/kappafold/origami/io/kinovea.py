"""Kinovea's trajectory exports as text and as a workbook, which hold a block of rows for each track.

Its CSV export is a wide table. All three have y up, unless Kinovea was set to export in image space.
"""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from kappafold._core.errors import InputError
from kappafold._core.table_reader.cells import Cells, Rows, Table, is_number, split_unit, tidy
from kappafold.origami.io.raw import SECONDS, RawRecording, gathered

_TIME_UNITS = SECONDS | {"min/100": 0.6, "hour/10000": 0.36}
_SECTIONS = ("Key images", "Positions", "Distances", "Angles", "Times")
# Old versions write h:mm:ss:fraction.
_TIMECODE = re.compile(r"(\d+):(\d\d):(\d\d)[:.](\d+)")

# A marker's name, and its (sightings, 4) row number, time, x and y.
_Track = tuple[str, np.ndarray]


def set_clock(raw: RawRecording, instants: np.ndarray, unit: str = "") -> None:
    """Give `raw` its times. Only the workbook states their `unit`, which is a setting of Kinovea's.

    Seconds are rounded to three decimals and are small steps. In any other unit the times only count frames.
    """
    rounded = np.allclose(instants, instants.round(3), rtol=2e-7, atol=1e-9)
    in_seconds = rounded and (len(instants) == 1 or np.diff(instants).min() < 0.2)
    if scale := _TIME_UNITS.get(unit or ("s" if in_seconds else "")):
        raw.time_s = instants * scale
    else:
        raw.time_s, raw.ticks = None, instants


def is_text_export(path: Path) -> bool:
    """Whether the file starts with the title of Kinovea's text export."""
    with path.open("rb") as file:
        return b"#kinovea" in file.read(200).lower()


def read_text_export(path: Path) -> RawRecording:
    """Read lines of a time and an x and y for each point of an object: one for a track, three for an angle."""
    tracks: list[_Track] = []
    for name, lines in _blocks(path.read_text(encoding="utf-8-sig", errors="replace")):
        table = np.array(lines)
        for column in range(2, table.shape[1], 2):
            point = f"/{column // 2}" * (table.shape[1] > 4)
            tracks.append(
                ((name or f"track {len(tracks) + 1}") + point, table[:, [0, 1, column, column + 1]])
            )
    return _combined(tracks)


def is_workbook_export(head: Rows) -> bool:
    """Whether a table starts with one of the sections that Kinovea writes."""
    first, second, third, *_ = [[cell for cell in row if cell] for row in head if any(row)] + [[]] * 3
    is_section = len(first) == 1 and first[0] in _SECTIONS and second[:1] == ["Name"]
    titles = [split_unit(cell) for cell in third[:3]]
    is_track = len(first) == 1 and len(third) == 2 * len(second) + 1 and not any(head[0])
    return is_section or (is_track and [title for title, unit in titles if unit] == ["Time", "X", "Y"])


def read_workbook_export(table: Table) -> RawRecording:
    """Read the tracked objects below any other sections, or else the points that were marked on key images."""
    cells = table.body(0, range(max(map(len, table.head))))
    ends = np.append(np.flatnonzero(cells.empty), len(cells.rows))
    tracked: list[_Track] = []
    marked: list[_Track] = []
    units = ("", "")
    for at in np.flatnonzero([cell.startswith(("Time (", "Name")) for cell in cells.columns[0]]):
        titles, stated = zip(*(split_unit(tidy(column[at])) for column in cells.columns), strict=True)
        block = cells.only(np.isin(np.arange(len(cells.rows)), range(at + 1, ends[ends > at][0])))
        if titles[:4] == ("Name", "Time", "X", "Y"):
            names, sightings, units = block.columns[0], _sightings(block, 1, 2), stated[1:3]
            marked += [(name, sightings[names == name]) for name in dict.fromkeys(names)]
        elif titles[0] == "Time" and at >= 2:
            for x in (column for column, title in enumerate(titles[:-1]) if title == "X"):
                tracked.append(
                    (f"{cells.columns[0][at - 2]}/{cells.columns[x][at - 1]}", _sightings(block, 0, x))
                )
            units = stated[:2]
    return _combined(tracked or marked, *units)


def _sightings(block: Cells, time: int, x: int) -> np.ndarray:
    columns = (block.values(*titled) for titled in ((time, "Time"), (x, "X"), (x + 1, "Y")))
    return np.column_stack([block.rows, *columns])


def _blocks(text: str) -> Iterator[tuple[str, list[list[float]]]]:
    """Each object's name, and each of its lines' number and values. Old versions write two blank lines, no name."""
    name, lines = "", list[list[float]]()
    for number, line in enumerate([*map(tidy, text.split("\n")), "#"], 1):
        if lines and (line.startswith("#") or (line and not name and number > lines[-1][0] + 2)):
            yield name, lines
            name, lines = "", []
        if line.startswith("#"):
            name = "" if line.lower().startswith(("#kinovea", "#t x y")) else line.lstrip("# ")
        elif cells := line.split():
            if code := _TIMECODE.fullmatch(cells[0]):
                cells[0] = f"{int(code[1]) * 3600 + int(code[2]) * 60 + int(code[3])}.{code[4]}"
            count = len(lines[0]) - 1 if lines else max(3, len(cells) | 1)
            if len(cells) == count and all(is_number(cell) or cell == "NaN" for cell in cells):
                lines.append([number, *(float(cell.replace(",", ".")) for cell in cells)])
            elif lines or name or cells[0][0].isdigit():
                raise InputError(
                    f"Line {number} is {line[:40]!r}, and must be {count} numbers: the time, then x and y. If the "
                    "time is a timecode, set Kinovea's time format to frame numbers and export again."
                )


def _combined(tracks: list[_Track], time_unit: str = "", length_unit: str = "") -> RawRecording:
    """One recording of tracks that need not start or end together, nor have distinct names."""
    if not any(len(sightings) for _, sightings in tracks):
        raise InputError("It holds no track.")
    names: dict[str, None] = {}
    for name, _ in tracks:
        names[f"{name} {len(names) + 1}" if name in names else name] = None
    marker = np.repeat(range(len(tracks)), [len(sightings) for _, sightings in tracks])
    table = np.concatenate([sightings for _, sightings in tracks])
    instants, positions = gathered(table[:, 1], marker, table[:, 2:], table[:, 0].astype(int), len(tracks))
    raw = RawRecording("Kinovea", positions, list(names), unit=length_unit or None, up="y")
    set_clock(raw, instants, time_unit)
    return raw
