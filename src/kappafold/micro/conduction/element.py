"""Finite elements: one fully integrated bilinear or trilinear element for each cell.

Their temperature is continuous, so their energy bounds the true one from above. Assembled, they are a network
in which each node is linked to the corners of the cells round it: (A u)_n = sum_m w_nm (u_n - u_m).
"""

from functools import cache, reduce
from itertools import combinations, product
from typing import TYPE_CHECKING, Any

import numpy as np
from numba import uint64

from kappafold._core.compiled import kernel
from kappafold.micro.conduction.element_stencil import element_stencil
from kappafold.micro.conduction.medium import times_cells
from kappafold.micro.conduction.scheme import ScalarScheme
from kappafold.micro.solver.backends.cpu import spread
from kappafold.micro.solver.grid import Array, Offset, differences, pair_sums
from kappafold.micro.solver.network import network_stencil
from kappafold.micro.solver.protocols import Stencil

if TYPE_CHECKING:
    from kappafold.micro.solver.preconditioners.hierarchy import Outline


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


class Elements(ScalarScheme):
    """The element operator of a medium. Its links are stored only if the phases differ by more than a factor."""

    nodal, mass_coupling = True, 1 / 6

    def assemble(self) -> None:
        medium, d = self.medium, self.grid.dimensions
        # The links of a strong axis also run across a weak one, and cancel there.
        self.gross_energy = self.mean_energy()
        self.coefficients = self.shared.get(self.backend.dtype, self._coefficients)
        self.stencil = corner_network(d)[1] if medium.scalars is None else element_stencil(medium.reference)

    def outline(self) -> "Outline":
        """With the masses lumped, which gives a network within a factor 3^(d-1) of this one."""
        from kappafold.micro.solver.preconditioners.hierarchy import Outline

        grid, medium, scalar = self.grid, self.medium, self.medium.scalars is not None
        weights = np.zeros((grid.dimensions, grid.size), self.backend.dtype)
        for axis, out in enumerate(weights):
            cells = self.backend.get(
                self.coefficients[0] if scalar else self.lookup(medium.tensors[:, axis, axis])
            )
            across = [(0, stride) for other, stride in enumerate(grid.strides[1:]) if other != axis]
            steps = tuple(map(sum, product(*across)))
            factor = (medium.reference[axis] if scalar else 1) / len(steps)
            spread(_sum_round_edges, grid.size - steps[-1], grid.size, cells.ravel(), steps, factor, out)
        values = medium.principal_values
        return Outline(weights, float((2 * values[:, -1] / values.sum(axis=1)).max(initial=0.5)))

    def cell_means(self, u: Array, load: int) -> Array:
        return self.over_corners(u, None)

    def cell_flows(self, u: Array, load: int) -> list[np.ndarray]:
        axes = range(self.grid.dimensions)
        gradients = [self.backend.get(self.over_corners(u, axis)) + (axis == load) for axis in axes]
        return times_cells(self.medium.tensors, self.medium.codes, gradients)

    def over_corners(self, u: Array, slope_along: int | None) -> Array:
        """Each cell's mean of `u`, or of its derivative along an axis."""
        grid = self.grid
        grid.wrap(grid.view(u))
        nodes, means = grid.view(u)[grid.cell_window(extra=1)], self.backend.zeros((grid.batch, *grid.cells))

        def average(layers: slice) -> None:
            values = nodes[:, layers.start : layers.stop + 1]
            for axis in range(grid.dimensions):
                values = (differences if axis == slope_along else pair_sums)(values, axis + 1)
            means[:, layers] = values / 2 ** (grid.dimensions - (slope_along is not None))

        self.backend.by_layers(average, grid.cells[0], grid.batch * grid.size)
        return means

    def _coefficients(self) -> tuple[Array, ...]:
        medium, d = self.medium, self.grid.dimensions
        if medium.scalars is not None:
            shares = -gradient_products(d)[0].diagonal(axis1=1, axis2=2) @ medium.reference
            return self.lookup(medium.scalars), self.backend.put(shares.astype(self.backend.dtype))
        offsets = corner_network(d)[0]
        links, tensors = (
            self.backend.zeros((len(offsets), *self.grid.padded)),
            medium.tensors.reshape(-1, d * d),
        )
        for (a, tail), (b, head) in combinations(enumerate(product((0, 1), repeat=d)), 2):
            cells = self.lookup(-tensors @ gradient_products(d)[a, b].ravel())[(..., *[slice(-1)] * d)]
            offset = tuple(to - at for at, to in zip(tail, head, strict=True))
            tails = (..., *(slice(1, None) if at else slice(-1) for at in tail))
            links[offsets.index(offset)][tails] += cells
        return (links,)


@kernel
def _sum_round_edges(first: int, last: int, cells: Any, steps: Any, factor: float, out: Any) -> None:
    """out[n] = factor times the sum of cells[n - step], from n = the last step on."""
    for at in range(first + steps[-1], last + steps[-1]):
        total = cells[uint64(at)] + cells[uint64(at - steps[1])]
        if len(steps) == 4:
            total += cells[uint64(at - steps[-2])] + cells[uint64(at - steps[-1])]
        out[uint64(at)] = out.dtype.type(factor) * total
