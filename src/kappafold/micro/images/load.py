"""Reading a file as phase labels."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from kappafold._core.errors import InputError
from kappafold._core.files import PathLike
from kappafold._core.notices import notices
from kappafold.micro.images.crop import Crop, box_shape, crop_box
from kappafold.micro.images.formats.arrays import names_labels
from kappafold.micro.images.formats.open import open_image
from kappafold.micro.images.formats.stored import ReadOptions, StoredImage
from kappafold.micro.images.masks import GIVEN, Mask, given_mask
from kappafold.micro.images.orient import orientation_source, oriented, stored_orientation
from kappafold.micro.images.outside.find import shifted, whole, with_outside
from kappafold.micro.images.thresholds import Threshold, levels_as_labels, threshold_levels, without_gaps
from kappafold.micro.regions import Box, box_text
from kappafold.micro.sample import UNITLESS, Sample, checked_mask, not_a_colour_picture
from kappafold.micro.spacing import checked_spacing

MAX_PHASES = 64


def load_sample(
    path: PathLike,
    *,
    spacing: Any = None,
    threshold: Threshold | None = None,
    phases: int | None = None,
    mask: Mask = "auto",
    orientation: PathLike | None = "auto",
    crop: Crop | None = None,
    shape: str | Sequence[int] | None = None,
    dtype: DTypeLike | None = None,
    array: str | None = None,
    colour: bool | None = None,
    max_phases: int = MAX_PHASES,
) -> Sample:
    """Read a picture, a stack, a folder of slices or an array file as phase labels with their voxel size.

    In a picture, a grey's label is the brightness that a viewer shows. Each other colour has a label of its
    own, and `solve` takes the colour in its place, as in `{"red": 1, "white": 0.2}`. A scan or an array
    keeps its numbers.

    Args:
        spacing: a voxel's size along (z,) y and x, or one size for all, such as "1.3um". It replaces what the
            file states, and is needed where that is incomplete.
        threshold: segments a grey-scale scan into the labels 0, 1, ... It is "auto", one level, several,
            or "otsu"; see `segment`. A pixel at a threshold belongs to the brighter phase.
        phases: how many "auto" is to find. The default is 2.
        mask: "auto" finds what lies outside the sample: a frame, a caption bar or the surround of a core. "none"
            keeps the whole image. Or booleans, or a file, that are not 0 inside the sample.
        orientation: "auto" takes the directions of a .vti file and the grains of a DREAM.3D one, and "none" leaves
            them. "estimate" finds fibres' directions in the image. Or it names such a file, or DAMASK's
            material.yaml, whose phases then become the labels.
        crop: the part to keep, as in "y=:880", "0:100,0:100,0:100" or `np.s_[:880, :]`. It is cut first.
        shape, dtype: the layout of a raw file, whose last axis runs fastest. The default type is uint8.
        array: the name of the image in a file that holds several. The end of its path is enough.
        colour: whether an axis of 3 or 4, or a palette, holds colours, where the file leaves that open.
        max_phases: with more levels than this and no threshold, the image is refused as a grey-scale scan,
            unless its name in the file says that they are labels.
    """
    layout = ReadOptions(shape, dtype, array, colour, threshold is not None)
    source = orientation_source(orientation)
    if threshold is not None:
        threshold_levels(threshold)
    with open_scan(path, layout, crop, spacing, mask) as scan:
        values = np.ascontiguousarray(scan.read(whole(scan.shape)))
        stored = stored_orientation(source, scan.image, scan.box)
    with naming_file(path):
        if threshold is None:
            labels = not_a_colour_picture(scan.as_labels(values, max_phases))
            sample = with_outside(Sample(labels, scan.spacing, scan.mask, outside_known=not scan.search))
        else:
            from kappafold.micro.images.segment import segment

            mask = scan.mask if scan.mask is not None else "auto" if scan.search else "none"
            sample = segment(
                not_a_colour_picture(values), phases, threshold=threshold, mask=mask, spacing=scan.spacing
            )
        sample = oriented(sample, values, source, stored)
    if sample.history.get("method") == "otsu":
        notices.info("%s: Otsu's threshold is %.8g.", path, *sample.history["threshold"])
    return replace(
        sample, unit=scan.unit, history={**scan.history, **sample.history, **scan.history}, outside_known=True
    )


@contextmanager
def naming_file(path: PathLike) -> Iterator[None]:
    """Start the message of a refusal with the file's name."""
    try:
        yield
    except InputError as error:
        name = f"{Path(path).expanduser()}: "
        error.args = (name + str(error).removeprefix(name),)
        raise


