"""Fast transforms of a strip of columns at once, by the plans of `waves.py`.

A library transforms one contiguous line at a time. Here a row of the strip is a pair of vectors, which the Fourier
transform takes for real and imaginary parts, so every operation fills the processor's vectors. It is several times
faster, and needs no transposes.
"""

from typing import Any

from numba import uint64

from kappafold._core.compiled import inlined, kernel
from kappafold._core.simd import WIDTH, load, load_first, prefetch, store, store_first, times_i, zeros
from kappafold.micro.solver.lengths import LARGEST_RADIX
from kappafold.micro.solver.preconditioners.waves import (
    AFTER,
    BEFORE,
    CHIRP,
    FILTER,
    INDICES,
    INPUTS,
    NUMBERS,
    OUTPUTS,
    PLACE,
    RADICES,
    SIZES,
    TWIDDLE,
)


@inlined
def _index(table: Any, row: int, column: int) -> int:
    return table[uint64(row * INDICES + column)]


@inlined
def _number(numbers: Any, row: int, column: int) -> float:
    return numbers[uint64(row * NUMBERS + column)]


@inlined
def room_needed(table: Any) -> int:
    """The strips of scratch space for a plan."""
    n, length = _index(table, 0, SIZES), _index(table, 1, SIZES)
    return LARGEST_RADIX + 1 + length * (1 if n == length else 2)


