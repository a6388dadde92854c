"""The inverse Laplacian on the CPU: transforms along the leading axes, and a tridiagonal solve along the last."""

from functools import lru_cache, reduce
from typing import Any

import numpy as np

from kappafold._core.compiled import kernel
from kappafold._core.simd import WIDTH, aligned_strips
from kappafold.micro.solver.backends.cpu import spread
from kappafold.micro.solver.preconditioners.chains import solve_rows
from kappafold.micro.solver.preconditioners.laplacian import Laplacian
from kappafold.micro.solver.preconditioners.transform import room_needed, transform
from kappafold.micro.solver.preconditioners.waves import plans, squared_norms

_CACHED_CELLS = 2**16
"""Layers are taken through the middle steps in groups of about this size, which stay in the cache."""


class CpuFourier:
    """z = L^-1 r. The spectrum is kept in `z` itself."""

    proven = True

    def __init__(self, laplacian: Laplacian, dtype: type[np.floating], min_eigenvalue: np.ndarray) -> None:
        self.grid, self.min_eigenvalue = laplacian.grid, min_eigenvalue
        self.forward, self.backward, self.middle = _arguments(laplacian, np.dtype(dtype))

    def __call__(self, r: np.ndarray, z: np.ndarray) -> None:
        grid, r, z = self.grid, r.ravel(), z.ravel()
        if min(grid.unknowns):
            strips = grid.padded[0] * -(-grid.strides[1] // WIDTH)
            spread(_along_layers, strips, len(z), r, z, *self.forward)
            spread(_within_layers, grid.padded[0] * grid.unknowns[0], len(z), z, *self.middle)
            spread(_along_layers, strips, len(z), z, z, *self.backward)


@lru_cache(maxsize=16)
def _arguments(laplacian: Laplacian, dtype: np.dtype) -> tuple[tuple[Any, ...], ...]:
    grid, last = laplacian.grid, laplacian.grid.dimensions - 1
    layer = np.zeros(grid.padded[2:], dtype)
    layer[grid.interior[2:]] = 1
    outer = [(*plan, layer.ravel(), grid.strides[0], grid.margins[0]) for plan in plans(grid, 0, dtype)]
    forward, backward = plans(grid, last - 1, dtype)
    # Layers, rows and columns. A layer of a 2D image has one row.
    rows = (1, 0) if last == 1 else (grid.padded[2], grid.margins[1])
    sizes = np.array([(grid.padded[1], grid.margins[0]), rows, (grid.padded[-1], grid.margins[-1])])
    ends = (
        []
        if grid.periodic
        else [(2 - grid.nodal) * (grid.plates == last), 0.5 if grid.nodal and grid.plates != last else 1]
    )
    return *outer, (*forward, *backward, sizes, _row_factors(laplacian, dtype), np.array(ends, dtype))


def _row_factors(laplacian: Laplacian, dtype: np.dtype) -> np.ndarray:
    """What `solve_rows` needs for each row of an image. Those of ghosts give 0."""
    grid, (link, leak) = laplacian.grid, laplacian.chains()
    scale = 1 / reduce(np.multiply.outer, [squared_norms(grid, axis) for axis in range(grid.dimensions - 1)])
    factors = np.zeros((4, *grid.padded[1:-1]), dtype)
    own = factors[grid.interior[:-1]]
    if grid.periodic:
        gain = link + leak / 2 + np.sqrt(leak * (link + leak / 4))
        # The wrap-round factor must belong to the decay as it is stored, or long waves would not close.
        own[0] = np.minimum((link / gain).astype(dtype), 1 - np.finfo(dtype).epsneg)
        own[1], own[2] = 1 / (1 - own[0].astype(np.float64) ** grid.cells[-1]), scale / gain
        own[0].flat[0], own[1].flat[0], own[3].flat[0] = 1, 0, -1 / grid.cells[-1]  # the uniform mode
    else:
        factors[1] = 1
        own[:3] = link, leak, scale
    return np.pad(factors.reshape(4, -1), [(0, 0), (0, WIDTH)], "edge")


@kernel
def _along_layers(
    first: int,
    last: int,
    source: Any,
    target: Any,
    table: Any,
    numbers: Any,
    keep: Any,
    size: int,
    margin: int,
) -> None:
    """Transform the strips `first` to `last` of all images' layers along axis 0. `keep` is 0 at a layer's ghosts."""
    room, layer = aligned_strips(room_needed(table), source), len(keep)
    for strip in range(first, last):
        item, at = divmod(strip, -(-layer // WIDTH))
        start, count = item * size + margin * layer + at * WIDTH, min(WIDTH, layer - at * WIDTH)
        transform(table, numbers, source, start, layer, target, start, layer, count, keep[at * WIDTH :], room)


@kernel
def _within_layers(
    first: int, last: int, z: Any, table: Any, numbers: Any, back_table: Any, back_numbers: Any,
    sizes: Any, factors: Any, ends: Any,
) -> None:  # fmt: skip
    """For the layers `first` to `last` of all images: transform along their columns, solve their rows, and go back."""
    (depth, above), (height, top), (width, left) = sizes
    layers, count, ones = depth - 2 * above, width - 2 * left, np.ones(WIDTH, z.dtype)
    room = aligned_strips(max(room_needed(table), 2 * count), z)
    while first < last:
        item, layer = divmod(first, layers)
        taken = min(
            last - first, layers - layer, max(_CACHED_CELLS // (height * width), -(-4 * WIDTH // height))
        )
        origin, row = (item * depth + above + layer) * height * width + left, (above + layer) * height
        for back in range(2):
            for start in range(
                origin + top * width, origin + taken * height * width if top else 0, height * width
            ):
                for at in range(0, count, WIDTH):
                    plan, own = (back_table, back_numbers) if back else (table, numbers)
                    column, columns = start + at, min(WIDTH, count - at)
                    transform(plan, own, z, column, width, z, column, width, columns, ones, room)
            for at in range(top, 0 if back else taken * height - top, WIDTH):
                rows = min(WIDTH, taken * height - top - at)
                solve_rows(z, origin + at * width, width, rows, count, factors, row + at, ends, room)
        first += taken
