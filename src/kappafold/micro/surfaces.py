"""The smooth surface that a staircase of voxel faces stands for.

A staircase has 4/pi of a circle's length and 3/2 of a ball's area, however fine it is. A face across the axis e stands
for the share |n . e| of its own area, where n is the normal of the smoothed image.
"""

from functools import cache
from typing import Any

import numpy as np
from numba import uint64

from kappafold._core.compiled import kernel
from kappafold.micro.solver.backends.cpu import spread

SMOOTHING, _REACH = 1.5, 4
"""The Gaussian's standard deviation and its cut-off, in voxels."""


class Staircase:
    """The faces between the `regions` of an image, which are whole numbers. A face goes by the voxel before it."""

    def __init__(self, regions: np.ndarray, spacing: np.ndarray, periodic: bool) -> None:
        self.regions, self.spacing, self.periodic = regions, np.asarray(spacing, float), periodic
        self._padded = np.pad(regions, _REACH, "wrap" if periodic else "edge")

    def faces(self, axis: int) -> np.ndarray:
        """(d, n): the position of the voxel before each face across `axis`."""
        regions = self.regions
        ahead = [slice(_REACH + (other == axis), -_REACH + (other == axis)) for other in range(regions.ndim)]
        return np.array(
            np.unravel_index(np.flatnonzero(regions != self._padded[tuple(ahead)]), regions.shape), np.int32
        )

    def shares(self, axis: int, faces: np.ndarray) -> np.ndarray:
        """|n . e| of these faces. It is exactly 1 on a plane across the axis."""
        padded, (offsets, weights) = self._padded, _slopes(self.regions.ndim, axis)
        strides = np.array(padded.strides) // padded.itemsize
        places, scales = strides @ (faces + _REACH), np.ones(3)
        scales[: padded.ndim] = self.spacing[axis] / self.spacing
        shares, geometry = np.empty(len(places)), (axis, strides[axis], offsets @ strides, weights, scales)
        spread(_shares, len(places), 64 * len(places), padded.ravel(), places, *geometry, shares)
        return shares


def sides(image: np.ndarray, faces: np.ndarray, axis: int) -> tuple[np.ndarray, np.ndarray]:
    """An image's values before and behind each of these faces across `axis`."""
    behind = list(faces)
    behind[axis] = (behind[axis] + 1) % image.shape[axis]
    return image[tuple(faces)], image[tuple(behind)]


@cache
def _slopes(d: int, axis: int) -> tuple[np.ndarray, np.ndarray]:
    """Offsets (n, d) to the voxels on the near side of a face's centre, and their weights (3, n) in the gradient there.

    The weights are whole numbers, so that what cancels by symmetry cancels exactly.
    """
    offsets = np.indices([2 * _REACH + 1] * d).reshape(d, -1).T - _REACH
    from_centre = offsets - np.eye(d)[axis] / 2
    squares = (from_centre**2).sum(axis=1)
    near = (squares < _REACH**2) & (offsets[:, axis] <= 0)
    weights = np.zeros((3, near.sum()), np.int32)
    weights[:d] = np.rint(2**16 * from_centre[near].T * np.exp(-squares[near] / (2 * SMOOTHING**2)))
    return offsets[near], weights


@kernel
def _shares(
    first: int,
    last: int,
    padded: Any,
    places: Any,
    axis: int,
    stride: int,
    jumps: Any,
    weights: Any,
    scales: Any,
    out: Any,
) -> None:
    """The gradient of the image that is 1 in the region before the face, -1 in that behind it, and else 0."""
    signs = np.empty(len(jumps), np.int32)
    for face in range(first, last):
        at, ahead = places[face], places[face] + stride
        own, across = padded[at], padded[ahead]
        for tap in range(len(jumps)):  # each with its mirror image in the face's centre
            near, far = padded[uint64(at + jumps[tap])], padded[uint64(ahead - jumps[tap])]
            signs[tap] = np.int32(near == own) + (far == across) - np.int32(near == across) - (far == own)
        sideways, normal = 0.0, 1.0
        for component in range(3):
            total = np.int32(0)
            for tap in range(len(jumps)):
                total += signs[tap] * weights[component, tap]
            if component == axis:
                normal += abs(total)
            else:
                sideways += (total * scales[component]) ** 2
        out[face] = 1 / np.sqrt(1 + sideways / normal**2)
