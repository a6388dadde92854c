"""Fitting one network to solved images.

The tensor is a minimum of the energy, so its derivative by a link's conductance is that link's product of
temperature drops (the envelope theorem). Nothing is back-propagated through the solver.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from kappafold.micro.learn.loop import Schedule, minimise
from kappafold.micro.learn.optimisers import soap
from kappafold.micro.learn.surrogate.examples import Examples
from kappafold.micro.solver.backends import backend_for, torch_device
from kappafold.micro.solver.grid import Array
from kappafold.micro.surrogate.circuit import Circuit
from kappafold.micro.surrogate.geometry import Geometry
from kappafold.micro.surrogate.layout import cell_count, lay_out
from kappafold.micro.surrogate.model import Network
from kappafold.micro.surrogate.network import run_network
from kappafold.micro.surrogate.uncertainty import propagate_errors
from kappafold.micro.surrogate.windows import Windows

_CELLS_A_STEP = 6_000
_FEWEST_IMAGES = 4
_WARM_UP_STEPS = 50
_UNCERTAINTY_WEIGHT = 20
"""At this weight, about a twentieth of the hidden layers' gradient comes from fitting the uncertainty."""
_BIAS = 0.08
"""The share of the links' errors that is taken to be systematic. Calibration replaces it."""


def fit(
    network: Network,
    training_sets: Sequence[tuple[Examples, float]],
    steps: int,
    rate: float,
    *,
    seed: int = 0,
    device: str = "cpu",
    progress: Callable[[float], None] = lambda done: None,
) -> Network:
    """`network` after `steps` steps, each on examples from one of the `training_sets`, drawn by its share."""
    where, random = torch_device(device), np.random.default_rng(seed)
    weights = {
        name: torch.tensor(values, device=where, requires_grad=True)
        for name, values in network.weights.items()
    }
    shares = np.array([share for _, share in training_sets])

    def next_loss(step: int) -> Tensor:
        examples = training_sets[random.choice(len(training_sets), p=shares / shares.sum())][0]
        size = max(_FEWEST_IMAGES, _CELLS_A_STEP // cell_count(examples.shape, network.geometry.cell))
        picked = random.choice(len(examples), min(size, len(examples)), replace=False)
        return batch_loss(network.geometry, weights, examples, picked, random)

    minimise(weights, next_loss, Schedule(steps, rate, soap, warm_up=_WARM_UP_STEPS / steps), progress)
    return replace(network, weights={name: values.detach().cpu().numpy() for name, values in weights.items()})


def batch_loss(
    geometry: Geometry,
    weights: dict[str, Tensor],
    examples: Examples,
    picked: np.ndarray,
    random: np.random.Generator,
) -> Tensor:
    """The relative error of the `picked` examples, on grids laid at random, plus their uncertainty's misfit."""
    where, d = weights["gate"].device, geometry.dimensions

    def on_device(values: Array) -> Tensor:
        return torch.as_tensor(values, dtype=torch.float32, device=where)

    def add(values: Tensor, rows: np.ndarray, count: int) -> Tensor:
        return values.new_zeros(count, values.shape[1]).index_add(
            0, torch.as_tensor(rows, device=where), values
        )

    images, t, true = examples.images(picked), examples.log_contrast[picked], examples.tensors[picked]
    windows = Windows(
        images, lay_out(images, geometry.cell, geometry.margin, examples.periodic, random), geometry
    )
    inputs = on_device(windows.read(slice(None)))
    factors, link_std = run_network(
        torch, weights, on_device(geometry.fractions), inputs, on_device(t[windows.items, None])
    )
    # Solves this small are quickest on the host, wherever the network is.
    circuit = Circuit(windows, factors.detach().cpu().numpy(), t, backend_for("cpu", np.float32))
    drops, defined = circuit.drops(slice(None)), np.ones((d, d)) if examples.periodic else np.eye(d)

    # Errors are counted in a unit that grows with the contrast as they do, and shrinks with the image.
    unit = np.linalg.norm(true, axis=(1, 2)) * t**2 * 2e-3 / math.sqrt(windows.layout.narrow.size)
    residuals = (circuit.tensor - true) / unit[:, None, None]
    # The loss is the error, not its square, or a few narrow gaps would outweigh all else.
    sizes = np.sqrt((residuals**2).sum(axis=(1, 2)) + 0.1)
    tensor_gradients = (residuals * ((2 + t) / 4 / sizes / unit)[:, None, None]).astype(np.float32)[
        windows.items
    ]
    link_gradients = sum(
        (1 + (i != j)) * tensor_gradients[:, i, j, None] * drops[i] * drops[j]
        for i, j in np.argwhere(np.tril(defined))
    )
    loss = (on_device(link_gradients) * factors).sum()

    shifts = (on_device(drops**2) * (factors.detach() * link_std)).sum(dim=2).T / on_device(
        unit[windows.items, None]
    )
    propagated = propagate_errors(windows, shifts, inputs[:, -1], add)
    variances = propagated.scatter + _BIAS**2 * propagated.total[:, :, None] * propagated.total[:, None, :]
    variances = variances * on_device(0.5 + 0.5 * np.eye(d)) + 1e-3
    # Student's t with five degrees of freedom, so that a rare large error does not inflate every uncertainty.
    log_likelihood = -variances.log() / 2 - 3 * torch.log1p(on_device(residuals**2) / variances / 5)
    misfit = -(log_likelihood * on_device(defined / defined.sum())).sum()
    return (loss + _UNCERTAINTY_WEIGHT * misfit) / len(picked)
