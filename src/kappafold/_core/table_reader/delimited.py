"""Tables saved as text, with commas, semicolons, tabs, bars or spaces between the cells."""

import csv
import io
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from kappafold._core.errors import InputError
from kappafold._core.memory import require_memory
from kappafold._core.process import no_warnings
from kappafold._core.table_reader.cells import (
    HEAD_ROWS,
    MISSING,
    Cells,
    FindHeader,
    Rows,
    Table,
    as_column,
    check_extent,
    is_number,
    shows_decimal_comma,
    tidy,
)

MAX_COLUMNS = 20_000

_BLANK = " \xa0\x1a\n"
_SEPARATORS = "\t;,| "
_MISSING = ["NaN", *MISSING, *map(str.upper, MISSING)]
_NOT_TEXT = '{} is not UTF-8 text. Save it again as "CSV UTF-8" or as .xlsx.'


def read_delimited(path: Path, find_header: FindHeader) -> Table:
    """Open the table with the separator that suits its first rows best."""
    require_memory(8 * path.stat().st_size, f"Reading {path}", "Split it into shorter tables.")
    data = path.read_bytes()
    if b"\0" in data:
        raise InputError(_NOT_TEXT.format(path))
    try:
        stream = io.TextIOWrapper(io.BytesIO(data), "utf-8-sig")
        lines = list(islice(_filled_lines(stream), HEAD_ROWS))
        # The separators that don't occur all give the same single column, so the first stands for them.
        absent = [mark for mark in _SEPARATORS if not any(mark in line for _, line in lines)]
        splits = {mark: _split(lines, mark) for mark in _SEPARATORS if mark not in absent[1:]}
    except UnicodeDecodeError:
        raise InputError(_NOT_TEXT.format(path)) from None
    except csv.Error as error:
        raise InputError(f"{path} cannot be read as a table: {error}.") from None
    headers = {mark: find_header(head) for mark, (head, _) in splits.items()}
    separator = max(splits, key=lambda mark: _fit(splits[mark][0], headers[mark]))
    head, starts = splits[separator]
    if (width := max(map(len, head), default=0)) > MAX_COLUMNS:
        raise InputError(f"{path} has {width:,} columns, and the limit is {MAX_COLUMNS:,}.")

    def body(first: int, text: Sequence[int]) -> Cells:
        if first >= len(head):
            return Cells(np.empty(0, int), [np.empty(0)] * width)
        commas = (cell for row in head[first:] for cell in row if "," in cell)
        decimal_comma = any(shows_decimal_comma(cell, separator) for cell in commas)
        return _parse(path, data, starts[first], width, separator, decimal_comma, text)

    return Table(head, headers[separator], body)


def best_separator(line: str) -> str:
    """The separator that cuts a line of numbers most cleanly. A space stands for any run of blanks."""
    return max(_SEPARATORS, key=lambda mark: (mark in line, _fit(_split([(0, line)], mark)[0], None)))


def _filled_lines(lines: Iterable[str]) -> Iterable[tuple[int, str]]:
    """Each line that is not blank, after the count of lines before it."""
    return ((before, line) for before, line in enumerate(lines) if line.strip(_BLANK))


def _split(lines: list[tuple[int, str]], separator: str) -> tuple[Rows, list[int]]:
    """The rows, and the count of lines before each: a quoted cell may hold line breaks."""
    reader = csv.reader((line.strip(" \n") for _, line in lines), delimiter=separator, skipinitialspace=True)
    rows, starts, read = [], [], 0
    for row in reader:
        rows.append(list(map(str.strip if "".join(row).isascii() else tidy, row)))
        starts.append(lines[read][0])
        read = reader.line_num
    return rows, starts


def _fit(head: Rows, header: int | None) -> tuple[bool, float]:
    """A rank for a separator: first by the rows that are as wide as the header, else by the share of numbers."""
    if header is None:
        cells = [cell for row in head[-2:] for cell in row if cell]
        return False, sum(map(is_number, cells)) / max(len(cells), 1)
    return True, sum(len(row) == len(head[header]) > 1 for row in head[header:])


def _parse(
    path: Path,
    data: bytes,
    skipped: int,
    width: int,
    separator: str,
    decimal_comma: bool,
    text: Sequence[int],
) -> Cells:
    """The rows after the first `skipped` lines. A spare column catches what spills over the `width`."""
    import pandas as pd

    # Small pieces stay in the cache, which makes this several times faster than bytes.count.
    pieces = np.array_split(np.frombuffer(data, np.uint8), len(data) // 2**18 + 1)
    line_ends = np.sum([[np.count_nonzero(piece == end) for end in b"\n\r"] for piece in pieces], axis=0)
    check_extent(path, line_ends.max(), width, len(data))
    stream = io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", newline="")
    above = "".join(islice(stream, skipped))
    # pandas reads a file by name on all cores, but counts its lines otherwise if they hold quotes or bare CRs.
    by_name = '"' not in above and above.count("\n") == skipped
    missing = {column: [""] if column in text else _MISSING for column in range(width + 1)}
    try:
        with no_warnings:
            frame = pd.read_csv(
                path.absolute() if by_name else stream,
                skiprows=skipped * by_name,
                compression=None,
                sep=r"\s+" if separator == " " else separator,
                decimal="," if decimal_comma else ".",
                names=range(width + 1),
                dtype=dict.fromkeys(text, object) or None,
                skipinitialspace=True,
                skip_blank_lines=False,
                keep_default_na=False,
                na_values=missing if text else _MISSING,
            )
            columns = [as_column(cells.to_numpy(), text=at in text) for at, cells in frame.items()]
    except UnicodeDecodeError:
        raise InputError(_NOT_TEXT.format(path)) from None
    except (ValueError, OverflowError) as error:
        raise InputError(f"{path} cannot be read as a table: {error}") from None
    cells = Cells(skipped + 1 + np.arange(len(frame)), columns, separator, decimal_comma)
    # A row of empty cells may stand for a frame in which nothing was seen. A blank line stands for nothing.
    if not (keep := ~cells.empty).all():
        lines = data.splitlines()
        keep[~keep] = [bool(lines[row - 1].decode().strip(_BLANK)) for row in cells.rows[~keep]]
    return cells.only(keep)
