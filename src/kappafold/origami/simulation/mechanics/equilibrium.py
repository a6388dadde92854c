"""Minima of a mechanism's potential energy. Units are SI.

Descent with momentum settles a small sheet in milliseconds, but needs as many steps as the fastest vibration
has cycles in the slowest. Newton's method takes over where that is too many, as on large sheets.
"""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from kappafold._core.errors import ComputationError
from kappafold._core.jobs import stop_if_cancelled
from kappafold.origami.simulation.mechanics.kernels import descend
from kappafold.origami.simulation.mechanics.lanes import LANES, in_lanes
from kappafold.origami.simulation.mechanics.mechanism import Mechanism
from kappafold.origami.simulation.mechanics.stiffness import forces, tangent_stiffness

_STEPS_PER_ROUND = 200
_DESCENT_ROUNDS, _NEWTON_ROUNDS = 50, 1000
_STEP_LENGTHS = (1.0, 0.5, 0.2, 0.0)


def relax(
    mechanism: Mechanism, start: np.ndarray, loads: np.ndarray, mobility: np.ndarray, threshold: np.ndarray
) -> np.ndarray:
    """(loads, vertices, 3) stable poses near `start`, under up to `LANES` sets of constant forces.

    Args:
        loads: (loads, vertices, 3).
        mobility: (vertices,) 1 / (m w^2) for the highest angular frequency w, and zero at the clamp.
        threshold: (loads,) a pose has settled once the sum of mobility |f|^2 is below this.
    """
    # An exactly flat or symmetric sheet would otherwise balance where a real one falls over.
    imperfection = np.random.default_rng(0).normal(0, 1e-4 * mechanism.rest_length.min(), start.shape)
    # Rounding the positions leaves this much force, however small the load.
    threshold = threshold + np.sum((4e-15 * abs(start).max()) ** 2 / mobility[mobility > 0])
    x = in_lanes([start + imperfection * (mobility[:, None] > 0)])
    state, weight, lane_mobility = (x, np.zeros_like(x)), in_lanes(loads), in_lanes([mobility])
    residual, poses, waiting = np.empty((1, LANES)), np.empty(loads.shape), np.ones(len(loads), bool)
    for _ in range(_DESCENT_ROUNDS):
        stop_if_cancelled()
        descend(mechanism, state, weight, lane_mobility, _STEPS_PER_ROUND, residual)
        # Each lane keeps the pose at which it first settled, whatever the others still need.
        poses[waiting] = x.transpose(2, 0, 1)[: len(loads)][waiting]
        waiting &= ~(residual[0, : len(loads)] <= threshold)
        if not waiting.any():
            break
    for lane in np.flatnonzero(waiting):
        poses[lane] = _newton(mechanism, poses[lane], loads[lane], mobility, threshold[lane])
    return poses


def _newton(
    mechanism: Mechanism, pose: np.ndarray, load: np.ndarray, mobility: np.ndarray, threshold: float
) -> np.ndarray:
    """Newton's method with a Levenberg-Marquardt shift. Each step is tried at four lengths, one in each lane.

    A straight step stretches the bars of facets that should turn, so a round of descent follows each.
    """
    keep = np.flatnonzero(np.repeat(mobility, 3))
    scale = np.sqrt(np.repeat(mobility, 3)[keep])
    weight, lane_mobility, shift = in_lanes([load]), in_lanes([mobility]), 1e-9
    for _ in range(_NEWTON_ROUNDS):
        stop_if_cancelled()
        residual = scale * (forces(mechanism, pose[None])[0] + load).ravel()[keep]
        if residual @ residual <= threshold:
            return pose
        if not np.isfinite(residual).all():
            break
        matrix = scale[:, None] * tangent_stiffness(mechanism, pose)[keep][:, keep] * scale
        while (factors := _factor_if_definite(matrix + shift * sparse.eye_array(len(keep)))) is None:
            shift *= 10
        step = np.zeros(pose.shape)
        step.ravel()[keep] = scale * factors.solve(residual)
        x = in_lanes([pose + length * step for length in _STEP_LENGTHS])
        descend(
            mechanism, (x, np.zeros_like(x)), weight, lane_mobility, _STEPS_PER_ROUND, np.empty((1, LANES))
        )
        trials = x.transpose(2, 0, 1)
        energies = [mechanism.energy(trial) - np.vdot(load, trial - pose) for trial in trials]
        best = int(np.argmin(np.nan_to_num(energies, nan=np.inf)))
        pose, shift = trials[best], max(1e-15, shift * (0.2, 1, 3, 10)[best])
    raise ComputationError(
        "The sheet finds no pose to rest in. Lighten the payload, clamp more of the sheet, or use thicker paper."
    )


def _factor_if_definite(matrix: sparse.sparray) -> Any:
    """Without pivoting, the diagonal of U has the signs of a symmetric matrix's eigenvalues."""
    factors = splu(matrix.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
    return factors if (factors.U.diagonal() > 0).all() else None
