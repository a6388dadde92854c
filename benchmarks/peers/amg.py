"""The periodic finite-volume tensor as one would write it with scipy and pyamg."""

import numpy as np
from scipy import sparse


def conductivity(image, values, tolerance):
    """The (d, d) tensor for labels 0, 1, ... of conductivity `values`, at a relative residual of `tolerance`."""
    import pyamg

    cells = np.asarray(values, float)[image]
    index = np.arange(cells.size, dtype=np.int32).reshape(cells.shape)
    axes = range(cells.ndim)
    faces = [2 / (1 / cells + 1 / np.roll(cells, -1, axis)) for axis in axes]
    behind = np.concatenate([np.roll(index, -1, axis).ravel() for axis in axes])
    links = sparse.csr_matrix(
        (np.ravel(faces), (np.tile(index.ravel(), cells.ndim), behind)), shape=(cells.size, cells.size)
    )
    links = links + links.T
    # The small shift removes the constant mode.
    matrix = (sparse.diags(np.ravel(links.sum(axis=1)) * (1 + 1e-12)) - links).tocsr()
    hierarchy = pyamg.ruge_stuben_solver(matrix)
    loads = np.array([(face - np.roll(face, 1, axis)).ravel() for axis, face in enumerate(faces)])
    solutions = np.array([hierarchy.solve(load, tol=tolerance, accel="cg", maxiter=500) for load in loads])
    relief = loads @ solutions.T / cells.size
    return np.diag([face.mean() for face in faces]) - (relief + relief.T) / 2
