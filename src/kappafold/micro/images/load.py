"""Reading a file as phase labels."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from kappafold._core.errors import InputError
from kappafold._core.files import PathLike
from kappafold._core.notices import notices
from kappafold.micro.images import segment
from kappafold.micro.images.crop import Crop, box_shape, crop_box
from kappafold.micro.images.formats.arrays import names_labels
from kappafold.micro.images.formats.open import open_image
from kappafold.micro.images.formats.stored import ReadOptions
from kappafold.micro.regions import box_text
from kappafold.micro.sample import Sample, checked_spacing

MAX_PHASES = 64


def load_sample(
    path: PathLike,
    *,
    spacing: Any = None,
    threshold: segment.Threshold | None = None,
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
        spacing: a voxel's size along (z,) y and x, or one size for all. It replaces what the file states,
            and is needed where that is incomplete.
        threshold: segments a grey-scale scan into the labels 0, 1, ... It is one level, several, or "otsu".
            A pixel at a threshold belongs to the brighter phase.
        crop: the part to keep, as in "y=:880", "0:100,0:100,0:100" or `np.s_[:880, :]`. It is cut first.
        shape, dtype: the layout of a raw file, whose last axis runs fastest. The default type is uint8.
        array: the name of the image in a file that holds several. The end of its path is enough.
        colour: whether an axis of 3 or 4, or a palette, holds colours, where the file leaves that open.
        max_phases: with more levels than this and no threshold, the image is refused as a grey-scale scan,
            unless its name in the file says that they are labels.
    """
    path, unit = Path(path).expanduser(), None
    levels = None if threshold is None else segment.threshold_levels(threshold)
    with open_image(path, ReadOptions(shape, dtype, array, colour, threshold is not None)) as image:
        box = crop_box(crop, image.shape)
        if spacing is None:
            spacing, unit = image.voxel.spacing(box_shape(box)), image.voxel.unit
        if spacing is not None:
            spacing = checked_spacing(spacing, len(box))
        values = np.ascontiguousarray(image.read(box))
        segment.check_finite(values)
        if threshold is not None and levels is None:
            levels = np.array([segment.otsu(values)])
            notices.info("%s: Otsu's threshold is %.8g.", path, levels[0])
        if levels is not None:
            labels = segment.apply_thresholds(values, levels)
        else:
            are_labels = names_labels(image.array) and values.dtype.kind in "iu"
            labels = segment.levels_as_labels(values, None if are_labels else max_phases)
    history = {
        "file": str(path),
        "array": image.array,
        "crop": None if crop is None else box_text(box),
        "threshold": None if levels is None else levels.tolist(),
    }
    # `Sample` would refuse a volume of bytes with this shape as a colour picture.
    if labels.dtype == np.uint8 and labels.shape[2:] in ((3,), (4,)):
        labels = labels.astype(np.uint16)
    return Sample(labels, spacing, unit=unit, history={k: v for k, v in history.items() if v is not None})


def load(path: PathLike, **options: Any) -> np.ndarray:
    """Read a file as a bare (y, x) or (z, y, x) array of phase labels, with the options of `load_sample`.

    An array is solved as cubes, so voxels of any other shape are refused. `spacing=1` declares them cubes.
    """
    sample = load_sample(path, **options)
    sizes = sample.spacing or (1,) * len(sample.shape)
    if len({size for size, count in zip(sizes, sample.shape, strict=True) if count > 1}) > 1:
        raise InputError(
            f"{path}: Its voxels measure {' x '.join(f'{size:g}' for size in sizes)}, and bare labels would be "
            "solved as cubes. Read it with micro.load_sample, which keeps their size."
        )
    return sample.labels
