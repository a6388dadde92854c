"""Small dense matrices that act on a few values of a field each, beside a grid's stencil."""

from typing import Any

import numpy as np
from numba import uint64

from kappafold._core.compiled import ordered
from kappafold._core.simd import prefetch
from kappafold.micro.solver.backends.cpu import spread
from kappafold.micro.solver.grid import Array
from kappafold.micro.solver.protocols import Backend

_MOST_RUNS = 64

_AHEAD = 8
"""Patches lie too far apart for the processor to foresee their values, so those are asked for this many early."""


class Patches:
    """Patch n applies `scales[n] * matrices[kinds[n]]`, whose rows sum to 0, to the values at `places[n]` of one image.

    The patches come in the order of their `layers` out of `depth`, and share values only with the layers next to
    theirs. So every other run of layers can be added at once.
    """

    def __init__(
        self,
        places: np.ndarray,
        matrices: np.ndarray,
        kinds: np.ndarray,
        scales: np.ndarray,
        layers: np.ndarray,
        depth: int,
        backend: Backend,
    ) -> None:
        self.backend, runs = backend, 2 * max(1, min(_MOST_RUNS, depth // 4))
        self.bounds = np.searchsorted(layers, np.arange(runs + 1) * depth // runs)
        index = np.uint32 if backend.device == "cpu" else np.int64
        self.places, self.kinds = (backend.put(each.astype(index)) for each in (places, kinds))
        self.matrices, self.scales = (backend.put(each.astype(backend.dtype)) for each in (matrices, scales))

    def add(self, x: Array, out: Array) -> None:
        """out += A x."""
        x, out, width = x.reshape(-1), out.reshape(-1), self.places.shape[1]
        if self.backend.device != "cpu":
            rises = (x[self.places] - x[self.places[:, :1]]) * self.scales[:, None]
            out.index_add_(
                0, self.places.ravel(), (self.matrices[self.kinds] * rises[:, None]).sum(dim=2).ravel()
            )
            return
        arrays = (self.places.ravel(), self.matrices.ravel(), self.kinds, self.scales, x, out)
        for odd in range(2):
            spread(
                _add, len(self.bounds) // 2, 4 * self.places.size, self.bounds[odd:], (0,) * width, *arrays
            )


@ordered
def _add(
    first: int,
    last: int,
    bounds: Any,
    each: Any,
    places: Any,
    matrices: Any,
    kinds: Any,
    scales: Any,
    x: Any,
    out: Any,
) -> None:
    """The length of the tuple `each` is a patch's width, which the compiler then knows."""
    width = len(each)
    sums = np.empty(width, x.dtype)
    for run in range(first, last):
        for patch in range(bounds[2 * run], bounds[2 * run + 1]):
            at, matrix = patch * width, kinds[uint64(patch)] * width * width
            coming = min(at + _AHEAD * width, len(places) - width)
            for corner in range(0, width, 2):  # each pair is side by side, as a rule
                prefetch(x, places[uint64(coming + corner)])
                prefetch(out, places[uint64(coming + corner)])
            base, sums[:] = x[places[uint64(at)]], 0
            for column in range(1, width):
                rise = x[places[uint64(at + column)]] - base
                for row in range(width):
                    sums[row] += matrices[uint64(matrix + column * width + row)] * rise
            for row in range(width):
                out[places[uint64(at + row)]] += scales[uint64(patch)] * sums[row]
