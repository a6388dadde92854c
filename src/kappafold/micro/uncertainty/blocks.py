"""The coarse grid of blocks on which sampling errors are estimated."""

import math
from functools import lru_cache, reduce

import numpy as np

_BLOCKS = {2: 32**2, 3: 14**3}
_LEAST_SIDE = 4


@lru_cache(maxsize=64)
def block_edges(shape: tuple[int, ...]) -> tuple[np.ndarray, ...]:
    """For each axis, the index at which each block starts, and then the axis' length.

    Blocks are near cubes, at most a few thousand, and the same whichever way the image is turned.
    """
    side = max(_LEAST_SIDE, (math.prod(shape) / _BLOCKS[len(shape)]) ** (1 / len(shape)))
    counts = [min(max(round(size / side), min(size, 4)), 64) for size in shape]
    return tuple(np.arange(count + 1) * size // count for count, size in zip(counts, shape, strict=True))


def block_sums(values: np.ndarray, dimensions: int) -> np.ndarray:
    """The sum over each block of the last `dimensions` axes, in float64. A kernel of one's own can be faster."""
    first = values.ndim - dimensions
    for axis, edges in enumerate(block_edges(values.shape[first:]), first):
        values = np.add.reduceat(values, edges[:-1], axis, np.float64)
    return values


def block_volumes(shape: tuple[int, ...], mask: np.ndarray | None = None) -> np.ndarray:
    """The number of voxels in each block, or of those inside `mask`."""
    return _box_volumes(shape) if mask is None else block_sums(mask, len(shape))


@lru_cache(maxsize=64)
def _box_volumes(shape: tuple[int, ...]) -> np.ndarray:
    return reduce(np.multiply.outer, map(np.diff, block_edges(shape))).astype(float)
