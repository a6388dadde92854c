"""The rows of a campaign sheet, with every fault in them."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from kappafold._core.errors import InputError
from kappafold.origami.io.cells import MISSING, Rows, is_number, numbers, read_table, split_unit, tidy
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
    faults = Faults(path)
    cells, separator = _cells(path, faults)
    labels = {
        name: _label(name, cells[name], separator, faults)
        for name in cells
        if name not in ("file", "shaker_log")
    }
    locator, rows = Locator(path.parent), []
    seen: dict[tuple, int] = {}
    for at, (number, name) in enumerate(cells["file"].items()):
        start_s, end_s, offset_s, fps = (
            None if key not in labels or np.isnan(labels[key][at]) else labels[key][at] for key in _SETTINGS
        )
        log = cells["shaker_log"][number] if "shaker_log" in cells else ""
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
                number, f"start_s is {start_s or 0:g} and end_s is {end_s}. They must rise from 0 or later."
            )
        if fps is not None and fps <= 0:
            faults.add(number, f"fps is {fps:g}, and must be above 0.")
        if (first := seen.setdefault((row.file, start_s or 0, end_s), number)) != number:
            faults.add(
                number, f"It repeats {name} from row {first}. Remove one, or give each its start_s and end_s."
            )
        rows.append(row)
    faults.raise_any()
    # Rows of one file belong to one run however each spells it, which keeps them on one side of a split.
    spelling = {row.file: row.name for row in reversed(rows)}
    kept = {name: column for name, column in labels.items() if name not in ("log_offset_s", "fps")}
    return rows, {"file": [spelling[row.file] for row in rows], **kept}


def _cells(path: Path, faults: Faults) -> tuple[pd.DataFrame, str]:
    """The filled rows below the header as tidy text, under the columns' names, and the separator."""
    table = read_table(path, _fit)
    if (header := _header_row(table.head)) is None:
        raise InputError(
            f"{path} has no column called file; its first row starts with {', '.join(table.head[0][:6])[:80]!r}. "
            "A campaign sheet has a file column, and a column for each label, such as mass_g."
        )
    titles = table.head[header]
    body = table.body(header + 1, tuple(range(max(map(len, table.head)) + 1)))
    if len(body) > MAX_ROWS and (len(body := body.dropna(how="all")) > MAX_ROWS):
        raise InputError(f"{path} has {len(body):,} rows, and the limit is {MAX_ROWS:,}.")
    body = body.astype(object).map(tidy)
    body = body[(body != "").any(axis=1)]
    body = body[~(body[0].str.startswith("#") & (body.iloc[:, 1:] == "").all(axis=1))] if len(body) else body
    if not len(body):
        raise InputError(f"{path} has a header and no rows.")
    if table.separator:
        for number in body.index[(body.iloc[:, len(titles) :] != "").any(axis=1)]:
            faults.add(
                number, f"It has more cells than the header's {len(titles)}. Look for a decimal comma."
            )
    names = _names(titles)
    if repeated := [name for name, uses in Counter(names.values()).items() if uses > 1]:
        raise InputError(
            f"{path} has more than one column called {', '.join(repeated)}. Rename or remove one."
        )
    return body[list(names)].rename(columns=names), table.separator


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


def _header_row(head: Rows) -> int | None:
    """The widest row with a file column. A title such as "Video" has no columns beside it."""
    widths = {
        row: sum(map(bool, cells)) for row, cells in enumerate(head) if "file" in _names(cells).values()
    }
    return max(widths, key=widths.__getitem__, default=None)


def _fit(head: Rows) -> float:
    header = _header_row(head)
    return (
        0
        if header is None
        else 1 + sum(len(row) == len(head[header]) for row in head[header:]) * (len(head[header]) > 1)
    )


def _label(name: str, cells: pd.Series, separator: str, faults: Faults) -> list:
    """Numbers if the column has a unit or mostly holds numbers. Otherwise text, in one letter case for each."""
    unit = name.rpartition("_")[2] if "_" in name and name.rpartition("_")[2] in _UNITS else ""
    bare = cells.str.replace(rf"(?i)(?<=\d) *{unit}$", "", regex=True) if unit else cells
    given = [cell for cell in bare if cell.lower() not in MISSING]
    if unit or name in _SETTINGS or sum(map(is_number, given)) > len(given) / 2:
        values, wrong = numbers(bare, separator)
        wrong |= dict.fromkeys(cells.index[np.isinf(values)], "an infinite number")
        for row, fault in wrong.items():
            faults.add(row, f"{name} holds {fault}.")
        return values.tolist()
    spelling = {cell.casefold(): cell for cell, _ in reversed(Counter(cells).most_common())}
    return ["" if cell.lower() in MISSING - {"none"} else spelling[cell.casefold()] for cell in cells]
