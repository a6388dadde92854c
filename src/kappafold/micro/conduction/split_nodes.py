"""Nodes round which the temperature is not continuous: where cells only touch, or a resistance parts them.

Each piece of cells that are bonded face to face round such a node gets an unknown of its own. The temperature is
still continuous across every bonded face, so its energy is still an upper bound.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import combinations, product
from typing import Any

import numpy as np
from numba import uint64

from kappafold._core.compiled import kernel
from kappafold.micro.solver.backends.cpu import spread_map
from kappafold.micro.solver.grid import Grid

_STRETCH = 2**16


@dataclass(frozen=True)
class SplitNodes:
    """The extra unknowns of one image, which follow the grid's in a field. All else are places in that field.

    Attributes:
        sites: the node that each stands beside, in rising order.
        nodes: each split node once.
        around, unknowns: (nodes, 2^d), the cell that has the node as each of its corners, and its unknown there.
        cells: those with an extra unknown, in rising order.
        corners: (cells, 2^d), their unknowns. Corners are in binary order.
    """

    sites: np.ndarray
    nodes: np.ndarray
    around: np.ndarray
    unknowns: np.ndarray
    cells: np.ndarray
    corners: np.ndarray


@cache
def faces_round_a_node(d: int) -> np.ndarray:
    """(faces, 3): the corners that the node is of the cells before and behind each face, and the face's axis."""
    pairs = [(b, a) for a, b in combinations(range(2**d), 2) if (a ^ b).bit_count() == 1]
    return np.array([(before, behind, d - (before ^ behind).bit_length()) for before, behind in pairs])


def split_nodes(grid: Grid, joining: np.ndarray, resisting: Sequence[np.ndarray] = ()) -> SplitNodes | None:
    """None if no node is split.

    Args:
        joining: a flat field of bytes, which is 1 in the cells that pieces are made of.
        resisting: flat fields that are True where a cell's far face across each axis is not bonded.
    """
    grid, d = replace(grid, plates=None), grid.dimensions
    steps = np.array(list(product((0, 1), repeat=d))) @ grid.strides[1:]
    parted = np.array(resisting) if resisting else np.zeros((0, 0), bool)

    def find(stretch: int) -> tuple[np.ndarray, np.ndarray]:
        first, last = max(stretch * _STRETCH, steps[-1]), min((stretch + 1) * _STRETCH, len(joining))
        return _find(first, last, joining, parted, steps, faces_round_a_node(d), _splits(d), _firsts(d))

    nodes, pieces = map(
        np.concatenate, zip(*spread_map(find, -(-len(joining) // _STRETCH), 4 * len(joining)), strict=True)
    )
    positions = np.unravel_index(nodes, grid.padded[1:])
    real = np.all(
        [(at > 0) & (at < size - 1) for at, size in zip(positions, grid.padded[1:], strict=True)], axis=0
    )
    if not real.any():
        return None
    nodes, pieces = nodes[real], pieces[real]
    counts = pieces.max(axis=1).astype(np.int64)
    unknowns = np.where(pieces, (grid.size - 1 + counts.cumsum() - counts)[:, None] + pieces, nodes[:, None])
    around, own = _beside(grid, nodes, -1), pieces > 0
    special = np.zeros(len(joining), bool)
    special[around[own]] = True
    cells = np.flatnonzero(special)
    corners = _beside(grid, cells, 1)
    corners[np.searchsorted(cells, around[own]), own.nonzero()[1]] = unknowns[own]
    return SplitNodes(np.repeat(nodes, counts), nodes, around, unknowns, cells, corners)


def _beside(grid: Grid, places: np.ndarray, sign: int) -> np.ndarray:
    """(places, 2^d): one step along each choice of the axes, with a periodic grid's ghosts taken as their originals."""
    found = np.zeros((len(places), 1), np.int64)
    for at, count, stride in zip(
        np.unravel_index(places, grid.padded[1:]), grid.cells, grid.strides[1:], strict=True
    ):
        both = np.stack([at, (at + sign - 1) % count + 1 if grid.periodic else at + sign], axis=1)
        found = (found[:, :, None] + stride * both[:, None]).reshape(len(places), -1)
    return found


@cache
def _firsts(d: int) -> np.ndarray:
    """(sets of bonded faces, 2^d): the first of the cells round a node to which each is joined."""
    faces = faces_round_a_node(d)
    first = np.tile(np.arange(2**d, dtype=np.uint8), (2 ** len(faces), 1))
    for _ in range(2**d // 2):
        for face, (a, b, _) in enumerate(faces):
            bonded = np.arange(len(first)) >> face & 1 > 0
            first[bonded, a] = first[bonded, b] = np.minimum(first[bonded, a], first[bonded, b])
    return first


@cache
def _splits(d: int) -> np.ndarray:
    """For each set of joining cells round a node, whether they are several pieces without any resistance."""
    faces, joins = faces_round_a_node(d), np.arange(2**2**d)[:, None] >> np.arange(2**d) & 1
    first = _firsts(d)[(joins[:, faces[:, 0]] & joins[:, faces[:, 1]]) @ 2 ** np.arange(len(faces))]
    return ((first == np.arange(2**d)) * joins).sum(axis=1) > 1


@kernel
def _find(
    first: int, last: int, joining: Any, parted: Any, steps: Any, faces: Any, splits: Any, firsts: Any
) -> tuple[np.ndarray, np.ndarray]:
    """The split nodes among these, and the piece of each cell round them: 0 for the largest piece and for the rest."""
    count = max(last - first, 0)
    patterns, flags = np.zeros(count, np.uint8), np.zeros(count, np.bool_)
    for corner in range(len(steps)):
        cells, bit = joining[first - steps[corner] :], np.uint8(1 << corner)
        for at in range(count):
            patterns[at] |= bit if cells[at] else np.uint8(0)
    for before, _, axis in faces[: len(faces) if len(parted) else 0]:
        resists = parted[axis, first - steps[before] :]
        for at in range(count):
            flags[at] |= resists[at]
    nodes, pieces, found = np.empty(count, np.int64), np.empty((count, len(steps)), np.uint8), 0
    sizes = np.empty(len(steps), np.int64)
    for at in range(count):
        pattern, bonds = patterns[at], 0
        if flags[at] or splits[pattern]:
            for face in range(len(faces)):
                before, behind, axis = faces[face]
                bonded = pattern >> before & pattern >> behind & 1
                bonds |= (bonded and not (flags[at] and parted[axis, first + at - steps[before]])) << face
            own, sizes[:] = firsts[uint64(bonds)], 0
            for corner in range(len(steps)):
                sizes[own[corner]] += pattern >> corner & 1
            sizes[sizes.argmax()], number = 0, 0
            for corner in range(len(steps)):  # from here on, `sizes` holds each piece's number
                number += sizes[corner] > 0
                sizes[corner] = number if sizes[corner] else 0
                pieces[found, corner] = sizes[own[corner]]
            nodes[found] = first + at
            found += number > 0
    return nodes[:found].copy(), pieces[:found].copy()
