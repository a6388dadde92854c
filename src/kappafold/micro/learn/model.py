"""A trained hybrid model: its file, and its predictions."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import h5py
import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from kappafold._core.errors import InputError
from kappafold._core.files import PathLike
from kappafold._core.jobs import run_jobs
from kappafold._core.stored import made_with, open_stored, write_stored
from kappafold.micro.conduction.material import Conductivities, phase_tensors
from kappafold.micro.dataset.scores import Errors, from_mandel, without_undefined
from kappafold.micro.descriptors.cells import cell_features
from kappafold.micro.descriptors.describe import Describer
from kappafold.micro.descriptors.phases import as_images, indicator
from kappafold.micro.labels import count_labels, match_phases, total_counts
from kappafold.micro.learn.hybrid import BRANCHES, DESCRIPTORS, HybridNetwork
from kappafold.micro.learn.inception import INCEPTIONS
from kappafold.micro.learn.inputs import Inputs, pool
from kappafold.micro.learn.symmetry import (
    descriptor_symmetries,
    symmetries_of,
    transform_images,
    transform_targets,
)
from kappafold.micro.solver.backends import torch_device

KIND = "hybrid model"
VERSION = 2
_FORMAT_1: dict[str, Any] = {"boundary": "periodic", "corrects_staircase": False}
"""What format 1 does not state."""
_ARRAYS = ("basis", "limits", "seen")
_BATCH_PIXELS = 2**19
_EXACT = "Use micro solve, or train a model on such images."
# An image is refused if one of these descriptors lies outside the training range by more than the margin.
_RANGE_CHECKED = {
    "fraction": "inclusion fraction",
    "edge_x_mean": "edge density",
    "edge_y_mean": "edge density",
}
_RANGE_MARGIN = 0.1
_ROUNDING = 0.025
"""How far a contrast may lie outside the trained ones: 0.33 for 1/3, 0.17 for 1/6 and 0.14 for 1/7 all pass."""
_ERROR_PER_ROUNDING = 0.1
"""The relative error that this adds, over the relative distance to the nearest trained contrast."""


@dataclass(frozen=True)
class HybridDesign:
    """What is trained, and how. The fields are `train`'s options."""

    model: str = "hybrid"
    network: str = "compact"
    contrasts: tuple[float, ...] = (5.0,)
    augment: bool = True
    steps: int = 3000
    seed: int = 0

    @property
    def side(self) -> int | None:
        """The side of the pooled images, or None for a model that needs none."""
        return INCEPTIONS[self.network].side if "image" in BRANCHES[self.model] else None


@dataclass(frozen=True)
class HybridPrediction:
    """(images, 2, 2) element tensors. `std` is their terms' RMS error on the validation images.

    Between plates the off-diagonal terms are NaN.
    """

    tensor: np.ndarray
    std: np.ndarray


