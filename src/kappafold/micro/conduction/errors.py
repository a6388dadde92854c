"""What follows from a solve's dissipation: its sensitivity to each phase, and its sampling error."""

from typing import Any

import numpy as np

from kappafold.micro.conduction.cells import Cells
from kappafold.micro.conduction.dissipation import CONDUCTING, CONDUCTIVITY, ENERGY, FLUX, RISE, Dissipation
from kappafold.micro.conduction.interfaces import Interfaces
from kappafold.micro.uncertainty.blocks import block_edges, block_volumes
from kappafold.micro.uncertainty.sampling import mean_slopes, sampling_error


def sensitivities(
    found: Dissipation, tensors: np.ndarray, cells: Cells, interfaces: Interfaces | None
) -> list[dict[Any, np.ndarray]]:
    """The derivatives of `tensors` (batch, d, d) by each phase's conductivity and each resistance, or NaN if that is 0.

    The least energy is homogeneous in the conductivities and conductances, so a phase's part of it is k dK/dk, and an
    interface's is -R dK/dR. The schemes' shares are averaged, as befits their geometric mean. A tensor-valued phase
    keeps its shape, and k is the mean of its diagonal.
    """
    parts = np.array([*found.by_phase.values()])
    keys, levels = [*cells.stack.labels], cells.levels
    if cells.oriented or interfaces:
        resistances = interfaces.resistances if interfaces else {}
        keys, levels = [*keys, *resistances], np.r_[levels, np.negative([*resistances.values()])]
        by_kind, parts = parts, np.zeros((*parts.shape[:2], len(keys) + 1, *parts.shape[3:]))
        np.add.at(np.moveaxis(parts, 2, 0), cells.owners, np.moveaxis(by_kind, 2, 0))
        for group, energy in found.by_interface.items():
            parts[:, :, len(cells.levels) + group] += energy
    parts = parts[:, :, : len(keys)] * found.medium.unit
    sums = parts.sum(axis=2).diagonal(axis1=2, axis2=3)
    scale = np.sqrt(np.maximum(tensors.diagonal(axis1=1, axis2=2), 0) / np.maximum(sums, 1e-300))[:, :, None]
    shares = (parts * scale[..., None] * scale[..., None, :]).mean(axis=0)
    if found.medium.faces and not found.by_interface:  # elements do not tell the interfaces' part
        shares[:] = np.nan
    slopes = shares / np.where(levels != 0, levels, np.nan)[:, None, None] + 0 * tensors[:, None]
    return [dict(zip(keys, own, strict=True)) for own in slopes]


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
