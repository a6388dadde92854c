"""A table of measurements over time: its columns' titles and units, and the numbers and times below them."""

import re
from collections.abc import Sequence

import numpy as np

from kappafold._core.errors import InputError
from kappafold._core.table_reader.cells import Rows, Table, is_number, split_unit
from kappafold.origami.io.raw import DRIVE_NAMES, FRAME_NAMES, MILLIMETRES, SECONDS, TIME_NAMES, plain

_DASHES = "-\N{EN DASH}\N{EM DASH}"
# As in a_y_mm_down: the title, then a unit and the axis's direction, both optional.
_SUFFIXES = re.compile(rf"(.+?)(?:[ _/]++({'|'.join(MILLIMETRES | SECONDS)}))?(?:_(up|down))?", re.IGNORECASE)


class Header:
    """The titles in one row of `head`, with their units from the titles themselves or from a row below.

    Attributes:
        first_row: Where in `head` the data start.
        up: The upward axis, if a title such as a_y_down states it.
        time, frame, drive: The columns with those titles, or None.
    """

    def __init__(self, head: Rows, row: int) -> None:
        parts = [title_parts(cell) for cell in head[row]]
        self.titles = [title for title, _, _ in parts]
        self._plain_titles = list(map(plain, self.titles))
        self.time, self.drive = self.find(TIME_NAMES), self.find(DRIVE_NAMES)
        self.frame = self.find((*FRAME_NAMES, "coords"))
        below = [cell.strip("()[]").lower() for cells in head[row + 1 : row + 2] for cell in cells]
        # Dashes stand for no unit. Beside a time of day, or where rows are the only clock, they are missing values.
        dashes = _DASHES if (self.time, self.frame) != (None, None) and ":" not in "".join(below) else ""
        marks = {*MILLIMETRES, *SECONDS, *dashes}
        has_units = not any(map(is_number, below)) and not marks.isdisjoint(below)
        self.first_row = row + 1 + has_units
        below = below * has_units + [""] * len(parts)
        self.units = [
            (unit.strip(_DASHES) or under).strip(_DASHES)
            for (_, unit, _), under in zip(parts, below, strict=False)
        ]
        ups = (("-" if way == "down" else "") + title[-1].lower() for title, _, way in parts if way)
        self.up = next((up for up in ups if up[-1] in "xyz"), None)

    def find(self, names: Sequence[str]) -> int | None:
        """The column with the first of `names` that there is, ignoring case and punctuation."""
        return next((self._plain_titles.index(name) for name in names if name in self._plain_titles), None)


class Columns:
    """The rows below `header`, less the empty ones unless `keep_empty`. The columns in `text` hold names."""

    def __init__(
        self, table: Table, header: Header, text: Sequence[int] = (), keep_empty: bool = False
    ) -> None:
        cells = table.body(header.first_row, text)
        filled = cells.filled
        if cells.separator == "," and (long := filled[:, len(header.titles) :].any(axis=1)).any():
            raise InputError(
                f"Row {cells.rows[long][0]} has more cells than the header's {len(header.titles)}. "
                "Look for a decimal comma in it."
            )
        if not filled.any():
            raise InputError("It has a header and no rows.")
        self.header, self.cells = header, cells.only(~cells.empty | keep_empty)

    def values(self, *columns: int) -> np.ndarray:
        """(rows, columns) numbers, with NaN where one is missing."""
        return np.array(
            [self.cells.values(at, self.header.titles[at], self.header.units[at]) for at in columns]
        ).T

    def seconds(self, column: int) -> np.ndarray:
        """A column of times: numbers in the header's unit, h:mm:ss, or dates with a time of day."""
        if (clock_s := self.cells.clock_s(column)) is not None:
            return self.complete(column, clock_s)
        unit = self.header.units[column] or "s"
        if unit not in SECONDS:
            raise InputError(f"The times are in {unit!r}, and must be in one of {', '.join(SECONDS)}.")
        times = self.complete(column)
        # A spreadsheet's dates count days since 1900. As seconds, these would be over 50,000 samples a second.
        if not self.header.units[column] and 3e4 < times[0] < 8e4 and 0 < np.ptp(times) < 2e-5 * len(times):
            return times * 86400
        # Seconds since 1970 have ten digits, so thirteen are milliseconds.
        return times * (1e-3 if unit == "s" and times[0] > 1e11 else SECONDS[unit])

    def complete(self, column: int, values: np.ndarray | None = None) -> np.ndarray:
        """A column's numbers, or the `values` that were read from it, of which none may be missing."""
        values = self.values(column)[:, 0] if values is None else values
        if (rows := self.cells.rows[np.isnan(values)]).size:
            title = self.header.titles[column]
            raise InputError(f"Row {rows[0]} has no readable {title}. Give it one, or remove the row.")
        return values


def title_parts(cell: str) -> tuple[str, str, str]:
    """A header cell's title, unit, and "up" or "down" if it says so."""
    title, unit = split_unit(unquoted(cell.removeprefix("# ")))
    if not (match := _SUFFIXES.fullmatch(title[:300])):
        return title, unit.lower(), ""
    if unit and match[2]:
        return title[: match.end(2)], unit.lower(), (match[3] or "").lower()
    return match[1], (unit or match[2] or "").lower(), (match[3] or "").lower()


def unquoted(name: str) -> str:
    """A name without the apostrophe that keeps a spreadsheet from running it."""
    return name[1:] if re.match(r"' *[=+@-]", name) else name
