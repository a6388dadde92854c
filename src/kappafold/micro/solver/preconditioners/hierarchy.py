"""The levels of multigrid: ever coarser networks of merged nodes."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numba import uint64

from kappafold._core.compiled import kernel
from kappafold._core.jobs import stop_if_cancelled
from kappafold.micro.solver.backends.cpu import spread
from kappafold.micro.solver.grid import Grid, along
from kappafold.micro.solver.preconditioners.aggregation import Graph, coarse_links, group_nodes
from kappafold.micro.solver.protocols import Backend
from kappafold.micro.solver.sparse import Links, SparseNetwork

JACOBI = 1.6
"""The damping, relative to the stiffest mode. It must stay below 2."""

_SLAB_LAYERS, _MOST_LEVELS, _MOST_SOLVED_DIRECTLY = 8, 40, 300
_NO_LINKS = Links(*np.zeros((3, 0)))


@dataclass(frozen=True)
class Outline:
    """A network of nearest neighbours that resembles an operator on one image, and bounds it.

    Attributes:
        weights: (d, length of a field): the link from each place to the next along each axis. On a grid of cells,
            those to the ghosts stand for plates on all sides.
        stiffest_mode: a bound on the operator, relative to this network's diagonal.
        sites: for each unknown that follows the grid's in a field, the node at which it lies, in rising order.
        ends, links: (2, n) and (n,), the links of those unknowns.
    """

    weights: np.ndarray
    stiffest_mode: float
    sites: np.ndarray = field(default_factory=lambda: np.zeros(0, int))
    ends: np.ndarray = field(default_factory=lambda: np.zeros((2, 0), int))
    links: np.ndarray = field(default_factory=lambda: np.zeros(0))


@dataclass(frozen=True)
class Level:
    """The groups of the level above, as a network. Its node 0 takes what belongs to no group, and has no links.

    Attributes:
        group: of each node above. `slabs_above` bound runs of those nodes that share no group.
        slabs: the bounds of the groups of each such run.
        sites: the place on the grid of a member of each node.
        linked, ground: each node's total weight to other nodes, and to fixed values.
    """

    group: np.ndarray
    slabs_above: np.ndarray
    slabs: np.ndarray
    sites: np.ndarray
    links: Links
    linked: np.ndarray
    ground: np.ndarray
    network: SparseNetwork


class Hierarchy:
    """The first two levels take most of the work, and serve plates across any axis.

    `damping` is Jacobi's on the grid.
    """

    def __init__(self, grid: Grid, outline: Outline, backend: Backend) -> None:
        self.backend, self.grid = backend, (grid := replace(grid, plates=None))
        total, strides, sites = _total_weights(grid, outline), np.array(grid.strides[1:]), outline.sites
        bounds = np.r_[0, 1 + _SLAB_LAYERS : grid.padded[1] - 1 : _SLAB_LAYERS, grid.padded[1]] * strides[0]
        graph = Graph(outline.weights, total, _block_colours(grid), bounds, strides=strides)
        group, roots, slabs = group_nodes(graph, sites)
        more = (
            Links.between(group[outline.ends], outline.links.astype(total.dtype), slabs[-1])
            if len(sites)
            else None
        )
        grid.wrap(grid.view(group[None]))
        links, linked = coarse_links(graph, group, slabs, more)
        grid.clear(grid.view(group[None]))
        spread(_divide, len(total), len(total), JACOBI / outline.stiffest_mode, total)
        self.damping = backend.put(total)
        self.grounds = [
            _ground(grid, outline, group, len(linked), axis)
            for axis in range(len(strides) * (not grid.periodic))
        ]
        above = np.r_[bounds, len(group)]
        first = Level(
            group,
            above,
            slabs,
            roots,
            links,
            linked,
            sum(self.grounds, 0 * linked),
            SparseNetwork(links, grid.dimensions, backend),
        )
        # A direct solve costs the cube of its size.
        self.few = min(_MOST_SOLVED_DIRECTLY, (100 * grid.volume) ** (1 / 3))
        self.shared = [first]
        if len(linked) > self.few:  # then the first level's rows, which only coarsening needs, can go
            self.shared = [
                replace(first, links=_NO_LINKS, sites=sites[:0]),
                self._coarsened(first, 2, linked > 0),
            ]

    def levels(self, plates: int | None) -> list[Level]:
        """Down to one that is small enough to solve directly."""
        levels = list(self.shared)
        if plates is not None:
            levels[0] = replace(levels[0], ground=self.grounds[plates])
            levels[1:] = [
                replace(level, ground=_sums(level.group, levels[0].ground, len(level.linked)))
                for level in levels[1:]
            ]
        while len((last := levels[-1]).linked) > self.few:
            # A node that leans mostly on a plate needs no coarser level, and stands for a plate there.
            levels.append(
                self._coarsened(
                    last, len(levels) + 1, (last.linked > last.ground) & (len(levels) < _MOST_LEVELS)
                )
            )
        return levels

    def _coarsened(self, level: Level, depth: int, kept: np.ndarray) -> Level:
        """The next level of the nodes that are `kept`, in blocks with sides of 2^depth cells."""
        stop_if_cancelled()
        links, bounds = level.links, np.r_[level.slabs[:-1:2], level.slabs[-1]]
        blocks, total = np.empty_like(level.sites), (level.linked + level.ground) * kept
        spread(_blocks, len(blocks), 8 * len(blocks), level.sites, self.grid.strides[1:], depth, blocks)
        graph = Graph(links.weights[None], total, blocks, bounds, links.starts, links.neighbours)
        group, roots, slabs = group_nodes(graph)
        ground = _sums(group, level.ground, slabs[-1])
        if (level.linked[~kept] > 0).any():
            lost = np.repeat(~kept, np.diff(links.starts))
            ground += _sums(group[links.neighbours[lost]], links.weights[lost], slabs[-1])
        coarse, linked = coarse_links(graph, group, slabs)
        return Level(
            group,
            bounds,
            slabs,
            level.sites[roots],
            coarse,
            linked,
            ground,
            SparseNetwork(coarse, self.grid.dimensions, self.backend),
        )


@kernel
def _sums(group: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    """Over each of `count` groups, and 0 for no group."""
    sums = np.zeros(count, weights.dtype)
    for node in range(len(group)):
        if weights[node] and group[node]:
            sums[group[node]] += weights[node]
    return sums


@kernel
def _divide(first: int, last: int, top: float, values: np.ndarray) -> None:
    """values = top / values, where they are not 0."""
    for at in range(uint64(first), uint64(last)):
        values[at] = values.dtype.type(top) / values[at] if values[at] > 0 else 0


@kernel
def _blocks(first: int, last: int, sites: np.ndarray, strides: Any, depth: int, blocks: np.ndarray) -> None:
    for node in range(first, last):
        rest, blocks[node] = sites[node], 0
        for stride in strides:
            blocks[node] += (rest // stride - 1 >> depth) * stride
            rest %= stride


def _total_weights(grid: Grid, outline: Outline) -> np.ndarray:
    total, edge = np.zeros(grid.size + len(outline.sites), outline.weights.dtype), grid.strides[1]

    def add(first: int, last: int) -> None:
        for weights, stride in zip(outline.weights, grid.strides[1:], strict=True):
            total[edge + first : edge + last] += weights[edge + first : edge + last]
            total[edge + first : edge + last] += weights[edge + first - stride : edge + last - stride]

    spread(add, grid.size - 2 * edge, grid.size)
    np.add.at(total, outline.ends.ravel(), np.tile(outline.links, 2).astype(total.dtype))
    grid.clear(grid.view(total[None]))
    return total


def _block_colours(grid: Grid) -> np.ndarray:
    """Equal for two neighbours just if they share a block."""
    colours = np.zeros((), np.uint8)
    for axis, size in reversed(list(enumerate(grid.padded[1:]))):
        colours = np.add.outer(((np.arange(size) - 1) // 2 % 2 << axis).astype(np.uint8), colours)
    grid.clear(colours[None], 255)
    return colours.ravel()


def _ground(grid: Grid, outline: Outline, groups: np.ndarray, count: int, axis: int) -> np.ndarray:
    """The weight by which each node of the first level is linked to plates across `axis`."""
    grid = replace(grid, plates=axis)
    weights, group, edge = (
        grid.view(outline.weights[axis][None]),
        grid.view(groups[None]),
        grid.margins[axis],
    )
    nodes = [group[along(axis + 1, at)].ravel() for at in (edge, -1 - edge)]
    links = [weights[along(axis + 1, at)].ravel() for at in (edge - 1, -1 - edge)]
    if len(outline.sites):
        beyond = outline.ends - grid.size
        fixed = grid.on_plates(np.where(beyond < 0, outline.ends, outline.sites[np.maximum(beyond, 0)]))
        nodes.append(groups[outline.ends][fixed[::-1] & ~fixed])
        links.append(np.tile(outline.links, (2, 1))[fixed[::-1] & ~fixed])
    return _sums(np.concatenate(nodes), np.concatenate(links, dtype=outline.weights.dtype), count)
