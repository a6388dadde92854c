"""Nodes at which conducting cells meet without sharing a face.

No heat passes an edge or a corner, but a common node would let it. So each face-connected piece round such a node
gets an unknown of its own. The temperature is still continuous across every face, and its energy an upper bound.
"""

from dataclasses import dataclass, replace
from functools import cache
from itertools import combinations, product
from typing import Any

import numpy as np
from numba import uint64

from kappafold._core.compiled import kernel
from kappafold.micro.solver.backends.cpu import CpuBackend, spread
from kappafold.micro.solver.grid import Grid


@dataclass(frozen=True)
class SplitNodes:
    """The extra unknowns of one image, which follow the grid's in a field.

    Attributes:
        sites: the place of the node that each stands beside, in rising order.
        around, codes: (split nodes, 2^d), the place of the unknown and the code of each cell round such a node, by the
            corner that the node is of that cell. The code is -1 beyond the image.
        cells: the flat index in the image of each cell that has one at a corner.
        places: where the unknowns of those cells and nodes lie in a field, in rising order.
        corners: (cells, 2^d), each cell's unknowns in binary order, as indices into `places`.
    """

    sites: np.ndarray
    around: np.ndarray
    codes: np.ndarray
    cells: np.ndarray
    places: np.ndarray
    corners: np.ndarray


def split_nodes(grid: Grid, codes: np.ndarray, joining: np.ndarray) -> SplitNodes | None:
    """For an image (1, *cells) whose pieces are made of the kinds that are `joining`. None if no node is split."""
    d, strides = grid.dimensions, np.array(grid.strides[1:])
    offsets = np.array(list(product((0, 1), repeat=d)))
    solid = CpuBackend(np.uint8).lookup(grid, joining, codes, 0).ravel()  # type: ignore[arg-type]
    patterns, reach = np.zeros(len(solid), np.uint8), int(strides.sum())
    spread(
        _patterns,
        len(solid) - reach,
        len(solid),
        solid,
        tuple((reach - offsets @ strides).tolist()),
        patterns[reach:],
    )
    replace(grid, plates=None).clear(patterns.reshape(grid.padded))
    pieces = _pieces(d)
    nodes = _flagged(patterns, pieces.any(axis=1))
    if not len(nodes):
        return None
    pieces = pieces[patterns[nodes]]
    counts = pieces.max(axis=1)
    unknowns = np.where(pieces, grid.size + (counts.cumsum() - counts)[:, None] + pieces - 1, nodes[:, None])
    positions = np.transpose(np.unravel_index(nodes, grid.padded[1:]))[:, None] - 1 - offsets
    inside = ((positions >= 0) & (positions < grid.cells)).all(axis=2) | grid.periodic
    flat = np.ravel_multi_index(tuple(positions.transpose(2, 0, 1)), grid.cells, mode="wrap")
    node, corner = np.nonzero(pieces)
    cells, which = np.unique(flat[node, corner], return_inverse=True)
    positions = np.transpose(np.unravel_index(cells, grid.cells))[:, None] + offsets
    corners = ((positions % grid.cells if grid.periodic else positions) + 1) @ strides
    corners[which, corner] = unknowns[node, corner]
    beside = np.where(inside, codes.ravel()[flat].astype(np.int64), -1)
    places = np.union1d(corners, nodes)
    return SplitNodes(
        np.repeat(nodes, counts), unknowns, beside, cells, places, np.searchsorted(places, corners)
    )


@cache
def _pieces(d: int) -> np.ndarray:
    """(patterns, 2^d): the piece of each cell round a node, with 0 for the largest piece and for pores.

    Bit c of a pattern is set if the cell that has the node as its corner c conducts.
    """
    count = 2**d
    conducts = np.arange(2**count)[:, None] >> np.arange(count) & 1 > 0
    first = np.tile(np.arange(count), (len(conducts), 1))
    for _ in range(count):
        for a, b in combinations(range(count), 2):
            if (a ^ b).bit_count() == 1:
                joined = conducts[:, a] & conducts[:, b]
                first[joined, a] = first[joined, b] = np.minimum(first[joined, a], first[joined, b])
    sizes = ((first[:, :, None] == np.arange(count)) & conducts[:, :, None]).sum(axis=1)
    rank = np.argsort(np.argsort(-sizes, axis=1, kind="stable"), axis=1)
    return np.take_along_axis(rank, first, axis=1) * conducts


@kernel
def _patterns(first: int, last: int, solid: Any, steps: Any, out: Any) -> None:
    for start in range(first, last, 4096):
        part = out[start : min(start + 4096, last)]
        for corner in range(len(steps)):
            cells, bit = solid[start + steps[corner] :], np.uint8(1 << corner)
            for at in range(len(part)):
                part[at] |= bit if cells[at] else np.uint8(0)


@kernel
def _flagged(patterns: Any, table: Any) -> np.ndarray:
    return np.array([at for at in range(len(patterns)) if table[patterns[uint64(at)]]], np.int64)
