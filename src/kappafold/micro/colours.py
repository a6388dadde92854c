"""Colours as phase labels.

A grey's label is its level. Any other colour's holds its brightness and then its red, green and blue, a byte
each, so a colour has the same label in every picture and no two colours share one.
"""

from collections.abc import Iterable
from typing import Any

from kappafold._core.errors import InputError

TRANSPARENT = 0xFFFFFFFF
"""The label of fully transparent pixels. It is no colour's, since white is the grey 255."""

_WHITE = 255


def label_of(key: Any) -> int:
    """The label that `key` names: a whole number, "red", "#ff0000", (255, 0, 0) or "transparent"."""
    from PIL import ImageColor

    try:
        if isinstance(key, tuple):
            channels: Any = key
        elif isinstance(key, str) and not key.strip().replace(".", "", 1).isdecimal():
            if key.strip().casefold() == "transparent":
                return TRANSPARENT
            channels = ImageColor.getrgb(key.strip())
        elif float(key).is_integer():
            return int(float(key))
        else:
            raise ValueError(key)
        red, green, blue = bytes(channels[:3])
    except (TypeError, ValueError):
        raise InputError(
            f"{key!r} names no phase. Use a label such as 255, or a colour such as red or #ff0000."
        ) from None
    return red if red == green == blue else int(colour_label(red, green, blue))


def label_name(label: int) -> str:
    """A label as people write it, which `label_of` reads back: "255", "#ff0000" or "transparent"."""
    if label == TRANSPARENT:
        return "transparent"
    return str(label) if (colour := colour_of(label)) is None else "#" + bytes(colour).hex()


def colour_of(label: int) -> tuple[int, int, int] | None:
    """The red, green and blue of a colour's label, or None for any other label."""
    label = int(label)
    colour = (label >> 16 & 255, label >> 8 & 255, label & 255)
    return colour if label >= 1 << 24 and len(set(colour)) > 1 and label == colour_label(*colour) else None


def darkest_first(labels: Iterable[int]) -> list[int]:
    """Labels in the order of a list of conductivities. `sorted` would put white before red."""
    labels = list(labels)
    # Viewers show a transparent background in whichever shade lets the drawing be seen.
    backdrop = -1 if _WHITE in labels else _WHITE

    def brightness(label: int) -> tuple[int, int]:
        if label == TRANSPARENT:
            return backdrop, label
        return (label if colour_of(label) is None else label >> 24), label

    return sorted(labels, key=brightness)


def luma(red: Any, green: Any, blue: Any) -> Any:
    """Brightness by ITU-R BT.601, as in a viewer's conversion to grey."""
    return (299 * red + 587 * green + 114 * blue + 500) // 1000


def colour_label(red: Any, green: Any, blue: Any) -> Any:
    """The label of a colour that is not a grey, from channels of 0 to 255."""
    brightness = luma(red, green, blue)
    # The brightness byte is never 0, which keeps the darkest blues apart from the greys.
    return (brightness + (brightness == 0)) << 24 | red << 16 | green << 8 | blue
