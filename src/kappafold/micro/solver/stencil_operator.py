"""The part of an operator that follows from its stencil alone."""

from typing import Any

from kappafold.micro.solver.grid import Array, Grid
from kappafold.micro.solver.protocols import Backend, Stencil


class StencilOperator:
    """A u on a grid, by one `stencil` with its `coefficients`."""

    stencil: Stencil
    coefficients: tuple[Any, ...]

    def __init__(self, grid: Grid, backend: Backend) -> None:
        self.grid, self.backend, self.shape = grid, backend, (grid.batch, grid.size)

    def apply(self, u: Array, out: Array) -> None:
        if self.grid.periodic:
            self.grid.wrap(self.grid.view(u))
        self.sweep(u, out)

    def sweep(self, u: Array, out: Array) -> None:
        """The stencil, with the ghosts of `u` as they are."""
        self.backend.sweep(self.grid, self.stencil, u, out, *self.coefficients)

    def clear(self, u: Array) -> None:
        """Set the ghosts and fixed values of a field to 0."""
        self.grid.clear(self.grid.view(u))
