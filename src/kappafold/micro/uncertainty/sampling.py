"""How far a field's mean over one sample may lie from the material's, judged from that sample alone.

The mean is the field's longest wave. In a stationary medium the next longest cosine waves are as strong as it is, and
independent, so their mean square estimates its variance, with a degree of freedom for each.

To first order an effective property scatters as the mean of one field. For a phase's fraction that is its indicator.
For conduction it is q - K grad T, and for stiffness stress - C strain, with the sample's own effective K or C.
"""

import math
from typing import Any

import numpy as np

from kappafold._core.compiled import kernel

_FEWEST_WAVES, _MOST_WAVES = 5, 24
_LONG = 0.6
"""A wave is long while the square of its wavenumber times the correlation length stays below this."""

_UNCORRELATED = 0.1
_CONCENTRATION_POWER = 0.12


def sampling_error(sums: np.ndarray, volumes: np.ndarray, energy: np.ndarray | None = None) -> np.ndarray:
    """(n,): the 95% half-width of the mean of each of n fields, in their own unit. NaN for a single block.

    Args:
        sums: (n, *blocks), each field summed over the blocks of `blocks.block_edges`, with 0 outside a mask.
        volumes: (*blocks), from `blocks.block_volumes`.
        energy: like `sums`, the dissipated or stored energy of each field's load. Where it gathers in a few paths,
            the first order falls short, and the interval is widened.
    """
    blocks = (1,) * (3 - volumes.ndim) + volumes.shape
    fields = np.ascontiguousarray(sums, float).reshape(-1, *blocks)
    energies = fields[:0] if energy is None else np.ascontiguousarray(energy, float).reshape(fields.shape)
    return _half_widths(fields, volumes.reshape(blocks), energies)


def mean_slopes(sums: np.ndarray, weights: np.ndarray, edges: np.ndarray, axis: int) -> np.ndarray:
    """(n, *blocks): each block's mean slope along `axis` of a field that is 0 on both plates.

    The field, such as the fluctuation of temperature or of displacement, need not be known in pores.

    Args:
        sums, weights: (n, *blocks), its sums over the voxels where it is known, and their number.
        edges: the blocks' edges along `axis`.
    """
    shape = (math.prod(sums.shape[: axis + 1]), len(edges) - 1, -1)
    lines = (np.ascontiguousarray(each).reshape(shape) for each in (sums, weights))
    return _slopes(*lines, edges).reshape(sums.shape)


@kernel
def _slopes(sums: Any, weights: Any, edges: Any) -> np.ndarray:
    slopes, count = np.empty(sums.shape), sums.shape[1]
    for outer in range(len(sums)):
        for inner in range(sums.shape[2]):
            before = 0.0
            for at in range(count):
                behind = 0.0
                if at + 1 < count:
                    weight = weights[outer, at, inner] + weights[outer, at + 1, inner]
                    behind = (
                        (sums[outer, at, inner] + sums[outer, at + 1, inner]) / weight if weight else before
                    )
                slopes[outer, at, inner], before = (behind - before) / (edges[at + 1] - edges[at]), behind
    return slopes


@kernel
def _half_widths(fields: Any, volumes: Any, energies: Any) -> np.ndarray:
    widths, shape, flat = np.empty(len(fields)), volumes.shape, volumes.ravel()
    total, centred = flat.sum(), np.empty(shape)
    cosines = np.empty((3, _MOST_WAVES + 1, max(shape)))
    for axis in range(3):
        for at in range(shape[axis]):
            first = math.cos(math.pi * (at + 0.5) / shape[axis])
            cosines[axis, 0, at], cosines[axis, 1, at] = 1.0, first
            for wave in range(2, _MOST_WAVES + 1):
                cosines[axis, wave, at] = (
                    2 * first * cosines[axis, wave - 1, at] - cosines[axis, wave - 2, at]
                )
    for item in range(len(fields)):
        sums, out = fields[item].ravel(), centred.ravel()
        mean = sums.sum() / total
        for at in range(len(flat)):
            out[at] = sums[at] - mean * flat[at]
        variance, waves = _mean_square(centred, volumes, cosines)
        # The waves of a masked field overlap, and say less than their number suggests.
        freedom = max(waves * np.count_nonzero(flat) / len(flat), 1.0)
        widths[item] = _student(freedom) * math.sqrt(variance / total) if waves else math.nan
        if len(energies):
            energy, squares = energies[item].ravel(), 0.0
            for at in range(len(flat)):
                squares += energy[at] ** 2 / max(flat[at], 1.0)
            if squares:
                widths[item] *= (squares * total / energy.sum() ** 2) ** _CONCENTRATION_POWER
    return widths


@kernel
def _mean_square(field: Any, volumes: Any, cosines: Any) -> tuple[float, int]:
    """The strength of the longest waves, extrapolated to an endless one, and how many were taken."""
    depth, height, width = field.shape
    z2, y2, x2 = _squared_reach(field, 0), _squared_reach(field, 1), _squared_reach(field, 2)
    # For each pair of waves along z and y, the first wave along x that has not been taken.
    following = np.zeros((min(depth, _MOST_WAVES + 1), min(height, _MOST_WAVES + 1)), np.int64)
    following[0, 0], total, taken, inside = 1, 0.0, 0, volumes.sum()
    while taken < _MOST_WAVES:
        least, a, b = math.inf, 0, 0
        for i in range(following.shape[0]):
            for j in range(following.shape[1]):
                shortness = z2 * i * i + y2 * j * j + x2 * following[i, j] ** 2
                if following[i, j] < width and shortness < least:
                    least, a, b = shortness, i, j
        if least == math.inf or (least > _LONG and taken >= _FEWEST_WAVES):
            break
        c, amplitude, mean, norm = following[a, b], 0.0, 0.0, 0.0
        following[a, b] += 1
        for z in range(depth):
            for y in range(height):
                for x in range(width):
                    wave = cosines[0, a, z] * cosines[1, b, y] * cosines[2, c, x]
                    amplitude += wave * field[z, y, x]
                    mean += wave * volumes[z, y, x]
                    norm += wave * wave * volumes[z, y, x]
        total += (1 + least) * amplitude**2 / max(norm - mean**2 / inside, 1e-9 * inside)
        taken += 1
    return total / max(taken, 1), taken


@kernel
def _squared_reach(field: Any, axis: int) -> float:
    """(pi times the correlation length over the sample's length)^2 along an axis, less a block's own length."""
    count, flat = field.shape[axis], field.ravel()
    step = (field.shape[1] * field.shape[2], field.shape[2], 1)[axis]
    length, variance = 0.5, 0.0
    for lag in range(count // 2 + 1):
        product = 0.0
        for start in range(0, len(flat), count * step):
            for at in range(start, start + (count - lag) * step):
                product += flat[at] * flat[at + lag * step]
        if lag == 0:
            variance = product / count
        elif product > _UNCORRELATED * variance * (count - lag):
            length += product / (variance * (count - lag))
        else:
            break
    return (math.pi / count) ** 2 * (length**2 - 0.2)


@kernel
def _student(freedom: float) -> float:
    """The 97.5% point of Student's t by Fisher's series, which is within 1% from 2 degrees of freedom up."""
    return 1.96 + (2.3723 + (2.8225 + (2.5558 + 1.5895 / freedom) / freedom) / freedom) / freedom
