"""Classes as Gaussian clouds, each with a covariance of its own (regularised discriminant analysis).

As the mass grows, the runs with a payload at one position trace a line through the space of poses. A cloud is
long along its line, so a mass between the trained ones still falls into the right class.
"""

from dataclasses import dataclass

import numpy as np

from kappafold.origami.readout.ridge import Fitted, principal_axes

_AXES = 32


@dataclass(frozen=True, eq=False)
class Discriminant:
    """With z = (x - centre) projection, a class's score is log det W - |W (z - mean)|^2 / 2."""

    centre: np.ndarray
    projection: np.ndarray
    means: np.ndarray
    whiteners: np.ndarray

    def predict(self, inputs: np.ndarray) -> np.ndarray:
        """(runs, classes) log-likelihoods of `inputs` (runs, columns)."""
        return _scores((inputs - self.centre) @ self.projection, self.means, self.whiteners)


def fit_discriminant(
    inputs: np.ndarray, classes: np.ndarray, scale: np.ndarray, folds: list[np.ndarray], pooled: float
) -> Fitted:
    """Fit `classes` (runs, classes) of 0 and 1.

    Args:
        scale: (columns,) one over each column's noise, or 0 to leave the column out.
        folds: Masks of the runs to hold out in turn.
        pooled: The share of the classes' mean covariance that each one's own is blended with.
    """
    centre, projection, _ = principal_axes(inputs, scale)
    projection = projection[:, :_AXES]
    z = (inputs - centre) @ projection
    guessed, loss = classes.argmax(axis=1), np.full(len(z), np.nan)
    for fold in folds:
        guessed[fold] = _scores(z[fold], *_clouds(z[~fold], classes[~fold], pooled)).argmax(axis=1)
        loss[fold] = 1 - classes[fold, guessed[fold]]
    return Fitted(Discriminant(centre, projection, *_clouds(z, classes, pooled)), loss, guessed)


def _clouds(z: np.ndarray, classes: np.ndarray, pooled: float) -> tuple[np.ndarray, np.ndarray]:
    counts = classes.sum(axis=0)
    means = classes.T @ z / counts[:, None]
    offsets = [z[members > 0] - mean for members, mean in zip(classes.T, means, strict=True)]
    own = np.array([offset.T @ offset / len(offset) for offset in offsets])
    # The noise is 1 along every axis, which is the floor of each cloud's width.
    covariances = (1 - pooled) * own + pooled * own.mean(axis=0) + np.eye(z.shape[1])
    return means, np.linalg.inv(np.linalg.cholesky(covariances))


def _scores(z: np.ndarray, means: np.ndarray, whiteners: np.ndarray) -> np.ndarray:
    distances = (((z - means[:, None]) @ whiteners.transpose(0, 2, 1)) ** 2).sum(axis=2)
    return np.log(np.diagonal(whiteners, axis1=1, axis2=2)).sum(axis=1) - distances.T / 2
