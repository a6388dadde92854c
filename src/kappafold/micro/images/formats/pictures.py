"""PNG, BMP, JPEG and the other pictures that Pillow reads, as a viewer shows them."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from kappafold._core.errors import InputError
from kappafold.micro.images.formats.stored import ReadOptions, StoredImage, layered, require_room

_GREY_MODES = ("L", "I", "F", "I;16", "I;16L", "I;16B")


@contextmanager
def open_picture(path: Path, options: ReadOptions) -> Iterator[StoredImage]:
    """A picture, or the frames of an animation as a volume."""
    try:
        picture = Image.open(path)
    except Image.UnidentifiedImageError:
        raise InputError(
            "It is damaged, or not a PNG, TIFF, BMP, JPEG, .npy, .npz, HDF5, .mat or text file. "
            "For raw data, give --shape and --dtype."
        ) from None
    except Image.DecompressionBombError as error:
        pixels, limit = map(int, re.findall(r"(\d+) pixels", str(error)))
        raise InputError(
            f"Its {pixels:,} pixels need at least {pixels / 1e9:,.1f} GB of memory, and this format is read "
            "up "
            f"to {limit:,} pixels. Save it as a TIFF."
        ) from None
    with picture:
        require_room(picture.size[::-1], 3 if picture.mode in ("1", "L") else 12)
        # A camera's JPEG may carry previews, which are not slices.
        count = 1 if picture.format == "MPO" else getattr(picture, "n_frames", 1)
        first = _frame(picture, 0)
        yield layered(
            lambda i: _frame(picture, i) if i else first, count, first.shape[:2], options, threads=False
        )


def upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Pixels turned as the orientation tag of TIFF and Exif, from 1 to 8, tells a viewer to."""
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    return pixels[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]


def _frame(picture: Image.Image, index: int) -> np.ndarray:
    picture.seek(index)
    if picture.mode in _GREY_MODES:
        pixels = np.array(picture)
    else:
        pixels = np.array(picture.convert("RGBA" if picture.has_transparency_data else "RGB"))
    return upright(pixels, picture.getexif().get(ExifTags.Base.Orientation, 1))
