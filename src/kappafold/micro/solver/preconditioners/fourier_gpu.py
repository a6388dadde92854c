"""The inverse Laplacian on torch."""

import numpy as np
import torch

from kappafold.micro.solver.grid import Grid
from kappafold.micro.solver.preconditioners.laplacian import Laplacian, second_difference
from kappafold.micro.solver.preconditioners.waves import squared_norms, wavenumbers
from kappafold.micro.solver.protocols import Backend


class TorchFourier:
    """z = L^-1 r: by FFT if periodic, else by products with the sines and cosines, which torch has no FFT for."""

    def __init__(self, laplacian: Laplacian, backend: Backend, min_eigenvalue: np.ndarray) -> None:
        self.grid = grid = laplacian.grid
        self.proven, self.min_eigenvalue = True, min_eigenvalue
        last = grid.dimensions - 1
        along_rows = second_difference(wavenumbers(grid, last))[
            : grid.cells[-1] // 2 + 1 if grid.periodic else None
        ]
        link, leak, stiffness = (
            backend.put(part.astype(backend.dtype)) for part in (*laplacian.chains(), along_rows)
        )
        self.inverse = (link[..., None] * stiffness).add_(leak[..., None]).reciprocal_()
        if grid.periodic:
            self.inverse.view(-1)[0] = 0
        else:
            self.modes = [
                backend.put(_modes(grid, axis).astype(backend.dtype)) for axis in range(grid.dimensions)
            ]

    def __call__(self, r: torch.Tensor, z: torch.Tensor) -> None:
        grid, field = self.grid, self.grid.view(r)[self.grid.interior]
        if grid.periodic:
            axes = tuple(range(1, field.ndim))
            field = torch.fft.irfftn(
                torch.fft.rfftn(field, dim=axes).mul_(self.inverse), grid.cells, dim=axes
            )
        else:
            # Each product takes the first axis and puts its result last, so a round leaves them in order.
            for modes in self.modes:
                field = torch.tensordot(field, modes, dims=([1], [0]))
            field *= self.inverse
            for modes in self.modes:
                field = torch.tensordot(field, modes, dims=([1], [1]))
        grid.view(z)[grid.interior] = field


def _modes(grid: Grid, axis: int) -> np.ndarray:
    """(unknown, mode): sines between the plates and cosines between insulated sides, each of unit mass."""
    sines, places = axis == grid.plates, np.arange(grid.unknowns[axis])
    phases = np.outer(places + (sines if grid.nodal else 0.5), wavenumbers(grid, axis))
    return (np.sin(phases) if sines else np.cos(phases)) / np.sqrt(squared_norms(grid, axis))
