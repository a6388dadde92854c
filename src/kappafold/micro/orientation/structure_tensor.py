"""Fibre directions from a scan: at each voxel, the direction in which the grey values change least."""

import math
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from kappafold._core.compiled import kernel
from kappafold._core.errors import InputError
from kappafold._core.memory import require_memory
from kappafold.micro.labels import as_labels
from kappafold.micro.solver.backends.cpu import spread, spread_map
from kappafold.micro.spacing import checked_spacing

_GRADIENT, _WINDOW = 0.2, 0.6
"""The two Gaussians' standard deviations in fibre radii, fitted to generated fibres."""


def fibre_directions(image: Any, radius: float | None = None, spacing: Any = None) -> np.ndarray:
    """A unit direction for each voxel, (*shape, d) with its components in array axes, by the structure tensor.

    Args:
        image: grey values or labels, in which the fibres may be bright or dark.
        radius: the fibres' radius, in voxels of the finest axis. It is measured unless it is given.
        spacing: a voxel's size along each array axis.
    """
    from scipy.ndimage import gaussian_filter

    grey = as_labels(image)
    d, sizes = grey.ndim, np.array(checked_spacing(1 if spacing is None else spacing, grey.ndim)[0])
    require_memory(
        4 * (d * d + 4) * grey.size, f"Finding the fibres in {grey.shape} voxels", "Crop the image."
    )
    grey, sizes = grey.astype(np.float32), sizes / sizes.min()
    if not 0 < np.ptp(grey) < math.inf:
        raise InputError("The image must have finite values that differ, to show any fibre.")
    if radius is not None and not 0 < radius < max(grey.shape):
        raise InputError(f"radius is {radius!r}, and must be the fibres' radius in voxels.")
    grey = (grey - grey.min()) / np.ptp(grey)
    radius = radius or fibre_radius(grey, sizes)
    fine, window = np.maximum(_GRADIENT * radius / sizes, 0.7), max(_WINDOW * radius, 1.5) / sizes

    def slope(axis: int) -> np.ndarray:
        order = np.eye(d, dtype=int)[axis]
        return gaussian_filter(grey, fine, order, mode="nearest") / np.float32(sizes[axis])

    def product(pair: int) -> np.ndarray:
        values = slopes[pairs[pair][0]] * slopes[pairs[pair][1]]
        return gaussian_filter(values, window, output=values, mode="constant", truncate=3).ravel()

    slopes, pairs = spread_map(slope, d, 64 * grey.size), list(combinations_with_replacement(range(d), 2))
    terms, directions = (
        spread_map(product, len(pairs), 64 * grey.size),
        np.empty((*grey.shape, d), np.float32),
    )
    if d == 2:
        steepest = np.arctan2(2 * terms[1], terms[0] - terms[2]).reshape(grey.shape) / 2
        return np.stack([-np.sin(steepest), np.cos(steepest)], axis=-1, out=directions)
    spread(_least_axes, grey.size, 16 * grey.size, *terms, directions.reshape(-1, 3))
    return directions


def fibre_radius(grey: np.ndarray, sizes: np.ndarray) -> float:
    """From the lag at which the grey values' correlation has halved, along the axis where that comes first.

    Two discs overlap by half when they lie 0.8 radii apart. White noise is taken out by going back from lags 1 and 2.
    """
    radii, middle = [], grey[tuple(slice(max(n // 2 - 64, 0), n // 2 + 64) for n in grey.shape)]
    middle = middle if np.ptp(middle) else grey
    for axis in np.flatnonzero(np.array(middle.shape) > 4):
        values, count = np.moveaxis(middle - middle.mean(), axis, -1), middle.shape[axis]
        power = np.abs(np.fft.rfft(values.reshape(-1, count), 2 * count)) ** 2
        covariance = np.fft.irfft(power.sum(axis=0))[: count // 2 + 1] / (count - np.arange(count // 2 + 1))
        covariance[0] = min(covariance[0], 2 * covariance[1] - covariance[2])
        if (below := np.flatnonzero(covariance < covariance[0] / 2)).size and (lag := below[0]):
            lag -= (covariance[0] / 2 - covariance[lag]) / (covariance[lag - 1] - covariance[lag])
            radii.append(lag * sizes[axis] / 0.8)
    return float(min(radii, default=2.0))


@kernel
def _least_axes(
    first: int, last: int, zz: Any, zy: Any, zx: Any, yy: Any, yx: Any, xx: Any, out: Any
) -> None:
    """The eigenvector of the least eigenvalue, in closed form. Where the image is flat there is none, and it is 0."""
    for at in range(first, last):
        mean = (np.float64(zz[at]) + yy[at] + xx[at]) / 3
        a, b, c, p, q, r = (
            zz[at] / mean - 1,
            yy[at] / mean - 1,
            xx[at] / mean - 1,
            zy[at] / mean,
            zx[at] / mean,
            yx[at] / mean,
        )
        size = math.sqrt((a * a + b * b + c * c) / 6 + (p * p + q * q + r * r) / 3)
        determinant = a * (b * c - r * r) - p * (p * c - q * r) + q * (p * r - q * b)
        angle = math.acos(min(max(determinant / (2 * size**3), -1.0), 1.0)) / 3
        least = 2 * size * math.cos(angle + 2 * math.pi / 3)
        a, b, c = a - least, b - least, c - least
        # Each row of the adjugate lies along the eigenvector. That with the largest diagonal term is the most exact.
        first_term, second, third = b * c - r * r, a * c - q * q, a * b - p * p
        if first_term >= max(second, third):
            z, y, x = first_term, q * r - p * c, p * r - q * b
        elif second >= third:
            z, y, x = q * r - p * c, second, p * q - a * r
        else:
            z, y, x = p * r - q * b, p * q - a * r, third
        length = math.sqrt(z * z + y * y + x * x)
        out[at, 0], out[at, 1], out[at, 2] = (
            (z / length, y / length, x / length) if length > 0 else (0.0, 0.0, 0.0)
        )
