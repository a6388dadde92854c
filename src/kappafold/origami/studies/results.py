"""What a study finds. Everything here goes into the JSON beside the report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kappafold.origami.labels import Label

Estimates = Mapping[str, np.ndarray]
"""For each readout, its estimate for each test run or window, with NaN where it gave none."""


class Skipped(Exception):
    """The campaign's labels do not allow a task. The message says what is missing."""


@dataclass(frozen=True)
class Score:
    """One figure for each readout.

    Attributes:
        unit: The label's unit, or "%".
        values: By readout: "linear", "default", "pose", "clamped" and, for recognition, "linear_clamped".
        laboratory: What the paper measured on its real sheet, in words, or "".
        unanswered: For a readout that lacked markers in some tests, how many. They are left out of its value.
    """

    name: str
    unit: str
    values: dict[str, float]
    laboratory: str = ""
    unanswered: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Task:
    """One experiment: what was trained and tested, its scores, and in `details` the numbers behind its plot."""

    title: str
    setup: str
    scores: list[Score]
    details: dict[str, Any]


def rmse(name: str, unit: str, estimates: Estimates, truth: Any, laboratory: str = "") -> Score:
    """The root mean square error of each readout."""
    errors = {method: values - truth for method, values in estimates.items()}
    values = {method: root_mean_square(error) for method, error in errors.items()}
    return Score(name, unit, values, laboratory, _unanswered(errors))


def share(name: str, misses: Estimates, limit: float, laboratory: str = "") -> Score:
    """The percentage of each readout's `misses` whose size is under `limit`."""
    values = {method: percent_under(miss, limit) for method, miss in misses.items()}
    return Score(name, "%", values, laboratory, _unanswered(misses))


def label_score(name: str, label: Label, estimates: Estimates, laboratory: str = "") -> Score:
    """For the test runs' `label`, each readout's RMSE or its percentage of right classes."""
    if not label.classes:
        return rmse(f"{name} RMSE", label.unit, estimates, label.values, laboratory)
    misses = {readout: values - label.values for readout, values in estimates.items()}
    return share(f"exact {name} of {len(label.classes)}", misses, 0.5, laboratory)


def label_details(label: Label, estimates: Estimates) -> dict[str, Any]:
    """What a plot of the estimates against the test runs' `label` needs."""
    classes = [label.word(code) for code in range(len(label.classes))]
    return {"unit": label.unit, "classes": classes, "truth": label.values, "estimates": estimates}


def curve_details(unit: str, role: str, by: Label, levels: Sequence[float], errors: Any) -> dict[str, Any]:
    """What a plot of each readout's RMSE against the `levels` of the label `by` needs."""
    axis = f"{role} ({by.unit})" if by.unit else role
    return {"unit": unit, "by": axis, "levels": list(map(by.word, levels)), "rmse": errors}


def root_mean_square(errors: np.ndarray) -> float:
    """Over the errors that are not NaN."""
    known = errors[~np.isnan(errors)]
    return float(np.sqrt(np.mean(known**2))) if known.size else np.nan


def percent_under(misses: np.ndarray, limit: float) -> float:
    """Over the misses that are not NaN."""
    known = misses[~np.isnan(misses)]
    return float(100 * np.mean(np.abs(known) < limit)) if known.size else np.nan


def joined(parts: Sequence[Estimates]) -> dict[str, np.ndarray]:
    """Several tests' estimates, end to end."""
    return {method: np.concatenate([part[method] for part in parts]) for method in parts[0]}


def _unanswered(errors: Estimates) -> dict[str, int]:
    return {method: count for method, error in errors.items() if (count := int(np.isnan(error).sum()))}
