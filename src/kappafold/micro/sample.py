"""An image's phase labels, together with what is known of its voxels and where it came from."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any

import numpy as np

from kappafold._core.display import Plotted
from kappafold._core.errors import InputError
from kappafold.micro.labels import as_labels
from kappafold.micro.orientation.given import checked_orientation
from kappafold.micro.segmentation import Segmentation
from kappafold.micro.spacing import checked_spacing

UNITLESS = "unitless_spacing"
"""In a history, it says that the spacing is a file's, which gives it no unit. Such sizes are often just 1."""


@dataclass(frozen=True, eq=False)
class Sample(Plotted):
    """A 2D or 3D image of phases. It is accepted wherever an image is.

    Attributes:
        labels: (y, x) or (z, y, x), each voxel's phase.
        spacing: a voxel's size along each array axis, or one size for all. None means cubes of unknown size.
            It may be text with a unit, such as "1.3um" or "2,1,1 mm".
        mask: booleans of the labels' shape, True inside the sample. What lies outside counts in nothing. It may
            be given as one section, which then holds for every slice. It is None where nothing lies outside,
            or where that is yet to be looked for. `mask=True` says that nothing does.
        orientation: how the phases lie, whose tensors are then given in their own axes. For fibres it is a direction
            for each voxel, (*shape, d) with its components in array axes, and 0 where there is none. For grains it
            is scipy's `Rotation` with one for each label, a dict of them, or `Grains`. A rotation takes a grain's
            own axes 1, 2, 3 to the image's x, y, z, as Bunge's angles do in `Rotation.from_euler("ZXZ", ...)`.
        unit: "m" if `spacing` is in metres, as it is whenever a file states a length. None if it is not known.
            Another length, such as "um", is turned into metres.
        history: how the labels were made, such as the file, crop and threshold.
        segmentation: the grey values behind the labels, if they come from a threshold.
        outside_known: whether `mask` is settled. If not, `solve` looks for an outside in the labels.
    """

    _VIEW = "micro.sample"

    labels: np.ndarray
    spacing: Any = None
    mask: Any = None
    orientation: Any = field(default=None, repr=False)
    _: KW_ONLY
    unit: str | None = None
    history: Mapping[str, Any] = field(default_factory=dict)
    segmentation: Segmentation | None = field(default=None, repr=False)
    outside_known: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "labels", as_labels(self.labels))
        if self.spacing is not None:
            sizes, unit = checked_spacing(self.spacing, self.labels.ndim, self.unit)
            object.__setattr__(self, "spacing", sizes)
            object.__setattr__(self, "unit", unit)
        if self.mask is not None:
            object.__setattr__(self, "mask", checked_mask(self.mask, self.shape))
            object.__setattr__(self, "outside_known", True)
        if self.orientation is not None:
            object.__setattr__(self, "orientation", checked_orientation(self.orientation, self.labels))

    def __repr__(self) -> str:
        return f"<Sample: {' x '.join(map(str, self.shape))} pixels{', masked' * (self.mask is not None)}>"

    @property
    def shape(self) -> tuple[int, ...]:
        return self.labels.shape

    def cut(self, box: tuple[slice, ...], mask: np.ndarray | None = None) -> "Sample":
        """The voxels in `box`, without a copy, and with `mask` in place of this sample's."""
        labels, segmentation = self.labels[box], self.segmentation and self.segmentation.cut(box)
        return replace(
            self,
            labels=not_a_colour_picture(labels),
            mask=mask,
            orientation=None if self.orientation is None else self.orientation[box],
            segmentation=segmentation,
            outside_known=True,
        )


def as_sample(image: Any, spacing: Any = None) -> Sample:
    """An array or a `Sample` as a `Sample`. A `spacing` replaces its own."""
    if not isinstance(image, Sample):
        return Sample(image, spacing)
    if spacing is None:
        return image
    history = {step: value for step, value in image.history.items() if step != UNITLESS}
    return replace(image, spacing=spacing, unit=None, history=history)


def not_a_colour_picture(labels: np.ndarray) -> np.ndarray:
    """Labels in a form that `Sample` takes. It refuses a volume of bytes whose last axis has 3 or 4 of them."""
    return (
        labels.astype(np.uint16) if labels.dtype == np.uint8 and labels.shape[2:] in ((3,), (4,)) else labels
    )


def checked_mask(mask: Any, shape: tuple[int, ...]) -> np.ndarray | None:
    """Booleans of `shape`, which are True where `mask` is not 0. None if it leaves nothing out."""
    given = np.asarray(mask)
    fits = given.shape in ((), shape[-2:]) or (
        given.ndim == len(shape)
        and all(own in (1, size) for own, size in zip(given.shape, shape, strict=True))
    )
    if given.dtype.kind not in "biuf" or not fits:
        raise InputError(
            f"The mask holds {given.dtype} of shape {given.shape}, and must be booleans of the image's shape "
            f"{shape}, or of one slice."
        )
    inside = given.astype(bool, copy=False)
    if not inside.any():
        raise InputError(
            "The mask leaves nothing of the image. It must be True, or not 0, inside the sample."
        )
    return None if inside.all() else np.broadcast_to(inside, shape)


def axis_names(dimensions: int) -> str:
    """The array axes as people name them: "yx" or "zyx"."""
    return "zyx"[-dimensions:]
