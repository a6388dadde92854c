"""How far simulated tracks are from measured ones, and how much each kind of difference counts.

A difference has four parts. A run's shift in the picture, as from a bumped camera, does not count. A marker's offset
is the same in all runs, as from imperfect folding, and counts least. The sag is what is left of each run's mean pose,
and the swing is the rest. Each is divided by its own size, so a run that the model cannot follow has little say.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kappafold.origami.noise import noise_level
from kappafold.origami.readout.gaps import seen_mean

# No tracker is better, and exact runs would otherwise get infinite weights.
_FINEST_MM = 1e-3
# An error that repeats with the drive is worth about this many independent numbers, however many frames show it.
_REPEATING = 4


class Parts(NamedTuple):
    """Measured minus simulated positions in mm, with NaN where a marker was not seen."""

    shifts: np.ndarray  # (runs, axes)
    offsets: np.ndarray  # (vertices, axes)
    sags: np.ndarray  # (runs, vertices, axes)
    swings: list[np.ndarray]  # (frames, vertices, axes) for each run

    @classmethod
    def of(cls, differences: Sequence[np.ndarray]) -> "Parts":
        """From each run's (frames, vertices, axes) differences."""
        means = np.array([seen_mean(each, axis=0) for each in differences])
        offsets = np.zeros(means.shape[1:])
        # One round is exact unless some runs lack a marker.
        for _ in range(3):
            shifts = seen_mean(means - offsets, axis=1)
            offsets = seen_mean(means - shifts[:, None], axis=0)
        swings = [each - mean for each, mean in zip(differences, means, strict=True)]
        return cls(shifts, offsets, means - shifts[:, None] - offsets, swings)

    @property
    def by_run(self) -> np.ndarray:
        """(runs,) the RMS of sag and swing together."""
        return np.array([rms(swing + sag) for swing, sag in zip(self.swings, self.sags, strict=True)])

    @property
    def noise(self) -> float:
        """The part of the swing that is the tracker's noise, and not the model's error."""
        return float(np.median([noise_level(swing.reshape(len(swing), -1)) for swing in self.swings]))


@dataclass(frozen=True)
class Weights:
    """The size in mm by which each part is divided."""

    offset: float
    sag: float
    swings: np.ndarray

    @classmethod
    def of(cls, parts: Parts) -> "Weights":
        """Each part's present size. No run counts for more than the median one."""
        noise, frames = parts.noise, np.array([len(swing) for swing in parts.swings])
        repeating = np.maximum(np.array([rms(swing) for swing in parts.swings]) ** 2 - noise**2, 0)
        swings = np.sqrt(noise**2 + np.maximum(repeating, np.median(repeating)) * frames / _REPEATING)
        sag = max(rms(parts.sags), _FINEST_MM)
        return cls(max(rms(parts.offsets), sag), sag, np.maximum(swings, _FINEST_MM))

    def residuals(self, parts: Parts) -> np.ndarray:
        """(rows, vertices, axes): the offsets, each run's sag, and then each run's frames. Unseen markers give 0."""
        swings = (swing / size for swing, size in zip(parts.swings, self.swings, strict=True))
        stacked = np.concatenate([parts.offsets[None] / self.offset, parts.sags / self.sag, *swings])
        return np.where(np.isnan(stacked), 0, stacked)


def covariance(
    jacobian: np.ndarray, residuals: np.ndarray, prior: np.ndarray, frames: Sequence[int]
) -> np.ndarray:
    """(unknowns, unknowns) for the (rows, vertices, axes, unknowns) `jacobian` of `Weights.residuals`.

    A tracker's errors persist through a marker's frames and a model's through a run, so frames are not independent.
    This adds the jackknives over markers and over runs, to first order. `prior` is the precision without any run.
    """
    runs = np.arange(len(frames))
    run_of = np.concatenate([[-1], runs, np.repeat(runs, frames)])
    size = jacobian.shape[-1]

    def normal_equations(part: tuple) -> tuple[np.ndarray, np.ndarray]:
        rows = jacobian[part].reshape(-1, size)
        return rows.T @ rows, rows.T @ residuals[part].ravel()

    precision = normal_equations(())[0] + prior
    total = np.linalg.inv(precision)
    for groups in (
        [(slice(None), vertex) for vertex in range(jacobian.shape[1])],
        [(run_of == run,) for run in runs],
    ):
        moves = np.array(
            [np.linalg.solve(precision - own, pull) for own, pull in map(normal_equations, groups)]
        )
        total += (len(groups) - 1) * np.cov(moves.T, bias=True)
    return total


def rms(values: np.ndarray) -> float:
    """Over the values that are not NaN."""
    return float(np.sqrt(seen_mean(values.ravel() ** 2, axis=0)))
