"""Labels: what is known of each run, as a number or a class, and which column holds what."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from kappafold._core.errors import InputError
from kappafold.origami.signals import frozen

BOOKKEEPING = ("file", "start_s", "end_s", "fps", "log_offset_s")
"""Columns that say where and how a run is stored, not what it is."""

ROLES = {
    "mass": "mass|weight|payload|load|m",
    "position": "position|pos|location|place|side",
    "frequency": "frequency|freq|f|hz",
    "amplitude": "amplitude|amp|ampl|level|stroke",
}
"""The labels that the paper's tasks use, and the names that a column for each may have."""

_PREFIX = "(?:(?:payload|load|added|drive|driving|input|shaker|excitation|amplitude)_)?"
_UNITS = {"g": "g", "grams": "g", "kg": "kg", "mg": "mg", "hz": "Hz", "mm": "mm", "cm": "cm", "v": "V"}
_SIDE_WORDS = ("left l", "centre center middle mid c m", "right r")
_SIDES = {word: side for side, words in enumerate(_SIDE_WORDS) for word in words.split()}


@dataclass(frozen=True)
class Target:
    """A label that a readout estimates.

    Attributes:
        name: The label's name, with its unit: "mass_g".
        levels: The distinct values that it was trained on, in order.
        is_class: Whether an estimate is one of `levels` rather than any number.
        is_series: Whether it has a value for each frame. Its `levels` are then the lowest and the highest.
    """

    name: str
    levels: tuple[Any, ...]
    is_class: bool
    is_series: bool = False

    @classmethod
    def of_series(cls, name: str, series: Sequence[np.ndarray]) -> "Target":
        """That of a label with a value for each frame of each run. Raises unless it varies."""
        values = np.concatenate(series)
        if not (known := values[~np.isnan(values)]).size or not np.ptp(known):
            raise InputError(f"{name} never changes, and a readout needs a series with at least two values.")
        return cls(name, (float(known.min()), float(known.max())), is_class=False, is_series=True)

    def decode(self, outputs: np.ndarray) -> np.ndarray:
        """(runs,) the numbers, or the classes with the largest output. NaN outputs give NaN or None."""
        if not self.is_class:
            return outputs[:, 0]
        choices = np.array([*self.levels, None], dtype=object)
        return choices[np.where(np.isnan(outputs).any(axis=1), -1, outputs.argmax(axis=1))]


