"""Finite volumes: a temperature at each cell's centre, and the harmonic mean of two cells across their face.

Their flux is conserved exactly, so their converged energy bounds the true one from below.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from numba import uint64

from kappafold._core.compiled import inlined, kernel, ordered
from kappafold.micro.conduction.scheme import ScalarScheme
from kappafold.micro.solver.backends.cpu import spread
from kappafold.micro.solver.grid import Array, along, pair_sums, window
from kappafold.micro.solver.protocols import Stencil

if TYPE_CHECKING:
    from kappafold.micro.solver.preconditioners.hierarchy import Outline


class Volumes(ScalarScheme):
    """The volume operator of a medium of diagonal tensors. A face conducts `scale[axis] / (rho_n + rho_m)`."""

    nodal, mass_coupling = False, 0.0

    def assemble(self) -> None:
        medium, backend = self.medium, self.backend
        self.scale = backend.put((2 * medium.reference).astype(backend.dtype))
        if medium.scalars is None:
            self.rho = [
                self._resistivity(table) for table in (medium.tensors.diagonal(0, 1, 2) / medium.reference).T
            ]
        else:
            self.rho = [self._resistivity(medium.scalars)] * self.grid.dimensions
        self.stencil, self.coefficients = _STENCIL, (self.scale, self.rho[0], *self.rho[-2:])

    def load_energy(self, loads: np.ndarray) -> np.ndarray:
        used = np.abs(loads).sum(axis=0)
        sums = [
            self._face_sum(axis) if used[axis] else np.zeros(self.grid.batch) for axis in range(len(used))
        ]
        return loads * np.transpose(sums)[:, None] @ loads.T

    def outline(self) -> "Outline":
        from kappafold.micro.solver.preconditioners.hierarchy import Outline

        grid, get = self.grid, self.backend.get
        weights = np.zeros((grid.dimensions, grid.size), self.backend.dtype)
        for axis, (out, scale, stride) in enumerate(
            zip(weights, get(self.scale), grid.strides[1:], strict=True)
        ):
            rho = get(self.rho[axis])
            spread(_conductances, grid.size - stride, grid.size, rho.ravel(), stride, scale, out)
            for face, cell in () if grid.periodic else ((0, 1), (-2, -2)):
                with np.errstate(divide="ignore"):
                    out.reshape(grid.padded)[along(axis + 1, face)] = scale / rho[along(axis + 1, cell)]
        return Outline(weights, 2.0)

    def sides(self, view: Array, axis: int) -> tuple[Array, Array]:
        """A padded array before and behind each face across `axis`, the outer two included."""
        return view[window(self.grid.step(axis, 0), axis)], view[window(self.grid.step(axis), axis)]

    def cell_means(self, u: Array, load: int) -> Array:
        return 1 * self.grid.view(u)[self.grid.interior]

    def cell_flows(self, u: Array, load: int) -> list[np.ndarray]:
        return [pair_sums(own, axis + 1) / 2 for axis, own in enumerate(self.face_flows(u, load))]

    def conductances(self, axis: int) -> np.ndarray:
        """Of each face across `axis`, the outer two included, on the host."""
        return self.backend.get(self.scale[axis] / sum(self.sides(self.rho[axis], axis)))

    def face_flows(self, u: Array, load: int) -> Iterator[np.ndarray]:
        """k grad T through the faces across each axis in turn."""
        grid = self.grid
        grid.wrap(grid.view(u))
        for axis in range(grid.dimensions):
            before, behind = self.sides(self.backend.get(grid.view(u)), axis)
            rise = behind - before
            rise += (axis == load) * np.diff(grid.coordinates(axis), axis=0)
            rise *= self.conductances(axis)
            yield rise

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
        zigzag, product = backend.zeros(self.shape), backend.zeros(self.shape)
        grid.view(zigzag)[...] = backend.put(teeth.reshape(grid.coordinates(axis).shape))
        self.sweep(zigzag, product)
        return backend.get(backend.dot(zigzag, product)).reshape(-1)

    def _resistivity(self, conductivities: np.ndarray) -> Array:
        with np.errstate(divide="ignore"):
            rho = self.lookup(1 / conductivities, outside=np.inf)
        if self.plates is not None:
            rho[along(self.plates + 1, 0)] = rho[along(self.plates + 1, -1)] = 0.0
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


@ordered
def _loop(
    first: int,
    last: int,
    fields: Any,
    products: Any,
    strides: Any,
    scale: Any,
    along_z: Any,
    along_y: Any,
    along_x: Any,
) -> None:
    """(A u)_n = sum over the 2d neighbours m of scale[axis] (u_n - u_m) / (rho_n + rho_m)."""
    z, y, x = scale[0], scale[-2], scale[-1]
    for item in range(len(fields)):
        u, out, rho_z, rho_y, rho_x = (
            fields[item],
            products[item],
            along_z[item],
            along_y[item],
            along_x[item],
        )
        for at in range(first, last):
            heat = x * _faces(u, rho_x, at, 1) + y * _faces(u, rho_y, at, strides[-2])
            if len(strides) == 3:
                heat += z * _faces(u, rho_z, at, strides[0])
            out[uint64(at)] = heat


@kernel
def _conductances(first: int, last: int, rho: Any, stride: int, scale: float, out: Any) -> None:
    for at in range(first, last):
        out[uint64(at)] = scale / (rho[uint64(at)] + rho[uint64(at + stride)])


_STENCIL = Stencil(_loop, _expression)
