"""A network whose links follow no grid."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import uint64

from kappafold._core.compiled import kernel
from kappafold.micro.solver.backends.cpu import spread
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
        from scipy import sparse

        rows = sparse.csr_array((np.tile(weights, 2), (ends.ravel(), ends[::-1].ravel())), (nodes, nodes))
        return cls(rows.indptr.astype(np.int64), rows.indices.astype(np.uint32), rows.data)


class SparseNetwork:
    """(A x)_n = sum over the links (n, m) of w (x_n - x_m), for one image.

    The network's node n lies at `places[n]` in a field, or else at n. Its links are kept as a plain list, which
    needs no branch. The nodes are cut into runs that threads can take: a link inside a run is listed once, and one
    between runs once for each.
    """

    def __init__(self, links: Links, backend: Backend, places: np.ndarray | None = None) -> None:
        self.backend, nodes = backend, len(links.starts) - 1
        count = min(_MOST_RUNS, 1 << (nodes // _SHORTEST_RUN).bit_length()) if backend.device == "cpu" else 1
        self.runs = np.arange(count + 1) * nodes // count
        self.bounds, ends, weights = _listed(links.starts, links.neighbours, links.weights, self.runs)
        ends = ends if places is None else places.astype(np.uint32)[ends]
        self.weights = backend.put(weights.astype(backend.dtype, copy=False))
        self.ends = ends if backend.device == "cpu" else backend.put(ends.astype(np.int64))

    def add(self, x: Array, out: Array, ground: Array | None = None) -> None:
        """out += A x. With the weights `ground` of links to 0, out = A x + ground x instead."""
        x, out = x.reshape(-1), out.reshape(-1)
        if self.backend.device == "cpu":
            arguments = (self.runs, self.bounds, self.ends, self.weights, ground, x, out)
            spread(_add, len(self.runs) - 1, 4 * len(self.weights), *arguments)
            return
        if ground is not None:
            out.copy_(ground * x)
        tails, heads = self.ends.T
        flows = self.weights * (x[tails] - x[heads])
        out.index_add_(0, tails, flows).index_add_(0, heads, flows, alpha=-1)


@kernel
def _listed(starts: Any, neighbours: Any, weights: Any, runs: Any) -> tuple[np.ndarray, ...]:
    """Where each run's inner and outer links begin, and the links' ends and weights."""
    bounds, count = np.zeros(2 * len(runs) - 1, np.int64), uint64(0)
    ends, listed = np.empty((len(weights) + 1, 2), np.uint32), np.empty(len(weights) + 1, weights.dtype)
    for part in range(len(bounds) - 1):
        first, last = runs[part // 2], runs[part // 2 + 1]
        for node in range(first, last):
            for link in range(uint64(starts[node]), uint64(starts[node + 1])):
                other = neighbours[link]
                ends[count, 0], ends[count, 1], listed[count] = node, other, weights[link]
                count += uint64(
                    (other < first) | (other >= last) if part % 2 else (node < other) & (other < last)
                )
        bounds[part + 1] = count
    return bounds, ends[:count].copy(), listed[:count].copy()


@kernel
def _add(
    first: int, last: int, runs: Any, bounds: Any, ends: Any, weights: Any, ground: Any, x: Any, out: Any
) -> None:
    pairs = ends.ravel()
    for run in range(first, last):
        if ground is not None:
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
