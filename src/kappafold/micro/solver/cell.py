"""The cell problem: the temperature of least energy under a mean gradient, and the tensor that it gives.

With T_i = x_i + u_i, the tensor is the symmetric form a(T_i, T_j) for each cell, whose error is the square of the
fields'. Writing b_i = -A x_i, that is a(x_i, x_j) - b_i . u_j - b_j . u_i + u_i . A u_j.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from kappafold._core.jobs import split
from kappafold.micro.solver.backends import Kernels
from kappafold.micro.solver.element import Elements
from kappafold.micro.solver.grid import Array
from kappafold.micro.solver.krylov import conjugate_gradients
from kappafold.micro.solver.stopping import EnergyMonitor
from kappafold.micro.solver.volume import Volumes

Outcome = TypeVar("Outcome")

_KEEP_PULLS_UP_TO = 2**22
"""Up to this many cells, each load keeps b + r for the final products. Above it, memory is dearer than time."""


@dataclass(frozen=True)
class CellSolution:
    """For loads along m axes: all of them if periodic, else axis 0, across which the plates lie.

    Attributes:
        tensor: (batch, m, m).
        excess: (batch, m), how far each diagonal term may lie above its converged value.
        round_off: (batch, m), how far the arithmetic may have moved it either way.
        steps: (batch,).
        fluctuations: the padded field u for each load.
    """

    tensor: np.ndarray
    excess: np.ndarray
    round_off: np.ndarray
    steps: np.ndarray
    fluctuations: list[Array]


def solve_cell(
    operator: Elements | Volumes,
    tol: np.ndarray,
    starts: list[Array] | None = None,
    report: Callable[[int, float], None] = lambda load, done: None,
) -> CellSolution:
    """Iterate until each diagonal term is within `tol` (batch, m), or as near as the precision allows.

    An infinite `tol` leaves that load unsolved. `starts`, first guesses without ghosts, are used up.
    """
    grid, kernels = operator.grid, operator.kernels
    loads, preconditioner = tol.shape[1], kernels.preconditioner(operator)
    warm, fluctuations = bool(starts), []
    for _ in range(loads):
        fluctuations.append(kernels.zeros(grid.padded))
        if starts:
            fluctuations[-1][grid.interior] = starts.pop(0)
    plain = np.zeros((grid.batch, loads, loads))
    if isinstance(operator, Elements):
        plain += operator.medium.mean[:, :loads, :loads]
    noise = 2 * float(np.finfo(kernels.dtype).eps)

    cells, one = grid.batch * grid.volume, kernels.put(np.ones(grid.batch))
    pulls: dict[int, Array] = {}

    def iterate(load: int) -> tuple[np.ndarray, np.ndarray]:
        if isinstance(operator, Volumes):
            plain[:, load, load] = _mean_face_conductance(operator, load)
        if np.isinf(tol[:, load]).all():
            return np.zeros(grid.batch), np.zeros(grid.batch)
        u, r = fluctuations[load], load_vector(operator, np.eye(grid.dimensions)[load])
        if cells <= _KEEP_PULLS_UP_TO:
            pulls[load] = 1 * r
        energy = grid.volume * plain[:, load, load]
        blurred, inaudible = noise * energy, (8 * noise) ** 2 * energy
        if warm:
            energy += _move_to(operator, u, r)

        def allowed(least: np.ndarray) -> np.ndarray:
            """Round-off takes its share of the tolerance, and there is no use in going far below it."""
            room = np.maximum(tol[:, load] * np.maximum(least, 1e-300) - 2 * blurred, blurred / 10)
            return np.where(least > 5 * blurred, room, np.inf)

        monitor = EnergyMonitor(energy, preconditioner, allowed, lambda done: report(load, done))
        conjugate_gradients(operator, preconditioner, kernels, u, r, monitor, inaudible)
        grid.wrap(u)
        if load in pulls:
            kernels.combine(grid, pulls[load], one, r, one)
        return monitor.excess, monitor.step_counts()

    def products(load: int) -> np.ndarray:
        """u_i . (2 b - A u) of this load, whose symmetric part is what the fluctuations take from the tensor."""
        pull = pulls.pop(load, None)
        if pull is None:
            pull, pushed = load_vector(operator, np.eye(grid.dimensions)[load]), kernels.zeros(grid.padded)
            kernels.apply(operator, fluctuations[load], pushed)
            kernels.combine(grid, pull, 2 * one, pushed, -one)
        return kernels.get([kernels.dot(grid, u, pull) for u in fluctuations])

    excess, steps = np.array(each(kernels, cells, iterate, range(loads))).transpose(1, 2, 0)
    change = -np.array([products(load) for load in range(loads)]).transpose(2, 0, 1) / grid.volume
    # The elements' plain energy is exact, so only what is taken from it carries round-off.
    rounded = (change if isinstance(operator, Elements) else plain).diagonal(axis1=1, axis2=2)
    return CellSolution(
        tensor=plain + (change + change.transpose(0, 2, 1)) / 2,
        excess=excess / grid.volume,
        round_off=noise * np.abs(rounded),
        steps=steps.sum(axis=1).astype(int),
        fluctuations=fluctuations,
    )


def load_vector(operator: Elements | Volumes, gradient: np.ndarray) -> Array:
    """b = -A (gradient . x): the heat that a uniform gradient leaves unbalanced at each unknown."""
    grid, kernels = operator.grid, operator.kernels
    ramp, b = kernels.zeros(grid.padded), kernels.zeros(grid.padded)
    terms = [-slope * grid.coordinates(axis) for axis, slope in enumerate(gradient) if slope]
    ramp[...] = kernels.put(sum(terms[1:], terms[0]).astype(kernels.dtype))
    kernels.apply(operator, ramp, b)
    return b


def each(
    kernels: Kernels, cells: int, function: Callable[[int], Outcome], items: Sequence[int]
) -> list[Outcome]:
    """`function` of each item, on a core each where problems of this many `cells` gain by it."""
    outcomes: dict[int, Outcome] = {}

    def run(first: int, last: int) -> None:
        for item in items[first:last]:
            outcomes[item] = function(item)

    split(run, len(items), None if kernels.side_by_side(cells) else 1)
    return [outcomes[item] for item in items]


def _move_to(operator: Elements | Volumes, u: Array, r: Array) -> np.ndarray:
    """Turn `r` from the residual of 0 into that of `u`, and return the change in energy."""
    grid, kernels = operator.grid, operator.kernels
    pushed, one = kernels.zeros(grid.padded), kernels.put(np.ones(grid.batch))
    grid.wrap(u)
    change = kernels.apply(operator, u, pushed) - 2 * kernels.dot(grid, u, r)
    kernels.combine(grid, r, one, pushed, -one)
    return kernels.get(change)


def _mean_face_conductance(operator: Volumes, axis: int) -> np.ndarray:
    """a(x, x) for each cell. A zigzag of slope 1 has the same energy as the ramp, and no jump at the seam."""
    grid, kernels = operator.grid, operator.kernels
    teeth = np.arange(grid.padded[axis + 1], dtype=kernels.dtype) % 2 - 0.5
    if not grid.periodic:
        teeth[[0, -1]] = 0
    zigzag, pushed = kernels.zeros(grid.padded), kernels.zeros(grid.padded)
    zigzag[...] = kernels.put(teeth.reshape(grid.coordinates(axis).shape))
    kernels.apply(operator, zigzag, pushed)
    return kernels.get(kernels.dot(grid, zigzag, pushed)) / grid.volume
