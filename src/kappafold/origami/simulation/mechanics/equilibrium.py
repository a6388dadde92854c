"""Minima of a mechanism's potential energy. Units are SI.

Descent with momentum settles a small sheet in milliseconds, but needs as many steps as the fastest vibration
has cycles in the slowest. Newton's method takes over where that is too many, and on all large sheets.
"""

import numpy as np
from scipy import sparse

from kappafold._core.errors import ComputationError
from kappafold._core.jobs import stop_if_cancelled
from kappafold._core.process import one_blas_thread
from kappafold.origami.simulation.mechanics.kernels import descend
from kappafold.origami.simulation.mechanics.lanes import LANES, in_lanes
from kappafold.origami.simulation.mechanics.mechanism import Mechanism, lengths
from kappafold.origami.simulation.mechanics.stiffness import Assembly, forces

_DESCENT_UP_TO = 60
_STEPS_PER_ROUND, _DESCENT_ROUNDS = 200, 50
_NEWTON_STEPS, _HALVINGS, _CORRECTIONS = 1000, 20, 4
# In radians, for any bar in one step. Beyond it the corrections no longer converge.
_MOST_TURN = 0.6


def relax(
    assembly: Assembly,
    mechanism: Mechanism,
    start: np.ndarray,
    loads: np.ndarray,
    mobility: np.ndarray,
    threshold: np.ndarray,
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
    residual, waiting = np.empty((1, LANES)), np.ones(len(loads), bool)
    poses = x.transpose(2, 0, 1)[: len(loads)].copy()
    for _ in range(_DESCENT_ROUNDS if len(start) <= _DESCENT_UP_TO else 0):
        descend(mechanism, state, weight, lane_mobility, _STEPS_PER_ROUND, residual)
        # Each lane keeps the pose at which it first settled, whatever the others still need.
        poses[waiting] = x.transpose(2, 0, 1)[: len(loads)][waiting]
        waiting &= ~(residual[0, : len(loads)] <= threshold)
        if not waiting.any():
            return poses
    taut = lengths(start, mechanism.bars)
    with one_blas_thread():
        for lane in np.flatnonzero(waiting):
            poses[lane] = _newton(
                assembly, mechanism, poses[lane], taut, loads[lane], mobility, threshold[lane]
            )
    return poses


def _newton(
    assembly: Assembly,
    mechanism: Mechanism,
    pose: np.ndarray,
    taut: np.ndarray,
    load: np.ndarray,
    mobility: np.ndarray,
    threshold: float,
) -> np.ndarray:
    """Newton's method with a Levenberg-Marquardt shift and a line search.

    A straight step stretches the bars of facets that should turn, and bars are very stiff. So each step is corrected
    until the bars have the lengths `taut` that its linear model gave them. Those also set the bars' tension in the
    next matrix, which the stretch that is left would swamp.
    """
    free, bars = assembly.vertices, mechanism.bars
    difference = sparse.csr_array(
        (np.tile([-1.0, 1.0], len(bars)), bars.ravel(), 2 * np.arange(len(bars) + 1))
    )
    to_vertices, scale = difference.T, np.sqrt(mobility[free, None])
    energy, shift = mechanism.energy(pose), 1e-9

    def moved_by(force: np.ndarray) -> np.ndarray:
        assert solve is not None
        step = np.zeros(force.shape)
        step[free] = scale * solve((scale * force[free]).ravel()).reshape(-1, 3)
        return step

    for _ in range(_NEWTON_STEPS):
        stop_if_cancelled()
        force, length = forces(mechanism, pose[None])[0] + load, lengths(pose, bars)
        if (imbalance := mobility @ np.vecdot(force, force)) <= threshold:
            return pose
        if not np.isfinite(imbalance):
            break
        tangent = mechanism._replace(rest_length=mechanism.rest_length + length - taut)
        matrix = assembly.stiffness(tangent, pose, mobility)
        while (solve := assembly.factor(matrix, shift)) is None:
            shift *= 10
        step, direction = moved_by(force), difference @ pose / length[:, None]
        first_share = min(1, _MOST_TURN / (lengths(step, bars) / length).max())
        for share in first_share * 0.5 ** np.arange(_HALVINGS):
            trial, taut = pose + share * step, length + share * np.vecdot(direction, difference @ step)
            for _ in range(_CORRECTIONS):
                excess = mechanism.bar_stiffness * (lengths(trial, bars) - taut)
                trial -= moved_by(to_vertices @ (excess[:, None] * direction))
            # The last steps gain less than the energy's rounding error.
            if (stored := mechanism.energy(trial)) - np.vdot(load, trial - pose) <= energy * (
                1 + 1e-9
            ) + threshold:
                break
        pose, energy, shift = trial, stored, max(1e-15, shift * (0.2 if share == 1 else min(10, 1 / share)))
    raise ComputationError(
        "The sheet finds no pose to rest in. Lighten the payload, clamp more of the sheet, or use thicker paper."
    )
