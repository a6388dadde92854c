"""Every contrast from one run.

With two phases the element operator is A(k) = A0 + (k - 1) A1, so A0^-1 A(k) has the same Krylov spaces for every
k. Conjugate gradients at one contrast therefore yields the Lanczos matrix T of A0^-1 A1, and with it a Gauss rule
for the energy at all of them. A load along a diagonal gives the off-diagonal term between its two axes.
"""

from itertools import combinations

import numpy as np

from kappafold.micro.solver.backends import Kernels
from kappafold.micro.solver.cell import each, load_vector
from kappafold.micro.solver.element import Elements
from kappafold.micro.solver.krylov import conjugate_gradients
from kappafold.micro.solver.medium import Medium
from kappafold.micro.solver.plan import axis_orders
from kappafold.micro.solver.stopping import Radau, Steps, lanczos_matrix


class _BothEnds:
    """From the iteration at conductivity `probe`, follows those at `probe` and 1 / `probe` until both are done."""

    def __init__(self, probe: float, fractions: np.ndarray, uniform_energy: float, tol: float) -> None:
        ends = np.array([[probe], [1 / probe]])
        self.ratio, self.tol = (ends - 1) / (probe - 1), tol
        energies = uniform_energy * (1 + (ends - 1) * fractions)
        self.rule = Radau(energies.ravel(), np.minimum(ends, 1.0).repeat(len(fractions)))
        self.steps: Steps = []
        self.going = np.ones(len(fractions), bool)

    def __call__(self, rzs: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        for rz, length in zip(rzs, lengths, strict=True):
            self.going &= length > 0
            self._follow(np.where(self.going, rz, 1.0), np.where(self.going, length, 1.0))
            self.steps.append((rz, length * self.going))
            self.going &= (
                (self.rule.excess > self.tol * (self.rule.energy - self.rule.excess))
                .reshape(2, -1)
                .any(axis=0)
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


def gauss_rules(
    medium: Medium, periodic: bool, kernels: Kernels, tol: float
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Poles (n,) and weights (n, d, d) for each picture of a medium whose phases conduct 1 and 1 / contrast.

    They are within `tol` up to that contrast, with either phase the better one.
    """
    batch, *shape = medium.codes.shape
    identity = np.eye(len(shape))
    runs = []
    for order in axis_orders(tuple(shape), periodic):
        elements = Elements(medium.transposed(order), periodic, kernels)
        sizes = 1 / np.sqrt(elements.medium.reference)  # a unit gradient in the user's lengths
        axes, pairs = identity[list(order)], list(combinations(range(len(shape)), 2)) if periodic else []
        crossing = {(i, j): np.outer(axes[i], axes[j]) + np.outer(axes[j], axes[i]) for i, j in pairs}
        for i in range(len(shape) if periodic else 1):
            terms = np.outer(axes[i], axes[i]) - sum(both for pair, both in crossing.items() if i in pair) / 2
            runs.append((elements, identity[i] * sizes, terms))
        runs += [
            (elements, (identity[i] + identity[j]) * sizes, both / 2) for (i, j), both in crossing.items()
        ]
    rules = each(
        kernels, medium.codes.size, lambda run: _gauss_rule(*runs[run][:2], tol / 2), range(len(runs))
    )
    return [
        (
            np.concatenate([rule[item][0] for rule in rules]),
            np.concatenate(
                [rule[item][1][:, None, None] * run[2] for rule, run in zip(rules, runs, strict=True)]
            ),
        )
        for item in range(batch)
    ]


def _gauss_rule(elements: Elements, gradient: np.ndarray, tol: float) -> list[tuple[np.ndarray, np.ndarray]]:
    """Poles and scalar weights of the energy under one load."""
    grid, medium, kernels = elements.grid, elements.medium, elements.kernels
    probe, uniform = float(medium.floor[0]), float(gradient**2 @ medium.reference)
    fractions = (1 - medium.mean[:, 0, 0] / medium.reference[0]) / (1 - probe)
    monitor, r = _BothEnds(probe, fractions, grid.volume * uniform, tol), load_vector(elements, gradient)
    conjugate_gradients(
        elements, kernels.uniform_inverse(elements), kernels, None, r, monitor, np.zeros(grid.batch)
    )
    rules = []
    for rz, lengths in np.array(monitor.steps).T:
        diagonal, beside = lanczos_matrix(rz, lengths)
        values, vectors = np.linalg.eigh(np.diag(diagonal) + np.diag(beside, -1))
        weights = rz[0] / (1 - probe) ** 2 / grid.volume * vectors[:1].ravel() ** 2
        rules.append((np.clip((1 - values) / (1 - probe), 0, 1), weights))
    return rules
