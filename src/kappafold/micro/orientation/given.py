"""The forms in which a `Sample` holds its orientation."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from kappafold._core.errors import InputError
from kappafold.micro.labels import as_labels, count_labels, encode

if TYPE_CHECKING:
    from scipy.spatial.transform import Rotation


@dataclass(frozen=True, eq=False)
class Grains:
    """Grains that are numbered apart from the labels, so that one phase can have many.

    Attributes:
        numbers: each voxel's grain, in the labels' shape.
        rotations: scipy's, from each grain's own axes 1, 2, 3 to the image's x, y, z. There is one for each number in
            rising order, or one at each number's place. Without any, the grains have only their boundaries.
        index: each voxel's place in `rotations`. Give it where the rotation varies inside a grain.
    """

    numbers: np.ndarray
    rotations: "Rotation | None" = None
    _: KW_ONLY
    index: np.ndarray | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "numbers", as_labels(self.numbers))
        if self.numbers.dtype.kind == "f":
            raise InputError(f"The grains' numbers are {self.numbers.dtype}, and must be integers.")
        if self.rotations is not None and self.index is None:
            numbers = sorted(count_labels(self.numbers))
            object.__setattr__(self, "rotations", _one_each(self.rotations, numbers, "grain"))
            object.__setattr__(self, "index", encode(self.numbers, numbers))

    def __getitem__(self, box: tuple[slice, ...]) -> "Grains":
        return replace(self, numbers=self.numbers[box], index=None if self.index is None else self.index[box])


@dataclass(frozen=True, eq=False)
class LabelRotations:
    """The `rotations` of these `labels`."""

    labels: tuple[Any, ...]
    rotations: "Rotation"

    def __getitem__(self, box: tuple[slice, ...]) -> "LabelRotations":
        return self


Orientation = np.ndarray | Grains | LabelRotations
"""An array holds a direction for each voxel. Each can be indexed with a box of slices."""


def checked_orientation(given: Any, labels: np.ndarray) -> Orientation:
    """What a user gave for these labels, in one of the forms of `Orientation`."""
    if isinstance(given, LabelRotations):
        return given
    if isinstance(given, Grains):
        if given.numbers.shape != labels.shape:
            raise InputError(f"The grains have shape {given.numbers.shape}, and the labels {labels.shape}.")
        return given
    if isinstance(given, Mapping) or hasattr(
        given[0] if isinstance(given, list) and given else given, "as_quat"
    ):
        present = sorted(count_labels(labels))
        return LabelRotations(tuple(present), _one_each(given, present, "label"))
    directions = np.asarray(given)
    if directions.dtype.kind not in "iuf" or directions.shape not in {
        (*labels.shape, n) for n in (labels.ndim, 3)
    }:
        raise InputError(
            f"The orientation holds {directions.dtype} of shape {directions.shape}. Give a direction for each voxel, "
            f"in the shape {(*labels.shape, labels.ndim)}, or a scipy Rotation with one for each label."
        )
    return directions


def _one_each(given: Any, keys: list[Any], noun: str) -> "Rotation":
    """A rotation for each of the `keys`, which rise."""
    from scipy.spatial.transform import Rotation

    if isinstance(given, Mapping):
        if missing := [key for key in keys if key not in given]:
            raise InputError(f"No rotation is given for {noun} {missing[0]}.")
        given = [given[key] for key in keys]
    if not all(isinstance(each, Rotation) for each in (given if isinstance(given, list) else [given])):
        raise InputError(
            "Give rotations as scipy's Rotation, which reads Euler angles, quaternions and matrices."
        )
    rotations = Rotation.concatenate(given) if isinstance(given, list) else given
    if rotations.single:
        return Rotation.from_quat(np.tile(rotations.as_quat(), (len(keys), 1)))
    if len(rotations) == len(keys):
        return rotations
    if 0 <= keys[0] <= keys[-1] < len(rotations) and all(key == int(key) for key in keys):
        return rotations[np.array(keys, int)]
    raise InputError(
        f"There are {len(rotations)} rotations for {len(keys)} {noun}s, from {keys[0]} to {keys[-1]}. Give one for "
        f"each {noun} in rising order."
    )


def grain_numbers(orientation: Orientation | None) -> np.ndarray | None:
    """Each voxel's grain, where grains are numbered apart from the labels."""
    return orientation.numbers if isinstance(orientation, Grains) and np.ptp(orientation.numbers) else None


def texture(labels: np.ndarray, orientation: Orientation | None) -> np.ndarray:
    """The image that shows a sample's features best. A polycrystal of one phase has none in its labels."""
    if not isinstance(orientation, Grains):
        return labels
    numbers = grain_numbers(orientation)
    return numbers if numbers is not None else labels if orientation.index is None else orientation.index
