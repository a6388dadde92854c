"""Where the CPU keeps a space's amplitudes and coefficients, and the order in which it works through them.

Amplitudes lie as (image, strip of rows, amplitude, wave along the rows, row of the strip). An image's coefficients lie
in a work array as (component, layer, row, column), and a layer of a 2D image has one row. The cells' formula works on a
ring of a few layers with their ghosts, and its results take the place of the layers that it has finished with.
"""

import math
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from kappafold._core.simd import BLOCK, WIDTH
from kappafold.micro.solver.splines.plans import component_plans
from kappafold.micro.solver.splines.space import Space

_SLAB_LAYERS, _SLAB_CELLS = 16, 2**16
"""The least size of the slabs that the cores share. It is fixed, so that sums do not depend on their number."""


class Schedule(NamedTuple):
    """At each tick a sweep brings a layer of each input into the ring, does a layer of cells and puts outputs back.

    Attributes:
        bounds: the tick at which each slab begins, and then their number.
        layers: (ticks,), the layer of cells, or -1.
        slots: (ticks, slots), the place in the ring of each layer that those cells read.
        moves: (ticks, inputs and outputs, 4), a layer's place in the work array and in the ring, its sign or 0 for
            none, and the plan for its columns or -1 for none.
        ghosts: (inputs and outputs, ghosts, 3), the place in a layer of each ghost and of what it repeats, and a sign.
        sizes: the rows and columns to move, the step from row to row in the work array and in the ring, and the
            start and length of a slot.
    """

    bounds: np.ndarray
    layers: np.ndarray
    slots: np.ndarray
    moves: np.ndarray
    ghosts: np.ndarray
    inputs: int
    sizes: tuple[int, ...]


class Layout:
    """Of one space in one precision."""

    def __init__(self, space: Space, dtype: np.dtype) -> None:
        self.space, self.dtype, self.flat = space, dtype, len(space.cells) == 2
        counts = space.counts
        # Layers that lie a power of 2 apart would share their place in the cache.
        self.rows, self.height = (1, 1) if self.flat else (space.cells[1], counts[1] | 1)
        self.pitch = counts[-1] + BLOCK * (self.flat and counts[-1] % 128 == 0)
        self.layer, self.layers = self.height * self.pitch, len(space.degrees) * counts[0]
        self.ring_pitch = -(-(space.cells[-1] + 2) // BLOCK) * BLOCK
        self.first, self.last = (component_plans(space, axis, dtype) for axis in (0, len(counts) - 1))
        self.middle = tuple(
            map(np.concatenate, zip(*component_plans(space, len(counts) - 2, dtype), strict=True))
        )
        self.waves = np.ascontiguousarray(space.waves(len(counts) - 1).T, dtype)
        self.schedule = lru_cache(self._schedule)

    @cached_property
    def row_waves(self) -> np.ndarray:
        """For each strip, the waves across its rows. Rows that only fill up have the weight 0."""
        counts, rows = self.space.counts, self.space.counts[0] * self.height
        waves = np.tile(np.array([[1.0], [1], [0], [0]]), (len(counts) - 1, 1, -(-rows // WIDTH) * WIDTH))
        own = waves[..., :rows].reshape(-1, 4, counts[0], self.height)
        own[0] = self.space.waves(0)[:, :, None]
        if not self.flat:
            own[1, ..., : counts[1]] = self.space.waves(1)[:, None]
        strips = waves.reshape(4 * len(waves), -1, WIDTH).swapaxes(0, 1)
        return np.ascontiguousarray(strips, self.dtype).reshape(len(strips), -1)

    def _schedule(self, reads: bool, values: int) -> tuple[Schedule, list[tuple[int, int]]]:
        """For a formula that `reads` the space or nothing, and writes it, or else so many `values` for each cell.

        Those follow the space's layers in the work array. So do the sums for layers that two slabs share, and the list
        gives the layer that each of them belongs to, and its sign.
        """
        space, (depth, *_), count = self.space, self.space.cells, len(self.space.degrees)
        slabs = max(1, min(depth // _SLAB_LAYERS, math.prod(space.cells) // _SLAB_CELLS))
        tops = np.arange(slabs + 1) * depth // slabs
        lengths, bounds = np.diff(tops), tops + 4 * np.arange(slabs + 1)
        top, length = tops[:-1].repeat(lengths + 4), lengths.repeat(lengths + 4)
        z = np.arange(bounds[-1]) - bounds[:-1].repeat(lengths + 4) - 2
        origin = -(-(1 if self.flat else self.ring_pitch + 1) // WIDTH) * WIDTH
        plane = 2 * origin + -(-self.rows * self.ring_pitch // WIDTH) * WIDTH
        inputs, outputs = [*range(count * reads)], [*range(count, count + values)] or [*range(count)]
        slots, moves, ghosts, shared = list[np.ndarray](), [], [], list[tuple[int, int]]()
        for at, own in enumerate(inputs + outputs):
            back, degree = at >= len(inputs), space.degrees[own][0] if own < count else 0
            ring = origin + plane * (len(slots) + (z + np.arange(degree + 1)[:, None]) % (degree + 1))
            step = z + degree * (not back)
            layer, sign = self._originals(own, 0, top + step - degree // 2)
            layer, sign = own * space.counts[0] + layer, sign * ((step >= 0) & (step < length + degree))
            edges = np.flatnonzero(back * sign * ((step < degree) | (step >= length)))
            shared += zip(layer[edges].tolist(), sign[edges].tolist(), strict=True)
            layer[edges], sign[edges] = self.layers + np.arange(len(shared) - len(edges), len(shared)), 1
            plan = -1 if self.flat or own >= count else own + count * back
            moves.append([layer * self.layer, ring[0 if back else degree], sign, 0 * z + plan])
            slots += list(ring)
            ghosts.append(self._ghosts(own) if own < count else np.zeros((0, 3), int))
        # The lists are made equally long with a place that no cell reads.
        most = max(map(len, ghosts))
        filled = [np.r_[each, np.tile([-origin, -origin, 0], (most - len(each), 1))] for each in ghosts]
        schedule = Schedule(
            bounds,
            np.where((z >= 0) & (z < length), top + z, -1),
            np.ascontiguousarray(np.transpose(slots)),
            np.ascontiguousarray(np.transpose(moves, (2, 0, 1))),
            np.array(filled),
            len(inputs),
            (self.rows, space.counts[-1], self.pitch, self.ring_pitch, origin, plane),
        )
        return schedule, shared

    def _originals(self, component: int, axis: int, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The coefficients that those at `places` repeat, and their signs."""
        space, count = self.space, self.space.cells[axis]
        if space.periodic or component >= len(space.degrees) or space.degrees[component][axis] < 2:
            return places % space.counts[axis], np.ones_like(places)
        inside = places.clip(0, count - 1)
        return inside, np.where((inside != places) & space.is_odd(component, axis), -1, 1)

    def _ghosts(self, component: int) -> np.ndarray:
        places, originals, signs = np.zeros((), int), np.zeros((), int), np.ones((), int)
        for axis, degree in enumerate(self.space.degrees[component][1:], 1):
            own = np.arange(self.space.cells[axis] + degree) - degree // 2
            original, sign = self._originals(component, axis, own)
            places, originals = (
                self.ring_pitch * a[..., None] + b for a, b in ((places, own), (originals, original))
            )
            signs = signs[..., None] * sign
        return np.stack([places, originals, signs], axis=-1)[places != originals]


shared_layout = lru_cache(maxsize=32)(Layout)
