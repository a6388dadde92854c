"""The inverse Laplacian on any backend."""

import numpy as np

from kappafold.micro.solver.preconditioners.fourier_cpu import CpuFourier
from kappafold.micro.solver.preconditioners.laplacian import Laplacian
from kappafold.micro.solver.protocols import Backend, Preconditioner


def inverse_laplacian(laplacian: Laplacian, backend: Backend, min_eigenvalue: np.ndarray) -> Preconditioner:
    """L^-1, for an operator that lies between `min_eigenvalue` (batch,) times L and L."""
    if backend.device == "cpu":
        return CpuFourier(laplacian, backend.dtype, min_eigenvalue)
    from kappafold.micro.solver.preconditioners.fourier_gpu import TorchFourier

    return TorchFourier(laplacian, backend, min_eigenvalue)
