"""An effective conductivity as a function of one phase's conductivity or one interface's conductance x.

In every scheme it is a + b x + sum_j w_j x / (x + p_j), with no negative term. A few solves fix such a sum closely, so
it both leads a search and fills in between its points.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

_SLOPE_WEIGHT, _GUESS_WEIGHT, _EVENNESS = 1e-2, 1e-6, 1e-7


@dataclass(frozen=True)
class Point:
    """The effective value at x, its slope d log value / d log x or NaN, and its relative whole error."""

    x: float
    value: float
    slope: float = math.nan
    error: float = 0.0


class Trend:
    """Through `points`, and near to `guesses` where those leave it free. It holds for x within `limits`.

    Points near the value `aim` count most, since the estimate changes its rule at a high contrast.
    """

    def __init__(
        self, points: Sequence[Point], guesses: Sequence[Point], limits: tuple[float, float], aim: float
    ) -> None:
        from scipy.optimize import nnls

        self.points, self.limits = sorted(points, key=lambda point: point.x), limits
        self.poles = np.geomspace(
            limits[0] / 100, limits[1] * 100, round(5 * math.log10(limits[1] / limits[0]))
        )
        rows, wanted = [], []
        weights = [1 / min(1 + 100 * abs(math.log(point.value / aim)), 30) for point in points]
        for point, weight in zip([*points, *guesses], weights + [_GUESS_WEIGHT] * len(guesses), strict=True):
            terms = self._terms(point.x) / point.value * weight
            rows.append(terms)
            wanted.append(weight)
            if math.isfinite(point.slope):
                rows.append(_SLOPE_WEIGHT * terms * self.poles / (point.x + self.poles))
                wanted.append(_SLOPE_WEIGHT * weight * point.slope)
        # Of all sums that fit, one that spreads over many poles is the least extreme.
        scales = np.abs(rows[: 2 * len(points) or None]).max(axis=0)
        matrix = np.vstack([rows / scales, _EVENNESS * np.eye(len(scales))])
        self.weights = nnls(matrix, np.r_[wanted, 0 * scales], maxiter=100 * len(scales))[0] / scales

    def __call__(self, x: float) -> float:
        return float(self._terms(x) @ self.weights)

    def where(self, value: float, errors: float = 0.0) -> float:
        """The x at which the trend plus so many whole `errors` has this value, or else the nearer limit."""
        from scipy.optimize import brentq

        known = np.reshape([(math.log(point.x), point.error) for point in self.points] or (0, 0), (-1, 2)).T

        def excess(log_x: float) -> float:
            return self(math.exp(log_x)) * (1 + errors * float(np.interp(log_x, *known))) - value

        low, high = np.log(self.limits)
        if excess(low) >= 0 or excess(high) <= 0:
            return self.limits[0 if excess(low) >= 0 else 1]
        return math.exp(brentq(excess, low, high, xtol=1e-12))

    def _terms(self, x: float) -> np.ndarray:
        return x / (x + self.poles)


def self_consistent(values: np.ndarray, fractions: np.ndarray, dimensions: int) -> float:
    """Bruggeman's estimate for a random mixture of round particles."""
    from scipy.optimize import brentq

    def excess(log_k: float) -> float:
        k = math.exp(log_k)
        return float(fractions @ ((values - k) / (values + (dimensions - 1) * k)))

    low, high = math.log(values[values > 0].min() / 100), math.log(2 * values.max())
    return math.exp(brentq(excess, low, high) if excess(low) > 0 else low)
