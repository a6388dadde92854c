"""Whether a scan's grains and features follow its axes, as plates assume.

Plates act as mirrors. They keep fibres and struts whole, which wrapping would cut. But they fold what lies askew into
a herringbone, and that error stays however large the scan is.
"""

from itertools import combinations

import numpy as np

from kappafold.micro.elasticity.cells import Cells
from kappafold.micro.elasticity.moduli import isotropic_moduli
from kappafold.micro.elasticity.voigt import orthotropic
from kappafold.micro.solver.grid import differences, pair_sums

LEANING = 0.1
"""From this `lean` on, wrapping errs less than plates. For straight fibres in a volume it is 12 degrees."""

_NEARLY_VOID = 1e-3
_SIDES, _VOXELS = (4096, 1024, 256, 100), 2**20


def lies_askew(cells: Cells) -> set[bool]:
    """For the images of a stack: whether the phases' axes are tilted, or else the features."""
    tensors, tilt = cells.tensors, 0.0
    if cells.oriented and cells.oriented.about_a_fibre:  # no fibre is quite straight, so their mean decides
        tensors, tilt = np.tensordot(cells.fractions, tensors, 1), LEANING
    roots, tilted = np.sqrt(tensors.diagonal(axis1=1, axis2=2)), ~orthotropic(len(cells.stack.shape))
    if (np.abs(tensors) > tilt * roots[:, None] * roots[..., None])[:, tilted].any():
        return {True}
    levels = isotropic_moduli(cells.tensors)[:, 1]
    return {
        lean(codes, levels / (levels.max() or 1), cells.stack.spacing) > LEANING for codes in cells.codes()
    }


def is_dense(tensors: np.ndarray) -> bool:
    """Whether every phase is stiff enough to carry load across the seams of a wrapped scan."""
    levels = isotropic_moduli(tensors)[:, 1]
    return bool(levels.min() > _NEARLY_VOID * levels.max())


def lean(codes: np.ndarray, levels: np.ndarray, spacing: np.ndarray) -> float:
    """The largest off-diagonal term of the structure tensor of `levels[codes]`, over its trace.

    A large image is represented by its middle.
    """
    side = next(side for side in _SIDES if np.minimum(codes.shape, side).prod() <= _VOXELS)
    middle = tuple(slice(max(size - side, 0) // 2, (size + side) // 2) for size in codes.shape)
    values = levels.astype(np.float32)[codes[middle]]
    axes, slopes = [axis for axis, size in enumerate(values.shape) if size > 2], []
    for axis in axes:  # Sobel's filter, since plain differences would see only the staircase's faces
        values = pair_sums(values, axis)
    for axis in axes:
        slope = differences(values, axis) * float(spacing.min() / spacing[axis])
        for other in {*axes} - {axis}:
            slope = pair_sums(slope, other)
        slopes.append(slope.ravel())
    trace = sum(float(slope @ slope) for slope in slopes)
    return max((abs(float(a @ b)) / trace for a, b in combinations(slopes, 2) if trace), default=0.0)
