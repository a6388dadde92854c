"""Finite elements: one fully integrated bilinear or trilinear element for each cell.

Their temperature is continuous, so their energy bounds the true one from above. Assembled, they are a network
in which each node is linked to the corners of the cells round it: (A u)_n = sum_m w_nm (u_n - u_m).
"""

from collections.abc import Iterator
from functools import cache, reduce
from itertools import combinations, product
from typing import TYPE_CHECKING

import numpy as np

from kappafold.micro.solver.grid import Array, Offset, pair_sums, shared_grid
from kappafold.micro.solver.medium import Medium

if TYPE_CHECKING:
    from kappafold.micro.solver.backends import Kernels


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


class Elements:
    """The element operator of a medium.

    Where each cell is a multiple `k` of the reference, a link's conductance is `shares[its corner]` times the sum
    of `k` over the cells that hold it, and is never stored. Otherwise `links[i]` holds the conductance from each
    node to the one `offsets[i]` further.
    """

    blur = 1 / 6
    """The share of a node's mass that goes to each neighbour along an axis."""

    def __init__(self, medium: Medium, periodic: bool, kernels: "Kernels") -> None:
        self.medium, self.kernels = medium, kernels
        self.grid = shared_grid(len(medium.codes), medium.codes.shape[1:], periodic, True)
        self.corners = list(product((0, 1), repeat=self.grid.dimensions))
        products = gradient_products(self.grid.dimensions)
        self.offsets = [
            step for step in product((-1, 0, 1), repeat=self.grid.dimensions) if step > self.corners[0]
        ]
        if medium.scalars is None:
            self.links = self._assemble(products)
        else:
            self.k = self._paint(medium.scalars)
            shares = -products[0].diagonal(axis1=1, axis2=2) @ medium.reference
            self.shares = dict(zip(self.corners, shares.tolist(), strict=True))

    def conductances(self) -> Iterator[tuple[Offset, Array]]:
        """Each neighbour's offset, and the conductance to it from every unknown."""
        window = self.grid.window
        for index, forward in enumerate(self.offsets):
            backward = tuple(-by for by in forward)
            if self.medium.scalars is None:
                yield forward, self.links[index][self.grid.interior]
                yield backward, self.links[index][window(backward)]
                continue
            share = self.shares[tuple(map(abs, forward))]
            for offset in (forward, backward):
                holders = product(*[(min(by, 0),) if by else (-1, 0) for by in offset])
                yield offset, share * sum(self.k[window(cell)] for cell in holders)

    def axis_conductances(self, axis: int) -> Array:
        """Links along `axis` of the network with lumped masses, which is within a factor 3^(d-1) of this one."""
        grid, medium = self.grid, self.medium
        scalar = medium.scalars is not None
        links = self.k if scalar else self._paint(medium.tensors[:, axis, axis])
        links = links[(slice(None), *[slice(-1)] * grid.dimensions)]
        for other in set(range(grid.dimensions)) - {axis}:
            links = pair_sums(links, other + 1)
        links *= float(medium.reference[axis] if scalar else 1) / 2 ** (grid.dimensions - 1)
        return links

    def stiffest_mode(self) -> float:
        """A bound on the operator, relative to the diagonal of the lumped network."""
        reference = self.medium.reference
        return 2.0 if self.medium.scalars is None else float(2 * reference.max() / reference.sum())

    def cell_means(self, field: Array) -> Array:
        """The mean over each cell of a field whose ghosts are up to date."""
        means = field[self.grid.cell_window(extra=1)]
        for axis in range(self.grid.dimensions):
            means = pair_sums(means, axis + 1)
        means /= len(self.corners)
        return means

    def _paint(self, table: np.ndarray) -> Array:
        return self.kernels.paint(self.grid, table, self.medium.codes, outside=0.0)

    def _assemble(self, products: np.ndarray) -> Array:
        links = self.kernels.zeros((len(self.offsets), *self.grid.padded))
        tensors = self.medium.tensors.reshape(len(self.medium.tensors), -1)
        for (a, tail), (b, head) in combinations(enumerate(self.corners), 2):
            cells = self._paint(-tensors @ products[a, b].ravel())[(..., *[slice(-1)] * len(tail))]
            offset = tuple(to - at for at, to in zip(tail, head, strict=True))
            tails = (..., *(slice(1, None) if at else slice(-1) for at in tail))
            links[self.offsets.index(offset)][tails] += cells
        return links
