"""One network's answer for a batch of images, from pixels to tensor."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from itertools import count

import numpy as np

from kappafold._core.jobs import split, stop_if_cancelled
from kappafold._core.progress import Progress, silent
from kappafold.micro.solver.backends import backend_for
from kappafold.micro.surrogate.circuit import Circuit
from kappafold.micro.surrogate.geometry import Geometry
from kappafold.micro.surrogate.layout import cell_count, lay_out
from kappafold.micro.surrogate.model import Network
from kappafold.micro.surrogate.network import run_network
from kappafold.micro.surrogate.uncertainty import ROUGH_TAIL, PropagatedErrors, propagate_errors, sum_rows
from kappafold.micro.surrogate.windows import Windows

_CROWDED = 0.5
_CELLS_AT_ONCE = {True: 2048, False: 2**17}
"""Windows that go through the network together: on the CPU, few enough to stay in cache."""


@dataclass(frozen=True)
class CoarseSolution:
    """`tensor` is (batch, d, d) for a good phase of 1, and `roughness` each image's mean over its mixed windows."""

    tensor: np.ndarray
    propagated: PropagatedErrors
    roughness: np.ndarray


def windows_of(images: np.ndarray, geometry: Geometry, periodic: bool) -> Windows:
    """The windows of `images` (batch, *shape), which hold 1 in the poor phase."""
    return Windows(images, lay_out(images, geometry.cell, geometry.margin, periodic), geometry)


def is_crowded(windows: Windows) -> np.ndarray:
    """For each image, whether so many of its cells are mixed that finer ones suit it better."""
    return np.bincount(windows.items, minlength=len(windows.states)) > _CROWDED * windows.layout.narrow.size


def estimate(
    network: Network,
    windows: Windows,
    log_contrast: np.ndarray,
    device: str = "cpu",
    progress: Progress = silent,
) -> CoarseSolution:
    """Run the network on the mixed windows, and solve the circuit. `log_contrast` is (batch,)."""
    geometry, backend, cells = network.geometry, backend_for(device, np.float32), len(windows.mixed)
    library = import_module("numpy" if device == "cpu" else "torch")
    weights = {name: backend.put(values) for name, values in network.weights.items()}
    fractions, contrasts = backend.put(geometry.fractions), log_contrast.astype(np.float32)[:, None]
    factors, errors = np.empty((2, cells, len(geometry.links)), np.float32)
    roughness, shifts = np.empty(cells, np.float32), np.empty((cells, geometry.dimensions), np.float32)
    alike, size, finished = np.ptp(contrasts) == 0, _CELLS_AT_ONCE[device == "cpu"], count()

    def conduct(part: slice) -> None:
        inputs, t = windows.read(part), contrasts[:1] if alike else contrasts[windows.items[part]]
        conductances, link_std = run_network(library, weights, fractions, backend.put(inputs), backend.put(t))
        factors[part], errors[part] = backend.get(conductances), backend.get(conductances * link_std)
        roughness[part] = inputs[:, -1]
        progress("Running the network", next(finished) * size / cells)

    _in_parts(conduct, cells, size)
    progress("Solving the coarse cells", 0.0)
    circuit = Circuit(windows, factors, log_contrast, backend)

    def shift(part: slice) -> None:
        energies = circuit.drops(part)
        energies *= energies
        energies *= errors[part]
        shifts[part] = (energies @ np.ones(len(geometry.links), np.float32)).T

    _in_parts(shift, cells, 8 * _CELLS_AT_ONCE[True])
    sums = sum_rows(np.transpose([roughness, np.ones(cells)]), windows.items, len(log_contrast))
    propagated = propagate_errors(windows, shifts, roughness, tail=ROUGH_TAIL)
    return CoarseSolution(circuit.tensor, propagated, sums[:, 0] / np.maximum(sums[:, 1], 1))


def bytes_needed(geometry: Geometry, shape: tuple[int, ...]) -> float:
    """The peak memory for one image, if every cell is mixed."""
    return np.prod(shape, dtype=float) + cell_count(shape, geometry.cell) * (8 * len(geometry.links) + 160)


def _in_parts(function: Callable[[slice], None], total: int, size: int) -> None:
    def run(first: int, last: int) -> None:
        for part in range(first, last):
            function(slice(part * size, (part + 1) * size))
            stop_if_cancelled()

    split(run, -(-total // size))
