"""A preconditioner for elements whose interfaces resist but little, and so tie the unknowns of a node stiffly together.

It solves the medium in which those interfaces are bonded, and adds a Jacobi step for the jumps across them.
"""

from typing import Any

import numpy as np

from kappafold._core.compiled import kernel
from kappafold.micro.conduction.element import Elements
from kappafold.micro.conduction.medium import Medium
from kappafold.micro.conduction.scheme import Shared
from kappafold.micro.solver.backends.cpu import CpuBackend
from kappafold.micro.solver.grid import Array
from kappafold.micro.surfaces import sides

_JACOBI = 0.5


def bonded_medium(medium: Medium) -> Medium:
    """Without any resistance or, for multigrid, without those below the poorer cell's own."""
    kept = []
    for axis, faces in enumerate(medium.faces if medium.needs_multigrid else ()):
        before, behind = medium.tensors[sides(medium.codes[0], faces.cells, axis), axis, axis]
        kept.append(faces[faces.resistances * np.minimum(before, behind) >= 1])
    whole = [len(each.resistances) for each in kept] == [len(each.resistances) for each in medium.faces]
    return medium if whole else medium.with_faces(kept)


class ThroughBonded:
    """See `protocols.Preconditioner`."""

    proven = False

    def __init__(self, split: Any, medium: Medium) -> None:
        assert split.split
        backend, shared = split.backend, split.shared
        kind = Elements if medium.min_eigenvalue and not medium.faces else type(split)
        self.split, self.bonded = split, kind(medium, split.plates, backend, shared.get("bonded", Shared))
        self.inner = self.bonded.preconditioner()
        self.gather: Any = _gather if backend.device == "cpu" else _torch_gather
        self.scatter: Any = _scatter if backend.device == "cpu" else _torch_scatter
        *tables, evenness = shared.get(("ties", backend.dtype), self._ties)
        self.own, self.theirs, self.damping = map(backend.put, tables)
        least = split.medium.weakest_link if self.inner.proven else self.inner.min_eigenvalue[0]
        self.min_eigenvalue = np.array([min(least, _JACOBI * evenness) / 4])

    def __call__(self, r: Array, z: Array) -> None:
        backend, size = self.split.backend, self.split.grid.size
        sources, solved = r, z
        if self.bonded.shape[1] > size:  # then its own extra unknowns need room
            sources, solved = backend.zeros(self.bonded.shape), backend.zeros(self.bonded.shape)
            sources[:, :size] = r[:, :size]
        own = self.gather(r[0], self.own, self.theirs, sources[0])
        self.inner(sources[:, : self.bonded.shape[1]], solved[:, : self.bonded.shape[1]])
        if solved is not z:
            z[:, :size] = solved[:, :size]
        self.scatter(own, r[0], self.own, self.theirs, self.damping, solved[0], z[0])

    def _ties(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
        """The unknowns of the split nodes, those that stand for them when bonded, and their damping.

        Last is the least ratio between two bridges of one node, since Jacobi cannot move a pair that is tied tightly.
        """
        operator, coarse = self.split, getattr(self.bonded, "split", None)
        split, (nodes, ends, weights), d = operator.split, operator.bridges, operator.grid.dimensions
        assert split
        own = np.r_[split.nodes, operator.grid.size : operator.shape[1]]
        theirs, diagonal = np.r_[split.nodes, split.sites], np.zeros(operator.shape[1])
        if coarse:
            shared = split.unknowns[np.searchsorted(split.nodes, coarse.nodes)]
            joins = np.append(operator.joining(), False)[operator.codes_at(coarse.around)]
            theirs[np.searchsorted(own, shared[joins])] = coarse.unknowns[joins]
        corners = operator.medium.tensors.trace(axis1=1, axis2=2) / 3 ** (d - 1)
        cells = (
            CpuBackend(np.float64)
            .lookup(operator.grid, corners, operator.medium.codes, 0)
            .ravel()[split.around]
        )
        np.add.at(diagonal, split.unknowns.ravel(), cells.ravel())
        links, starts = weights + diagonal[ends].min(axis=0), np.flatnonzero(np.diff(nodes, prepend=-1))
        evenness = np.minimum.reduceat(links, starts) / np.maximum.reduceat(links, starts)
        np.add.at(diagonal, ends.ravel(), np.tile(weights, 2))
        return (
            own,
            theirs,
            (_JACOBI / diagonal[own]).astype(operator.backend.dtype),
            evenness.min(initial=1.0),
        )


@kernel
def _gather(r: Any, own: Any, theirs: Any, sources: Any) -> Any:
    """Move the residuals of the unknowns `own` to `theirs`, and return them. `sources` may be `r` itself."""
    values = np.empty(len(own), r.dtype)
    for at in range(len(own)):
        values[at] = r[own[at]]
        if own[at] < len(sources):
            sources[own[at]] = 0
    for at in range(len(own)):
        sources[theirs[at]] += values[at]
    return values


@kernel
def _scatter(values: Any, r: Any, own: Any, theirs: Any, damping: Any, solved: Any, z: Any) -> None:
    """From the last, since `solved` may be `z`. It puts the residuals back, too."""
    for at in range(len(own) - 1, -1, -1):
        r[own[at]], z[own[at]] = values[at], solved[theirs[at]] + damping[at] * values[at]


def _torch_gather(r: Any, own: Any, theirs: Any, sources: Any) -> Any:
    values = r[own]
    sources[own[own < len(sources)]] = 0
    sources.index_add_(0, theirs, values)
    return values


def _torch_scatter(values: Any, r: Any, own: Any, theirs: Any, damping: Any, solved: Any, z: Any) -> None:
    r[own], z[own] = values, solved[theirs] + damping * values