@dataclass(frozen=True, eq=False)
class HybridModel:
    """A trained network with all that it needs. `errors` are on validation images, at each of its contrasts.

    `limits` is (2, 51), the lowest and highest descriptors of the training images, and `seen` has those
    images' microstructure keys. `corrects_staircase` is whether `micro.predict` takes its element tensors on to
    `solve`'s default. A model from format 1 keeps the answers that it gave.
    """

    design: HybridDesign
    shape: tuple[int, ...]
    errors: tuple[Errors, ...]
    basis: np.ndarray = field(repr=False)
    limits: np.ndarray = field(repr=False)
    seen: np.ndarray = field(repr=False)
    network: HybridNetwork = field(repr=False)
    corrects_staircase: bool = True

    @property
    def boundary(self) -> str:
        """That of its training labels, and so of its answers: "periodic" or "plates"."""
        return self.network.boundary

    def predict(self, images: Any, conductivity: Conductivities) -> HybridPrediction:
        """The tensors of one two-phase image or several, given conductivities as for `solve`.

        The brighter phase is the inclusion. A size, contrast, fraction or edge density outside the training's
        is refused.
        """
        batch = as_images(images)
        for image in batch:
            self.check_shape(image.shape)
        inclusion, matrix, contrast = _two_phases(batch, conductivity)
        inputs = self.inputs_of(indicator(image, inclusion) for image in batch)
        self._check_in_range(inputs)
        tensors = matrix * from_mandel(self.targets(inputs, [contrast])[:, 0])
        level, levels = np.log(contrast), np.log(self.design.contrasts)
        rms = np.hypot(
            np.interp(level, levels, [errors.rms for errors in self.errors]),
            _ERROR_PER_ROUNDING * (level - level.clip(levels[0], levels[-1])),
        )
        defined = without_undefined(np.ones((2, 2)), self.boundary)
        std = rms * np.linalg.norm(tensors, axis=(1, 2), keepdims=True) / np.sqrt(np.nansum(defined))
        return HybridPrediction(tensors * defined, std * defined)

    def inputs_of(self, images: Iterable[np.ndarray]) -> Inputs:
        """What the network needs of uint8 0/1 images."""
        describer, side = Describer(self.basis), self.design.side

        def sample(image: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
            if "features" in self.network.branches:
                values = describer(image)
            else:
                cheap = cell_features(image, describer.cells)
                values = np.concatenate([[image.mean()], np.zeros(DESCRIPTORS - 1 - len(cheap)), cheap])
            return values, pool(image, side) if side else None

        descriptors, pooled = zip(*run_jobs(sample, images), strict=True)
        return Inputs(np.array(descriptors, np.float32), np.array(pooled) if side else None)

    def targets(
        self, inputs: Inputs, contrasts: Sequence[float], symmetries: Sequence[int] | None = None
    ) -> np.ndarray:
        """(n, contrasts, 3) targets: the mean over `symmetries` of each image, by default all that keep its shape."""
        self.check_contrasts(contrasts)
        symmetries = symmetries_of(self.shape) if symmetries is None else symmetries
        total = np.zeros((len(inputs), len(contrasts), 3))
        for symmetry in symmetries:
            pooled = None if inputs.pooled is None else transform_images(inputs.pooled, symmetry)
            turned = Inputs(inputs.descriptors @ self._descriptor_symmetries[symmetry], pooled)
            total += transform_targets(run_network(self.network, turned, contrasts), symmetry)
        return total / len(symmetries)

    def check_shape(self, shape: tuple[int, ...]) -> None:
        """Raise unless the model was trained on images of this shape."""
        if shape != self.shape:
            raise InputError(
                f"An image has shape {shape}, and the model was trained on {self.shape}. {_EXACT}"
            )

    def save(self, path: PathLike, *, force: bool = False) -> None:
        """Write the model with its scalers and basis."""
        facts = {name: getattr(self, name) for name in ("design", "shape", "errors", *_FORMAT_1)}
        with write_stored(path, KIND, VERSION, facts, force=force) as file:
            for name in _ARRAYS:
                file.create_dataset(name, data=getattr(self, name), compression="gzip")
            write_tensors(file, weights=self.network.state_dict())

    @cached_property
    def _descriptor_symmetries(self) -> np.ndarray:
        return descriptor_symmetries(Describer(self.basis))

    def check_contrasts(self, contrasts: Sequence[float]) -> None:
        """Raise unless the model was trained for these contrasts, to within rounding."""
        low, high = min(self.design.contrasts), max(self.design.contrasts)
        for contrast in contrasts:
            if not low / (1 + _ROUNDING) <= contrast <= high * (1 + _ROUNDING):
                trained = f"{low:g}" if low == high else f"{low:g} to {high:g}"
                raise InputError(
                    f"The contrast, the darker phase's conductivity over the brighter's, is {contrast:g}, and "
                    f"the model was trained for {trained}. Use micro solve, or train with another --contrast."
                )

    def _check_in_range(self, inputs: Inputs) -> None:
        for name, meaning in _RANGE_CHECKED.items():
            column = Describer().names.index(name)
            values, (low, high) = inputs.descriptors[:, column], self.limits[:, column]
            distances = np.maximum(low - values, values - high)
            if distances.max() > _RANGE_MARGIN * (high - low) + 1e-3 * high:
                raise InputError(
                    f"An image's {meaning} is {values[distances.argmax()]:.3g}, and the model was trained on "
                    f"{low:.3g} to {high:.3g}. {_EXACT}"
                )


def load_model(path: PathLike, *, device: str = "cpu") -> HybridModel:
    """Read a model that `train` wrote."""
    place = torch_device(device)
    with open_stored(path, KIND, VERSION) as file:
        facts = _FORMAT_1 | made_with(file)
        design = HybridDesign(**{**facts["design"], "contrasts": tuple(facts["design"]["contrasts"])})
        network = new_network(design, facts["boundary"], place)
        network.load_state_dict(read_tensors(file["weights"], place))
        errors = tuple(Errors(**each) for each in facts["errors"])
        arrays = {name: file[name][...] for name in _ARRAYS}
        shape, corrects = tuple(facts["shape"]), bool(facts["corrects_staircase"])
        return HybridModel(design, shape, errors, network=network, corrects_staircase=corrects, **arrays)


class _OwnRandomNumbers(TorchFunctionMode):
    """Layers that this thread builds draw their weights from `seed`, and not from the process's generator."""

    def __init__(self, seed: int) -> None:
        self.generator = torch.Generator().manual_seed(seed)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        draws = func.__name__.endswith(("randn", "uniform_", "normal_"))
        return func(*args, **(kwargs or {}) | ({"generator": self.generator} if draws else {}))


def new_network(design: HybridDesign, boundary: str, device: torch.device) -> HybridNetwork:
    """A network whose first weights depend on the design's seed alone."""
    with _OwnRandomNumbers(design.seed):
        network = HybridNetwork(design.model, design.network, design.contrasts, boundary)
    return network.to(device)


def as_tensors(network: HybridNetwork, inputs: Inputs, contrasts: Sequence[float]) -> tuple[Any, ...]:
    """The arguments of `network`, on its device."""
    arrays = (inputs.descriptors, inputs.pooled, np.array(contrasts, np.float32))
    place = network.offset.device
    return tuple(None if array is None else torch.from_numpy(array.copy()).to(place) for array in arrays)


def run_network(
    network: HybridNetwork, inputs: Inputs, contrasts: Sequence[float], active: Sequence[str] | None = None
) -> np.ndarray:
    """(n, contrasts, 3) targets, a batch at a time."""
    size = max(1, _BATCH_PIXELS // (128 if inputs.pooled is None else inputs.pooled[0].size))
    with torch.inference_mode():
        batches = (inputs[start : start + size] for start in range(0, len(inputs), size))
        outputs = [network(*as_tensors(network, batch, contrasts), active) for batch in batches]
    return torch.cat(outputs).cpu().numpy()


def write_tensors(file: h5py.File, **groups: Mapping[str, Tensor]) -> None:
    """Store each set of named tensors as a new group."""
    for group, tensors in groups.items():
        file.create_group(group).update({name: tensor.cpu().numpy() for name, tensor in tensors.items()})


def read_tensors(group: h5py.Group, device: torch.device) -> dict[str, Tensor]:
    """One group that `write_tensors` stored."""
    return {name: torch.as_tensor(values[...], device=device) for name, values in group.items()}


def _two_phases(images: Sequence[np.ndarray], conductivity: Conductivities) -> tuple[Any, float, float]:
    """The inclusions' label, the matrix's conductivity and the contrast."""
    counts = total_counts([count_labels(image) for image in images])
    tensors = phase_tensors(match_phases(conductivity, counts), 2)
    if len(tensors) != 2 or not all(
        k[0, 0] > 0 and (k == k[0, 0] * np.eye(2)).all() for k in tensors.values()
    ):
        raise InputError("A hybrid model needs two isotropic phases that both conduct. Use micro solve.")
    (_, matrix), (label, inclusion) = tensors.items()
    return label, float(matrix[0, 0]), float(matrix[0, 0] / inclusion[0, 0])