@dataclass(frozen=True, eq=False)
class Label:
    """A label's value for each run.

    Attributes:
        values: (runs,) the number, or the index into `classes`, or NaN for a run without this label.
        classes: The classes, from left to right if their names tell. Empty for a number.
    """

    name: str
    values: np.ndarray
    classes: tuple[Any, ...] = ()

    @classmethod
    def of(cls, name: str, values: Any, runs: int, *, is_class: bool = False) -> "Label":
        """Text and booleans are classes, and so are numbers if asked. Letter case makes no new class."""
        cells = _cells(name, values, runs)
        given = [cell for cell in cells if cell is not None]
        texts = [cell for cell in given if isinstance(cell, str)]
        if odd := [
            c for c in given if not (isinstance(c, str) or (isinstance(c, Real) and np.isfinite(float(c))))
        ]:
            raise InputError(f"{name} holds {odd[0]!r}. A label must be a finite number or text.")
        if 0 < len(texts) < len(given):
            raise InputError(f"{name} mixes numbers with text such as {min(texts)!r}. Use one or the other.")
        if not (is_class or texts or any(isinstance(cell, bool) for cell in given)):
            return cls(name, np.array(cells, dtype=float))
        keys = [cell.strip().casefold() if isinstance(cell, str) else cell for cell in cells]
        order = sorted({key for key in keys if key is not None})
        if along := _from_left(order):
            order = [key for _, key in sorted(zip(along, order, strict=True))]
        codes = {key: code for code, key in enumerate(order)}
        first_spelling = dict(zip(reversed(keys), reversed(cells), strict=True))
        classes = tuple(first_spelling[key] for key in order)
        return cls(name, np.array([codes.get(key) for key in keys], dtype=float), classes)

    @property
    def unit(self) -> str:
        """The unit that its name ends in, such as "Hz", or ""."""
        return _UNITS.get(self.name.lower().rpartition("_")[2], "")

    @property
    def is_frequency(self) -> bool:
        """Whether it is a number that its name declares to be a frequency in Hz."""
        return not self.classes and (
            self.unit == "Hz" or bool(_matches("frequency", {self.name: self.values}))
        )

    @property
    def known(self) -> np.ndarray:
        """(runs,) whether each run has this label."""
        return ~np.isnan(self.values)

    @property
    def outputs(self) -> np.ndarray:
        """(runs, outputs) what a readout is fitted to: the number, or 1 for a run's class and 0 for the others."""
        return (self.values[:, None] == self.levels()).astype(float) if self.classes else self.values[:, None]

    @property
    def target(self) -> Target:
        """What a readout needs to turn its outputs into values. Raises unless the label varies."""
        levels = [self.classes[int(level)] if self.classes else level for level in self.levels().tolist()]
        if len(levels) < 2:
            found = f"only the value {self.text(*self.levels())}" if levels else "no value"
            raise InputError(f"{self.name} has {found}, and a readout needs runs with at least two values.")
        return Target(self.name, tuple(levels), bool(self.classes))

    @property
    def places(self) -> np.ndarray | None:
        """(runs,) how far to the right each run's class lies, or None if the classes' names don't tell."""
        if (along := _from_left(self.classes)) is None:
            return None
        return np.append(along, np.nan)[np.nan_to_num(self.values, nan=-1).astype(int)]

    def __getitem__(self, runs: np.ndarray | slice) -> "Label":
        return replace(self, values=self.values[runs])

    def levels(self, runs: np.ndarray | slice = slice(None)) -> np.ndarray:
        """The distinct values among `runs`, rising."""
        values = self.values[runs]
        return np.unique(values[~np.isnan(values)])

    def among(self, levels: float | Sequence[float] | np.ndarray) -> np.ndarray:
        """(runs,) whether each run has one of `levels`."""
        return np.isin(self.values, levels)

    def word(self, level: float) -> str:
        """One value in words, without the unit."""
        value = self.classes[int(level)] if self.classes else level
        return f"{value:g}" if isinstance(value, float) else str(value)

    def text(self, *levels: float) -> str:
        """Values in words: "3, 8 and 13 g"."""
        *others, last = map(self.word, levels)
        return f"{', '.join(others)}{' and ' if others else ''}{last} {self.unit}".strip()


def is_series(values: Any) -> bool:
    """Whether a label gives each run a series in time, rather than one value."""
    cells = values if isinstance(values, Iterable) and not isinstance(values, str) else ()
    return any(np.size(cell) > 1 for cell in cells if hasattr(cell, "__len__") and not isinstance(cell, str))


def as_series(name: str, values: Any, frames: Sequence[int]) -> list[np.ndarray]:
    """For runs of so many `frames`, a number (frames,) for each, with NaN where it is not known."""
    if len(values) != len(frames):
        raise InputError(
            f"The label {name} has {len(values)} series, and needs one for each of {len(frames)} runs."
        )
    series = [
        np.full(n, np.nan) if cell is None else frozen(cell, name)
        for cell, n in zip(values, frames, strict=True)
    ]
    for number, (each, count) in enumerate(zip(series, frames, strict=True), 1):
        if each.shape not in ((count,), (count, 1)) or np.isinf(each).any():
            raise InputError(
                f"The label {name} has shape {each.shape} for run {number}, and needs a finite number or NaN for "
                f"each of its {count} frames. Give several series a name each."
            )
    return [each.ravel() for each in series]


