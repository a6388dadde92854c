"""The outside of a map of phases."""

from dataclasses import replace
from typing import Any

import numpy as np

from kappafold.micro.images.outside.cores import core_planes, has_blank_corners, may_be_a_core
from kappafold.micro.images.outside.frames import inside_bars, inside_frame
from kappafold.micro.images.outside.outline import Outline
from kappafold.micro.regions import Box
from kappafold.micro.sample import Sample

FRAME, BAR, SURROUND = "a frame", "a bar along its edge", "the surround of a core or a mounted section"

_GRID_POINTS = {2: 400, 3: 80}


def with_outside(sample: Sample) -> Sample:
    """`sample` with the mask that its labels suggest, unless its mask is settled."""
    outline = None if sample.outside_known else find_outline(sample.labels)
    if outline is None:
        return sample
    mask = outline.mask(whole(sample.shape))
    return replace(sample, mask=mask, history={**sample.history, "outside": outline.kind})


def find_outline(labels: np.ndarray) -> Outline | None:
    """Where the sample lies in a map of phases. None if it fills the image, as a periodic cell always does."""
    kind, box = "", whole(labels.shape)
    if found := inside_bars(labels if labels.ndim == 2 else labels[len(labels) // 2], noisy=False):
        kind, box = BAR, (*box[:-2], *found)
    if not has_blank_corners(labels[box]):
        return Outline(kind, box) if kind else None
    if framed := inside_frame(labels[box]):
        kind, box = FRAME, shifted(framed, box)
    if may_be_a_core(labels[box]) and has_blank_corners(labels[box]):
        indices = grid_indices(box, _GRID_POINTS[sum(side.stop - side.start > 1 for side in box) // 3 + 2])
        classes = thinned(labels, indices)
        if (planes := core_planes(classes, indices, classes.flat[0], noisy=False)) is not None:
            return Outline(SURROUND, box, planes)
    return Outline(kind, box) if kind else None


def whole(shape: tuple[int, ...]) -> Box:
    return tuple(slice(0, size) for size in shape)


def shifted(box: Box, outer: Box) -> Box:
    """A box that is counted from the corner of `outer`, counted from the image's."""
    return tuple(slice(a.start + b.start, a.stop + b.start) for a, b in zip(box, outer, strict=True))


def grid_indices(box: Box, most: int) -> list[np.ndarray]:
    """At most this many evenly spaced indices along each axis, from end to end of the box."""
    return [
        np.linspace(side.start, side.stop - 1, min(most, side.stop - side.start)).round().astype(int)
        for side in box
    ]


def thinned(values: Any, indices: list[np.ndarray]) -> np.ndarray:
    """The values at the points of a grid."""
    for axis, own in enumerate(indices):
        values = values.take(own, axis)
    return values