@kernel
def transform(
    table: Any, numbers: Any, source: Any, start: int, stride: int, target: Any, to: int, to_stride: int,
    count: int, keep: Any, room: Any,
) -> None:  # fmt: skip
    """Transform the `count` columns from `start` on, whose rows lie `stride` apart, and multiply them by `keep`."""
    n, length, running = _index(table, 0, SIZES), _index(table, 1, SIZES), zeros(source)
    for k in range(n // 2 + 1):
        a = load_first(source, start + _index(table, k, INPUTS) * stride, count)
        b = load_first(source, start + _index(table, k, INPUTS + 1) * stride, count)
        for later in range(
            2 * WIDTH, 3 * WIDTH, 16
        ):  # rows this far apart are too many for the processor to foresee
            prefetch(source, start + k * stride + later)
            prefetch(source, start + (n - k) * stride + later)
        store(
            room, (n - k) * WIDTH, _number(numbers, k, BEFORE + 2) * a + _number(numbers, k, BEFORE + 3) * b
        )
        store(room, k * WIDTH, _number(numbers, k, BEFORE) * a + _number(numbers, k, BEFORE + 1) * b)
        running += _number(numbers, k, BEFORE + 4) * a + _number(numbers, k, BEFORE + 5) * b
    if length == n:
        _fourier(table, numbers, room, 0, length)
    else:
        _by_convolution(table, numbers, room, n, length)
    factor = load_first(keep, 0, count)
    for k in range(n // 2 + 1):
        minus_k = n - k if k else 0
        ahead = load(room, (_index(table, k, PLACE) if length == n else k) * WIDTH)
        behind = load(room, (_index(table, minus_k, PLACE) if length == n else minus_k) * WIDTH)
        cosines, sines = ahead + behind, times_i(ahead - behind)
        running = _number(numbers, k, AFTER + 4) * running + (
            _number(numbers, k, AFTER + 2) * cosines + _number(numbers, k, AFTER + 3) * sines
        )
        if _index(table, k, OUTPUTS + 1) >= 0:
            store_first(target, to + _index(table, k, OUTPUTS + 1) * to_stride, count, factor * running)
        if _index(table, k, OUTPUTS) >= 0:
            own = _number(numbers, k, AFTER) * cosines + _number(numbers, k, AFTER + 1) * sines
            store_first(target, to + _index(table, k, OUTPUTS) * to_stride, count, factor * own)


@inlined
def _turned(strip: Any, numbers: Any, row: int, column: int) -> Any:
    """Times the complex number in that place."""
    return _number(numbers, row, column) * strip + _number(numbers, row, column + 1) * times_i(strip)


@kernel
def _fourier(table: Any, numbers: Any, room: Any, first: int, spare: int) -> None:
    """Transform the strips from `first` on in place, by decimation in frequency. Those from `spare` on are free."""
    length, blocks = _index(table, 1, SIZES), 1
    for stage in range(_index(table, 2, SIZES)):
        radix = _index(table, stage, RADICES)
        gap = length // (blocks * radix)
        step = gap * WIDTH
        for block in range(blocks):
            for offset in range(gap):
                at, turn = (first + block * gap * radix + offset) * WIDTH, offset * blocks
                a, b = load(room, at), load(room, at + step)
                if radix == 4:
                    c, d = load(room, at + 2 * step), load(room, at + 3 * step)
                    even, odd = a - c, times_i(b - d)
                    store(room, at, (a + c) + (b + d))
                    store(room, at + step, _turned(even - odd, numbers, turn, TWIDDLE))
                    store(room, at + 2 * step, _turned((a + c) - (b + d), numbers, 2 * turn, TWIDDLE))
                    store(room, at + 3 * step, _turned(even + odd, numbers, 3 * turn, TWIDDLE))
                elif radix == 2:
                    store(room, at, a + b)
                    store(room, at + step, _turned(a - b, numbers, turn, TWIDDLE))
                elif radix == 3:  # so that its loops unroll
                    _odd_butterfly(numbers, room, at, step, 3, turn, blocks * gap, spare * WIDTH)
                elif radix == 5:
                    _odd_butterfly(numbers, room, at, step, 5, turn, blocks * gap, spare * WIDTH)
                else:
                    _odd_butterfly(numbers, room, at, step, radix, turn, blocks * gap, spare * WIDTH)
        blocks *= radix


@inlined
def _odd_butterfly(
    numbers: Any, room: Any, at: int, step: int, radix: int, turn: int, root: int, spare: int
) -> None:
    """Opposite points share their cosines and sines. Row `root` holds the first root of unity of this order."""
    first = total = load(room, at)
    for j in range(1, radix // 2 + 1):
        a, b = load(room, at + j * step), load(room, at + (radix - j) * step)
        store(room, spare + 2 * j * WIDTH, a + b)
        store(room, spare + (2 * j + 1) * WIDTH, times_i(a - b))
        total += a + b
    store(room, at, total)
    # Two frequencies at once, since one alone would wait for its own sums.
    for k in range(1, radix // 2 + 1, 2):
        even, odd, power = first, zeros(room), 0
        next_even, next_odd, next_power = first, zeros(room), 0
        for j in range(1, radix // 2 + 1):
            power, next_power = (
                _wrapped(power + k * root, radix * root),
                _wrapped(next_power + (k + 1) * root, radix * root),
            )
            sums, differences = load(room, spare + 2 * j * WIDTH), load(room, spare + (2 * j + 1) * WIDTH)
            even += _number(numbers, power, TWIDDLE) * sums
            odd += _number(numbers, power, TWIDDLE + 1) * differences
            next_even += _number(numbers, next_power, TWIDDLE) * sums
            next_odd += _number(numbers, next_power, TWIDDLE + 1) * differences
        _store_opposite(numbers, room, at, step, radix, turn, k, even, odd)
        if k < radix // 2:
            _store_opposite(numbers, room, at, step, radix, turn, k + 1, next_even, next_odd)


@inlined
def _wrapped(row: int, rows: int) -> int:
    return row - rows if row >= rows else row


@inlined
def _store_opposite(
    numbers: Any, room: Any, at: int, step: int, radix: int, turn: int, k: int, even: Any, odd: Any
) -> None:
    store(room, at + k * step, _turned(even + odd, numbers, k * turn, TWIDDLE))
    store(room, at + (radix - k) * step, _turned(even - odd, numbers, (radix - k) * turn, TWIDDLE))


@kernel
def _by_convolution(table: Any, numbers: Any, room: Any, n: int, length: int) -> None:
    """The transform of n strips in their natural order, as a convolution with a chirp at a quick `length`."""
    for j in range(length):
        store(room, j * WIDTH, _turned(load(room, j * WIDTH), numbers, j, CHIRP) if j < n else zeros(room))
    _fourier(table, numbers, room, 0, 2 * length)
    for k in range(length):
        store(
            room,
            (length + k) * WIDTH,
            _turned(load(room, _index(table, k, PLACE) * WIDTH), numbers, k, FILTER),
        )
    _fourier(table, numbers, room, length, 2 * length)
    for k in range(n):  # a second forward transform gives the frequencies in reverse
        found = load(room, (length + _index(table, length - k if k else 0, PLACE)) * WIDTH)
        store(room, k * WIDTH, _turned(found, numbers, k, CHIRP))