def as_column(name: str, values: Any, runs: int) -> np.ndarray:
    """(runs,) a read-only column of a table: float64 with NaN for "not given", or text with ""."""
    cells = _cells(name, values, runs)
    if any(isinstance(cell, str) for cell in np.asarray(values, dtype=object)):
        column = np.array(["" if cell is None else str(cell) for cell in cells])
    else:
        column = np.array(cells, dtype=np.float64)
    column.flags.writeable = False
    return column


def require_labels(names: Sequence[str], labels: Mapping[str, Any]) -> None:
    """Raise unless each of `names` is one of `labels`."""
    if unknown := [name for name in names if name not in labels]:
        raise InputError(f"There is no label {', '.join(unknown)}. The labels are {', '.join(labels)}.")


def find_columns(labels: Mapping[str, np.ndarray], named: Mapping[str, str]) -> dict[str, str]:
    """The column for each of the `ROLES` that has one. `named` gives some roles their column."""
    for role, column in named.items():
        if role not in ROLES or column not in labels:
            raise InputError(
                f"{role}={column} must pair one of {', '.join(ROLES)} with one of the columns "
                f"{', '.join(labels)}."
            )
    found = {}
    for role in ROLES:
        matches = [name for name in _matches(role, labels) if name not in named.values()]
        if role not in named and len(matches) > 1:
            raise InputError(
                f"Each of the columns {', '.join(matches)} could be the {role}. "
                f"Name one, as in --column {role}={matches[0]} (columns={{{role!r}: {matches[0]!r}}})."
            )
        if role in named or matches:
            found[role] = named.get(role) or matches[0]
    return found


def labels_to_learn(labels: Mapping[str, np.ndarray], asked: Sequence[str]) -> dict[str, np.ndarray]:
    """The `asked` columns or, if there are none, those of the `ROLES` that vary."""
    require_labels(asked, labels)
    usual = (
        Label.of(name, labels[name], len(labels[name])) for role in ROLES for name in _matches(role, labels)
    )
    if not (names := asked or [label.name for label in usual if len(label.levels()) > 1]):
        others = ", ".join(name for name in labels if name not in BOOKKEEPING) or "none"
        raise InputError(f"No mass, position, frequency or amplitude varies. Choose --labels from: {others}.")
    return {name: labels[name] for name in names}


def _cells(name: str, values: Any, runs: int) -> list[Any]:
    """A value of Python's own types for each run, with None for NaN and for empty text."""
    cells = np.asarray(values, dtype=object)
    if cells.shape != (runs,):
        raise InputError(
            f"The label {name} has shape {cells.shape}, and needs one value for each of {runs} runs."
        )
    plain = (cell.item() if isinstance(cell, np.generic) else cell for cell in cells)
    return [
        None if (not c.strip() if isinstance(c, str) else isinstance(c, float) and c != c) else c
        for c in plain
    ]


def _matches(role: str, labels: Mapping[str, np.ndarray]) -> list[str]:
    pattern = f"{_PREFIX}(?:{ROLES[role]})(?:_(?:in_)?(?:{'|'.join(_UNITS)}))?"
    matches = [name for name in labels if re.fullmatch(pattern, name.lower())]
    # A column such as "payload" may hold the object's name beside the one that holds its mass.
    numeric = [name for name in matches if labels[name].dtype.kind == "f" and role != "position"]
    return numeric or matches


def _from_left(classes: Sequence[Any]) -> list[float] | None:
    """A coordinate for each class, if all are words for sides, or letters, or numbers after one prefix."""
    names = [str(name).strip().lower() for name in classes]
    if set(names) <= set(_SIDES):
        return [_SIDES[name] for name in names]
    if all(re.fullmatch("[a-z]", name) for name in names):
        return [ord(name) for name in names]
    parts = [part for name in names if (part := re.fullmatch(r"(\D*?)(-?\d+(?:\.\d+)?)", name))]
    if len(parts) == len(names) and len({part[1] for part in parts}) == 1:
        # After a prefix, as in "p-2", the hyphen is no sign.
        return [abs(float(part[2])) if part[1] else float(part[2]) for part in parts]
    return None
