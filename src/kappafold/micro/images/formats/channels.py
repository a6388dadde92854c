"""From a picture's colour channels to one value for each pixel."""

import numpy as np

from kappafold._core.errors import InputError
from kappafold.micro.colours import TRANSPARENT, colour_label, luma

_WHITE = 255
_CACHED_PIXELS = 2**15


def merge_channels(pixels: np.ndarray, *, brightness_only: bool) -> np.ndarray:
    """Labels of (y, x, 3) RGB or (y, x, 4) RGBA pixels, or just their brightness, for a threshold to cut."""
    red, green, blue = (pixels[..., channel] for channel in range(3))
    opaque = pixels.shape[-1] == 3 or bool(0 < pixels[..., 3].min() == pixels[..., 3].max())
    if opaque and np.array_equal(red, green) and np.array_equal(red, blue):
        return red
    pixels = _eight_bit(pixels)
    merged = np.empty(red.shape, np.uint8 if brightness_only else np.uint32)
    rows = max(1, _CACHED_PIXELS // red.shape[1])
    for top in range(0, len(merged), rows):
        merged[top : top + rows] = _merged(pixels[top : top + rows], opaque, brightness_only)
    return merged


def _merged(pixels: np.ndarray, opaque: bool, brightness_only: bool) -> np.ndarray:
    channels = np.moveaxis(pixels, -1, 0).astype(np.uint32, order="C")
    red, green, blue = channels[:3] if opaque else _WHITE - (_WHITE - channels[:3]) * channels[3] // 255
    if brightness_only:
        return luma(red, green, blue)
    labels = np.where((red == green) & (red == blue), red, colour_label(red, green, blue))
    if not opaque:
        labels[channels[3] == 0] = TRANSPARENT
    return labels


def _eight_bit(pixels: np.ndarray) -> np.ndarray:
    if pixels.dtype == np.uint8:
        return pixels
    if pixels.dtype == np.uint16:
        return pixels >> 8
    if not (pixels.min() >= 0 and pixels.max() <= 255):
        raise InputError("Colour channels must lie in 0 to 1 or 0 to 255. Save the picture as a PNG.")
    return np.rint(pixels * 255.0 if pixels.max() <= 1 else pixels)
