"""Multigrid for leaky networks, whose coarser levels are leaky networks on coarser grids.

Nodes merge in plain blocks, with no regard for what is connected. That does no harm here, as it would in
`multigrid.py`: two pieces that share a block both lie at a wall, where smoothing alone removes the error. So the
levels need no lists of links, and take a tenth of the memory.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial, reduce

import numpy as np

from kappafold.micro.solver.backends.cpu import spread
from kappafold.micro.solver.grid import Grid, shared_grid
from kappafold.micro.solver.leaky import CLOSED, LeakyNetwork, prolong, relax, restrict

OVERRELAXATION = 1.2

_POWERS = 1.9, 1.55
"""A link weakens with this power of the cells' growth, where all axes are coarsened and where only some are. It would
be 2, but then the overcorrections add up from level to level, and `saddle.py` needs the spectrum to stay below 2."""

_STRONG = 0.4
"""An axis is coarsened if its links have this share of the strongest."""

_WALL_LINKS = 14
"""A block's mean lies further from its walls than their nodes do: by a link of this many times the coarse weight."""


@dataclass(frozen=True)
class _Blocks:
    """How a grid merges into a `coarse` one. For `starts` and `parents`, see `restrict`."""

    coarse: Grid
    starts: np.ndarray
    parents: np.ndarray


class BlockMultigrid:
    """V-cycles with red-black smoothing, each a symmetric and positive definite inverse of one of the `networks`.

    These share their grid and the ratios of their weights. They share working space too, so only one runs at a time.
    """

    def __init__(self, networks: Sequence[LeakyNetwork]) -> None:
        self.levels, self.blocks = [list(networks)], list[_Blocks]()
        while (first := self.levels[-1][0]).grid.volume > 1:
            merged = tuple((first.weights >= _STRONG * first.weights.max()).tolist())
            self.blocks.append(_blocks(first.grid, merged, len(self.blocks) % 2))
            self.levels.append([_coarsened(network, self.blocks[-1]) for network in self.levels[-1]])
        self.colours = [_colours(level[0].grid) for level in self.levels]
        self.scratch = [np.zeros((2, each.coarse.size), networks[0].ground.dtype) for each in self.blocks]

    def __call__(self, index: int, b: np.ndarray, u: np.ndarray, depth: int = 0) -> None:
        """u = about A^-1 b for one of the networks. Its first and last layers must be 0, unless they wrap round."""
        network, smooth = self.levels[depth][index], partial(self.relax, index, b, u, depth=depth)
        smooth(0, from_zero=True)
        smooth(1)
        if depth < len(self.blocks):
            blocks, (coarse_b, coarse_u) = self.blocks[depth], self.scratch[depth]
            _restrict(network, blocks, b, u, coarse_b)
            self(index, coarse_b, coarse_u, depth + 1)
            maps = (blocks.starts, blocks.parents, coarse_u.reshape(blocks.coarse.padded[1], -1))
            spread(prolong, blocks.coarse.cells[0], len(u), network.ground, *maps, u)
            network.wrap(u)
        smooth(1)
        smooth(0)

    def relax(
        self, index: int, b: np.ndarray, u: np.ndarray, colour: int, factor: float = OVERRELAXATION,
        from_zero: bool = False, depth: int = 0,
    ) -> None:  # fmt: skip
        """See `leaky.relax`."""
        network = self.levels[depth][index]
        arguments = (*network.arguments, self.colours[depth], colour, factor, from_zero, b, u)
        spread(relax, network.grid.cells[0], len(u), *arguments)
        network.wrap(u)


def _restrict(network: LeakyNetwork, blocks: _Blocks, b: np.ndarray, u: np.ndarray, out: np.ndarray) -> None:
    arguments = (blocks.starts, blocks.parents, b, u, out.reshape(blocks.coarse.padded[1], -1))
    spread(restrict, blocks.coarse.cells[0], len(u), *network.arguments, *arguments)


def _coarsened(network: LeakyNetwork, blocks: _Blocks) -> LeakyNetwork:
    """The same equation on larger cells, each of which leaks about as its nodes do together."""
    grid, dtype = blocks.coarse, network.ground.dtype
    ratios = np.divide(network.grid.cells, grid.cells)
    weights = network.weights * ratios.prod() / ratios ** _POWERS[bool((ratios == 1).any())]
    zeros, ones = np.zeros(len(network.ground), dtype), (network.ground < CLOSED).astype(dtype)
    members, leak = np.zeros((2, grid.size), dtype)
    _restrict(network, blocks, ones, zeros, members)
    network.wrap(ones)
    _restrict(network, blocks, zeros, ones, leak)
    ground = np.maximum(-leak, 0)
    ground /= 1 + ground / dtype.type(_WALL_LINKS * weights.max())
    shares = np.pad(np.add.reduceat(network.shares[:-1], blocks.starts[:-1]) / ratios[0], 1)
    coarse = LeakyNetwork(grid, ground, weights * (np.array(grid.cells) > 1), shares)
    closed = (members == 0).astype(dtype)
    coarse.wrap(closed)
    layer = grid.strides[1]
    for axis, (weight, step) in enumerate(zip(coarse.weights, grid.strides[1:], strict=True)):
        walls = closed[layer - step : -layer - step] + closed[layer + step : grid.size - layer + step]
        links = (weight * (shares[1:-1, None] if axis else np.ones(1))).astype(dtype)
        ground[layer:-layer] -= (walls.reshape(-1, layer) * links).ravel()
    ground[members == 0] = CLOSED
    return coarse


@lru_cache(maxsize=64)
def _blocks(grid: Grid, merged: tuple[bool, ...], odd_first: int) -> _Blocks:
    """Pairs along the `merged` axes. Levels leave an odd node at alternate ends, or one block would stay thin."""
    owners = [
        (np.arange(count) + odd_first * count % 2) // 2 if merges else np.arange(count)
        for count, merges in zip(grid.cells, merged, strict=True)
    ]
    coarse = shared_grid(1, tuple(int(each[-1]) + 1 for each in owners), grid.periodic, False)
    places = [np.pad(each + 1, 1) * step for each, step in zip(owners[1:], coarse.strides[2:], strict=True)]
    starts = 1 + np.searchsorted(owners[0], np.arange(coarse.cells[0] + 1))
    return _Blocks(coarse, starts, reduce(np.add.outer, places).ravel().astype(np.uint32))


@lru_cache(maxsize=64)
def _colours(grid: Grid) -> np.ndarray:
    return (np.indices(grid.padded[2:]).sum(axis=0) % 2).astype(np.uint8).ravel()
