"""The inverse of a uniform medium's operator, which is a small symmetric matrix for each wave."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from kappafold.micro.solver.grid import Array
from kappafold.micro.solver.splines.space import Spectra, Wave, WaveFormula

Symbol = Callable[[Sequence[Wave], Sequence[Any]], list[list[Any]]]
"""From a wave along each axis and some numbers, to the lower triangle of its matrix."""


@dataclass
class Green:
    """See `protocols.Preconditioner`. It leaves out the uniform wave, which is the load's or has no energy.

    `numbers` are the symbol's, and then a factor on the whole inverse.
    """

    spectra: Spectra
    symbol: Symbol
    numbers: np.ndarray
    min_eigenvalue: np.ndarray
    proven: bool

    def __call__(self, r: Array, z: Array) -> None:
        self.spectra.map_waves(_inverse(self.symbol), self.numbers, r, z)


@cache
def _inverse(symbol: Symbol) -> WaveFormula:
    def solve(waves: Sequence[Wave], numbers: Sequence[Any], amplitudes: Sequence[Any]) -> list[Any]:
        """By Gaussian elimination."""
        matrix, uniform = symbol(waves, numbers[:-1]), math.prod([wave.uniform for wave in waves])
        scale = math.prod([wave.weight for wave in waves]) * (1 - uniform) * numbers[-1]
        values, size = [scale * each for each in amplitudes], len(amplitudes)
        for pivot in range(size):
            inverse = 1 / (matrix[pivot][pivot] + uniform)
            for row in range(size - 1, pivot, -1):
                factor = matrix[row][pivot] * inverse
                values[row] = values[row] - factor * values[pivot]
                for column in range(pivot + 1, row + 1):
                    matrix[row][column] = matrix[row][column] - factor * matrix[column][pivot]
                matrix[row][pivot] = factor
            values[pivot] = values[pivot] * inverse
        for pivot in range(size - 2, -1, -1):
            for row in range(pivot + 1, size):
                values[pivot] = values[pivot] - matrix[row][pivot] * values[row]
        return values

    return solve
