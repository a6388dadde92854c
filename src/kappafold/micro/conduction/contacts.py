"""The estimate where a good conductor touches itself at edges and corners, across a far poorer one.

Elements let such a contact conduct as the good phase does, and volumes as the poor one. In truth an edge conducts the
geometric mean of the two for each unit of its length, as in a checkerboard, and a corner next to nothing. So where
contacts could make the bracket wide, a third solve splits their nodes and links them by that conductance.
"""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from kappafold.micro.conduction.bounds import geometric_mean, within
from kappafold.micro.conduction.homogenize import Homogenization
from kappafold.micro.conduction.scheme import Scheme
from kappafold.micro.conduction.split_element import SplitElements
from kappafold.micro.solver.grid import Array


class ContactElements(SplitElements):
    """Split nodes between the pieces of all that lies above the widest step in conductivity."""

    def joining(self) -> np.ndarray:
        return self.medium.tensors.trace(axis1=1, axis2=2) >= self.medium.widest_step[1]

    def bridges(self) -> tuple[np.ndarray, np.ndarray]:
        assert self.split
        d, around, ends, weights = self.grid.dimensions, self.split.around, [], []
        diagonals, joining = self.medium.tensors.diagonal(axis1=1, axis2=2), self.joining()
        for a, b in combinations(range(2**d), 2):
            if (a ^ b).bit_count() == 2:
                # Two good cells across an edge, the two poor ones beside it, and the axes of their plane.
                beside = (a ^ b) & -(a ^ b)
                good, poor = self.split.codes[:, [a, b]], self.split.codes[:, [a ^ beside, b ^ beside]]
                plane = [axis for axis in range(d) if (a ^ b) >> (d - 1 - axis) & 1]
                roots = diagonals[:, plane].prod(axis=1) ** 0.25
                touch = (around[:, a] != around[:, b]) & joining[good].all(axis=1) & (good >= 0).all(axis=1)
                ends.append(around[touch][:, [a, b]].T)
                weights.append(
                    roots[good[touch]].prod(axis=1) ** 0.5 * roots[poor[touch]].mean(axis=1) * 4 / 2**d
                )
        return np.hstack(ends), np.hstack(weights)


def estimate_with_contacts(problems: Homogenization, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """(1, d, d): the geometric mean of that solve and of the lower bound with the contacts' heat added."""
    through_contacts = np.zeros_like(lower)

    def observe(operator: Scheme, loads: Sequence[int], fields: list[Array], order: tuple[int, ...]) -> None:
        assert isinstance(operator, ContactElements)
        if operator.split:
            (ends, weights), axes = operator.bridges(), np.take(order, loads)
            drops = np.array([np.subtract(*operator.backend.get(u)[0, ends]) for u in fields], float)
            through_contacts[0, axes[:, None], axes] = drops * weights @ drops.T / operator.grid.volume

    problems.solve({"contact": ContactElements}, observe)
    found = geometric_mean(lower + through_contacts, problems.schemes["contact"].tensor)
    return within(found, lower, upper)
