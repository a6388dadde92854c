"""What to look for in a video."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral

from kappafold._core.crop import axis_ranges
from kappafold._core.errors import InputError
from kappafold.origami.video.colour import Colour, to_rgb

MAX_MARKERS = 2000

Crop = str | Sequence[int] | None
"""Ranges of pixels as for an image, such as "y=0:880,x=100:", or the numbers (left, top, width, height)."""


@dataclass(frozen=True)
class Search:
    """The options of `track`, checked and in one spelling, so that equal searches give equal tracks."""

    markers: int | None = None
    colour: Colour = "green"
    fps: float | None = None
    crop: Crop = None

    def __post_init__(self) -> None:
        markers, fps = self.markers, self.fps
        if markers is not None and not (isinstance(markers, Integral) and 1 <= markers <= MAX_MARKERS):
            raise InputError(f"markers is {markers!r}, and must be a whole number from 1 to {MAX_MARKERS}.")
        if fps is not None and not 0 < fps < float("inf"):
            raise InputError(f"fps is {fps}, and must be above 0.")
        vars(self).update(markers=markers and int(markers), fps=fps and float(fps))
        vars(self).update(colour=to_rgb(self.colour), crop=as_ranges(self.crop))

    def box(self, size: tuple[int, int]) -> tuple[int, int, int, int]:
        """The left, top, right and bottom edges of the crop, in a picture of this width and height."""
        ranges = axis_ranges(str(self.crop or ":,:"), "yx")
        sides = [(ranges.get(axis, slice(None)), length) for axis, length in zip("xy", size, strict=True)]
        (left, right, _), (top, bottom, _) = (side.indices(length) for side, length in sides)
        outside = any(abs(end or 0) > length for side, length in sides for end in (side.start, side.stop))
        if outside or min(right - left, bottom - top) < 8:
            raise InputError(
                f"The crop {self.crop} must keep at least 8 pixels each way, and stay inside the picture, "
                f"which is {size[0]} x {size[1]} pixels."
            )
        return left, top, right, bottom


def as_ranges(crop: Crop) -> str | None:
    """A crop as text such as "y=0:880". Stored settings may also hold the four numbers as text."""
    if crop is None:
        return None
    if isinstance(crop, str) and ":" in crop:
        axis_ranges(crop, "yx")
        return crop
    try:
        left, top, width, height = map(int, crop.split(",") if isinstance(crop, str) else crop)
        if min(left, top) >= 0:
            return f"y={top}:{top + height},x={left}:{left + width}"
    except (TypeError, ValueError):
        pass
    raise InputError(f"The crop is {crop!r}, and must be ranges of pixels such as y=0:880,x=100:900.")
