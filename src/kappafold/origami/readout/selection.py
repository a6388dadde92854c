"""Which features a label is regressed on: by cross-validation, or with few runs by what plainly changes."""

import statistics
from typing import NamedTuple

import numpy as np

from kappafold.origami.readout.discriminant import fit_discriminant
from kappafold.origami.readout.features import Features
from kappafold.origami.readout.ridge import Fitted, fit_ridge

FEWEST_HELD_OUT = 4
"""Fewer held-out runs say too little, both to choose by and to give an uncertainty."""

_GROUPS = ("pose", "swing", "ripple", "frequency")
# No model is exact: columns are trusted to this share of their group's spread even where there is no noise.
_TRUST = 0.001
# A class with a shape of its own borrows this share of the others', in case its few runs missed a direction.
_POOLED = 0.001


class Design(NamedTuple):
    """A weight for each group of columns, and whether a fit may bend, or each class have its own shape."""

    pose: float = 0
    swing: float = 0
    ripple: float = 0
    frequency: float = 0
    curved: bool = False


# Motion gets less weight beside the pose, because it rises and falls through resonances as a load grows.
_DESIGNS = (
    Design(frequency=1),
    Design(pose=1),
    Design(swing=1),
    Design(pose=1, curved=True),
    Design(pose=1, swing=0.1, curved=True),
    Design(swing=1, ripple=1, frequency=0.3, curved=True),
)


def columns(features: np.ndarray) -> np.ndarray:
    """(..., columns) from (..., markers, kinds): all poses, swings and ripples, and the shared frequency."""
    parts = Features.of(features)
    flat = (part.reshape(*features.shape[:-2], -1) for part in (parts.pose, parts.swing, parts.ripple))
    return np.concatenate([*flat, parts.shared_frequency_hz[..., None]], axis=-1)


def choose(
    inputs: np.ndarray,
    scatter: np.ndarray,
    outputs: np.ndarray,
    folds: list[np.ndarray],
    axes: int,
    *,
    pose_only: bool,
    quick: bool,
) -> Fitted:
    """The best regression or classifier of `outputs` on `inputs` (runs, columns).

    Args:
        scatter: (runs, columns) the variance of each column between a run's windows.
        folds: Masks of the runs to hold out in turn.
        quick: Try only the features that plainly change with the label.
    """
    size = inputs.shape[1] // 3
    group = np.repeat(np.arange(len(_GROUPS)), [size, size, size, 1])
    noise = _noise(inputs, scatter, group)
    is_class = outputs.shape[1] > 1
    held = sum(fold.sum() for fold in folds)

    def fitted(design: Design, *, tune: bool = True) -> Fitted:
        scale = np.array(design[: len(_GROUPS)])[group] / noise
        if is_class:
            return fit_discriminant(inputs, outputs, scale, folds, pooled=_POOLED if design.curved else 1.0)
        return fit_ridge(inputs, outputs[:, 0], scale, folds, curved=design.curved, tune=tune)

    def error(fit: Fitted) -> float:
        return held_out_error(fit.loss, is_class=is_class)

    plain = Design(pose=1) if pose_only else _evident(inputs, outputs, noise, axes)
    # Classes with three runs or more can show a shape of their own.
    fallback = fitted(plain._replace(curved=is_class and outputs.sum(axis=0).min() > 2), tune=False)
    if held < FEWEST_HELD_OUT or error(fallback) == 0:
        return fallback
    designs = (plain, plain._replace(curved=True)) if pose_only or quick else _DESIGNS
    best = min(map(fitted, designs), key=error)
    # The best of many wins by luck on few runs, so it has to win by more than chance would give it.
    return best if error(best) * np.exp(1 / np.sqrt(held)) < error(fallback) else fallback


def held_out_error(loss: np.ndarray, *, is_class: bool = False) -> float:
    """The RMSE, or the share of wrong classes, over the runs that were held out. NaN if they are too few."""
    held = loss[~np.isnan(loss)]
    return float(held.mean() ** (1 if is_class else 0.5)) if len(held) >= FEWEST_HELD_OUT else np.nan


def _noise(inputs: np.ndarray, scatter: np.ndarray, group: np.ndarray) -> np.ndarray:
    """(columns,) the noise floor. A few windows gauge a column's own scatter poorly, so its group's counts too."""
    own, spread = scatter.mean(axis=0), inputs.var(axis=0)
    shared = [
        statistics.median(own[group == n].tolist()) + _TRUST**2 * spread[group == n].sum()
        for n in range(len(_GROUPS))
    ]
    return np.sqrt(own / 2 + np.array(shared)[group] / 2 + 1e-18)


def _evident(inputs: np.ndarray, outputs: np.ndarray, noise: np.ndarray, axes: int) -> Design:
    """The features that follow the label most simply.

    A drive's frequency shows as itself. Its amplitude scales every marker's swing, also on the shaker, and
    hardly moves the pose. A load moves the pose nearly in proportion, and changes swings in no simple way.
    """
    centred = outputs - outputs.mean(axis=0)

    def explained(values: np.ndarray) -> np.ndarray:
        """Each column's standard deviation, as far as the label accounts for it."""
        return (centred @ np.linalg.lstsq(centred, values - values.mean(axis=0))[0]).std(axis=0)

    change, frequency = explained(inputs), inputs[:, -1]
    if change[-1] > max(0.97 * frequency.std(), 0.02 * frequency.mean(), 3 * noise[-1]):
        return Design(frequency=1)
    pose, swing, _ = np.split(np.arange(inputs.shape[1] - 1), 3)
    sizes = np.linalg.norm(inputs[:, swing].reshape(len(inputs), -1, axes), axis=2)
    # Markers that stand still, such as references, have no swing to scale.
    moving = sizes.mean(axis=0) > 0.1 * sizes.mean()
    gains = explained(np.log(sizes[:, moving] + 1e-12))
    all_scale = moving.any() and gains.min() > 0.4 * np.median(gains)
    pose_is_noise = np.linalg.norm(change[pose] / noise[pose]) < np.sqrt(len(pose) / len(inputs))
    swing_leads = np.linalg.norm(change[swing]) > 3 * np.linalg.norm(change[pose])
    return Design(swing=1) if swing_leads and (all_scale or pose_is_noise) else Design(pose=1)
