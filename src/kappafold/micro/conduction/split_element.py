"""Finite elements with split nodes, so that no heat passes an edge or a corner, and an interface can resist.

The cells at such nodes are left out of the grid's stencil and applied one by one, as are the bridges between the
unknowns of one node. An interface's resistance is lumped at its nodes, which can only raise the energy.
"""

from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from kappafold._core.compiled import kernel
from kappafold.micro.conduction.bonded import ThroughBonded, bonded_medium
from kappafold.micro.conduction.element import Elements, gradient_products
from kappafold.micro.conduction.split_nodes import SplitNodes, faces_round_a_node, split_nodes
from kappafold.micro.solver.backends.cpu import CpuBackend
from kappafold.micro.solver.grid import Array, along
from kappafold.micro.solver.patches import Patches
from kappafold.micro.solver.preconditioners.hierarchy import Outline
from kappafold.micro.solver.protocols import Preconditioner

Bridges = tuple[np.ndarray, np.ndarray, np.ndarray]
"""For each link between two unknowns of a node: the node's index, in rising order, the ends (2, n) and the weight."""


class SplitElements(Elements):
    """For one image with pores or interfaces."""

    def assemble(self) -> None:
        grid = self.grid
        self.split: SplitNodes | None = self.shared.get("split", self._split)
        super().assemble()
        if self.split:
            self.shape = (1, grid.size + len(self.split.sites))
            self.kinds = self.shared.get("kinds", lambda: self.codes_at(self.split.cells))  # type: ignore[union-attr]
            self.bridges: Bridges = self.shared.get("bridges", self.make_bridges)
            self.patches = self.shared.get(("patches", self.backend.dtype), self._patches)
            self.held = self.backend.put(grid.size + np.flatnonzero(grid.on_plates(self.split.sites)))

    def joining(self) -> np.ndarray:
        """For each kind of cell, whether pieces are made of it."""
        return self.medium.tensors[:, 0, 0] > 0

    def make_bridges(self) -> Bridges:
        assert self.split
        split, faces = self.split, faces_round_a_node(self.grid.dimensions)
        if not self.medium.faces:
            return np.zeros(0, int), np.zeros((2, 0), int), np.zeros(0)
        resistances = tuple(each.field(self.grid, np.float64) for each in self.medium.faces)
        return _bridges(split.around, split.unknowns, faces, resistances)

    def preconditioner(self) -> Preconditioner:
        if self.split and self.medium.faces:
            bonded = self.shared.get("bonded medium", lambda: bonded_medium(self.medium))
            if bonded is not self.medium:
                return ThroughBonded(self, bonded)
        return super().preconditioner()

    def codes_at(self, cells: np.ndarray) -> np.ndarray:
        """The code of the cell at each of these places, or -1 beyond the image."""
        positions = np.array(np.unravel_index(cells, self.grid.padded[1:])) - 1
        codes = self.medium.codes.ravel()[
            np.ravel_multi_index(tuple(positions), self.grid.cells, mode="clip")
        ]
        return np.where(
            ((positions.T >= 0) & (self.grid.cells > positions.T)).all(axis=-1).T, codes, np.int64(-1)
        )

    def lookup(self, table: np.ndarray, outside: float = 0.0) -> Array:
        values = super().lookup(table, outside)
        if self.split:
            values.reshape(-1)[self.split.cells] = 0
            self.grid.wrap(values)
        return values

    def apply(self, u: Array, out: Array) -> None:
        super().apply(u, out)
        if self.split:
            out[0, self.grid.size :] = 0
            for patches in self.patches:
                patches.add(u, out)
            self._clear_plates(out)

    def clear(self, u: Array) -> None:
        super().clear(u)
        if self.split:
            u[0, self.held] = 0

    def rhs(self, load: np.ndarray) -> Array:
        b = super().rhs(load)
        if self.split:
            # The heat at a corner is the cell's flux times the mean gradient of that corner's shape function.
            heat = (-(self.medium.tensors @ load) @ self._corner_slopes().T).astype(self.backend.dtype)[
                self.kinds
            ]
            if self.backend.device == "cpu":
                np.add.at(b[0], self.split.corners.ravel(), heat.ravel())
            else:
                b[0].index_add_(
                    0, self.backend.put(self.split.corners.ravel()), self.backend.put(heat.ravel())
                )
            self._clear_plates(b)
        return b

    def outline(self) -> Outline:
        outline, d = super().outline(), self.grid.dimensions
        if not self.split:
            return outline
        corners, ends, links = self.split.corners, [self.bridges[1]], [self.bridges[2]]
        for tail, head, axis in faces_round_a_node(d)[:, [1, 0, 2]]:
            weights = (self.medium.tensors[:, axis, axis] / 2 ** (d - 1)).astype(outline.weights.dtype)[
                self.kinds
            ]
            pair = np.array([corners[:, tail], corners[:, head]])
            on_grid = pair.max(axis=0) < self.grid.size
            np.add.at(outline.weights[axis], pair[0, on_grid], weights[on_grid])
            ends.append(pair[:, ~on_grid])
            links.append(weights[~on_grid])
        self.grid.wrap(outline.weights.reshape(d, *self.grid.padded[1:]))
        return replace(outline, sites=self.split.sites, ends=np.hstack(ends), links=np.hstack(links))

    def over_corners(self, u: Array, slope_along: int | None) -> Array:
        values, grid, d = super().over_corners(u, slope_along), self.grid, self.grid.dimensions
        if self.split:
            weights = np.full(2**d, 2.0**-d) if slope_along is None else self._corner_slopes()[:, slope_along]
            cells = np.array(np.unravel_index(self.split.cells, grid.padded[1:])) - 1
            own = u[0, self.split.corners] * self.backend.put(weights.astype(self.backend.dtype))
            values[(0, *cells)] = own.sum(1)
        return values

    def _clear_plates(self, u: Array) -> None:
        if self.plates is not None:
            for end in (1, -2):
                self.grid.view(u)[along(self.plates + 1, end)] = 0
            u[0, self.held] = 0

    def _corner_slopes(self) -> np.ndarray:
        """(2^d, d): the mean gradient of each corner's shape function."""
        d = self.grid.dimensions
        return np.array(list(product((-1, 1), repeat=d))) / 2 ** (d - 1)

    def _split(self) -> SplitNodes | None:
        bytes_backend: Any = CpuBackend(np.uint8)  # type: ignore[arg-type]
        joining = bytes_backend.lookup(self.grid, self.joining(), self.medium.codes, 0).ravel()
        return split_nodes(self.grid, joining, [each.field(self.grid, bool) for each in self.medium.faces])

    def _patches(self) -> list[Patches]:
        assert self.split
        grid, split, d, (nodes, ends, weights) = self.grid, self.split, self.grid.dimensions, self.bridges
        used = np.flatnonzero(np.bincount(self.kinds))
        matrices = np.einsum("abij,kij->kab", gradient_products(d), self.medium.tensors[used])
        kinds, depth = np.searchsorted(used, self.kinds), grid.cells[0] + (not grid.periodic)
        planes = split.cells // grid.strides[1] - 1
        patches = [Patches(split.corners, matrices, kinds, np.ones(len(kinds)), planes, depth, self.backend)]
        if len(nodes):
            link, planes = np.array([[[1, -1], [-1, 1]]]), split.nodes[nodes] // grid.strides[1] - 1
            patches.append(Patches(ends.T, link, 0 * nodes, weights, planes, depth, self.backend))
        return patches


@kernel
def _bridges(around: Any, unknowns: Any, faces: Any, resistances: Any) -> Bridges:
    """Each corner of a face carries an equal part of its conductance. Faces that link the same two unknowns merge."""
    room, count, part = len(faces) * len(around), 0, 2 / around.shape[1]
    nodes, ends, weights = np.empty(room, np.int64), np.empty((room, 2), np.int64), np.zeros(room)
    for node in range(len(around)):
        first = count
        for face in range(len(faces)):
            before, behind, axis = faces[face]
            low = min(unknowns[node, before], unknowns[node, behind])
            high = max(unknowns[node, before], unknowns[node, behind])
            resistance = resistances[axis][around[node, before]] if low < high else 0.0
            if resistance:
                nodes[count], ends[count, 0], ends[count, 1] = node, low, high
                at = first
                while ends[at, 0] != low or ends[at, 1] != high:
                    at += 1
                weights[at] += part / resistance
                count += at == count
    return nodes[:count].copy(), ends[:count].copy().T, weights[:count].copy()
