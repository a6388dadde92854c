"""The stationary value b . S^-1 b of a symmetric saddle-point problem S x = b, to a tolerance.

With S = [[A, G], [G^T, 0]], the preconditioner is the block factorisation of S in which cycles stand for the inverses
of A and of the Schur complement G^T A^-1 G. It is indefinite as S is, so the preconditioned spectrum lies round 1,
and the recurrence of conjugate gradients takes a third of the steps that MINRES does with the two cycles side by side.

The value is taken as x . (b + r). Its error r . S^-1 r is the square of the fields' error, and is the difference of two
positive parts, which the preconditioner finds on its way. Their sum over the least eigenvalue is the stated error.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from kappafold._core.jobs import stop_if_cancelled
from kappafold.micro.solver.grid import Array
from kappafold.micro.solver.protocols import Backend

ASSUMED_MIN_EIGENVALUE = 0.1

_PATIENCE, _MOST_RESTARTS = 40, 3
"""The steps without a halving of the error after which the recurrence starts afresh, and how often in a row it may."""


class SaddlePoint(Protocol):
    """One image's equations and their preconditioner M. Fields have `shape`, and a load is a row of numbers."""

    backend: Backend
    shape: tuple[int, int]

    def residual(self, load: np.ndarray, x: Array, r: Array) -> None:
        """Write r = b(load) - S x. It may change the ghosts of `x`."""

    def work(self, load: np.ndarray, x: Array) -> float:
        """b(load) . x."""

    def measure(self, r: Array) -> tuple[float, float]:
        """The positive parts of which r . M^-1 r is the difference. It leaves in `r` what `turn` needs."""

    def turn(self, r: Array, p: Array, keep: float) -> None:
        """p = keep p + M^-1 r, for the `r` that was just measured. That is used up."""


@dataclass(frozen=True)
class Stationary:
    """The solution `x`, its residual `r`, the `value`, and how far that may lie from the converged one."""

    x: Array
    r: Array
    value: float
    error: float
    steps: int


def stationary_point(
    problem: SaddlePoint, load: np.ndarray, tol: float, report: Callable[[float], None] | None = None
) -> Stationary | None:
    """Iterate until the value is within the relative `tol`. None if round-off keeps it from that.

    Each residual is computed anew from x. That costs no more than an update, cannot drift, and frees its room for
    the product, so that three fields are all that is kept.
    """
    backend = problem.backend
    x, r, p = (backend.zeros(problem.shape) for _ in range(3))
    record: list[tuple[float, float]] = []
    value, least, best, stalled, steps, first = 0.0, ASSUMED_MIN_EIGENVALUE, math.inf, 0, 0, 0.0
    while stalled < _PATIENCE * (_MOST_RESTARTS + 1):
        stop_if_cancelled()
        problem.residual(load, x, r)
        free, constrained = problem.measure(r)
        size, rz = free + constrained, free - constrained
        if not math.isfinite(size):
            return None
        if (
            size <= least * tol * value
            and size <= (least := min(least, _least_ritz(record) / 4)) * tol * value
        ):
            problem.residual(load, x, r)
            value = problem.work(load, x) + backend.dot(x, r)
            if size <= least * tol * value:
                return Stationary(x, r, value, size / least, steps)
            problem.measure(r)
        best, stalled = (size, 0) if size < best / 2 else (best, stalled + 1)
        if stalled and not stalled % _PATIENCE:
            record = []
        problem.turn(r, p, rz / record[-1][0] if record else 0.0)
        problem.residual(0 * load, p, r)
        length = -rz / backend.dot(p, r)
        backend.combine(x, 1.0, p, length)
        record.append((rz, length))
        value, steps = value + length * rz, steps + 1
        if report and value > 0:
            shortfall = max(math.log(best / (least * tol * value)), 0.0)
            first = max(first, shortfall)
            report(1 - shortfall / (first or 1))
    return None


def _least_ritz(record: list[tuple[float, float]]) -> float:
    """The size of the smallest eigenvalue that these steps, each r . z and its length, have shown."""
    rz, lengths = np.transpose(record)
    turns = rz[1:] / rz[:-1]
    lanczos = np.diag(1 / lengths + np.r_[0, turns / lengths[:-1]])
    lanczos += np.diag(turns / lengths[:-1], 1) + np.diag(1 / lengths[:-1], -1)
    return float(np.abs(np.linalg.eigvals(lanczos)).min())
