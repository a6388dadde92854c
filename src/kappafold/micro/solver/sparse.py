"""A network whose links follow no grid."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import uint64

from kappafold._core.compiled import kernel
from kappafold.micro.solver.backends.cpu import spread
from kappafold.micro.solver.grid import Array
from kappafold.micro.solver.protocols import Backend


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

    The network's node n lies at `places[n]` in a field, or else at n.
    """

    def __init__(self, links: Links, backend: Backend, places: np.ndarray | None = None) -> None:
        self.backend, self.links, self.places = backend, links, places
        self.neighbours = links.neighbours if places is None else places[links.neighbours]
        self.weights = backend.put(links.weights.astype(backend.dtype, copy=False))
        if backend.device != "cpu":
            rows = np.repeat(
                np.arange(len(links.starts) - 1) if places is None else places, np.diff(links.starts)
            )
            self.rows, self.neighbours = (
                backend.put(each.astype(np.int64)) for each in (rows, self.neighbours)
            )

    def add(self, x: Array, out: Array, ground: Array | None = None) -> None:
        """out += A x. With the weights `ground` of links to 0, out = A x + ground x instead."""
        x, out, starts = x.reshape(-1), out.reshape(-1), self.links.starts
        if self.backend.device == "cpu":
            arguments = (self.places, starts, self.neighbours, self.weights, ground, x, out)
            spread(_rows, len(starts) - 1, 4 * len(self.weights), *arguments)
            return
        if ground is not None:
            out.copy_(ground * x)
        out.index_add_(0, self.rows, self.weights * (x[self.rows] - x[self.neighbours]))


@kernel
def _rows(
    first: int,
    last: int,
    places: Any,
    starts: Any,
    neighbours: Any,
    weights: Any,
    ground: Any,
    x: Any,
    out: Any,
) -> None:
    for row in range(first, last):
        node = uint64(row if places is None else places[uint64(row)])
        total = out[node] if ground is None else ground[node] * x[node]
        link = uint64(starts[uint64(row)])
        while link < uint64(
            starts[uint64(row + 1)]
        ):  # as a range, it is vectorised for rows that are too short
            total += weights[link] * (x[node] - x[neighbours[link]])
            link += uint64(1)
        out[node] = total
