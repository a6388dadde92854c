"""Preconditioned conjugate gradients for a batch of images, on any backend."""

import math
from collections.abc import Callable

import numpy as np

from kappafold._core.errors import ComputationError
from kappafold._core.jobs import stop_if_cancelled
from kappafold.micro.solver.grid import Array
from kappafold.micro.solver.protocols import Operator, Preconditioner

MAX_STEPS = 50_000

Monitor = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""Takes r.z and the step length for each image, as (steps, batch) since the last call; returns who goes on."""


def conjugate_gradients(
    operator: Operator,
    precondition: Preconditioner,
    u: Array | None,
    r: Array,
    monitor: Monitor,
    residual_floor: np.ndarray,
) -> None:
    """Improve `u`, whose residual is `r`, in place until `monitor` is content. None keeps no solution.

    Nothing leaves the device between two checks. An image takes steps of length 0 once it is finished, or once r.z
    is below its `residual_floor`: round-off has parts that a singular operator cannot balance, and would diverge.
    """
    backend = operator.backend
    p, scratch = backend.zeros(operator.shape), backend.zeros(operator.shape)
    going = backend.numbers(np.ones(len(r)))
    previous, floor = 0 * going, backend.numbers(residual_floor)
    for _ in range(MAX_STEPS // backend.steps_between_checks):
        record = []
        for _ in range(backend.steps_between_checks):
            precondition(r, scratch)
            rz = backend.dot(r, scratch)
            going = going * (rz > floor)
            backend.combine(p, going * _quotient(rz, previous), scratch, going)
            operator.apply(p, scratch)
            length = _quotient(rz, backend.dot(p, scratch))
            backend.advance(u, r, length, p, scratch)
            record += [rz, length]
            previous = rz
        numbers = backend.get(record).reshape(len(record), -1)
        if not math.isfinite(sum(numbers.ravel().tolist())):
            raise ComputationError(
                "The iteration broke down. Lower the contrast, or give the poorest phase 0."
            )
        unfinished = monitor(numbers[0::2], numbers[1::2])
        if not any(unfinished.tolist()):
            return
        going = backend.numbers(unfinished)
        stop_if_cancelled()
    raise ComputationError(f"No convergence in {MAX_STEPS:,} steps. Raise tol, or lower the contrast.")


def _quotient(top: Array, bottom: Array) -> Array:
    """top / bottom, or 0 where `bottom` is not positive, which is the step to take once the residual is gone."""
    valid = bottom > 0
    return top * valid / (bottom * valid + (bottom <= 0))
