"""A look at a scan on a coarse grid, which costs little however large the scan is."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from kappafold.micro.images.crop import box_shape
from kappafold.micro.images.outside.find import grid_indices
from kappafold.micro.regions import Box

Reader = Callable[[Box], np.ndarray]
"""Gives a scan's values inside a box."""

TRUNCATE = 2.5
"""A Gaussian's reach, in standard deviations."""

_POINTS = {2: 200, 3: 56}
_AT_ONCE = 2**24


@dataclass(frozen=True)
class Survey:
    """A scan's `values` at the grid of `indices`, smoothed by `sigma`, and their `slopes` per voxel."""

    sigma: float
    indices: list[np.ndarray]
    values: np.ndarray
    slopes: np.ndarray


def survey(read: Reader, box: Box, sigma: float, widths: np.ndarray) -> Survey:
    """Smooth with a Gaussian of `sigma` times `widths` voxels along each axis, but only at the grid's points."""
    shape, sigmas = box_shape(box), (sigma * widths).tolist()
    indices = grid_indices(box, _POINTS[2 + (sum(size > 1 for size in shape) == 3)])
    own = [each - side.start for each, side in zip(indices, box, strict=True)]
    reach, parts = len(taps(sigmas[0])) // 2 + 1, []
    groups = 1 if math.prod(shape) <= _AT_ONCE or len(shape) == 2 else len(own[0])
    for group in np.array_split(own[0], groups):
        start, stop = max(group[0] - reach, 0), min(group[-1] + reach + 1, shape[0])
        fields = [read((slice(box[0].start + start, box[0].start + stop), *box[1:]))]
        for axis, (places, own_sigma) in enumerate(zip([group - start, *own[1:]], sigmas, strict=True)):
            smooth = np.pad(taps(own_sigma), 1)
            slope = np.convolve(taps(own_sigma), [-0.5, 0, 0.5])
            fields = [
                *(_filtered(field, smooth, places, axis) for field in fields),
                _filtered(fields[0], slope, places, axis),
            ]
        parts.append((fields[0], np.sqrt(sum(np.square(field) for field in fields[1:]))))
    return Survey(sigma, indices, *(np.concatenate(each) for each in zip(*parts, strict=True)))


def taps(sigma: float) -> np.ndarray:
    """The weights of scipy's Gaussian filter."""
    reach = int(TRUNCATE * sigma + 0.5)
    weights = np.exp(-0.5 * (np.arange(-reach, reach + 1) / max(sigma, 1e-9)) ** 2)
    return weights / weights.sum()


def noise_gain(sigmas: Sequence[float]) -> float:
    """The share of white noise that smoothing leaves."""
    return math.prod(float(np.linalg.norm(taps(sigma))) for sigma in sigmas)


def white_noise(picture: np.ndarray) -> float:
    """The standard deviation of the noise from pixel to pixel, in the middle of a picture. 0 if it was drawn."""
    middle = picture[tuple(slice(max(size // 4, size // 2 - 96), size // 2 + 96) for size in picture.shape)]
    if min(middle.shape) < 3:
        return 0.0
    middle = middle.astype(np.float32)
    bends = np.abs(np.diff(np.diff(middle, 2, axis=0), 2, axis=1))
    # Where the detector or the file's range is saturated, there is no noise to see.
    free = (middle[1:-1, 1:-1] > middle.min()) & (middle[1:-1, 1:-1] < middle.max())
    return float(np.median(bends[free])) / (6 * 0.6745) if free.mean() > 0.2 else 0.0


def _filtered(values: np.ndarray, weights: np.ndarray, places: np.ndarray, axis: int) -> np.ndarray:
    shifts = zip(weights.astype(np.float32), range(-(len(weights) // 2), len(weights)), strict=False)
    terms = (
        np.multiply(values.take(places + shift, axis, mode="clip"), weight, dtype=np.float32)
        for weight, shift in shifts
        if weight
    )
    total = next(terms)
    for term in terms:
        total += term
    return total
