"""Model selection: which features a label is regressed on, and whether linearly."""

import statistics
from collections.abc import Callable, Mapping
from functools import cache

import numpy as np

from kappafold.origami.readout.discriminant import fit_discriminant
from kappafold.origami.readout.features import Inputs
from kappafold.origami.readout.folds import FEWEST_HELD_OUT, Fitted, held_out_error
from kappafold.origami.readout.ridge import fit_ridge

# No model is exact, so even without noise a column is known only to this share of its feature's spread.
_MODEL_ERROR = 0.001

Weights = Mapping[str, float]
"""The features that a model uses, each with its weight."""

_POSE, _AMPLITUDE, _FREQUENCY = {"pose": 1.0}, {"amplitude": 1.0}, {"frequency_hz": 1.0}
# Each is tried as (weights, nonlinear). Beside the pose the amplitude weighs less, because it rises and falls
# through resonances as a load grows.
_CANDIDATES: list[tuple[Weights, bool]] = [
    (_FREQUENCY, False),
    (_POSE, False),
    (_AMPLITUDE, False),
    (_POSE, True),
    ({"pose": 1, "amplitude": 0.1}, True),
    ({"amplitude": 1, "residual_rms": 1, "frequency_hz": 0.3}, True),
]


def choose(
    inputs: Inputs,
    scatter: Inputs,
    outputs: np.ndarray,
    folds: list[np.ndarray],
    axes: int,
    *,
    pose_only: bool,
    quick: bool,
) -> Fitted:
    """The best regression or classifier of `outputs` (runs, outputs), by cross-validation.

    With few runs it is a linear one, on the feature that follows the label most simply.

    Args:
        scatter: The variance of each of the `inputs` between a run's windows.
        axes: The channels of one sensor.
        quick: Try only that simplest feature.
    """
    noise = cache(lambda name: _noise(inputs[name], scatter[name]))
    is_class = outputs.shape[1] > 1
    held = sum(fold.sum() for fold in folds)

    def fitted(weights: Weights, nonlinear: bool, tune: bool = True) -> Fitted:
        scales = {name: weight / noise(name) for name, weight in weights.items()}
        if is_class:
            return fit_discriminant(inputs, outputs, scales, folds, quadratic=nonlinear)
        return fit_ridge(inputs, outputs[:, 0], scales, folds, kernel=nonlinear, tune=tune)

    def error(fit: Fitted) -> float:
        return held_out_error(fit.loss, is_class=is_class)

    simplest = _POSE if pose_only else _simplest_feature(inputs, outputs, noise, axes)
    # A class needs three runs to show a covariance of its own.
    fallback = fitted(simplest, is_class and outputs.sum(axis=0).min() > 2, tune=False)
    if held < FEWEST_HELD_OUT or error(fallback) == 0:
        return fallback
    candidates = [(simplest, False), (simplest, True)] if pose_only or quick else _CANDIDATES
    best = min((fitted(*candidate) for candidate in candidates), key=error)
    # The best of many wins by luck on few runs, so it has to win by more than chance would give it.
    return best if error(best) * np.exp(1 / np.sqrt(held)) < error(fallback) else fallback


def _noise(values: np.ndarray, scatter: np.ndarray) -> np.ndarray:
    """(columns,) one feature's noise. A few windows gauge a column's scatter poorly, so the median counts too."""
    own = scatter.mean(axis=0)
    shared = statistics.median(own.tolist()) + _MODEL_ERROR**2 * values.var(axis=0).sum()
    return np.sqrt((own + shared) / 2 + 1e-18)


def _simplest_feature(
    inputs: Inputs, outputs: np.ndarray, noise: Callable[[str], np.ndarray], axes: int
) -> Weights:
    """The feature that follows the label most simply.

    A drive's frequency shows as itself. Its stroke scales every sensor's amplitude, also on the shaker, and hardly
    moves the pose. A load moves the pose nearly in proportion, and changes amplitudes in no simple way.
    """
    centred = outputs - outputs.mean(axis=0)
    regress = np.linalg.pinv(centred, rcond=1e-10)

    def explained(values: np.ndarray) -> np.ndarray:
        """Each column's standard deviation, as far as the label accounts for it."""
        return (centred @ (regress @ (values - values.mean(axis=0)))).std(axis=0)

    frequency = inputs["frequency_hz"]
    if explained(frequency) > max(
        0.97 * frequency.std(), 0.02 * frequency.mean(), 3 * noise("frequency_hz")[0]
    ):
        return _FREQUENCY
    pose, amplitude = explained(inputs["pose"]), explained(inputs["amplitude"])
    sizes = np.linalg.norm(inputs["amplitude"].reshape(len(outputs), -1, axes), axis=2)
    # Sensors that stand still, such as reference markers, have no amplitude to scale.
    moving = sizes.mean(axis=0) > 0.1 * sizes.mean()
    gains = explained(np.log(sizes[:, moving] + 1e-12))
    all_scale = moving.any() and gains.min() > 0.4 * np.median(gains)
    pose_is_noise = np.linalg.norm(pose / noise("pose")) < np.sqrt(len(pose) / len(outputs))
    amplitude_leads = np.linalg.norm(amplitude) > 3 * np.linalg.norm(pose)
    return _AMPLITUDE if amplitude_leads and (all_scale or pose_is_noise) else _POSE
