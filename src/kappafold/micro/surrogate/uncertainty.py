"""From the standard error of each link to the standard deviation of the tensor.

An error in a link moves the tensor in proportion to the energy in that link. Errors of unlike windows add as
independent ones, and those of equal windows add in full, so a repeated pattern is no surer than its one tile.
On top comes a bias that no number of cells averages away, and that grows with the windows' roughness.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from kappafold.micro.solver.grid import Array
from kappafold.micro.surrogate.windows import Windows

INTERVAL = 1.96
"""The 95% interval is this many standard deviations to either side."""

CALIBRATION_SHAPE = (4, 3)
"""Rows: the logs of the factors on scatter, total and rough total, and on off-diagonal terms. Each is a quadratic."""

ROUGH_TAIL = 3.0
"""One rough window can be off by several times its stated error. Among many unlike ones that averages out, but not
along a straight crack or in a lattice. Fitted to generated images of such kinds."""

_FLAT = 0.6
"""About the roughness of one flat, slanted interface through a window, times the number of axes."""


@dataclass(frozen=True)
class PropagatedErrors:
    """Sums over each image's cells of e (d,), the diagonal's shift if a cell's links each erred by one standard error.

    Attributes:
        scatter: (batch, d, d), the sum of e_i e_j over groups of equal windows.
        total: (batch, d), the sum of e.
        rough: (batch, d), the sum of e times how much rougher its window is than a flat interface.
    """

    scatter: Array
    total: Array
    rough: Array


def sum_rows(values: np.ndarray, rows: np.ndarray, count: int) -> np.ndarray:
    """(count, m): the sums of `values` (n, m) that share an entry of `rows`."""
    return np.transpose([np.bincount(rows, column, count) for column in values.T])


def propagate_errors(
    windows: Windows,
    shifts: Array,
    roughness: Array,
    add: Callable[[Array, np.ndarray, int], Array] = sum_rows,
    tail: float = 0.0,
) -> PropagatedErrors:
    """Sum the `shifts` e (cells, d) of the mixed cells. Training passes torch arrays, with an `add` for them.

    A rough window counts up to 1 + `tail` times, as far as it and its equals make up the whole sum.
    """
    batch, d = windows.layout.stretch.shape
    keys, groups = np.unique(windows.items << 40 | windows.likeness % (2**40 - 87), return_inverse=True)
    excess = (roughness[:, None] - _FLAT / d).clip(min=0)
    together, total = add(shifts, groups, len(keys)), add(shifts, windows.items, batch)
    if tail:
        rough = add(shifts * (excess * d / _FLAT).clip(max=1), groups, len(keys))
        together += tail * rough * np.sqrt(together / np.maximum(total[keys >> 40], 1e-30))
    products = (together[:, :, None] * together[:, None, :]).reshape(-1, d * d)
    return PropagatedErrors(
        scatter=add(products, keys >> 40, batch).reshape(batch, d, d),
        total=total,
        rough=add(shifts * excess, windows.items, batch),
    )


def deviations(propagated: PropagatedErrors, calibration: np.ndarray, log_contrast: np.ndarray) -> np.ndarray:
    """(batch, d, d): the standard deviation of each term."""
    scatter, total, rough, off_diagonal = np.exp(calibration @ contrast_powers(log_contrast).T)[
        :, :, None, None
    ]
    bias = total * propagated.total[:, None] + rough * propagated.rough[:, None]
    spread = np.sqrt(scatter**2 * propagated.scatter + bias * bias.transpose(0, 2, 1))
    return spread * np.where(np.eye(propagated.total.shape[1]), 1, off_diagonal)


def contrast_powers(log_contrast: np.ndarray) -> np.ndarray:
    """(batch, 3): the terms of a calibration's quadratics, about a contrast of 10."""
    return np.vander(log_contrast / np.log(10) - 1, CALIBRATION_SHAPE[1], increasing=True)
