"""The pixels round each cell that an interface comes near, as the network sees them.

Each window is turned and mirrored to lean one standard way. So the network need learn only an eighth of all
windows (a 48th in 3D), and treats every direction alike.
"""

from typing import Any

import numpy as np
from numba import uint64

from kappafold._core.compiled import kernel
from kappafold._core.jobs import split
from kappafold.micro.surrogate.geometry import Geometry
from kappafold.micro.surrogate.layout import Layout

GOOD, POOR, MIXED = 0, 1, 2


class Windows:
    """The windows of `images` (batch, *shape), which hold 1 in the poor phase.

    Attributes:
        states: (batch, *cells), GOOD or POOR where a window holds one phase, else MIXED.
        mixed: the flat indices of the mixed cells, and `items` their images.
        turns: the row of `geometry.turns` for each mixed cell, once it is read.
        likeness: a number that mixed cells share if their windows are the same, once they are read.
    """

    def __init__(self, images: np.ndarray, layout: Layout, geometry: Geometry) -> None:
        self.layout, self.geometry = layout, geometry
        batch, flat = len(images), 3 - geometry.dimensions
        self.states = np.empty((batch, *layout.narrow.shape), np.uint8)
        self._source = (
            images.reshape(batch, *[1] * flat, *images.shape[1:]),
            (
                *[np.zeros((batch, 1), np.uint32)] * flat,
                *(along.astype(np.uint32) for along in layout.pixels),
            ),
            self.states.reshape(batch, *[1] * flat, *layout.narrow.shape),
            geometry.cell,
            (*[1] * flat, *[geometry.side] * geometry.dimensions),
        )
        rows = self.states.size // self.states.shape[-1]
        split(
            lambda first, last: _classify(first, last, *self._source),
            rows,
            None if images.size > 2**22 else 1,
        )
        self.mixed = np.flatnonzero(self.states.ravel() == MIXED)
        self.items = self.mixed // layout.narrow.size
        self.turns, self.likeness = np.empty(len(self.mixed), np.uint8), np.empty(len(self.mixed), np.int64)

    def read(self, part: slice) -> np.ndarray:
        """(cells, geometry.inputs) for `part` of the mixed cells."""
        geometry = self.geometry
        inputs = np.empty((len(self.mixed[part]), geometry.inputs), np.float32)
        tables = (geometry.moments, geometry.neighbours, geometry.hidden, *geometry.turns[:2])
        found = (inputs, self.turns[part], self.likeness[part])
        _read(self.mixed[part], *self._source, self.layout.narrow.ravel(), *tables, *found)
        return inputs


@kernel
def _classify(
    first: int, last: int, volumes: np.ndarray, pixels: Any, states: np.ndarray, cell: int, sides: Any
) -> None:
    """Fill the rows `first` to `last` of `states`."""
    _, depth, height, width = states.shape
    columns, full = np.empty(volumes.shape[3], np.uint8), sides[0] * sides[1] * sides[2]
    for row in range(first, last):
        item, z, y = row // (depth * height), row // height % depth, row % height
        columns[:] = 0
        for dz in range(sides[0]):
            for dy in range(sides[1]):
                line = volumes[item, pixels[0][item, z * cell + dz], pixels[1][item, y * cell + dy]]
                for at in range(len(columns)):
                    columns[uint64(at)] += line[uint64(at)]
        along = pixels[2][item]
        for x in range(width):
            total = 0
            for at in range(x * cell, x * cell + sides[2]):
                total += columns[along[uint64(at)]]
            states[item, z, y, x] = (total > 0) + (0 < total < full)


@kernel
def _read(
    mixed: np.ndarray,
    volumes: np.ndarray,
    pixels: Any,
    states: np.ndarray,
    cell: int,
    sides: Any,
    narrow: np.ndarray,
    moments: np.ndarray,
    neighbours: np.ndarray,
    hidden: np.ndarray,
    turned_pixels: np.ndarray,
    turned_axes: np.ndarray,
    inputs: np.ndarray,
    turns: np.ndarray,
    likeness: np.ndarray,
) -> None:
    """Fill a row of `inputs`, `turns` and `likeness` for each of the `mixed` cells."""
    (d, size), (_, depth, height, width) = moments.shape, states.shape
    raw, window, leans = np.empty(size, np.uint8), np.zeros(2 * size, np.float32), np.empty(d, np.int64)
    flat, (_, layers, rows, columns) = volumes.ravel(), volumes.shape
    for n in range(len(mixed)):
        row, x = divmod(mixed[n], width)
        layer, y = divmod(row, height)
        item, z = divmod(layer, depth)
        at = 0
        for dz in range(sides[0]):
            for dy in range(sides[1]):
                line = item * layers + pixels[0][item, z * cell + dz]
                start = uint64((line * rows + pixels[1][item, y * cell + dy]) * columns)
                for dx in range(x * cell, x * cell + sides[2]):
                    raw[uint64(at)] = flat[start + pixels[2][uint64(item), uint64(dx)]]
                    at += 1
        for j in range(size):
            window[j] = np.float32(raw[j]) - np.float32(0.5)

        turn, stride, edges = 0, size, np.float32(0)
        for axis in range(d):
            lean, stride = np.float32(0), stride // sides[2]
            for j in range(size):
                lean += moments[axis, j] * window[j]
                edges += neighbours[axis, j] * abs(window[j] - window[uint64(j + stride)])
            turn += int(lean < 0) << axis
            leans[axis] = abs(lean)
        for axis in range(d):
            for other in range(d):
                ahead = leans[other] > leans[axis] or (leans[other] == leans[axis] and other < axis)
                turn += ahead * d**axis << d

        for j in range(size):
            inputs[n, j] = window[turned_pixels[turn, j]]
        bits, fraction, key = narrow[mixed[n] - item * len(narrow)], np.float32(0), int(edges)
        for j in range(size if bits else 0):
            fraction += hidden[bits, j] * window[j]
        for axis in range(d):
            inputs[n, size + 1 + axis] = bits >> turned_axes[turn, axis] & 1
            key = key * 1_000_003 + leans[turned_axes[turn, axis]]
        inputs[n, size], inputs[n, size + d + 1] = fraction, edges * sides[2] / size / (2 * d)
        turns[n], likeness[n] = turn, key
