"""Kinovea's trajectory export: for each track, a "# name" line and then lines of "time x y", with y up."""

from pathlib import Path

import numpy as np

from kappafold._core.errors import InputError
from kappafold._core.table_reader.cells import is_number, tidy
from kappafold.origami.io.raw import RawRecording, gathered


def is_kinovea(path: Path) -> bool:
    """Whether the file starts with Kinovea's title."""
    with path.open("rb") as file:
        return b"#kinovea" in file.read(200).lower()


def read_kinovea(path: Path) -> RawRecording:
    """Read the tracks, which need not start or end together."""
    names: list[str] = []
    name, sightings = None, []
    for row, line in enumerate(path.read_text(encoding="utf-8-sig", errors="replace").split("\n"), 1):
        cells = tidy(line).replace(",", ".").split()
        if line.lstrip().startswith("#"):
            name = "" if line.lstrip().lower().startswith(("#kinovea", "#t x y")) else tidy(line).lstrip("# ")
        elif cells and (names or name is not None):
            if len(cells) != 3 or not all(is_number(cell) for cell in cells):
                raise InputError(
                    f"Line {row} is {line[:40]!r}, and must be three numbers: time, x and y. If the time is a "
                    "timecode, set Kinovea's time format to frame numbers and export again."
                )
            if name is not None:
                names.append(name if name and name not in names else f"{name or 'track'} {len(names) + 1}")
                name = None
            sightings.append([row, len(names) - 1, *map(float, cells)])
    if not sightings:
        raise InputError("It holds no track.")
    rows, marker, clock, *points = np.array(sightings).T
    instants, positions = gathered(clock, marker.astype(int), np.column_stack(points), rows.astype(int))
    # Whole numbers are frames or milliseconds, by a setting that the file does not record.
    if (steps := np.diff(instants)).size and (instants % 1 == 0).all():
        frames = np.append(0, np.cumsum(np.rint(steps / np.median(steps))))
        return RawRecording("Kinovea", positions, names, frames=frames, up="y")
    return RawRecording("Kinovea", positions, names, time_s=instants, up="y")
