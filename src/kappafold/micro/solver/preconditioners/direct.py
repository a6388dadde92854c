"""The inverse of multigrid's last level."""

import numpy as np

from kappafold._core.compiled import kernel
from kappafold.micro.solver.sparse import Links


def network_inverse(links: Links, ground: np.ndarray) -> np.ndarray:
    """The inverse of a small network. A piece that no plate holds is held at its last node."""
    weights = np.zeros((len(ground),) * 2)
    np.add.at(
        weights, (np.repeat(np.arange(len(ground)), np.diff(links.starts)), links.neighbours), links.weights
    )
    return _eliminate(weights, ground.astype(np.float64))


@kernel
def _eliminate(weights: np.ndarray, ground: np.ndarray) -> np.ndarray:
    """Take out node after node. Each pivot is a sum of positive weights, so that no contrast makes it cancel."""
    count = len(ground)
    pivots, inverse = np.zeros(count), np.zeros((count, count))
    for node in range(count):
        later = weights[node, node + 1 :]
        pivots[node] = ground[node] + later.sum()
        for other in range(node + 1, count):
            if weights[node, other]:
                share, row = weights[node, other] / pivots[node], weights[other, node + 1 :]
                ground[other] += share * ground[node]
                for at in range(len(row)):
                    row[at] += share * later[at]
    for node in range(count - 1, -1, -1):
        if pivots[node]:
            own, later = inverse[node, node + 1 :], weights[node, node + 1 :] / pivots[node]
            for after in np.flatnonzero(later):
                row = inverse[node + 1 + after, node + 1 :]
                for at in range(len(row)):
                    own[at] += later[after] * row[at]
            inverse[node + 1 :, node] = own
            inverse[node, node] = 1 / pivots[node] + (later * own).sum()
    return inverse
