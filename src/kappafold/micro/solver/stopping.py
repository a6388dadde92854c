"""When to stop: a bound on the energy that further steps could still remove.

An effective property is a least energy, and an iterate's energy error is the square of its field's error in the
energy norm. Conjugate gradients is Gauss quadrature of that error, and a Gauss-Radau rule with one node below
the spectrum bounds it from above (the recurrence is Meurant and Tichy's).
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from kappafold._core.compiled import brief

Steps = list[tuple[np.ndarray, np.ndarray]]
"""r.z and the length of each step, for each image. A image that has stopped takes steps of length 0."""


class Radau:
    """Follows a batch's iteration. `error` bounds the energy error if the spectrum lies above `min_eigenvalue`."""

    def __init__(self, energy: np.ndarray, min_eigenvalue: np.ndarray) -> None:
        self.energy, self.error = energy.copy(), np.full(energy.shape, np.inf)
        self.node = 0.99 * min_eigenvalue  # the recurrence is unstable with its node on an eigenvalue

    def step(self, rz: np.ndarray, length: np.ndarray) -> None:
        _radau_step(self.energy, self.error, self.node, rz, length)

    def lower_node(self, steps: Steps, images: np.ndarray) -> None:
        """Go over the steps again for those `images` that have shown an eigenvalue near the assumed least."""
        from scipy.linalg import eigvalsh_tridiagonal

        record: np.ndarray = np.array(steps)
        min_eigenvalue = self.node / 0.99
        for item in images:
            lowest = eigvalsh_tridiagonal(
                *lanczos_matrix(*record[:, :, item].T), select="i", select_range=(0, 0)
            )
            min_eigenvalue[item] = min(min_eigenvalue[item], max(lowest[0] / 4, 1e-16))
        if (lowered := min_eigenvalue < self.node).any():
            # Halved again, so that a slowly sinking eigenvalue does not bring us back at every step.
            again = Radau(self.energy[lowered], min_eigenvalue[lowered] / 2)
            for rz, length in np.ascontiguousarray(record[:, :, lowered]):
                again.step(rz, length)
            self.node[lowered], self.error[lowered] = again.node, again.error


@brief
def _radau_step(
    energy: np.ndarray, error: np.ndarray, node: np.ndarray, rz: np.ndarray, length: np.ndarray
) -> None:
    """error = 1 / (node / rz + 1 / error) - length rz, in place."""
    for item in range(len(energy)):
        simple, drop = abs(rz[item]) / node[item], length[item] * rz[item]
        after = 1 / (1 / simple + 1 / error[item]) - drop
        # Where round-off has eaten the difference, the simple bound r.z / node still holds.
        error[item] = after if after > 0 else simple
        energy[item] -= drop


def lanczos_matrix(rz: np.ndarray, length: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Diagonal and off-diagonal of the preconditioned operator in the basis that one image's steps built."""
    rz, length = rz[length > 0], length[length > 0]
    turn = rz[1:] / rz[:-1]
    diagonal = 1 / length
    diagonal[1:] += turn / length[:-1]
    return diagonal, np.sqrt(turn) / length[:-1]


class EnergyMonitor:
    """Stops each image once its energy error and `round_off` are within the relative `tol`, or can get no nearer."""

    def __init__(
        self,
        energy: np.ndarray,
        min_eigenvalue: np.ndarray,
        proven: bool,
        tol: np.ndarray,
        round_off: np.ndarray,
        report: Callable[[float], None] | None,
    ) -> None:
        self.rule, self.proven = Radau(energy, min_eigenvalue), proven
        self.limits, self.report = np.array([tol, round_off]), report
        self.steps: Steps = []
        self.going, self.error = np.ones(len(energy), bool), self.rule.error.copy()
        self.first_shortfall = 0.0

    def __call__(self, rz: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        rule, shortfalls = self.rule, np.empty(len(self.going))
        for step in zip(rz, lengths, strict=True):
            rule.step(*step)
            self.steps.append(step)
        _compare(rule.energy, rule.error, self.limits, shortfalls)
        if (
            not self.proven
            and (passing := np.flatnonzero(self.going & (lengths[-1] > 0) & (shortfalls <= 1))).size
        ):
            rule.lower_node(self.steps, passing)
            _compare(rule.energy, rule.error, self.limits, shortfalls)
        shortfall = _retire(self.going, self.error, rule.error, shortfalls, lengths[-1])
        if self.report:
            self.first_shortfall = max(self.first_shortfall, shortfall)
            self.report(1 - shortfall / (self.first_shortfall or 1))
        return self.going

    def step_counts(self) -> np.ndarray:
        return (np.array([length for _, length in self.steps]) > 0).sum(axis=0)


@brief
def _compare(energy: np.ndarray, error: np.ndarray, limits: np.ndarray, shortfalls: np.ndarray) -> None:
    """Each error over what is allowed. Round-off takes its share, and there is no use in going far below it."""
    for item in range(len(energy)):
        least, tol, round_off = (
            energy[item] - min(error[item], energy[item] / 2),
            limits[0, item],
            limits[1, item],
        )
        allowed = max(tol * least - 2 * round_off, round_off / 10)
        shortfalls[item] = error[item] / allowed if least > 5 * round_off else 0.0


@brief
def _retire(going: Any, kept_error: Any, error: Any, shortfalls: Any, lengths: Any) -> float:
    """Stop the images that are done, and return the logarithm of the largest shortfall."""
    worst = 1.0
    for item in range(len(going)):
        if going[item]:
            kept_error[item], going[item] = error[item], lengths[item] > 0 and shortfalls[item] > 1
            worst = max(worst, shortfalls[item]) if going[item] else worst
    return math.log(worst)
