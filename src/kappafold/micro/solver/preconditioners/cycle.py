"""The order of the steps in a multigrid cycle. Depth 0 is the grid.

Each level gets a Jacobi sweep before and after the correction from the next, in a W-cycle. The last level is solved
directly.
"""

from functools import lru_cache
from itertools import groupby
from typing import Any

import numpy as np

OVERCORRECTION = 1.7
"""A staircase has twice the energy of the slope that it stands for. Below 2, the cycle stays positive definite."""

START, APPLY, SMOOTH, RESTRICT, SOLVE, CORRECT, OVERCORRECT, SMALL = range(8)
"""`SMALL` stands for all that happens at once on the small levels."""


def count_visits(costs: list[int]) -> tuple[int, ...]:
    """Two visits to a level for each to the one above, as long as that leaves it less work than that one."""
    visits, count = [], 1
    for depth, cost in enumerate(costs):
        twice = not depth or depth == len(costs) - 1 or count * cost <= max(costs[0], 10_000) * 0.85**depth
        visits.append(2 if twice else 1)
        count *= visits[-1]
    return tuple(visits)


@lru_cache(64)
def cycle_steps(visits: tuple[int, ...], warm: bool, small: int) -> list[tuple[int, Any]]:
    """Each step and its depth. From the depth `small` on, they come as `SMALL` and an array of such pairs.

    A cycle starts from 0 unless it is `warm`.
    """
    steps: list[tuple[int, Any]] = []
    for is_small, alike in groupby(_visit(visits, 0, warm), lambda step: step[1] >= small):
        run = list(alike)
        steps += [(SMALL, np.array(run) - [0, small])] if is_small else run
    return steps


def _visit(visits: tuple[int, ...], depth: int, warm: bool) -> list[tuple[int, int]]:
    if depth == len(visits):
        return [] if warm else [(SOLVE, depth)]
    # A second visit must smooth again: only then is its error the square of the first's, as overcorrecting needs.
    down = [*((APPLY, SMOOTH) if warm else (START,)), APPLY, RESTRICT]
    below = [step for visit in range(visits[depth]) for step in _visit(visits, depth + 1, visit > 0)]
    up = [OVERCORRECT if visits[depth] == 2 else CORRECT, APPLY, SMOOTH]
    return [(step, depth) for step in down] + below + [(step, depth) for step in up]
