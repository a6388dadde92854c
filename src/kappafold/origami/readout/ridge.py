"""Ridge regression on scaled features, straight or through a smooth kernel, with folds of whole runs."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

_FOLDS = 5
_LANDMARKS = 128
# The kernel's length, in units of the features' spread. It is long, so that the fit bends and cannot step.
_LENGTH = 4.0
# Axes whose spread is over this many noise floors are shrunk to the square root of it.
_KNEE = 10.0
_PENALTIES = 10.0 ** np.arange(-9, 0.1, 0.5)


@dataclass(frozen=True, eq=False)
class Ridge:
    """y = intercept + basis(z) weights, with z = (x - centre) projection.

    The basis is z itself, or if there are `landmarks`, a Matern kernel between z and each of them.
    """

    centre: np.ndarray
    projection: np.ndarray
    landmarks: np.ndarray
    weights: np.ndarray
    intercept: float

    def predict(self, inputs: np.ndarray) -> np.ndarray:
        """(runs, 1) for `inputs` (runs, columns)."""
        z = (inputs - self.centre) @ self.projection
        return (
            self.intercept
            + (_matern(z, self.landmarks) if len(self.landmarks) else z) @ self.weights[:, None]
        )


class Fitted(NamedTuple):
    """A regression or a classifier, and how it did on each run while that was held out.

    Attributes:
        loss: (runs,) the squared error, or 1 for a wrong class, or NaN for a run that was never held out.
        guessed: (runs,) for a classifier, the class that it took each run for.
    """

    model: Any
    loss: np.ndarray
    guessed: Any = None


def fit_ridge(
    inputs: np.ndarray,
    values: np.ndarray,
    scale: np.ndarray,
    folds: list[np.ndarray],
    *,
    curved: bool = False,
    tune: bool = False,
) -> Fitted:
    """Minimise mean |y - f(x)|^2 + penalty |weights|^2.

    Args:
        scale: (columns,) one over each column's noise, or 0 to leave the column out.
        folds: Masks of the runs to hold out in turn.
        tune: Take the penalty that is best on the folds. Otherwise it is the noise floor: the one for which
            the penalty term is the variance that the columns' noise gives an estimate.
    """
    centre, projection, sizes = principal_axes(inputs, scale)
    # Loads differ most in how far the sheet sags. Evening that out lets the kernel see how else they differ.
    gains = (sizes**2 + _KNEE**2) ** -0.25 if curved else np.ones(len(sizes))
    spread = np.sqrt(((sizes * gains) ** 2).sum() + gains.max() ** 2)
    projection = projection * gains / spread
    z = (inputs - centre) @ projection
    landmarks = z[np.random.default_rng(0).permutation(len(z))[: _LANDMARKS if curved else 0]]
    basis, unmix = z, np.eye(len(sizes))
    if curved:
        powers, vectors = np.linalg.eigh(_matern(landmarks, landmarks))
        unmix = vectors[:, powers > 1e-11] / np.sqrt(powers[powers > 1e-11])
        basis = _matern(z, landmarks) @ unmix

    floor = (gains[0] / spread) ** 2
    penalties = np.append(_PENALTIES[floor / 100 < _PENALTIES], floor) if tune else np.array([floor])
    loss = np.full((len(values), len(penalties)), np.nan)
    for fold in folds:
        weights, intercepts = _solve(basis[~fold], values[~fold], penalties)
        loss[fold] = (intercepts + basis[fold] @ weights - values[fold, None]) ** 2
    weights, intercepts = _solve(basis, values, penalties)
    # The middle value alone would be hit by a constant, so missing the runs that stay in counts as well.
    stayed = np.isnan(loss[:, 0])
    loss += ((intercepts + basis[stayed] @ weights - values[stayed, None]) ** 2).mean(axis=0)
    best = np.nansum(loss, axis=0).argmin()
    return Fitted(
        Ridge(centre, projection, landmarks, unmix @ weights[:, best], intercepts[best]), loss[:, best]
    )


def principal_axes(inputs: np.ndarray, scale: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The centre of `inputs`, the matrix that scales them and turns them to their axes, and their spread there.

    It comes from an SVD, because neighbouring markers move almost alike.
    """
    centre, kept = inputs.mean(axis=0), np.flatnonzero(scale)
    scaled = (inputs - centre)[:, kept] * scale[kept] / np.sqrt(len(inputs))
    _, sizes, axes = np.linalg.svd(scaled, full_matrices=False)
    projection = np.zeros((len(centre), len(sizes)))
    projection[kept] = scale[kept, None] * axes.T
    return centre, projection, sizes


def folds_for(outputs: np.ndarray) -> list[np.ndarray]:
    """Masks of whole runs to hold out, so that what remains can still teach their labels.

    For a number, all runs with one value go together, or a readout that merely recalls the trained values would
    score best. The lowest and highest value stay in. Classes are dealt evenly, and one with a single run stays in.
    """
    _, level, counts = np.unique(outputs, axis=0, return_inverse=True, return_counts=True)
    level = level.ravel()
    if outputs.shape[1] == 1:
        fold = np.where((level > 0) & (level < level.max()), level % _FOLDS, -1)
    else:
        dealt = np.lexsort([np.random.default_rng(0).permutation(len(level)), level]).argsort()
        fold = np.where(counts[level] > 1, dealt % _FOLDS, -1)
    return [fold == number for number in np.unique(fold[fold >= 0])]


def _solve(basis: np.ndarray, values: np.ndarray, penalties: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Weights (columns, penalties) and intercepts (penalties,)."""
    centre, mean = basis.mean(axis=0), values.mean()
    centred = basis - centre
    powers, vectors = np.linalg.eigh(centred.T @ centred / len(basis))
    along = vectors.T @ (centred.T @ (values - mean)) / len(basis)
    weights = vectors @ (along[:, None] / (np.maximum(powers, 0)[:, None] + penalties))
    return weights, mean - centre @ weights


def _matern(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Of order 5/2, and scaled so that, like a dot product, it falls by half the squared distance nearby."""
    distance = cdist(first, second) / _LENGTH
    return 3 * _LENGTH**2 * (1 + distance + distance**2 / 3) * np.exp(-distance)
