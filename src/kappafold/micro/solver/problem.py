"""The least energies of an operator under its loads, to a tolerance.

They are taken in the symmetric form E_ij - b_i . u_j - b_j . u_i + u_i . A u_j, whose error is the square of the
fields' errors.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from kappafold._core.errors import ComputationError
from kappafold.micro.solver.backends.cpu import parallel_map
from kappafold.micro.solver.grid import Array
from kappafold.micro.solver.krylov import conjugate_gradients
from kappafold.micro.solver.protocols import Operator
from kappafold.micro.solver.stopping import EnergyMonitor

AnyOperator = TypeVar("AnyOperator", bound=Operator)

Report = Callable[[int, float], None]
"""Called with a load's index and the share of its iteration that is done."""

_KEEP_RHS_UP_TO = 2**22
"""Up to this size, each load keeps b + r for the final products. Above it, memory is dearer than time."""


@dataclass(frozen=True)
class Solution:
    """For m loads on a batch of images.

    Attributes:
        energy: (batch, m, m).
        energy_error: (batch, m), how far each diagonal term may lie above its converged value.
        round_off: (batch, m), how far the arithmetic may have moved it either way.
        steps: (batch,).
        fields: u for each load.
        min_eigenvalue: (batch,), the least that the stopping rule came to assume.
    """

    energy: np.ndarray
    energy_error: np.ndarray
    round_off: np.ndarray
    steps: np.ndarray
    fields: list[Array]
    min_eigenvalue: np.ndarray


def minimise(
    operator: Operator,
    loads: np.ndarray,
    tol: np.ndarray,
    starts: list[Array] | None = None,
    report: Report | None = None,
    min_eigenvalue: Any = math.inf,
) -> Solution:
    """Iterate until each diagonal term is within its relative `tol` (batch, m), or as near as the precision allows.

    An infinite `tol` leaves that load unsolved. `starts` are first guesses, and become the solution's fields.
    `min_eigenvalue` is that of an earlier solution, since a resumed iteration may stop before it finds that again.
    """
    backend, (batch, _), size = operator.backend, operator.shape, math.prod(operator.shape)
    fields = starts or [backend.zeros(operator.shape) for _ in loads]
    preconditioner, load_energy = operator.preconditioner(), operator.load_energy(loads)
    noise, one = 2 * float(np.finfo(backend.dtype).eps), backend.numbers(np.ones(batch))
    gross = np.outer(operator.gross_energy, (loads**2).sum(axis=1))
    round_off = noise * np.maximum(load_energy.diagonal(axis1=1, axis2=2), gross)
    least = np.minimum(preconditioner.min_eigenvalue, min_eigenvalue)
    rhs_plus_residual: dict[int, Array] = {}

    def subtract_product(u: Array, r: Array) -> Array:
        """r -= A u, and return u . A u."""
        product = backend.zeros(operator.shape)
        operator.apply(u, product)
        backend.combine(r, one, product, -one)
        return backend.dot(u, product)

    def iterate(load: int) -> tuple[np.ndarray, ...]:
        if np.isinf(tol[:, load]).all():
            return np.zeros(batch), np.zeros(batch), least
        u, r, energy = fields[load], operator.rhs(loads[load]), load_energy[:, load, load]
        if size <= _KEEP_RHS_UP_TO:
            rhs_plus_residual[load] = 1 * r
        residual_floor, rounding = (8 * noise) ** 2 * energy, round_off[:, load]
        if starts:
            energy = energy + backend.get(-2 * backend.dot(u, r) + subtract_product(u, r))
        monitor = EnergyMonitor(
            energy, least, preconditioner.proven, tol[:, load], rounding, report and partial(report, load)
        )
        conjugate_gradients(operator, preconditioner, u, r, monitor, residual_floor)
        if load in rhs_plus_residual:
            backend.combine(rhs_plus_residual[load], one, r, one)
        return monitor.error, monitor.step_counts(), monitor.rule.node

    def products(load: int) -> np.ndarray:
        """u_i . (2 b - A u) of this load, whose symmetric part is what the fields take from the energy."""
        both = rhs_plus_residual.pop(load, None)
        if both is None:
            both = operator.rhs(2 * loads[load])
            subtract_product(fields[load], both)
        return backend.get([backend.dot(u, both) for u in fields]).reshape(len(fields), batch)

    indices = range(len(loads))
    errors, steps, nodes = np.array(parallel_map(iterate, indices, size, backend.device)).transpose(1, 2, 0)
    taken = np.array([products(load) for load in indices]).transpose(2, 0, 1)
    energy = load_energy - (taken + taken.transpose(0, 2, 1)) / 2
    # An off-diagonal term that is mere round-off is 0, as symmetry often demands.
    energy[16 * energy**2 < round_off[:, :, None] * round_off[:, None] * (1 - np.eye(len(loads)))] = 0
    return Solution(energy, errors, round_off, steps.sum(axis=1).astype(int), fields, nodes.min(axis=1))


