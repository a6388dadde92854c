"""How a medium is best solved: the order of its axes, the precision, and the memory that this takes."""

import math

import numpy as np
from scipy.fft import next_fast_len

from kappafold.micro.solver.cpu import uses_multigrid
from kappafold.micro.solver.medium import Medium

MEMORY_REMEDY = "Crop the image, lower refine, or use micro predict."


def axis_orders(shape: tuple[int, ...], periodic: bool) -> list[tuple[int, ...]]:
    """The orders of the axes to solve in: one for a periodic image, and for plates one with each axis first.

    Axis 0 needs no transform, so it takes an awkward length, and the last axis should be long to fill vectors.
    """
    order = sorted(
        range(len(shape)), key=lambda a: shape[a] >= 16 and 1 + (next_fast_len(shape[a]) == shape[a])
    )
    if periodic:
        return [tuple(order)]
    return [(first, *(axis for axis in order if axis != first)) for first in range(len(shape))]


def precision(medium: Medium, tol: float) -> type[np.floating]:
    """float32 where its round-off, magnified by the cancellation that the contrast can cause, stays below `tol`."""
    floor = medium.floor.min()
    if not floor:
        strengths = medium.scalars if medium.scalars is not None else np.linalg.eigvalsh(medium.tensors)[:, 0]
        floor = strengths[strengths > 0].min(initial=1.0) / 10
    return np.float32 if 5e-7 * (1 + 0.25 / floor) <= tol else np.float64


def bytes_needed(
    medium: Medium, shape: tuple[int, ...], periodic: bool, dtype: type[np.floating], fields: bool
) -> float:
    """The peak memory for one picture of `shape`, roughly."""
    dimensions = len(shape)
    arrays = 4.0 + (dimensions if periodic else 2)
    if uses_multigrid(medium.floor.min(), medium.scalars is not None):
        arrays += 6 if dimensions == 3 else 11
    if medium.scalars is None:
        arrays += 3**dimensions // 2 + 1 + 2 * medium.tilted * (dimensions + 3) ** 2
    if fields:
        arrays += (dimensions + 1) ** 2 + 2
    return math.prod(size + 3 for size in shape) * (3 + arrays * np.dtype(dtype).itemsize)
