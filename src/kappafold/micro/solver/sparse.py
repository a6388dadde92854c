"""A network whose links follow no grid."""

from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from numba import uint64

from kappafold._core.compiled import kernel
from kappafold.micro.solver.backends.cpu import spread, spread_map
from kappafold.micro.solver.grid import Array
from kappafold.micro.solver.protocols import Backend

_SHORTEST_RUN, _MOST_RUNS = 2**14, 32


@dataclass(frozen=True)
class Links:
    """In compressed rows: node n's links are `starts[n]` to `starts[n + 1]`. Each is listed at both of its ends."""

    starts: np.ndarray
    neighbours: np.ndarray
    weights: np.ndarray

    @classmethod
    def between(cls, ends: np.ndarray, weights: np.ndarray, nodes: int) -> "Links":
        """From a list of links with `ends` (2, links), in which one may come several times."""
        return cls(*_in_rows(ends.astype(np.uint32), weights, nodes))


class SparseNetwork:
    """(A x)_n = sum over the links (n, m) of w (x_n - x_m), for one image.

    Its links are kept as a plain list, which
    needs no branch. The nodes are cut into runs that threads can take: a link inside a run is listed once, and one
    between runs once for each.
    """

    def __init__(self, links: Links, backend: Backend) -> None:
        self.backend, nodes = backend, len(links.starts) - 1
        count = min(_MOST_RUNS, 1 << (nodes // _SHORTEST_RUN).bit_length()) if backend.device == "cpu" else 1
        self.runs = np.arange(count + 1) * nodes // count
        parts = spread_map(partial(_listed, *vars(links).values(), self.runs), count, 4 * len(links.weights))
        ends, weights = (np.concatenate(each) for each in zip(*chain(*parts), strict=True))
        self.bounds = np.cumsum([0] + [len(own) for _, own in chain(*parts)])
        self.weights = backend.put(weights.astype(backend.dtype, copy=False))
        self.ends = ends if backend.device == "cpu" else backend.put(ends.astype(np.int64))

    def apply(self, x: Array, out: Array, ground: Array) -> None:
        """out = A x + ground x."""
        if self.backend.device == "cpu":
            arguments = (self.runs, self.bounds, self.ends, self.weights, ground, x, out)
            spread(_apply, len(self.runs) - 1, 4 * len(self.weights), *arguments)
            return
        out.copy_(ground * x)
        tails, heads = self.ends.T
        flows = self.weights * (x[tails] - x[heads])
        out.index_add_(0, tails, flows).index_add_(0, heads, flows, alpha=-1)


@kernel
def _in_rows(ends: Any, weights: Any, nodes: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    starts = np.zeros(nodes + 2, np.int64)
    for node in ends.ravel():
        starts[node + 2] += 1
    starts = starts.cumsum()
    neighbours, listed = np.empty(ends.size, np.uint32), np.empty(ends.size, weights.dtype)
    for link in range(len(weights)):
        for side in range(2):
            at = starts[ends[side, link] + 1]
            neighbours[at], listed[at], starts[ends[side, link] + 1] = (
                ends[1 - side, link],
                weights[link],
                at + 1,
            )
    return starts[:-1], neighbours, listed


@kernel
def _listed(starts: Any, neighbours: Any, weights: Any, runs: Any, run: int) -> Any:
    """The ends and weights of a run's inner links, and of its outer ones."""
    first, last = runs[run], runs[run + 1]
    room, inner, outer = starts[last] - starts[first] + 1, uint64(0), uint64(0)
    ends, listed = np.empty((2, room, 2), np.uint32), np.empty((2, room), weights.dtype)
    for node in range(first, last):
        for link in range(uint64(starts[node]), uint64(starts[node + 1])):
            other = neighbours[link]
            ends[0, inner, 0], ends[0, inner, 1], listed[0, inner] = node, other, weights[link]
            ends[1, outer, 0], ends[1, outer, 1], listed[1, outer] = node, other, weights[link]
            inner += uint64((node < other) & (other < last))
            outer += uint64((other < first) | (other >= last))
    return (ends[0, :inner].copy(), listed[0, :inner].copy()), (
        ends[1, :outer].copy(),
        listed[1, :outer].copy(),
    )


@kernel
def _apply(
    first: int, last: int, runs: Any, bounds: Any, ends: Any, weights: Any, ground: Any, x: Any, out: Any
) -> None:
    pairs = ends.ravel()
    for run in range(first, last):
        for node in range(uint64(runs[run]), uint64(runs[run + 1])):
            out[node] = ground[node] * x[node]
        for link in range(bounds[2 * run], bounds[2 * run + 1]):
            tail, head = pairs[uint64(2 * link)], pairs[uint64(2 * link + 1)]
            flow = weights[uint64(link)] * (x[tail] - x[head])
            out[tail] += flow
            out[head] -= flow
        for link in range(bounds[2 * run + 1], bounds[2 * run + 2]):
            tail, head = pairs[uint64(2 * link)], pairs[uint64(2 * link + 1)]
            out[tail] += weights[uint64(link)] * (x[tail] - x[head])
