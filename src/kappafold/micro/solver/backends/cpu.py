"""The CPU backend: numpy arrays and compiled loops."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from numba import uint64

from kappafold._core.compiled import inlined, kernel
from kappafold._core.jobs import cores, on_one_core, split
from kappafold._core.memory import available_bytes
from kappafold.micro.solver.backends.pages import REUSED_BYTES, empty
from kappafold.micro.solver.grid import Grid
from kappafold.micro.solver.protocols import Stencil

Outcome = TypeVar("Outcome")

SHARED_FROM = 600_000
"""Fields of this size are split over the cores. For smaller ones it pays to give each core a load."""

_SIDE_BY_SIDE_FROM = 20_000
"""Smaller problems would only fight over the interpreter's lock."""

_SIDE_BY_SIDE_UP_TO = 6_000_000
"""Loads on a core each need not wait for each other at every step. Above this size, their memory is dearer."""

_AMPLE_BYTES = 400
"""For each cell of a load. The checks before a solve allow for one load at a time."""

_CACHED = 2**18

_BLOCK = 2**13
"""Sums are taken by blocks of this length, so that they do not depend on the number of threads."""


class CpuBackend:
    """See `protocols.Backend`."""

    device, steps_between_checks = "cpu", 1

    def __init__(self, dtype: type[np.floating]) -> None:
        self.dtype, self.itemsize = dtype, np.dtype(dtype).itemsize

    def zeros(self, shape: tuple[int, ...]) -> np.ndarray:
        if math.prod(shape) * self.itemsize >= REUSED_BYTES.stop:
            return np.zeros(shape, self.dtype)
        field = empty(shape, self.dtype)
        field.fill(0)
        return field

    def put(self, values: np.ndarray) -> np.ndarray:
        return values

    def get(self, values: Any) -> np.ndarray:
        return np.asarray(values)

    def lookup(self, grid: Grid, table: np.ndarray, codes: np.ndarray, outside: float) -> np.ndarray:
        field = empty((grid.batch, *grid.padded[1:]), self.dtype)
        arguments = (_in_3d(field), table.astype(self.dtype), _in_3d(codes), self.dtype(outside))
        spread(_lookup, field.shape[1], field.size, *arguments, grid.dimensions - 2)
        grid.wrap(field)
        return field

    def sweep(self, grid: Grid, stencil: Stencil, u: np.ndarray, out: np.ndarray, *coefficients: Any) -> None:
        length, layer, corner = *grid.strides[:2], sum(grid.strides[2:])
        flat = [each.reshape(-1, length) if each.ndim > 1 else each for each in coefficients]
        source, target = (each[:, : grid.size].reshape(-1, length) for each in (u, out))
        layers, margins = (
            _in_3d(grid.view(out)),
            (grid.margins[0], grid.dimensions - 2 and grid.margins[1], grid.margins[-1]),
        )

        def run(first: int, last: int) -> None:
            start, stop = max(first * layer, layer + corner), min(last * layer, length - layer - corner)
            stencil.loop(start, stop, source, target, grid.strides[1:], *flat)
            _clear(first, last, layers, margins)

        spread(run, grid.padded[1], u.size)

    def by_layers(self, work: Callable[[slice], None], count: int, size: int) -> None:
        thickness = max(1, count * _CACHED // max(size, 1))
        spread_map(lambda at: work(slice(at * thickness, (at + 1) * thickness)), -(-count // thickness), size)

    def combine(self, y: np.ndarray, keep: Any, x: np.ndarray, add: Any) -> None:
        spread(_combine, y.shape[1], y.size, y, keep, x, add)

    def advance(
        self, u: np.ndarray | None, r: np.ndarray, length: Any, p: np.ndarray, product: np.ndarray
    ) -> None:
        spread(_advance, r.shape[1], r.size, u, r, length, p, product)

    def numbers(self, values: np.ndarray) -> Any:
        return float(values[0]) if len(values) == 1 else values.astype(np.float64)

    def dot(self, x: np.ndarray, y: np.ndarray) -> Any:
        sums = np.empty((len(x), -(-x.shape[1] // _BLOCK)))
        spread(_dot, sums.shape[1], x.size, x, y, sums)
        return sum(sums[0].tolist()) if len(x) == 1 else sums.sum(axis=1)


def spread(loop: Callable[..., None], count: int, size: int, *arguments: Any) -> None:
    """Run `loop(first, last, *arguments)` over `range(count)`, on all cores if a field's `size` is worth it."""
    if size < SHARED_FROM:
        loop(0, count, *arguments)
    else:
        split(lambda first, last: loop(first, last, *arguments), count)


def spread_map(function: Callable[[int], Outcome], count: int, size: int) -> list[Outcome]:
    """`function` of each of `range(count)`, spread over the cores likewise."""
    outcomes: dict[int, Outcome] = {}
    spread(lambda first, last: outcomes.update({at: function(at) for at in range(first, last)}), count, size)
    return [outcomes[at] for at in range(count)]


def parallel_map(
    function: Callable[[Any], Outcome], items: Sequence[Any], size: int, device: str
) -> list[Outcome]:
    """`function` of each item, on a core each where problems with fields of this `size` gain by it."""
    count = len(items)
    # Three at once keep two cores busy to the end, where two and then one would not.
    parts = count if count < 2 * cores() else cores()
    if (
        device != "cpu"
        or parts == 1  # which leaves a lone item all the cores
        or not _SIDE_BY_SIDE_FROM <= size < _SIDE_BY_SIDE_UP_TO
        or (size >= SHARED_FROM and (count < cores() or available_bytes() <= _AMPLE_BYTES * size * parts))
    ):
        return [function(item) for item in items]
    outcomes: dict[int, Outcome] = {}

    def run(first: int, last: int) -> None:
        for at in range(first, last):
            outcomes[at] = on_one_core(function, items[at])

    split(run, count, parts)
    return [outcomes[at] for at in range(count)]


@inlined
def _own(numbers: Any, item: int) -> float:
    return np.asarray(numbers).ravel()[item]


@kernel
def _combine(first: int, last: int, y: np.ndarray, keep: Any, x: np.ndarray, add: Any) -> None:
    for item in range(len(y)):
        a, b = y.dtype.type(_own(keep, item)), y.dtype.type(_own(add, item))
        target, source = y[item, first:last], x[item, first:last]
        for at in range(len(target)):
            target[at] = a * target[at] + b * source[at]


@kernel
def _advance(
    first: int, last: int, u: Any, r: np.ndarray, length: Any, p: np.ndarray, product: np.ndarray
) -> None:
    for item in range(len(r)):
        step = r.dtype.type(_own(length, item))
        for at in range(uint64(first), uint64(last)):
            r[item, at] -= step * product[item, at]
        if u is not None:
            for at in range(uint64(first), uint64(last)):
                u[item, at] += step * p[item, at]


@kernel
def _dot(first: int, last: int, x: np.ndarray, y: np.ndarray, sums: np.ndarray) -> None:
    for item in range(len(x)):
        for block in range(first, last):
            left, right = x[item, block * _BLOCK : (block + 1) * _BLOCK], y[item, block * _BLOCK :]
            total = 0.0
            for at in range(len(left)):
                total += np.float64(left[at]) * np.float64(right[at])
            sums[item, block] = total


def _in_3d(images: np.ndarray) -> np.ndarray:
    """(images, layers, rows, columns), with one row in each layer of a 2D image."""
    return images if images.ndim == 4 else images.reshape(*images.shape[:2], 1, -1)


@kernel
def _clear(first: int, last: int, images: np.ndarray, margins: tuple[int, int, int]) -> None:
    _, depth, height, width = images.shape
    for item in range(len(images)):
        for z in range(first, last):
            for y in range(height):
                row = images[item, z, y]
                if min(z, depth - 1 - z) < margins[0] or min(y, height - 1 - y) < margins[1]:
                    row[:] = 0
                for x in range(margins[2]):
                    row[x] = row[width - 1 - x] = 0


@kernel
def _lookup(
    first: int, last: int, out: Any, table: np.ndarray, codes: Any, outside: float, ghost_rows: int
) -> None:
    _, depth, height, width = codes.shape
    for item in range(len(out)):
        for z in range(first, last):
            for y in range(out.shape[2]):
                row = out[item, z, y]
                if not (1 <= z <= depth and ghost_rows <= y < height + ghost_rows):
                    row[:] = outside
                    continue
                source = codes[item, z - 1, y - ghost_rows]
                row[0] = row[width + 1] = row[len(row) - 1] = outside
                if len(table) == 2:  # a choice vectorises, where a look-up does not
                    dark, bright = table[0], table[1]
                    for x in range(width):
                        row[uint64(x + 1)] = bright if source[uint64(x)] else dark
                else:
                    for x in range(width):
                        row[uint64(x + 1)] = table[source[uint64(x)]]
