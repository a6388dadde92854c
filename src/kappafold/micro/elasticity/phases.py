"""A phase's stiffness and expansion in the axes and the plane in which an image is solved.

Errors here complete a sentence that begins with the phase's name.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from kappafold._core.errors import InputError
from kappafold.micro.colours import label_name
from kappafold.micro.elasticity.material import MAX_CONTRAST, Elastic
from kappafold.micro.elasticity.voigt import PAIRS, as_strain

_IN_PLANE = [1, 2, 3]
"""The rows yy, xx and yx of a volume's."""


def checked_phases(values: Mapping[Any, Any]) -> list[Elastic]:
    """The labels' values, if they can be solved together."""
    for label, phase in values.items():
        if not isinstance(phase, Elastic):
            raise InputError(
                f"The phase of label {label_name(label)} is {phase!r}, and must be like "
                "micro.Elastic(young=3, poisson=0.35)."
            )
    moduli = np.concatenate([phase.tensor.diagonal() for phase in set(values.values())])
    if moduli.any() and moduli.max() > MAX_CONTRAST * (least := moduli[moduli > 0].min()):
        raise InputError(
            f"The stiffnesses span {least:g} to {moduli.max():g}, and the limit is a factor of "
            f"{MAX_CONTRAST:g}. Check that they share a unit, and give a pore young=0."
        )
    return list(values.values())


def in_array_axes(phase: Elastic, d: int, plane: str) -> tuple[np.ndarray, np.ndarray]:
    """The stiffness (n, n) and the expansion (n,), as a strain or NaN, of a phase that is not turned."""
    tensor, free, size = phase.tensor, _expansion(phase, along_and_across=False), len(PAIRS[d])
    if not tensor.any():
        return np.zeros((size, size)), np.zeros(size)
    if len(tensor) < size:
        raise InputError("has a 3 x 3 stiffness, and a volume needs 6 x 6.")
    if len(free) == 2 and len(tensor) == 6 and (d == 3 or plane == "strain"):
        raise InputError("needs its expansion along z, y and x, in a volume and under plane strain.")
    strain = as_strain(np.pad(free, (3 - len(free), 0)))
    if len(tensor) == size:
        return tensor, strain if d == 3 else strain[_IN_PLANE]
    return in_plane(tensor, strain, plane)


def in_own_axes(phase: Elastic, about_a_fibre: bool) -> tuple[np.ndarray, np.ndarray]:
    """The stiffness (6, 6) and the expansion (3, 3) of a solid that is to be turned."""
    tensor, free = phase.tensor, _expansion(phase, about_a_fibre)
    if len(tensor) < 6:
        raise InputError("has a 3 x 3 stiffness, and needs 6 x 6 to follow the sample's orientation.")
    if len(free) < 3:
        raise InputError("needs its expansion along all three of its own axes, as in [a, a, c].")
    return tensor, free


def in_plane(tensors: np.ndarray, expansions: np.ndarray, plane: str) -> tuple[np.ndarray, np.ndarray]:
    """Solids' stiffness (..., 6, 6) and expansion (..., 6) in the plane of y and x, under plane strain or stress."""
    if plane == "stress":
        compliances = np.linalg.inv(tensors)[..., _IN_PLANE, :][..., _IN_PLANE]
        return np.linalg.inv(compliances), expansions[..., _IN_PLANE]
    rows = tensors[..., _IN_PLANE, :]
    return rows[..., _IN_PLANE], np.linalg.solve(rows[..., _IN_PLANE], rows @ expansions[..., None])[..., 0]


def _expansion(phase: Elastic, along_and_across: bool) -> np.ndarray:
    """(3, 3), or (2, 2) if it is given in a plane."""
    free = np.array(math.nan if phase.expansion is None else phase.expansion)
    if free.shape == (2,) and (along_and_across or np.ndim(phase.young)):
        free = free[[0, 1, 1]]
    return free if free.ndim == 2 else np.diag(np.broadcast_to(free, free.shape or 3))
