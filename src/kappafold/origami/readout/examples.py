"""The inputs of training runs, their noise, and one model fitted to them."""

import statistics
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kappafold.origami.readout.discriminant import fit_discriminant
from kappafold.origami.readout.features import Inputs
from kappafold.origami.readout.folds import Fitted, Split, mean_loss
from kappafold.origami.readout.gaps import seen_mean
from kappafold.origami.readout.ridge import fit_ridge

# No model is exact, so even without noise a column is known only to this share of its feature's spread.
_MODEL_ERROR = 0.001
# A class's log-likelihood has to lead the others' by this much at least.
_LEAST_LEAD = 1.0
_AMPLITUDE_IN_BLEND = 0.25

Weights = Mapping[str, float]
"""The features that a model uses, each with its weight."""


@dataclass(frozen=True, eq=False)
class Examples:
    """The training runs' inputs.

    Attributes:
        inputs: (runs, columns) those of each whole run.
        windows: (runs, windows, columns) those of its windows, with NaN where nothing was seen.
        axes: The channels of one sensor.
        errors: (runs, columns) the standard errors of the features that only a whole run has, and no window.
    """

    inputs: Inputs
    windows: Inputs
    axes: int
    errors: Inputs = field(default_factory=dict)
    _noises: Inputs = field(default_factory=dict, init=False)

    def __getitem__(self, runs: Any) -> "Examples":
        parts = self.inputs, self.windows, self.errors
        inputs, windows, errors = ({name: each[name][runs] for name in each} for each in parts)
        return Examples(inputs, windows, self.axes, errors)

    def noise(self, name: str) -> np.ndarray:
        """(columns,) a feature's scatter between a run's windows.

        A few windows gauge one column's scatter poorly, so the median of all its columns counts too.
        """
        if name in self.errors:
            least = _MODEL_ERROR * self.inputs[name].std(axis=0)
            return (
                np.hypot(np.median(self.errors[name], axis=0), least)
                + 1e-9 * abs(self.inputs[name]).max()
                + 1e-100
            )
        if name not in self._noises:
            values = self.inputs[name]
            own = np.nan_to_num(seen_mean((self.windows[name] - values[:, None]) ** 2, axis=1)).mean(axis=0)
            shared = statistics.median(own.tolist()) + _MODEL_ERROR**2 * values.var(axis=0).sum()
            self._noises[name] = np.sqrt((own + shared) / 2 + 1e-18)
        return self._noises[name]

    def fit(
        self, outputs: np.ndarray, weights: Weights, nonlinear: bool, splits: list[Split], tune: bool = False
    ) -> Fitted:
        """A ridge regression or a discriminant for `outputs` (runs, outputs)."""
        scales = {name: weight / self.noise(name) for name, weight in weights.items()}
        if outputs.shape[1] > 1:
            return fit_discriminant(self.inputs, outputs, scales, splits, quadratic=nonlinear)
        return fit_ridge(self.inputs, outputs[:, 0], scales, splits, kernel=nonlinear, tune=tune)

    def fit_blend(self, values: np.ndarray, splits: list[Split]) -> Fitted:
        """A regression on pose and amplitude that is smooth enough to hold between the trained conditions."""
        scale = np.full(self.inputs["pose"].shape[1], 1 / np.median(self.noise("pose")))
        scales = {"pose": scale, "amplitude": _AMPLITUDE_IN_BLEND * scale}
        return fit_ridge(self.inputs, values, scales, splits, kernel=True, tune=False, smooth=True)

    def error_on_other_windows(self, outputs: np.ndarray, weights: Weights, nonlinear: bool) -> float:
        """The error of a model that learns from some windows of each run, on windows that overlap none of those.

        It shows whether the runs differ by more than their noise, and not how well a new run is estimated.
        """
        halves = [{name: self._part(name, half) for name in weights} for half in (0, 1)]
        learned = Examples(halves[0], self.windows, self.axes)
        learned._noises.update({name: self.noise(name) for name in weights})
        model = learned.fit(outputs, weights, nonlinear, []).model
        if outputs.shape[1] == 1:
            return mean_loss((model.predict(halves[1]) - outputs) ** 2)
        # Of two classes, noise names the right one half of the time, but it seldom keeps half of its lead.
        scores, own = [model.predict(half) for half in halves], outputs > 0
        taught, kept = (each[own] - np.where(own, -np.inf, each).max(axis=1) for each in scores)
        return float(np.mean(kept < np.maximum(taught / 2, _LEAST_LEAD)))

    def _part(self, name: str, half: int) -> np.ndarray:
        """(runs, columns) a feature in every fourth window. One that has no windows is moved by its error instead."""
        values = self.inputs[name]
        if name in self.errors:
            return values + half * self.noise(name) * (-1) ** np.argsort(np.argsort(values, axis=0), axis=0)
        windows = self.windows[name]
        mean = seen_mean(windows[:, min(2 * half, windows.shape[1] - 1) :: 4], axis=1)
        return np.where(np.isnan(mean), values, mean)
