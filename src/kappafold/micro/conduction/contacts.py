"""The estimate where a good conductor touches itself at edges and corners, across a far poorer one.

Elements let such a contact conduct as the good phase does, and volumes as the poor one. In truth an edge conducts the
geometric mean of the two for each unit of its length, as in a checkerboard, and a corner next to nothing. So where
contacts could make the bracket wide, a third solve splits their nodes and links them by that conductance.
"""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from kappafold.micro.brackets import geometric_mean, within
from kappafold.micro.conduction.homogenize import Homogenization
from kappafold.micro.conduction.scheme import Scheme
from kappafold.micro.conduction.split_element import Bridges, SplitElements
from kappafold.micro.solver.grid import Array


class ContactElements(SplitElements):
    """Split nodes between the pieces of all that lies above the widest step in conductivity."""

    def joining(self) -> np.ndarray:
        return self.medium.tensors.trace(axis1=1, axis2=2) >= self.medium.widest_step[1]

    def make_bridges(self) -> Bridges:
        assert self.split
        d, unknowns, codes = self.grid.dimensions, self.split.unknowns, self.codes_at(self.split.around)
        diagonals, joining = self.medium.tensors.diagonal(axis1=1, axis2=2), np.append(self.joining(), False)
        found = []
        for a, b in combinations(range(2**d), 2):
            if (a ^ b).bit_count() == 2:
                # Two good cells across an edge, the two poor ones beside it, and the axes of their plane.
                beside = (a ^ b) & -(a ^ b)
                good, poor = codes[:, [a, b]], codes[:, [a ^ beside, b ^ beside]]
                plane = [axis for axis in range(d) if (a ^ b) >> (d - 1 - axis) & 1]
                roots = diagonals[:, plane].prod(axis=1) ** 0.25
                touch = np.flatnonzero((unknowns[:, a] != unknowns[:, b]) & joining[good].all(axis=1))
                weights = roots[good[touch]].prod(axis=1) ** 0.5 * roots[poor[touch]].mean(axis=1) * 4 / 2**d
                found.append((touch, unknowns[touch][:, [a, b]].T, weights))
        nodes, ends, weights = map(np.hstack, zip(*found, strict=True))
        order = np.argsort(nodes, kind="stable")
        return nodes[order], ends[:, order], weights[order]


def estimate_with_contacts(problems: Homogenization, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """(1, d, d): the geometric mean of that solve and of the lower bound with the contacts' heat added."""
    through_contacts = np.zeros_like(lower)

    def observe(operator: Scheme, loads: Sequence[int], fields: list[Array], order: tuple[int, ...]) -> None:
        assert isinstance(operator, ContactElements)
        if operator.split:
            (_, ends, weights), axes = operator.bridges, np.take(order, loads)
            drops = np.array([np.subtract(*operator.backend.get(u)[0, ends]) for u in fields], float)
            through_contacts[0, axes[:, None], axes] = drops * weights @ drops.T / operator.grid.volume

    problems.solve({"contact": ContactElements}, observe)
    found = geometric_mean(lower + through_contacts, problems.schemes["contact"].tensor)
    return within(found, lower, upper)
