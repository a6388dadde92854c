"""The torch backend, for a GPU, where `torch.compile` fuses each operation into one pass."""

from collections.abc import Callable
from functools import cache, partial
from importlib.util import find_spec
from types import FunctionType
from typing import Any

import numpy as np
import torch

from kappafold._core.memory import available_bytes
from kappafold.micro.solver.grid import Grid, window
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
        field = self.zeros((grid.batch, *grid.padded[1:])).fill_(outside)
        indices = self.put(codes if codes.dtype == np.uint8 else codes.astype(np.int32))
        field[grid.cell_window()] = self.put(table.astype(self.dtype))[indices.int()]
        grid.wrap(field)
        return field

    def sweep(self, grid: Grid, stencil: Stencil, u: Any, out: Any, *coefficients: Any) -> None:
        target = grid.view(out)[window((0,) * grid.dimensions)]
        self.fused(_writing(stencil.expression))(target, grid.view(u), *coefficients)
        if max(grid.margins) > 1:
            grid.clear(grid.view(out))

    def by_layers(self, work: Callable[[slice], None], count: int, size: int) -> None:
        work(slice(0, count))

    def combine(self, y: torch.Tensor, keep: torch.Tensor, x: torch.Tensor, add: torch.Tensor) -> None:
        self.fused(_combine)(y, keep, x, add)

    def advance(self, u: Any, r: torch.Tensor, length: torch.Tensor, p: torch.Tensor, product: Any) -> None:
        one = torch.ones_like(length)
        if u is not None:
            self.combine(u, one, p, length)
        self.combine(r, one, product, -length)

    def numbers(self, values: np.ndarray) -> torch.Tensor:
        return self.put(values.astype(np.float64))

    def dot(self, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        return self.fused(_dot)(x, y)

    def fused(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """`function` as one pass. Torch compiles for a GPU with Triton, which not every installation has."""
        if self.place.type != "cuda" or find_spec("triton") is None:
            return function
        return partial(run_compiled, function, "inductor")


def run_compiled(function: Callable[..., Any], compiler: Any, *tensors: torch.Tensor) -> Any:
    """Call `function` through a graph that serves all tensors of these kinds, whatever their sizes."""
    kinds = tuple((each.device, each.dtype, tuple(size == 1 for size in each.shape)) for each in tensors)
    return _compiled(function, compiler, kinds)(*tensors)


def free_bytes(place: torch.device) -> int:
    """Memory that is free on a device, counting what torch holds in reserve."""
    if place.type == "cpu":
        return available_bytes()
    reserve = torch.cuda.memory_reserved(place) - torch.cuda.memory_allocated(place)
    return torch.cuda.mem_get_info(place)[0] + reserve


@cache
def _compiled(function: Any, compiler: Any, kinds: Any) -> Callable[..., Any]:
    # Torch keeps only a few graphs for each code object, and then falls back for good. So each kind gets its own.
    own = FunctionType(function.__code__.replace(), function.__globals__, closure=function.__closure__)
    return torch.compile(own, backend=compiler, dynamic=True, fullgraph=True)


@cache
def _writing(expression: Callable[..., Any]) -> Callable[..., None]:
    def write(out: torch.Tensor, *arguments: torch.Tensor) -> None:
        out.copy_(expression(*arguments))

    return write


def _combine(y: torch.Tensor, keep: torch.Tensor, x: torch.Tensor, add: torch.Tensor) -> None:
    y.copy_(keep.to(y.dtype)[:, None] * y + add.to(y.dtype)[:, None] * x)


def _dot(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    return (x * y).sum(dim=1, dtype=torch.float64)
