"""The `mask` option: "auto", "none", booleans, or a file."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from kappafold._core.errors import InputError
from kappafold.micro.images.outside.find import whole, with_outside
from kappafold.micro.regions import Box
from kappafold.micro.sample import Sample, checked_mask

Mask = Any
"""One of the words "auto" and "none", or an array or a file that is not 0 inside the sample."""

GIVEN = "what the mask leaves out"


def is_auto(mask: Mask) -> bool:
    return mask is None or (isinstance(mask, str) and mask.strip().casefold() == "auto")


def masked(sample: Sample, mask: Mask, search: bool = True) -> Sample:
    """`sample` with this mask in place of its own. "auto" finds one in its labels, if it may `search`."""
    if is_auto(mask):
        return with_outside(sample) if search else sample
    history = {name: value for name, value in sample.history.items() if name != "outside"}
    inside = given_mask(mask, sample.shape)[0]
    history.update({} if inside is None else {"outside": GIVEN})
    return replace(sample, mask=inside, history=history, outside_known=True)


def given_mask(mask: Mask, shape: tuple[int, ...], box: Box | None = None) -> tuple[np.ndarray | None, bool]:
    """The user's mask, if it leaves anything out, and whether to look for an outside instead.

    With a `box` that is cropped from an image of `shape`, the mask may be of either, and is returned for the box.
    """
    if is_auto(mask):
        return None, True
    if isinstance(mask, bool) or (isinstance(mask, str) and mask.strip().casefold() == "none"):
        return None, False
    if isinstance(mask, str | os.PathLike):
        from kappafold.micro.images.formats.open import open_image
        from kappafold.micro.images.formats.stored import ReadOptions

        if not Path(mask).expanduser().exists():
            raise InputError(
                f"The mask {str(mask)!r} must be auto, none, or a file that is not 0 inside the sample."
            )
        with open_image(Path(mask).expanduser(), ReadOptions(brightness_only=True)) as image:
            values = image.read(whole(image.shape))
        # Halfway, since a picture of a mask may have been compressed or have soft edges.
        mask = values > (
            values.max() / 2 if len(np.unique(values.ravel()[:: 1 + values.size // 10**6])) > 8 else 0
        )
    box = box or whole(shape)
    cropped = tuple(side.stop - side.start for side in box)
    if np.shape(mask) in (cropped, cropped[-2:]):
        return checked_mask(mask, cropped), False
    inside = checked_mask(mask, shape)
    return None if inside is None else checked_mask(inside[box], cropped), False
