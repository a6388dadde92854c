"""When to stop: a bound on the energy that further steps could still remove.

An effective property is a least energy, and an iterate's energy error is the square of its field's error in the
energy norm. Conjugate gradients is Gauss quadrature of that error, and a Gauss-Radau rule with one node below
the spectrum bounds it from above (the recurrence is Meurant and Tichy's).
"""

import math
from collections.abc import Callable

import numpy as np

from kappafold._core.compiled import kernel
from kappafold.micro.solver.protocols import Preconditioner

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


@kernel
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
    """Stops each image once its energy error is below `allowed(least energy)`, or its residual is round-off."""

    def __init__(
        self,
        energy: np.ndarray,
        preconditioner: Preconditioner,
        allowed: Callable[[np.ndarray], np.ndarray],
        report: Callable[[float], None],
    ) -> None:
        self.rule, self.proven = Radau(energy, preconditioner.min_eigenvalue), preconditioner.proven
        self.allowed, self.report = allowed, report
        self.steps: Steps = []
        self.going, self.error = np.ones(len(energy), bool), self.rule.error.copy()
        self.first_shortfall = 0.0

    def __call__(self, rz: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        rule, followed = self.rule, self.going.copy()
        for step in zip(rz, lengths, strict=True):
            rule.step(*step)
            self.steps.append(step)
        self.going &= lengths[-1] > 0
        allowed = self.allowed(rule.energy - np.minimum(rule.error, rule.energy / 2))
        if not self.proven and (passing := np.flatnonzero(self.going & (rule.error <= allowed))).size:
            rule.lower_node(self.steps, passing)
        np.copyto(self.error, rule.error, where=followed)
        self.going &= rule.error > allowed
        shortfall = math.log((rule.error[self.going] / allowed[self.going]).max(initial=1.0))
        self.first_shortfall = max(self.first_shortfall, shortfall)
        self.report(1 - shortfall / (self.first_shortfall or 1))
        return self.going

    def step_counts(self) -> np.ndarray:
        return (np.array([length for _, length in self.steps]) > 0).sum(axis=0)
