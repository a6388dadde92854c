"""What numba types that stand for LLVM's vectors have in common."""

import operator
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

FUSE = ("contract",)
"""The flags that let a product and a sum become one instruction."""

# Untyped, because callers leave out an intrinsic's first parameter.
intrinsic: Any = extending.intrinsic

_INSTRUCTIONS = {
    **dict.fromkeys((operator.add, operator.iadd), "fadd"),
    **dict.fromkeys((operator.sub, operator.isub), "fsub"),
    **dict.fromkeys((operator.mul, operator.imul), "fmul"),
    operator.truediv: "fdiv",
}


def define_arithmetic(kind: type, result_type: Callable[[Any, Any], Any], lower: Callable[..., Any]) -> None:
    """Let values of a `kind` of type add, subtract, multiply and divide, with each other and with plain numbers.

    `result_type(left, right)` is None for types that don't combine. `lower` takes the name of LLVM's instruction,
    and then numba's usual context, builder, signature and values.
    """
    for symbol, instruction in _INSTRUCTIONS.items():
        extending.type_callable(symbol)(lambda context: result_type)
        for kinds in ((kind, kind), (kind, types.Number), (types.Number, kind)):
            extending.lower_builtin(symbol, *kinds)(partial(lower, instruction))


def indices(values: Iterable[Any]) -> Any:
    """A constant vector of whole numbers, as a shuffle takes."""
    numbers = [int(value) for value in values]
    return ir.VectorType(cgutils.int32_t, len(numbers))(numbers)


def repeated(builder: Any, value: Any, width: int) -> Any:
    """A vector with `value` in each of its `width` lanes."""
    first = builder.insert_element(ir.VectorType(value.type, width)(None), value, cgutils.int32_t(0))
    return builder.shuffle_vector(first, first, indices([0] * width))


def call(builder: Any, name: str, result: Any, arguments: list[Any]) -> Any:
    """Call one of LLVM's own functions, which returns the type `result`."""
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)
