"""An equation's formulas as compiled loops: over the cells of a layer, or over the waves of a strip of rows."""

from functools import cache
from itertools import product
from typing import Any

import numpy as np

from kappafold._core.simd import BLOCK, WIDTH
from kappafold.micro.solver.splines.space import (
    CellFormula,
    Degrees,
    Polynomial,
    Wave,
    WaveFormula,
    add_to,
    from_terms,
    to_terms,
)
from kappafold.micro.solver.splines.tracing import Loop, compile_loop


def cell_lanes(dtype: np.dtype) -> int:
    """One of the processor's vectors, since a cell's formula needs all of its registers."""
    return BLOCK * 4 // dtype.itemsize


@cache
def cell_loop(
    formula: CellFormula,
    inputs: Degrees,
    outputs: Degrees,
    dtype: np.dtype,
    columns: int,
    few: bool,
    code_bits: int,
) -> int:
    """Adds what `formula` gives for each cell of a layer to the coefficients that the cell reads.

    Its arguments are the codes, the table, the bytes from row to row, and then each layer that the cells read, of each
    input and output in turn, at the first cell. A row must end in two cells whose row of the table is 0.
    """

    def write(loop: Loop) -> None:
        codes, table, pitch = (loop.argument() for _ in range(3))

        def rows(degrees: tuple[int, ...]) -> dict[tuple[int, ...], Any]:
            layers = [loop.argument() for _ in range(degrees[0] + 1)]
            return {
                key: loop.moved(layers[key[0]], pitch, key[1] - degrees[1] // 2 if key[1:] else 0)
                for key in product(*(range(degree + 1) for degree in degrees[:-1]))
            }

        polynomials = []
        for degrees in inputs:
            shifts, own = range(degrees[-1] + 1), rows(degrees)
            terms = {(*key, x): loop.load(own[key], x - degrees[-1] // 2) for key in own for x in shifts}
            for axis in reversed(range(len(degrees))):
                terms = to_terms(terms, axis, degrees[axis])
            polynomials.append(terms)
        constants = (loop.few_rows if few else loop.many_rows)(table, columns, codes, code_bits)
        for degrees, terms in zip(outputs, formula(polynomials, constants), strict=True):
            # Along the lanes, what belongs to a later coefficient waits in a register. Overlapping stores would stall.
            sums: Polynomial = {}
            for key, value in from_terms(terms, len(degrees) - 1, degrees[-1]).items():
                for _ in range(key[-1]):
                    value = loop.delayed(value)
                add_to(sums, key[:-1], value)
            for axis, degree in enumerate(degrees[:-1]):
                sums = from_terms(sums, axis, degree)
            for key, row in rows(degrees).items():
                loop.store(row, loop.load(row, -(degrees[-1] // 2)) + sums[key], -(degrees[-1] // 2))

    return compile_loop(write, dtype, cell_lanes(dtype))


@cache
def wave_loop(formula: WaveFormula, dimensions: int, numbers: int, inputs: int, dtype: np.dtype) -> int:
    """Writes `formula` of the waves along a strip of rows.

    Its arguments are the rows' waves (leading axes, 4, WIDTH), those along them (waves, 4), the numbers, the source and
    the target (amplitudes, waves, WIDTH), and the bytes from one amplitude to the next.
    """

    def write(loop: Loop) -> None:
        rows, along, given, source, target, stride = (loop.argument() for _ in range(6))
        waves = [
            Wave(*(loop.fixed(rows, 4 * axis + at) for at in range(4))) for axis in range(dimensions - 1)
        ]
        waves.append(Wave(*(loop.repeated(along, at, 4) for at in range(4))))
        amplitudes = [loop.load(loop.moved(source, stride, at)) for at in range(inputs)]
        for at, value in enumerate(
            formula(waves, [loop.repeated(given, at) for at in range(numbers)], amplitudes)
        ):
            loop.store(loop.moved(target, stride, at), value)

    return compile_loop(write, dtype, WIDTH)
