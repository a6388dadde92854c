"""A smooth histogram of grey values."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Histogram:
    """`density` at the `centres` of its bins, and the bin that each value fell in."""

    centres: np.ndarray
    density: np.ndarray
    bins: np.ndarray

    @property
    def step(self) -> float:
        return float(self.centres[1] - self.centres[0])


def smooth_histogram(
    values: np.ndarray, low: float, high: float, bandwidth: float, weights: np.ndarray | None = None
) -> Histogram:
    """Each value is spread as a Gaussian of `bandwidth`. Those beyond `low` and `high` count at these ends."""
    step, reach = bandwidth / 3, 10
    count = int((high - low) / step) + 2
    bins = ((np.clip(values, low, high) - low) / step + (reach + 0.5)).astype(np.intp)
    counts = np.bincount(bins, weights, count + 2 * reach)
    density = np.convolve(counts, np.exp(-0.5 * (np.arange(-reach, reach + 1) / 3) ** 2), "same")
    return Histogram(low + step * (np.arange(len(counts)) - reach), density, bins)


def percentiles(values: np.ndarray, *shares: float) -> list[float]:
    """The values at these percentages of a few thousand of them. numpy's own takes far longer to set up."""
    ordered = np.sort(values.ravel()[:: values.size // 2**14 | 1])
    return [float(ordered[round(share / 100 * (len(ordered) - 1))]) for share in shares]
