"""Folding a flat crease pattern."""

import logging
from collections.abc import Mapping, Sequence

import numpy as np
from scipy.spatial.transform import Rotation

from kappafold.origami.simulation.material import Paper
from kappafold.origami.simulation.mechanics.equilibrium import relax
from kappafold.origami.simulation.mechanics.mesh import Edge, Face, edges_of, undirected
from kappafold.origami.simulation.mechanics.stiffness import forces
from kappafold.origami.simulation.sheet import Sheet
from kappafold.origami.simulation.statics import descent_mobility

# Creases far softer than facets make the facets stay flat where the angles asked for don't fit together.
_SOFT_CREASES = Paper(crease_ratio=0.02)
_TOLERANCES = (0.1, 0.1, 0.1, 1e-3)


def fold_up(flat_mm: np.ndarray, faces: Sequence[Face], angles: Mapping[Edge, float]) -> np.ndarray:
    """(vertices, 3) the shape whose creases come closest to `angles`, in radians and positive for valleys.

    The creases are driven there in stages, so that the pattern folds the way its mountains and valleys ask.
    The result is turned to lie as the flat pattern did.
    """
    centred = flat_mm - flat_mm.mean(axis=0)
    middle = min(faces, key=lambda face: np.linalg.norm(centred[list(face)].mean(axis=0)))
    smooth = [edge for face in faces for edge in edges_of(face) if undirected(edge) not in angles]
    sheet = Sheet(flat_mm, faces, [f"m{vertex + 1}" for vertex in middle], _SOFT_CREASES, uncreased=smooth)
    mechanism = sheet.mechanism
    targets = np.array([angles.get((i, j), 0.0) for i, j in mechanism.bars[: len(mechanism.hinges)].tolist()])
    x, mobility = flat_mm / 1e3, descent_mobility(sheet)
    imbalance = mobility @ (forces(mechanism.resting_at(targets), x[None])[0] ** 2).sum(axis=1, keepdims=True)
    for stage, tolerance in enumerate(_TOLERANCES, start=1):
        driven = mechanism.resting_at(targets * stage / len(_TOLERANCES))
        x = relax(driven, x, np.zeros((1, *x.shape)), mobility, tolerance**2 * imbalance)[0]
    if wrong := int((driven.fold_angles(x) * targets < 0).sum()):
        logging.getLogger("kappafold").warning(
            f"The pattern's creases cannot all fold at once: {wrong} of {np.count_nonzero(targets)} went the "
            "other way. Check the shape, or give a file with the folded form."
        )
    folded = (x - x.mean(axis=0)) * 1e3
    folded = Rotation.align_vectors(centred, folded)[0].apply(folded)
    return folded - folded.min(axis=0)
