"""The directions in which a porous image conducts at all."""

from collections import defaultdict
from itertools import groupby, pairwise
from operator import add, itemgetter, sub
from typing import Any

import numpy as np
from scipy import ndimage

from kappafold.micro.solver.backends.cpu import spread_map
from kappafold.micro.solver.grid import along

_SLAB_CELLS = 2**19


def percolation_projector(conducts: np.ndarray, periodic: bool, through_corners: bool) -> np.ndarray:
    """The (d, d) projector on to the directions that a connected path crosses, in units of cells.

    Between plates a path must touch both. In a periodic image it must come back to itself in another copy of the
    image, and it may do that along a diagonal alone.
    """
    dimensions = conducts.ndim
    touching = ndimage.generate_binary_structure(dimensions, dimensions if through_corners else 1)
    joins, sides = _pieces(np.pad(conducts, (0, 1), "wrap") if periodic else conducts, touching)
    roots, found = _walk(joins + _seams(sides) * periodic, dimensions)
    if not periodic:
        ends = [
            [{roots.get(piece, piece) for piece in _distinct(side).tolist()} for side in pair]
            for pair in sides
        ]
        return np.diag([float(bool(last & first - {0})) for last, first in ends])
    windings = np.array(sorted({winding for _, winding in found}), float).reshape(-1, dimensions)
    rank = np.linalg.matrix_rank(windings) if len(windings) else 0
    crossed = windings.any(axis=0)
    if rank == crossed.sum():
        return np.diag(crossed.astype(float))
    basis = np.linalg.svd(windings * conducts.shape, full_matrices=False)[2][:rank] * crossed
    return basis.T @ basis


def crossed_axes(conducts: np.ndarray, periodic: bool) -> np.ndarray:
    """For each voxel, a byte whose bit n says that its face-connected piece crosses the image along axis n."""
    return crossing_pieces(conducts, periodic)[0]


def crossing_pieces(conducts: np.ndarray, periodic: bool) -> tuple[np.ndarray, list[np.ndarray]]:
    """`crossed_axes`, and for each sort of piece that crosses, rows that span its directions in units of the image."""
    pieces, count = ndimage.label(np.pad(conducts, (0, 1), "wrap") if periodic else conducts)
    sides = [[pieces[along(axis, end)].ravel() for end in (-1, 0)] for axis in range(conducts.ndim)]
    bits = np.zeros(count + 1, np.uint8)
    if periodic:
        roots, windings = _walk(_seams(sides), conducts.ndim)
        for root, winding in windings:
            bits[root] |= sum(1 << axis for axis, by in enumerate(winding) if by)
        bits[list(roots)] = bits[list(roots.values())]
        by_piece = groupby(sorted(windings), itemgetter(0))
        spans = [np.array(own) for own in {tuple(winding for _, winding in each) for _, each in by_piece}]
    else:
        for axis, (last, first) in enumerate(sides):
            bits[np.intersect1d(_distinct(last), _distinct(first))] |= 1 << axis
        axes = np.arange(conducts.ndim)
        spans = [np.eye(len(axes))[own >> axes & 1 > 0] for own in np.unique(bits[1:]) if own]
    bits[0] = 0
    return bits[pieces[tuple(map(slice, conducts.shape))]], spans


def _seams(sides: list[Any]) -> list[Any]:
    """The joins of an image that is padded with its first layers."""
    return [(*pair, shift) for pair, shift in zip(sides, np.eye(len(sides), dtype=int).tolist(), strict=True)]


def _pieces(conducts: np.ndarray, touching: np.ndarray) -> tuple[list[Any], list[Any]]:
    """Label slabs side by side. Returns the joins of their common layers, and each axis's last and first side."""
    thickness = max(8, _SLAB_CELLS // conducts[0].size)

    def sides_of(slab: int) -> list[list[np.ndarray]]:
        pieces, _ = ndimage.label(conducts[slab * thickness : (slab + 1) * thickness + 1], touching)
        ends = ((pieces[along(axis, end)].ravel() for end in (-1, 0)) for axis in range(conducts.ndim))
        return [
            [np.where(side, side + np.int64(slab * 2 * thickness * conducts[0].size), 0) for side in pair]
            for pair in ends
        ]

    slabs = spread_map(sides_of, max(1, -(-(len(conducts) - 1) // thickness)), conducts.size)
    joins = [(before[0][0], behind[0][1], [0] * conducts.ndim) for before, behind in pairwise(slabs)]
    sides = [
        [np.concatenate([slab[axis][end] for slab in slabs]) for end in range(2)]
        for axis in range(1, conducts.ndim)
    ]
    return joins, [[slabs[-1][0][0], slabs[0][0][1]], *sides]


def _distinct(values: np.ndarray) -> np.ndarray:
    return np.unique(values[np.diff(values, prepend=-1) != 0])


def _walk(joins: list[Any], dimensions: int) -> tuple[dict[int, int], set[tuple[int, tuple[int, ...]]]]:
    """The piece that stands for each joined one, and for each closed walk, that piece and a shift in copies.

    A join is two arrays of pieces that are the same voxels, and the copy in which the second lie.
    """
    neighbours = defaultdict(list)
    for here, there, shift in joins:
        changes = ((np.diff(here, prepend=-1) != 0) | (np.diff(there, prepend=-1) != 0)) & (here > 0)
        for piece, other in set(zip(here[changes].tolist(), there[changes].tolist(), strict=True)):
            neighbours[piece].append((other, shift))
            neighbours[other].append((piece, [-by for by in shift]))
    roots, copies, windings = {}, {}, set()
    for start in neighbours:
        if start in roots:
            continue
        roots[start], copies[start], waiting = start, [0] * dimensions, [start]
        while waiting:
            piece = waiting.pop()
            for other, shift in neighbours[piece]:
                reached = list(map(add, copies[piece], shift))
                if other not in roots:
                    roots[other], copies[other] = start, reached
                    waiting.append(other)
                elif copies[other] != reached:
                    windings.add((start, tuple(map(sub, reached, copies[other]))))
    return roots, windings
