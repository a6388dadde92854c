"""A mechanism's slowest and fastest vibrations, and the softer bars that they allow. Units are SI."""

import numpy as np
from scipy import linalg
from scipy.sparse.linalg import LinearOperator, eigsh

from kappafold._core.process import one_blas_thread
from kappafold.origami.simulation.mechanics.mechanism import Mechanism
from kappafold.origami.simulation.mechanics.stiffness import Assembly

_DENSE_UP_TO = 300
_CONTRAST = 200


def lowest_modes(
    assembly: Assembly, mechanism: Mechanism, x: np.ndarray, masses: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Up to `count` of the lowest squared angular frequencies, rising, and (modes, vertices, 3) of unit modal mass."""
    matrix = assembly.stiffness(mechanism, x, 1 / masses)
    size, shift = matrix.shape[0], 0.0
    with one_blas_thread():
        if size <= max(_DENSE_UP_TO, 2 * count):
            values, vectors = linalg.eigh(matrix.toarray(), subset_by_index=(0, min(count, size) - 1))
        else:
            # Rounding may put the frequency of a very limp sheet below zero.
            while (solve := assembly.factor(matrix, shift)) is None:
                shift = max(10 * shift, 1e-14 * matrix.data.max())
            inverse = LinearOperator(matrix.shape, solve, dtype=float)
            values, vectors = eigsh(
                matrix, count, sigma=-shift, OPinv=inverse, v0=np.ones(size), ncv=2 * count + 4, tol=1e-6
            )
    order, modes = np.argsort(values), np.zeros((len(values), *x.shape))
    modes[:, assembly.vertices] = vectors.T[order].reshape(len(values), -1, 3)
    return values[order], modes / np.sqrt(masses[:, None])


def highest_frequency(assembly: Assembly, mechanism: Mechanism, x: np.ndarray, masses: np.ndarray) -> float:
    """The highest angular frequency, with every hinge as stiff as it is in contact."""
    pressed = mechanism._replace(hinge_stiffness=mechanism.hinge_stiffness + mechanism.contact_stiffness)
    matrix = assembly.stiffness(pressed, x, 1 / masses)
    start = np.random.default_rng(0).normal(size=matrix.shape[0])
    with one_blas_thread():
        return float(eigsh(matrix, 1, which="LA", tol=1e-3, v0=start, return_eigenvectors=False)[0] ** 0.5)


def softened(
    assembly: Assembly, mechanism: Mechanism, x: np.ndarray, masses: np.ndarray, fall: float
) -> Mechanism:
    """The mechanism with the softest bars that lower its three lowest frequencies by about the share `fall`.

    Stretching sets the time step and hardly moves a sheet. Each bar becomes a series of itself and a spring
    k = W^2 mu, with mu the reduced mass of its ends, so that none rings faster than W. To first order that
    lowers a mode's frequency by half the energy that these springs would store, as a share of the mode's.
    """
    real, hinges = mechanism.bar_stiffness, slice(len(mechanism.hinges))
    inverse_masses = np.zeros(len(masses))
    inverse_masses[assembly.vertices] = 1 / masses[assembly.vertices]
    per_mass = inverse_masses[mechanism.bars].sum(axis=1)
    values, modes = lowest_modes(assembly, mechanism, x, masses, 3)
    start, end = mechanism.bars.T
    tension = real * np.vecdot(modes[:, end] - modes[:, start], x[end] - x[start]) / mechanism.rest_length
    # A mode that only stretches, as those of a single flap do, has no bending to preserve.
    bends = tension**2 @ (1 / real) < 0.999 * values
    by_frequency = (tension**2 @ per_mass / values)[bends].max(initial=0) / (2 * fall)
    # A flat sheet's modes stretch nothing, but its large motions do, so bars stay far stiffer than hinges.
    around = inverse_masses[mechanism.triangles[mechanism.hinges]].mean(axis=(1, 2))
    by_contrast = _CONTRAST * (around * mechanism.hinge_stiffness / mechanism.rest_length[hinges] ** 2).max()
    return mechanism._replace(bar_stiffness=1 / (1 / real + per_mass / max(by_frequency, by_contrast)))
