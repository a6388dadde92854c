"""A multigrid preconditioner for pores and high contrast, where the inverse Laplacian needs hundreds of steps.

Each level gets a Jacobi sweep before and after the correction from the next, in a W-cycle. The last level is solved
directly.
"""

import threading
from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

import numpy as np
from numba import uint32, uint64

from kappafold._core.compiled import kernel
from kappafold.micro.solver.backends.cpu import spread
from kappafold.micro.solver.grid import Array, Grid
from kappafold.micro.solver.preconditioners.hierarchy import JACOBI, Hierarchy
from kappafold.micro.solver.sparse import Links

OVERCORRECTION = 1.7
"""A staircase has twice the energy of the slope that it stands for. Below 2, the cycle stays positive definite."""

ASSUMED_MIN_EIGENVALUE = 0.02

_SPARE = 32


class Smoothed(Protocol):
    """The operator on the grid, in the hierarchy's precision. That may be lower than the iteration's."""

    grid: Grid
    shape: tuple[int, int]

    def apply(self, u: Array, out: Array) -> None: ...

    def clear(self, u: Array) -> None:
        """Set the ghosts and fixed values of a field to 0."""


class Multigrid:
    """z = M^-1 r for one image, by one cycle. M is symmetric and positive definite.

    `resemblance` is the least ratio of the operator to the hierarchy's outline, beyond what any outline loses.
    """

    proven = False

    def __init__(self, operator: Smoothed, hierarchy: Hierarchy, resemblance: float = 1.0) -> None:
        backend = self.backend = hierarchy.backend
        self.operator, self.levels = operator, hierarchy.levels(operator.grid.plates)
        self.min_eigenvalue = np.array([ASSUMED_MIN_EIGENVALUE * resemblance])
        self.steps: Any = _CpuSteps if backend.device == "cpu" else _TorchSteps
        self.dampings, self.groups = [hierarchy.damping], []
        self.applies: list[Callable[..., None]] = [lambda x, out: operator.apply(x[None], out[None])]
        for level in self.levels:
            total = level.linked * backend.dtype(2 / JACOBI) + level.ground
            self.dampings.append(backend.put(np.divide(1, total, out=total, where=total > 0)))
            self.applies.append(partial(level.network.apply, ground=backend.put(level.ground)))
            self.groups.append(backend.put(level.group.view(np.int32)))
        self.inverse = backend.put(_inverse(self.levels[-1].links, self.levels[-1].ground))
        self.visits = _visits(
            [2 * len(level.network.weights) + 3 * len(level.linked) for level in self.levels]
        )
        self._scratch = threading.local()

    def __call__(self, r: Array, z: Array) -> None:
        if not hasattr(self._scratch, "fields"):  # loads that are solved side by side each need their own
            zeros, shape = self.backend.zeros, self.operator.shape
            self._scratch.fields = [(zeros(shape)[0], zeros(shape)[0], None)]
            self._scratch.fields += [
                (
                    *zeros((2, len(level.linked))),
                    zeros((len(level.linked) + _SPARE * len(level.slabs_above),)),
                )
                for level in self.levels
            ]
        x, product, _ = self._scratch.fields[0]
        out = z[0]
        x = out if x.dtype == z.dtype else x
        self._cycle(0, r[0], x, product, out)
        if self.operator.grid.periodic:
            self.operator.clear(z)

    def _cycle(self, depth: int, b: Array, x: Array, product: Array, out: Array, warm: bool = False) -> None:
        """Improve `x` on the level above `levels[depth]`, from 0 unless it is `warm`, and write it to `out`."""
        steps, apply, damping, group = (
            self.steps,
            self.applies[depth],
            self.dampings[depth],
            self.groups[depth],
        )
        coarse_x, coarse_product, coarse_b = self._scratch.fields[depth + 1]
        if warm:
            apply(x, product)
        steps.smooth(x, damping, b, *((x, product) if warm else (None, None)))
        apply(x, product)
        steps.restrict(self.levels[depth].slabs_above, group, b, product, coarse_b)
        coarse_b = coarse_b[: len(coarse_x)]
        if depth + 1 == len(self.levels):
            steps.multiply(self.inverse, coarse_b, coarse_x)
        else:
            for visit in range(self.visits[depth]):
                self._cycle(depth + 1, coarse_b, coarse_x, coarse_product, coarse_x, warm=visit > 0)
        steps.prolong(x, group, coarse_x, OVERCORRECTION if self.visits[depth] == 2 else 1.0)
        if not depth and max(self.operator.grid.margins) > 1:
            self.operator.clear(x[None])
        apply(x, product)
        steps.smooth(out, damping, b, x, product)


def _visits(costs: list[int]) -> list[int]:
    """Two visits to a level for each to the one above, as long as that leaves it less work than that one."""
    visits, count = [], 1
    for depth, cost in enumerate(costs):
        twice = not depth or depth == len(costs) - 1 or count * cost <= max(costs[0], 10_000) * 0.85**depth
        visits.append(2 if twice else 1)
        count *= visits[-1]
    return visits


