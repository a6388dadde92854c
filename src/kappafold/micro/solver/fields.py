"""Temperature and flux in each cell, on the host, from the fluctuation that solves one load."""

import numpy as np

from kappafold.micro.solver.element import Elements
from kappafold.micro.solver.grid import Array, differences, pair_sums
from kappafold.micro.solver.volume import Volumes


def cell_gradients(elements: Elements, u: Array, load: int) -> list[np.ndarray]:
    """The mean gradient of x_load + u in each cell: a (batch, *cells) array for each component."""
    grid = elements.grid
    corners, gradients = elements.kernels.get(u)[grid.cell_window(extra=1)], []
    for axis in range(grid.dimensions):
        slope = differences(corners, axis + 1)
        for other in set(range(grid.dimensions)) - {axis}:
            slope = pair_sums(slope, other + 1)
        gradients.append(slope / 2 ** (grid.dimensions - 1) + (axis == load))
    return gradients


def times_cells(tensors: np.ndarray, codes: np.ndarray, vector: list[np.ndarray]) -> list[np.ndarray]:
    """tensors[codes] @ vector, a component at a time so that no tensor field is formed."""
    tables = tensors.astype(vector[0].dtype).transpose(1, 2, 0)
    return [
        sum(
            (table[codes] * part for table, part in zip(row, vector, strict=True) if table.any()),
            0 * vector[0],
        )
        for row in tables
    ]


def face_flows(volumes: Volumes, field: np.ndarray, axis: int, slope: float = 0.0) -> np.ndarray:
    """Conductance times the rise of a padded `field`, plus a ramp of `slope`, over each face across `axis`."""
    before, behind = volumes.sides(field, axis)
    rise = behind - before
    rise += slope * np.diff(volumes.grid.coordinates(axis), axis=0)
    return volumes.kernels.get(volumes.axis_conductances(axis)) * rise


def cell_fields(operator: Elements | Volumes, u: Array, load: int) -> tuple[np.ndarray, list[np.ndarray]]:
    """Each cell's temperature, rising by 1 a cell along `load` from 0 at the side, and its K grad T."""
    grid, medium = operator.grid, operator.medium
    if isinstance(operator, Elements):
        temperature = operator.kernels.get(operator.cell_means(u))
        flows = times_cells(medium.tensors, medium.codes, cell_gradients(operator, u, load))
    else:
        field = operator.kernels.get(u)
        temperature = field[grid.interior].copy()
        flows = [
            pair_sums(face_flows(operator, field, a, a == load), a + 1) / 2 for a in range(grid.dimensions)
        ]
    temperature += (np.arange(grid.cells[load]) + 0.5).reshape(-1, *[1] * (grid.dimensions - 1 - load))
    temperature[(medium.tensors[:, 0, 0] == 0)[medium.codes]] = np.nan
    return temperature, flows
