"""A scan that is read a box at a time, since it may not fit in memory."""

import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from kappafold._core.errors import InputError
from kappafold._core.files import PathLike
from kappafold.micro.images.formats.open import open_image
from kappafold.micro.images.formats.stored import ReadOptions
from kappafold.micro.images.grey.plan import plan_scan
from kappafold.micro.images.grey.survey import Reader
from kappafold.micro.images.load import MAX_PHASES, naming_file, open_scan
from kappafold.micro.images.masks import Mask
from kappafold.micro.images.orient import orientation_source
from kappafold.micro.images.outside.find import find_outline, grid_indices, thinned, whole
from kappafold.micro.images.outside.outline import Outline
from kappafold.micro.images.thresholds import Threshold
from kappafold.micro.regions import Box, Region, mask_regions, regions
from kappafold.micro.sample import Sample, not_a_colour_picture

_OVERVIEW_SLICES, _OVERVIEW_SIDE, _COARSE_MASK = 32, 1024, 256


@dataclass(frozen=True)
class LargeScan:
    """A `Sample` but for its voxels. `cut(box)` gives those in a box, without a mask; `regions` say where to look."""

    shape: tuple[int, ...]
    spacing: tuple[float, ...] | None
    unit: str | None
    history: Mapping[str, Any]
    regions: list[Region]
    cut: Callable[[Box], Sample]
    oriented: bool

    def middle_slice(self) -> Sample:
        """For a picture. Its mask is what is solved."""
        inside, middle = np.zeros(self.shape[-2:], bool), self.shape[0] // 2
        for region in self.regions:
            inside[region.box[-2:]] |= (
                True if region.section is None else region.section[len(region.section) // 2]
            )
        box = (
            whole(self.shape) if len(self.shape) == 2 else (slice(middle, middle + 1), *whole(self.shape)[1:])
        )
        plane = self.cut(box)
        grey = plane.segmentation and plane.segmentation.cut((0,) * (len(box) - 2))  # type: ignore[arg-type]
        return Sample(
            plane.labels.reshape(inside.shape), self.spacing and self.spacing[-2:], inside, segmentation=grey
        )


def from_sample(sample: Sample) -> LargeScan:
    return LargeScan(
        sample.shape,
        sample.spacing,
        sample.unit,
        sample.history,
        regions(sample),
        sample.cut,
        sample.orientation is not None,
    )


def from_file(
    path: PathLike,
    *,
    spacing: Any = None,
    threshold: Threshold | None = None,
    phases: int | None = None,
    mask: Mask = "auto",
    orientation: PathLike | None = "auto",
    crop: Any = None,
    max_phases: int = MAX_PHASES,
    **layout: Any,
) -> LargeScan:
    """With the options of `load_sample`. Thresholds, shading and the outside are found on a survey of the whole."""
    path, options = Path(path).expanduser(), ReadOptions(**layout, brightness_only=threshold is not None)
    with open_scan(path, options, crop, spacing, mask) as scan:
        shape, recipe, outline = scan.shape, None, None
    if (source := orientation_source(orientation)) not in ("auto", "none"):
        raise InputError("Tiles take no orientation. Leave out --orientation (orientation=), or --tile.")
    oriented = source == "auto" and scan.image.orientation is not None

    def read(box: Box) -> np.ndarray:
        # Opened anew each time, since the pages of a mapped file would count as this process's memory.
        with open_image(path, options) as image:
            return np.ascontiguousarray(replace(scan, image=image).read(box))

    def cut(box: Box, read: Reader) -> Sample:
        segmentation = recipe.segmentation(read, box) if recipe else None
        if segmentation:
            labels = segmentation.labels()
        elif (labels := read(box)).dtype.kind == "f" and (labels % 1).any():
            raise InputError(
                f"{path}: It holds shades, and tiles need whole labels. Give --threshold (threshold=)."
            )
        with naming_file(path):
            labels = not_a_colour_picture(labels if segmentation else scan.as_labels(labels, max_phases))
        return Sample(labels, scan.spacing, True, segmentation=segmentation)

    if threshold is not None:
        with naming_file(path):
            recipe = plan_scan(read, shape, threshold, phases, scan.mask, scan.search, scan.spacing)
        outline = recipe.outline
    if scan.search and not (recipe and recipe.noisy):
        outline = _outline_of_labels(lambda box: cut(box, read).labels, shape)
    history = {**(recipe.history if recipe else {}), **({"outside": outline.kind} if outline else {})}
    found = (
        mask_regions(scan.mask) if scan.mask is not None else _regions(outline or Outline("", whole(shape)))
    )
    by_rows = _by_rows(read, shape)
    return LargeScan(
        shape,
        scan.spacing,
        scan.unit,
        {**scan.history, **history},
        found,
        lambda box: cut(box, by_rows),
        oriented,
    )


def _by_rows(read: Reader, shape: tuple[int, ...]) -> Reader:
    """Reads whole rows and keeps the last ones, since most formats decode no less, and the next tile lies beside."""
    lock = threading.Lock()

    @lru_cache(maxsize=2)
    def rows(*bounds: tuple[int, int]) -> np.ndarray:
        return read((*(slice(*each) for each in bounds), slice(0, shape[-1])))

    def read_box(box: Box) -> np.ndarray:
        with lock:
            return rows(*((side.start, side.stop) for side in box[:-1]))[..., box[-1]].copy()

    return read_box


def _outline_of_labels(read: Reader, shape: tuple[int, ...]) -> Outline | None:
    indices = grid_indices(whole(shape), _OVERVIEW_SIDE)
    if len(shape) == 2:
        return find_outline(read(whole(shape)))
    indices[0] = grid_indices(whole(shape), _OVERVIEW_SLICES)[0]
    slices = [
        thinned(read((slice(z, z + 1), *whole(shape)[1:]))[0], indices[1:]) for z in indices[0].tolist()
    ]
    outline = find_outline(np.array(slices))
    return outline and outline.spread_over(indices)


def _regions(outline: Outline) -> list[Region]:
    """From a coarse mask. A convex sample's section is what the two ends of its prism have in common."""
    indices, found = grid_indices(outline.box, _COARSE_MASK), []
    if outline.planes is None:
        return [Region(tuple(range(len(indices))), outline.box)]
    for region in mask_regions(outline.at(indices)):
        box, section = Outline("", region.box).spread_over(indices).box, None
        if region.section is not None:
            [axis] = region.axes
            ends = (slice(at, at + 1) for at in (box[axis].start, box[axis].stop - 1))
            section = np.all([outline.mask((*box[:axis], end, *box[axis + 1 :])) for end in ends], axis=0)
        found.append(Region(region.axes, box, section))
    return found
