"""Stresses that are in equilibrium at every point, whose energy bounds the stiffness from below.

A normal stress is a quadratic B-spline along its axis, and a shear stress is linear along its two. Their divergence is
then 0 throughout if that of their staggered coefficients is. For each wave, such stresses are the symmetric tensors
across its direction: three in 3D and one in 2D. Only those are unknowns, so round-off cannot build up an imbalance.
"""

import math
from collections.abc import Sequence
from typing import Any

from kappafold.micro.elasticity.voigt import DIMENSIONS, PAIRS, as_terms, dot, times
from kappafold.micro.solver.splines.space import Polynomial, Space, Wave, mean_square


def space(cells: tuple[int, ...], odd: tuple[bool, ...] | None) -> Space:
    """Its formulas take the numbers 1 / spacing."""
    d = len(cells)
    degrees = tuple(tuple(pair.count(axis) for axis in range(d)) for pair in PAIRS[d])
    shifted = tuple(tuple(degree == 1 for degree in own) for own in degrees)
    return Space(cells, degrees, shifted, odd, len(degrees) - d, _expand, _contract)


def strains(stress: Sequence[Polynomial], compliance: Sequence[Any]) -> list[Polynomial]:
    """Half the derivative of the cell's mean of stress . compliance stress."""
    moduli = as_terms(compliance, DIMENSIONS[len(stress)])
    found: list[Polynomial] = [{} for _ in stress]
    for term in {term: None for own in stress for term in own}:
        present = {row: own[term] for row, own in enumerate(stress) if term in own}
        for row, strain in times(moduli, present).items():
            found[row][term] = mean_square(term) * strain
    return found


def load_terms(_: Sequence[Polynomial], strain: Sequence[Any]) -> list[Polynomial]:
    """Those of a strain that is uniform in the cell."""
    return [{(0,) * DIMENSIONS[len(strain)]: own} for own in strain]


def symbol(waves: Sequence[Wave], numbers: Sequence[Any]) -> list[list[Any]]:
    """Of a uniform orthotropic compliance, whose constants are followed by 1 / spacing."""
    d = len(waves)
    squares = [wave.slope * wave.slope for wave in waves]
    # The constant term of a quadratic spline is also the mean square of a linear one.
    means = [1 - square * (1 / 6) for square in squares]
    moduli = as_terms(numbers[:-d], d)
    for (row, column), value in list(moduli.items()):
        a, b = PAIRS[d][row] if row == column else (row, column)
        factor = means[a] * means[b] if a != b else 1 - squares[a] * (1 / 4 - squares[a] * (1 / 120))
        moduli[row, column] = value * factor
    basis = _basis(waves, numbers[-d:])
    strained = [times(moduli, dict(enumerate(stress))) for stress in basis]
    return [[dot(stress, strain) for strain in strained[: at + 1]] for at, stress in enumerate(basis)]


def _expand(waves: Sequence[Wave], numbers: Sequence[Any], amplitudes: Sequence[Any]) -> list[Any]:
    return [dot(row, amplitudes) for row in zip(*_basis(waves, numbers), strict=True)]


def _contract(waves: Sequence[Wave], numbers: Sequence[Any], strain: Sequence[Any]) -> list[Any]:
    return [dot(stress, strain) for stress in _basis(waves, numbers)]


def _basis(waves: Sequence[Wave], steps: Sequence[Any]) -> list[list[Any]]:
    """The products of two vectors across the wave. Shear stresses are shifted twice, which turns their sign."""
    a, b, *rest = [wave.slope * step for wave, step in zip(waves, steps, strict=True)]
    across = [[b, -a]]
    if rest:
        # Along the last axis, any direction of the first two will do.
        size, lead = a * a + b * b, a + math.prod([wave.uniform for wave in waves[:2]])
        scale = 1 / (lead * lead + b * b)
        across = [[b, -lead, 0], [lead * rest[0] * scale, b * rest[0] * scale, -size * scale]]
    return [
        [(u[i] * v[j] + u[j] * v[i]) * (0.5 if i == j else -0.5) for i, j in PAIRS[len(waves)]]
        for at, u in enumerate(across)
        for v in across[: at + 1]
    ]
