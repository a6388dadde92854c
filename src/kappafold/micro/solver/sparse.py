"""A network whose links follow no grid."""

from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from numba import uint64

from kappafold._core.compiled import kernel, ordered
from kappafold.micro.solver.backends.cpu import SHARED_FROM, spread, spread_map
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
    """(A x)_n = sum over the links (n, m) of w (x_n - x_m), for one image of this many `dimensions`.

    The CPU's `layout` needs no branch, and follows what is left of the grid. Links from a node to the next are a dense
    chain, which vectorises. A node has a slot for a link along each other axis, and what remains is a plain list.
    The nodes are cut into runs that threads can take, so a link between runs is listed once for each.
    """

    def __init__(self, links: Links, dimensions: int, backend: Backend) -> None:
        self.backend, self.size, nodes = backend, 2 * len(links.weights), len(links.starts) - 1
        if backend.device != "cpu":
            ends = np.array([np.repeat(np.arange(nodes), np.diff(links.starts)), links.neighbours])
            forward = ends[0] < ends[1]
            self.layout: Any = backend.put(ends[:, forward]), backend.put(links.weights[forward])
            return
        count = min(_MOST_RUNS, 1 << (nodes // _SHORTEST_RUN).bit_length()) if self.size >= SHARED_FROM else 1
        runs, slots = np.arange(count + 1) * nodes // count, (0,) * (dimensions - 1)
        heads = np.empty(nodes * len(slots), np.uint32)
        dense = slots, np.zeros(nodes + 1, backend.dtype), heads, np.zeros(len(heads), backend.dtype)
        parts = [
            *chain(*spread_map(partial(_laid_out, *vars(links).values(), dense, runs), count, self.size))
        ]
        bounds = np.cumsum([0] + [len(weights) for _, weights in parts])
        self.layout = dense, (runs, bounds, *map(np.concatenate, zip(*parts, strict=True)))

    def apply(self, x: Array, out: Array, ground: Array) -> None:
        """out = A x + ground x."""
        if self.backend.device == "cpu":
            spread(apply_runs, len(self.layout[1][0]) - 1, self.size, self.layout, ground, x, out)
            return
        out.copy_(ground * x)
        (tails, heads), weights = self.layout
        flows = weights * (x[tails] - x[heads])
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
def _laid_out(starts: Any, neighbours: Any, weights: Any, dense: Any, runs: Any, run: int) -> Any:
    """Fill in a run's part of `dense`. Returns the ends and weights of its other inner links, and of its outer ones."""
    (slots, chained, heads, slotted), first, last = dense, runs[run], runs[run + 1]
    room, inner, outer = starts[last] - starts[first] + len(slots) + 1, 0, uint64(0)
    ends, listed = np.empty((2, 2 * room), np.uint32), np.empty((2, room), weights.dtype)
    for node in range(first, last):
        # The chain stops short of both ends, so that its loop needs no check.
        own, along, behind = inner, weights.dtype.type(0), node - 1 if 2 < node + 1 < runs[-1] else -1
        ahead = node + 1 if 2 < node + 2 < runs[-1] else -1
        for link in range(uint64(starts[node]), uint64(starts[node + 1])):
            other, weight, at = neighbours[link], weights[link], uint64(inner)
            ends[0, at + at], ends[0, at + at + uint64(1)], listed[0, at] = node, other, weight
            ends[1, outer + outer], ends[1, outer + outer + uint64(1)], listed[1, outer] = node, other, weight
            along += weight * (other == ahead)
            inner += (node < other) & (other < last) & (other != ahead)
            outer += uint64(((other < first) | (other >= last)) & (other != ahead) & (other != behind))
        chained[uint64(node + 1)] = along
        for slot in range(len(slots)):
            filled, at = inner > own, uint64(node * len(slots) + slot)
            inner -= filled
            heads[at] = ends[0, uint64(2 * inner + 1)] if filled else node
            slotted[at] = listed[0, uint64(inner)] if filled else 0
    count = np.int64(outer)
    inside = ends[0, : 2 * inner].copy(), listed[0, :inner].copy()
    return inside, (ends[1, : 2 * count].copy(), listed[1, :count].copy())


@ordered
def apply_runs(first: int, last: int, layout: Any, ground: Any, x: Any, out: Any) -> None:
    """`SparseNetwork.apply` for these runs. The compiler knows the number of slots, as the length of a tuple."""
    (slots, chained, heads, slotted), (runs, bounds, ends, weights) = layout
    for run in range(first, last):
        for end in (runs[run], runs[run + 1] - 1):
            out[end] = ground[end] * x[end]
        for node in range(max(runs[run], 1), min(runs[run + 1], len(x) - 1)):
            here, behind, ahead = uint64(node), uint64(node - 1), uint64(node + 1)
            along = chained[here] * (x[here] - x[behind]) + chained[ahead] * (x[here] - x[ahead])
            out[here] = ground[here] * x[here] + along
        for node in range(runs[run], runs[run + 1]):
            own, total = x[uint64(node)], x.dtype.type(0)
            for slot in range(len(slots)):
                at = uint64(node * len(slots) + slot)
                head = heads[at]
                flow = slotted[at] * (own - x[head])
                out[head] -= flow
                total += flow
            out[uint64(node)] += total
        for link in range(bounds[2 * run], bounds[2 * run + 1]):
            tail, head = ends[uint64(2 * link)], ends[uint64(2 * link + 1)]
            flow = weights[uint64(link)] * (x[tail] - x[head])
            out[tail] += flow
            out[head] -= flow
        for link in range(bounds[2 * run + 1], bounds[2 * run + 2]):
            tail, head = ends[uint64(2 * link)], ends[uint64(2 * link + 1)]
            out[tail] += weights[uint64(link)] * (x[tail] - x[head])
