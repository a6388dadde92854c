"""Plans for the transforms into the waves of a second difference: Hartley's, and cosines and sines of types I and II.

Each is a Fourier transform of n points for an axis of n cells, between two steps that mix pairs of rows. Pair k is
read from any two rows into the points k and n - k. Afterwards the sums of cosines and of sines at frequency k give
any two rows, the second of them perhaps as a running sum. `transform.py` carries a plan out.
"""

from functools import lru_cache
from typing import Any

import numpy as np

from kappafold.micro.solver.grid import Grid
from kappafold.micro.solver.lengths import cheapest_length, radices

Plan = tuple[np.ndarray, np.ndarray]
"""A flat table of indices and one of numbers. Below are the places of their columns, and then their widths."""

SIZES, RADICES, PLACE, INPUTS, OUTPUTS, INDICES = 0, 1, 2, 3, 5, 7
TWIDDLE, CHIRP, FILTER, BEFORE, AFTER, NUMBERS = 0, 2, 4, 6, 12, 17


def wavenumbers(grid: Grid, axis: int) -> np.ndarray:
    """The angle by which each mode along `axis` advances from one unknown to the next."""
    cells, modes = grid.cells[axis], np.arange(grid.unknowns[axis])
    if axis == grid.plates:
        modes = modes + 1 if grid.nodal else cells - modes
    return (1 + grid.periodic) * np.pi / cells * modes


def squared_norms(grid: Grid, axis: int) -> np.ndarray:
    """Of each mode along `axis`, where a node on a side counts half."""
    whole = grid.periodic | (np.abs(np.sin(wavenumbers(grid, axis))) < 1e-12)
    return np.where(whole, 1, 0.5) * grid.cells[axis]


def plans(grid: Grid, axis: int, dtype: Any) -> tuple[Plan, Plan]:
    """The plan that gives a field's products with the modes along `axis`, and the one that sums the modes."""
    return axis_plans(grid.cells[axis], grid.periodic, grid.nodal, axis == grid.plates, np.dtype(dtype))


@lru_cache(maxsize=64)
def axis_plans(n: int, periodic: bool, nodal: bool, sines: bool, dtype: np.dtype) -> tuple[Plan, Plan]:
    """`plans` for an axis of n cells."""
    k = np.arange(n // 2 + 1)
    opposite, paired, one = -k % n, k != -k % n, np.ones(len(k))
    if periodic:
        plan = make_plan(n, dtype, [k, opposite], [1, 0, 0, 1, 0, 0], [k, opposite], [1, 1, 1, -1, 0])
        return plan, plan
    if nodal:
        sin, cos, inner = np.sin(np.pi * k / n), np.cos(np.pi * k / n), np.where(k, 1, 0)
        if sines:
            before = np.array([sin + 0.5, sin - 0.5, sin - 0.5, sin + 0.5, 0 * k, 0 * k]) * inner
            outputs = np.where([2 * k < n, 2 * k + 1 < n], [2 * k - 1, 2 * k], -1)
            inputs = np.clip([k - 1, n - k - 1], 0, max(n - 2, 0))
            plan = make_plan(n, dtype, inputs, before, outputs, [0, 1, 1 - (k == 0) / 2, 0, 1])
        else:
            half = 1 - inner / 2
            before = np.array([half - sin, half + sin, half + sin, half - sin, cos, -cos])
            plan = make_plan(
                n, dtype, [k, n - k], before, [2 * k, np.where(2 * k < n, 2 * k + 1, -1)], [1, 0, 0, 1, 1]
            )
        return plan, plan
    # Makhoul's order of the cells. Sines are cosines with every other cell's sign turned.
    cells = np.r_[0:n:2, n - 1 - n % 2 : 0 : -2][[k, opposite]]
    first, second = (-1.0) ** cells if sines else (one, one)
    sin, cos, modes = (
        np.sin(np.pi * k / (2 * n)),
        np.cos(np.pi * k / (2 * n)),
        [k, np.where(paired, opposite, -1)],
    )
    mixed = np.where(paired, [cos - sin, sin + cos, cos + sin, sin - cos], [2 * cos, 0 * k, 0 * k, 0 * k]) / 2
    return (
        make_plan(n, dtype, cells, [first, 0, 0, second, 0, 0], modes, [cos, -sin, sin, cos, 0]),
        make_plan(n, dtype, [k, opposite], [*mixed, 0, 0], cells, [first, first, second, -second, 0]),
    )


def make_plan(n: int, dtype: np.dtype, inputs: Any, before: Any, outputs: Any, after: Any) -> Plan:
    """`before` mixes two rows into point k, point n - k and the start of the running sum.

    `after` mixes the cosine and sine sums into the first row and the second, and says whether that one runs on.
    """
    _, length = cheapest_length(n)
    stages, place = radices(length), np.zeros(1, int)
    for radix in reversed(stages):  # decimation in frequency leaves the digits of a frequency reversed
        place = (place[:, None] + len(place) * np.arange(radix)).ravel()
    table, numbers = np.zeros((max(length, 3), INDICES), np.int64), np.zeros((length, NUMBERS))
    table[:3, SIZES], table[: len(stages), RADICES], table[:length, PLACE] = (
        (n, length, len(stages)),
        stages,
        place,
    )
    table[: n // 2 + 1, INPUTS:] = np.transpose([*inputs, *outputs])
    for column, values in enumerate([*before, *after], BEFORE):
        # The transform gives twice the sums.
        numbers[: n // 2 + 1, column] = np.multiply(values, 0.5 if AFTER <= column < AFTER + 4 else 1)
    chirp, steps = np.exp(-1j * np.pi * (np.arange(length) ** 2 % (2 * n)) / n), np.arange(length)
    apart = np.minimum(steps, length - steps)
    roots = [
        np.exp(-2j * np.pi * steps / length),
        chirp,
        np.fft.fft(chirp[apart].conj() * (apart < n)) / length,
    ]
    numbers[:, :BEFORE] = np.stack(roots, axis=1).view(float)
    return table.ravel(), numbers.astype(dtype).ravel()
