"""Uneven lighting and beam hardening, found as the smooth field whose removal makes the histogram sharpest.

Sharpness is entropy. It asks for no number of phases, and is blind to their fractions, so a real gradient in porosity
stays. A rare bright mineral is one more peak, and does not pull the field towards itself.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from numpy.polynomial.legendre import legvander

from kappafold.micro.images.grey.histogram import percentiles, smooth_histogram
from kappafold.micro.regions import Box

_DEGREES = {2: (2, 4, 6), 3: (2, 4)}
_POINTS = 4000
_WORTH_A_DEGREE = 0.025
"""The least fall in entropy, which is the share by which the peaks get narrower."""


@dataclass(frozen=True)
class Shading:
    """A grey value v is seen as v + s (1 + gain (v - centre)), where s is a polynomial over `box`.

    `terms` has its Legendre coefficients, with an axis for each of the image's. s stays within `limits`.
    """

    box: Box
    terms: np.ndarray
    gain: float
    centre: float
    limits: tuple[float, float]

    def removed(self, values: np.ndarray, indices: Sequence[np.ndarray]) -> np.ndarray:
        """From the float32 `values` at a grid of `indices`."""
        field = self.terms.astype(np.float32)
        for own, side in zip(indices, self.box, strict=True):
            field = np.tensordot(field, _legendre(own, side, len(self.terms) - 1), (0, 1))
        field = field.clip(*self.limits, out=field)
        flat = values - np.float32(self.centre)
        flat -= field
        field *= np.float32(self.gain)
        flat /= 1 + field
        flat += np.float32(self.centre)
        return flat


def fit_shading(
    values: np.ndarray,
    indices: Sequence[np.ndarray],
    box: Box,
    usable: np.ndarray,
    patches: float,
    afresh: bool,
) -> Shading | None:
    """The shading of the `usable` `values` on a grid, or None if they show none.

    Args:
        patches: how many independent patches the scan holds. The fewer, the more a term must gain.
        afresh: also start from a plain fit to the brightness. Strong shading needs that, but it could take the step
            between two large features for shading, so it is for histograms that show no phases as they are.
    """
    places = np.flatnonzero(usable)
    if len(places) < 400:
        return None
    places = (
        places[np.random.default_rng(0).integers(len(places), size=_POINTS)]
        if len(places) > _POINTS
        else places
    )
    grey = values.ravel()[places].astype(float)
    low, centre, high = percentiles(grey, 3, 50, 97)
    if low == high:
        return None
    grey, degrees = (grey - centre) / (high - low), _DEGREES[2 + (min(values.shape) > 1 and values.ndim == 3)]
    highest = [min(degrees[-1], size // 6) for size in values.shape]
    powers = sorted(
        (p for p in product(*[range(n + 1) for n in highest]) if 0 < sum(p) <= degrees[-1]), key=sum
    )
    if not powers:
        return None
    basis = np.ones((len(powers), len(places)), np.float32)
    for axis, at in enumerate(np.unravel_index(places, values.shape)):
        basis *= _legendre(indices[axis], box[axis], degrees[-1]).T[[p[axis] for p in powers]][:, at]
    means = basis.mean(axis=1)
    basis -= means[:, None]
    best = start = _Fit(grey, basis[:0], np.zeros(0), 0.0)
    for degree in degrees:
        own = basis[: sum(sum(p) <= degree for p in powers)]
        gram = (own @ own.T).astype(float)
        inverse = np.linalg.inv(gram + 1e-4 * np.trace(gram) / len(own) * np.eye(len(own)))
        starts = [_Fit(grey, own, np.pad(start.weights, (0, len(own) - len(start.weights))), start.gain)]
        starts += [_Fit(grey, own, inverse @ (own @ grey), 0.0)] * (afresh and degree <= 4)
        start = min((each.sharpened(inverse) for each in starts), key=lambda each: each.entropy)
        if start.entropy < best.entropy - _WORTH_A_DEGREE - 2 * (len(own) - len(best.weights)) / min(
            len(places), patches
        ):
            best = start
        elif degree > 2:
            break
    if not len(best.weights):
        return None
    terms, scale = np.zeros([degrees[-1] + 1] * values.ndim), high - low
    for power, weight in zip(powers, best.weights, strict=False):
        terms[power] = weight * scale
    terms.flat[0] = -scale * best.weights @ means[: len(best.weights)]
    least, most = best.field.min() * scale, best.field.max() * scale
    spare = 0.1 * (most - least)
    return Shading(box, terms, best.gain / scale, centre, (least - spare, most + spare))


@dataclass
class _Fit:
    """A trial field, in units of the grey values' spread."""

    grey: np.ndarray
    basis: np.ndarray
    weights: np.ndarray
    gain: float

    def __post_init__(self) -> None:
        self.field = self.weights.astype(np.float32) @ self.basis
        self.stretch = 1 + self.gain * self.field
        self.entropy = np.inf
        if self.stretch.min() > 0.25:
            self.flat = (self.grey - self.field) / self.stretch
            self.histogram = smooth_histogram(self.flat, -3, 3, 0.015)
            self.surprise = -np.log(self.histogram.density + 0.1)
            self.entropy = self.surprise[self.histogram.bins].mean() + np.log(self.stretch).mean()

    def sharpened(self, inverse_gram: np.ndarray) -> "_Fit":
        """Fisher scoring, with steps that grow while they succeed."""
        best, length = self, 1.0
        for _ in range(25):
            score = np.gradient(best.surprise, best.histogram.step)[best.histogram.bins]
            information = float(score @ score) / len(score) + 1e-9
            pull = (score * (1 + best.gain * best.flat) - best.gain) / best.stretch
            step = inverse_gram @ (best.basis @ pull.astype(np.float32)) / information
            lever = best.field * (score * best.flat - 1) / best.stretch
            turn = lever.sum() / (lever @ lever + 1.0)
            for _ in range(3):
                trial = replace(best, weights=best.weights + length * step, gain=best.gain + length * turn)
                if trial.entropy < best.entropy:
                    break
                length /= 3
            gained, length = best.entropy - trial.entropy, min(1.5 * length, 3.0)
            best = trial if gained > 0 else best
            if gained < 1e-3:
                break
        return best


def _legendre(indices: np.ndarray, side: slice, degree: int) -> np.ndarray:
    places = 2 * (indices - side.start + 0.5) / (side.stop - side.start) - 1
    return legvander(places.clip(-1, 1), degree).astype(np.float32)
