"""Finite volumes: a temperature at each cell's centre, and the harmonic mean of two cells across their face.

Their flux is conserved exactly, so their converged energy bounds the true one from below.
"""

from typing import Any

import numpy as np
from numba import uint64

from kappafold._core.compiled import inlined, kernel
from kappafold.micro.conduction.medium import Medium
from kappafold.micro.conduction.scheme import Scheme
from kappafold.micro.solver.grid import Array, pair_sums, shared_grid, window
from kappafold.micro.solver.protocols import Backend, Stencil


def resistivities(tensors: np.ndarray) -> np.ndarray:
    """The inverse of each of (kinds, d, d) tensors, with 0 for a pore, where no heat flows to be resisted."""
    inverses = np.zeros_like(tensors)
    conducts = tensors[:, 0, 0] > 0
    inverses[conducts] = np.linalg.inv(tensors[conducts])
    return inverses


class Volumes(Scheme):
    """The volume operator of a medium. A face across `axis` conducts `scale[axis] / (rho_n + rho_m)`."""

    mass_coupling = 0.0

    def __init__(self, medium: Medium, periodic: bool, backend: Backend) -> None:
        super().__init__(
            medium, shared_grid(len(medium.codes), medium.codes.shape[1:], periodic, False), backend
        )
        self.scale = backend.put((2 * medium.reference).astype(backend.dtype))
        if medium.scalars is None:
            tables = resistivities(medium.tensors).diagonal(axis1=1, axis2=2) * medium.reference
            self.rho = [self._lookup(np.where(table > 0, table, np.inf)) for table in tables.T]
        else:
            with np.errstate(divide="ignore"):
                self.rho = [self._lookup(1 / medium.scalars)] * self.grid.dimensions
        self.stencil, self.coefficients = _STENCIL, (self.scale, self.rho[0], *self.rho[-2:])

    def load_energy(self, loads: np.ndarray) -> np.ndarray:
        sums = [
            self._face_sum(axis) if used else np.zeros(self.grid.batch)
            for axis, used in enumerate(abs(loads).sum(axis=0))
        ]
        return loads * np.transpose(sums)[:, None] @ loads.T

    def sides(self, view: Array, axis: int) -> tuple[Array, Array]:
        """A padded array before and behind each face across `axis`, the outer two included."""
        return view[window(self.grid.step(axis, 0), axis)], view[window(self.grid.step(axis), axis)]

    def axis_conductances(self, axis: int) -> Array:
        before, behind = self.sides(self.rho[axis], axis)
        return self.scale[axis] / (before + behind)

    def cell_means(self, u: Array) -> Array:
        return 1 * self.grid.view(u)[self.grid.interior]

    def cell_flows(self, u: Array, load: int) -> list[np.ndarray]:
        return [pair_sums(self.face_flows(u, a, a == load), a + 1) / 2 for a in range(self.grid.dimensions)]

    def face_flows(self, u: Array, axis: int, slope: float = 0.0) -> np.ndarray:
        """Conductance times the rise of `u`, plus a ramp of `slope`, over each face across `axis`."""
        self.grid.wrap(self.grid.view(u))
        before, behind = self.sides(self.backend.get(self.grid.view(u)), axis)
        rise = behind - before
        rise += slope * np.diff(self.grid.coordinates(axis), axis=0)
        return self.backend.get(self.axis_conductances(axis)) * rise

    def field_from(self, cell_means: Array) -> Array:
        """The field with these values in the cells."""
        u = self.backend.zeros(self.shape)
        self.grid.view(u)[self.grid.interior] = cell_means
        return u

    def _face_sum(self, axis: int) -> np.ndarray:
        """The energy of a unit gradient along `axis`, from a zigzag, which has no jump at the seam."""
        grid, backend = self.grid, self.backend
        teeth = np.arange(grid.padded[axis + 1], dtype=backend.dtype) % 2 - 0.5
        if not grid.periodic:
            teeth[[0, -1]] = 0
        zigzag = backend.zeros(self.shape)
        grid.view(zigzag)[...] = backend.put(teeth.reshape(grid.coordinates(axis).shape))
        return backend.get(self.sweep(zigzag, backend.zeros(self.shape)))

    def _lookup(self, table: np.ndarray) -> Array:
        rho = self.backend.lookup(self.grid, table, self.medium.codes, outside=np.inf)
        if not self.grid.periodic:
            rho[:, 0] = rho[:, -1] = 0.0
        return rho


def _expression(u: Array, scale: Array, *rho: Array) -> Array:
    d, heat = u.ndim - 1, 0
    here = window((0,) * d)
    for axis, own in enumerate(rho[-d:]):
        for by in (-1, 1):
            there = window(tuple([by * (other == axis) for other in range(d)]))
            heat = heat + scale[axis] * (u[here] - u[there]) / (own[here] + own[there])
    return heat


@inlined
def _faces(u: Any, rho: Any, at: int, step: int) -> float:
    """Heat through a cell's two faces across one axis, less their common factor."""
    here, ahead, behind = uint64(at), uint64(at + step), uint64(at - step)
    return (u[here] - u[ahead]) / (rho[here] + rho[ahead]) + (u[here] - u[behind]) / (rho[here] + rho[behind])


@kernel
def _loop(
    first: int, last: int, rows: Any, n: int, u: Any, out: Any, sums: Any, strides: Any,
    scale: Any, rho_z: Any, rho_y: Any, rho_x: Any,
) -> None:  # fmt: skip
    """(A u)_n = sum over the 2d neighbours m of scale[axis] (u_n - u_m) / (rho_n + rho_m)."""
    z, y, x = scale[0], scale[-2], scale[-1]
    for row in range(first, last):
        total = u.dtype.type(0)
        for at in range(rows[row], rows[row] + n):
            heat = x * _faces(u, rho_x, at, 1) + y * _faces(u, rho_y, at, strides[-2])
            if len(strides) == 4:
                heat += z * _faces(u, rho_z, at, strides[1])
            out[uint64(at)] = heat
            total += u[uint64(at)] * heat
        sums[row] = total


_STENCIL = Stencil(_loop, _expression)
