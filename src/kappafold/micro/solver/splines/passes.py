"""The passes over memory that take amplitudes to the cells and back. `layout.py` says where everything lies.

The rows are transformed first and the layers next. The columns are left to `sweep`, which has each layer in the cache.
"""

from typing import Any

import numpy as np
from numba import uint64

from kappafold._core.compiled import inlined, kernel
from kappafold._core.simd import WIDTH, aligned_strips, load_first, store, store_first, zeros
from kappafold.micro.solver.preconditioners.chains import copy_turned
from kappafold.micro.solver.preconditioners.transform import room_needed, transform
from kappafold.micro.solver.splines.tracing import call


@inlined
def _address(array: Any, at: int) -> int:
    return np.int64(array.ctypes.data) + at * array.itemsize


@inlined
def _transform(
    plans: Any, own: int, source: Any, start: int, stride: int, target: Any, to: int, to_stride: int,
    count: int, keep: Any, room: Any,
) -> None:  # fmt: skip
    tables, numbers, gaps = plans
    transform(tables[own], numbers[own], source, start, stride, target, to, to_stride, count, keep, room)
    for end in range(2):
        if gaps[own, end] >= 0:
            store_first(target, to + gaps[own, end] * to_stride, count, zeros(target))


@inlined
def _run_waves(loop: int, waves: Any, strip: int, source: int, target: int, arguments: Any) -> None:
    rows, along, numbers = waves
    arguments[0] = _address(rows, strip % len(rows) * rows.shape[1])
    arguments[1], arguments[2] = _address(along, 0), _address(numbers, 0)
    arguments[3], arguments[4], arguments[5] = source, target, len(along) * WIDTH * along.itemsize
    call(loop, len(along), arguments)


@kernel
def map_waves(first: int, last: int, loop: int, waves: Any, source: Any, target: Any, size: int) -> None:
    """Run a `wave_loop` on these strips, each of `size`."""
    arguments = np.empty(6, np.int64)
    for strip in range(first, last):
        _run_waves(
            loop, waves, strip, _address(source, strip * size), _address(target, strip * size), arguments
        )


@kernel
def along_rows(
    first: int, last: int, back: bool, plans: Any, loop: int, waves: Any, field: Any, size: int, work: Any,
    rows: int, pitch: int,
) -> None:  # fmt: skip
    """Expand these strips of `field` by any `wave_loop`, and sum their waves into `work`. Or go `back`."""
    components, strips, count, width = len(plans[0]), len(waves[0]), len(waves[1]), np.intp(WIDTH)
    room, ones = aligned_strips(room_needed(plans[0][0]), work), np.ones(WIDTH, work.dtype)
    buffer, arguments = aligned_strips(components * count, work), np.empty(6, np.int64)
    for strip in range(first, last):
        image, top = work[strip // strips], strip % strips * WIDTH
        taken, amplitudes = min(WIDTH, rows - top), buffer if loop else field[strip * size :]
        source, target = (buffer, amplitudes) if back else (amplitudes, buffer)
        if loop and not back:
            _run_waves(loop, waves, strip, _address(field, strip * size), _address(buffer, 0), arguments)
        if back and taken < WIDTH:
            buffer[:] = 0
        for own in range(components):
            # Without a loop, one component's room serves them all, and stays in the cache.
            at, start = own * count * WIDTH, (own * rows + top) * pitch
            near = at if loop else 0
            if back:
                copy_turned(image, start, pitch, buffer, near, width, taken, count)
            read, written = (near, at) if back else (at, near)
            _transform(plans, own, source, read, width, target, written, width, width, ones, room)
            if not back:
                copy_turned(buffer, near, width, image, start, pitch, count, taken)
        if loop and back:
            _run_waves(loop, waves, strip, _address(buffer, 0), _address(field, strip * size), arguments)


@kernel
def along_layers(first: int, last: int, plans: Any, work: Any, layers: int, layer: int, used: int) -> None:
    """Transform these strips of columns along axis 0. Of each `layer` of values, the first are `used`."""
    room, ones = aligned_strips(room_needed(plans[0][0]), work), np.ones(WIDTH, work.dtype)
    for strip in range(first, last):
        block, at = divmod(strip, -(-used // WIDTH))
        image, own = work[block // len(plans[0])], block % len(plans[0])
        start, count = own * layers * layer + at * WIDTH, min(WIDTH, used - at * WIDTH)
        _transform(plans, own, image, start, layer, image, start, layer, count, ones, room)


@kernel
def sweep(
    first: int, last: int, loop: int, steps: int, codes: Any, table: Any, plans: Any, work: Any, schedule: Any
) -> None:
    """Run a `cell_loop` of so many `steps` on each layer of these slabs of all images, by a `layout.Schedule`."""
    bounds, layers, slots, moves, ghosts, inputs, (rows, width, pitch, ring_pitch, origin, plane) = schedule
    ring, arguments = (
        aligned_strips(slots.shape[1] * plane // WIDTH, work),
        np.empty(3 + slots.shape[1], np.int64),
    )
    room, signs = aligned_strips(room_needed(plans[0][0]), work), np.ones(2 * WIDTH, work.dtype)
    ring[:], signs[WIDTH:], arguments[1], arguments[2] = 0, -1, _address(table, 0), ring_pitch * ring.itemsize
    for slab in range(first, last):
        item, part = divmod(slab, len(bounds) - 1)
        image = work[item]
        for tick in range(bounds[part], bounds[part + 1]):
            for own in range(len(ghosts)):
                if own == inputs and layers[tick] >= 0:
                    arguments[0] = _address(codes, item * codes.strides[0] + layers[tick] * codes.strides[1])
                    for at in range(slots.shape[1]):
                        arguments[3 + at] = _address(ring, slots[tick, at])
                    call(loop, steps, arguments)
                start, slot, sign, plan = moves[tick, own]
                if not sign:
                    continue
                back = own >= inputs
                for at in range(ghosts.shape[1] - 1 if back else -1, -1, -1):
                    outer, inner = uint64(slot + ghosts[own, at, 0]), uint64(slot + ghosts[own, at, 1])
                    ring[inner] += ring.dtype.type(ghosts[own, at, 2]) * ring[outer]
                source, read, stride = (ring, slot, ring_pitch) if back else (image, start, pitch)
                target, to, to_stride = (image, start, pitch) if back else (ring, slot, ring_pitch)
                for x in range(0, width if plan >= 0 else 0, WIDTH):
                    count, keep = min(WIDTH, width - x), signs[WIDTH * (sign < 0) :]
                    _transform(
                        plans, plan, source, read + x, stride, target, to + x, to_stride, count, keep, room
                    )
                for y in range(rows if plan < 0 else 0):
                    for x in range(0, width, WIDTH):
                        count = min(WIDTH, width - x)
                        strip = load_first(source, read + y * stride + x, count)
                        store_first(target, to + y * to_stride + x, count, sign * strip)
                for at in range(0 if back else ghosts.shape[1]):
                    outer, inner = uint64(slot + ghosts[own, at, 0]), uint64(slot + ghosts[own, at, 1])
                    ring[outer] = ring.dtype.type(ghosts[own, at, 2]) * ring[inner]
                for at in range(slot - origin, slot - origin + plane * back, WIDTH):
                    store(ring, at, zeros(ring))
