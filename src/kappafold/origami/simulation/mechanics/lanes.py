"""Numbers and 3-vectors that hold four runs at once, so that a kernel reads like scalar code and runs as SIMD.

LLVM does not vectorise a loop over runs that scatters forces through an index, because it cannot rule out
overlap. These numba types leave it no choice. An array of numbers is (n, LANES) and one of vectors is
(n, 3, LANES), both contiguous float64. Lanes never mix, so a run's result doesn't depend on its neighbours.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model

from kappafold._core.intrinsics import FUSE, call, define_arithmetic, intrinsic, repeated

LANES = 4

Item = TypeVar("Item")

_NUMBER_IR = ir.VectorType(ir.DoubleType(), LANES)


def in_packs(items: Sequence[Item]) -> list[Sequence[Item]]:
    """The items in groups of up to `LANES`."""
    return [items[start : start + LANES] for start in range(0, len(items), LANES)]


def in_lanes(arrays: Sequence[np.ndarray] | np.ndarray) -> np.ndarray:
    """The arrays side by side along a last axis, repeated to fill all `LANES`."""
    return np.ascontiguousarray(np.stack([arrays[lane % len(arrays)] for lane in range(LANES)], axis=-1))


class _Packed(types.Type):
    def __init__(self, components: int) -> None:
        self.components = components
        super().__init__(f"packed{components}")


@register_model(_Packed)
class _PackedModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Packed) -> None:
        super().__init__(manager, kind, ir.ArrayType(_NUMBER_IR, kind.components))


_NUMBER, _VECTOR = _Packed(1), _Packed(3)


def _split(builder: Any, value: Any) -> list[Any]:
    """A value's components. A plain float is the same in every lane."""
    if isinstance(value.type, ir.ArrayType):
        return cgutils.unpack_tuple(builder, value)
    return [repeated(builder, value, LANES)]


def _lowered(formula: Callable[..., list[Any]]) -> Callable[..., Any]:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return cgutils.pack_array(builder, formula(builder, *(_split(builder, value) for value in values)))

    return lower


def _result_type(left: Any, right: Any) -> Any:
    kinds = {left, right} - {types.float64}
    return None if not kinds or kinds - {_NUMBER, _VECTOR} else _VECTOR if _VECTOR in kinds else _NUMBER


def _arithmetic(instruction: str, context: Any, builder: Any, signature: Any, values: Any) -> Any:
    left, right = (_split(builder, value) for value in values)
    pairs = ((left[axis % len(left)], right[axis % len(right)]) for axis in range(max(len(left), len(right))))
    return cgutils.pack_array(builder, [getattr(builder, instruction)(*pair, flags=FUSE) for pair in pairs])


define_arithmetic(_Packed, _result_type, _arithmetic)


@intrinsic
def number(typing: Any, value: Any) -> Any:
    """A float in every lane."""
    return _NUMBER(types.float64), _lowered(lambda builder, value: value)


@intrinsic
def vector(typing: Any, x: Any, y: Any, z: Any) -> Any:
    """Three floats in every lane."""
    return _VECTOR(*[types.float64] * 3), _lowered(lambda builder, x, y, z: x + y + z)


@intrinsic
def dot(typing: Any, left: Any, right: Any) -> Any:
    def formula(builder: Any, a: list[Any], b: list[Any]) -> list[Any]:
        x, y, z = (builder.fmul(*pair, flags=FUSE) for pair in zip(a, b, strict=True))
        return [builder.fadd(builder.fadd(x, y, flags=FUSE), z, flags=FUSE)]

    return _NUMBER(_VECTOR, _VECTOR), _lowered(formula)


@intrinsic
def cross(typing: Any, left: Any, right: Any) -> Any:
    def formula(builder: Any, a: list[Any], b: list[Any]) -> list[Any]:
        def term(i: int, j: int) -> Any:
            return builder.fmul(a[i], b[j], flags=FUSE)

        return [builder.fsub(term(i, j), term(j, i), flags=FUSE) for i, j in ((1, 2), (2, 0), (0, 1))]

    return _VECTOR(_VECTOR, _VECTOR), _lowered(formula)


@intrinsic
def sqrt(typing: Any, value: Any) -> Any:
    name = f"llvm.sqrt.v{LANES}f64"
    return _NUMBER(_NUMBER), _lowered(lambda builder, value: [call(builder, name, _NUMBER_IR, value)])


@intrinsic
def if_positive(typing: Any, test: Any, value: Any) -> Any:
    """`value` in the lanes where `test` is above zero, and zero in the others."""

    def formula(builder: Any, test: list[Any], value: list[Any]) -> list[Any]:
        positive = builder.fcmp_ordered(">", test[0], _NUMBER_IR(None))
        return [builder.select(positive, part, _NUMBER_IR(None)) for part in value]

    return value(_NUMBER, value), _lowered(formula)


@intrinsic
def any_positive(typing: Any, test: Any) -> Any:
    """Whether `test` is above zero in some lane."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        positive = builder.fcmp_ordered(">", _split(builder, values[0])[0], _NUMBER_IR(None))
        return cgutils.is_true(builder, builder.bitcast(positive, ir.IntType(LANES)))

    return types.boolean(_NUMBER), lower


def _row_type(array: Any) -> Any:
    if array.dtype != types.float64 or array.layout != "C":
        raise TypeError(f"Lanes need a contiguous float64 array, not {array}.")
    return _VECTOR if array.ndim == 3 else _NUMBER


def _addresses(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    array, components = signature.args[0], _row_type(signature.args[0]).components
    start = builder.bitcast(
        context.make_array(array)(context, builder, values[0]).data, _NUMBER_IR.as_pointer()
    )
    row = builder.gep(start, [builder.mul(values[1], values[1].type(components))])
    return [builder.gep(row, [cgutils.int32_t(axis)]) for axis in range(components)]


@intrinsic
def load(typing: Any, array: Any, row: Any) -> Any:
    """`array[row]`, unchecked."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        places = _addresses(context, builder, signature, values)
        return cgutils.pack_array(builder, [builder.load(place, align=8) for place in places])

    return _row_type(array)(array, types.intp), lower


@intrinsic
def store(typing: Any, array: Any, row: Any, value: Any) -> Any:
    """`array[row] = value`, unchecked."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        places = _addresses(context, builder, signature, values)
        for place, part in zip(places, _split(builder, values[2]), strict=True):
            builder.store(part, place, align=8)
        return context.get_dummy_value()

    return types.void(array, types.intp, _row_type(array)), lower
