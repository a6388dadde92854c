"""Finite elements with split nodes, through whose edges and corners no heat passes from one piece to another.

The few cells at such nodes are left out of the grid's stencil, and form a sparse network.
"""

from dataclasses import replace
from itertools import combinations, product

import numpy as np

from kappafold.micro.conduction.element import Elements, gradient_products
from kappafold.micro.conduction.split_nodes import SplitNodes, split_nodes
from kappafold.micro.solver.grid import Array
from kappafold.micro.solver.preconditioners.hierarchy import Outline
from kappafold.micro.solver.sparse import Links, SparseNetwork


class SplitElements(Elements):
    """For one image with pores."""

    def assemble(self) -> None:
        grid, medium = self.grid, self.medium
        self.split: SplitNodes | None = self.shared.get(
            "split", lambda: split_nodes(grid, medium.codes, self.joining())
        )
        super().assemble()
        if self.split:
            self.shape = (1, grid.size + len(self.split.sites))
            self.tensors = medium.tensors[medium.codes.ravel()[self.split.cells]]
            self.network = self.shared.get(("network", self.backend.dtype), self._network)
            places = self.split.places
            sites = np.r_[places[places < grid.size], self.split.sites]
            self.held = self.backend.put(places[grid.on_plates(sites)])

    def joining(self) -> np.ndarray:
        """For each kind of cell, whether it joins the cells across its faces into one piece."""
        return self.medium.tensors[:, 0, 0] > 0

    def bridges(self) -> tuple[np.ndarray, np.ndarray]:
        """The ends (2, n) and the conductances of links between the unknowns of a split node."""
        return np.zeros((2, 0), int), np.zeros(0)

    def lookup(self, table: np.ndarray, outside: float = 0.0) -> Array:
        values = super().lookup(table, outside)
        if self.split:
            values[self.grid.cell_window()][(0, *np.unravel_index(self.split.cells, self.grid.cells))] = 0
            self.grid.wrap(values)
        return values

    def apply(self, u: Array, out: Array) -> None:
        super().apply(u, out)
        if self.split:
            out[0, self.grid.size :] = 0
            self.network.add(u, out)
            out[0, self.held] = 0

    def clear(self, u: Array) -> None:
        super().clear(u)
        if self.split:
            u[0, self.held] = 0

    def rhs(self, load: np.ndarray) -> Array:
        b = super().rhs(load)
        if self.split:
            # The heat at a corner is the cell's flux times the mean gradient of that corner's shape function.
            heat = -(self.tensors @ load) @ self._corner_slopes().T
            sums = np.bincount(self.split.corners.ravel(), heat.ravel()).astype(self.backend.dtype)
            b[0, self.split.places] += self.backend.put(sums)
            b[0, self.held] = 0
        return b

    def outline(self) -> Outline:
        outline, d = super().outline(), self.grid.dimensions
        if not self.split:
            return outline
        corners, bridges = self.split.places[self.split.corners], self.bridges()
        ends, links = [bridges[0]], [bridges[1]]
        for axis, tail in product(range(d), range(2**d)):
            if not tail >> (d - 1 - axis) & 1:
                pair, weights = (
                    corners[:, [tail, tail + 2 ** (d - 1 - axis)]].T,
                    self.tensors[:, axis, axis] / 2 ** (d - 1),
                )
                on_grid = pair.max(axis=0) < self.grid.size
                np.add.at(
                    outline.weights[axis], pair[0, on_grid], weights[on_grid].astype(outline.weights.dtype)
                )
                ends.append(pair[:, ~on_grid])
                links.append(weights[~on_grid])
        self.grid.wrap(outline.weights.reshape(d, *self.grid.padded[1:]))
        return replace(outline, sites=self.split.sites, ends=np.hstack(ends), links=np.hstack(links))

    def over_corners(self, u: Array, slope_along: int | None) -> Array:
        values = super().over_corners(u, slope_along)
        if self.split:
            d = self.grid.dimensions
            weights = np.full(2**d, 2.0**-d) if slope_along is None else self._corner_slopes()[:, slope_along]
            own = u[0, self.split.places[self.split.corners]] @ self.backend.put(
                weights.astype(self.backend.dtype)
            )
            values.reshape(-1)[self.split.cells] = own
        return values

    def _corner_slopes(self) -> np.ndarray:
        """(2^d, d): the mean gradient of each corner's shape function."""
        d = self.grid.dimensions
        return np.array(list(product((-1, 1), repeat=d))) / 2 ** (d - 1)

    def _network(self) -> SparseNetwork:
        assert self.split
        d = self.grid.dimensions
        tails, heads = np.transpose(list(combinations(range(2**d), 2)))
        weights = -self.tensors.reshape(-1, d * d) @ gradient_products(d)[tails, heads].reshape(-1, d * d).T
        places, corners = self.split.places, self.split.corners
        used = np.abs(weights) > 1e-15 * weights.max(axis=1, keepdims=True)
        ends = np.array([corners[:, tails][used], corners[:, heads][used]])
        bridge_ends, bridges = self.bridges()
        ends = np.hstack([ends, np.searchsorted(places, bridge_ends)])
        links = Links.between(ends, np.r_[weights[used], bridges], len(places))
        return SparseNetwork(links, self.backend, places)
