"""An image's phase labels, together with what is known of its voxels and where it came from."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np

from kappafold._core.errors import InputError
from kappafold.micro.labels import as_labels

MAX_ASPECT = 1e3


@dataclass(frozen=True, eq=False)
class Sample:
    """A 2D or 3D image of phases. It is accepted wherever an image is.

    Attributes:
        labels: (y, x) or (z, y, x), each voxel's phase.
        spacing: a voxel's size along each array axis, or one size for all. None means cubes of unknown size.
        unit: "m" if `spacing` is in metres, as it is whenever a file states a length. None if it is not known.
        history: how the labels were made, such as the file, crop and threshold.
    """

    labels: np.ndarray
    spacing: Any = None
    _: KW_ONLY
    unit: str | None = None
    history: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        object.__setattr__(self, "labels", as_labels(self.labels))
        if self.spacing is not None:
            object.__setattr__(self, "spacing", checked_spacing(self.spacing, self.labels.ndim))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.labels.shape


def as_sample(image: Any, spacing: Any = None) -> Sample:
    """An array or a `Sample` as a `Sample`. A `spacing` replaces its own."""
    if not isinstance(image, Sample):
        return Sample(image, spacing)
    return image if spacing is None else Sample(image.labels, spacing, history=image.history)


def checked_spacing(spacing: Any, dimensions: int) -> tuple[float, ...]:
    """A voxel's size along each axis."""
    try:
        sizes = np.broadcast_to(np.asarray(spacing, np.float64), dimensions)
    except (TypeError, ValueError):
        raise InputError(
            f"spacing is {spacing!r}, and must be one size for each of {dimensions} axes."
        ) from None
    if not (np.isfinite(sizes).all() and sizes.min() > 0 and sizes.max() <= MAX_ASPECT * sizes.min()):
        raise InputError(
            f"spacing is {spacing!r}, and must be positive sizes within a factor of {MAX_ASPECT:g}."
        )
    return tuple(sizes.tolist())
