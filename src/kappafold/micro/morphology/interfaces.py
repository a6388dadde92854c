"""The areas of interfaces and the length of triple-phase boundaries, free of the voxels' staircase.

A voxel's face counts by its share in `surfaces.py`.
A line with the unit tangent t leaves |t_x| + |t_y| + |t_z| voxel edges for each unit of its length, so each edge counts
by the inverse of that sum.
"""

import math
from itertools import product
from typing import Any

import numpy as np

from kappafold._core.compiled import kernel
from kappafold._core.jobs import split
from kappafold.micro.surfaces import Staircase, sides

_REACH, _SIGMA = 4, 1.35


def interfaces(
    codes: np.ndarray, phases: int, spacing: np.ndarray, periodic: bool
) -> tuple[np.ndarray, float]:
    """The area (phases, phases) between each two phases, and the length along which three meet.

    In 2D these are a length and a number of points. A code of `phases` lies outside the sample.
    """
    staircase, areas = Staircase(codes, spacing, periodic), np.zeros((phases + 1, phases + 1))
    for axis in range(codes.ndim):
        faces = staircase.faces(axis)
        np.add.at(
            areas, sides(codes, faces, axis), staircase.shares(axis, faces) * spacing.prod() / spacing[axis]
        )
    return (areas + areas.T)[:phases, :phases], _triple_length(
        codes, phases, spacing, periodic
    ) if phases > 2 else 0.0


def _triple_length(codes: np.ndarray, phases: int, spacing: np.ndarray, periodic: bool) -> float:
    d = codes.ndim
    padded = np.pad(codes, _REACH, "wrap" if periodic else "edge")
    strides = np.array(padded.strides) // padded.itemsize
    # A picture's rows are the layers that the cores share.
    counts, steps = (np.insert(each, 1, [1] * (3 - d)) for each in (codes.shape, strides))
    layout, lengths = (padded.ravel(), int(_REACH * strides.sum()), steps, counts), np.zeros(counts[0])

    def run(first: int, last: int) -> None:
        for axis in range(d) if d == 3 else [1]:
            around = tuple(np.delete(strides, axis) if d == 3 else strides)
            stencil = _stencil((1 - np.eye(d)[axis]) / 2, strides)
            _edges(first, last, *layout, around, *stencil, spacing, phases, lengths)

    split(run, len(lengths))
    return float(lengths.sum())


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
