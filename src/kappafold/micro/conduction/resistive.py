"""Finite volumes with a resistance in series on some faces."""

from typing import TYPE_CHECKING

import numpy as np

from kappafold.micro.conduction.volume import Volumes
from kappafold.micro.solver.grid import Array, along
from kappafold.micro.solver.network import network_stencil

if TYPE_CHECKING:
    from kappafold.micro.solver.preconditioners.hierarchy import Outline


class ResistiveVolumes(Volumes):
    """For one image. It stores each face's conductance."""

    def assemble(self) -> None:
        super().assemble()
        grid, d = self.grid, self.grid.dimensions
        self.weights = self.outline().weights.reshape(d, *grid.padded)
        for axis in () if grid.periodic else {*range(d)} - {self.plates}:
            self.weights[axis][along(axis + 1, [0, -2])] = 0  # type: ignore[arg-type]
        self.stencil = network_stencil(tuple(((0, (0,) * d), (0, grid.step(axis))) for axis in range(d)))
        self.coefficients = (self.backend.put(self.weights),)

    def outline(self) -> "Outline":
        outline = super().outline()
        for weights, faces in zip(outline.weights, self.medium.faces, strict=True):
            places = faces.places(self.grid)
            weights[places] /= 1 + weights[places] * faces.resistances
        self.grid.wrap(outline.weights.reshape(-1, *self.grid.padded[1:]))
        return outline

    def conductances(self, axis: int) -> np.ndarray:
        return self.sides(self.weights[axis], axis)[0]

    def drops(self, u: Array, load: int) -> list[np.ndarray]:
        grid, drops = self.grid, []
        grid.wrap(grid.view(u))
        [values] = self.backend.get(u)
        for axis, faces in enumerate(self.medium.faces):
            places = faces.places(grid)
            rises = values[places + grid.strides[axis + 1]] - values[places] + (axis == load)
            drops.append(rises * self.weights[axis].ravel()[places] * faces.resistances)
        return drops
