"""The solver's kernels on torch, for a GPU, where `torch.compile` fuses each of them into one pass."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import torch

from kappafold._core.memory import available_bytes
from kappafold.micro.solver.element import Elements
from kappafold.micro.solver.grid import Grid
from kappafold.micro.solver.uniform import chains, second_difference, wavenumbers
from kappafold.micro.solver.volume import Volumes

MEMORY_FACTOR = 1.6
"""Memory relative to the CPU's, since whole fields are transformed at once."""

ASSUMED_FLOOR = 1e-3
"""With pores the spectrum has no known floor. The stopping rule lowers this one if the iteration shows cause."""


def free_bytes(device: torch.device) -> int:
    """Memory that is free on `device`, counting what torch holds in reserve."""
    if device.type == "cpu":
        return available_bytes()
    return (
        torch.cuda.mem_get_info(device)[0]
        + torch.cuda.memory_reserved(device)
        - torch.cuda.memory_allocated(device)
    )


def apply(operator: Elements | Volumes, u: torch.Tensor, out: torch.Tensor) -> torch.Tensor:
    """(A u)_n = sum over neighbours m of w_nm (u_n - u_m)."""
    window = operator.grid.window
    interior = window((0,) * (u.ndim - 1))  # torch.compile cannot follow the grid's cached one
    centre = u[interior]
    heat = torch.zeros_like(centre)
    for offset, conductance in operator.conductances():
        heat = heat + conductance * (centre - u[window(offset)])
    out[interior] = heat
    return dot(centre, heat)


def combine(y: torch.Tensor, keep: torch.Tensor, x: torch.Tensor, add: torch.Tensor) -> None:
    """y = keep y + add x. Ghosts take part, and those that must stay 0 are 0 in both."""
    each = (-1, *[1] * (y.ndim - 1))
    y.copy_(keep.to(y.dtype).view(each) * y + add.to(y.dtype).view(each) * x)


def dot(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    return (x * y).sum(dim=tuple(range(1, x.ndim)), dtype=torch.float64)


@cache
def fused(function: Callable[..., Any], device_type: str) -> Callable[..., Any]:
    # On the CPU these kernels only check the GPU's, and compiling them would need a C++ compiler.
    return torch.compile(function) if device_type == "cuda" else function


class TorchKernels:
    """Fields of one precision on a torch device. See `devices.Kernels`."""

    steps_between_checks = 3

    def __init__(self, device: torch.device, dtype: type[np.floating]) -> None:
        self.device, self.dtype = device, dtype
        self.torch_dtype = torch.float32 if dtype is np.float32 else torch.float64

    def zeros(self, shape: tuple[int, ...]) -> torch.Tensor:
        return torch.zeros(shape, dtype=self.torch_dtype, device=self.device)

    def put(self, values: np.ndarray) -> torch.Tensor:
        return torch.as_tensor(values, device=self.device)

    def get(self, values: Any) -> np.ndarray:
        return (torch.stack(values) if isinstance(values, list) else values).cpu().numpy()

    def side_by_side(self, cells: int) -> bool:
        return False

    def paint(self, grid: Grid, table: np.ndarray, codes: np.ndarray, outside: float) -> torch.Tensor:
        field = self.zeros(grid.padded).fill_(outside)
        indices = self.put(codes if codes.dtype == np.uint8 else codes.astype(np.int32))
        field[grid.cell_window()] = self.put(table.astype(self.dtype))[indices.int()]
        grid.wrap(field)
        return field

    def apply(self, operator: Elements | Volumes, u: torch.Tensor, out: torch.Tensor) -> torch.Tensor:
        return fused(apply, self.device.type)(operator, u, out)

    def combine(
        self, grid: Grid, y: torch.Tensor, keep: torch.Tensor, x: torch.Tensor, add: torch.Tensor
    ) -> None:
        fused(combine, self.device.type)(y, keep, x, add)

    def dot(self, grid: Grid, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        return fused(dot, self.device.type)(x[grid.interior], y[grid.interior])

    def uniform_inverse(self, operator: Elements | Volumes) -> "UniformInverse":
        return UniformInverse(operator, self)

    preconditioner = uniform_inverse


class UniformInverse:
    """z = A0^-1 r: by FFT if periodic, else by products with the sines and cosines, which torch has no FFT for."""

    def __init__(self, operator: Elements | Volumes, kernels: TorchKernels) -> None:
        self.grid = grid = operator.grid
        floor = operator.medium.floor
        self.proven, self.floor = bool(floor.all()), np.where(floor > 0, floor, ASSUMED_FLOOR)
        link, leak, stiffness = (
            kernels.put(part.astype(kernels.dtype))
            for part in (
                *chains(grid, tuple(operator.medium.reference), operator.blur),
                second_difference(wavenumbers(grid, 0)).reshape(-1, *[1] * (grid.dimensions - 1)),
            )
        )
        self.inverse = (link * stiffness).add_(leak).reciprocal_()
        if grid.periodic:
            self.inverse.view(-1)[0] = 0
        else:
            self.modes = [
                kernels.put(_modes(grid, axis).astype(kernels.dtype)) for axis in range(grid.dimensions)
            ]

    def __call__(self, r: torch.Tensor, z: torch.Tensor) -> None:
        grid, field = self.grid, r[self.grid.interior]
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
        z[grid.interior] = field


def _modes(grid: Grid, axis: int) -> np.ndarray:
    """(unknown, mode): sines between the plates and cosines between insulated sides, each of unit mass."""
    count = grid.unknowns[axis]
    phases = np.outer(np.arange(count) + (float(axis == 0) if grid.nodal else 0.5), wavenumbers(grid, axis))
    waves, mass = np.sin(phases) if axis == 0 else np.cos(phases), np.ones(count)
    if grid.nodal and axis:
        mass[[0, -1]] = 0.5
    return waves / np.sqrt(mass @ waves**2)
