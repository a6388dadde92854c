"""Regularised discriminant analysis: each class is a Gaussian, with a covariance of its own.

As the mass grows, the runs with a payload at one position trace a line through the space of poses. That class's
Gaussian is long along the line, so a mass between the trained ones still falls into the right class.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from kappafold.origami.readout.features import Inputs
from kappafold.origami.readout.folds import Fitted, Split
from kappafold.origami.readout.projection import Projection, principal_components

_COMPONENTS = 32
# A class's own covariance is blended with this share of the pooled one, in case its few runs missed a direction.
_POOLED = 0.001


@dataclass(frozen=True, eq=False)
class Discriminant:
    """A class's log-likelihood is log det W - |W (z - mean)|^2 / 2, for its whitening matrix W."""

    projection: Projection
    means: np.ndarray
    whiteners: np.ndarray

    @property
    def features(self) -> Sequence[str]:
        """The names of the inputs that it takes."""
        return self.projection.features

    def predict(self, inputs: Inputs) -> np.ndarray:
        """(runs, classes) log-likelihoods."""
        return _log_likelihoods(self.projection(inputs), self.means, self.whiteners)


def fit_discriminant(
    inputs: Inputs, classes: np.ndarray, scales: Inputs, splits: list[Split], *, quadratic: bool
) -> Fitted:
    """Fit `classes` (runs, classes) of 0 and 1. Unless it is `quadratic`, all classes share one covariance."""
    projection, _ = principal_components(inputs, scales)
    projection = replace(projection, matrix=projection.matrix[:, :_COMPONENTS])
    z, pooled = projection(inputs), _POOLED if quadratic else 1.0
    guessed, loss = classes.argmax(axis=1), np.full(len(z), np.nan)
    for train, test in splits:
        guessed[test] = _log_likelihoods(z[test], *_gaussians(z[train], classes[train], pooled)).argmax(
            axis=1
        )
        loss[test] = 1 - classes[test, guessed[test]]
    return Fitted(Discriminant(projection, *_gaussians(z, classes, pooled)), loss, guessed)


def _gaussians(z: np.ndarray, classes: np.ndarray, pooled: float) -> tuple[np.ndarray, np.ndarray]:
    """Each class's mean and whitening matrix."""
    means = classes.T @ z / classes.sum(axis=0)[:, None]
    offsets = [z[members > 0] - mean for members, mean in zip(classes.T, means, strict=True)]
    own = np.array([offset.T @ offset / len(offset) for offset in offsets])
    # The noise is 1 along every axis, and no class is narrower than that.
    covariances = (1 - pooled) * own + pooled * own.mean(axis=0) + np.eye(z.shape[1])
    return means, np.linalg.inv(np.linalg.cholesky(covariances))


def _log_likelihoods(z: np.ndarray, means: np.ndarray, whiteners: np.ndarray) -> np.ndarray:
    distances = (((z - means[:, None]) @ whiteners.transpose(0, 2, 1)) ** 2).sum(axis=2)
    return np.log(np.diagonal(whiteners, axis1=1, axis2=2)).sum(axis=1) - distances.T / 2
