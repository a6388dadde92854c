"""Fields whose components are B-splines of degree 0, 1 or 2 along each axis, and the waves that they are made of.

Coefficients of degree 1 lie on the nodes along that axis, and the others at the cells' centres. A field is periodic,
or else each component is even or odd about the two faces across each axis.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from kappafold.micro.solver.grid import Array

Degrees = tuple[tuple[int, ...], ...]
"""For each component and axis."""

Term = tuple[int, ...]
Polynomial = dict[Term, Any]
"""A component within one cell: the coefficient of each product of 1, t and t^2 - 1/12, for t from -1/2 to 1/2."""

_TERMS = (
    ((1,),),
    ((1 / 2, 1 / 2), (-1, 1)),
    ((1 / 6, 2 / 3, 1 / 6), (-1 / 2, 0, 1 / 2), (1 / 2, -1, 1 / 2)),
)
"""For each degree, the matrix from a cell's B-spline coefficients to its polynomial's."""


class Wave(NamedTuple):
    """A wave along one axis, which advances by the angle a from cell to cell.

    The difference of two neighbours turns a shifted component's wave into `slope` times the plain wave, and the
    plain wave into `-slope` times the shifted one.

    Attributes:
        slope: 2 sin(a / 2).
        mean: cos(a / 2), the factor that the mean of two neighbours gives.
        weight: 1 over the sum of its squares.
        uniform: 1 if a is 0, else 0.
    """

    slope: Any
    mean: Any
    weight: Any
    uniform: Any


CellFormula = Callable[[Sequence[Polynomial], Sequence[Any]], list[Polynomial]]
"""From a cell's polynomials and its row of a table, to the derivatives of an energy by the polynomials' terms."""

WaveFormula = Callable[[Sequence[Wave], Sequence[Any], Sequence[Any]], list[Any]]
"""From a wave along each axis, some numbers and the amplitudes, to other amplitudes.

Both kinds of formula may only add, subtract, multiply and divide.
"""


@dataclass(frozen=True)
class Space:
    """The fields on a grid of `cells`.

    Attributes:
        degrees, shifted: for each component and axis. A shifted component's waves lag by a quarter period.
        odd: None if periodic. Else for each axis, whether a component that is not shifted is odd about the faces.
        coordinates: how many amplitudes stand for each wave.
        expand: gives the components' amplitudes from those, and `contract` is its transpose. None if they are the same.
    """

    cells: tuple[int, ...]
    degrees: Degrees
    shifted: tuple[tuple[bool, ...], ...]
    odd: tuple[bool, ...] | None
    coordinates: int
    expand: WaveFormula | None = None
    contract: WaveFormula | None = None

    @property
    def periodic(self) -> bool:
        return self.odd is None

    @cached_property
    def counts(self) -> tuple[int, ...]:
        """The waves along each axis."""
        return tuple(count + (not self.periodic) for count in self.cells)

    def is_odd(self, component: int, axis: int) -> bool:
        """Whether it is made of sines."""
        return self.shifted[component][axis] != bool(self.odd and self.odd[axis])

    def angles(self, axis: int) -> np.ndarray:
        """By which each wave advances. Negative ones make `Wave`'s rule of signs hold for odd fields too."""
        count, steps = self.cells[axis], np.arange(self.counts[axis])
        if self.odd is None:
            return 2 * np.pi / count * (steps - count * (2 * steps > count))
        return (-1) ** self.odd[axis] * np.pi / count * steps

    def waves(self, axis: int) -> np.ndarray:
        """(4, waves): the parts of `Wave`."""
        angles, weights = self.angles(axis), np.full(self.counts[axis], 1 / self.cells[axis])
        weights[1:-1] *= 1 + (not self.periodic)
        return np.array([2 * np.sin(angles / 2), np.cos(angles / 2), weights, angles == 0])

    def basis(self, component: int, axis: int) -> np.ndarray:
        """(coefficients, waves): the waves at all coefficients that the cells read, those beyond the faces included."""
        degree, odd = self.degrees[component][axis], self.is_odd(component, axis)
        places = np.arange(self.cells[axis] + degree) + (1 - degree) / 2
        phases = np.outer(places, self.angles(axis))
        if self.periodic:
            return np.sin(phases) + (-1) ** odd * np.cos(phases)
        phases *= np.sign(phases[-1])
        return np.round(np.sin(phases) if odd else np.cos(phases), 15)


class Spectra(Protocol):
    """The fields of a `Space` on one device, as amplitudes of `shape` (batch, size), and the cells' codes.

    A table has a row for each code. `prepare` brings it into the form that the other methods take.
    """

    backend: Any
    shape: tuple[int, int]

    def prepare(self, table: np.ndarray) -> Any: ...

    def assemble(self, formula: CellFormula, table: Any, field: Array | None, out: Array) -> None:
        """Write the derivative of the cells' summed energy by each amplitude. Without a `field`, there are no terms."""

    def cell_values(self, formula: CellFormula, table: Any, field: Array, count: int) -> np.ndarray:
        """(batch, count, *cells) on the host: the constant terms of the `count` polynomials that `formula` gives."""

    def map_waves(self, formula: WaveFormula, numbers: np.ndarray, field: Array, out: Array) -> None:
        """Write `formula` of each wave's amplitudes."""


def mean_square(term: Term) -> float:
    """Of a term over the cell. Different terms are orthogonal."""
    return math.prod([(1, 1 / 12, 1 / 180)[degree] for degree in term])


def to_terms(values: Mapping[Term, Any], axis: int, degree: int) -> Polynomial:
    """From the coefficients that a cell reads along `axis`, by their offsets, to the terms along it."""
    return _mix(values, axis, list(zip(*_TERMS[degree], strict=True)))


def from_terms(values: Mapping[Term, Any], axis: int, degree: int) -> Polynomial:
    """The transpose of `to_terms`."""
    return _mix(values, axis, _TERMS[degree])


def add_to(sums: dict[Any, Any], key: Any, value: Any) -> None:
    sums[key] = sums[key] + value if key in sums else value


def _mix(values: Mapping[Term, Any], axis: int, rows: Sequence[Sequence[float]]) -> Polynomial:
    mixed: Polynomial = {}
    for key, value in values.items():
        for index, factor in enumerate(rows[key[axis]]):
            if factor:
                add_to(mixed, (*key[:axis], index, *key[axis + 1 :]), factor * value)
    return mixed
