"""Each voxel's stiffness and expansion: its phase's, turned as the sample's orientation says."""

from dataclasses import dataclass

import numpy as np

from kappafold._core.errors import InputError
from kappafold.micro.cells import StackCells
from kappafold.micro.colours import label_name
from kappafold.micro.elasticity.material import Elastic
from kappafold.micro.elasticity.phases import checked_phases, in_array_axes, in_own_axes, in_plane
from kappafold.micro.elasticity.voigt import as_strain, turned
from kappafold.micro.orientation.kinds import oriented_kinds
from kappafold.micro.stack import Stack

_ROUND_A_FIBRE = np.array([[1, 0, 0], [0, 0.8, -0.6], [0, 0.6, 0.8]])
_ALIKE = 5e-3
"""Constants are often typed to three digits."""


@dataclass(frozen=True)
class Cells(StackCells):
    """`expansions` (kinds, n) are in array axes, and NaN where they are unknown."""

    expansions: np.ndarray


def stack_cells(stack: Stack, plane: str) -> Cells:
    d, phases, fractions = len(stack.shape), checked_phases(stack.own_values), stack.fractions
    if d == 3 and plane == "stress":
        raise InputError("plane is 'stress', which is for 2D images, and this one is a volume. Leave it out.")
    if stack.mask is not None:
        phases, fractions = [*phases, Elastic(0)], np.c_[fractions * stack.share, 1 - stack.share]
    kinds, owners, orientation = None, np.arange(len(phases)), stack.samples[0].orientation
    if orientation is not None:
        anisotropic = np.array([phase.anisotropic for phase in phases])
        kinds = oriented_kinds(orientation, stack.codes()[0], stack.labels, anisotropic)
    if kinds:
        owners = kinds.phases
        fractions = np.bincount(kinds.codes.ravel(), minlength=len(owners))[None] / kinds.codes.size
    tensors, expansions = np.zeros((len(owners), 3 * d - 3, 3 * d - 3)), np.zeros((len(owners), 3 * d - 3))
    for owner, label in enumerate(stack.labels):
        own = np.flatnonzero(owners == owner)
        try:
            if kinds and kinds.turned[own].any():
                found = _turned(phases[owner], kinds.frames[own], kinds.about_a_fibre)
                tensors[own], expansions[own] = found if d == 3 else in_plane(*found, plane)
            else:
                tensors[own], expansions[own] = in_array_axes(phases[owner], d, plane)
        except InputError as error:
            raise InputError(f"The phase of label {label_name(label)} {error}") from None
    return Cells(stack, tensors, fractions, owners, kinds, expansions)


def _turned(phase: Elastic, frames: np.ndarray, about_a_fibre: bool) -> tuple[np.ndarray, np.ndarray]:
    """The stiffness (frames, 6, 6) and expansion (frames, 6) in array axes."""
    tensor, free = in_own_axes(phase, about_a_fibre)
    if about_a_fibre:
        scale = np.sqrt(np.outer(tensor.diagonal(), tensor.diagonal()))
        if (np.abs(turned(tensor, _ROUND_A_FIBRE) - tensor) > _ALIKE * scale).any() or (
            np.abs(_ROUND_A_FIBRE @ free @ _ROUND_A_FIBRE.T - free).max() > _ALIKE * np.abs(free).max()
        ):
            raise InputError(
                "must be the same all round its own axis 1, as the sample has a direction for each voxel. Give "
                "young and expansion as [along, across]. For constants in the axes z, y, x, leave the directions "
                "out with --orientation none (orientation=)."
            )
    # Only what is not isotropic is turned, so that phases which expand alike still do so exactly.
    alike = free[0, 0] * np.eye(3)
    return turned(tensor, frames), as_strain(alike + frames @ (free - alike) @ frames.swapaxes(1, 2))
