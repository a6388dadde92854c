"""The areas of interfaces and the length of triple-phase boundaries, free of the voxels' staircase.

A voxel's face counts as far as it lies in the true surface, whose normal is that of the labels smoothed round it.
A line with the unit tangent t leaves |t_x| + |t_y| + |t_z| voxel edges for each unit of its length, so each edge counts
by the inverse of that sum.
"""

import math
from itertools import product
from typing import Any

import numpy as np

from kappafold._core.compiled import kernel
from kappafold._core.jobs import split

_REACH, _SIGMA = 4, 1.35


def interfaces(
    codes: np.ndarray, phases: int, spacing: np.ndarray, periodic: bool
) -> tuple[np.ndarray, float]:
    """The area (phases, phases) between each two phases, and the length along which three meet.

    In 2D these are a length and a number of points. A code of `phases` lies outside the sample.
    """
    d = codes.ndim
    padded = np.pad(codes, _REACH, "wrap" if periodic else "edge")
    strides, unit = np.array(padded.strides) // padded.itemsize, np.eye(d)
    # A picture's rows are the layers that the cores share.
    counts, steps = (np.insert(each, 1, [1] * (3 - d)) for each in (codes.shape, strides))
    areas, lengths = np.zeros((counts[0], phases, phases)), np.zeros(counts[0])
    layout = (padded.ravel(), int(_REACH * strides.sum()), steps, counts)

    def run(first: int, last: int) -> None:
        for axis in range(d):
            stencil = _stencil(unit[axis] / 2, strides)
            _faces(first, last, *layout, strides[axis], axis, *stencil, spacing.prod() / spacing, areas)
            if phases > 2 and (d == 3 or axis):
                around = tuple(np.delete(strides, axis) if d == 3 else strides)
                _edges(
                    first,
                    last,
                    *layout,
                    around,
                    *_stencil((1 - unit[axis]) / 2, strides),
                    spacing,
                    phases,
                    lengths,
                )

    split(run, len(lengths))
    total = areas.sum(axis=0)
    return total + total.T, float(lengths.sum())


def _stencil(centre: np.ndarray, strides: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The offsets (n,) and weights (d, n) of a Gaussian's gradient at a point between voxels."""
    steps = np.array(list(product(range(1 - _REACH, _REACH + 1), repeat=len(centre))))
    steps = steps[np.linalg.norm(steps - centre, axis=1) < _REACH - 0.1]
    weights = (steps - centre).T * np.exp(-0.5 * np.sum((steps - centre) ** 2, axis=1) / _SIGMA**2)
    return steps @ strides, np.ascontiguousarray(weights)


@kernel
def _gradient(codes: Any, at: int, offsets: Any, weights: Any, one: int, other: int, out: Any) -> None:
    """Of the field that is 1 in one phase, -1 in the other, and 0 elsewhere."""
    z = y = x = 0.0
    for tap in range(len(offsets)):
        code = codes[at + offsets[tap]]
        sign = np.float64(code == one) - np.float64(code == other)
        z, y, x = z + sign * weights[0, tap], y + sign * weights[-2, tap], x + sign * weights[-1, tap]
    out[0], out[-2], out[-1] = z, y, x


@kernel
def _faces(
    first: int,
    last: int,
    codes: Any,
    origin: int,
    strides: Any,
    counts: Any,
    step: int,
    axis: int,
    offsets: Any,
    weights: Any,
    face_areas: Any,
    areas: Any,
) -> None:
    normal, phases = np.empty(len(face_areas)), areas.shape[1]
    for z in range(first, last):
        for y in range(counts[1]):
            start = origin + z * strides[0] + y * strides[1]
            for at in range(start, start + counts[2]):
                one, other = codes[at], codes[at + step]
                if one == other or max(one, other) == phases:
                    continue
                _gradient(codes, at, offsets, weights, one, other, normal)
                size = squares = 0.0
                for each in range(len(normal)):
                    size += normal[each] ** 2
                    squares += (normal[each] * face_areas[each]) ** 2
                areas[z, one, other] += (
                    math.sqrt(squares) * abs(normal[axis]) / size if size > 1e-18 else face_areas[axis]
                )


@kernel
def _edges(
    first: int,
    last: int,
    codes: Any,
    origin: int,
    strides: Any,
    counts: Any,
    around: Any,
    offsets: Any,
    weights: Any,
    spacing: Any,
    phases: int,
    lengths: Any,
) -> None:
    """A line runs along an edge whose four voxels hold three phases, unless one of them lies across the diagonal."""
    u, v = np.zeros(3), np.zeros(3)
    for z in range(first, last):
        for y in range(counts[1]):
            start = origin + z * strides[0] + y * strides[1]
            for at in range(start, start + counts[2]):
                a, b = codes[at], codes[at + around[0]]
                c, d = codes[at + around[0] + around[1]], codes[at + around[1]]
                if a == c or b == d or max(a, b, c, d) == phases:
                    continue
                lines = 2 - (a == b) - (b == c) - (c == d) - (d == a)
                if lines < 1:
                    continue
                if len(spacing) == 2:
                    lengths[z] += lines
                    continue
                third = b if a != b and b != c else d
                _gradient(codes, at, offsets, weights, a, c, u)
                _gradient(codes, at, offsets, weights, third, c, v)
                edges = squares = 0.0
                for each in range(3):
                    part = u[each - 2] * v[each - 1] - u[each - 1] * v[each - 2]
                    edges += abs(part)
                    squares += (part * spacing[each]) ** 2
                lengths[z] += lines * (math.sqrt(squares) / edges if edges > 1e-9 else spacing.mean())
