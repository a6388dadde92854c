"""From a grey-scale scan to a sample."""

from dataclasses import replace
from typing import Any

from kappafold._core.errors import InputError
from kappafold.micro.images.grey.plan import plan_scan
from kappafold.micro.images.masks import GIVEN, Mask, given_mask
from kappafold.micro.images.outside.find import whole, with_outside
from kappafold.micro.images.thresholds import Threshold, without_gaps
from kappafold.micro.labels import as_labels
from kappafold.micro.sample import Sample, not_a_colour_picture
from kappafold.micro.spacing import checked_spacing


def segment(
    grey: Any,
    phases: int | None = None,
    *,
    threshold: Threshold = "auto",
    mask: Mask = "auto",
    spacing: Any = None,
) -> Sample:
    """A 2D or 3D grey-scale scan as a sample with the labels 0, 1, ..., darkest first.

    The sample keeps the grey values, so that `solve` can state the error from segmentation.

    Args:
        phases: how many "auto" is to find. The default is 2. Further grey levels join their neighbours.
        threshold: "auto" denoises and flattens as far as the scan needs, and cuts midway between its levels.
            "otsu", a level or several are applied to the scan as it is.
        mask: "auto" finds a frame, a caption bar, or the surround of a core, and "none" keeps the whole image.
            Or booleans, or a file, that are not 0 inside the sample.
        spacing: a voxel's size along each array axis.

    Raises:
        InputError: if the scan does not hold these phases, or Otsu's threshold plainly misses them.
    """
    if isinstance(grey, Sample):
        raise InputError("This is a Sample, which has labels already. Give the array of grey values.")
    values = as_labels(grey)
    inside, search = given_mask(mask, values.shape)
    values, box = without_gaps(values, inside), whole(values.shape)
    spacing, unit = (None, None) if spacing is None else checked_spacing(spacing, values.ndim)
    recipe = plan_scan(values.__getitem__, values.shape, threshold, phases, inside, search, spacing)
    segmentation, history = recipe.segmentation(values.__getitem__, box), recipe.history
    if inside is not None:
        history = {**history, "outside": GIVEN}
    if recipe.outline:
        inside, history = recipe.outline.mask(box), {**history, "outside": recipe.outline.kind}
    labels = not_a_colour_picture(segmentation.labels())
    sample = Sample(labels, spacing, inside, unit=unit, history=history, segmentation=segmentation)
    return with_outside(sample) if search and not recipe.noisy else replace(sample, outside_known=True)
