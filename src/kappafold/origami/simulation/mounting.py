"""Where a sheet is held, and where payloads go."""

from collections.abc import Sequence

import numpy as np

from kappafold._core.errors import InputError
from kappafold.origami.simulation.mesh import Face
from kappafold.origami.simulation.sheet import Place

Clamp = str | Sequence[str]
"""The name of a part of the sheet, or a list of markers."""

# Each part is the facets that lie furthest along (x, z).
_PARTS = {"corner": (-1, -1), "bottom": (0, -1), "top": (0, 1), "left": (-1, 0), "right": (1, 0)}
PLACE_NAMES = "abcdefgh"


def clamped_markers(clamp: Clamp, layout: np.ndarray, faces: Sequence[Face]) -> tuple[str, ...]:
    """The markers of the lower left facet, or of one border. `layout` is (vertices, 2): rightwards and upwards.

    A border that is straight in `layout` may be a zigzag in space. Where it is not, it would be a pivot.
    """
    if not isinstance(clamp, str):
        return tuple(clamp)
    if clamp not in _PARTS:
        raise InputError(f"clamp is {clamp!r}, and must be {', '.join(_PARTS)} or a list of markers.")
    reach = layout @ _PARTS[clamp]
    if clamp == "corner":
        held = max(faces, key=lambda face: reach[list(face)].mean())
    else:
        held = tuple(np.flatnonzero(reach >= reach.max() - 1e-6 * np.ptp(layout)))
    return tuple(f"m{vertex + 1}" for vertex in sorted(held))


def places_along(row: Sequence[int]) -> dict[str, Place]:
    """Eight places, a to h, evenly spaced along a chain of vertices."""
    places = {}
    for name, distance in zip(PLACE_NAMES, np.linspace(0, len(row) - 1, len(PLACE_NAMES)), strict=True):
        edge = min(int(distance), len(row) - 2)
        places[name] = (f"m{row[edge] + 1}", f"m{row[edge + 1] + 1}", float(distance - edge))
    return places
