"""Ridge regression, linear or with a Matern kernel in Nystroem's approximation.

scikit-learn's takes three times as long for a path of penalties, and longer to import than most fits take.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.distance import cdist

from kappafold.origami.readout.features import Inputs
from kappafold.origami.readout.folds import Fitted, Split
from kappafold.origami.readout.projection import Projection, principal_components

_LANDMARKS = 128
# The kernel's length scale, in units of the features' spread. It is long, so that the fit bends and cannot step.
_LENGTH = 4.0
# For the kernel, a component whose spread is over this many times the noise shrinks to the square root of it.
_KNEE = 10.0
_SMOOTH_PENALTY = 6e-6
_PENALTIES = 10.0 ** np.arange(-9, 0.1, 0.5)


@dataclass(frozen=True, eq=False)
class Ridge:
    """y = intercept + basis(z) weights, for the `projection` z of the inputs.

    The basis is z itself, or if there are `landmarks`, the kernel between z and each of them.
    """

    projection: Projection
    landmarks: np.ndarray
    weights: np.ndarray
    intercept: float

    @property
    def features(self) -> Sequence[str]:
        """The names of the inputs that it takes."""
        return self.projection.features

    def predict(self, inputs: Inputs) -> np.ndarray:
        """(runs, 1) estimates."""
        z = self.projection(inputs)
        basis = _matern(z, self.landmarks) if len(self.landmarks) else z
        return self.intercept + basis @ self.weights[:, None]


def fit_ridge(
    inputs: Inputs,
    values: np.ndarray,
    scales: Inputs,
    splits: list[Split],
    *,
    kernel: bool,
    tune: bool,
    smooth: bool = False,
) -> Fitted:
    """Minimise mean |y - f(x)|^2 + penalty |weights|^2.

    Args:
        scales: For each feature to use, (columns,) its weight over its noise.
        tune: Take the penalty that is best on the splits. Otherwise it is the noise floor: the one for which
            the penalty term is the variance that the columns' noise gives an estimate.
        smooth: Lean on the largest components, which carry over to conditions between the trained ones.
    """
    projection, sizes = principal_components(inputs, scales)
    # Loads differ most in how far the sheet sags. Evening that out lets the kernel see how else they differ.
    gains = (sizes**2 + _KNEE**2) ** -0.25 if kernel and not smooth else np.ones(len(sizes))
    spread = np.sqrt(((sizes * gains) ** 2).sum() + gains.max() ** 2)
    projection = replace(projection, matrix=projection.matrix * gains / spread)
    z = projection(inputs)
    basis, landmarks, whitening = z, z[:0], np.eye(len(sizes))
    if kernel:
        landmarks = z[np.random.default_rng(0).permutation(len(z))[:_LANDMARKS]]
        powers, vectors = np.linalg.eigh(_matern(landmarks, landmarks))
        whitening = vectors[:, powers > 1e-11] / np.sqrt(powers[powers > 1e-11])
        basis = _matern(z, landmarks) @ whitening

    floor = max((gains[0] / spread) ** 2, smooth * _SMOOTH_PENALTY)
    penalties = np.append(_PENALTIES[floor / 100 < _PENALTIES], floor) if tune else np.array([floor])
    loss = np.full((len(values), len(penalties)), np.nan)
    for train, test in splits:
        weights, intercepts = ridge_path(basis[train], values[train], penalties)
        loss[test] = (intercepts + basis[test] @ weights - values[test, None]) ** 2
    weights, intercepts = ridge_path(basis, values, penalties)
    # If only the middle value is held out, a constant predicts it. So the error on the other runs counts too.
    stayed = np.isnan(loss[:, 0])
    loss += ((intercepts + basis[stayed] @ weights - values[stayed, None]) ** 2).mean(axis=0)
    best = np.nansum(loss, axis=0).argmin()
    return Fitted(Ridge(projection, landmarks, whitening @ weights[:, best], intercepts[best]), loss[:, best])


def ridge_path(basis: np.ndarray, values: np.ndarray, penalties: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Weights (columns, penalties) and intercepts (penalties,), from one eigendecomposition."""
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
