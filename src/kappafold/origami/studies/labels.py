"""Which of a campaign's columns hold the payload's mass and position and the drive's frequency and amplitude."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from kappafold._core.errors import InputError

BOOKKEEPING = ("file", "start_s", "end_s", "fps", "log_offset_s")
"""Columns that say where and how a run is stored, not what it is."""

_NAMES = {
    "mass": "mass|weight|payload|load|m",
    "position": "position|pos|location|place|side",
    "frequency": "frequency|freq|f|hz",
    "amplitude": "amplitude|amp|ampl|level|stroke",
}
_OWNER = "(?:(?:payload|load|added|drive|driving|input|shaker|excitation|amplitude)_)?"
_UNITS = {"g": "g", "grams": "g", "kg": "kg", "mg": "mg", "hz": "Hz", "mm": "mm", "cm": "cm", "v": "V"}
_SIDES = {
    "left": 0,
    "l": 0,
    "centre": 1,
    "center": 1,
    "middle": 1,
    "mid": 1,
    "c": 1,
    "m": 1,
    "right": 2,
    "r": 2,
}


@dataclass(frozen=True, eq=False)
class Label:
    """A column as numbers.

    Attributes:
        values: (runs,) with NaN for an empty cell. For classes, each run's index into `classes`.
        classes: The classes' names, from left to right if they are positions. Empty for a quantity.
    """

    column: str
    unit: str
    values: np.ndarray
    classes: tuple[str, ...] = ()

    @classmethod
    def of(cls, column: str, cells: np.ndarray, *, is_class: bool = False) -> "Label":
        """Text becomes classes, whatever its letter case, and so do numbers if asked."""
        unit = _UNITS.get(column.lower().rpartition("_")[2], "")
        if cells.dtype.kind == "f":
            if not is_class:
                return cls(column, unit, cells)
            texts = ["" if np.isnan(cell) else f"{cell:g}" for cell in cells]
            classes = [f"{level:g}" for level in np.unique(cells[~np.isnan(cells)])]
        else:
            texts = [str(cell).strip().lower() for cell in cells]
            classes = sorted(set(texts) - {""})
            if along := _along(classes):
                classes = [name for _, name in sorted(zip(along, classes, strict=True))]
        codes = np.array([classes.index(text) if text else np.nan for text in texts], dtype=float)
        return cls(column, unit, codes, tuple(classes))

    @property
    def places(self) -> np.ndarray | None:
        """(runs,) how far to the right each run's class lies, or None if the names don't tell."""
        along = _along(self.classes)
        return (
            None
            if along is None
            else np.append(along, np.nan)[np.nan_to_num(self.values, nan=-1).astype(int)]
        )

    def levels(self, runs: np.ndarray | slice = slice(None)) -> np.ndarray:
        """The distinct values among `runs`, rising."""
        values = self.values[runs]
        return np.unique(values[~np.isnan(values)])

    def among(self, levels: float | Sequence[float] | np.ndarray) -> np.ndarray:
        """(runs,) whether each run has one of `levels`."""
        return np.isin(self.values, levels)

    def name(self, level: float) -> str:
        """One value in words, without the unit."""
        return self.classes[int(level)] if self.classes else f"{level:g}"

    def text(self, *levels: float) -> str:
        """Values in words: "3, 8 and 13 g"."""
        *others, last = map(self.name, levels)
        return f"{', '.join(others)}{' and ' if others else ''}{last} {self.unit}".strip()

    def subset(self, runs: np.ndarray) -> "Label":
        """The same label for some of the runs."""
        return replace(self, values=self.values[runs])


def find_columns(labels: Mapping[str, np.ndarray], named: Mapping[str, str]) -> dict[str, str]:
    """The column for each of mass, position, frequency and amplitude that has one. `named` overrides."""
    for role, column in named.items():
        if role not in _NAMES or column not in labels:
            raise InputError(
                f"{role}={column} must pair one of {', '.join(_NAMES)} with one of the columns "
                f"{', '.join(labels)}."
            )
    found = dict(named)
    for role in (role for role in _NAMES if role not in named):
        matches = [name for name in _matches(role, labels) if name not in named.values()]
        if len(matches) > 1:
            raise InputError(
                f"Each of the columns {', '.join(matches)} could be the {role}. "
                f"Name one, as in --column {role}={matches[0]} (columns={{{role!r}: {matches[0]!r}}})."
            )
        found.update((role, name) for name in matches)
    return {role: found[role] for role in _NAMES if role in found}


def labels_to_learn(labels: Mapping[str, np.ndarray], asked: Sequence[str]) -> dict[str, np.ndarray]:
    """The `asked` columns or, if there are none, those for mass, position, frequency and amplitude that vary."""
    others = ", ".join(name for name in labels if name not in BOOKKEEPING) or "none"
    if unknown := [name for name in asked if name not in labels]:
        raise InputError(f"There is no label {', '.join(unknown)}. The labels are {others}.")
    usual = (name for role in _NAMES for name in _matches(role, labels))
    names = asked or [name for name in usual if len(Label.of(name, labels[name]).levels()) > 1]
    if not names:
        raise InputError(f"No mass, position, frequency or amplitude varies. Choose --labels from: {others}.")
    return {name: _one_spelling(labels[name]) for name in names}


def _one_spelling(cells: np.ndarray) -> np.ndarray:
    """Texts that differ only in letter case are one class, spelled as it first occurs."""
    if cells.dtype.kind == "f":
        return cells
    _, firsts, which = np.unique(np.strings.lower(cells), return_index=True, return_inverse=True)
    return cells[firsts[which]]


def _matches(role: str, labels: Mapping[str, np.ndarray]) -> list[str]:
    pattern = f"{_OWNER}(?:{_NAMES[role]})(?:_(?:in_)?(?:{'|'.join(_UNITS)}))?"
    matches = [name for name in labels if re.fullmatch(pattern, name.lower())]
    # A column such as "payload" may hold the object's name beside the one that holds its mass.
    numeric = [name for name in matches if labels[name].dtype.kind == "f" and role != "position"]
    return numeric or matches


def _along(names: Sequence[str]) -> list[float] | None:
    """A coordinate for each name, if all are words for sides, or letters, or numbers after one prefix."""
    if set(names) <= set(_SIDES):
        return [_SIDES[name] for name in names]
    if all(re.fullmatch("[a-z]", name) for name in names):
        return [ord(name) for name in names]
    parts = [part for name in names if (part := re.fullmatch(r"(\D*?)(-?\d+(?:\.\d+)?)", name))]
    if len(parts) == len(names) and len({part[1] for part in parts}) == 1:
        # After a prefix, as in "p-2", the hyphen is no sign.
        return [abs(float(part[2])) if part[1] else float(part[2]) for part in parts]
    return None
