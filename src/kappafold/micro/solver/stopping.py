"""When to stop: a bound on the energy that further steps could still remove.

The effective conductivity is the least energy, and an iterate's excess over it is the square of its error in the
energy norm. Conjugate gradients is Gauss quadrature of that excess, and a Gauss-Radau rule with one node below
the spectrum bounds it from above (the recurrence is Meurant and Tichy's).
"""

import math
from collections.abc import Callable

import numpy as np

from kappafold._core.compiled import kernel
from kappafold.micro.solver.krylov import Preconditioner

Steps = list[tuple[np.ndarray, np.ndarray]]
"""r.z and the length of each step, for each picture. A picture that has stopped takes steps of length 0."""


class Radau:
    """Follows a batch's iteration. `excess` bounds the energy above the least, if the spectrum lies above `floor`."""

    def __init__(self, energy: np.ndarray, floor: np.ndarray) -> None:
        self.energy, self.excess = energy.copy(), np.full(energy.shape, np.inf)
        self.node = 0.99 * floor  # the recurrence is unstable with its node on an eigenvalue

    def step(self, rz: np.ndarray, length: np.ndarray) -> None:
        _radau_step(self.energy, self.excess, self.node, rz, length)

    def lower_floor(self, steps: Steps, pictures: np.ndarray) -> None:
        """Go over the steps again for those `pictures` that have shown an eigenvalue near the assumed floor."""
        from scipy.linalg import eigvalsh_tridiagonal

        record: np.ndarray = np.array(steps)
        floor = self.node / 0.99
        for item in pictures:
            lowest = eigvalsh_tridiagonal(
                *lanczos_matrix(*record[:, :, item].T), select="i", select_range=(0, 0)
            )
            floor[item] = min(floor[item], max(lowest[0] / 4, 1e-16))
        if (lowered := floor < self.node).any():
            # Halved again, so that a slowly sinking eigenvalue does not bring us back at every step.
            again = Radau(self.energy[lowered], floor[lowered] / 2)
            for rz, length in np.ascontiguousarray(record[:, :, lowered]):
                again.step(rz, length)
            self.node[lowered], self.excess[lowered] = again.node, again.excess


@kernel
def _radau_step(
    energy: np.ndarray, excess: np.ndarray, node: np.ndarray, rz: np.ndarray, length: np.ndarray
) -> None:
    """excess = 1 / (node / rz + 1 / excess) - length rz, in place."""
    for item in range(len(energy)):
        plain, drop = abs(rz[item]) / node[item], length[item] * rz[item]
        after = 1 / (1 / plain + 1 / excess[item]) - drop
        # Where round-off has eaten the difference, the plain bound r.z / floor still holds.
        excess[item] = after if after > 0 else plain
        energy[item] -= drop


def lanczos_matrix(rz: np.ndarray, length: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Diagonal and off-diagonal of the preconditioned operator in the basis that one picture's steps built."""
    rz, length = rz[length > 0], length[length > 0]
    turn = rz[1:] / rz[:-1]
    diagonal = 1 / length
    diagonal[1:] += turn / length[:-1]
    return diagonal, np.sqrt(turn) / length[:-1]


class EnergyMonitor:
    """Stops each picture once its excess is below `allowed(least energy)`, or its residual is round-off."""

    def __init__(
        self,
        energy: np.ndarray,
        preconditioner: Preconditioner,
        allowed: Callable[[np.ndarray], np.ndarray],
        report: Callable[[float], None],
    ) -> None:
        self.rule, self.proven = Radau(energy, preconditioner.floor), preconditioner.proven
        self.allowed, self.report = allowed, report
        self.steps: Steps = []
        self.going, self.excess = np.ones(len(energy), bool), self.rule.excess.copy()
        self.first_shortfall = 0.0

    def __call__(self, rz: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        rule, followed = self.rule, self.going.copy()
        for step in zip(rz, lengths, strict=True):
            rule.step(*step)
            self.steps.append(step)
        self.going &= lengths[-1] > 0
        allowed = self.allowed(rule.energy - np.minimum(rule.excess, rule.energy / 2))
        if not self.proven and (passing := np.flatnonzero(self.going & (rule.excess <= allowed))).size:
            rule.lower_floor(self.steps, passing)
        np.copyto(self.excess, rule.excess, where=followed)
        self.going &= rule.excess > allowed
        shortfall = math.log((rule.excess[self.going] / allowed[self.going]).max(initial=1.0))
        self.first_shortfall = max(self.first_shortfall, shortfall)
        self.report(1 - shortfall / (self.first_shortfall or 1))
        return self.going

    def step_counts(self) -> np.ndarray:
        return (np.array([length for _, length in self.steps]) > 0).sum(axis=0)
