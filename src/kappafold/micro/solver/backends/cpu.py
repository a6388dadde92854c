"""The CPU backend: numpy arrays and compiled loops."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from numba import uint64

from kappafold._core.compiled import kernel
from kappafold._core.jobs import split
from kappafold.micro.solver.grid import Grid
from kappafold.micro.solver.protocols import Stencil

Outcome = TypeVar("Outcome")

SHARED_FROM = 600_000
"""Fields of this size are split over the cores. For smaller ones it pays to give each core a load."""

_SIDE_BY_SIDE_FROM = 20_000
"""Smaller problems would only fight over the interpreter's lock."""

_BLOCK = 2**13
"""Sums are taken by blocks of this length, so that they do not depend on the number of threads."""

# glibc hands freed memory back to the system until it has seen a large block freed. Faulting the same pages in
# again for every image costs a fifth of a 400 x 400 solve, so show it one. The block is never touched.
np.empty(2**24, np.uint8)


class CpuBackend:
    """See `protocols.Backend`."""

    device, steps_between_checks = "cpu", 1

    def __init__(self, dtype: type[np.floating]) -> None:
        self.dtype = dtype

    def zeros(self, shape: tuple[int, ...]) -> np.ndarray:
        return np.zeros(shape, self.dtype)

    def put(self, values: np.ndarray) -> np.ndarray:
        return values

    def get(self, values: Any) -> np.ndarray:
        return np.asarray(values)

    def lookup(self, grid: Grid, table: np.ndarray, codes: np.ndarray, outside: float) -> np.ndarray:
        field = (
            np.empty(grid.padded, self.dtype) if grid.periodic else np.full(grid.padded, outside, self.dtype)
        )
        rows, table = grid.cell_rows, table.astype(self.dtype)
        spread(_lookup, len(rows), field.size, rows, grid.cells[-1], field.ravel(), table, codes.ravel())
        grid.wrap(field)
        return field

    def sweep(self, grid: Grid, stencil: Stencil, u: np.ndarray, out: np.ndarray, *coefficients: Any) -> Any:
        sums = np.empty(len(grid.rows))
        fields = (u.ravel(), out.ravel(), sums, grid.strides, *(each.ravel() for each in coefficients))
        spread(stencil.loop, len(sums), u.size, grid.rows, grid.unknowns[-1], *fields)
        return sums.reshape(grid.batch, -1).sum(axis=1)

    def combine(self, y: np.ndarray, keep: np.ndarray, x: np.ndarray, add: np.ndarray) -> None:
        spread(_combine, y.shape[1], y.size, y, keep, x, add)

    def dot(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        sums = np.empty((len(x), -(-x.shape[1] // _BLOCK)))
        spread(_dot, sums.shape[1], x.size, x, y, sums)
        return sums.sum(axis=1)


def spread(loop: Callable[..., None], count: int, size: int, *arguments: Any) -> None:
    """Run `loop(first, last, *arguments)` over `range(count)`, on all cores if a field's `size` is worth it."""
    if size < SHARED_FROM:
        loop(0, count, *arguments)
    else:
        split(lambda first, last: loop(first, last, *arguments), count)


def parallel_map(
    function: Callable[[int], Outcome], items: Sequence[int], size: int, device: str
) -> list[Outcome]:
    """`function` of each item, on a core each where problems with fields of this `size` gain by it."""
    outcomes: dict[int, Outcome] = {}

    def run(first: int, last: int) -> None:
        for item in items[first:last]:
            outcomes[item] = function(item)

    split(run, len(items), None if device == "cpu" and _SIDE_BY_SIDE_FROM <= size < SHARED_FROM else 1)
    return [outcomes[item] for item in items]


@kernel
def _combine(first: int, last: int, y: np.ndarray, keep: np.ndarray, x: np.ndarray, add: np.ndarray) -> None:
    for item in range(len(y)):
        a, b = y.dtype.type(keep[item]), y.dtype.type(add[item])
        target, source = y[item, first:last], x[item, first:last]
        for at in range(len(target)):
            target[at] = a * target[at] + b * source[at]


@kernel
def _dot(first: int, last: int, x: np.ndarray, y: np.ndarray, sums: np.ndarray) -> None:
    for item in range(len(x)):
        for block in range(first, last):
            left, right = x[item, block * _BLOCK : (block + 1) * _BLOCK], y[item, block * _BLOCK :]
            total = 0.0
            for at in range(len(left)):
                total += np.float64(left[at]) * np.float64(right[at])
            sums[item, block] = total


@kernel
def _lookup(first: int, last: int, rows: Any, n: int, out: np.ndarray, table: np.ndarray, codes: Any) -> None:
    for row in range(first, last):
        start, source = rows[row], row * n
        if len(table) == 2:  # a choice vectorises, where a look-up does not
            dark, bright = table[0], table[1]
            for x in range(n):
                out[uint64(start + x)] = bright if codes[uint64(source + x)] else dark
        else:
            for x in range(n):
                out[uint64(start + x)] = table[codes[uint64(source + x)]]
