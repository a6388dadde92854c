"""Tables as people save them, as text or as a workbook, and the numbers in their cells."""

import csv
import io
import re
import unicodedata
import warnings
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from kappafold._core.errors import InputError
from kappafold._core.memory import require_memory

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
MAX_COLUMNS = 20_000
MISSING = frozenset(["", "nan", "na", "n/a", "#n/a", "null", "none", "-", "\N{EM DASH}", "\N{EN DASH}"])

Rows = list[list[str]]

_HEAD_ROWS = 60
_SEPARATORS = "\t;,| "
_NUMBER = re.compile(r"[+-]?(\d++([.,]\d++)*+\.?|\.\d+)(e[+-]?\d+)?", re.IGNORECASE | re.ASCII)
_UNIT = re.compile(r"(.*?)\s*(?:\((.*)\)|\[(.*)\])")


@dataclass(frozen=True)
class Table:
    """`head` has the first rows as text, and `body(n)` all rows from the nth, indexed by their row number."""

    path: Path
    head: Rows
    body: Callable[..., pd.DataFrame]
    separator: str


def read_text(path: Path) -> str:
    """A text file's content."""
    require_memory(12 * path.stat().st_size, f"Reading {path}", "Split it into shorter recordings.")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f'{path} is not UTF-8 text. Save it again as "CSV UTF-8" or as .xlsx.') from None


def read_table(path: Path, fit: Callable[[Rows], float], sheet: str | None = None) -> Table:
    """Open a table with the separator, or the one worksheet, whose first rows `fit` scores highest."""
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    if path.suffix.lower() in (".xls", ".ods", ".numbers"):
        raise InputError(f"{path} is in a spreadsheet format that is not read. Save it as .xlsx or CSV.")
    table = (
        _worksheet(path, fit, sheet) if path.suffix.lower() in WORKBOOK_SUFFIXES else _text_table(path, fit)
    )
    if not table.head:
        raise InputError(f"{path} is empty.")
    return table


def tidy(cell: object) -> str:
    """A cell as text, without the look-alike characters and padding that word processors bring."""
    text = "" if cell is None or cell != cell else str(cell)
    return unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-").strip()


def is_number(text: str) -> bool:
    """Whether a tidy cell is written as a number, with either decimal mark."""
    return _NUMBER.fullmatch(text) is not None


def split_unit(header: str) -> tuple[str, str]:
    """("Mass", "g") for "Mass (g)" or "Mass [g]"."""
    match = _UNIT.fullmatch(header[:300])
    return (match[1], (match[2] or match[3] or "").strip()) if match else (header, "")


def numbers(column: pd.Series, separator: str) -> tuple[np.ndarray, dict[int, str]]:
    """A column's values, with NaN for an empty cell, and what is wrong in each row that gives no number."""
    if column.dtype.kind in "fiu":
        return column.to_numpy(float), {}
    cells = [cell if isinstance(cell, str) and cell.isascii() else tidy(cell) for cell in column.tolist()]
    joined = "\n".join(cells)
    # Semicolons come with decimal commas. Elsewhere, 1,234 may be over a thousand.
    groups = [] if separator == ";" or "," not in joined else [cell for cell in cells if "," in cell]
    unclear = groups if all(re.fullmatch(r"\s*-?[1-9]\d{0,2},\d{3}\s*", cell) for cell in groups) else []
    if "," in joined and "." in joined:
        unclear += [cell for cell in cells if re.fullmatch(r"\s*-?[1-9]\d{0,2}\.\d{3}\s*", cell)]
    if not unclear and "_" not in joined:
        try:
            return np.array([float(cell or "nan") for cell in joined.replace(",", ".").split("\n")]).reshape(
                len(cells)
            ), {}
        except ValueError:
            pass
    values, faults, doubtful = np.full(len(cells), np.nan), {}, set(unclear)
    for at, (row, cell) in enumerate(zip(column.index, cells, strict=True)):
        text = cell.strip()
        if cell in doubtful:
            faults[row] = f"{text!r}, whose mark may be decimal or for thousands. Write it without grouping"
        elif is_number(text) and text.count(",") + text.count(".") <= 1:
            values[at] = float(text.replace(",", "."))
        elif text.lower() not in MISSING:
            faults[row] = f"{text[:40]!r}, which is not a number"
    return values, faults


