"""Scaling a network's doubts, on images that it was not fitted to, so that 95% intervals hold 95% of the terms."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize

from kappafold.micro.learn.surrogate.examples import Examples
from kappafold.micro.surrogate.estimate import estimate, is_crowded, windows_of
from kappafold.micro.surrogate.model import Network
from kappafold.micro.surrogate.uncertainty import INTERVAL, Exposure, contrast_powers, deviations

UNCALIBRATED = np.outer(np.log([1, 0.05, 0.05, 0.7]), [1, 0, 0])

_PIXELS_AT_ONCE = 2**22
_COVERAGE = 0.95
_SLACK = 1.2
_LEAST_ROUGH_BIAS = 0.13
"""Thin features of a new kind bring a bias that no image of a known kind shows, so its factor has this floor."""


@dataclass(frozen=True)
class Trial:
    """A network's answers for some examples. `misses` is (n, d, d), and NaN where a term is not defined."""

    misses: np.ndarray
    true: np.ndarray
    log_contrast: np.ndarray
    roughness: np.ndarray
    crowded: np.ndarray
    scatter: np.ndarray
    total: np.ndarray
    rough: np.ndarray

    def __getitem__(self, picked: np.ndarray) -> "Trial":
        return Trial(*(column[picked] for column in vars(self).values()))

    def asked(self, finest: bool) -> "Trial":
        """The examples that reach the network. Crowded ones pass by any but the `finest`."""
        return self if finest else self[~self.crowded]

    def errors(self) -> np.ndarray:
        """Each example's relative error."""
        return np.linalg.norm(np.nan_to_num(self.misses), axis=(1, 2)) / np.linalg.norm(
            self.true, axis=(1, 2)
        )

    def scores(self, calibration: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each defined term on or above the diagonal: |miss| / std, std, and the example it belongs to."""
        std = (
            deviations(Exposure(self.scatter, self.total, self.rough), calibration, self.log_contrast) + 1e-12
        )
        terms = np.triu(np.isfinite(self.misses))
        return np.abs(self.misses / std)[terms], std[terms], np.nonzero(terms)[0]


def try_network(network: Network, sets: Sequence[Examples], device: str = "cpu") -> Trial:
    rows = []
    for examples in sets:
        size, d = max(1, _PIXELS_AT_ONCE // math.prod(examples.shape)), len(examples.shape)
        defined = np.where(np.eye(d) + examples.periodic, 1, np.nan)
        for part in (slice(start, start + size) for start in range(0, len(examples), size)):
            windows = windows_of(examples.images(part), network.geometry, examples.periodic)
            t, true = examples.log_contrast[part], examples.tensors[part]
            found = estimate(network, windows, t, device)
            sums = vars(found.exposure).values()
            rows.append(
                ((found.tensor - true) * defined, true, t, found.roughness, is_crowded(windows), *sums)
            )
    return Trial(*map(np.concatenate, zip(*rows, strict=True)))


def calibrated(network: Network, trial: Trial) -> Network:
    """`network` with the likeliest calibration for `trial`. With few examples it stays near the one it has."""
    prior = network.calibration

    def surprise(flat: np.ndarray) -> float:
        scores, std, _ = trial.scores(flat.reshape(prior.shape))
        return float(
            (np.log(std) + 3 * np.log1p(scores**2 / 5)).sum() + 3 * ((flat - prior.ravel()) ** 2).sum()
        )

    calibration = minimize(surprise, prior.ravel(), method="L-BFGS-B").x.reshape(prior.shape)
    # Errors are not normal, so a quantile regression on the contrast sets the intervals' width.
    scores, _, examples = trial.scores(calibration)
    excess, powers = np.log(scores / INTERVAL + 1e-9), contrast_powers(trial.log_contrast)[examples]

    def pinball(widening: np.ndarray) -> float:
        over = excess - powers @ widening
        return float(np.maximum(_COVERAGE * over, (_COVERAGE - 1) * over).sum() + (widening[1:] ** 2).sum())

    calibration[:-1] += minimize(pinball, np.zeros(powers.shape[1]), method="Powell").x
    calibration[2] = max(calibration[2, 0], math.log(_LEAST_ROUGH_BIAS)), 0, 0
    return replace(network, calibration=calibration, roughest=_SLACK * float(trial.roughness.max()))
