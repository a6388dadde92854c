"""A surrogate model: a network for each dimension and size of cell, and the file that holds them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from kappafold._core.files import PathLike
from kappafold._core.stored import open_stored, write_stored
from kappafold.micro.surrogate.geometry import Geometry
from kappafold.micro.surrogate.network import new_weights
from kappafold.micro.surrogate.uncertainty import CALIBRATION_SHAPE

KIND = "surrogate model"
VERSION = 1
SHIPPED = Path(__file__).with_name("shipped.h5")

MAX_CONTRAST = 100


@dataclass(frozen=True)
class Network:
    """The float32 `weights` for one `geometry`, with the `calibration` of their stated errors.

    `roughest` is the highest mean roughness of an image's mixed windows that the calibration covered.
    """

    geometry: Geometry
    weights: dict[str, np.ndarray]
    calibration: np.ndarray
    roughest: float


Surrogate = tuple[Network, ...]
"""Networks, with coarser cells first."""


def load_surrogate(model: PathLike | None = None) -> Surrogate:
    """The model in a file. None or "shipped" is the package's own, and "unlearned" that one with nothing learned."""
    if model is None or model == "shipped":
        return _shipped()
    if model == "unlearned":
        return tuple(
            replace(
                each, weights=new_weights(each.geometry, (1,)), calibration=np.full(CALIBRATION_SHAPE, np.nan)
            )
            for each in _shipped()
        )
    with open_stored(model, KIND, VERSION) as file:
        networks = [
            Network(
                Geometry(*group.attrs["geometry"].tolist()),
                {name: values[...] for name, values in group["weights"].items()},
                group["calibration"][...],
                float(group.attrs["roughest"]),
            )
            for group in file.values()
        ]
    return tuple(sorted(networks, key=lambda network: -network.geometry.cell))


def save_surrogate(
    path: PathLike, networks: Sequence[Network], made_with: Mapping[str, Any], *, force: bool
) -> None:
    with write_stored(path, KIND, VERSION, made_with, force=force) as file:
        for network in networks:
            geometry = network.geometry
            group = file.create_group(f"{geometry.dimensions}d_cell{geometry.cell}")
            group.attrs.update(
                geometry=[geometry.dimensions, geometry.cell, geometry.margin], roughest=network.roughest
            )
            group["calibration"] = network.calibration
            group.create_group("weights").update(network.weights)


@cache
def _shipped() -> Surrogate:
    return load_surrogate(SHIPPED)
