"""What to look for in a video."""

import reprlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from kappafold._core.crop import axis_ranges
from kappafold._core.errors import InputError
from kappafold.origami.video.colour import Colour, are_distinct, to_rgb

MAX_MARKERS, MAX_POINTS = 2000, 500

Crop = str | Sequence[int] | None
"""Ranges of pixels as for an image, such as "y=0:880,x=100:", or the numbers (left, top, width, height)."""

Points = Sequence[Sequence[float]] | None
"""The (x, y) of each thing to follow, in the first frame as a player shows it."""


class Look(NamedTuple):
    """What lay at a `point`: its centre, and the fields of a sighting. `patch` is its template, if it is no disc."""

    point: tuple[float, ...]
    x: float
    y: float
    extent: float
    colour: tuple[float, ...]
    contrast: float
    smear: tuple[float, ...]
    score: float
    patch: str


@dataclass(frozen=True)
class Search:
    """The options of `track`, checked and in one spelling, so that equal searches give equal tracks."""

    markers: int | None = None
    colour: Colour = "green"
    fps: float | None = None
    crop: Crop = None
    points: Points = field(default=None, kw_only=True)
    looks: Sequence[Look] | None = field(default=None, kw_only=True)
    drive_colour: Colour | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        markers, fps = self.markers, self.fps
        if markers is not None and not (isinstance(markers, Integral) and 1 <= markers <= MAX_MARKERS):
            raise InputError(f"markers is {markers!r}, and must be a whole number from 1 to {MAX_MARKERS}.")
        if fps is not None and not 0 < fps < float("inf"):
            raise InputError(f"fps is {fps}, and must be above 0.")
        vars(self).update(markers=markers and int(markers), fps=fps and float(fps))
        vars(self).update(colour=to_rgb(self.colour), crop=as_ranges(self.crop))
        points = None if self.points is None else _checked_points(self.points)
        if points and markers not in (None, len(points)):
            raise InputError(
                f"There are {len(points)} points, and {markers} markers are expected. Give one for each."
            )
        # Looks that were stored for other points say nothing of these.
        looks = tuple(Look(*map(_hashable, look)) for look in self.looks or ())
        vars(self).update(
            points=points, looks=looks if tuple(look.point for look in looks) == points else None
        )
        if self.drive_colour is not None:
            vars(self).update(drive_colour=to_rgb(self.drive_colour))
            if not points and not are_distinct(self.colour, self.drive_colour or ()):
                raise InputError(
                    f"The drive's colour {self.drive_colour} is too like the markers' {self.colour}. "
                    "Take hues far apart, such as red and green."
                )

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


def _checked_points(points: Any) -> tuple[tuple[float, float], ...]:
    try:
        pairs = tuple((float(x), float(y)) for x, y in points)
        if 0 < len(pairs) <= MAX_POINTS and np.isfinite(pairs).all() and np.ndim(points) == 2:
            return pairs
    except (TypeError, ValueError):
        pass
    raise InputError(
        f"points is {reprlib.repr(points)}, and must be 1 to {MAX_POINTS} pairs of x and y in pixels, such as "
        "[(202, 35), (198, 110)]."
    )


def _hashable(value: Any) -> Any:
    return tuple(value) if isinstance(value, list) else value
