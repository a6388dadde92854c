"""The torch backend, for a GPU, where `torch.compile` fuses each operation into one pass."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import torch

from kappafold._core.memory import available_bytes
from kappafold.micro.solver.grid import Grid
from kappafold.micro.solver.protocols import Stencil

MEMORY_FACTOR = 1.6
"""Memory relative to the CPU's, since whole fields are transformed at once."""


class TorchBackend:
    """See `protocols.Backend`."""

    steps_between_checks = 3

    def __init__(self, device: str, place: torch.device, dtype: type[np.floating]) -> None:
        self.device, self.place, self.dtype = device, place, dtype

    def zeros(self, shape: tuple[int, ...]) -> torch.Tensor:
        return torch.zeros(shape, dtype=getattr(torch, self.dtype.__name__), device=self.place)

    def put(self, values: np.ndarray) -> torch.Tensor:
        return torch.as_tensor(values, device=self.place)

    def get(self, values: Any) -> np.ndarray:
        return (torch.stack(values) if isinstance(values, list) else values).cpu().numpy()

    def lookup(self, grid: Grid, table: np.ndarray, codes: np.ndarray, outside: float) -> torch.Tensor:
        field = self.zeros(grid.padded).fill_(outside)
        indices = self.put(codes if codes.dtype == np.uint8 else codes.astype(np.int32))
        field[grid.cell_window()] = self.put(table.astype(self.dtype))[indices.int()]
        grid.wrap(field)
        return field

    def sweep(self, grid: Grid, stencil: Stencil, u: Any, out: Any, *coefficients: Any) -> torch.Tensor:
        grid.view(out)[grid.interior] = self.fused(stencil.expression)(grid.view(u), *coefficients)
        return self.dot(u, out)

    def combine(self, y: torch.Tensor, keep: torch.Tensor, x: torch.Tensor, add: torch.Tensor) -> None:
        self.fused(_combine)(y, keep, x, add)

    def dot(self, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        return self.fused(_dot)(x, y)

    def fused(self, function: Callable[..., Any]) -> Callable[..., Any]:
        # On the CPU this backend only checks the GPU's code, and compiling would need a C++ compiler.
        return _compiled(function) if self.place.type == "cuda" else function


def free_bytes(place: torch.device) -> int:
    """Memory that is free on a device, counting what torch holds in reserve."""
    if place.type == "cpu":
        return available_bytes()
    reserve = torch.cuda.memory_reserved(place) - torch.cuda.memory_allocated(place)
    return torch.cuda.mem_get_info(place)[0] + reserve


_compiled = cache(torch.compile)


def _combine(y: torch.Tensor, keep: torch.Tensor, x: torch.Tensor, add: torch.Tensor) -> None:
    y.copy_(keep.to(y.dtype)[:, None] * y + add.to(y.dtype)[:, None] * x)


def _dot(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    return (x * y).sum(dim=1, dtype=torch.float64)
