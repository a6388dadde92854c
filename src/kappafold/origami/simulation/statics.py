"""The pose in which a loaded sheet rests, and its natural frequencies about that pose."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from kappafold._core.process import one_blas_thread
from kappafold.origami.simulation.checks import require_positive
from kappafold.origami.simulation.mechanics.crossing import crossing_triangles
from kappafold.origami.simulation.mechanics.equilibrium import relax
from kappafold.origami.simulation.mechanics.mechanism import area_vectors
from kappafold.origami.simulation.mechanics.modes import lowest_modes
from kappafold.origami.simulation.payload import Load
from kappafold.origami.simulation.sheet import Sheet

GRAVITY_M_S2 = 9.80665

_TOLERANCE = 1e-6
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
    squares, _ = lowest_modes(sheet.assembly, sheet.mechanism, pose, masses, count)
    return np.sqrt(np.maximum(squares, 0)) / (2 * np.pi)


def has_buckled(sheet: Sheet, positions_mm: np.ndarray) -> bool:
    """Whether a pose, in the shaker's frame, has lost the sheet's shape."""
    rest = sheet.mechanism.rest_angle
    inverted = (sheet.mechanism.fold_angles(positions_mm) * rest < 0) & (abs(rest) > _CLEAR_FOLD)
    furthest = np.linalg.norm(positions_mm - sheet.positions_mm, axis=1).max()
    return bool(inverted.any() or furthest > _COLLAPSE * sheet.size_mm)


def has_crossed(sheet: Sheet, positions_mm: np.ndarray) -> bool:
    """Whether facets cut through each other in a pose. The model has no contact but that between neighbours."""
    normals = area_vectors(positions_mm, sheet.mesh.triangles)
    # A sheet that faces one way throughout has no layers, which spares most runs the search.
    if (normals @ normals.sum(axis=0) > 0).all():
        return False
    return crossing_triangles(positions_mm, sheet.mesh.triangles) is not None


def rest_poses(sheet: Sheet, masses: Sequence[np.ndarray], gravity_m_s2: float) -> np.ndarray:
    """(loads, vertices, 3) equilibria in metres, for up to `LANES` sets of masses."""
    require_positive(gravity_m_s2=gravity_m_s2, or_zero=True)
    start = sheet.positions_mm / 1e3
    if gravity_m_s2 == 0:
        return np.stack([start] * len(masses))
    loads, mobility = weights(masses, gravity_m_s2), descent_mobility(sheet)
    thresholds = _TOLERANCE**2 * (loads[:, :, 2] ** 2 * mobility).sum(axis=1)
    settle = partial(relax, sheet.assembly, sheet.mechanism, mobility=mobility)
    poses = settle(start, loads, threshold=thresholds)
    for n, pose in enumerate(poses):
        if (push := _toppling(sheet, pose, masses[n])) is not None:
            [poses[n]] = settle(pose + push, loads[n, None], threshold=thresholds[n, None])
    return poses


def _toppling(sheet: Sheet, pose: np.ndarray, masses: np.ndarray) -> np.ndarray | None:
    """A small displacement that tips over a sheet that only balances, as a flat upright one may. None if it stands."""
    with one_blas_thread():
        if sheet.assembly.factor(sheet.assembly.stiffness(sheet.mechanism, pose, 1 / masses), 0):
            return None
    [mode] = lowest_modes(sheet.assembly, sheet.mechanism, pose, masses, 1)[1]
    return mode * 0.05 * sheet.mechanism.rest_length.min() / mode.flat[abs(mode).argmax()]


def weights(masses: Sequence[np.ndarray], gravity_m_s2: float) -> np.ndarray:
    """(loads, vertices, 3) forces of gravity."""
    return np.multiply.outer(np.array(masses), np.array([0, 0, -gravity_m_s2]))


def descent_mobility(sheet: Sheet) -> np.ndarray:
    """(vertices,) how far a unit force may move each in one stable step of `relax`."""
    return sheet.free * (sheet.stable_step_s / 2) ** 2 / sheet.masses_kg()
