"""The directions in which a porous image conducts at all."""

from collections import defaultdict

import numpy as np
from scipy import ndimage

from kappafold.micro.solver.grid import along


def percolation_projector(conducts: np.ndarray, periodic: bool, through_corners: bool) -> np.ndarray:
    """The (d, d) projector on to the directions that a connected path crosses, in units of cells.

    Between plates a path must touch both. In a periodic image it must come back to itself in another copy of the
    image, and it may do that along a diagonal alone.
    """
    dimensions = conducts.ndim
    touching = ndimage.generate_binary_structure(dimensions, dimensions if through_corners else 1)
    pieces, _ = ndimage.label(np.pad(conducts, (0, 1), "wrap") if periodic else conducts, touching)
    sides = [(pieces[along(axis, -1)].ravel(), pieces[along(axis, 0)].ravel()) for axis in range(dimensions)]
    if not periodic:
        return np.diag([float(np.intersect1d(*pair).any()) for pair in sides])
    windings = np.array(sorted(_windings(sides)), float).reshape(-1, dimensions)
    rank = np.linalg.matrix_rank(windings) if len(windings) else 0
    crossed = windings.any(axis=0)
    if rank == crossed.sum():
        return np.diag(crossed.astype(float))
    basis = np.linalg.svd(windings * conducts.shape, full_matrices=False)[2][:rank] * crossed
    return basis.T @ basis


def _windings(sides: list[tuple[np.ndarray, np.ndarray]]) -> set[tuple[int, ...]]:
    """By how many copies of the image each closed walk over the pieces is displaced."""
    joins = defaultdict(list)
    for axis, (last, first) in enumerate(sides):
        for pair in np.unique(last.astype(np.int64) << 32 | first).tolist():
            if pair:
                joins[pair >> 32].append((pair & 0xFFFFFFFF, axis, 1))
                joins[pair & 0xFFFFFFFF].append((pair >> 32, axis, -1))
    copies: dict[int, list[int]] = {}
    windings = set()
    for start in joins:
        if start in copies:
            continue
        copies[start], waiting = [0] * len(sides), [start]
        while waiting:
            piece = waiting.pop()
            for other, axis, sign in joins[piece]:
                reached = copies[piece].copy()
                reached[axis] += sign
                if other not in copies:
                    copies[other] = reached
                    waiting.append(other)
                elif copies[other] != reached:
                    windings.add(tuple(a - b for a, b in zip(reached, copies[other], strict=True)))
    return windings
