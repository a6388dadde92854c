"""A matrix written as text, a row of pixels on each line."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from kappafold._core.errors import InputError
from kappafold._core.memory import require_memory
from kappafold.micro.images.formats.stored import ReadOptions, StoredImage, from_array

# Empty rows and comments. A spreadsheet's #N/A is a missing pixel, and no comment.
_SKIPPED = re.compile(r"[\s,;|]*$|\s*(%|#(?![A-Z]))")
_SPACED_NUMBERS = re.compile(r"\d +[-+]?\d")


@contextmanager
def open_text(path: Path, options: ReadOptions) -> Iterator[StoredImage]:
    """Numbers between spaces, tabs, commas, semicolons or bars, less any titles and row or column numbers."""
    require_memory(10 * path.stat().st_size, "Reading it as text", "Save the image as a .npy or TIFF file.")
    text = path.read_text(encoding="utf-8-sig", errors="replace").replace('"', "")
    lines = {number: line for number, line in enumerate(text.splitlines(), 1) if not _SKIPPED.match(line)}
    separator = _separator(list(lines.values())[len(lines) // 2]) if lines else None
    rows = {number: _plain(line, separator) for number, line in lines.items()}
    for number, row in list(rows.items()):
        if not _is_heading(row.split(separator)):
            break
        del rows[number]
    if not rows:
        raise InputError(
            "It has no rows of numbers. Save the image as UTF-8 text, a row of pixels on each line."
        )
    try:
        matrix = np.loadtxt(list(rows.values()), delimiter=separator, comments=None, ndmin=2)
    except ValueError:
        raise InputError(_first_fault(rows, separator)) from None
    if matrix.shape[1] == 1:
        raise InputError(
            "It has one number on each line, and an image needs a row of pixels on each, "
            "with spaces or commas between them."
        )
    if _counts_up(matrix[0], matrix[1:]):
        matrix = matrix[1:]
    if _counts_up(matrix[:, 0], matrix[:, 1:]):
        matrix = matrix[:, 1:]
    yield from_array(matrix, options)


def _separator(line: str) -> str | None:
    """What stands between the numbers of a line, or None for spaces."""
    for mark in ";|\t":
        if mark in line.strip():
            return mark
    return "," if "," in line and not _SPACED_NUMBERS.search(line) else None


def _plain(line: str, separator: str | None) -> str:
    line = line.rstrip(f"{separator or ''} \t")
    return line if separator == "," else line.replace(",", ".")


def _is_heading(cells: list[str]) -> bool:
    """A title or the columns' names. A row with one mistyped number is neither, and must not be dropped."""
    numbers = [float(cell) for cell in cells if _is_number(cell)]
    under_empty_corner = not cells[0].strip() and len(numbers) > 1 and set(np.diff(numbers)) == {1}
    return under_empty_corner or 2 * len(numbers) <= len(cells)


def _counts_up(edge: np.ndarray, rest: np.ndarray) -> bool:
    """Whether an edge of the matrix numbers its rows or columns, as data frames and spreadsheets do."""
    consecutive = len(edge) > 3 and edge[0] in (0, 1) and (np.diff(edge) == 1).all()
    return bool(consecutive and rest.size and not np.isin(edge, rest).all())


def _is_number(cell: str) -> bool:
    try:
        float(cell)
    except ValueError:
        return False
    return True


def _first_fault(rows: dict[int, str], separator: str | None) -> str:
    first = next(iter(rows))
    width = len(rows[first].split(separator))
    for number, row in rows.items():
        cells = row.split(separator)
        for column, cell in enumerate(cells, 1):
            if not _is_number(cell):
                return f"Line {number} has {cell.strip()[:30]!r} in column {column}, not a number."
        if len(cells) != width:
            return (
                f"Line {number} has {len(cells)} numbers, and line {first} has {width}. "
                "Every row must be as long: check that the file is whole and holds only the image."
            )
    return "It holds something other than plain numbers. Save the image alone, a row of pixels on each line."