@dataclass(frozen=True)
class OpenScan:
    """The cropped `box` of an open file. `mask` is the user's or the file's, and `search` says to look for one."""

    image: StoredImage
    box: Box
    spacing: tuple[float, ...] | None
    unit: str | None
    mask: np.ndarray | None
    search: bool
    history: dict[str, Any]

    @property
    def shape(self) -> tuple[int, ...]:
        return box_shape(self.box)

    def read(self, box: Box) -> np.ndarray:
        """The values in a box that is counted from the crop's corner."""
        return without_gaps(
            self.image.read(shifted(box, self.box)), None if self.mask is None else self.mask[box]
        )

    def as_labels(self, values: np.ndarray, max_phases: int) -> np.ndarray:
        are_labels = names_labels(self.image.array) and values.dtype.kind in "iu"
        return levels_as_labels(values, None if are_labels else max_phases)


@contextmanager
def open_scan(
    path: PathLike, layout: ReadOptions, crop: Crop | None, spacing: Any, mask: Mask
) -> Iterator[OpenScan]:
    """Open a file with the options of `load_sample`, and read none of its image yet."""
    path, unit, stated = Path(path).expanduser(), None, spacing is not None
    with open_image(path, layout) as image:
        box = crop_box(crop, image.shape)
        if spacing is None:
            spacing, unit = image.voxel.spacing(box_shape(box)), image.voxel.unit
        if spacing is not None:
            spacing, unit = checked_spacing(spacing, len(box), unit)
        inside, search = given_mask(mask, image.shape, box)
        outside = None if inside is None else GIVEN
        if (
            search
            and image.marked
            and (inside := checked_mask(image.marked.inside(box), box_shape(box))) is not None
        ):
            outside, search = image.marked.kind, False
        history = {
            "file": str(path),
            "array": image.array,
            "crop": crop and box_text(box),
            "outside": outside,
            UNITLESS: not stated and spacing is not None and unit is None,
        }
        yield OpenScan(image, box, spacing, unit, inside, search, {k: v for k, v in history.items() if v})


def load(path: PathLike, **options: Any) -> np.ndarray:
    """Read a file as a bare (y, x) or (z, y, x) array of phase labels, with the options of `load_sample`.

    An array is solved as cubes, so voxels of any other shape are refused. `spacing=1` declares them cubes.
    So is an outside that `solve` could not find again in the labels.
    """
    sample = load_sample(path, **{"orientation": "none", **options})
    sizes = sample.spacing or (1,) * len(sample.shape)
    if len({size for size, count in zip(sizes, sample.shape, strict=True) if count > 1}) > 1:
        raise InputError(
            f"{path}: Its voxels measure {' x '.join(f'{size:g}' for size in sizes)}, and bare labels would be "
            "solved as cubes. Read it with micro.load_sample, which keeps their size."
        )
    if sample.mask is not None and not np.array_equal(with_outside(Sample(sample.labels)).mask, sample.mask):
        raise InputError(
            f"{path}: Part of it is {sample.history['outside']}, which bare labels would count as material. Read it "
            'with micro.load_sample, which keeps the mask, or give mask="none".'
        )
    return sample.labels
