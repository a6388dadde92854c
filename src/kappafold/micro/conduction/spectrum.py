"""A two-phase image's tensor as a rational function of its conductivities."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from kappafold.micro.conduction.element import Elements
from kappafold.micro.conduction.fluxes import Fluxes
from kappafold.micro.conduction.medium import Medium
from kappafold.micro.conduction.scheme import Shared
from kappafold.micro.solver.backends.cpu import parallel_map
from kappafold.micro.solver.grid import axis_order
from kappafold.micro.solver.lanczos import Rule, gauss_rules
from kappafold.micro.solver.protocols import Backend


@dataclass(frozen=True)
class Spectrum:
    """K = ((1 - f) k0 + f k1) I - (k1 - k0)^2 sum_n weights_n / ((1 - poles_n) k0 + poles_n k1).

    `fraction` f is the share of the brighter phase, whose conductivity is k1. `poles` is (n,), from 0 to 1, and
    `weights` is (n, d, d).
    """

    fraction: float
    poles: np.ndarray
    weights: np.ndarray

    def tensor(self, k0: Any, k1: Any) -> np.ndarray:
        """(..., d, d) for positive conductivities that broadcast to (...)."""
        dark, bright = np.broadcast_arrays(
            np.asarray(k0, np.float64)[..., None], np.asarray(k1, np.float64)[..., None]
        )
        terms = (bright - dark) * ((bright - dark) / ((1 - self.poles) * dark + self.poles * bright))
        mean = (dark + self.fraction * (bright - dark))[..., None] * np.eye(self.weights.shape[-1])
        return mean - np.tensordot(terms, self.weights, 1)


def spectra(
    scheme: str, medium: Medium, bright: np.ndarray, periodic: bool, backend: Backend, tol: float
) -> list[Spectrum]:
    """The spectrum of each image of a medium whose phases conduct 1 and 1 / contrast, with the shares `bright`.

    It is within `tol` up to that contrast, with either phase the better one. The scheme "volume" gives the
    resistivity as a function of the phases' resistivities.
    """
    d, volume, order = len(medium.reference), medium.codes[0].size, axis_order(medium.codes.shape[1:])
    turned, shared, runs = medium.transposed(order), Shared(), []
    for plates in [None] if periodic else range(d):
        operator: Any = (Elements if scheme == "element" else Fluxes)(turned, plates, backend, shared)
        loads = _loads(order if plates is None else order[plates : plates + 1], d)
        runs += [(operator, load[list(order)], terms) for load, terms in loads]

    def run(index: int) -> list[Rule]:
        operator, load, _ = runs[index]
        energies = volume * (load @ load) * np.array([np.ones(len(bright)), bright])
        # A gradient of that size in the user's lengths. Fluxes are scaled already.
        scaled = load / np.sqrt(operator.medium.reference) if scheme == "element" else load
        inverse = operator.inverse_laplacian()
        return gauss_rules(operator, inverse, scaled, medium.min_eigenvalue, energies, tol / 2)

    found = parallel_map(run, range(len(runs)), medium.codes.size, backend.device)
    return [
        Spectrum(
            share,
            np.concatenate([poles for poles, _ in rules]),
            np.concatenate(
                [np.multiply.outer(w / volume, run[2]) for (_, w), run in zip(rules, runs, strict=True)]
            ),
        )
        for share, *rules in zip(bright.tolist(), *found, strict=True)
    ]


def _loads(axes: tuple[int, ...], d: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """Loads along `axes` and between each two, with the (d, d) factors by which their energies sum to the tensor."""
    unit = np.eye(d)
    crossing = {
        (i, j): (np.outer(unit[i], unit[j]) + np.outer(unit[j], unit[i])) / 2
        for i, j in combinations(axes, 2)
    }
    along = [
        (unit[i], np.diag(unit[i]) - sum(both for pair, both in crossing.items() if i in pair)) for i in axes
    ]
    return along + [(unit[i] + unit[j], both) for (i, j), both in crossing.items()]
