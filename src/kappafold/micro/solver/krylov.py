"""Preconditioned conjugate gradients for a batch of pictures, on any kernels."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Protocol

import numpy as np

from kappafold._core.errors import ComputationError
from kappafold._core.jobs import stop_if_cancelled
from kappafold.micro.solver.element import Elements
from kappafold.micro.solver.grid import Array
from kappafold.micro.solver.volume import Volumes

if TYPE_CHECKING:
    from kappafold.micro.solver.backends import Kernels

MAX_STEPS = 50_000


class Preconditioner(Protocol):
    """Writes z = M^-1 r. The spectrum of M^-1 A lies above `floor`: for certain if `proven`, else as a rule."""

    floor: np.ndarray
    proven: bool

    def __call__(self, r: Array, z: Array) -> None: ...


Monitor = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""Takes r.z and the step length for each picture, as (steps, batch) since the last call; returns who goes on."""


def conjugate_gradients(
    operator: Elements | Volumes,
    precondition: Preconditioner,
    kernels: "Kernels",
    u: Array | None,
    r: Array,
    monitor: Monitor,
    noise: np.ndarray,
) -> None:
    """Improve `u`, whose residual is `r`, in place until `monitor` is content. None keeps no solution.

    Nothing leaves the device between two checks. A picture takes steps of length 0 once it is finished, or once
    r.z is below its `noise`: with pores, round-off has parts that no temperature balances, and would diverge.
    """
    grid = operator.grid
    p, scratch = kernels.zeros(grid.padded), kernels.zeros(grid.padded)
    going = one = kernels.put(np.ones(grid.batch))
    previous, audible = 0 * one, kernels.put(noise)
    for _ in range(MAX_STEPS // kernels.steps_between_checks):
        record = []
        for _ in range(kernels.steps_between_checks):
            precondition(r, scratch)
            rz = kernels.dot(grid, r, scratch)
            going = going * (rz > audible)
            kernels.combine(grid, p, going * quotient(rz, previous), scratch, going)
            grid.wrap(p)
            length = quotient(rz, kernels.apply(operator, p, scratch))
            if u is not None:
                kernels.combine(grid, u, one, p, length)
            kernels.combine(grid, r, one, scratch, -length)
            record += [rz, length]
            previous = rz
        numbers = kernels.get(record)
        if not np.isfinite(numbers).all():
            raise ComputationError(
                "The iteration broke down. Lower the contrast, or give the poorest phase 0."
            )
        unfinished = monitor(numbers[0::2], numbers[1::2])
        if not unfinished.any():
            return
        going = kernels.put(unfinished.astype(np.float64))
        stop_if_cancelled()
    raise ComputationError(f"No convergence in {MAX_STEPS:,} steps. Raise tol, or lower the contrast.")


def quotient(top: Array, bottom: Array) -> Array:
    """top / bottom, or 0 where `bottom` is not positive, which is the step to take once the residual is gone."""
    valid = bottom > 0
    return top * valid / (bottom * valid + ~valid)
