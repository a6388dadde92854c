"""Finite elements: the displacement is continuous, and bilinear or trilinear in each cell.

Their energy bounds the true one from above. In a cell the strain is a sum of orthogonal terms, so the energy needs one
product with the stiffness for each term, and no matrix of the element. Cells are cubes of side 1 here.
"""

import math
from collections.abc import Sequence
from itertools import product
from typing import Any

from kappafold.micro.elasticity.voigt import DIMENSIONS, PAIRS, as_terms, dot, row_of, times
from kappafold.micro.solver.splines.space import Polynomial, Space, Term, Wave, add_to, mean_square

HOURGLASS = 0.01
"""The share of the energy of a cell's varying strain that the softened element keeps.

Full elements are too stiff in bending, which is how thin struts carry load. With none of it, they would have modes of
no energy.
"""


def space(cells: tuple[int, ...], odd: tuple[bool, ...] | None) -> Space:
    axes = range(len(cells))
    shifted = tuple(tuple(axis == component for axis in axes) for component in axes)
    return Space(cells, ((1,) * len(cells),) * len(cells), shifted, odd, len(cells))


def forces(
    displacement: Sequence[Polynomial], stiffness: Sequence[Any], share: float = 1
) -> list[Polynomial]:
    """Half the derivative of the cell's mean of strain . stiffness strain."""
    d = len(displacement)
    moduli = as_terms(stiffness, d)
    found: list[Polynomial] = [{} for _ in range(d)]
    for term in product((0, 1), repeat=d):
        stress = times(moduli, _strain(displacement, term))
        for row, component, source in _sources(term):
            add_to(found[component], source, (share if any(term) else 1) * mean_square(term) * stress[row])
    return found


def softened_forces(displacement: Sequence[Polynomial], stiffness: Sequence[Any]) -> list[Polynomial]:
    return forces(displacement, stiffness, HOURGLASS)


def load_terms(_: Sequence[Polynomial], stress: Sequence[Any]) -> list[Polynomial]:
    """Those of a stress that is uniform in the cell."""
    d = DIMENSIONS[len(stress)]
    found: list[Polynomial] = [{} for _ in range(d)]
    for row, component, source in _sources((0,) * d):
        found[component][source] = stress[row]
    return found


def state(displacement: Sequence[Polynomial], row: Sequence[Any]) -> list[Polynomial]:
    """The cell's mean strain and stress, and their product.

    `row` holds the stiffness, the load's strain, and the part of that strain which is not thermal.
    """
    d = len(displacement)
    own, size = _strain(displacement, (0,) * d), len(PAIRS[d])
    strain, elastic = ([own[at] + row[first + at] for at in range(size)] for first in (-2 * size, -size))
    stress = times(as_terms(row[: -2 * size], d), dict(enumerate(elastic)))
    return [
        {(0,) * d: value} for value in (*strain, *[stress[at] for at in range(size)], dot(elastic, stress))
    ]


def symbol(waves: Sequence[Wave], numbers: Sequence[Any]) -> list[list[Any]]:
    """Of a uniform orthotropic stiffness, whose constants are followed by the share of `forces`."""
    d, share = len(waves), numbers[-1]
    moduli = as_terms(numbers[:-1], d)

    def across(*axes: int) -> Any:
        """The mean square over a cell of the wave along the other axes."""
        others = [wave for axis, wave in enumerate(waves) if axis not in axes]
        constant = math.prod([wave.mean * wave.mean for wave in others])
        whole = math.prod([wave.mean * wave.mean + wave.slope * wave.slope * (1 / 12) for wave in others])
        return constant + share * (whole - constant) if others else 1

    def own(a: int, b: int) -> Any:
        return moduli[row_of(a, b, d), row_of(a, b, d)]

    squares = [wave.slope * wave.slope * across(axis) for axis, wave in enumerate(waves)]
    sines = [wave.slope * wave.mean for wave in waves]
    return [
        [(moduli[a, b] + own(a, b)) * sines[a] * sines[b] * across(a, b) for b in range(a)]
        + [sum([own(a, b) * squares[b] for b in range(d)])]
        for a in range(d)
    ]


def _strain(displacement: Sequence[Polynomial], term: Term) -> dict[int, Any]:
    strain: dict[int, Any] = {}
    for row, component, source in _sources(term):
        add_to(strain, row, displacement[component][source])
    return strain


def _sources(term: Term) -> list[tuple[int, int, Term]]:
    """(row, component, its term) for each derivative of the displacement that adds to this term of the strain."""
    return [
        (row, component, (*term[:axis], 1, *term[axis + 1 :]))
        for row, (a, b) in enumerate(PAIRS[len(term)])
        for component, axis in [(a, b), (b, a)][: 1 + (a != b)]
        if not term[axis]
    ]
