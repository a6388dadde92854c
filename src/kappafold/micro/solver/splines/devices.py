"""Choosing the `Spectra` that suits a device."""

from typing import Any

import numpy as np

from kappafold.micro.solver.backends import backend_for
from kappafold.micro.solver.splines.cpu import CpuSpectra
from kappafold.micro.solver.splines.space import Space, Spectra


def spectra_for(
    space: Space, numbers: np.ndarray, codes: np.ndarray, kinds: int, device: str, dtype: Any
) -> Spectra:
    """For images of `codes` (batch, *cells) below `kinds`. `numbers` go to the space's `expand` and `contract`."""
    if device == "cpu":
        return CpuSpectra(space, numbers, codes, kinds, dtype)
    from kappafold.micro.solver.splines.gpu import TorchSpectra

    return TorchSpectra(space, numbers, codes, backend_for(device, dtype))
