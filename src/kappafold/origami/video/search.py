"""What to look for in a video."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral

from kappafold._core.errors import InputError
from kappafold.origami.video.colour import Colour, to_rgb

MAX_MARKERS = 2000

Crop = str | Sequence[int] | None
"""Left, top, width and height in pixels, as numbers or as "left,top,width,height"."""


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
        vars(self).update(colour=to_rgb(self.colour), crop=_checked_crop(self.crop))


def _checked_crop(crop: Crop) -> tuple[int, ...] | None:
    if crop is None:
        return None
    try:
        box = tuple(int(part) for part in (crop.split(",") if isinstance(crop, str) else crop))
    except (TypeError, ValueError):
        box = ()
    if len(box) != 4 or min(box) < 0 or min(box[2:]) < 8:
        raise InputError(
            f"The crop is {crop!r}, and must be left,top,width,height in whole pixels, at least 8 each way."
        )
    return box
