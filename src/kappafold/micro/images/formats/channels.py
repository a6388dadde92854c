"""From a picture's colour channels or palette to one value for each pixel."""

import numpy as np

from kappafold._core.errors import InputError
from kappafold.micro.colours import TRANSPARENT, colour_label, luma

_CACHED_PIXELS = 2**15


def merge_channels(pixels: np.ndarray, *, brightness_only: bool) -> np.ndarray:
    """Labels of (..., 3) RGB or (..., 4) RGBA pixels, or just their brightness, for a threshold to cut.

    Greys and brightness stay on the file's own scale, which reaches 65535 in a 16-bit file.
    """
    if is_grey(pixels):
        return pixels[..., 0]
    opaque = _is_opaque(pixels)
    if not (brightness_only and pixels.dtype == np.uint16):
        pixels = _eight_bit(pixels, keep_apart=not brightness_only)
    white = np.iinfo(pixels.dtype).max
    flat = pixels.reshape(-1, pixels.shape[-1])
    merged = np.empty(len(flat), pixels.dtype if brightness_only else np.uint32)
    for start in range(0, len(flat), _CACHED_PIXELS):
        part = slice(start, start + _CACHED_PIXELS)
        channels = flat[part].T.astype(np.uint32, order="C")
        red, green, blue = channels[:3] if opaque else white - (white - channels[:3]) * channels[3] // white
        if brightness_only:
            merged[part] = luma(red, green, blue)
            continue
        merged[part] = np.where((red == green) & (red == blue), red, colour_label(red, green, blue))
        if not opaque:
            merged[part][channels[3] == 0] = TRANSPARENT
    return merged.reshape(pixels.shape[:-1])


def is_grey(pixels: np.ndarray) -> bool:
    """Whether RGB or RGBA pixels hold nothing that their first channel doesn't."""
    return _is_opaque(pixels) and all(np.array_equal(pixels[..., 0], pixels[..., other]) for other in (1, 2))


def as_bytes(pixels: np.ndarray, white: int) -> np.ndarray:
    """Samples of fewer than 8 bits as the brightness that a viewer shows. Deeper ones keep their numbers."""
    if white >= 255:
        return pixels
    if 255 % white == 0:
        return pixels.astype(np.uint8, copy=False) * np.uint8(255 // white)
    return np.rint(np.arange(white + 1) * 255 / white).astype(np.uint8)[pixels]


def hides_a_scan(palette: np.ndarray, colour: bool | None, brightness_only: bool) -> bool:
    """Whether to read a picture's stored numbers in place of the colours of its (n, 3) palette of bytes.

    A palette that runs smoothly through colours may be a lookup table over a grey-scale scan.
    """
    steps = np.abs(np.diff(palette.astype(int), axis=0)).max(axis=1)
    if len(palette) < 128 or is_grey(palette) or np.mean((steps > 0) & (steps <= 16)) < 0.7:
        return False
    if colour is None and brightness_only:
        raise InputError(
            "Its palette could be a lookup table over a scan. Add --no-colour (colour=False) to threshold "
            "the stored numbers, or --colour for the brightness that a viewer shows."
        )
    return colour is False


def _is_opaque(pixels: np.ndarray) -> bool:
    return pixels.shape[-1] == 3 or bool(0 < pixels[..., 3].min() == pixels[..., 3].max())


def _eight_bit(pixels: np.ndarray, *, keep_apart: bool) -> np.ndarray:
    """Channels as bytes, which is all that a colour's label has room for."""
    if pixels.dtype == np.uint8:
        return pixels
    brightest = pixels.max()
    if pixels.dtype == np.uint16:
        reduced = (pixels >> 8 if brightest > 255 else pixels).astype(np.uint8)
    elif pixels.min() >= 0 and brightest <= 255:
        reduced = np.rint(pixels * 255.0 if brightest <= 1 else pixels).astype(np.uint8)
    else:
        raise InputError("Colour channels must lie in 0 to 1 or 0 to 255. Save the picture as a PNG.")
    if keep_apart and _count_colours(reduced) < _count_colours(pixels):
        raise InputError(
            "Some of its colours differ only beyond 8 bits a channel, and would become one phase. "
            "Save the phases as grey levels, or segment it with --threshold (threshold=)."
        )
    return reduced


def _count_colours(pixels: np.ndarray) -> int:
    flat = np.ascontiguousarray(pixels).reshape(-1, pixels.shape[-1])
    starts = np.concatenate([flat[:1], flat[1:][(flat[1:] != flat[:-1]).any(axis=1)]])
    return len(np.unique(starts.view(f"V{starts[0].nbytes}")))
