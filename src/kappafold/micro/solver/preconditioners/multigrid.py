"""A multigrid preconditioner for pores and high contrast, where the inverse Laplacian needs hundreds of steps."""

import threading
from typing import Any, Protocol

import numpy as np

from kappafold.micro.solver.backends.cpu import SHARED_FROM
from kappafold.micro.solver.grid import Array, Grid
from kappafold.micro.solver.preconditioners import cycle
from kappafold.micro.solver.preconditioners.direct import network_inverse
from kappafold.micro.solver.preconditioners.hierarchy import JACOBI, Hierarchy
from kappafold.micro.solver.preconditioners.steps import (
    SPARE,
    CpuSteps,
    Stage,
    TorchSteps,
    compiled_list,
    run_small,
)

ASSUMED_MIN_EIGENVALUE = 0.02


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
        self.operator, levels = operator, hierarchy.levels(operator.grid.plates)
        self.min_eigenvalue = np.array([ASSUMED_MIN_EIGENVALUE * resemblance])
        self.networks = [level.network for level in levels]
        self.inverse = backend.put(network_inverse(levels[-1].links, levels[-1].ground))
        self.visits = cycle.count_visits(
            [level.network.size // 2 + 3 * len(level.linked) for level in levels]
        )
        self.steps: Any = CpuSteps if backend.device == "cpu" else TorchSteps
        large = [depth for depth, network in enumerate(self.networks, 1) if network.size >= SHARED_FROM]
        self.small = 1 + (max(large, default=0) if backend.device == "cpu" else len(levels))
        own: list[Any] = [(None, None, hierarchy.damping)]
        for level in levels:
            total = level.linked * backend.dtype(2 / JACOBI) + level.ground
            damping = np.divide(1, total, out=total, where=total > 0)
            own.append((level.network.layout, backend.put(level.ground), backend.put(damping)))
        down = [(level.slabs_above, backend.put(level.group.view(np.int32))) for level in levels]
        # The last level leads nowhere, but a compiled list needs the same types in all.
        self._fixed = [(*a, *b) for a, b in zip(own, [*down, down[-1]], strict=True)]
        self._scratch = threading.local()

    def __call__(self, r: Array, z: Array) -> None:
        if not hasattr(self._scratch, "stages"):  # loads that are solved side by side each need their own
            self._make_stages()
        x, out = self._scratch.stages[0].x, z[0]
        self._cycle(r[0], out if x.dtype == z.dtype else x, out)
        if self.operator.grid.periodic:
            self.operator.clear(z)

    def _make_stages(self) -> None:
        zeros, shape = self.backend.zeros, self.operator.shape
        stages = [Stage._make((*self._fixed[0], zeros(shape)[0], zeros(shape)[0], None))]
        for fixed in self._fixed[1:]:
            nodes, spare = len(fixed[1]), SPARE * len(stages[-1].slabs)
            stages.append(Stage._make((*fixed, *zeros((2, nodes)), zeros((nodes + spare,)))))
        self._scratch.stages = stages
        self._scratch.small = compiled_list(stages[self.small :]) if stages[self.small :] else None

    def _cycle(self, b: Array, x: Array, out: Array, warm: bool = False) -> None:
        """Improve `x`, from 0 unless it is `warm`, and write it to `out`."""
        steps, operator, (first, *coarse) = self.steps, self.operator, self._scratch.stages
        stages = [first._replace(b=b, x=x), *coarse]
        for step, depth in cycle.cycle_steps(self.visits, warm, self.small)[:-1]:
            if step == cycle.SMALL:
                run_small(depth, self._scratch.small, self.inverse)
                continue
            own = stages[depth]
            if step == cycle.START:
                steps.smooth(own.x, own.damping, own.b, None, None)
            elif step == cycle.APPLY and depth:
                self.networks[depth - 1].apply(own.x, own.product, own.ground)
            elif step == cycle.APPLY:
                operator.apply(x[None], own.product[None])
            elif step == cycle.SMOOTH:
                steps.smooth(own.x, own.damping, own.b, own.x, own.product)
            elif step == cycle.SOLVE:
                steps.multiply(self.inverse, own.b, own.x)
            elif step == cycle.RESTRICT:
                steps.restrict(own.slabs, own.group, own.b, own.product, stages[depth + 1].b)
            else:
                factor = cycle.OVERCORRECTION if step == cycle.OVERCORRECT else 1.0
                steps.prolong(own.x, own.group, stages[depth + 1].x, factor)
                if not depth and max(operator.grid.margins) > 1:
                    operator.clear(x[None])
        steps.smooth(out, first.damping, b, x, first.product)
