"""Coarsening a network by merging nodes, but never across a link that is weak for either of them.

Nodes merge within blocks of 2^d, so a uniform image coarsens as a grid would. Two pores or grains that share a block
without being well connected stay apart, which is what makes multigrid indifferent to contrast.

No group reaches beyond its slab, a run of nodes, so the slabs are coarsened side by side. Groups are numbered from
1, and a node that needs no coarser level gets 0.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numba import uint64

from kappafold._core.compiled import inlined, kernel
from kappafold.micro.solver.backends.cpu import spread_map
from kappafold.micro.solver.sparse import Links

STRONG = 0.03
"""A link joins two nodes if it carries this share of the total weight at each."""

ATTACHING = 0.08
"""A node that is left alone follows a neighbour whose link carries this share of its own total."""

_ALONE, _GROUPED, _FOLLOWER = 0, 1, 2
_NONE = np.zeros(0, np.int64)


@dataclass(frozen=True)
class Graph:
    """A network's nodes in the `slabs` between these bounds. Two share a block if their `blocks` are equal.

    Its links are in compressed rows, or else on a grid: `weights[axis, n]` joins n and n + `strides[axis]`.
    A node whose `total` weight is 0 is left out.
    """

    weights: np.ndarray
    total: np.ndarray
    blocks: np.ndarray
    slabs: np.ndarray
    starts: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    neighbours: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint32))
    strides: np.ndarray | None = None

    @property
    def links(self) -> tuple[Any, ...]:
        return self.weights, self.starts, self.neighbours, self.strides

    def for_each_slab(self, function: Any) -> list[Any]:
        """`function(slab, its first node, its end)`, side by side."""
        bounds = self.slabs.tolist()
        return spread_map(
            lambda slab: function(slab, *bounds[slab : slab + 2]), len(bounds) - 1, 8 * self.weights.size
        )


def group_nodes(graph: Graph, sites: np.ndarray = _NONE) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each node's group, a member of each group, and the bounds of each slab's groups.

    Each node beyond the slabs is a group by itself, which counts to the slab of its entry in `sites`.
    """
    group, own = np.zeros(len(graph.total), np.uint32), np.searchsorted(sites, graph.slabs)
    found = graph.for_each_slab(
        lambda _, *ends: _group(*ends, *graph.links, graph.total, graph.blocks, group)
    )
    roots = [np.concatenate([each, sites[own[slab] : own[slab + 1]]]) for slab, each in enumerate(found)]
    slabs = np.cumsum([1, *map(len, roots)])
    graph.for_each_slab(lambda slab, first, last: _count_on(group[first:last], slabs[slab] - 1))
    group[graph.slabs[-1] :] = np.arange(len(sites)) + np.repeat(slabs[1:] - own[1:], np.diff(own))
    slabs[0] = 0
    return group, np.concatenate([[0], *roots]), slabs


def coarse_links(
    graph: Graph, group: np.ndarray, slabs: np.ndarray, more: Links | None = None
) -> tuple[Links, np.ndarray]:
    """The summed links between groups, together with `more`, and the total weight at each group."""
    more = more or Links(np.zeros(slabs[-1] + 1, np.int64), group[:0], graph.total[:0])
    others = (graph.total, group, more.starts, more.neighbours, more.weights)
    parts = graph.for_each_slab(
        lambda slab, *ends: _sum_links(*ends, *slabs[slab : slab + 2], *graph.links, *others)
    )
    counts, neighbours, weights, totals = zip(*parts, strict=True)
    starts = _joined([np.zeros(1, np.int64), *counts])
    return Links(starts.cumsum(out=starts), _joined(neighbours), _joined(weights)), _joined(totals)


def _joined(parts: Sequence[np.ndarray]) -> np.ndarray:
    """As `np.concatenate`, on all cores."""
    bounds = np.cumsum([0, *map(len, parts)])
    whole = np.empty(bounds[-1], parts[0].dtype)
    spread_map(lambda at: np.copyto(whole[bounds[at] : bounds[at + 1]], parts[at]), len(parts), len(whole))
    return whole


@kernel
def _count_on(group: np.ndarray, earlier: int) -> None:
    for node in range(len(group)):
        group[node] += earlier if group[node] else 0


@inlined
def _link_range(starts: Any, strides: Any, node: int) -> tuple[int, int]:
    if strides is not None:
        return 0, 2 * len(strides)
    return starts[uint64(node)], starts[uint64(node + 1)]


