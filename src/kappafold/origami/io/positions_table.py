"""Tables of positions: plain ones, wide or long, and the exports of DeepLabCut, DLTdv, Argus and Tracker."""

import re
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from kappafold._core.errors import InputError
from kappafold.origami.io.cells import Table, numbers, read_table, split_unit, tidy
from kappafold.origami.io.columns import Columns, positions_fit, read_header, unquoted
from kappafold.origami.io.raw import MILLIMETRES, SECONDS, Found, Options, gathered, plain


def read_positions(path: Path, options: Options) -> Found:
    """Read a CSV file or a workbook."""
    table = read_table(path, positions_fit, options.variable)
    columns = read_header(table.head)
    timed = columns.time is not None or columns.frame is not None
    body = rows_of(table, columns, keep_empty=not timed)
    axes = [axis for axis in "xyz" if axis in next(iter(columns.markers.values()))]
    used = [marker[axis] for marker in columns.markers.values() for axis in axes]
    unit = _length_unit([columns.units[column] for column in used])
    points = np.column_stack([values(table, columns, body, column) for column in used])
    program, up = _program(columns)
    found = Found(
        program,
        points.reshape(len(body), -1, len(axes)),
        unit=unit,
        up=columns.up or up if len(axes) == 2 else columns.up,
    )
    found.markers = [name or "m1" for name in columns.markers]
    if rated := [marker["likelihood"] for marker in columns.markers.values() if "likelihood" in marker]:
        likelihood = np.column_stack([values(table, columns, body, column) for column in rated])
        found.drop_unlikely(likelihood, options.min_likelihood)
    if (drive := _drive_column(columns, options.drive)) is not None:
        found.drive, found.drive_name = values(table, columns, body, drive), columns.titles[drive]
    if timed:
        _sort_by_time(found, table, columns, body, options)
    elif columns.marker is not None:
        raise InputError("It has a row for each marker, and so needs a column called time_s or frame.")
    return found


def rows_of(table: Table, columns: Columns, *, keep_empty: bool = False) -> pd.DataFrame:
    """The rows below the header. Where rows are the only clock, an empty one is a frame without markers."""
    body = table.body(columns.first_row, () if columns.marker is None else (columns.marker,))
    filled = body.notna().to_numpy()
    width = max(at for at, title in enumerate(columns.titles) if title) + 1
    if table.separator == "," and filled[:, len(columns.titles) :].any():
        row = body.index[filled[:, len(columns.titles) :].any(axis=1)][0]
        raise InputError(
            f"Row {row} has more cells than the header's {width}. Look for a decimal comma in it."
        )
    if not filled.any():
        raise InputError("It has a header and no rows.")
    return body if keep_empty else body[filled.any(axis=1)]


def values(table: Table, columns: Columns, body: pd.DataFrame, column: int) -> np.ndarray:
    """A column's numbers."""
    found, faults = numbers(body[column], table.separator)
    faults |= dict.fromkeys(body.index[np.isinf(found)], "an infinite number")
    if faults:
        row, more = min(faults), f" ({len(faults) - 1} more such rows)" * (len(faults) > 1)
        raise InputError(f"Row {row} of the column {columns.titles[column]} holds {faults[row]}{more}.")
    return found


def seconds(table: Table, columns: Columns, body: pd.DataFrame, column: int) -> np.ndarray:
    """A column of times: numbers in the header's unit, h:mm:ss, or ISO dates."""
    if ":" in (first := tidy(body[column].iloc[0])):
        cells = body[column].map(tidy).str.replace(",", ".")
        with warnings.catch_warnings(action="ignore"):
            if re.match(r"\d{4}-", first):
                spans = pd.to_datetime(cells, errors="coerce", format="ISO8601", utc=True) - pd.Timestamp(
                    0, tz="UTC"
                )
            else:
                spans = pd.to_timedelta(cells if first.count(":") > 1 else "0:" + cells, errors="coerce")
        return _complete(spans.dt.total_seconds().to_numpy(), columns, body, column)
    unit = columns.units[column] or "s"
    if unit not in SECONDS:
        raise InputError(f"The times are in {unit!r}, and must be in one of {', '.join(SECONDS)}.")
    times = _complete(values(table, columns, body, column), columns, body, column)
    # Seconds since 1970 have ten digits, so thirteen are milliseconds.
    return times * (1e-3 if unit == "s" and times[0] > 1e11 else SECONDS[unit])


def _complete(clock: np.ndarray, columns: Columns, body: pd.DataFrame, column: int) -> np.ndarray:
    if np.isnan(clock).any():
        row = body.index[np.isnan(clock)][0]
        raise InputError(
            f"Row {row} has no readable {columns.titles[column]}. Give it one, or remove the row."
        )
    return clock


def _sort_by_time(found: Found, table: Table, columns: Columns, body: pd.DataFrame, options: Options) -> None:
    """Put the rows in order of time, and gather those of a long table by marker."""
    if columns.time is not None and (options.fps is None or columns.frame is None or columns.named_above):
        clock, kind = seconds(table, columns, body, columns.time), "time_s"
    else:
        assert columns.frame is not None
        clock, kind = (
            _complete(values(table, columns, body, columns.frame), columns, body, columns.frame),
            "frames",
        )
    marker, count = np.zeros(len(body), int), len(found.positions[0])
    if columns.marker is not None:
        marker, spelled = pd.factorize(body[columns.marker])
        if (marker < 0).any():
            raise InputError(f"Row {body.index[marker < 0][0]} has no {columns.titles[columns.marker]}.")
        names = pd.Series([unquoted(tidy(name)) for name in spelled])
        same = pd.factorize(names.str.casefold())[0]
        marker, found.markers, count = same[marker], list(names.groupby(same).first()), same.max() + 1
    instants, positions = gathered(
        clock, marker, found.positions.reshape(len(body), -1), body.index.to_numpy()
    )
    found.positions = positions.reshape(len(instants), count, -1)
    setattr(found, kind, instants)
    if found.drive is not None:
        drive, found.drive = found.drive, np.full(len(instants), np.nan)
        np.fmax.at(found.drive, np.searchsorted(instants, clock), drive)


def _program(columns: Columns) -> tuple[str, str | None]:
    """The program that wrote these columns, and its upward axis if it has a fixed one."""
    names = " ".join(columns.markers).lower()
    if plain(columns.titles[0]) == "coords":
        return "DeepLabCut", "-y"
    if "_cam_" in names:
        return "Argus", "y"
    if re.search(r"_cam\d", names):
        return "DLTdv", "-y"
    if columns.named_above and columns.titles[0].lower() == "t":
        return "Tracker", "y"
    return "table", None


def _length_unit(units: list[str]) -> str | None:
    """The one unit of the coordinates, if any column states it."""
    if unknown := set(units) - {"", *MILLIMETRES}:
        raise InputError(f"Lengths are in {min(unknown)!r}, and must be in one of {', '.join(MILLIMETRES)}.")
    stated = [unit for unit in units if unit]
    if len({MILLIMETRES[unit] for unit in stated}) > 1:
        raise InputError(f"The coordinates mix the units {', '.join(sorted(set(stated)))}. Keep one kind.")
    return stated[0] if stated else None


def _drive_column(columns: Columns, name: str | None) -> int | None:
    if name is None:
        return columns.drive
    spellings = plain(split_unit(name)[0]), plain(name.rsplit("_", 1)[0])
    if (column := columns.find(spellings)) is None:
        raise InputError(f"It has no column {name}. Its columns are {', '.join(columns.titles[:60])}.")
    return column
