"""The error from segmentation: how far a property moves when the thresholds do."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from kappafold.micro.sample import Sample

_LINEAR = 0.15


def segmentation_error(
    sample: Sample,
    strengths: Mapping[Any, float],
    evaluate: Callable[[Sample], np.ndarray],
    value: np.ndarray,
) -> np.ndarray:
    """The 95% half-width, shaped like `value`. It is 0 unless the sample's labels come from thresholds.

    In one variant every threshold moves by its margin in favour of its stronger phase, and in the other of its weaker
    one. That which changes more voxels is evaluated. So is the other, unless the change is small enough to be linear.

    Args:
        sample: it may be a region's cut, which is cheaper than the whole.
        strengths: for each label, a number that grows with its part in the property, such as its conductivity or
            modulus, or 1 for the fluid and 0 for the rest.
        evaluate: the property of a variant, which has the sample's mask and may lack a label. A few parts in a
            thousand are accurate enough, so one scheme at a loose tolerance will do.
        value: what `evaluate` would give for the sample itself.
    """
    error, scan = np.zeros(np.shape(value)), sample.segmentation
    if scan is None:
        return error
    levels = [strengths.get(label, np.nan) for label in range(len(scan.thresholds) + 1)]
    shifts = np.array(
        [int(darker > brighter) - int(darker < brighter) for darker, brighter in pairwise(levels)]
    )
    variants = [scan.labels(sign * shifts).astype(sample.labels.dtype, copy=False) for sign in (1, -1)]
    changed = [
        np.count_nonzero((each != sample.labels) & (True if sample.mask is None else sample.mask))
        for each in variants
    ]
    for at in sorted(np.flatnonzero(changed), key=lambda at: -changed[at]):
        with np.errstate(invalid="ignore"):
            error = np.fmax(
                error, np.abs(evaluate(replace(sample, labels=variants[at], segmentation=None)) - value)
            )
        if np.all(value) and not np.any(error > _LINEAR * np.abs(value)):
            break
    return error
