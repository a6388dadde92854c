"""When to stop: a bound on the energy that further steps could still remove.

The effective conductivity is the least energy, and an iterate's excess over it is the square of its error in the
energy norm. Conjugate gradients is Gauss quadrature of that excess, and a Gauss-Radau rule with one node below
the spectrum bounds it from above (the recurrence is Meurant and Tichy's).
"""

import math
from collections.abc import Callable

import numpy as np

from kappafold.micro.solver.krylov import Preconditioner


class Radau:
    """Follows one iteration. `excess` bounds the energy above the least, if the spectrum lies above `floor`."""

    def __init__(self, energy: float, floor: float) -> None:
        self.energy, self.excess = energy, math.inf
        self.node = 0.99 * floor  # the recurrence is unstable with its node on an eigenvalue
        self.history: list[tuple[float, float]] = []
        self.exhausted = False

    def step(self, rz: float, length: float) -> None:
        if length <= 0:
            if not self.exhausted:
                self.excess, self.exhausted = min(self.excess, abs(rz) / self.node), True
            return
        self.history.append((rz, length))
        # Round-off can at worst make the first term vanish, which leaves the plain bound r.z / floor.
        before = 1 / (self.node / rz + (1 / self.excess if self.excess > 0 else 0.0))
        self.excess = before - length * rz if before > length * rz else rz / self.node
        self.energy -= length * rz

    def lower_floor(self) -> None:
        """Go over the steps again if they have shown an eigenvalue near or below the assumed floor."""
        from scipy.linalg import eigvalsh_tridiagonal

        if self.exhausted:
            return
        lowest = eigvalsh_tridiagonal(*lanczos_matrix(self.history), select="i", select_range=(0, 0))[0]
        if lowest < 4 * self.node:
            steps, energy = self.history, self.energy
            self.node, self.excess, self.history = max(lowest / 5, 1e-16), math.inf, []
            for step in steps:
                self.step(*step)
            self.energy = energy


def lanczos_matrix(history: list[tuple[float, float]]) -> tuple[np.ndarray, np.ndarray]:
    """Diagonal and off-diagonal of the preconditioned operator in the basis that the iteration built."""
    rz, length = np.array(history).T
    turn = rz[1:] / rz[:-1]
    diagonal = 1 / length
    diagonal[1:] += turn / length[:-1]
    return diagonal, np.sqrt(turn) / length[:-1]


class EnergyMonitor:
    """Stops each picture once its excess is below `allowed(picture, least energy)`."""

    def __init__(
        self,
        energy: np.ndarray,
        preconditioner: Preconditioner,
        allowed: Callable[[int, float], float],
        report: Callable[[float], None],
    ) -> None:
        self.rules = list(map(Radau, energy.tolist(), preconditioner.floor.tolist()))
        self.proven, self.allowed, self.report = preconditioner.proven, allowed, report
        self.going = np.ones(len(energy), bool)
        self.first_shortfall = 0.0

    def __call__(self, rz: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        shortfall = 0.0
        for item, (going, rzs, steps) in enumerate(
            zip(self.going, rz.T.tolist(), lengths.T.tolist(), strict=True)
        ):
            if going:
                rule = self.rules[item]
                for step in zip(rzs, steps, strict=True):
                    rule.step(*step)
                if not self.proven and self._overshoot(item) <= 1:
                    rule.lower_floor()
                overshoot = self._overshoot(item)
                self.going[item] = overshoot > 1 and not rule.exhausted
                shortfall = max(shortfall, math.log(max(overshoot, 1)))
        self.first_shortfall = max(self.first_shortfall, shortfall)
        self.report(1 - shortfall / (self.first_shortfall or 1))
        return self.going

    def _overshoot(self, item: int) -> float:
        rule = self.rules[item]
        return rule.excess and rule.excess / self.allowed(
            item, rule.energy - min(rule.excess, rule.energy / 2)
        )
