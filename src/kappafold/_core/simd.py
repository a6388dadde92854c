"""A numba type for `WIDTH` floats that are worked on at once, in loops that LLVM would not vectorise by itself.

Strips add, subtract, multiply and divide with each other and with plain numbers. They are loaded from and stored to
flat arrays, unchecked.
"""

from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import extending, types
from numba.core import cgutils

from kappafold._core.compiled import inlined
from kappafold._core.intrinsics import FUSE, call, define_arithmetic, indices, intrinsic, repeated

WIDTH = 32 if binding.get_host_cpu_features().get("avx512f") else 16
"""Two of the processor's vectors of float32."""

BLOCK = WIDTH // 2
"""The side of the squares that `transpose` turns."""


class _Strip(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"strip({dtype})")


@extending.register_model(_Strip)
class _StripModel(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Strip) -> None:
        super().__init__(manager, kind, ir.VectorType(manager.lookup(kind.dtype).get_value_type(), WIDTH))


def _result_type(left: Any, right: Any) -> Any:
    strips = {kind for kind in (left, right) if not isinstance(kind, types.Number)}
    return strips.pop() if len(strips) == 1 and isinstance(next(iter(strips)), _Strip) else None


def _arithmetic(instruction: str, context: Any, builder: Any, signature: Any, values: Any) -> Any:
    dtype = signature.return_type.dtype
    operands = (
        value
        if isinstance(kind, _Strip)
        else repeated(builder, context.cast(builder, value, kind, dtype), WIDTH)
        for value, kind in zip(values, signature.args, strict=True)
    )
    return getattr(builder, instruction)(*operands, flags=FUSE)


define_arithmetic(_Strip, _result_type, _arithmetic)


def _pointer(context: Any, builder: Any, kind: Any, array: Any, at: Any, width: int = WIDTH) -> Any:
    first = builder.gep(context.make_array(kind)(context, builder, array).data, [at])
    return builder.bitcast(first, ir.VectorType(context.get_value_type(kind.dtype), width).as_pointer())


def _masked(
    builder: Any, name: str, dtype: Any, result: Any, count: Any, before: list[Any], after: list[Any]
) -> Any:
    """Call LLVM's masked load or store on the first `count` lanes."""
    mask = builder.icmp_signed(
        "<", indices(range(WIDTH)), repeated(builder, builder.trunc(count, cgutils.int32_t), WIDTH)
    )
    arguments = [*before, cgutils.int32_t(4), mask, *after]
    return call(builder, f"llvm.masked.{name}.v{WIDTH}f{dtype.bitwidth}.p0", result, arguments)


@intrinsic
def zeros(typing: Any, like: Any) -> Any:
    """Zeros of an array's type."""
    return _Strip(like.dtype)(like), lambda context, _, signature, __: context.get_constant_null(
        signature.return_type
    )


@intrinsic
def load(typing: Any, array: Any, at: Any) -> Any:
    """`array[at : at + WIDTH]`."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_pointer(context, builder, array, *values), align=4)

    return _Strip(array.dtype)(array, types.intp), lower


@intrinsic
def store(typing: Any, array: Any, at: Any, strip: Any) -> Any:
    """`array[at : at + WIDTH] = strip`."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[2], _pointer(context, builder, array, *values[:2]), align=4)

    return types.void(array, types.intp, _Strip(array.dtype)), lower


@intrinsic
def _load_masked(typing: Any, array: Any, at: Any, count: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind, place = (
            context.get_value_type(signature.return_type),
            _pointer(context, builder, array, *values[:2]),
        )
        return _masked(builder, "load", array.dtype, kind, values[2], [place], [kind(None)])

    return _Strip(array.dtype)(array, types.intp, types.intp), lower


@intrinsic
def _store_masked(typing: Any, array: Any, at: Any, count: Any, strip: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        place = _pointer(context, builder, array, *values[:2])
        _masked(builder, "store", array.dtype, ir.VoidType(), values[2], [values[3], place], [])

    return types.void(array, types.intp, types.intp, _Strip(array.dtype)), lower


@inlined
def load_first(array: np.ndarray, at: int, count: int) -> Any:
    """`array[at : at + count]`, and zeros after it. Some processors are slow with a mask, even a full one."""
    return load(array, at) if count == WIDTH else _load_masked(array, at, count)


@inlined
def store_first(array: np.ndarray, at: int, count: int, strip: Any) -> None:
    """`array[at : at + count] = strip[:count]`."""
    if count == WIDTH:
        store(array, at, strip)
    else:
        _store_masked(array, at, count, strip)


@intrinsic
def prefetch(typing: Any, array: Any, at: Any) -> Any:
    """Start to bring `array[at]` into the second cache. `at` may lie outside the array."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        place = builder.bitcast(_pointer(context, builder, array, *values), cgutils.voidptr_t)
        call(builder, "llvm.prefetch.p0", ir.VoidType(), [place, *map(cgutils.int32_t, (0, 2, 1))])

    return types.void(array, types.intp), lower


@intrinsic
def times_i(typing: Any, strip: Any) -> Any:
    """i times a strip whose first half is the real parts and whose second is the imaginary parts."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        halves = [
            builder.shuffle_vector(*values, *values, indices(range(at, at + BLOCK))) for at in (0, BLOCK)
        ]
        return builder.shuffle_vector(builder.fneg(halves[1]), halves[0], indices(range(WIDTH)))

    return strip(strip), lower


@intrinsic
def transpose(
    typing: Any, source: Any, start: Any, stride: Any, target: Any, to: Any, target_stride: Any
) -> Any:
    """Copy a square of side `BLOCK`, whose rows lie `stride` apart, with its rows turned into columns."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def rows(kind: Any, array: Any, first: Any, step: Any) -> list[Any]:
            places = (builder.add(first, builder.mul(step, step.type(row))) for row in range(BLOCK))
            return [_pointer(context, builder, kind, array, at, BLOCK) for at in places]

        lines = [builder.load(row, align=4) for row in rows(source, *values[:3])]
        zipped = np.arange(2 * BLOCK).reshape(2, BLOCK).T.reshape(2, BLOCK)
        for _ in range(BLOCK.bit_length() - 1):
            pairs = zip(lines, lines[BLOCK // 2 :], strict=False)
            lines = [builder.shuffle_vector(*pair, indices(half)) for pair in pairs for half in zipped]
        for line, row in zip(lines, rows(target, *values[3:]), strict=True):
            builder.store(line, row, align=4)

    return types.void(source, types.intp, types.intp, target, types.intp, types.intp), lower


@inlined
def aligned_strips(count: int, like: np.ndarray) -> np.ndarray:
    """Room for `count` strips of an array's type, none of which straddles a cache line."""
    room = np.empty((count + 1) * WIDTH, like.dtype)
    return room[(64 - np.intp(room.ctypes.data) % 64) % 64 // room.itemsize :]