@inlined
def _link(weights: Any, neighbours: Any, strides: Any, node: int, link: int) -> tuple[Any, float]:
    """The other end and the weight. On a grid, even links lead forward."""
    if strides is not None:
        axis, back = uint64(link >> 1), link & 1
        return node + strides[axis] * (1 - 2 * back), weights[axis, uint64(node - strides[axis] * back)]
    return np.int64(neighbours[uint64(link)]), weights[0, uint64(link)]


@inlined
def _root(parent: np.ndarray, node: int) -> int:
    while parent[uint64(node)] != node:
        node = parent[uint64(node)]
    return node


@kernel
def _group(
    first: int,
    last: int,
    weights: Any,
    starts: Any,
    neighbours: Any,
    strides: Any,
    total: Any,
    blocks: Any,
    group: Any,
) -> np.ndarray:
    parent, state = np.arange(last - first).astype(np.int32), np.zeros(last - first, np.uint8)
    for node in range(first, last):
        if total[uint64(node)] > 0:
            begin, end = _link_range(starts, strides, node)
            for link in range(begin, end, 1 if strides is None else 2):
                other, weight = _link(weights, neighbours, strides, node, link)
                if (
                    blocks[uint64(node)] == blocks[uint64(other)]
                    and node < other < last
                    and total[uint64(other)] > 0
                    and weight >= STRONG * max(total[uint64(node)], total[uint64(other)])
                ):
                    i, j = uint64(node - first), uint64(other - first)
                    a, b = _root(parent, node - first), _root(parent, other - first)
                    parent[i] = parent[j] = parent[uint64(a)] = parent[uint64(b)] = min(a, b)
                    state[i] = state[j] = _GROUPED
    for node in range(first, last):
        if state[uint64(node - first)] == _ALONE and total[uint64(node)] > 0:
            leader, strongest = -1, ATTACHING * total[uint64(node)]
            begin, end = _link_range(starts, strides, node)
            for link in range(begin, end):
                other, weight = _link(weights, neighbours, strides, node, link)
                # A follower leads no other, or long chains would form.
                if (
                    weight > strongest
                    and first <= other < last
                    and total[other] > 0
                    and state[other - first] != _FOLLOWER
                ):
                    leader, strongest = other - first, weight
            if leader >= 0:
                parent[node - first], state[node - first], state[leader] = (
                    _root(parent, leader),
                    _FOLLOWER,
                    _GROUPED,
                )
    roots, count = np.empty(last - first, np.int64), 0
    for node in range(first, last):
        if parent[uint64(node - first)] == node - first and total[uint64(node)] > 0:
            roots[count] = node
            count += 1
            group[uint64(node)] = count
    for node in range(first, last):
        group[uint64(node)] = group[uint64(first + _root(parent, node - first))]
    return roots[:count].copy()


@kernel
def _sum_links(
    first: int, last: int, low: int, high: int, weights: Any, starts: Any, neighbours: Any, strides: Any,
    total: Any, group: Any, more_starts: Any, more_neighbours: Any, more_weights: Any,
) -> tuple[np.ndarray, ...]:  # fmt: skip
    """The rows of the groups `low` to `high`, whose members lie between the nodes `first` and `last`."""
    ends = np.zeros(high - low + 1, np.int64)
    for node in range(first, last):
        if total[uint64(node)] > 0:
            ends[uint64(group[uint64(node)] - low + 1)] += 1
    ends = ends.cumsum()
    members = np.empty(ends[-1], np.int64)
    for node in range(first, last):
        if total[uint64(node)] > 0:
            row = uint64(group[uint64(node)] - low)
            members[uint64(ends[row])] = node
            ends[row] += 1
    room = more_starts[high] - more_starts[low]
    room += (
        _link_range(starts, strides, 0)[1] * len(members)
        if strides is not None
        else starts[last] - starts[first]
    )
    others, sums = np.empty(room + 1, np.uint32), np.empty(room + 1, weights.dtype)
    counts, totals, count = np.empty(high - low, np.int64), np.empty(high - low, weights.dtype), 0
    for row in range(high - low):
        start = count
        for member in members[ends[row - 1] if row else 0 : ends[row]]:
            begin, end = _link_range(starts, strides, member)
            for link in range(begin, end):
                node, weight = _link(weights, neighbours, strides, member, link)
                other = group[uint64(node)]
                if other and other != low + row and weight > 0:
                    others[uint64(count)], sums[uint64(count)], at = other, 0, start
                    while others[uint64(at)] != other:
                        at += 1
                    sums[uint64(at)] += weight
                    count += at == count
        for link in range(more_starts[low + row], more_starts[low + row + 1]):
            others[count], sums[count] = more_neighbours[link], more_weights[link]
            count += 1
        counts[row], totals[row] = count - start, sums[start:count].sum()
    return counts, others[:count].copy(), sums[:count].copy(), totals
