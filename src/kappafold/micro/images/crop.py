"""The box to keep of an image."""

from kappafold._core.crop import Crop, axis_ranges
from kappafold._core.errors import InputError

Box = tuple[slice, ...]


def crop_box(crop: Crop | None, shape: tuple[int, ...]) -> Box:
    """A slice for each axis of `shape`, with plain bounds. Negative bounds count from the end."""
    axes = "zyx"[-len(shape) :]
    ranges = {} if crop is None else axis_ranges(crop, axes)
    box = []
    for axis, size in zip(axes, shape, strict=True):
        wanted = ranges.get(axis, slice(None))
        start, stop, _ = wanted.indices(size)
        if start >= stop or any(abs(bound or 0) > size for bound in (wanted.start, wanted.stop)):
            raise InputError(
                f"The crop {crop!r} must keep some of the {size} pixels along {axis}, and stay inside them. "
                f"The image's shape is {shape}, in the order {', '.join(axes)}."
            )
        box.append(slice(start, stop))
    return tuple(box)


def box_shape(box: Box) -> tuple[int, ...]:
    """The shape of what `crop_box` keeps."""
    return tuple(side.stop - side.start for side in box)
