"""What each voxel of a stack conducts: its phase's tensor, turned as the sample's orientation says."""

from dataclasses import dataclass

import numpy as np

from kappafold._core.errors import InputError
from kappafold.micro.cells import StackCells
from kappafold.micro.colours import label_name
from kappafold.micro.conduction.material import is_oriented, phase_tensors, stack_tensors
from kappafold.micro.orientation.kinds import Kinds, oriented_kinds
from kappafold.micro.stack import Stack


@dataclass(frozen=True)
class Cells(StackCells):
    """`levels` (labels,) are each phase's mean conductivity over its own axes."""

    levels: np.ndarray


def stack_cells(stack: Stack) -> Cells:
    tensors, fractions, d = stack_tensors(stack), stack.fractions, len(stack.shape)
    levels = tensors.trace(axis1=1, axis2=2) / tensors.shape[1]
    if stack.mask is not None:
        tensors, fractions = np.r_[tensors, 0 * tensors[:1]], np.c_[fractions * stack.share, 1 - stack.share]
    if not is_oriented(stack):
        return Cells(stack, tensors, fractions, np.arange(len(tensors)), None, levels)
    anisotropic = (tensors != tensors[:, :1, :1] * np.eye(3)).any(axis=(1, 2))
    codes = stack.codes()[0]
    kinds = oriented_kinds(stack.samples[0].orientation, codes, stack.labels, anisotropic) or Kinds(
        codes, np.arange(len(tensors)), np.tile(np.eye(3), (len(tensors), 1, 1)), np.zeros(len(tensors), bool)
    )
    _check_frames(stack, kinds, tensors)
    frames = kinds.frames[:, 3 - d :]
    turned = frames @ tensors[kinds.phases] @ frames.swapaxes(1, 2)
    turned = (turned + turned.swapaxes(1, 2)) / 2
    turned[np.abs(turned) < 1e-14 * turned.max(axis=(1, 2), keepdims=True) * (1 - np.eye(d))] = 0
    for kind in np.flatnonzero(~kinds.turned & anisotropic[kinds.phases]):
        label = stack.labels[kinds.phases[kind]]
        turned[kind] = phase_tensors({label: stack.values[label]}, d)[label]
    shares = np.bincount(kinds.codes.ravel(), minlength=len(turned)) / codes.size
    return Cells(stack, turned, shares[None], kinds.phases, kinds, levels)


def _check_frames(stack: Stack, kinds: Kinds, tensors: np.ndarray) -> None:
    """Refuse a tensor that needs more of a frame than the orientation gives, or that says too little for it."""
    for phase in np.unique(kinds.phases[kinds.turned]).tolist():
        tensor, value = tensors[phase], stack.values[stack.labels[phase]]
        start = f"The conductivity of label {label_name(stack.labels[phase])} is {value!r}"
        if kinds.about_a_fibre and not np.allclose(tensor, np.diag(tensor.diagonal()[[0, 1, 1]]), 1e-6, 0):
            raise InputError(
                f"{start}, and must be [along, across], as the sample has a direction for each voxel. For a tensor "
                "in the axes z, y, x, leave that out with --orientation none (orientation=)."
            )
        third = kinds.frames[kinds.turned & (kinds.phases == phase), 0, 2]
        flat = len(stack.shape) == 2 and np.allclose(np.abs(third), 1)
        if len(value) == 2 and not (kinds.about_a_fibre or flat):
            raise InputError(f"{start}, and must have terms for a grain's three own axes, as in [a, a, c].")
