"""Where a sheet is held, and where payloads go."""

import math
from collections.abc import Sequence

import numpy as np

from kappafold._core.errors import InputError
from kappafold.origami.simulation.mechanics.mesh import Face
from kappafold.origami.simulation.sheet import Place, in_one_line

Clamp = str | Sequence[str]
"""The name of a part of the sheet, or a list of markers."""

# Each part is the facets that lie furthest along (x, z).
_PARTS = {"corner": (-1, -1), "bottom": (0, -1), "top": (0, 1), "left": (-1, 0), "right": (1, 0)}
PLACE_NAMES = "abcdefgh"


def clamped_markers(
    clamp: Clamp, layout: np.ndarray, points: np.ndarray, faces: Sequence[Face]
) -> tuple[str, ...]:
    """The markers of the lower left facet, or of one border.

    `layout` is (vertices, 2), rightwards and upwards before folding, and `points` is the shape in space. A
    border that is straight in space would be a pivot, so the facets along it are held too.
    """
    if not isinstance(clamp, str):
        return tuple(clamp)
    if clamp not in _PARTS:
        raise InputError(f"clamp is {clamp!r}, and must be {', '.join(_PARTS)} or a list of markers.")
    reach = layout @ _PARTS[clamp]
    if clamp == "corner":
        held = set(max(faces, key=lambda face: reach[list(face)].mean()))
    else:
        held = set(np.flatnonzero(reach >= reach.max() - 1e-6 * np.ptp(layout)).tolist())
        if in_one_line(points[list(held)]):
            along = [face for face in faces if len(held.intersection(face)) > 1]
            along = along or [face for face in faces if held.intersection(face)]
            held = held.union(*along) if len(held.union(*along)) < len(points) else set(along[0])
    return tuple(f"m{vertex + 1}" for vertex in sorted(held))


def places_along(row: Sequence[int]) -> dict[str, Place]:
    """Eight places, a to h, evenly spaced along a chain of vertices."""
    places = {}
    for name, distance in zip(PLACE_NAMES, np.linspace(0, len(row) - 1, len(PLACE_NAMES)), strict=True):
        before, after = row[math.floor(distance)], row[math.ceil(distance)]
        places[name] = (f"m{before + 1}", f"m{after + 1}", float(distance % 1))
    return places
