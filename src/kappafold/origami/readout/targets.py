"""What a readout is taught to give: a number or a class for each run."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from kappafold._core.errors import InputError


@dataclass(frozen=True)
class Target:
    """A label that a readout estimates.

    Attributes:
        name: The label's name, with its unit: "mass_g".
        levels: The distinct values that it was trained on, sorted.
        is_class: Whether an estimate is one of `levels` rather than any number.
    """

    name: str
    levels: tuple[Any, ...]
    is_class: bool

    @classmethod
    def of(cls, name: str, labels: np.ndarray, *, is_class: bool = False) -> "Target":
        """The target that `labels` teach. Text and booleans are classes, and so are numbers if asked."""
        given = {_plain(label) for label in labels if not is_blank(label)}
        texts = [label for label in given if isinstance(label, str)]
        if odd := [label for label in given if not isinstance(label, str) and not _is_finite(label)]:
            raise InputError(f"{name} holds {odd[0]!r}. A label must be a finite number or text.")
        if 0 < len(texts) < len(given):
            raise InputError(f"{name} mixes numbers with text such as {min(texts)!r}. Use one or the other.")
        if len(given) < 2:
            found = f"only the value {given.pop()!r}" if given else "no value"
            raise InputError(f"{name} has {found}, and a readout needs runs with at least two values.")
        return cls(name, tuple(sorted(given)), is_class or isinstance(min(given), str | bool))

    def encode(self, labels: np.ndarray) -> np.ndarray:
        """(runs, outputs) what to regress on: the number, or 1 for a run's class and 0 for the others."""
        if self.is_class:
            return np.array([[label == level for level in self.levels] for label in labels], dtype=float)
        return np.array(labels, dtype=float)[:, None]

    def decode(self, outputs: np.ndarray) -> np.ndarray:
        """(runs,) the numbers, or the classes with the largest output. NaN outputs give NaN or None."""
        if not self.is_class:
            return outputs[:, 0]
        choices = np.array([*self.levels, None], dtype=object)
        return choices[np.where(np.isnan(outputs).any(axis=1), -1, outputs.argmax(axis=1))]


def is_blank(label: Any) -> bool:
    """Whether a run was left without this label."""
    return label is None or (not label.strip() if isinstance(label, str) else bool(np.all(label != label)))


def _plain(label: Any) -> Any:
    """A label as Python's own type, which hashes and goes into JSON."""
    if isinstance(label, np.generic):
        return label.item()
    return label if np.isscalar(label) else (repr(label),)


def _is_finite(label: Any) -> bool:
    return isinstance(label, Real) and bool(np.isfinite(float(label)))
