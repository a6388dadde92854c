"""The levels of multigrid: ever coarser networks of merged nodes."""

from dataclasses import dataclass, field, replace

import numpy as np

from kappafold._core.jobs import stop_if_cancelled
from kappafold.micro.solver.backends.cpu import spread
from kappafold.micro.solver.grid import Grid, along
from kappafold.micro.solver.preconditioners.aggregation import Graph, coarse_links, group_nodes
from kappafold.micro.solver.protocols import Backend
from kappafold.micro.solver.sparse import Links

JACOBI = 1.6
"""The damping, relative to the stiffest mode. It must stay below 2."""

_SLAB_LAYERS, _MOST_LEVELS, _MOST_SOLVED_DIRECTLY = 8, 40, 300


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
        places: (d, nodes), the position of a cell of each node.
        linked, ground: each node's total weight to other nodes, and to fixed values.
    """

    group: np.ndarray
    slabs_above: np.ndarray
    slabs: np.ndarray
    places: np.ndarray
    links: Links
    linked: np.ndarray
    ground: np.ndarray


class Hierarchy:
    """The first level takes most of the work, and serves plates across any axis. `damping` is Jacobi's on the grid."""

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
        places = np.array(np.unravel_index(roots, grid.padded[1:]), np.int32) - 1
        self.first = Level(group, np.r_[bounds, len(group)], slabs, places, links, linked, 0 * linked)
        self.grounds = [
            _ground(grid, outline, self.first, axis) for axis in range(len(strides)) if not grid.periodic
        ]
        self.damping = backend.put(
            np.divide(JACOBI / outline.stiffest_mode, total, out=total, where=total > 0)
        )

    def levels(self, plates: int | None) -> list[Level]:
        """Down to one that is small enough to solve directly, which costs the cube of its size."""
        levels = [self.first if plates is None else replace(self.first, ground=self.grounds[plates])]
        few = min(_MOST_SOLVED_DIRECTLY, (100 * self.grid.volume) ** (1 / 3))
        while len(levels[-1].linked) > few:
            stop_if_cancelled()
            levels.append(_coarsened(levels[-1], len(levels) + 1, self.grid))
        return levels


def _coarsened(level: Level, depth: int, grid: Grid) -> Level:
    """The next level, whose blocks have sides of 2^depth cells."""
    links, bounds = level.links, np.r_[level.slabs[:-1:2], level.slabs[-1]]
    # A node that leans mostly on a plate needs no coarser level, and stands for a plate there.
    kept = (level.linked > level.ground) & (depth < _MOST_LEVELS)
    blocks = np.array(grid.strides[1:]) @ (level.places >> depth)
    graph = Graph(
        links.weights[None],
        (level.linked + level.ground) * kept,
        blocks,
        bounds,
        links.starts,
        links.neighbours,
    )
    group, roots, slabs = group_nodes(graph)
    ground = np.bincount(group, level.ground, slabs[-1])
    lost = np.repeat(~kept, np.diff(links.starts))
    ground += np.bincount(group[links.neighbours[lost]], links.weights[lost], slabs[-1])
    ground[0] = 0
    coarse = coarse_links(graph, group, slabs)
    return Level(group, bounds, slabs, level.places[:, roots], *coarse, ground.astype(level.ground.dtype))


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


def _ground(grid: Grid, outline: Outline, level: Level, axis: int) -> np.ndarray:
    """The weight by which each node of the first level is linked to plates across `axis`."""
    grid = replace(grid, plates=axis)
    weights, group, edge = (
        grid.view(outline.weights[axis][None]),
        grid.view(level.group[None]),
        grid.margins[axis],
    )
    nodes = [group[along(axis + 1, at)].ravel() for at in (edge, -1 - edge)]
    links = [weights[along(axis + 1, at)].ravel() for at in (edge - 1, -1 - edge)]
    if len(outline.sites):
        beyond = outline.ends - grid.size
        fixed = grid.on_plates(np.where(beyond < 0, outline.ends, outline.sites[np.maximum(beyond, 0)]))
        nodes.append(level.group[outline.ends][fixed[::-1] & ~fixed])
        links.append(np.tile(outline.links, (2, 1))[fixed[::-1] & ~fixed])
    ground = np.bincount(np.concatenate(nodes), np.concatenate(links), len(level.linked))
    ground[0] = 0
    return ground.astype(level.linked.dtype)
