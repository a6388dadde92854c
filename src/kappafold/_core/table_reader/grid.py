"""A matrix written as text, a row on each line."""

import re
from pathlib import Path

import numpy as np

from kappafold._core.errors import InputError
from kappafold._core.memory import require_memory
from kappafold._core.table_reader.cells import MISSING, is_number, tidy
from kappafold._core.table_reader.delimited import best_separator

# Empty rows and comments. A spreadsheet's #N/A is a missing value, and no comment.
_SKIPPED = re.compile(r"[\s,;|\x1a]*$|\s*(%|#(?![A-Z]))")
_NOT_FINITE = re.compile(r"[+-]?(nan|inf|infinity)", re.IGNORECASE)


def read_grid(path: Path) -> np.ndarray:
    """The (rows, columns) float64 numbers, less any titles, comments, and row or column numbers.

    An error names the line, and leaves it to the caller to name the file.
    """
    require_memory(10 * path.stat().st_size, "Reading it as text", "Save the numbers as a .npy file.")
    text = path.read_text(encoding="utf-8-sig", errors="replace").replace('"', "")
    lines = {number: line for number, line in enumerate(text.splitlines(), 1) if not _SKIPPED.match(line)}
    mark = best_separator(list(lines.values())[len(lines) // 2][:2000].strip()) if lines else " "
    separator, comma = mark.strip(" ") or None, "," if mark == "," else "."
    rows = {number: line.rstrip(mark + " \t").replace(",", comma) for number, line in lines.items()}
    while rows and _is_heading(rows[first := next(iter(rows))].split(separator)):
        del rows[first]
    if not rows:
        raise InputError("It has no rows of numbers. Save it as UTF-8 text, with a row on each line.")
    try:
        # On a full grid numpy's parser is as fast as pandas', which takes longer to import than to run.
        matrix = np.loadtxt(list(rows.values()), delimiter=separator, comments=None, ndmin=2)
    except ValueError:
        raise InputError(_first_fault(rows, separator)) from None
    numbers = np.fromiter(rows, int)
    heights = np.diff([-1, *np.flatnonzero(np.diff(numbers) > 1), len(numbers) - 1])
    if len(heights) > 2 and heights.min() == heights.max() > 2:
        raise InputError(
            f"It has {len(heights)} blocks of {heights[0]} rows, which may be the slices of a volume. Save a "
            "volume as a .npy file or a file for each slice, or remove the lines between the blocks."
        )
    if _counts_up(matrix[0], matrix[1:]):
        matrix = matrix[1:]
    return matrix[:, 1:] if _counts_up(matrix[:, 0], matrix[:, 1:]) else matrix


def _is_value(cell: str) -> bool:
    return is_number(cell.strip()) or bool(_NOT_FINITE.fullmatch(cell.strip()))


def _is_heading(cells: list[str]) -> bool:
    """A title or the columns' names. A row with missing values or a mistyped number is neither."""
    numbers = [float(cell) for cell in cells if _is_value(cell)]
    under_empty_corner = not cells[0].strip() and len(numbers) > 1 and set(np.diff(numbers)) == {1}
    # A spreadsheet's errors, such as #DIV/0!, are missing values too.
    missing = [cell for cell in map(tidy, cells) if cell.lower() in MISSING or cell.startswith(("#", "?"))]
    has_words = len(cells) == 1 or not all(_is_value(cell) or tidy(cell) in missing for cell in cells)
    return under_empty_corner or (has_words and 2 * len(numbers) <= len(cells))


def _counts_up(edge: np.ndarray, rest: np.ndarray) -> bool:
    """Whether an edge of the matrix numbers its rows or columns, as data frames and spreadsheets do."""
    consecutive = len(edge) > 3 and edge[0] in (0, 1) and (np.diff(edge) == 1).all()
    return bool(consecutive and rest.size and not np.isin(edge, rest).all())


def _first_fault(rows: dict[int, str], separator: str | None) -> str:
    first = next(iter(rows))
    width = len(rows[first].split(separator))
    for number, row in rows.items():
        cells = row.split(separator)
        for column, cell in enumerate(cells, 1):
            if not _is_value(cell):
                return f"Line {number} has {tidy(cell)[:30]!r} in column {column}, not a number."
        if len(cells) != width:
            break
    return (
        f"Line {number} has {len(cells)} numbers, and line {first} has {width}. "
        "Every row must be as long: check that the file is whole and holds nothing else."
    )