class _CpuSteps:
    @staticmethod
    def smooth(out: Any, damping: Any, b: Any, x: Any, product: Any) -> None:
        """out = x + damping (b - product), where None is 0."""
        spread(_smooth, len(out), len(out), out, damping, b, None if x is out else x, product)

    @staticmethod
    def restrict(slabs: Any, group: Any, b: Any, product: Any, out: Any) -> None:
        """out = the sums of b - product over each group."""
        out[:] = 0
        spread(_restrict, len(slabs) - 1, 4 * len(b), slabs, group, b, product, out)

    @staticmethod
    def prolong(x: Any, group: Any, coarse: Any, factor: float) -> None:
        """x += factor coarse[group]."""
        spread(_prolong, len(x), 2 * len(x), x, group, coarse, factor)

    @staticmethod
    def multiply(matrix: Any, x: Any, out: Any) -> None:
        _multiply(matrix, x, out)


class _TorchSteps:
    @staticmethod
    def smooth(out: Any, damping: Any, b: Any, x: Any, product: Any) -> None:
        out.copy_(damping * b if x is None else x.addcmul(damping, b - product))

    @staticmethod
    def restrict(slabs: Any, group: Any, b: Any, product: Any, out: Any) -> None:
        out.zero_().index_add_(0, group, (b - product).to(out.dtype))

    @staticmethod
    def prolong(x: Any, group: Any, coarse: Any, factor: float) -> None:
        x.add_(coarse.index_select(0, group), alpha=factor)

    @staticmethod
    def multiply(matrix: Any, x: Any, out: Any) -> None:
        out.copy_(matrix @ x.double())


@kernel
def _smooth(first: int, last: int, out: Any, damping: Any, b: Any, x: Any, product: Any) -> None:
    """An `x` of None is `out` itself, since the loop does not vectorise if two arrays overlap."""
    for at in range(uint64(first), uint64(last)):
        if product is None:
            out[at] = damping[at] * b[at]
        else:
            out[at] = (out[at] if x is None else x[at]) + damping[at] * (b[at] - product[at])


@kernel
def _restrict(first: int, last: int, slabs: Any, group: Any, b: Any, product: Any, out: Any) -> None:
    """What belongs to no group goes to spare places, since a branch could not be foreseen and one place would stall."""
    for slab in range(first, last):
        spare = uint64(len(out) - (slab + 1) * _SPARE)
        for at in range(uint64(slabs[slab]), uint64(slabs[slab + 1])):
            own = uint64(uint32(group[at]))
            out[own if own else spare + (at & uint64(_SPARE // 2 - 1))] += b[at] - product[at]


@kernel
def _prolong(first: int, last: int, x: Any, group: Any, coarse: Any, factor: float) -> None:
    scale = x.dtype.type(factor)
    for at in range(uint64(first), uint64(last)):
        x[at] += scale * coarse[uint32(group[at])]


@kernel
def _multiply(matrix: Any, x: Any, out: Any) -> None:
    """Not by BLAS, whose threads would spin against ours."""
    for row in range(len(out)):
        total = 0.0
        for at in range(len(x)):
            total += matrix[row, at] * x[at]
        out[row] = total


def _inverse(links: Links, ground: np.ndarray) -> np.ndarray:
    """The inverse of a small network. A piece that no plate holds is held at its last node."""
    weights = np.zeros((len(ground),) * 2)
    np.add.at(
        weights, (np.repeat(np.arange(len(ground)), np.diff(links.starts)), links.neighbours), links.weights
    )
    return _eliminate(weights, ground.astype(np.float64))


@kernel
def _eliminate(weights: np.ndarray, ground: np.ndarray) -> np.ndarray:
    """Take out node after node. Each pivot is a sum of positive weights, so that no contrast makes it cancel."""
    count = len(ground)
    pivots, inverse = np.zeros(count), np.zeros((count, count))
    for node in range(count):
        later = weights[node, node + 1 :]
        pivots[node] = ground[node] + later.sum()
        for other in range(node + 1, count):
            if weights[node, other]:
                share, row = weights[node, other] / pivots[node], weights[other, node + 1 :]
                ground[other] += share * ground[node]
                for at in range(len(row)):
                    row[at] += share * later[at]
    for node in range(count - 1, -1, -1):
        if pivots[node]:
            own, later = inverse[node, node + 1 :], weights[node, node + 1 :] / pivots[node]
            for after in np.flatnonzero(later):
                row = inverse[node + 1 + after, node + 1 :]
                for at in range(len(row)):
                    own[at] += later[after] * row[at]
            inverse[node + 1 :, node] = own
            inverse[node, node] = 1 / pivots[node] + (later * own).sum()
    return inverse
