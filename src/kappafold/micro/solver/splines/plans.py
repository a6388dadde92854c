"""The transforms between a component's coefficients and its waves along one axis, as `Space.basis` defines them."""

from functools import lru_cache

import numpy as np

from kappafold.micro.solver.preconditioners.waves import INDICES, INPUTS, OUTPUTS, axis_plans, make_plan
from kappafold.micro.solver.splines.space import Space

Plans = tuple[np.ndarray, np.ndarray, np.ndarray]
"""For each component: the two tables of a plan, and the two rows that it leaves out and that are 0, or else -1."""


@lru_cache(maxsize=64)
def component_plans(space: Space, axis: int, dtype: np.dtype) -> tuple[Plans, Plans]:
    """Those that sum the waves, and their transposes."""
    count, each = space.cells[axis], []
    for component, degrees in enumerate(space.degrees):
        make = _periodic if space.periodic else _mirrored
        each.append(make(count, degrees[axis] == 1, space.is_odd(component, axis), dtype))
    sums, products = (tuple(map(np.array, zip(*plans, strict=True))) for plans in zip(*each, strict=True))
    return sums, products  # type: ignore[return-value]


@lru_cache(maxsize=64)
def _periodic(n: int, nodal: bool, odd: bool, dtype: np.dtype) -> tuple[Plans, Plans]:
    """The waves k and -k are sin(a x) +- cos(a x) and -sin(a x) +- cos(a x), with x at a node or half a cell on."""
    k = np.arange(n // 2 + 1)
    rows, paired, none = [k, -k % n], k != -k % n, np.full(2, -1)
    sin, cos, sign = np.sin(np.pi * k / n * (not nodal)), np.cos(np.pi * k / n * (not nodal)), (-1) ** odd
    # Each of the two waves, in the cosine and the sine of a times the coefficient's index.
    a, b, c, d = sign * cos + sin, cos - sign * sin, sign * cos - sin, -cos - sign * sin
    before = np.where(paired, [a + b, c + d, a - b, c - d], [2 * a, 0 * k, 0 * k, 0 * k]) / 2
    return (
        (*make_plan(n, dtype, rows, [*before, 0, 0], rows, [1, 1, 1, -1, 0]), none),
        (*make_plan(n, dtype, rows, [1, 0, 0, 1, 0, 0], rows, [a, b, c, d, 0]), none),
    )


@lru_cache(maxsize=64)
def _mirrored(n: int, nodal: bool, odd: bool, dtype: np.dtype) -> tuple[Plans, Plans]:
    """The plans of `waves.py`, with their rows renumbered so that row m holds the wave of m half periods."""
    places = np.arange(n + 1) + (nodal and odd)
    waves = places if nodal or not odd else n - places
    plans = []
    for (table, numbers), read, written in zip(
        axis_plans(n, False, nodal, odd, dtype)[::-1], (waves, places), (places, waves), strict=True
    ):
        table = table.reshape(-1, INDICES).copy()
        inputs, outputs = (table[: n // 2 + 1, at : at + 2] for at in (INPUTS, OUTPUTS))
        inputs[:], outputs[:] = read[inputs], np.where(outputs < 0, -1, written[outputs])
        plans.append((table.ravel(), numbers, np.r_[np.setdiff1d(np.arange(n + 1), outputs), -1, -1][:2]))
    return plans[0], plans[1]
