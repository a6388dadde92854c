"""A uniform network on a grid that is tied to 0 at walls all over it, and the loops of its multigrid.

    (A u)_n = ground_n u_n + sum over the axes of weight (2 u_n - u_(n+1) - u_(n-1))

A closed node has an infinite ground and stays 0, so a link to one acts as a wall already. A negative ground takes such
a link away again. One number for each node is thus all that is stored.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numba import uint64

from kappafold._core.compiled import inlined, ordered
from kappafold.micro.solver.grid import Grid

CLOSED = np.inf

_STRETCH = 1024
"""Nodes taken at once: few enough to stay in the first cache."""


@dataclass(frozen=True)
class LeakyNetwork:
    """Its fields are flat, of length `grid.size`. Ghosts are closed.

    Attributes:
        ground: a field.
        weights: (d,), of the links along each axis. 0 along an axis of one node.
        shares: the thickness of each padded layer, which scales the links within it.
    """

    grid: Grid
    ground: np.ndarray
    weights: np.ndarray
    shares: np.ndarray

    @cached_property
    def arguments(self) -> tuple[Any, ...]:
        """For a kernel: the ground, each layer's three weights, and the steps to the next layer and row."""
        flat = self.grid.dimensions == 2
        links = np.outer(self.shares, np.insert(self.weights, 1, 0) if flat else self.weights)
        links[:, 0] = self.weights[0]
        return (
            self.ground,
            links.astype(self.ground.dtype),
            self.grid.strides[1],
            0 if flat else self.grid.strides[2],
        )

    def wrap(self, u: np.ndarray) -> None:
        if self.grid.periodic:
            self.grid.wrap(u.reshape(self.grid.padded))


@inlined
def product(u: Any, at: int, ground: float, wz: float, wy: float, wx: float, layer: int, row: int) -> float:
    """(A u) at an open node. It takes differences first, since u may be far larger than they are."""
    here = u[uint64(at)]
    return (
        ground * here
        + wz * ((here - u[uint64(at + layer)]) + (here - u[uint64(at - layer)]))
        + wy * ((here - u[uint64(at + row)]) + (here - u[uint64(at - row)]))
        + wx * ((here - u[uint64(at + 1)]) + (here - u[uint64(at - 1)]))
    )


@ordered
def relax(
    first: int,
    last: int,
    ground: Any,
    links: Any,
    layer: int,
    row: int,
    colours: Any,
    colour: int,
    factor: float,
    from_zero: bool,
    b: Any,
    u: Any,
) -> None:
    """u += factor (b - A u) / diagonal, at the nodes of one colour of the chequerboard.

    `colours` are those of layer 0. `from_zero` takes u to be 0 beforehand, whatever it holds.
    """
    real = u.dtype.type
    new, scale, closed = np.empty(_STRETCH, u.dtype), real(factor), real(CLOSED)
    for z in range(first + 1, last + 1):
        wz, wy, wx, own = links[z, 0], links[z, 1], links[z, 2], np.uint8((colour + z) & 1)
        linked = real(2) * (wz + wy + wx)
        for start in range(0, layer, _STRETCH):
            origin, count = z * layer + start, min(_STRETCH, layer - start)
            # By way of `new`, since a loop that wrote beside what it reads would not vectorise.
            if from_zero:
                for x in range(count):
                    at = uint64(origin + x)
                    step = scale * b[at] / (ground[at] + linked)
                    u[at] = step if colours[uint64(start + x)] == own else real(0)
                continue
            for x in range(count):
                at = uint64(origin + x)
                leak = ground[at]
                step = (
                    scale * (b[at] - product(u, origin + x, leak, wz, wy, wx, layer, row)) / (leak + linked)
                )
                moves = (leak < closed) & (colours[uint64(start + x)] == own)
                new[uint64(x)] = u[at] + (step if moves else real(0))
            for x in range(count):
                u[uint64(origin + x)] = new[uint64(x)]


@ordered
def restrict(
    first: int, last: int, ground: Any, links: Any, layer: int, row: int, starts: Any, parents: Any, b: Any,
    u: Any, out: Any,
) -> None:  # fmt: skip
    """Sum b - A u over blocks, into the layers of `out`. Its layer n + 1 has the layers from `starts[n]` on.

    `parents` has each node's place in a layer of `out`.
    """
    real, sums = u.dtype.type, np.empty(_STRETCH, u.dtype)
    for block in range(first, last):
        coarse = out[block + 1]
        for x in range(len(coarse)):
            coarse[x] = 0
        for start in range(0, layer, _STRETCH):
            count = min(_STRETCH, layer - start)
            for z in range(starts[block], starts[block + 1]):
                wz, wy, wx, origin = links[z, 0], links[z, 1], links[z, 2], z * layer + start
                adding = z > starts[block]
                for x in range(count):
                    leak, before = ground[uint64(origin + x)], sums[uint64(x)]
                    rest = b[uint64(origin + x)] - product(u, origin + x, leak, wz, wy, wx, layer, row)
                    sums[uint64(x)] = (before if adding else real(0)) + (
                        rest if leak < real(CLOSED) else real(0)
                    )
            for x in range(count):
                coarse[parents[uint64(start + x)]] += sums[uint64(x)]


@ordered
def prolong(first: int, last: int, ground: Any, starts: Any, parents: Any, coarse: Any, u: Any) -> None:
    """Add each block's value to its open nodes. See `restrict`."""
    real, values, layer = u.dtype.type, np.empty(_STRETCH, u.dtype), len(parents)
    for block in range(first, last):
        source = coarse[block + 1]
        for start in range(0, layer, _STRETCH):
            count = min(_STRETCH, layer - start)
            for x in range(count):
                values[uint64(x)] = source[parents[uint64(start + x)]]
            for z in range(starts[block], starts[block + 1]):
                for x in range(count):
                    at, value = uint64(z * layer + start + x), values[uint64(x)]
                    u[at] += value if ground[at] < real(CLOSED) else real(0)
