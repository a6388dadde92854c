"""The network: from a window and a contrast to a cell's conductances, and how far each may be off.

It is written once, in operations that numpy and torch share. Prediction runs it on numpy and training on torch.
"""

from collections.abc import Mapping
from types import ModuleType

import numpy as np

from kappafold.micro.solver.grid import Array
from kappafold.micro.surrogate.geometry import Geometry

_MIDDLE_LOG_CONTRAST = 2.3
_LARGEST_LOG = 3.0


def new_weights(geometry: Geometry, widths: tuple[int, ...], seed: int = 0) -> dict[str, np.ndarray]:
    """A network with hidden layers of these `widths`, which as yet corrects nothing."""
    random, sizes = np.random.default_rng(seed), (geometry.inputs, *widths)
    weights = {"gate": np.zeros((3, sizes[-1]))}
    for layer, width in enumerate(widths):
        weights[f"layer{layer}"] = random.normal(0, sizes[layer] ** -0.5, sizes[layer : layer + 2])
        weights[f"layer{layer}_bias"] = np.zeros((3, width))
    for head in ("links", "doubts"):  # as stored models name the factors and their errors
        weights[head] = np.zeros((sizes[-1], len(geometry.links)))
        weights[f"{head}_bias"] = np.zeros((3, len(geometry.links)))
    return {name: values.astype(np.float32) for name, values in weights.items()}


def run_network(
    library: ModuleType, weights: Mapping[str, Array], fractions: Array, inputs: Array, log_contrast: Array
) -> tuple[Array, Array]:
    """(factors, link_std), each (cells, links), for `inputs` (cells, n) and `log_contrast` (cells or 1, 1).

    With t the log contrast and f a link's share of the poor phase, its factor is exp(-t f + t^2 c / (4 + 2 t)).
    The network gives only c, so it cannot spoil the first order in t. `link_std` is a factor's relative error.
    """
    t, centred = log_contrast, log_contrast / _MIDDLE_LOG_CONTRAST - 1
    powers = library.hstack([library.ones_like(t), centred, centred**2 - 0.4])

    def affine(values: Array, name: str) -> Array:
        values = values @ weights[name]
        values += powers @ weights[f"{name}_bias"]
        return values

    hidden, layer = inputs, 0
    while f"layer{layer}" in weights:
        hidden, layer = affine(hidden, f"layer{layer}").clip(min=0), layer + 1
    hidden = hidden * (1 + powers @ weights["gate"])
    reach = t * t / (4 + 2 * t)
    logs = reach * affine(hidden, "links") - t * (inputs @ fractions + 0.5)
    link_std = reach / 10 * library.exp(affine(hidden, "doubts").clip(max=2 * _LARGEST_LOG))
    return library.exp(logs.clip(max=_LARGEST_LOG)), link_std
