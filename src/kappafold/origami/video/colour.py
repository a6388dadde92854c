"""Marker colours, as users name them and as video stores them."""

from collections.abc import Sequence

import numpy as np
from PIL import ImageColor

from kappafold._core.errors import InputError

Colour = str | Sequence[int]
"""A CSS name, "#rrggbb", "dark", "bright", or red, green and blue from 0 to 255, as numbers or as "r,g,b"."""

_SHADES = {"dark": "black", "bright": "white"}
# A colour with less chroma than this is a shade of grey.
_GREY = 10
TO_YUV = np.array([[65.481, 128.553, 24.966], [-37.797, -74.203, 112.0], [112.0, -93.786, -18.214]]) / 255


def to_rgb(colour: Colour) -> tuple[int, ...]:
    """Red, green and blue, from 0 to 255."""
    try:
        if isinstance(colour, str) and not colour.strip()[:1].isdigit():
            name = colour.lower().replace(" ", "")
            return ImageColor.getrgb(_SHADES.get(name, name))[:3]
        parts = [float(part) for part in (colour.split(",") if isinstance(colour, str) else colour)]
        if len(parts) == 3 and all(0 <= part <= 255 and part.is_integer() for part in parts):
            return tuple(map(int, parts))
    except (TypeError, ValueError):
        pass
    raise InputError(
        f"The colour {colour!r} is not known. Give a name such as green, red or blue, 'dark' or 'bright' for "
        "dots without colour, '#20b040', or three whole numbers from 0 to 255 such as 32,176,64."
    )


def to_yuv(colour: Colour) -> np.ndarray:
    """Luma from 0 (black) to 219, and the two chromas about 0 (grey), by ITU-R BT.601."""
    return TO_YUV @ to_rgb(colour)


def hue_of(colour: Colour) -> np.ndarray | None:
    """The unit vector along its chroma, or None for a shade of grey."""
    chroma = to_yuv(colour)[1:]
    return chroma / np.hypot(*chroma) if np.hypot(*chroma) >= _GREY else None


def are_distinct(one: Colour, other: Colour) -> bool:
    """Whether a search for either leaves out the other: hues over 70 degrees apart, or a hue and a grey."""
    first, second = hue_of(one), hue_of(other)
    if first is None or second is None:
        return first is not second
    return bool(first @ second < np.cos(np.radians(70)))
