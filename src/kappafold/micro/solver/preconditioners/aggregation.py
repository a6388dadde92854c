"""Coarsening a network by merging nodes, but never across a link that is weak for either of them.

Nodes merge within blocks of 2^d, so a uniform picture coarsens as a grid would. Two pores or grains that share
a block without being well connected stay apart, which is what makes multigrid indifferent to contrast.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from kappafold._core.compiled import inlined, kernel

STRONG = 0.03
"""A link joins two nodes if it carries this share of the total conductance at each."""

ATTACHING = 0.08
"""A node left alone follows a neighbour whose link carries this share of its own total."""

ALONE, GROUPED, FOLLOWER = 0, 1, 2


@dataclass(frozen=True)
class Links:
    """Link e joins `ends[0, e]` and `ends[1, e]`. On a grid, `ends` is None and it joins e and e + `stride`."""

    weights: np.ndarray
    ends: np.ndarray | None = None
    stride: int = 0


def group_nodes(
    families: list[Links], total: np.ndarray, block: np.ndarray, state: np.ndarray, kept: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each node's group, and a member of each group.

    `state` is ALONE, or FOLLOWER for a node to leave out. One that stays alone and is not `kept` gets group -1.
    """
    parent = np.arange(len(total), dtype=np.int32 if len(total) < 2**31 else np.int64)
    for links in families:
        _join(links.weights, links.ends, links.stride, total, block, parent, state)
    for links in families:
        _attach(links.weights, links.ends, links.stride, total, parent, state, kept)
    return parent, _number(parent, state, kept)


def coarse_network(families: list[Links], group: np.ndarray, ground: np.ndarray) -> sparse.coo_array:
    """Conductances between groups, each once. Links to nodes without a group are added to `ground`."""
    parts = [_cross_links(links.weights, links.ends, links.stride, group, ground) for links in families]
    ends, weights = np.concatenate([part[0] for part in parts]), np.concatenate([part[1] for part in parts])
    del parts
    return sparse.csr_array((weights, (ends[:, 0], ends[:, 1])), shape=(len(ground),) * 2).tocoo()


@inlined
def _root(parent: np.ndarray, node: int) -> int:
    while parent[node] != node:
        node = parent[node]
    return node


@kernel
def _join(
    weights: np.ndarray, ends: Any, stride: int, total: np.ndarray, block: np.ndarray, parent: Any, state: Any
) -> None:
    for link in range(len(weights) - stride):
        if weights[link] > 0:
            i, j = (link, link + stride) if ends is None else (ends[0, link], ends[1, link])
            if block[i] == block[j] and weights[link] >= STRONG * max(total[i], total[j]):
                a, b = _root(parent, i), _root(parent, j)
                parent[i] = parent[j] = parent[a] = parent[b] = min(a, b)
                state[i] = state[j] = GROUPED


@kernel
def _attach(
    weights: np.ndarray, ends: Any, stride: int, total: np.ndarray, parent: Any, state: Any, kept: np.ndarray
) -> None:
    """Nobody follows a follower, or long chains would form."""
    for link in range(len(weights) - stride):
        i, j = (link, link + stride) if ends is None else (ends[0, link], ends[1, link])
        if weights[link] > 0 and (state[i] == ALONE or state[j] == ALONE):
            for _ in range(2):
                if (
                    state[i] == ALONE
                    and state[j] != FOLLOWER
                    and kept[i]
                    and weights[link] >= ATTACHING * total[i]
                ):
                    parent[i], state[i], state[j] = _root(parent, j), FOLLOWER, GROUPED
                i, j = j, i


@kernel
def _number(parent: np.ndarray, state: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """Turn parents into group numbers in place, and return the root of each group."""
    count = 0
    for node in range(len(parent)):
        parent[node] = _root(parent, node)
        count += parent[node] == node and (kept[node] or state[node] == GROUPED)
    roots = np.empty(count, np.int64)
    count = 0
    # Until the last loop, a root holds -2 - its number, so that it can be told from a pointer.
    for node in range(len(parent)):
        if parent[node] == node:
            parent[node] = -1
            if kept[node] or state[node] == GROUPED:
                roots[count], parent[node] = node, -2 - count
                count += 1
    for node in range(len(parent)):
        if parent[node] >= 0:
            parent[node] = parent[parent[node]]
    for node in range(len(parent)):
        parent[node] = -2 - parent[node]
    return roots


@kernel
def _cross_links(
    weights: np.ndarray, ends: Any, stride: int, group: np.ndarray, ground: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Links between groups. Most repeat a group's latest one, and are added to it rather than listed."""
    pairs, sums = np.empty((len(weights), 2), group.dtype), np.empty(len(weights), weights.dtype)
    latest = np.full(len(ground), -1)
    count = 0
    for link in range(len(weights) - stride):
        if weights[link] > 0:
            i, j = (link, link + stride) if ends is None else (ends[0, link], ends[1, link])
            a, b = min(group[i], group[j]), max(group[i], group[j])
            if a == b:
                continue
            if a < 0:
                ground[b] += weights[link]
            elif latest[a] >= 0 and pairs[latest[a], 1] == b:
                sums[latest[a]] += weights[link]
            else:
                pairs[count, 0], pairs[count, 1], sums[count], latest[a] = a, b, weights[link], count
                count += 1
    return pairs[:count], sums[:count]
