"""What follows from a solve's dissipation: its sensitivity to each phase, and its sampling error."""

import numpy as np

from kappafold.micro.conduction.dissipation import CONDUCTING, CONDUCTIVITY, ENERGY, FLUX, RISE, Dissipation
from kappafold.micro.uncertainty.blocks import block_edges, block_volumes
from kappafold.micro.uncertainty.sampling import mean_slopes, sampling_error


def sensitivities(found: Dissipation, tensors: np.ndarray) -> np.ndarray:
    """(batch, phases, d, d): the derivative of `tensors` by each phase's conductivity, and NaN for a pore's.

    The least energy is homogeneous in the conductivities, so a phase's part of it is k dK/dk. The schemes' shares are
    averaged, as befits their geometric mean. A tensor-valued phase keeps its shape, and k is a third or half its trace.
    """
    medium = found.medium
    parts = np.array([*found.by_phase.values()]) * medium.unit
    sums = parts.sum(axis=2).diagonal(axis1=2, axis2=3)
    scale = np.sqrt(np.maximum(tensors.diagonal(axis1=1, axis2=2), 0) / np.maximum(sums, 1e-300))[:, :, None]
    shares = (parts * scale[..., None] * scale[..., None, :]).sum(axis=0)
    levels = medium.phases.trace(axis1=1, axis2=2) * (len(parts) / tensors.shape[1])
    return shares / np.where(levels > 0, levels, np.nan)[:, None, None] + 0 * tensors[:, None]


def sampling_errors(found: Dissipation, mask: np.ndarray | None) -> np.ndarray:
    """(2, batch, d): the relative 95% half-widths of the conductivity and of the tortuosity between plates.

    They come from the commutator q / K - dT/dx, less k over its mean for the tortuosity.
    """
    batch, *shape = found.medium.codes.shape
    volumes, edges = block_volumes(tuple(shape), mask), block_edges(tuple(shape))
    sums = np.zeros((len(shape), batch, 5, *volumes.shape))
    fields = np.empty((2, len(shape), batch, *volumes.shape))
    for axis, own in found.by_block.items():
        sums[axis] = own
    means = sums.sum(axis=tuple(range(3, sums.ndim)), keepdims=True) / volumes.sum()
    relative = sums / np.where(means > 0, means, np.inf)
    for axis, own in enumerate(sums):
        slopes = mean_slopes(own[:, RISE], own[:, CONDUCTING], edges[axis], axis)
        fields[0, axis] = relative[axis, :, FLUX] - slopes * volumes
    np.subtract(fields[0], relative[:, :, CONDUCTIVITY], out=fields[1])
    errors = sampling_error(fields, volumes, np.array([relative[:, :, ENERGY]] * 2))
    return errors.reshape(2, len(shape), batch).swapaxes(1, 2)
