"""Scaling a network's uncertainty, on held-out images, so that 95% intervals hold 95% of the terms."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import stdtrit

from kappafold.micro.learn.surrogate.examples import Examples
from kappafold.micro.surrogate.estimate import estimate, is_crowded, windows_of
from kappafold.micro.surrogate.model import Network
from kappafold.micro.surrogate.uncertainty import INTERVAL, PropagatedErrors, contrast_powers, deviations

UNCALIBRATED = np.outer(np.log([1, 0.05, 0.05, 0.7]), [1, 0, 0])

_PIXELS_AT_ONCE = 2**22
_COVERAGE = 0.95
_ROUGHNESS_MARGIN = 1.2
_LEAST_ROUGH_BIAS = 0.13
"""Thin features of a new kind bring a bias that no image of a known kind shows, so its factor has this floor."""


@dataclass(frozen=True)
class Residuals:
    """A network's errors on some examples, with what its uncertainty is made of.

    `errors` is (n, d, d), and NaN where a term is not defined.
    """

    errors: np.ndarray
    true: np.ndarray
    log_contrast: np.ndarray
    roughness: np.ndarray
    crowded: np.ndarray
    scatter: np.ndarray
    total: np.ndarray
    rough: np.ndarray

    def __getitem__(self, picked: np.ndarray) -> "Residuals":
        return Residuals(*(column[picked] for column in vars(self).values()))

    def in_scope(self, finest: bool) -> "Residuals":
        """The examples that the network answers. Only the `finest` network takes crowded ones."""
        return self if finest else self[~self.crowded]

    def relative_errors(self) -> np.ndarray:
        """Each example's relative error."""
        return np.linalg.norm(np.nan_to_num(self.errors), axis=(1, 2)) / np.linalg.norm(
            self.true, axis=(1, 2)
        )

    def scores(self, calibration: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each defined term on or above the diagonal: |error| / std, std, and the example it belongs to."""
        std = (
            deviations(PropagatedErrors(self.scatter, self.total, self.rough), calibration, self.log_contrast)
            + 1e-12
        )
        terms = np.triu(np.isfinite(self.errors))
        return np.abs(self.errors / std)[terms], std[terms], np.nonzero(terms)[0]


def residuals_of(network: Network, sets: Sequence[Examples], device: str = "cpu") -> Residuals:
    """Run `network` on every example of the `sets`."""
    rows = []
    for examples in sets:
        size, d = max(1, _PIXELS_AT_ONCE // math.prod(examples.shape)), len(examples.shape)
        defined = np.where(np.eye(d) + examples.periodic, 1, np.nan)
        for part in (slice(start, start + size) for start in range(0, len(examples), size)):
            windows = windows_of(examples.images(part), network.geometry, examples.periodic)
            t, true = examples.log_contrast[part], examples.tensors[part]
            found = estimate(network, windows, t, device)
            sums = vars(found.propagated).values()
            rows.append(
                ((found.tensor - true) * defined, true, t, found.roughness, is_crowded(windows), *sums)
            )
    return Residuals(*map(np.concatenate, zip(*rows, strict=True)))


def calibrated(network: Network, residuals: Residuals, images: float = math.inf) -> Network:
    """`network` with the most likely calibration for `residuals`. With few examples it stays near its own.

    If the examples were cut from only a few `images`, the intervals widen as Student's prediction interval does.
    """
    prior = network.calibration

    def negative_log_likelihood(flat: np.ndarray) -> float:
        scores, std, _ = residuals.scores(flat.reshape(prior.shape))
        return float(
            (np.log(std) + 3 * np.log1p(scores**2 / 5)).sum() + 3 * ((flat - prior.ravel()) ** 2).sum()
        )

    calibration = minimize(negative_log_likelihood, prior.ravel(), method="L-BFGS-B").x.reshape(prior.shape)
    # Errors are not normal, so a quantile regression on the contrast sets the intervals' width.
    scores, _, examples = residuals.scores(calibration)
    excess, powers = np.log(scores / INTERVAL + 1e-9), contrast_powers(residuals.log_contrast)[examples]

    def pinball(widening: np.ndarray) -> float:
        over = excess - powers @ widening
        return float(np.maximum(_COVERAGE * over, (_COVERAGE - 1) * over).sum() + (widening[1:] ** 2).sum())

    calibration[:-1] += minimize(pinball, np.zeros(powers.shape[1]), method="Powell").x
    calibration[:-1, 0] += math.log(stdtrit(images, 0.975) / INTERVAL * math.sqrt(1 + 1 / images))
    calibration[2] = max(calibration[2, 0], math.log(_LEAST_ROUGH_BIAS)), 0, 0
    return replace(
        network, calibration=calibration, roughest=_ROUGHNESS_MARGIN * float(residuals.roughness.max())
    )