def _text_table(path: Path, fit: Callable[[Rows], float]) -> Table:
    lines = read_text(path).split("\n")
    rows = [row for row, line in enumerate(lines, 1) if line.strip(" \xa0\x1a")]
    if any("\0" in line for line in lines):
        raise InputError(f'{path} is not a text file. Save it as "CSV UTF-8" or as .xlsx.')
    lines = [lines[row - 1] for row in rows]
    # All separators that don't occur give the same single column, so the first stands for them.
    absent = [mark for mark in _SEPARATORS if not any(mark in line for line in lines[:_HEAD_ROWS])]
    try:
        heads = {mark: _split(lines[:_HEAD_ROWS], mark) for mark in _SEPARATORS if mark not in absent[1:]}
    except csv.Error as error:
        raise InputError(f"{path} cannot be read as a table: {error}.") from None
    separator = max(heads, key=lambda separator: fit(heads[separator][0]))
    head, starts = heads[separator]
    if (width := max(map(len, head), default=0)) > MAX_COLUMNS:
        raise InputError(f"{path} has {width:,} columns, and the limit is {MAX_COLUMNS:,}.")

    def body(first: int, text: tuple[int, ...] = ()) -> pd.DataFrame:
        """Columns in `text` are never read as numbers, so that a name such as 01 keeps its zero."""
        require_memory(16 * width * len(lines), f"Reading {path}", "Split it into shorter recordings.")
        if first >= len(head):
            return pd.DataFrame(columns=range(width))
        start = starts[first]
        content = "\n".join(line.strip(" ") for line in lines[start:])
        try:
            frame = pd.read_csv(
                io.BytesIO(content.encode()),
                sep=r"\s+" if separator == " " else separator,
                names=range(width + 1),
                dtype=dict.fromkeys(text, object),
                skipinitialspace=True,
                skip_blank_lines=False,
                keep_default_na=False,
                na_values={
                    column: [""] if column in text else ["", "NaN", "nan", "NA"]
                    for column in range(width + 1)
                },
                low_memory=False,
            )
        except (ValueError, OverflowError) as error:
            raise InputError(
                f"{path} cannot be read as a table, counting from row {rows[start]}: {error}"
            ) from None
        return frame.set_axis(rows[start : start + len(frame)])

    return Table(path, head, body, separator)


def _split(lines: list[str], separator: str) -> tuple[Rows, list[int]]:
    """The rows in `lines`, and the line on which each starts: a quoted cell may hold line breaks."""
    reader = csv.reader((line.strip(" ") for line in lines), delimiter=separator, skipinitialspace=True)
    rows, starts = [], [0]
    for row in reader:
        rows.append([tidy(cell) for cell in row])
        starts.append(reader.line_num)
    return rows, starts


def _worksheet(path: Path, fit: Callable[[Rows], float], sheet: str | None) -> Table:
    with warnings.catch_warnings(action="ignore"):
        try:
            with zipfile.ZipFile(path) as archive:
                unpacked = sum(part.file_size for part in archive.infolist())
            require_memory(4 * unpacked, f"Reading {path}", "Save the recording as CSV.")
            frames = pd.read_excel(
                path, None, header=None, dtype=object, engine="openpyxl", keep_default_na=False
            )
        except InputError:
            raise
        except Exception as error:  # A damaged workbook fails anywhere in the zip, XML or openpyxl layers.
            raise InputError(f"{path} is damaged, or is not an .xlsx workbook: {error}") from error
    heads = {
        name: [list(map(tidy, row)) for row in frame[:_HEAD_ROWS].to_numpy()]
        for name, frame in frames.items()
    }
    choices = [name for name in heads if fit(heads[name]) >= 1] or list(heads)[:1]
    if sheet not in heads and (sheet is not None or len(choices) != 1):
        raise InputError(
            f"{path} has the worksheets {', '.join(choices if sheet is None else heads)}. "
            "Keep one of them, or for a recording name one with --variable (variable=)."
        )
    name = sheet or choices[0]
    frame = frames[name].set_axis(range(1, len(frames[name]) + 1))
    frame = frame.where(frame != "")
    return Table(
        path,
        heads[name],
        lambda first, text=(): frame.iloc[first:].apply(
            lambda column: column if column.name in text else column.infer_objects()
        ),
        "",
    )
