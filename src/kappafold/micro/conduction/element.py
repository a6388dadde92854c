"""Finite elements: one fully integrated bilinear or trilinear element for each cell.

Their temperature is continuous, so their energy bounds the true one from above. Assembled, they are a network
in which each node is linked to the corners of the cells round it: (A u)_n = sum_m w_nm (u_n - u_m).
"""

from functools import cache, reduce
from itertools import combinations, product

import numpy as np

from kappafold.micro.conduction.element_stencil import STENCILS
from kappafold.micro.conduction.medium import Medium, times_cells
from kappafold.micro.conduction.scheme import Scheme
from kappafold.micro.solver.grid import Array, Offset, differences, pair_sums, shared_grid
from kappafold.micro.solver.network import network_stencil
from kappafold.micro.solver.protocols import Backend, Stencil


@cache
def gradient_products(dimensions: int) -> np.ndarray:
    """G[a, b, i, j], the integral over a unit cell of d_i N_a d_j N_b, with corners a and b in binary order."""
    mass, stiffness = np.array([[2, 1], [1, 2]]) / 6, np.array([[1.0, -1], [-1, 1]])
    mixed = np.array([[-1, -1], [1, 1]]) / 2
    products = np.empty((2**dimensions, 2**dimensions, dimensions, dimensions))
    for i, j in product(range(dimensions), repeat=2):
        factors = [mass] * dimensions
        factors[i], factors[j] = (stiffness, stiffness) if i == j else (mixed, mixed.T)
        products[:, :, i, j] = reduce(np.kron, factors)
    return products


@cache
def corner_network(dimensions: int) -> tuple[tuple[Offset, ...], Stencil]:
    """The offsets from a node to the later half of its neighbours, and the stencil of a weight for each."""
    origin = (0,) * dimensions
    offsets = tuple(step for step in product((-1, 0, 1), repeat=dimensions) if step > origin)
    return offsets, network_stencil(tuple(((0, origin), (0, offset)) for offset in offsets))


class Elements(Scheme):
    """The element operator of a medium. Its links are stored only if the phases differ by more than a factor."""

    mass_coupling = 1 / 6

    def __init__(self, medium: Medium, periodic: bool, backend: Backend) -> None:
        super().__init__(
            medium, shared_grid(len(medium.codes), medium.codes.shape[1:], periodic, True), backend
        )
        d = self.grid.dimensions
        if medium.scalars is None:
            offsets, self.stencil = corner_network(d)
            self.coefficients = (self._assemble(offsets),)
        else:
            shares = -gradient_products(d)[0].diagonal(axis1=1, axis2=2) @ medium.reference
            self.stencil = STENCILS[d]
            self.coefficients = (self._lookup(medium.scalars), backend.put(shares.astype(backend.dtype)))

    def load_energy(self, loads: np.ndarray) -> np.ndarray:
        return self.grid.volume * loads @ self.medium.mean @ loads.T

    def axis_conductances(self, axis: int) -> Array:
        """With the masses lumped, which gives a network within a factor 3^(d-1) of this one."""
        medium, d = self.medium, self.grid.dimensions
        scalar = medium.scalars is not None
        links = self.coefficients[0] if scalar else self._lookup(medium.tensors[:, axis, axis])
        links = links[(slice(None), *[slice(-1)] * d)]
        for other in set(range(d)) - {axis}:
            links = pair_sums(links, other + 1)
        links *= float(medium.reference[axis] if scalar else 1) / 2 ** (d - 1)
        return links

    def stiffest_mode(self) -> float:
        reference = self.medium.reference
        return 2.0 if self.medium.scalars is None else float(2 * reference.max() / reference.sum())

    def cell_means(self, u: Array) -> Array:
        return self._over_corners(u, None)

    def cell_flows(self, u: Array, load: int) -> list[np.ndarray]:
        axes = range(self.grid.dimensions)
        gradients = [self.backend.get(self._over_corners(u, axis)) + (axis == load) for axis in axes]
        return times_cells(self.medium.tensors, self.medium.codes, gradients)

    def _over_corners(self, u: Array, slope_along: int | None) -> Array:
        """Each cell's mean of `u`, or of its derivative along an axis."""
        grid = self.grid
        grid.wrap(grid.view(u))
        values = grid.view(u)[grid.cell_window(extra=1)]
        for axis in range(grid.dimensions):
            values = (differences if axis == slope_along else pair_sums)(values, axis + 1)
        values /= 2 ** (grid.dimensions - (slope_along is not None))
        return values

    def _lookup(self, table: np.ndarray) -> Array:
        return self.backend.lookup(self.grid, table, self.medium.codes, outside=0.0)

    def _assemble(self, offsets: tuple[Offset, ...]) -> Array:
        d, links = self.grid.dimensions, self.backend.zeros((len(offsets), *self.grid.padded))
        tensors = self.medium.tensors.reshape(len(self.medium.tensors), -1)
        for (a, tail), (b, head) in combinations(enumerate(product((0, 1), repeat=d)), 2):
            cells = self._lookup(-tensors @ gradient_products(d)[a, b].ravel())[(..., *[slice(-1)] * d)]
            offset = tuple(to - at for at, to in zip(tail, head, strict=True))
            tails = (..., *(slice(1, None) if at else slice(-1) for at in tail))
            links[offsets.index(offset)][tails] += cells
        return links
