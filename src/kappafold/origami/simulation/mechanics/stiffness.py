"""The tangent stiffness of a mechanism, and the vibrations that follow from it. Units are SI."""

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import eigsh

from kappafold.origami.simulation.mechanics.kernels import add_forces, scratch_for
from kappafold.origami.simulation.mechanics.lanes import LANES, in_lanes
from kappafold.origami.simulation.mechanics.mechanism import Mechanism

_DENSE_UP_TO = 300
_CONTRAST = 200


def forces(mechanism: Mechanism, poses: np.ndarray) -> np.ndarray:
    """(poses, vertices, 3) elastic forces at as many sets of positions."""
    found, scratch = np.empty(poses.shape), scratch_for(mechanism)
    for start in range(0, len(poses), LANES):
        x = in_lanes(poses[start : start + LANES])
        force = np.zeros_like(x)
        add_forces(mechanism, x, force, scratch)
        found[start : start + LANES] = force.transpose(2, 0, 1)[: len(poses) - start]
    return found


def tangent_stiffness(mechanism: Mechanism, x: np.ndarray) -> sparse.csr_array:
    """The energy's Hessian at `x`, (3 vertices, 3 vertices), by central differences of the forces.

    Each bar gets its own copy of its two ends and of its hinge's two wing tips. All of them can then be displaced
    together, so 24 evaluations serve a sheet of any size.
    """
    count, hinges = len(mechanism.bars), len(mechanism.hinges)
    corners = np.tile(mechanism.bars, 2)
    ends = mechanism.bars[:hinges].sum(axis=1, keepdims=True)
    corners[:hinges, 2:] = mechanism.triangles[mechanism.hinges].sum(axis=2) - ends
    own = 4 * np.arange(count)[:, None]
    apart = mechanism._replace(
        bars=own + np.arange(2),
        triangles=(own[:hinges] + np.array([0, 1, 2, 1, 0, 3])).reshape(-1, 3),
        hinges=np.arange(2 * hinges).reshape(-1, 2),
    )
    delta = 1e-6 * mechanism.rest_length.min()
    blocks = np.empty((count, 12, 12))
    for column, shift in enumerate(delta * np.eye(12).reshape(12, 4, 3)):
        behind, ahead = forces(apart, np.stack([x[corners] - shift, x[corners] + shift]).reshape(2, -1, 3))
        blocks[:, :, column] = (behind - ahead).reshape(count, 12) / (2 * delta)
    places = (3 * corners[:, :, None] + np.arange(3)).reshape(count, 12)
    rows, columns = np.repeat(places, 12, axis=1).ravel(), np.tile(places, 12).ravel()
    matrix = sparse.csr_array((blocks.ravel(), (rows, columns)), shape=(x.size, x.size))
    return (matrix + matrix.T) / 2


def dynamic_matrix(
    mechanism: Mechanism, x: np.ndarray, masses: np.ndarray, free: np.ndarray
) -> sparse.csr_array:
    """M^(-1/2) K M^(-1/2) over the `free` vertices. Its eigenvalues are squared angular frequencies."""
    keep = np.flatnonzero(np.repeat(free, 3))
    scale = sparse.diags_array(np.repeat(masses, 3)[keep] ** -0.5)
    return scale @ tangent_stiffness(mechanism, x)[keep][:, keep] @ scale


def lowest_modes(matrix: sparse.csr_array, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Up to `count` of the lowest eigenvalues, rising, and their unit vectors as columns."""
    size = matrix.shape[0]
    if size <= max(_DENSE_UP_TO, 2 * count):
        return linalg.eigh(matrix.toarray(), subset_by_index=(0, min(count, size) - 1))
    values, vectors = eigsh(matrix.tocsc(), count, sigma=0, v0=np.ones(size))
    order = np.argsort(values)
    return values[order], vectors[:, order]


def highest_frequency(mechanism: Mechanism, x: np.ndarray, masses: np.ndarray, free: np.ndarray) -> float:
    """The highest angular frequency, with every hinge as stiff as it is in contact."""
    pressed = mechanism._replace(hinge_stiffness=mechanism.hinge_stiffness + mechanism.contact_stiffness)
    matrix = dynamic_matrix(pressed, x, masses, free)
    start = np.random.default_rng(0).normal(size=matrix.shape[0])
    return float(eigsh(matrix, 1, which="LA", tol=1e-3, v0=start, return_eigenvectors=False)[0] ** 0.5)


def softened(
    mechanism: Mechanism, x: np.ndarray, masses: np.ndarray, free: np.ndarray, fall: float
) -> Mechanism:
    """The mechanism with the softest bars that lower its three lowest frequencies by about the share `fall`.

    Stretching sets the time step and hardly moves a sheet. Each bar becomes a series of itself and a spring
    k = W^2 mu, with mu the reduced mass of its ends, so that none rings faster than W. To first order that
    lowers a mode's frequency by half the energy that these springs would store, as a share of the mode's.
    """
    real, hinges = mechanism.bar_stiffness, slice(len(mechanism.hinges))
    per_mass = (free / masses)[mechanism.bars].sum(axis=1)
    values, vectors = lowest_modes(dynamic_matrix(mechanism, x, masses, free), 3)
    modes = np.zeros((len(values), *x.shape))
    modes[:, free] = vectors.T.reshape(len(values), -1, 3) / np.sqrt(masses[free, None])
    start, end = mechanism.bars.T
    tension = real * np.vecdot(modes[:, end] - modes[:, start], x[end] - x[start]) / mechanism.rest_length
    # A mode that only stretches, as those of a single flap do, has no bending to preserve.
    bends = tension**2 @ (1 / real) < 0.999 * values
    by_frequency = (tension**2 @ per_mass / values)[bends].max(initial=0) / (2 * fall)
    # A flat sheet's modes stretch nothing, but its large motions do, so bars stay far stiffer than hinges.
    around = (free / masses)[mechanism.triangles[mechanism.hinges]].mean(axis=(1, 2))
    by_contrast = _CONTRAST * (around * mechanism.hinge_stiffness / mechanism.rest_length[hinges] ** 2).max()
    return mechanism._replace(bar_stiffness=1 / (1 / real + per_mass / max(by_frequency, by_contrast)))
