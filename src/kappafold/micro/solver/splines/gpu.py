"""`Spectra` on torch. Its transforms are products with matrices, which reach beyond the faces too."""

from collections.abc import Callable
from functools import cache
from itertools import product
from typing import Any

import numpy as np
import torch

from kappafold.micro.solver.splines.space import (
    CellFormula,
    Degrees,
    Space,
    Wave,
    WaveFormula,
    from_terms,
    to_terms,
)


class TorchSpectra:
    """See `space.Spectra`. Amplitudes lie as (image, amplitude, *waves)."""

    def __init__(self, space: Space, numbers: np.ndarray, codes: np.ndarray, backend: Any) -> None:
        self.space, self.backend, axes = space, backend, range(len(space.cells))
        self.numbers, self.codes = self.prepare(numbers), backend.put(codes.astype(np.int32))
        self.folded = (len(codes), space.coordinates, *space.counts)
        self.shape = (len(codes), int(np.prod(self.folded[1:])))
        self.waves = [
            self.prepare(space.waves(axis)).reshape(4, -1, *[1] * (axes[-1] - axis)) for axis in axes
        ]
        self.bases = [
            [self.prepare(space.basis(own, axis)) for axis in axes] for own in range(len(space.degrees))
        ]

    def prepare(self, table: np.ndarray) -> torch.Tensor:
        return self.backend.put(table.astype(self.backend.dtype))

    def assemble(
        self, formula: CellFormula, table: Any, field: torch.Tensor | None, out: torch.Tensor
    ) -> None:
        sums = self._in_cells(formula, table, field, self.space.degrees)
        amplitudes = torch.stack(
            [_transformed(own, bases, 0) for own, bases in zip(sums, self.bases, strict=True)], 1
        )
        out.view(self.folded).copy_(self._of_waves(self.space.contract, self.numbers, amplitudes))

    def cell_values(self, formula: CellFormula, table: Any, field: torch.Tensor, count: int) -> np.ndarray:
        values = self._in_cells(formula, table, field, ((0,) * len(self.waves),) * count)
        return self.backend.get(values).swapaxes(0, 1)

    def map_waves(
        self, formula: WaveFormula, numbers: np.ndarray, field: torch.Tensor, out: torch.Tensor
    ) -> None:
        out.view(self.folded).copy_(self._of_waves(formula, self.prepare(numbers), field.view(self.folded)))

    def _of_waves(self, formula: WaveFormula | None, numbers: Any, amplitudes: Any) -> torch.Tensor:
        return (
            self.backend.fused(_over_waves(formula))(numbers, amplitudes, *self.waves)
            if formula
            else amplitudes
        )

    def _in_cells(self, formula: CellFormula, table: Any, field: Any, outputs: Degrees) -> list[torch.Tensor]:
        inputs, coefficients = self.space.degrees * (field is not None), []
        if field is not None:
            amplitudes = self._of_waves(self.space.expand, self.numbers, field.view(self.folded))
            coefficients = [
                _transformed(amplitudes[:, own], bases, 1) for own, bases in enumerate(self.bases)
            ]
        return self.backend.fused(_over_cells(formula, inputs, outputs, table.shape[1]))(
            table, self.codes, *coefficients
        )


def _transformed(values: torch.Tensor, bases: list[torch.Tensor], side: int) -> torch.Tensor:
    for basis in bases:  # each product puts its axis last, so a round leaves them in order
        values = torch.tensordot(values, basis, dims=([1], [side]))
    return values


@cache
def _over_waves(formula: WaveFormula) -> Callable[..., torch.Tensor]:
    def run(numbers: torch.Tensor, amplitudes: torch.Tensor, *waves: torch.Tensor) -> torch.Tensor:
        each = [Wave(*wave.unbind()) for wave in waves]
        return torch.stack(formula(each, numbers.unbind(), amplitudes.unbind(1)), 1)

    return run


@cache
def _over_cells(
    formula: CellFormula, inputs: Degrees, outputs: Degrees, columns: int
) -> Callable[..., list[torch.Tensor]]:
    def run(table: torch.Tensor, codes: torch.Tensor, *coefficients: torch.Tensor) -> list[torch.Tensor]:
        polynomials, sums = [], []
        for degrees, own in zip(inputs, coefficients, strict=True):
            terms = {
                key: own[
                    (
                        slice(None),
                        *[slice(at, at - degree or None) for at, degree in zip(key, degrees, strict=True)],
                    )
                ]
                for key in product(*[range(degree + 1) for degree in degrees])
            }
            for axis, degree in enumerate(degrees):
                terms = to_terms(terms, axis, degree)
            polynomials.append(terms)
        constants = [table[:, column][codes] for column in range(columns)]
        for degrees, terms in zip(outputs, formula(polynomials, constants), strict=True):
            for axis, degree in enumerate(degrees):
                terms = from_terms(terms, axis, degree)
            total: Any = 0
            for key, value in terms.items():
                margins = [
                    side for at, degree in zip(key, degrees, strict=True) for side in (degree - at, at)
                ]
                total = total + torch.nn.functional.pad(value, margins[::-1])
            sums.append(total)
        return sums

    return run
