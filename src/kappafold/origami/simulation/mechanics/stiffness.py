"""The tangent stiffness of a mechanism as a sparse matrix, and its factors. Units are SI."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import splu

from kappafold.origami.simulation.mechanics.kernels import add_forces, add_stiffness, scratch_for
from kappafold.origami.simulation.mechanics.lanes import LANES, in_lanes
from kappafold.origami.simulation.mechanics.mechanism import Mechanism
from kappafold.origami.simulation.mechanics.mesh import Mesh

Solve = Callable[[np.ndarray], np.ndarray]

# A band is several times faster than a general sparse factor, until its memory outgrows that of the factor.
_WIDEST_BAND = 700


def forces(mechanism: Mechanism, poses: np.ndarray) -> np.ndarray:
    """(poses, vertices, 3) elastic forces at as many sets of positions."""
    found, scratch = np.empty(poses.shape), scratch_for(mechanism)
    for start in range(0, len(poses), LANES):
        x = in_lanes(poses[start : start + LANES])
        force = np.zeros_like(x)
        add_forces(mechanism, x, force, scratch)
        found[start : start + LANES] = force.transpose(2, 0, 1)[: len(poses) - start]
    return found


class Assembly:
    """Where each bar and hinge enters the stiffness matrix, which depends on the mesh and the clamp alone.

    Attributes:
        vertices: The free ones, in the order of the matrix's rows. Each has three.
    """

    def __init__(self, mesh: Mesh, free: np.ndarray) -> None:
        count, hinges = len(mesh.bars), mesh.hinge_count
        # A bar's four corners are its two ends and its hinge's two wing tips.
        self._corners = np.tile(mesh.bars, 2)
        ends = mesh.bars[:hinges].sum(axis=1, keepdims=True)
        self._corners[:hinges, 2:] = mesh.triangles[mesh.sides[:hinges]].sum(axis=2) - ends
        own = 4 * np.arange(count)[:, None]
        self._apart = {
            "bars": own + np.arange(2),
            "triangles": (own[:hinges] + np.array([0, 1, 2, 1, 0, 3])).reshape(-1, 3),
            "hinges": np.arange(2 * hinges).reshape(-1, 2),
        }
        self.vertices = _narrowest_order(self._corners, free)
        size, row_of = len(self.vertices), np.full(len(free), -1)
        row_of[self.vertices] = np.arange(size)
        rows, columns = row_of[self._corners][:, :, None], row_of[self._corners][:, None, :]
        used, self._slots = (rows >= 0) & (columns >= 0), np.full((count, 4, 4), -1)
        pairs, self._slots[used] = np.unique((rows * size + columns)[used], return_inverse=True)
        self._rows, self._columns = np.divmod(pairs, size)
        self._starts = np.searchsorted(self._rows, np.arange(size + 1))
        self._mirrored = np.searchsorted(pairs, self._columns * size + self._rows)
        self._band = 3 * int((self._rows - self._columns).max()) + 3

    def stiffness(self, mechanism: Mechanism, x: np.ndarray, inverse_masses: np.ndarray) -> sparse.bsr_array:
        """M^(-1/2) K M^(-1/2), with K the energy's Hessian at `x`. Its eigenvalues are squared angular frequencies."""
        blocks, delta = np.zeros((len(self._rows), 3, 3)), 1e-6 * mechanism.rest_length.min()
        apart = in_lanes([x]).take(self._corners.ravel(), axis=0)
        add_stiffness(mechanism._replace(**self._apart), apart, self._slots, delta, blocks)
        scale = np.sqrt(inverse_masses[self.vertices])
        blocks += blocks[self._mirrored].mT
        blocks *= (scale[self._rows] * scale[self._columns] / 2)[:, None, None]
        return sparse.bsr_array((blocks, self._columns, self._starts), shape=(3 * len(scale),) * 2)

    def factor(self, matrix: sparse.bsr_array, shift: float) -> Solve | None:
        """What solves (`matrix` + `shift` I) y = b for y, or None unless that sum is positive definite."""
        size = matrix.shape[0]
        if self._band > _WIDEST_BAND:
            shifted = (matrix + shift * sparse.eye_array(size)).tocsc()
            factors = splu(shifted, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
            # Without pivoting, the diagonal of U has the signs of a symmetric matrix's eigenvalues.
            return factors.solve if (factors.U.diagonal() > 0).all() else None
        band, (entries, places) = np.zeros((size, self._band)), self._lower_band
        band.ravel()[places] = matrix.data.ravel()[entries]
        band[:, 0] += shift
        cholesky, failed = lapack.dpbtrf(band.T, lower=True, overwrite_ab=True)
        return None if failed else partial(_solve_banded, cholesky)

    @cached_property
    def _lower_band(self) -> tuple[np.ndarray, np.ndarray]:
        """The matrix's entries on and below the diagonal, and their places in LAPACK's band storage."""
        rows = 3 * self._rows[:, None, None] + np.arange(3)[:, None]
        columns = 3 * self._columns[:, None, None] + np.arange(3)
        entries = np.flatnonzero(rows >= columns)
        return entries, (columns * (self._band - 1) + rows).ravel()[entries]


def _solve_banded(cholesky: np.ndarray, rhs: np.ndarray) -> np.ndarray:
    return lapack.dpbtrs(cholesky, rhs, lower=True)[0]


def _narrowest_order(corners: np.ndarray, free: np.ndarray) -> np.ndarray:
    """The free vertices in their own order or in Cuthill and McKee's, whichever keeps each bar's corners closer."""
    first, second = (corners[:, side].ravel() for side in np.triu_indices(4, 1))
    graph = sparse.csr_array((np.ones(len(first)), (first, second)), shape=(len(free),) * 2)
    orders = np.arange(len(free)), reverse_cuthill_mckee(graph)
    best = min(orders, key=lambda order: np.ptp(np.argsort(order)[corners], axis=1).max())
    return best[free[best]]
