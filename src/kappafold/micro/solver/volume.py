"""Finite volumes: a temperature at each cell's centre, and the harmonic mean of two cells across their face.

Their flux is conserved exactly, so their converged energy bounds the true one from below.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from kappafold.micro.solver.grid import Array, Offset, along, shared_grid
from kappafold.micro.solver.medium import Medium

if TYPE_CHECKING:
    from kappafold.micro.solver.backends import Kernels


def resistivities(tensors: np.ndarray) -> np.ndarray:
    """The inverse of each of (kinds, d, d) tensors, with 0 for a pore, where no heat flows to be resisted."""
    inverses = np.zeros_like(tensors)
    conducts = tensors[:, 0, 0] > 0
    inverses[conducts] = np.linalg.inv(tensors[conducts])
    return inverses


class Volumes:
    """The volume operator of a medium. A face across `axis` conducts `scale[axis] / (rho_n + rho_m)`."""

    blur = 0.0

    def __init__(self, medium: Medium, periodic: bool, kernels: "Kernels") -> None:
        self.medium, self.kernels = medium, kernels
        self.grid = shared_grid(len(medium.codes), medium.codes.shape[1:], periodic, False)
        self.scale = [2 * float(value) for value in medium.reference]
        if medium.scalars is None:
            tables = resistivities(medium.tensors).diagonal(axis1=1, axis2=2) * medium.reference
            self.rho = tuple(self._paint(np.where(table > 0, table, np.inf)) for table in tables.T)
        else:
            with np.errstate(divide="ignore"):
                self.rho = (self._paint(1 / medium.scalars),) * self.grid.dimensions

    def conductances(self) -> Iterator[tuple[Offset, Array]]:
        """Each neighbour's offset, and the conductance to it from every unknown."""
        for axis in range(self.grid.dimensions):
            faces = self.axis_conductances(axis)
            yield self.grid.step(axis), faces[along(axis + 1, slice(1, None))]
            yield self.grid.step(axis, -1), faces[along(axis + 1, slice(-1))]

    def sides(self, field: Array, axis: int) -> tuple[Array, Array]:
        """A padded field before and behind each face across `axis`, the outer two included."""
        grid = self.grid
        return field[grid.window(grid.step(axis, 0), axis)], field[grid.window(grid.step(axis), axis)]

    def axis_conductances(self, axis: int) -> Array:
        """The conductance of each face across `axis`, the outer two included."""
        before, behind = self.sides(self.rho[axis], axis)
        return self.scale[axis] / (before + behind)

    def stiffest_mode(self) -> float:
        """A bound on the operator, relative to its diagonal."""
        return 2.0

    def _paint(self, table: np.ndarray) -> Array:
        rho = self.kernels.paint(self.grid, table, self.medium.codes, outside=np.inf)
        if not self.grid.periodic:
            rho[:, 0] = rho[:, -1] = 0.0
        return rho
