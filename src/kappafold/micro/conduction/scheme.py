"""What the discretisations of div(k grad T) = 0 share. A load is a mean gradient g, and T = g . x + u."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from kappafold.micro.conduction.medium import Medium
from kappafold.micro.solver.grid import Array, Grid
from kappafold.micro.solver.preconditioners.fourier import inverse_laplacian
from kappafold.micro.solver.preconditioners.laplacian import Laplacian
from kappafold.micro.solver.protocols import Backend, Preconditioner, Stencil


class GridOperator:
    """A conduction operator that is one `stencil` with its `coefficients`. See `protocols.Operator`."""

    stencil: Stencil
    coefficients: tuple[Any, ...]

    def __init__(self, grid: Grid, backend: Backend) -> None:
        self.grid, self.backend, self.shape = grid, backend, (grid.batch, grid.size)

    def apply(self, u: Array, out: Array) -> Array:
        self.grid.wrap(self.grid.view(u))
        return self.sweep(u, out)

    def sweep(self, u: Array, out: Array) -> Array:
        """`apply`, with the ghosts of `u` as they are."""
        return self.backend.sweep(self.grid, self.stencil, u, out, *self.coefficients)

    def rhs(self, load: np.ndarray) -> Array:
        """-A (g . x): the heat that a uniform gradient leaves unbalanced at each unknown."""
        grid, backend = self.grid, self.backend
        ramp, b = backend.zeros(self.shape), backend.zeros(self.shape)
        terms = [-slope * grid.coordinates(axis) for axis, slope in enumerate(load) if slope]
        grid.view(ramp)[...] = backend.put(sum(terms[1:], terms[0]).astype(backend.dtype))
        self.sweep(ramp, b)
        return b


class Scheme(GridOperator, ABC):
    """The operator of a medium, with the preconditioner that suits it and the fields that its solutions stand for."""

    mass_coupling: float
    """See `Laplacian`."""

    def __init__(self, medium: Medium, grid: Grid, backend: Backend) -> None:
        super().__init__(grid, backend)
        self.medium = medium

    def preconditioner(self) -> Preconditioner:
        if self.backend.device != "cpu" or not self.medium.needs_multigrid:
            return self.inverse_laplacian(exact=False)
        from kappafold.micro.solver.preconditioners.multigrid import Multigrid

        links = map(self.axis_conductances, range(self.grid.dimensions))
        return Multigrid(self, self.grid, links, self.stiffest_mode())

    def inverse_laplacian(self, *, exact: bool) -> Preconditioner:
        laplacian = Laplacian(self.grid, tuple(self.medium.reference), self.mass_coupling)
        least = np.full(self.grid.batch, self.medium.min_eigenvalue)
        return inverse_laplacian(laplacian, self.backend, least, exact=exact)

    def stiffest_mode(self) -> float:
        """A bound on the operator, relative to the diagonal of the network of `axis_conductances`."""
        return 2.0

    @abstractmethod
    def load_energy(self, loads: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def axis_conductances(self, axis: int) -> Array:
        """The links along `axis`, those to the ghosts included, of a nearest-neighbour network like this one."""

    @abstractmethod
    def cell_means(self, u: Array) -> Array:
        """(batch, *cells): the mean of a field over each cell."""

    @abstractmethod
    def cell_flows(self, u: Array, load: int) -> list[np.ndarray]:
        """Each component of the cells' mean k grad T, on the host, for a unit gradient along the axis `load`."""
