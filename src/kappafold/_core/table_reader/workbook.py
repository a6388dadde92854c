"""Tables in .xlsx workbooks."""

import io
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import openpyxl
from openpyxl.cell.cell import ERROR_CODES

from kappafold._core.errors import InputError
from kappafold._core.memory import require_memory
from kappafold._core.process import no_warnings
from kappafold._core.table_reader.cells import (
    HEAD_ROWS,
    Cells,
    FindHeader,
    Table,
    as_column,
    check_extent,
    shows_decimal_comma,
    tidy,
)

_MOST_ROWS = 2**20


def read_workbook(path: Path, find_header: FindHeader, sheet: str | None) -> Table:
    """Open the worksheet called `sheet`, or else the only one that has a header."""
    with _reading(path):
        with zipfile.ZipFile(path) as archive:
            unpacked = sum(part.file_size for part in archive.infolist())
        require_memory(4 * unpacked, f"Reading {path}", "Save the table as CSV.")
        book = openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)
        heads = {page.title: list(islice(_rows(page), HEAD_ROWS)) for page in book.worksheets}
    heads = {name: [list(map(tidy, row)) for row in head] for name, head in heads.items()}
    choices = [name for name, head in heads.items() if find_header(head) is not None] or list(heads)[:1]
    if sheet not in heads and (sheet is not None or len(choices) != 1):
        raise InputError(
            f"{path} has the worksheets {', '.join(choices if sheet is None else heads)}. "
            "Keep one of them, or for a recording name one with --array (variable=)."
        )
    name = sheet or choices[0]
    head_width = max(map(len, heads[name]), default=0)
    head = [row + [""] * (head_width - len(row)) for row in heads[name]]

    def body(first: int, text: Sequence[int]) -> Cells:
        rows: list[Sequence[Any]] = []
        width = head_width
        with _reading(path):
            for number, row in enumerate(islice(_rows(book[name]), first, None)):
                if row:
                    check_extent(path, first + number + 1, width := max(width, len(row)), unpacked)
                    rows += [()] * (number - len(rows)) + [row]
        decimal_comma = any(shows_decimal_comma(cell, "") for row in head[first:] for cell in row)
        columns = [
            _column(cells[1:], at in text) for at, cells in enumerate(zip_longest([None] * width, *rows))
        ]
        return Cells(first + 1 + np.arange(len(rows)), columns, "", decimal_comma)

    return Table(head, find_header(head), body)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    """openpyxl warns of every feature that it lacks, and fails anywhere in its zip and XML layers."""
    try:
        with no_warnings:
            yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{path} is damaged, or is not an .xlsx workbook: {error}") from error


def _rows(page: Any) -> Iterator[list[Any]]:
    """Each row's values up to its last, with None for an error such as #DIV/0!."""
    page.reset_dimensions()  # The extent that a worksheet states is often wrong.
    for number, cells in enumerate(page.iter_rows(values_only=True)):
        if number == _MOST_ROWS:
            raise ValueError(f"it claims over {_MOST_ROWS:,} rows")
        row = [None if cell in ERROR_CODES else cell for cell in cells] if any(cells) or 0 in cells else []
        while row and row[-1] in (None, ""):
            row.pop()
        yield row


def _column(cells: tuple[Any, ...], text: bool) -> np.ndarray:
    numeric = not text and set(map(type, cells)) <= {int, float, type(None)}
    return as_column(np.array(cells, float if numeric else object), text=text)
