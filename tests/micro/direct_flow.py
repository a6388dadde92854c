"""The flow's scheme as a sparse matrix, built by whole-array numpy and solved directly."""

from itertools import product

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph, linalg

from kappafold.micro.flow.walls import EDGE, STEP, STRETCH


def direct_permeability(fluid, periodic, spacing=1.0):
    """(d, d). Between plates, it is the diagonal of the image mirrored along every axis."""
    if not periodic:
        mirrored = np.pad(fluid, [(0, size) for size in fluid.shape], "symmetric")
        return np.diag(direct_permeability(mirrored, True, spacing).diagonal())
    d, sides, cells = fluid.ndim, np.broadcast_to(spacing, fluid.ndim), np.arange(fluid.size)
    eye = sparse.eye_array(fluid.size, format="csr")
    slopes = [(eye - eye[np.roll(cells.reshape(fluid.shape), 1, j).ravel()]) / sides[j] for j in range(d)]
    faces = np.flatnonzero([fluid & np.roll(fluid, 1, i) for i in range(d)])
    laplacian = sum(slope.T @ slope for slope in slopes)
    viscous = sparse.block_diag(
        [laplacian + sparse.diags_array(_drag(fluid, i, sides)) for i in range(d)], "csr"
    )
    gradient = sparse.vstack(slopes, "csr")[faces]
    pieces = csgraph.connected_components(gradient.T @ gradient != 0)[1]
    gradient = gradient[:, np.delete(cells, np.unique(pieces, return_index=True)[1])]
    system = sparse.block_array([[viscous[faces][:, faces], gradient], [gradient.T, None]], format="csc")
    loads = np.zeros((system.shape[0], d))
    loads[np.arange(len(faces)), faces // fluid.size] = 1
    factor = linalg.splu(system)
    solution = factor.solve(loads)
    return (2 * loads - system @ solution).T @ solution / fluid.size


def _drag(fluid, i, sides):
    """What the walls add to the plain Laplacian of the velocity along i."""
    drag, solids = np.zeros(fluid.shape), 2 - fluid - np.roll(fluid, 1, i)
    for j, way in product(set(range(fluid.ndim)) - {i}, (1, -1)):
        beside, run, going = np.roll(solids, way, j), 0, True
        for by in range(fluid.shape[j]):
            going = going & (np.roll(solids, -way * by, j) == 0)
            run = run + going
        link = 2 + beside * 2 / (3 * run - 2) + STEP * (beside == 1)
        link *= np.where(beside == 1, (sides[j] / sides[i]) ** STRETCH, 1)
        for k, side in product(set(range(fluid.ndim)) - {i, j}, (1, -1)):
            exposed = ~np.roll(fluid, way, j) & np.roll(fluid & np.roll(fluid, way, j), side, k)
            link += EDGE * (1 * exposed + np.roll(exposed, 1, i))
        drag += (beside > 0) * (link - 1) / sides[j] ** 2
    return drag.ravel()


def ordered_array(d, size, share):
    """One cell of a square array of discs or a cubic one of balls that fill `share`, and their radius.

    The ball lies off the grid's centre, so that its voxels fill about the same share as it does.
    """
    radius = size * (share / (np.pi if d == 2 else 4 / 3 * np.pi)) ** (1 / d)
    offsets = np.meshgrid(*[(np.arange(size) + shift) % size - size / 2 for shift in (0.13, 0.37, 0.29)[:d]])
    return (sum(offset**2 for offset in offsets) <= radius**2).astype(np.uint8), radius
