"""Tridiagonal solves along the rows of a field, for a strip of rows at once.

They cost a fraction of the transforms that they replace, and take any length.
"""

from typing import Any

from kappafold._core.compiled import inlined, kernel
from kappafold._core.simd import BLOCK, WIDTH, load, store, transpose, zeros

_TINY = 1e-30
"""Keeps a decaying recursion off the subnormal numbers, on which processors are slow."""


@kernel
def solve_rows(
    field: Any, start: int, stride: int, rows: int, count: int, factors: Any, row: int, ends: Any, room: Any
) -> None:
    """Solve up to `WIDTH` `rows` of `count` values in place. Their `factors` (4, all rows) begin at `row`.

    `ends` is empty for rings, and else holds the link to a plate and the share of the leak at an end of a chain.
    """
    if rows < WIDTH:
        room[: count * WIDTH] = 0
    copy_turned(field, start, stride, room, 0, WIDTH, rows, count)
    if len(ends):
        _chains(
            room, count, load(factors[0], row), load(factors[1], row), load(factors[2], row), ends[0], ends[1]
        )
    else:
        _rings(
            room,
            count,
            load(factors[0], row),
            load(factors[1], row),
            load(factors[2], row),
            load(factors[3], row),
        )
    copy_turned(room, 0, WIDTH, field, start, stride, count, rows)


@kernel
def copy_turned(
    source: Any, start: int, stride: int, target: Any, to: int, target_stride: int, rows: int, columns: int
) -> None:
    """Copy a block of `rows` x `columns` between flat arrays, with its rows turned into columns."""
    if min(rows, columns) < BLOCK:
        for row in range(rows):
            for column in range(columns):
                target[to + column * target_stride + row] = source[start + row * stride + column]
        return
    for top in range(0, rows, BLOCK):
        for left in range(0, columns, BLOCK):
            row, column = (
                min(top, rows - BLOCK),
                min(left, columns - BLOCK),
            )  # the last squares overlap the others
            transpose(
                source,
                start + row * stride + column,
                stride,
                target,
                to + column * target_stride + row,
                target_stride,
            )


@inlined
def _rings(room: Any, count: int, decay: Any, closure: Any, scale: Any, centring: Any) -> None:
    """Solve (1 - decay S)(1 - decay S^-1) u = scale r, with S the shift.

    Each factor is a recursion that goes round twice: once to learn what wraps round, and once to write. The uniform
    mode does not decay, and is closed by `centring` it instead.
    """
    mean = zeros(room)
    for step in range(count):
        mean += load(room, step * WIDTH)
    offset = _TINY + mean * centring
    for backward in range(2):
        first, stride = ((count - 1) * WIDTH, -WIDTH) if backward else (0, WIDTH)
        carried = total = zeros(room)
        for step in range(count):
            carried = decay * carried + (load(room, first + step * stride) + offset)
            total += carried
        carried = carried * closure + total * centring
        for step in range(count):
            carried = decay * carried + (load(room, first + step * stride) + offset)
            store(room, first + step * stride, carried * scale if backward else carried)
        offset = zeros(room) + _TINY


@inlined
def _chains(room: Any, count: int, link: Any, leak: Any, scale: Any, plate: float, end_leak: float) -> None:
    """Thomas's algorithm. A pivot is the link onward plus `grounded`, all that leads to 0 behind: no term cancels."""
    grounded, carried = plate * link, zeros(room)
    for step in range(count):
        behind = grounded + (end_leak * leak if step in (0, count - 1) else leak)
        inverse = 1 / (behind + (plate * link if step == count - 1 else link))
        grounded = link * behind * inverse
        carried = (scale * load(room, step * WIDTH) + _TINY + link * carried) * inverse
        store(room, step * WIDTH, carried)
        store(room, (count + step) * WIDTH, link * inverse)
    for step in range(count - 2, -1, -1):
        carried = load(room, step * WIDTH) + load(room, (count + step) * WIDTH) * carried
        store(room, step * WIDTH, carried)
