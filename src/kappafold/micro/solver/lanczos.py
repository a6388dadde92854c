"""Every contrast from one run.

With two phases the element operator is A(k) = A0 + (k - 1) A1, so A0^-1 A(k) has the same Krylov spaces for every
k. Conjugate gradients at one contrast therefore yields the Lanczos matrix T of A0^-1 A1, and with it a Gauss rule
for the energy at all of them. A load along a diagonal gives the off-diagonal term between its two axes.
"""

from itertools import combinations

import numpy as np

from kappafold.micro.solver.cell import each, load_vector
from kappafold.micro.solver.devices import Kernels
from kappafold.micro.solver.element import Elements
from kappafold.micro.solver.krylov import conjugate_gradients
from kappafold.micro.solver.medium import Medium
from kappafold.micro.solver.plan import axis_orders
from kappafold.micro.solver.stopping import Radau, lanczos_matrix


class _Shifted:
    """Follows the iteration that would have run at conductivity `k`, from the one that runs at `probe`."""

    def __init__(self, probe: float, k: float, plain_energy: float) -> None:
        self.ratio = (k - 1) / (probe - 1)
        self.rule = Radau(plain_energy, min(k, 1.0))

    def follow(self, history: list[tuple[float, float]]) -> None:
        """Take the latest step of `history`. The Lanczos matrix here is I + ratio (that one - I)."""
        rz, length = history[-1]
        if len(history) == 1:
            self.rz, self.pivot = self.ratio**2 * rz, 1 + self.ratio * (1 / length - 1)
        else:
            turn, earlier = rz / history[-2][0], history[-2][1]
            coupling = self.ratio**2 * turn / earlier**2
            self.rz *= coupling / self.pivot**2
            self.pivot = 1 + self.ratio * (1 / length + turn / earlier - 1) - coupling / self.pivot
        self.rule.step(self.rz, 1 / self.pivot if self.rz > 0 else 0.0)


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
    followers = [
        [_Shifted(probe, k, grid.volume * uniform * (1 + (k - 1) * share)) for k in (probe, 1 / probe)]
        for share in fractions.tolist()
    ]
    histories: list[list[tuple[float, float]]] = [[] for _ in followers]
    going = np.ones(grid.batch, bool)

    def monitor(rz: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        for item, (history, ends) in enumerate(zip(histories, followers, strict=True)):
            for step in zip(rz[:, item].tolist(), lengths[:, item].tolist(), strict=True):
                going[item] &= step[1] > 0
                if going[item]:
                    history.append(step)
                    for end in ends:
                        end.follow(history)
                    going[item] = any(
                        end.rule.excess > tol * (end.rule.energy - end.rule.excess) for end in ends
                    )
        return going

    r = load_vector(elements, gradient)
    conjugate_gradients(
        elements, kernels.uniform_inverse(elements), kernels, None, r, monitor, np.zeros(grid.batch)
    )
    rules = []
    for history in histories:
        if not history:
            rules.append((np.zeros(0), np.zeros(0)))
            continue
        diagonal, beside = lanczos_matrix(history)
        values, vectors = np.linalg.eigh(np.diag(diagonal) + np.diag(beside, -1))
        strength = history[0][0] / (1 - probe) ** 2 / grid.volume
        rules.append((np.clip((1 - values) / (1 - probe), 0, 1), strength * vectors[0] ** 2))
    return rules
