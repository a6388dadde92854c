"""Choosing where the solver runs. The iteration is the same everywhere, and only the backend differs."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np

from kappafold._core.errors import InputError, TooLargeError, require_extra
from kappafold._core.memory import available_bytes, require_memory
from kappafold.micro.solver.backends.cpu import CpuBackend
from kappafold.micro.solver.protocols import Backend

if TYPE_CHECKING:
    import torch

TORCH_ON_CPU = "torch-cpu"
"""The GPU's code on torch's CPU device. It is slow, and is there to check that code without a GPU."""


def backend_for(device: str, dtype: type[np.floating]) -> Backend:
    if device == "cpu":
        return CpuBackend(dtype)
    place = torch_device(device)
    from kappafold.micro.solver.backends.gpu import TorchBackend

    return TorchBackend(device, place, dtype)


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


def room_for(device: str, bytes_each: float) -> int:
    """How many problems of this size fit in half of the device's free memory, and at least 1."""
    if device == "cpu":
        return max(1, int(available_bytes() / 2 / bytes_each))
    place = torch_device(device)
    from kappafold.micro.solver.backends import gpu

    return max(1, int(gpu.free_bytes(place) / 2 / (gpu.MEMORY_FACTOR * bytes_each)))


@contextmanager
def device_memory(device: str, needed_bytes: float, purpose: str, remedy: str) -> Iterator[None]:
    """Refuse work that will not fit on `device`, and name the cause if it runs out all the same."""
    if device == "cpu":
        require_memory(needed_bytes, purpose, remedy)
        yield
        return
    place = torch_device(device)
    import torch

    from kappafold.micro.solver.backends import gpu

    needed, free = gpu.MEMORY_FACTOR * needed_bytes, gpu.free_bytes(place)
    refusal = TooLargeError(
        f"{purpose} needs about {needed / 1e9:,.1f} GB on {device}, and {free / 1e9:,.1f} GB is free. "
        f"Use device cpu. {remedy}"
    )
    if needed > free:
        raise refusal
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise refusal from error
