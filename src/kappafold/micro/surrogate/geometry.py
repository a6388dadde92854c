"""One coarse cell: the links between its corners, the window of pixels round it, and its symmetries."""

from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import combinations, permutations, product

import numpy as np

MASS_COUPLING = 1 / 12
"""The share of a node's mass that goes to each neighbour. This one makes a uniform medium exact to fourth order."""


@dataclass(frozen=True)
class Geometry:
    """A cell of `cell` pixels a side, seen with `margin` more all round. Corners are in binary order."""

    dimensions: int
    cell: int
    margin: int

    @property
    def side(self) -> int:
        return self.cell + 2 * self.margin

    @property
    def inputs(self) -> int:
        """A window's numbers: its pixels, its hidden fraction, a flag for each narrow axis, and its roughness."""
        return self.side**self.dimensions + self.dimensions + 2

    @cached_property
    def corners(self) -> np.ndarray:
        return np.array(list(product((0, 1), repeat=self.dimensions)))

    @cached_property
    def links(self) -> np.ndarray:
        """(links, 2): every pair of corners."""
        return np.array(list(combinations(range(len(self.corners)), 2)))

    @cached_property
    def spans(self) -> np.ndarray:
        """(links, d): the step from each link's first corner to its second."""
        return self.corners[self.links[:, 1]] - self.corners[self.links[:, 0]]

    @cached_property
    def uniform(self) -> np.ndarray:
        """(narrow bits, links): the conductances of a cell of conductivity 1."""
        widths = 1 - self.corners[:, ::-1] / self.cell
        masses, moves = np.where(self.spans, MASS_COUPLING, 0.5 - MASS_COUPLING), np.where(self.spans, 1, -1)
        by_axis = moves * masses.prod(axis=1, keepdims=True) / masses
        return ((widths.prod(axis=1, keepdims=True) / widths**2) @ by_axis.T).astype(np.float32)

    @cached_property
    def fractions(self) -> np.ndarray:
        """(inputs, links): takes a window's numbers to each link's share of the poor phase, less 1/2.

        A link sees the pixels near it most. Parallel links together see all alike, so that the result is exact to
        first order in the contrast.
        """
        place = (np.arange(self.cell) + 0.5) / self.cell
        profiles = np.pad([2 - 2 * place, 1 + 0 * place, 2 * place], [(0, 0), (self.margin,) * 2]) / self.cell
        pixels = [_outer(profiles[ends]) for ends in self.corners[self.links].sum(axis=1)]
        others = np.zeros((self.dimensions + 2, len(pixels)))
        others[0] = 1 / self.cell
        return np.concatenate([np.transpose(pixels), others]).astype(np.float32)

    @cached_property
    def hidden(self) -> np.ndarray:
        """(narrow bits, pixels): weights that give what repeating a narrow cell's middle hides of its fraction."""
        weights = np.ones((2, self.cell))
        weights[1, self.cell // 2 - 1 : self.cell // 2 + 1] = 0.5
        profiles = np.pad(weights / weights.sum(axis=1, keepdims=True), [(0, 0), (self.margin,) * 2])
        means = np.array([_outer(profiles[bits]) for bits in self.corners[:, ::-1]])
        return ((means - means[0]) * self.cell).astype(np.float32)

    @cached_property
    def moments(self) -> np.ndarray:
        """(d, pixels): weights that tell to which side of each axis a window leans.

        They are uneven whole numbers, so that sums are exact and tie only where a window is symmetric.
        """
        place = (np.arange(self.side) + 0.5) / self.side * 2 - 1
        even = np.exp(-1.5 * place**2)
        axes = range(self.dimensions)
        weights = [_outer([even * place if axis == along else even for axis in axes]) for along in axes]
        return np.rint(30_000 * np.array(weights)).astype(np.float32)

    @cached_property
    def neighbours(self) -> np.ndarray:
        """(d, pixels): 1 where a pixel has another after it along each axis."""
        return (
            (np.indices((self.side,) * self.dimensions) < self.side - 1)
            .reshape(self.dimensions, -1)
            .astype("f4")
        )

    @cached_property
    def turns(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Which pixel, axis and link of a window becomes each of the turned window's.

        Row `flips + 2^d sum_a d^a rank_a` mirrors the axes whose bit is set in `flips`, and moves axis a to rank_a.
        """
        d, pairs = self.dimensions, {frozenset(link): at for at, link in enumerate(self.links.tolist())}
        pixels, axes, links = (np.zeros((2**d * d**d, n), np.uint16) for n in (self.side**d, d, len(pairs)))
        for flips, order in product(range(2**d), permutations(range(d))):
            mirrored = tuple(axis for axis in range(d) if flips >> axis & 1)
            window, corners = (
                np.flip(np.arange(side**d).reshape((side,) * d), mirrored).transpose(order).ravel()
                for side in (self.side, 2)
            )
            turn = flips + 2**d * sum(d**axis * rank for rank, axis in enumerate(order))
            pixels[turn], axes[turn] = window, order
            links[turn] = [pairs[frozenset(link)] for link in corners[self.links].tolist()]
        return pixels, axes, links


def _outer(profiles: list[np.ndarray] | np.ndarray) -> np.ndarray:
    return reduce(np.kron, profiles)
