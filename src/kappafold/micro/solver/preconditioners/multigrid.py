"""A multigrid preconditioner for pores and high contrast, where the inverse Laplacian needs hundreds of steps.

The grid itself gets a Jacobi sweep before and after. The coarser levels are networks of merged nodes, numbered
in one sequence and visited in a W-cycle with Gauss-Seidel sweeps.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numba import uint64

from kappafold._core.compiled import inlined, kernel
from kappafold._core.jobs import stop_if_cancelled
from kappafold.micro.solver.backends.cpu import spread
from kappafold.micro.solver.grid import Grid, along, pair_sums, window
from kappafold.micro.solver.preconditioners.aggregation import (
    ALONE,
    FOLLOWER,
    Links,
    coarse_network,
    group_nodes,
)
from kappafold.micro.solver.protocols import Operator

JACOBI = 1.6
"""The damping, relative to the stiffest mode. It must stay below 2."""

OVERCORRECTION = 1.7
"""A staircase has twice the energy of the slope that it stands for. Below 2, the cycle stays positive definite."""

ASSUMED_MIN_EIGENVALUE = 0.02


class Levels(NamedTuple):
    """All coarse nodes: level l holds `bounds[l]` to `bounds[l + 1]`, with links in compressed rows."""

    bounds: np.ndarray
    starts: np.ndarray
    neighbours: np.ndarray
    weights: np.ndarray
    total: np.ndarray
    group: np.ndarray
    boosts: np.ndarray
    schedule: np.ndarray


class Multigrid:
    """z = M^-1 r, by one cycle. M is symmetric and positive definite.

    `links` are the weights along each axis of a nearest-neighbour network that resembles the operator, and
    `stiffest_mode` bounds the operator relative to that network's diagonal.
    """

    proven = False

    def __init__(
        self, operator: Operator, grid: Grid, links: Iterable[np.ndarray], stiffest_mode: float
    ) -> None:
        self.operator, self.grid = operator, grid
        self.min_eigenvalue = np.full(grid.batch, ASSUMED_MIN_EIGENVALUE)
        families, total = _lumped_network(grid, links, operator.backend.dtype)
        state = np.full(grid.padded, ALONE, np.uint8)
        grid.fill_ghosts(state, FOLLOWER)
        self.group, roots = group_nodes(families, total, _block_colours(grid), state.ravel(), total > 0)
        grid.wrap(self.group.reshape(grid.padded))
        ground = np.zeros(len(roots), total.dtype)
        network = coarse_network(families, self.group, ground)
        del families, state
        self.levels = _coarsen(network, ground, roots, grid)
        self.damping = np.divide(JACOBI / stiffest_mode, total, out=total, where=total > 0)

    def __call__(self, r: np.ndarray, z: np.ndarray) -> None:
        grid, levels, Az = self.grid, self.levels, np.empty_like(z)
        flat, rows = (
            (z.ravel(), r.ravel(), Az.ravel()),
            (len(grid.rows), z.size, grid.rows, grid.unknowns[-1]),
        )
        spread(_first_sweep, *rows, *flat[:2], self.damping)
        self.operator.apply(z, Az)
        x, b = np.zeros((2, len(levels.total)), z.dtype)
        _restrict(*rows[2:], *flat[1:], self.group, b)
        _cycle(*levels, x, b)
        spread(_prolong, *rows, flat[0], self.group, x)
        self.operator.apply(z, Az)
        spread(_last_sweep, *rows, *flat, self.damping)
        grid.fill_ghosts(grid.view(z), 0)


def _lumped_network(grid: Grid, links: Iterable[np.ndarray], dtype: Any) -> tuple[list[Links], np.ndarray]:
    """The links along each axis, and the total weight at each node."""
    families, total = [], np.zeros(grid.padded, dtype)
    for axis, own in enumerate(links):
        weights = np.zeros(grid.padded, dtype)
        weights[window(grid.step(axis, 0), axis)] = own
        total[grid.interior] += pair_sums(own, axis + 1)
        del own
        if grid.periodic:
            weights[along(axis + 1, 0)] = 0  # the link across the seam is listed at the far end too
        families.append(Links(weights.ravel(), stride=grid.strides[axis + 1]))
        stop_if_cancelled()
    return families, total.ravel()


def _block_colours(grid: Grid) -> np.ndarray:
    """Equal for two neighbours just if they share a block."""
    colours = np.zeros(grid.padded, np.uint8)
    for axis in range(grid.dimensions):
        stripes = ((np.arange(grid.padded[axis + 1]) - 1) // 2 % 2 << axis).astype(np.uint8)
        colours += stripes.reshape(grid.coordinates(axis).shape)
    grid.fill_ghosts(colours, 255)
    return colours.ravel()


def _coarsen(network: Any, ground: np.ndarray, sites: np.ndarray, grid: Grid) -> Levels:
    """Merge level after level until no link is left. `sites` says where on the grid each node lies."""
    item, *position = np.unravel_index(sites, grid.padded)
    position = [(along_axis - 1).astype(np.int32) for along_axis in position]
    matrices, totals, groups, bounds = [], [], [], [0]
    while True:
        matrix = (network + network.T).tocsr()
        linked = matrix.sum(axis=1)
        matrices.append(matrix)
        totals.append(linked + ground)
        bounds.append(bounds[-1] + len(ground))
        if not network.nnz or len(matrices) == 40:
            groups.append(np.full(len(ground), -1, np.int32))
            break
        block = np.ravel_multi_index(
            (item, *(along_axis >> len(matrices) + 1 for along_axis in position)), grid.padded
        )
        families = [Links(network.data, np.array(network.coords, np.int32))]
        # A node that leans mostly on a plate needs no help from coarser levels.
        group, roots = group_nodes(
            families, totals[-1], block, np.zeros(len(ground), np.uint8), linked > ground
        )
        groups.append(np.where(group < 0, -1, group + bounds[-1]).astype(np.int32))
        ground = np.bincount(group + 1, ground, len(roots) + 1)[1:].astype(ground.dtype)
        network = coarse_network(families, group, ground)
        item, position = item[roots], [along_axis[roots] for along_axis in position]
    visits = _visits(np.diff(bounds))
    link_bounds = np.cumsum([0] + [matrix.nnz for matrix in matrices])
    return Levels(
        bounds=np.array(bounds),
        starts=np.concatenate(
            [m.indptr[:-1] + at for m, at in zip(matrices, link_bounds, strict=False)] + [link_bounds[-1:]]
        ),
        neighbours=np.concatenate(
            [m.indices.astype(np.uint32) + at for m, at in zip(matrices, bounds, strict=False)]
        ),
        weights=np.concatenate([matrix.data for matrix in matrices]),
        total=np.concatenate(totals),
        group=np.concatenate(groups),
        boosts=np.array([OVERCORRECTION if count == 2 else 1 for count in visits[1:]] + [1], ground.dtype),
        schedule=np.array(_schedule(visits, 0)),
    )


def _visits(sizes: np.ndarray) -> list[int]:
    """Two visits to a level for each to the one above, as long as that leaves it less work than that one."""
    visits, work = [2], 2.0
    for level, size in enumerate(sizes[1:], start=1):
        twice = 2 * work * max(size, 1) <= 2 * max(sizes[0], 2000) * 0.85**level
        visits.append(2 if twice else 1)
        work *= visits[-1]
    return visits


def _schedule(visits: list[int], level: int) -> list[int]:
    """The cycle from `level` down, with 2 l for the sweep that leaves level l and 2 l + 1 for the return."""
    return (
        [2 * level, *_schedule(visits, level + 1), 2 * level + 1] * visits[level]
        if level < len(visits)
        else []
    )


@inlined
def _inflow(starts: Any, neighbours: Any, weights: Any, x: np.ndarray, b: np.ndarray, node: int) -> float:
    heat = b[node]
    link = uint64(starts[node])
    while link < uint64(starts[node + 1]):
        heat += weights[link] * x[neighbours[link]]
        link += uint64(1)
    return heat


@kernel
def _cycle(
    bounds: Any, starts: Any, neighbours: Any, weights: Any, total: Any, group: Any, boosts: Any, schedule: Any,
    x: np.ndarray, b: np.ndarray,
) -> None:  # fmt: skip
    for task in schedule:
        level = task // 2
        first, last = bounds[level], bounds[level + 1]
        if task % 2 == 0:
            for node in range(first, last):
                if total[node] > 0:
                    x[node] = _inflow(starts, neighbours, weights, x, b, node) * (
                        x.dtype.type(1) / total[node]
                    )
            for node in range(last, bounds[min(level + 2, len(bounds) - 1)]):
                x[node] = b[node] = 0
            for node in range(first, last):
                if group[node] >= 0:
                    b[group[node]] += _inflow(starts, neighbours, weights, x, b, node) - total[node] * x[node]
        else:
            for node in range(first, last):
                if group[node] >= 0:
                    x[node] += boosts[level] * x[group[node]]
            for node in range(last - 1, first - 1, -1):
                if total[node] > 0:
                    x[node] = _inflow(starts, neighbours, weights, x, b, node) * (
                        x.dtype.type(1) / total[node]
                    )


@kernel
def _first_sweep(first: int, last: int, rows: Any, n: int, z: Any, r: Any, damping: Any) -> None:
    for row in range(first, last):
        for at in range(rows[row], rows[row] + n):
            z[uint64(at)] = damping[uint64(at)] * r[uint64(at)]


@kernel
def _last_sweep(first: int, last: int, rows: Any, n: int, z: Any, r: Any, Az: Any, damping: Any) -> None:
    for row in range(first, last):
        for at in range(rows[row], rows[row] + n):
            z[uint64(at)] += damping[uint64(at)] * (r[uint64(at)] - Az[uint64(at)])


@kernel
def _restrict(rows: Any, n: int, r: Any, Az: Any, group: Any, b: Any) -> None:
    for start in rows:
        for at in range(start, start + n):
            if group[uint64(at)] >= 0:
                b[uint64(group[uint64(at)])] += r[uint64(at)] - Az[uint64(at)]


@kernel
def _prolong(first: int, last: int, rows: Any, n: int, z: Any, group: Any, x: Any) -> None:
    boost = z.dtype.type(OVERCORRECTION)
    for row in range(first, last):
        for at in range(rows[row], rows[row] + n):
            if group[uint64(at)] >= 0:
                z[uint64(at)] += boost * x[uint64(group[uint64(at)])]
