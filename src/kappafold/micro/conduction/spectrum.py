"""A two-phase image's tensor as a rational function of its conductivities."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Spectrum:
    """K = ((1 - f) k0 + f k1) I - (k1 - k0)^2 sum_n weights_n / ((1 - poles_n) k0 + poles_n k1).

    `fraction` f is the share of the brighter phase, whose conductivity is k1. `poles` is (n,), from 0 to 1, and
    `weights` is (n, d, d).
    """

    fraction: float
    poles: np.ndarray
    weights: np.ndarray

    def tensor(self, k0: Any, k1: Any) -> np.ndarray:
        """(..., d, d) for positive conductivities that broadcast to (...)."""
        dark, bright = np.broadcast_arrays(
            np.asarray(k0, np.float64)[..., None], np.asarray(k1, np.float64)[..., None]
        )
        terms = (bright - dark) * ((bright - dark) / ((1 - self.poles) * dark + self.poles * bright))
        mean = (dark + self.fraction * (bright - dark))[..., None] * np.eye(self.weights.shape[-1])
        return mean - np.tensordot(terms, self.weights, 1)
