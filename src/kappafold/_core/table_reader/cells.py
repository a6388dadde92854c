"""The cells of a table, and the text, numbers and times in them."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from kappafold._core.errors import InputError
from kappafold._core.process import no_warnings

HEAD_ROWS = 60
MISSING = frozenset(["", "nan", "na", "n/a", "#n/a", "null", "none", "-", "\N{EM DASH}", "\N{EN DASH}"])

Rows = list[list[str]]
FindHeader = Callable[[Rows], int | None]
"""Given a table's first rows, the index of its header, or None if they hold none."""

_NUMBER = re.compile(r"[+-]?(\d++([.,]\d*+)?|[.,]\d++)(e[+-]?\d++)?", re.IGNORECASE | re.ASCII)
_ONE_GROUP = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([., '])\d{3}(\1\d{3})*(?!\1)([.,]\d+)?", re.ASCII)
_UNIT = re.compile(r"(.*?)\s*(?:\((.*)\)|\[(.*)\])")


@dataclass(frozen=True)
class Cells:
    """The rows below a header.

    Attributes:
        rows: Each row's number, as a spreadsheet shows it.
        columns: An array for each column: float64 with NaN for an empty cell, or else tidy text.
        separator: What stands between the cells, or "" in a workbook.
        decimal_comma: Whether the file is known to write 1,5 for one and a half.
    """

    rows: np.ndarray
    columns: list[np.ndarray]
    separator: str = ""
    decimal_comma: bool = False

    @cached_property
    def filled(self) -> np.ndarray:
        """(rows, columns) whether each cell holds anything."""
        return np.array(
            [cells != "" if cells.dtype == object else cells == cells for cells in self.columns]
        ).T

    @property
    def empty(self) -> np.ndarray:
        """(rows,) whether a row holds nothing."""
        return np.count_nonzero(self.filled, axis=1) == 0

    def only(self, keep: np.ndarray) -> "Cells":
        """The rows for which `keep` is true."""
        if keep.all():
            return self
        return replace(self, rows=self.rows[keep], columns=[cells[keep] for cells in self.columns])

    def numbers(self, column: int, unit: str = "") -> tuple[np.ndarray, dict[int, str]]:
        """A column's values, with NaN for a missing one, and by row number what is wrong with the others.

        A cell may repeat the column's `unit`, as in "3 g".
        """
        values, faults = self.columns[column], {}
        if values.dtype == object:
            suffix = re.compile(rf"(?<=\d) *{re.escape(unit)}$", re.IGNORECASE)
            cells = [suffix.sub("", cell) for cell in values] if unit else values.tolist()
            values, doubtful = np.full(len(cells), np.nan), self._doubtful(cells)
            for at, cell in enumerate(cells):
                if cell in doubtful:
                    faults[at] = (
                        f"{cell!r}, whose mark may be decimal or for thousands. Write it without grouping"
                    )
                elif (value := _number(cell)) is None:
                    faults[at] = f"{cell[:40]!r}, which is not a number"
                else:
                    values[at] = value
        faults |= dict.fromkeys(np.flatnonzero(np.isinf(values)).tolist(), "an infinite number")
        return values, {self.rows[at]: fault for at, fault in faults.items()}

    def values(self, column: int, title: str, unit: str = "") -> np.ndarray:
        """As `numbers`, but raises for the first fault. `title` names the column in the error."""
        values, faults = self.numbers(column, unit)
        if faults:
            row, more = min(faults), f" ({len(faults) - 1} more such rows)" * (len(faults) > 1)
            raise InputError(
                f"Row {row} of the column {title.removeprefix('column ')} holds {faults[row]}{more}."
            )
        return values

    def clock_s(self, column: int) -> np.ndarray | None:
        """The seconds in a column of [h:]mm:ss or of dates with a time, with NaN where unreadable. Else None."""
        import pandas as pd

        if ":" not in (first := str(self.columns[column][0])):
            return None
        with no_warnings:
            cells = pd.Series(self.columns[column]).str.replace(r"(?<=:\d\d),", ".", regex=True)
            if not re.match(r"\d{4}-|.*[./ ]\d.* ", first):
                spans = pd.to_timedelta(cells if first.count(":") > 1 else "0:" + cells, errors="coerce")
                return spans.dt.total_seconds().to_numpy()
            # 01/02/2026 has two readings, and the one that keeps the recording shortest is meant.
            ways: list[dict] = [{"format": "mixed", "dayfirst": way} for way in (True, False)]
            ways = [{"format": "ISO8601"}] if first[:5].endswith("-") else ways
            readings = (pd.to_datetime(cells, errors="coerce", utc=True, **way) for way in ways)
            dates = min(readings, key=lambda dates: dates.max() - dates.min()).dt.tz_localize(None).to_numpy()
        return (dates - np.datetime64(0, "s")) / np.timedelta64(1, "s")

    def _doubtful(self, cells: list[str]) -> set[str]:
        """The cells such as 1,234, whose mark may be decimal or for thousands, unless the other cells tell."""
        commas, points = ([cell for cell in cells if mark in cell] for mark in ",.")
        if not self.decimal_comma and not any(shows_decimal_comma(cell, self.separator) for cell in commas):
            return set(filter(_ONE_GROUP.fullmatch, commas))
        grouped = list(filter(_ONE_GROUP.fullmatch, points))
        return set(grouped if commas or len(grouped) == len(points) else ())


@dataclass(frozen=True)
class Table:
    """An open table.

    Attributes:
        head: Its first rows, as tidy text.
        header: Which of them is the header, or None.
        body: `body(first, text)` reads all rows from `head[first]` on. The columns in `text` are never taken
            for numbers, so that a name such as 01 keeps its zero.
    """

    head: Rows
    header: int | None
    body: Callable[[int, Sequence[int]], Cells]


def tidy(cell: object) -> str:
    """A cell as text, without the look-alike characters and padding that word processors bring."""
    text = "" if cell is None or cell != cell else str(cell)
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-")
    return text.strip().rstrip("\x1a")


def as_column(cells: np.ndarray, *, text: bool) -> np.ndarray:
    """A column of `Cells` from what a parser gave, which may mix numbers and text."""
    if cells.dtype.kind in "fiu" and not text:
        return np.asarray(cells, float)
    # An exponent keeps a parsed 1.234 from looking like a grouped thousand.
    exact = [
        f"{cell:.16e}" if type(cell) is float and cell == cell and not text else cell
        for cell in cells.tolist()
    ]
    return np.array(list(map(tidy, exact)), object)


def is_number(text: str) -> bool:
    """Whether a tidy cell is a number, with either decimal mark."""
    return _NUMBER.fullmatch(text) is not None


def shows_decimal_comma(text: str, separator: str) -> bool:
    """Whether a tidy cell is a number whose comma must be decimal: 1,5 anywhere, and 1,234 between semicolons."""
    return "," in text and is_number(text) and (separator == ";" or not _ONE_GROUP.fullmatch(text))


def split_unit(title: str) -> tuple[str, str]:
    """("Mass", "g") for "Mass (g)" or "Mass [g]"."""
    match = title.endswith((")", "]")) and _UNIT.fullmatch(title[:300])
    return (match[1], (match[2] or match[3] or "").strip()) if match else (title, "")


def check_extent(path: Path, rows: int, columns: int, stored_bytes: int) -> None:
    """Refuse a table with far more cells than its file can fill, before memory is spent on the empty ones."""
    if rows * columns > 4 * stored_bytes + 2_000_000:
        raise InputError(
            f"{path} reaches over {rows:,} rows and {columns:,} columns, nearly all of them empty. "
            "Delete what lies outside the table."
        )


def _number(text: str) -> float | None:
    """The value of a tidy cell: NaN if it is missing, and None if it is no number."""
    try:
        return None if "_" in text else float(text.replace(",", "."))
    except ValueError:
        if grouped := _GROUPED.fullmatch(text):
            return float(text.replace(grouped[1], "").replace(",", "."))
        return np.nan if text.lower() in MISSING else None
