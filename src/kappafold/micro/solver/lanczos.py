"""The least energy at every value of a parameter, from one run.

If A(t) = A0 + (t - 1) A1 with 0 <= A1 <= A0, then A0^-1 A(t) has the same Krylov spaces for every t. Conjugate
gradients at one t therefore yields the Lanczos matrix of A0^-1 A1, and with it a Gauss rule for all of them:

    energy(t) = E0 + (t - 1) E1 - (t - 1)^2 sum_n weights_n / (1 + (t - 1) poles_n).
"""

from typing import Any

import numpy as np

from kappafold.micro.solver.krylov import conjugate_gradients
from kappafold.micro.solver.protocols import Preconditioner
from kappafold.micro.solver.stopping import Radau, Steps, lanczos_matrix

Rule = tuple[np.ndarray, np.ndarray]
"""Poles, from 0 to 1, and their weights."""


def gauss_rules(
    operator: Any,
    inverse: Preconditioner,
    load: np.ndarray,
    probe: float,
    energies: np.ndarray,
    tol: float,
) -> list[Rule]:
    """A rule for each image under one load, which is within `tol` for t from `probe` to 1 / `probe`.

    `operator` is A(probe), `inverse` is exactly A0^-1, and `energies` (2, batch) are the load's E0 and E1.
    """
    monitor = _BothEnds(probe, energies, tol)
    conjugate_gradients(operator, inverse, None, operator.rhs(load), monitor, np.zeros(energies.shape[1]))
    rules = []
    for rz, lengths in np.array(monitor.steps).T:
        diagonal, beside = lanczos_matrix(rz, lengths)
        values, vectors = np.linalg.eigh(np.diag(diagonal) + np.diag(beside, -1))
        weights = rz[0] / (1 - probe) ** 2 * vectors[:1].ravel() ** 2
        rules.append((np.clip((1 - values) / (1 - probe), 0, 1), weights))
    return rules


class _BothEnds:
    """From the iteration at t = `probe`, follows those at `probe` and 1 / `probe` until both are done."""

    def __init__(self, probe: float, energies: np.ndarray, tol: float) -> None:
        ends = np.array([[probe], [1 / probe]])
        self.ratio, self.tol = (ends - 1) / (probe - 1), tol
        at_ends, batch = energies[0] + (ends - 1) * energies[1], energies.shape[1]
        self.rule = Radau(at_ends.ravel(), np.minimum(ends, 1.0).repeat(batch))
        self.steps: Steps = []
        self.going = np.ones(batch, bool)

    def __call__(self, rzs: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        for rz, length in zip(rzs, lengths, strict=True):
            self.going &= length > 0
            self._follow(np.where(self.going, rz, 1.0), np.where(self.going, length, 1.0))
            self.steps.append((rz, length * self.going))
            self.going &= (
                (self.rule.error > self.tol * (self.rule.energy - self.rule.error)).reshape(2, -1).any(axis=0)
            )
        return self.going

    def _follow(self, rz: np.ndarray, length: np.ndarray) -> None:
        """The Lanczos matrix at an end is I + ratio (T - I), and its pivots give the steps there."""
        if not self.steps:
            self.rz, self.pivot = self.ratio**2 * rz, 1 + self.ratio * (1 / length - 1)
        else:
            earlier_rz, earlier_length = (np.where(self.going, part, 1.0) for part in self.steps[-1])
            carried = self.going * rz / earlier_rz / earlier_length
            coupling = self.ratio**2 * carried / earlier_length
            self.rz = self.rz * coupling / self.pivot**2
            self.pivot = 1 + self.ratio * (1 / length + carried - 1) - coupling / self.pivot
        self.rule.step(self.rz.ravel(), 1 / self.pivot.ravel())
