"""Temperature and flux in each cell."""

from collections.abc import Sequence

import numpy as np

from kappafold.micro.conduction.medium import Medium
from kappafold.micro.conduction.result import Fields
from kappafold.micro.conduction.scheme import Scheme
from kappafold.micro.solver.grid import Array


class FieldRecorder:
    """Gathers the fields of a medium's loads on the host, in its own axes."""

    def __init__(self, medium: Medium, dtype: type[np.floating]) -> None:
        batch, *shape = medium.codes.shape
        self.unit, self.temperature = medium.unit, np.zeros((batch, len(shape), *shape), dtype)
        self.flows = np.zeros((batch, len(shape), len(shape), *shape), dtype)

    def __call__(
        self, operator: Scheme, loads: Sequence[int], fields: list[Array], order: tuple[int, ...]
    ) -> None:
        medium, cells, back = operator.medium, operator.grid.cells, (0, *np.argsort(order) + 1)
        for load, u in zip(loads, fields, strict=True):
            temperature = operator.backend.get(operator.cell_means(u, load))
            temperature += (np.arange(cells[load]) + 0.5).reshape(-1, *[1] * (len(cells) - 1 - load))
            temperature[(medium.tensors[:, 0, 0] == 0)[medium.codes]] = np.nan
            self.temperature[:, order[load]] = temperature.transpose(back)
            for axis, values in zip(order, operator.cell_flows(u, load), strict=True):
                self.flows[:, order[load], axis] = values.transpose(back)

    def in_units(self, item: int, cell_size: np.ndarray) -> Fields:
        """One image's fields, scaled in place."""
        temperature, flux, cells = self.temperature[item], self.flows[item], (1,) * len(cell_size)
        temperature *= cell_size.reshape(-1, *cells)
        flux *= -self.unit.reshape(*self.unit.shape, *cells)
        return Fields(temperature, flux, tuple(cell_size.tolist()))