def converge(
    build: Callable[[type[np.floating]], AnyOperator],
    dtype: type[np.floating],
    loads: np.ndarray,
    tol: float,
    *,
    projector: np.ndarray,
    accurate_fields: bool = False,
    start: Callable[[Any, int], Array] | None = None,
    report: Report | None = None,
) -> tuple[AnyOperator, Solution]:
    """`minimise`, and go on more tightly or in float64 until every combination of the loads is within `tol`.

    Args:
        build: makes the operator in a precision, which is `dtype` at first.
        projector: (batch, m, m), on to the combinations of loads whose least energy is not known to be 0.
        accurate_fields: iterate further, since a field's error is the root of its energy's.
        start: gives the first guess for an operator and a load's index.
    """
    carried = projector.diagonal(axis1=1, axis2=2) > 0
    wanted = np.full(carried.shape, tol / 100) if accurate_fields else np.where(carried, tol, np.inf)
    operator = build(dtype)
    starts = [start(operator, load) for load in range(len(loads))] if start else None
    least: Any = math.inf
    steps: Any = 0
    for attempt in range(5):
        solved = minimise(operator, loads, wanted, starts, report, least)
        least, steps = solved.min_eigenvalue, steps + solved.steps
        energy, starts = projector @ solved.energy @ projector, solved.fields
        needed = tol * weakest_combination(energy, projector)[:, None]
        room = needed * energy.diagonal(axis1=1, axis2=2)
        error, round_off = solved.energy_error * carried, solved.round_off * carried
        if (error + round_off <= room).all():
            return operator, replace(
                solved, energy=energy, energy_error=error, round_off=round_off, steps=steps
            )
        if dtype is np.float64 and (round_off > room).any():
            break
        if dtype is not np.float64 and (attempt or (3 * round_off > room).any()):
            del operator
            operator = build(dtype := np.float64)
            for load, u in enumerate(starts):
                starts[load] = operator.backend.zeros(operator.shape)
                starts[load] += u
        wanted = np.where(carried, np.minimum(wanted, needed / 2), wanted)
    raise ComputationError(
        f"Round-off keeps the result from tol={tol:g}: it lies too far below the best phase's value. "
        "Raise tol, or lower the contrast, which by now hardly changes the result."
    )


def weakest_combination(energy: np.ndarray, projector: np.ndarray) -> np.ndarray:
    """The factor on the loads' tolerance that keeps a small principal value between them accurate too."""
    diagonal = energy.diagonal(axis1=1, axis2=2)
    scale = np.where(diagonal > 0, diagonal, math.inf) ** -0.5
    values = np.linalg.eigvalsh(energy * scale[:, :, None] * scale[:, None, :])
    lost = np.rint(projector.shape[1] - projector.trace(axis1=1, axis2=2))
    weakest = np.where(np.arange(projector.shape[1]) < lost[:, None], 1.0, values).min(axis=1)
    return np.clip(2.5 * weakest, 1e-12, 1.0)
