"""The solver's kernels on the CPU: numpy arrays and compiled loops."""

from functools import lru_cache
from typing import Any

import numpy as np

from kappafold._core.jobs import split
from kappafold.micro.solver import stencils
from kappafold.micro.solver.element import Elements
from kappafold.micro.solver.grid import Grid
from kappafold.micro.solver.krylov import Preconditioner
from kappafold.micro.solver.uniform_cpu import UniformInverse
from kappafold.micro.solver.volume import Volumes

SHARED_FROM = 600_000
"""Fields with this many cells are split over the cores. For smaller ones it pays to give each core a load."""

MULTIGRID_FROM = 200
"""The contrast from which multigrid is used. Below it, the uniform inverse is about as fast and proves its error."""

# glibc hands freed memory back to the system until it has seen a large block freed. Faulting the same pages in
# again for every image costs a fifth of a 400 x 400 solve, so show it one. The block is never touched.
np.empty(2**24, np.uint8)


def uses_multigrid(floor: float, scalar: bool) -> bool:
    # Multigrid sees only the diagonal of a tensor, so tensors stay longer with the uniform inverse.
    return floor * (MULTIGRID_FROM if scalar else 50 * MULTIGRID_FROM) < 1


class CpuKernels:
    """Fields of one precision in this machine's memory. Numbers for each picture are float64 arrays."""

    steps_between_checks = 1

    def __init__(self, dtype: type[np.floating]) -> None:
        self.dtype = dtype

    def zeros(self, shape: tuple[int, ...]) -> np.ndarray:
        return np.zeros(shape, self.dtype)

    def put(self, values: np.ndarray) -> np.ndarray:
        return values

    def get(self, values: Any) -> np.ndarray:
        return np.asarray(values)

    def side_by_side(self, cells: int) -> bool:
        """Whether problems of this size are best solved several at once. The smallest only fight over the GIL."""
        return 20_000 <= cells < SHARED_FROM

    def paint(self, grid: Grid, table: np.ndarray, codes: np.ndarray, outside: float) -> np.ndarray:
        field = (
            np.empty(grid.padded, self.dtype) if grid.periodic else np.full(grid.padded, outside, self.dtype)
        )
        arguments = (_cell_rows(grid), grid.cells[-1], field.ravel(), table.astype(self.dtype), codes.ravel())
        split(
            lambda first, last: stencils.paint(first, last, *arguments), len(arguments[0]), self.parts(grid)
        )
        grid.wrap(field)
        return field

    def apply(self, operator: Elements | Volumes, u: np.ndarray, out: np.ndarray) -> np.ndarray:
        grid = operator.grid
        if isinstance(operator, Volumes):
            loop, scale = stencils.volumes, np.array(operator.scale, self.dtype)
            material: tuple[Any, ...] = (tuple(rho.ravel() for rho in operator.rho), scale, grid.strides)
        elif operator.medium.scalars is None:
            steps = tuple((np.array(operator.offsets) @ grid.strides).tolist())
            loop, material = stencils.network, (operator.links.reshape(len(steps), -1), steps)
        else:
            loop = stencils.elements_2d if grid.dimensions == 2 else stencils.elements_3d
            material = (operator.k.ravel(), np.fromiter(operator.shares.values(), self.dtype), grid.strides)
        sums = np.empty(len(grid.rows))
        self.over_rows(grid, loop, u.ravel(), out.ravel(), sums, *material)
        return sums.reshape(grid.batch, -1).sum(axis=1)

    def combine(self, grid: Grid, y: np.ndarray, keep: np.ndarray, x: np.ndarray, add: np.ndarray) -> None:
        self.over_rows(grid, stencils.combine, y.ravel(), keep, x.ravel(), add)

    def dot(self, grid: Grid, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        sums = np.empty(len(grid.rows))
        self.over_rows(grid, stencils.dot, x.ravel(), y.ravel(), sums)
        return sums.reshape(grid.batch, -1).sum(axis=1)

    def uniform_inverse(self, operator: Elements | Volumes) -> Preconditioner:
        return UniformInverse(operator, self.dtype, self.parts(operator.grid), exact=True)

    def preconditioner(self, operator: Elements | Volumes) -> Preconditioner:
        if not uses_multigrid(operator.medium.floor.min(), operator.medium.scalars is not None):
            return UniformInverse(operator, self.dtype, self.parts(operator.grid), exact=False)
        from kappafold.micro.solver.multigrid import Multigrid

        return Multigrid(operator, self)

    def parts(self, grid: Grid) -> int | None:
        """Into how many pieces a step is split; None is one for each core."""
        return None if grid.batch * grid.volume >= SHARED_FROM else 1

    def over_rows(self, grid: Grid, loop: Any, *arguments: Any) -> None:
        rows, n = grid.rows, grid.unknowns[-1]
        if self.parts(grid) == 1:
            loop(0, len(rows), rows, n, *arguments)
        else:
            split(lambda first, last: loop(first, last, rows, n, *arguments), len(rows))


@lru_cache(maxsize=16)
def _cell_rows(grid: Grid) -> np.ndarray:
    return grid.row_starts(grid.cell_window())
