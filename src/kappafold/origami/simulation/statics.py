"""The pose in which a loaded sheet rests, and its natural frequencies about that pose."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kappafold._core.errors import ComputationError
from kappafold._core.jobs import stop_if_cancelled
from kappafold.origami.simulation.checks import require_positive
from kappafold.origami.simulation.kernels import descend
from kappafold.origami.simulation.lanes import LANES
from kappafold.origami.simulation.mechanism import Mechanism
from kappafold.origami.simulation.payload import Load
from kappafold.origami.simulation.sheet import Sheet
from kappafold.origami.simulation.stiffness import dynamic_matrix, lowest_modes

GRAVITY_M_S2 = 9.80665

_TOLERANCE = 1e-7
_ROUND, _MAX_ROUNDS = 200, 20_000
_COLLAPSE = 1 / 3
_CLEAR_FOLD = np.radians(20)


@dataclass(frozen=True, eq=False)
class Sag:
    """A sheet at rest under its weight and its payload.

    Attributes:
        positions_mm: (vertices, 3).
        displacement_mm: (vertices, 3) from the shape without gravity.
        largest_mm: The furthest that a vertex moved.
        buckled: A crease turned from mountain to valley or back, or a vertex moved a third of the sheet's size.
    """

    positions_mm: np.ndarray
    displacement_mm: np.ndarray
    largest_mm: float
    buckled: bool


def sag(sheet: Sheet, payload: Load = None, *, gravity_m_s2: float = GRAVITY_M_S2) -> Sag:
    """The stable pose that the sheet settles into when it is loaded slowly."""
    [positions] = rest_poses(sheet, [sheet.masses_kg(payload)], gravity_m_s2) * 1e3
    moved = positions - sheet.positions_mm
    return Sag(positions, moved, float(np.linalg.norm(moved, axis=1).max()), has_buckled(sheet, positions))


def natural_frequencies(
    sheet: Sheet, payload: Load = None, *, count: int = 6, gravity_m_s2: float = GRAVITY_M_S2
) -> np.ndarray:
    """The `count` lowest frequencies in Hz of small, undamped vibrations about the sagged pose."""
    require_positive(count=count)
    masses = sheet.masses_kg(payload)
    [pose] = rest_poses(sheet, [masses], gravity_m_s2)
    squares, _ = lowest_modes(dynamic_matrix(sheet.mechanism, pose, masses, sheet.free), count)
    return np.sqrt(np.maximum(squares, 0)) / (2 * np.pi)


def has_buckled(sheet: Sheet, positions_mm: np.ndarray) -> bool:
    """Whether a pose, in the shaker's frame, has lost the sheet's shape."""
    rest = sheet.mechanism.rest_angle
    popped = (sheet.mechanism.fold_angles(positions_mm) * rest < 0) & (abs(rest) > _CLEAR_FOLD)
    furthest = np.linalg.norm(positions_mm - sheet.positions_mm, axis=1).max()
    return bool(popped.any() or furthest > _COLLAPSE * sheet.size_mm)


def rest_poses(sheet: Sheet, masses: Sequence[np.ndarray], gravity_m_s2: float) -> np.ndarray:
    """(loads, vertices, 3) equilibria in metres, for up to `LANES` sets of masses."""
    require_positive(gravity_m_s2=gravity_m_s2, or_zero=True)
    start = sheet.positions_mm / 1e3
    if gravity_m_s2 == 0:
        return np.stack([start] * len(masses))
    weight = weights(masses, gravity_m_s2)
    mobility = sheet.free * (sheet.stable_step_s / 2) ** 2 / sheet.masses_kg()
    enough = _TOLERANCE**2 * mobility @ weight[:, 2] ** 2
    return relax(sheet.mechanism, start, weight, mobility, enough)[: len(masses)]


def weights(masses: Sequence[np.ndarray], gravity_m_s2: float) -> np.ndarray:
    """(vertices, 3, LANES) forces of gravity."""
    return in_lanes([np.outer(lane, (0, 0, -gravity_m_s2)) for lane in masses])


def in_lanes(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """The arrays side by side along a last axis, repeated to fill all `LANES`."""
    return np.stack([arrays[lane % len(arrays)] for lane in range(LANES)], axis=-1)


def relax(
    mechanism: Mechanism, start: np.ndarray, weight: np.ndarray, mobility: np.ndarray, enough: np.ndarray
) -> np.ndarray:
    """(LANES, vertices, 3) minima of the energy, reached once the sum of mobility |f|^2 is below `enough`."""
    # An exactly flat or symmetric sheet would otherwise balance where a real one falls over.
    flaw = np.random.default_rng(0).normal(0, 1e-4 * mechanism.rest_length.min(), start.shape)
    x = in_lanes([start + flaw * (mobility[:, None] > 0)])
    state, give = (x, np.zeros_like(x)), in_lanes([mobility])
    residual, poses = np.empty((1, LANES)), np.empty((LANES, *start.shape))
    waiting = np.ones(LANES, bool)
    # Rounding the positions leaves this much force, however small the load.
    enough = enough + np.sum((4e-15 * abs(start).max()) ** 2 / mobility[mobility > 0])
    for _ in range(_MAX_ROUNDS):
        stop_if_cancelled()
        descend(mechanism, state, weight, give, _ROUND, residual)
        # Each lane keeps the pose at which it first settled, whatever the others still need.
        settled = waiting & (residual[0] <= enough)
        poses[settled] = x.transpose(2, 0, 1)[settled]
        waiting &= ~settled
        if not waiting.any():
            return poses
        if not np.isfinite(residual).all():
            break
    raise ComputationError(
        "The sheet finds no pose to rest in. Lighten the payload, clamp more of the sheet, or use thicker paper."
    )
