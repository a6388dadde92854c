"""The faces of one image that have a resistance."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from kappafold.micro.solver.grid import Grid


@dataclass(frozen=True)
class Faces:
    """Those across one axis: the position (d, n) of the cell before each, and their `resistances` (n,).

    `groups` (n,) says which of the user's resistances each comes from.
    """

    cells: np.ndarray
    resistances: np.ndarray
    groups: np.ndarray

    def __getitem__(self, chosen: np.ndarray) -> "Faces":
        return Faces(self.cells[:, chosen], self.resistances[chosen], self.groups[chosen])

    def places(self, grid: Grid) -> np.ndarray:
        """Where those cells lie in a field."""
        return np.array(grid.strides[1:]) @ (self.cells + 1)

    def field(self, grid: Grid, dtype: type) -> np.ndarray:
        """A flat field of the resistance on each cell's far face, with its ghosts."""
        values: np.ndarray = np.zeros(grid.strides[0], dtype)
        values[self.places(grid)] = self.resistances
        grid.wrap(values.reshape(1, *grid.padded[1:]))
        return values

    def refined(self, axis: int, refine: int) -> "Faces":
        """With each cell split `refine` times along every axis."""
        ranges = (range((refine - 1) * (other == axis), refine) for other in range(len(self.cells)))
        parts = np.array(list(product(*ranges)), self.cells.dtype).T
        cells = refine * self.cells[:, :, None] + parts[:, None]
        count = parts.shape[1]
        return Faces(cells.reshape(len(cells), -1), self.resistances.repeat(count), self.groups.repeat(count))
