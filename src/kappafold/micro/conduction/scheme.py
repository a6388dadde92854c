"""What the discretisations of div(k grad T) = 0 share. A load is a mean gradient g, and T = g . x + u."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from kappafold._core.jobs import cores, on_cores
from kappafold.micro.conduction.medium import Medium
from kappafold.micro.solver.backends import backend_for
from kappafold.micro.solver.grid import Array, Grid, shared_grid
from kappafold.micro.solver.preconditioners.fourier import inverse_laplacian
from kappafold.micro.solver.preconditioners.laplacian import Laplacian
from kappafold.micro.solver.protocols import Backend, Preconditioner
from kappafold.micro.solver.stencil_operator import StencilOperator

if TYPE_CHECKING:
    from kappafold.micro.solver.preconditioners.hierarchy import Outline


class GridOperator(StencilOperator):
    """A conduction operator that is one stencil. See `protocols.Operator`."""

    def __init__(self, grid: Grid, backend: Backend) -> None:
        super().__init__(grid, backend)
        self.gross_energy = np.zeros(grid.batch)

    def rhs(self, load: np.ndarray) -> Array:
        """-A (g . x): the heat that a uniform gradient leaves unbalanced at each unknown."""
        grid, backend = self.grid, self.backend
        ramp, b = backend.zeros(self.shape), backend.zeros(self.shape)
        terms = [-slope * self.coordinates(axis) for axis, slope in enumerate(load) if slope]
        by_image = grid.view(ramp).reshape(grid.batch, grid.components, *grid.padded[1:])
        values = backend.put(sum(terms[1:], terms[0]).astype(backend.dtype))
        along_layers = values.ndim >= grid.dimensions and values.shape[-grid.dimensions] > 1

        def fill(layers: slice) -> None:
            by_image[:, :, layers] = (
                values[(..., layers, *[slice(None)] * (grid.dimensions - 1))] if along_layers else values
            )

        backend.by_layers(fill, grid.padded[1], grid.batch * grid.size)
        self.sweep(ramp, b)
        return b

    def coordinates(self, axis: int) -> np.ndarray:
        """Each value's position along `axis`, shaped to broadcast over an image's components."""
        return self.grid.coordinates(axis)


class Shared:
    """What one scheme's operators of one medium need to make only once, whichever way the plates lie.

    It is made on all the cores of whoever owns this, since the other operators can only wait for it.
    """

    def __init__(self) -> None:
        self._made: dict[Any, Any] = {}
        self._lock, self._cores = threading.RLock(), cores()

    def get(self, name: Any, make: Callable[[], Any]) -> Any:
        with self._lock:
            if name not in self._made:
                self._made[name] = on_cores(self._cores, make)
            return self._made[name]


class Scheme(GridOperator, ABC):
    """The operator of a medium, periodic or between `plates` across an axis, and the fields that it stands for."""

    nodal: bool

    def __init__(
        self, medium: Medium, plates: int | None, backend: Backend, shared: Shared | None = None
    ) -> None:
        self.medium, self.plates, self.shared = medium, plates, shared or Shared()
        super().__init__(self.make_grid(), backend)
        self.assemble()

    def make_grid(self) -> Grid:
        codes = self.medium.codes
        return shared_grid(len(codes), codes.shape[1:], self.plates is None, self.nodal, self.plates)

    def load_energy(self, loads: np.ndarray) -> np.ndarray:
        return self.grid.volume * loads @ self.medium.mean @ loads.T

    def mean_energy(self) -> np.ndarray:
        """(batch,): under a unit gradient, averaged over its directions."""
        return self.grid.volume * self.medium.mean.trace(axis1=1, axis2=2) / self.grid.dimensions

    def lookup(self, table: np.ndarray, outside: float = 0.0) -> Array:
        """The padded array of each cell's entry in `table`."""
        return self.backend.lookup(self.grid, table, self.medium.codes, outside)

    def drops(self, u: Array, load: int) -> list[np.ndarray]:
        """The jump in temperature across each of the medium's `faces`. Only volumes give them."""
        return []

    @abstractmethod
    def assemble(self) -> None:
        """Set the stencil and its coefficients."""

    @abstractmethod
    def preconditioner(self) -> Preconditioner: ...

    @abstractmethod
    def cell_means(self, u: Array, load: int) -> Array:
        """(batch, *cells): the mean over each cell of the field of a unit gradient along the axis `load`."""

    @abstractmethod
    def cell_flows(self, u: Array, load: int) -> list[np.ndarray]:
        """Each component of the cells' mean k grad T, on the host, for a unit gradient along the axis `load`."""


class ScalarScheme(Scheme):
    """A scheme with one unknown for each cell, which resembles a Laplacian."""

    mass_coupling: float
    """See `Laplacian`."""

    def preconditioner(self) -> Preconditioner:
        if not self.medium.needs_multigrid:
            return self.inverse_laplacian()
        from kappafold.micro.solver.preconditioners.hierarchy import Hierarchy
        from kappafold.micro.solver.preconditioners.multigrid import Multigrid

        backend, smoothed = backend_for(self.backend.device, self.medium.cycle_precision), self
        if backend.dtype is not self.backend.dtype:
            smoothed = type(self)(self.medium, self.plates, backend, self.shared)
        hierarchy = self.shared.get("hierarchy", lambda: Hierarchy(self.grid, smoothed.outline(), backend))
        return Multigrid(smoothed, hierarchy, self.medium.diagonal_share)

    def inverse_laplacian(self) -> Preconditioner:
        laplacian = Laplacian(self.grid, tuple(self.medium.reference), self.mass_coupling)
        least = np.full(self.grid.batch, self.medium.weakest_link)
        return inverse_laplacian(laplacian, self.backend, least)

    @abstractmethod
    def outline(self) -> "Outline": ...
