"""Folding a flat crease pattern, and refusing one that paper cannot follow."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from kappafold._core.errors import InputError
from kappafold.origami.simulation.material import Paper
from kappafold.origami.simulation.mechanics.crossing import crossing_triangles
from kappafold.origami.simulation.mechanics.equilibrium import relax
from kappafold.origami.simulation.mechanics.mechanism import Mechanism, lengths
from kappafold.origami.simulation.mechanics.mesh import Edge, Face, Mesh, edges_of, undirected
from kappafold.origami.simulation.mechanics.stiffness import forces
from kappafold.origami.simulation.sheet import Sheet
from kappafold.origami.simulation.statics import descent_mobility

# Creases far softer than facets make the facets stay flat where the angles asked for don't fit together.
_SOFT_CREASES, _LOOSE_CREASES = Paper(crease_ratio=0.02), Paper(crease_ratio=0.002, softening=0)
# Each stage's share of the angles, and the share of the creases' forces that may be left unbalanced.
_STAGES = ((0.25, 0.1), (0.5, 0.1), (0.75, 0.1), (1.0, 1e-3))
_MOST_STRAIN = 0.003
# The shares of the angles asked for that each crease, and the creases on average, have to reach.
_LEAST_SHARE, _LEAST_MEAN_SHARE = 0.05, 0.4
# Folded all the way, the creases must fit together, and meet their angles this closely.
_MOST_MISS = np.radians(10)
_REMEDY = "Check the mountains and valleys, lower fold (--fold), or give a file with the folded form."


def fold_up(
    flat_mm: np.ndarray, faces: Sequence[Face], angles: Mapping[Edge, float], fold: float
) -> np.ndarray:
    """(vertices, 3) the shape whose creases come closest to the share `fold` of `angles`, in radians.

    The creases are driven there in stages, so that the pattern folds the way its mountains and valleys ask.
    The result is turned to lie as the flat pattern did.
    """
    centred = flat_mm - flat_mm.mean(axis=0)
    middle = min(faces, key=lambda face: np.linalg.norm(centred[list(face)].mean(axis=0)))
    smooth = [edge for face in faces for edge in edges_of(face) if undirected(edge) not in angles]
    sheet = Sheet(flat_mm, faces, [f"m{vertex + 1}" for vertex in middle], _SOFT_CREASES, uncreased=smooth)
    mechanism = sheet.mechanism
    hinges = [(i, j) for i, j in mechanism.bars[: len(mechanism.hinges)].tolist()]
    targets = fold * np.array([angles.get(edge, 0.0) for edge in hinges])

    def settled(x: np.ndarray, share: float, tolerance: float) -> np.ndarray:
        return _driven(sheet, mechanism, x, targets, share, tolerance)

    x = flat_mm / 1e3
    for stage in _STAGES:
        x = settled(x, *stage)
    for softenings in range(3):
        reached = mechanism.resting_at(targets).fold_angles(x)
        _require_folded(hinges, reached, targets, _MOST_MISS if fold == 1 else np.inf)
        if (strain := _strain(mechanism, x)) <= _MOST_STRAIN:
            break
        if softenings == 2:
            raise InputError(f"Folding the pattern would stretch its paper by {strain:.1%}. {_REMEDY}")
        # Bars give way to creases that don't fit together, as paper does not. Softer hinges stretch them less.
        mechanism = mechanism._replace(hinge_stiffness=mechanism.hinge_stiffness / 10)
        x = settled(x, 1.0, 1e-3)
    # Layers that have passed through each other may end up exactly on each other, but not just before.
    just_before = settled(x, 0.97, 1e-3)
    for shape in x, just_before:
        require_no_crossing(shape, sheet.mesh, "Folded that far, the pattern passes through itself", _REMEDY)
    if abs(reached).max() > np.pi + 1e-3:  # such a crease would seem folded the other way
        x = just_before
    folded = _turned_like(x * 1e3, flat_mm)
    return folded - folded.min(axis=0)


def refolding(sheet: Sheet) -> Callable[[float], np.ndarray]:
    """What gives the (vertices, 3) shape of `sheet` with its creases folded about so many times as far as they are."""
    loose = replace(sheet, clamped=[sheet.markers[vertex] for vertex in sheet.faces[0]], paper=_LOOSE_CREASES)
    angles, start = loose.mechanism.rest_angle, sheet.positions_mm

    def shape(factor: float) -> np.ndarray:
        targets = np.clip(factor * angles, -loose.mechanism.contact_angle, loose.mechanism.contact_angle)
        if abs(targets - angles).max() < 1e-9:
            return start
        return _turned_like(1e3 * _driven(loose, loose.mechanism, start / 1e3, targets, 1, 1e-5), start)

    return shape


def _driven(
    sheet: Sheet, mechanism: Mechanism, x: np.ndarray, targets: np.ndarray, share: float, tolerance: float
) -> np.ndarray:
    """The pose near `x` of hinges that rest at the `share` of `targets`, to a `tolerance` of those targets' forces."""
    mobility, drive = (
        descent_mobility(sheet),
        forces(mechanism.resting_at(targets), sheet.positions_mm[None] / 1e3)[0],
    )
    threshold = tolerance**2 * mobility @ (drive**2).sum(axis=1, keepdims=True)
    return relax(
        sheet.assembly, mechanism.resting_at(share * targets), x, np.zeros((1, *x.shape)), mobility, threshold
    )[0]


def _turned_like(points: np.ndarray, other: np.ndarray) -> np.ndarray:
    """`points` as a rigid body, as close to the `other` points as it comes."""
    centred, middle = points - points.mean(axis=0), other.mean(axis=0)
    return Rotation.align_vectors(other - middle, centred)[0].apply(centred) + middle


def require_no_crossing(points: np.ndarray, mesh: Mesh, fault: str, remedy: str) -> None:
    """Raise if two faces cut through each other."""
    if pair := crossing_triangles(points, mesh.triangles):
        first, second = mesh.face_of[list(pair)]
        raise InputError(f"{fault}: face {first} cuts through face {second}. {remedy}")


def _strain(mechanism: Mechanism, x: np.ndarray) -> float:
    """The largest change of a bar's length, as a share of it."""
    return float(abs(lengths(x, mechanism.bars) / mechanism.rest_length - 1).max())


def _require_folded(
    hinges: Sequence[Edge], reached: np.ndarray, targets: np.ndarray, most_miss: float
) -> None:
    creases = np.flatnonzero(targets)
    shares, misses = reached[creases] / targets[creases], abs(reached - targets)[creases]
    if failed := int((shares < _LEAST_SHARE).sum()):
        how, worst = f"{failed} of {len(creases)} stay flat or go the wrong way", creases[shares.argmin()]
    elif reached @ targets < _LEAST_MEAN_SHARE * targets @ targets or misses.max() > most_miss:
        how, worst = "their angles do not fit together", creases[misses.argmax()]
    else:
        return
    raise InputError(
        f"The pattern's creases cannot all fold at once: {how}. The edge {hinges[worst]} reaches "
        f"{np.degrees(reached[worst]):.0f} of {np.degrees(targets[worst]):.0f} degrees. {_REMEDY}"
    )
