"""Compiling plain arithmetic to a loop over vectors, by running it once on values that record what is done to them.

A formula of some hundred operations takes numba many seconds to type, and is then not vectorised. Here it takes some
hundredths of a second, so nothing is stored on disk. Kernels reach such a loop through `call`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types

from kappafold._core.intrinsics import intrinsic

_INDEX, _LANE = ir.IntType(64), ir.IntType(32)
_SIGNATURE = ir.FunctionType(ir.VoidType(), [_INDEX, _INDEX.as_pointer()])


@dataclass(frozen=True)
class Vector:
    """`factor` times a vector of the loop. Constant factors are put off until they can ride on an addition."""

    builder: Any
    value: Any
    factor: float = 1.0

    def __add__(self, other: Any) -> "Vector":
        if not isinstance(other, Vector):
            return self + Vector(self.builder, self.value.type(float(other))) if other else self
        kept, scaled = (
            (other, self) if abs(other.factor) == 1 or self.factor == -other.factor < 0 else (self, other)
        )
        ratio = scaled.factor / kept.factor
        term = Vector(self.builder, scaled.value, abs(ratio)).settled()
        operation = self.builder.fadd if ratio > 0 else self.builder.fsub
        return Vector(self.builder, operation(kept.value, term, flags=("contract",)), kept.factor)

    def __mul__(self, other: Any) -> Any:
        if not isinstance(other, Vector):
            return Vector(self.builder, self.value, self.factor * other) if other else 0
        product = self.builder.fmul(self.value, other.value, flags=("contract",))
        return Vector(self.builder, product, self.factor * other.factor)

    def __rtruediv__(self, number: float) -> "Vector":
        return Vector(self.builder, self.builder.fdiv(self.value.type(1.0), self.value), number / self.factor)

    def __neg__(self) -> "Vector":
        return -1 * self

    def __sub__(self, other: Any) -> "Vector":
        return self + -other

    def __rsub__(self, other: Any) -> "Vector":
        return -self + other

    __radd__, __rmul__ = __add__, __mul__

    def settled(self) -> Any:
        """The vector with its factor applied."""
        if self.factor == 1:
            return self.value
        return self.builder.fmul(self.value, self.value.type(float(self.factor)), flags=("contract",))


class Loop:
    """A loop that is being written. It runs `steps` times, and each step takes `lanes` values of every stream.

    Its arguments are integers, most of them addresses, which `argument` hands out in turn. Nothing is checked.
    """

    def __init__(self, dtype: np.dtype, lanes: int) -> None:
        self.lanes, self.number = lanes, ir.FloatType() if dtype == np.float32 else ir.DoubleType()
        self.vector, self.module, self.taken = ir.VectorType(self.number, lanes), ir.Module(), 0
        function = ir.Function(self.module, _SIGNATURE, "loop")
        self.steps, self.arguments = function.args
        self.before, self.body = (ir.IRBuilder(function.append_basic_block()) for _ in range(2))
        self.step = self._carried(_INDEX(0))

    def argument(self) -> Any:
        self.taken += 1
        return self.before.load(self.before.gep(self.arguments, [_INDEX(self.taken - 1)]))

    def moved(self, address: Any, stride: Any, times: int) -> Any:
        """`address` plus `times` an argument `stride`, in bytes."""
        return self.before.add(address, self.before.mul(stride, _INDEX(times)))

    def load(self, address: Any, shift: int = 0) -> Vector:
        """This step's values of a stream, moved by `shift` values."""
        return Vector(self.body, self.body.load(self._streamed(address, shift), align=4))

    def store(self, address: Any, vector: Vector, shift: int = 0) -> None:
        self.body.store(vector.settled(), self._streamed(address, shift), align=4)

    def fixed(self, address: Any, index: int) -> Vector:
        """Vector number `index` there, at every step."""
        place = self.before.gep(self.before.inttoptr(address, self.vector.as_pointer()), [_INDEX(index)])
        return Vector(self.body, self.before.load(place, align=4))

    def repeated(self, address: Any, index: int, stride: int = 0) -> Vector:
        """Value number `index + stride * step` there, in every lane."""
        at = self.body.add(self.body.mul(self.step, _INDEX(stride)), _INDEX(index))
        value = self.body.load(self._place(address, self.number, at))
        first = self.body.insert_element(self.vector(None), value, _LANE(0))
        return Vector(self.body, self._shuffled(first, first, [0] * self.lanes))

    def delayed(self, vector: Vector) -> Vector:
        """Each lane's predecessor in the stream of `vector`, which is 0 for the very first."""
        earlier = self._carried(self.vector(None))
        earlier.add_incoming(vector.value, self.body.block)
        lanes = range(self.lanes - 1, 2 * self.lanes - 1)
        return Vector(self.body, self._shuffled(earlier, vector.value, lanes), vector.factor)

    def few_rows(self, table: Any, columns: int, codes: Any, code_bits: int) -> list[Vector]:
        """table[codes] for a stream of codes below `lanes`, from a table that has a vector for each column."""
        body, kind = self.body, ir.VectorType(ir.IntType(code_bits), self.lanes)
        own = body.load(self._place(codes, kind, self.step), align=1)
        own = body.zext(
            own, ir.VectorType(ir.IntType(32 if self.number == ir.FloatType() else 64), self.lanes)
        )
        indices, found = [body.extract_element(own, _LANE(lane)) for lane in range(self.lanes)], []
        for column in range(columns):
            values, picked = self.fixed(table, column).value, self.vector(None)
            for lane, index in enumerate(indices):  # LLVM makes one permutation of this
                picked = body.insert_element(picked, body.extract_element(values, index), _LANE(lane))
            found.append(Vector(body, picked))
        return found

    def many_rows(self, table: Any, columns: int, codes: Any, code_bits: int) -> list[Vector]:
        """table[codes] from rows of whole vectors. To load rows and transpose them is far quicker than to gather."""
        body, lanes, found = self.body, self.lanes, []
        squares, first = -(-columns // lanes), body.mul(self.step, _INDEX(lanes))
        places = (
            self._place(codes, ir.IntType(code_bits), body.add(first, _INDEX(at))) for at in range(lanes)
        )
        rows = [body.mul(body.zext(body.load(place), _INDEX), _INDEX(squares)) for place in places]
        for square in range(squares):
            places = (self._place(table, self.vector, body.add(row, _INDEX(square))) for row in rows)
            lines = [body.load(place, align=4) for place in places]
            for _ in range(lanes.bit_length() - 1):
                pairs, halves = (
                    zip(lines, lines[lanes // 2 :], strict=False),
                    np.arange(2 * lanes).reshape(2, -1).T,
                )
                lines = [self._shuffled(*pair, half) for pair in pairs for half in halves.reshape(2, -1)]
            found += [Vector(body, line) for line in lines]
        return found[:columns]

    def finish(self) -> str:
        following, end = self.body.add(self.step, _INDEX(1)), self.body.append_basic_block()
        self.step.add_incoming(following, self.body.block)
        self.before.branch(self.body.block)
        self.body.cbranch(self.body.icmp_signed("<", following, self.steps), self.body.block, end)
        ir.IRBuilder(end).ret_void()
        return str(self.module)

    def _carried(self, first: Any) -> Any:
        self.body.position_at_start(self.body.block)
        value = self.body.phi(first.type)
        value.add_incoming(first, self.before.block)
        self.body.position_at_end(self.body.block)
        return value

    def _place(self, address: Any, kind: Any, index: Any) -> Any:
        return self.body.gep(self.body.inttoptr(address, kind.as_pointer()), [index])

    def _streamed(self, address: Any, shift: int) -> Any:
        at = self.body.add(self.body.mul(self.step, _INDEX(self.lanes)), _INDEX(shift))
        return self.body.bitcast(self._place(address, self.number, at), self.vector.as_pointer())

    def _shuffled(self, first: Any, second: Any, lanes: Any) -> Any:
        return self.body.shuffle_vector(
            first, second, ir.VectorType(_LANE, self.lanes)([int(at) for at in lanes])
        )


_engines: list[Any] = []
"""They own the machine code."""


def compile_loop(write: Callable[[Loop], None], dtype: np.dtype, lanes: int) -> int:
    """The address of the loop whose body `write` makes. It lasts as long as the process."""
    loop = Loop(dtype, lanes)
    write(loop)
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    machine = binding.Target.from_triple(binding.get_process_triple()).create_target_machine(
        binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten(), jit=True
    )
    engine = binding.create_mcjit_compiler(binding.parse_assembly(loop.finish()), machine)
    _engines.append(engine)
    return engine.get_function_address("loop")


@intrinsic
def call(typing: Any, address: Any, steps: Any, arguments: Any) -> Any:
    """Run the loop at `address` for one step or more, with an array of int64 `arguments`."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(arguments)(context, builder, values[2]).data
        builder.call(builder.inttoptr(values[0], _SIGNATURE.as_pointer()), [values[1], data])

    return types.void(types.int64, types.int64, arguments), lower
