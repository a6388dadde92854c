"""Choosing where the solver runs. The iteration is the same everywhere, and only these kernels differ."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from kappafold._core.errors import InputError, require_extra
from kappafold._core.jobs import cores
from kappafold._core.memory import available_bytes, require_memory
from kappafold.micro.solver.cpu import CpuKernels, uses_multigrid
from kappafold.micro.solver.element import Elements
from kappafold.micro.solver.grid import Array, Grid
from kappafold.micro.solver.krylov import Preconditioner
from kappafold.micro.solver.medium import Medium
from kappafold.micro.solver.volume import Volumes

if TYPE_CHECKING:
    import torch

TORCH_ON_CPU = "torch-cpu"
"""The GPU's code on torch's CPU device. It is slow, and is there to check that code without a GPU."""


class Kernels(Protocol):
    """What a device does for the solver. Fields are padded, and numbers are float64, one for each picture."""

    dtype: type[np.floating]
    steps_between_checks: int

    def zeros(self, shape: tuple[int, ...]) -> Array:
        """A new field."""

    def put(self, values: np.ndarray) -> Array:
        """Numbers from the host, on the device."""

    def get(self, values: Any) -> np.ndarray:
        """An array, or a list of them, on the host."""

    def side_by_side(self, cells: int) -> bool:
        """Whether to give each core a problem of this size."""

    def paint(self, grid: Grid, table: np.ndarray, codes: np.ndarray, outside: float) -> Array:
        """The field table[codes], which is `outside` beyond a picture that is not periodic."""

    def apply(self, operator: Elements | Volumes, u: Array, out: Array) -> Array:
        """Write out = A u, with the ghosts of `u` as they are, and return u . A u."""

    def combine(self, grid: Grid, y: Array, keep: Array, x: Array, add: Array) -> None:
        """y = keep y + add x."""

    def dot(self, grid: Grid, x: Array, y: Array) -> Array:
        """x . y over the unknowns."""

    def uniform_inverse(self, operator: Elements | Volumes) -> Preconditioner:
        """The exact inverse of the operator of the reference medium."""

    def preconditioner(self, operator: Elements | Volumes) -> Preconditioner:
        """The preconditioner that suits this operator best."""


def backend_for(device: str, dtype: type[np.floating]) -> Kernels:
    if device == "cpu":
        return CpuKernels(dtype)
    place = torch_device(device)
    from kappafold.micro.solver.gpu import TorchKernels

    return TorchKernels(place, dtype)


def torch_device(name: str) -> "torch.device":
    """The torch device called `name`. One that is absent is an error, never a reason to use another."""
    if not re.fullmatch(rf"cpu|{TORCH_ON_CPU}|cuda(:\d+)?", str(name)):
        raise InputError(f"device is {name!r}, and must be cpu, cuda or cuda:N.")
    require_extra("learn", "torch", f"Device {name}")
    import torch

    device = torch.device("cpu" if name == TORCH_ON_CPU else name)
    if device.type == "cuda" and (device.index or 0) >= (count := torch.cuda.device_count()):
        why = (
            f"torch finds {count} GPUs"
            if torch.version.cuda
            else f"torch {torch.__version__} is built without CUDA"
        )
        raise InputError(
            f"There is no GPU {name}: {why}. Use device cpu, or check the driver and torch's build."
        )
    return device


def batch_size(device: str, medium: Medium, cells: int, bytes_each: float) -> int:
    """How many pictures like `medium` to solve as one."""
    if device == "cpu":
        # Enough to hide the interpreter, and few enough to stay in cache. A multigrid cycle suits one picture.
        return (
            1 if uses_multigrid(medium.floor.min(), medium.scalars is not None) else min(256, 2**18 // cells)
        )
    place = torch_device(device)
    from kappafold.micro.solver import gpu

    return min(4096, int(gpu.free_bytes(place) / 2 / (gpu.MEMORY_FACTOR * bytes_each)))


def local_workers(device: str, jobs: int, bytes_each: float) -> int:
    """How many jobs to run at once: one on a GPU, else one for each core that half of the free memory can serve."""
    if device != "cpu" or jobs < 2:
        return 1
    return max(1, min(cores(), jobs, int(available_bytes() / 2 / bytes_each)))


@contextmanager
def device_memory(device: str, needed_bytes: float, purpose: str, remedy: str) -> Iterator[None]:
    """Refuse work that will not fit on `device`, and name the cause if it runs out all the same."""
    if device == "cpu":
        require_memory(needed_bytes, purpose, remedy)
        yield
        return
    place = torch_device(device)
    import torch

    from kappafold.micro.solver import gpu

    needed, free = gpu.MEMORY_FACTOR * needed_bytes, gpu.free_bytes(place)
    refusal = InputError(
        f"{purpose} needs about {needed / 1e9:,.1f} GB on {device}, and {free / 1e9:,.1f} GB is free. "
        f"Use device cpu. {remedy}"
    )
    if needed > free:
        raise refusal
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise refusal from error
