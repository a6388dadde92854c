"""What one pass over a solved flow tells: its tortuosity, its errors, and what the voxels' steps cost it.

The scheme is exact where the velocity bends along one axis only. So the error from pixels is taken from the products
of its second differences along two, which gather in narrow throats and at the solid's edges, and from the
edges of stretched voxels.

Voxels turn an oblique or curved wall into steps, whose convex edges drag more than it does. To first order, taking
drag off a link raises the permeability by the square of the velocity there.
"""

from typing import Any

import numpy as np
from numba import uint64

from kappafold._core.compiled import inlined, kernel
from kappafold.micro.flow.stokes import Stokes
from kappafold.micro.flow.walls import BEYOND, FLUID, OPEN, OUTSIDE, SLIDING, face_kinds, open_sides
from kappafold.micro.solver.backends.cpu import spread
from kappafold.micro.uncertainty.blocks import block_edges, block_volumes
from kappafold.micro.uncertainty.sampling import mean_slopes, sampling_error

_FLOW, _SPEED, _PRESSURE, _VOXELS, _DISSIPATION, _IN_THROATS, _AT_EDGES, _STEPS = _QUANTITIES = range(8)

_THROAT_FACTOR, _EDGE_FACTOR = 0.3, 1.3
"""The first covers square ducts, which are the worst throats. The second is fitted to generated media."""

_STEP_DRAG, _EDGE_DRAG = 1.6, 1.0
"""What an edge across the velocity, and one along it, add to a smooth wall's link. Fitted to generated media."""


class FlowSums:
    """Sums over blocks of the solution `x` under a unit load along `axis`, in the units of `Stokes`."""

    def __init__(self, stokes: Stokes, x: np.ndarray, axis: int) -> None:
        grid, self.stokes, d = stokes.grid, stokes, stokes.grid.dimensions
        self.edges = block_edges(stokes.voxels.cells)
        edges = (self.edges[0], np.arange(2) if d == 2 else self.edges[1], self.edges[-1])
        kinds = np.empty((d, grid.size), np.uint8)
        for own in range(d):
            kinds[own] = face_kinds(grid, stokes.states, own)
        sums = np.zeros((len(_QUANTITIES), *(len(each) - 1 for each in edges)))
        arguments = (stokes.states, kinds, stokes.parts(x), axis, np.array(grid.strides[1:]), stokes.sides)
        spread(_sums, sums.shape[1], 8 * grid.size, edges, *arguments, sums)
        self.blocks = sums[:, :, 0] if d == 2 else sums
        self.totals = sums.sum(axis=(1, 2, 3))

    @property
    def speed(self) -> float:
        """The size of the true velocity, summed over the voxels."""
        return float(self.totals[_SPEED])

    def pixel_error(self) -> float:
        """The relative distance from the permeability of these voxels' exact shape, at about 95%."""
        return float(
            self.totals[[_IN_THROATS, _AT_EDGES]] @ (_THROAT_FACTOR, _EDGE_FACTOR) / self.totals[_FLOW]
        )

    def smoothing_gain(self) -> float:
        """By what share the permeability would rise if the walls were smooth."""
        return float(self.totals[_STEPS] / self.totals[_FLOW])

    def sampling_error(self) -> float:
        """The relative 95% half-width between plates, from the local velocity over K less the local driving force."""
        voxels, blocks = self.stokes.voxels, self.blocks[:, None]
        states = self.stokes.states.reshape(self.stokes.grid.padded)[voxels.cell_window()][0]
        volumes = block_volumes(voxels.cells, states != OUTSIDE if (states[0] == OUTSIDE).any() else None)
        slopes = mean_slopes(blocks[_PRESSURE], blocks[_VOXELS], self.edges[0], 0)
        field = blocks[_FLOW] * (volumes.sum() / self.totals[_FLOW]) + slopes * volumes
        return float(sampling_error(field, volumes, blocks[_DISSIPATION])[0])


@inlined
def _fall(u: Any, kinds: Any, at: int, step: int, normal: bool) -> float:
    """From an open face to the next. Behind a wall the velocity is its own opposite, and behind a side itself."""
    kind, here = kinds[uint64(at + step)], np.float64(u[uint64(at)])
    beside = here - u[uint64(at + step)] if normal or kind == OPEN else 2 * here
    return 0.0 if kind >= (BEYOND if normal else SLIDING) else beside


@kernel
def _sums(
    first: int, last: int, edges: Any, states: Any, kinds: Any, x: Any, load: int, steps: Any, sides: Any,
    out: Any,
) -> None:  # fmt: skip
    d, row, bends = len(steps), np.zeros((len(out), edges[2][-1])), np.zeros(3)
    weights = (sides.reshape(-1, 1) / sides) ** 2
    stretches = 1 - np.sqrt(np.minimum(weights, 1 / weights))
    for layer in range(first, last):
        for band in range(len(edges[1]) - 1):
            for z in range(edges[0][layer], edges[0][layer + 1]):
                for y in range(edges[1][band], edges[1][band + 1]):
                    start = (z + 1) * steps[0] + (d - 2) * (y + 1) * steps[1] + 1
                    for column in range(row.shape[1]):
                        at, squares = start + column, 0.0
                        if states[uint64(at)] != FLUID:
                            continue
                        for i in range(d):
                            u, faces, w = x[i], kinds[i], weights[i]
                            mean = (u[uint64(at)] + u[uint64(at + steps[i])]) / 2
                            squares += (mean * sides[i]) ** 2
                            row[_FLOW, column] += mean * (i == load)
                            if faces[uint64(at)] != OPEN:
                                continue
                            for j in range(d):
                                ahead = _fall(u, faces, at, steps[j], i == j)
                                behind = _fall(u, faces, at, -steps[j], i == j)
                                row[_DISSIPATION, column] += w[j] * (ahead**2 + behind**2)
                                bends[j] = ahead + behind
                                for step in (steps[j], -steps[j]):
                                    kind = faces[uint64(at - step)]
                                    if i != j and kind < OPEN:
                                        square = w[j] * np.float64(u[uint64(at)]) ** 2
                                        along = open_sides(states, at, step, steps, i, j)
                                        row[_STEPS, column] += square * (
                                            _STEP_DRAG * kind + _EDGE_DRAG * along
                                        )
                                        row[_AT_EDGES, column] += square * kind * stretches[i, j]
                                for k in range(j):
                                    both = max(w[j], w[k]) * bends[j] * bends[k]
                                    if i in (j, k):
                                        row[_AT_EDGES, column] += max(-both, 0.0)
                                    else:
                                        row[_IN_THROATS, column] += abs(both)
                        row[_SPEED, column] += np.sqrt(squares)
                        row[_PRESSURE, column] += x[d, uint64(at)]
                        row[_VOXELS, column] += 1
            for quantity in range(len(out)):
                for block in range(len(edges[2]) - 1):
                    for column in range(edges[2][block], edges[2][block + 1]):
                        out[quantity, layer, band, block] += row[quantity, column]
                        row[quantity, column] = 0
