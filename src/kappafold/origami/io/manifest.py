"""The rows of a campaign sheet, with every fault in them."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from kappafold._core.errors import InputError
from kappafold._core.table_reader import read_table
from kappafold._core.table_reader.cells import MISSING, Cells, Rows, is_number, split_unit
from kappafold.origami.io.paths import Locator

MAX_ROWS = 100_000

_SYNONYMS = {
    "file": ("file", "file_name", "filename", "video", "video_file", "path"),
    "start_s": ("start_s", "start_sec"),
    "end_s": ("end_s", "end_sec", "stop_s"),
    "shaker_log": ("shaker_log", "log", "log_file"),
    "log_offset_s": ("log_offset_s", "shaker_offset_s", "offset_s"),
    "fps": ("fps", "frame_rate"),
}
_SETTINGS = ("start_s", "end_s", "log_offset_s", "fps")
_UNITS = ("g", "kg", "mg", "hz", "mm", "cm", "s", "ms", "v", "deg")
_FAULTS_SHOWN = 200


@dataclass(frozen=True)
class Row:
    """One run or part of a run. `number` is the row that a spreadsheet shows, and `name` the file as written."""

    number: int
    name: str
    file: Path
    start_s: float | None
    end_s: float | None
    shaker_log: Path | None
    log_offset_s: float | None
    fps: float | None


@dataclass
class Faults:
    """What is wrong with a sheet, by row."""

    sheet: Path
    found: list[tuple[int, str]] = field(default_factory=list)

    def add(self, row: int, fault: object) -> None:
        self.found.append((row, str(fault)))

    @contextmanager
    def noting(self, row: int) -> Iterator[None]:
        """Take an input error in the block as a fault of `row`, and go on."""
        try:
            yield
        except InputError as error:
            self.add(row, error)

    def raise_any(self) -> None:
        """Raise one error that lists them all."""
        if count := len(self.found):
            lines = [f"  row {row}: {fault}" for row, fault in sorted(self.found)[:_FAULTS_SHOWN]]
            lines += [f"  and {count - _FAULTS_SHOWN} more."] * (count > _FAULTS_SHOWN)
            raise InputError("\n".join([f"{self.sheet} has {count} fault{'s' * (count > 1)}:", *lines]))


def read_rows(path: Path) -> tuple[list[Row], dict[str, list]]:
    """The rows of a sheet, and its labels by column. Raises with all the faults that the sheet itself shows."""
    faults, locator = Faults(path), Locator(path.parent)
    cells, columns = _read_cells(path, faults)
    names = cells.columns[columns.pop("file")]
    logs = cells.columns[columns.pop("shaker_log")] if "shaker_log" in columns else [""] * len(names)
    labels = {name: _label(name, cells, column, faults) for name, column in columns.items()}
    rows, firsts = [], dict[tuple, int]()
    for at, (number, name, log) in enumerate(zip(cells.rows.tolist(), names, logs, strict=True)):
        start_s, end_s, offset_s, fps = (
            None if key not in labels or np.isnan(labels[key][at]) else labels[key][at] for key in _SETTINGS
        )
        if not name:
            faults.add(number, "It names no file. Fill in the file, or remove the row.")
            continue
        file, log_file = locator.find(name), locator.find(log) if log else None
        for written, found in (name, file), (log, log_file):
            if written and found is None:
                faults.add(number, f"There is no file {written[:200]}. Paths start from the sheet's folder.")
        row = Row(
            number, name.replace("\\", "/"), file or Path(name), start_s, end_s, log_file, offset_s, fps
        )
        if (start_s or 0) < 0 or (end_s is not None and end_s <= (start_s or 0)):
            faults.add(
                number, f"start_s is {start_s or 0:g} and end_s {end_s}. They must rise from 0 or later."
            )
        if fps is not None and fps <= 0:
            faults.add(number, f"fps is {fps:g}, and must be above 0.")
        if (first := firsts.setdefault((row.file, start_s or 0, end_s), number)) != number:
            faults.add(number, f"It repeats {name} from row {first}. Remove one, or set start_s and end_s.")
        rows.append(row)
    faults.raise_any()
    # Rows of one file belong to one run however each spells it, which keeps them on one side of a split.
    spelling = {row.file: row.name for row in reversed(rows)}
    kept = {name: column for name, column in labels.items() if name not in ("log_offset_s", "fps")}
    return rows, {"file": [spelling[row.file] for row in rows], **kept}


def _read_cells(path: Path, faults: Faults) -> tuple[Cells, dict[str, int]]:
    """The rows that are neither empty nor comments, as text, and each name's column."""
    table = read_table(path, _find_header)
    if table.header is None:
        raise InputError(
            f"{path} has no column called file; its first row starts with {', '.join(table.head[0][:6])[:80]!r}. "
            "A campaign sheet has a file column, and a column for each label, such as mass_g."
        )
    titles = table.head[table.header]
    cells = table.body(table.header + 1, range(len(titles)))
    comment = np.array([cell.startswith("#") for cell in cells.columns[0]], bool)
    cells = cells.only(cells.filled.sum(axis=1) > comment)
    if not 0 < len(cells.rows) <= MAX_ROWS:
        raise InputError(
            f"{path} has {len(cells.rows):,} rows below its header, and needs 1 to {MAX_ROWS:,}."
        )
    for number in cells.rows[cells.filled[:, len(titles) :].any(axis=1) & bool(cells.separator)]:
        faults.add(number, f"It has more cells than the header's {len(titles)}. Look for a decimal comma.")
    names = _names(titles)
    if repeated := [name for name, uses in Counter(names.values()).items() if uses > 1]:
        raise InputError(
            f"{path} has more than one column called {', '.join(repeated)}. Rename or remove one."
        )
    return cells, {name: column for column, name in names.items()}


def _names(titles: list[str]) -> dict[int, str]:
    """Titles in snake case, so that "Mass (g)" is mass_g, with the sheet's own columns under their own names."""
    words = {
        at: re.sub(r"[\W_]+", "_", " ".join(split_unit(title)).lower()).strip("_")
        for at, title in enumerate(titles)
    }
    names = {at: name for at, name in words.items() if name}
    for own, synonyms in _SYNONYMS.items():
        if matches := [at for synonym in synonyms for at, name in names.items() if name == synonym]:
            names[matches[0]] = own
    return names


def _find_header(head: Rows) -> int | None:
    """The widest row with a file column. A title such as "Video" has no columns beside it."""
    rows = [row for row, cells in enumerate(head) if "file" in _names(cells).values()]
    return max(rows, key=lambda row: sum(map(bool, head[row])), default=None)


def _label(name: str, cells: Cells, column: int, faults: Faults) -> list:
    """Numbers if the column has a unit or mostly holds numbers. Otherwise text, in one letter case for each."""
    unit = next((unit for unit in _UNITS if name.endswith(f"_{unit}")), "")
    values, wrong = cells.numbers(column, unit)
    texts = cells.columns[column]
    given = [cell for cell in texts if cell.lower() not in MISSING]
    if unit or name in _SETTINGS or sum(map(is_number, given)) > len(given) / 2:
        for row, fault in wrong.items():
            faults.add(row, f"{name} holds {fault}.")
        return values.tolist()
    spelling = {cell.casefold(): cell for cell, _ in reversed(Counter(texts).most_common())}
    return ["" if cell.lower() in MISSING - {"none"} else spelling[cell.casefold()] for cell in texts]
