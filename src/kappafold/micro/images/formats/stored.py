"""What every reader returns: an image whose size is known before any of it is read."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kappafold._core.errors import InputError
from kappafold._core.jobs import run_jobs
from kappafold._core.memory import require_memory
from kappafold._core.notices import notices
from kappafold.micro.images.crop import Box, box_shape
from kappafold.micro.images.formats.channels import merge_channels

_THREADED_PIXELS = 2**15


@dataclass(frozen=True)
class ReadOptions:
    """The options of `load` that readers need."""

    shape: str | Sequence[int] | None
    dtype: Any
    array: str | None
    colour: bool | None
    brightness_only: bool


@dataclass(frozen=True)
class StoredImage:
    """A 2D or 3D image. `read` gives the values inside a box, and checks first that they fit in memory."""

    shape: tuple[int, ...]
    read: Callable[[Box], np.ndarray]


def require_room(shape: Sequence[int], bytes_each: float) -> None:
    """Raise unless there is memory for an image of this shape, and for a byte of label for each pixel."""
    require_memory(
        math.prod(map(int, shape)) * (bytes_each + 1),
        f"Reading {' x '.join(map(str, shape))} pixels",
        "Take a part with --crop (crop=), from a TIFF stack, a folder of slices, or a .npy, raw or HDF5 "
        "file.",
    )


def layered(
    layer: Callable[[int], np.ndarray],
    count: int,
    shape: tuple[int, ...],
    options: ReadOptions,
    *,
    threads: bool,
) -> StoredImage:
    """A picture, or a volume of `count` of them. `layer(i)` is (*shape) grey or (*shape, 3 or 4) colour."""

    def values(index: int, box: Box) -> np.ndarray:
        pixels = layer(index)[box]
        if pixels.ndim == 2:
            return pixels
        require_room(pixels.shape[:2], 4)
        return merge_channels(pixels, brightness_only=options.brightness_only)

    def read_volume(box: Box) -> np.ndarray:
        workers = None if threads and math.prod(shape) >= _THREADED_PIXELS else 1
        layers = run_jobs(lambda index: values(index, box[1:]), range(count)[box[0]], workers=workers)
        volume = np.empty(0, bool)
        for depth, pixels in enumerate(layers):
            # A colour may first appear deep in the stack, and its label needs more bytes than a grey's.
            if depth == 0 or not np.can_cast(pixels.dtype, volume.dtype):
                dtype = np.promote_types(pixels.dtype, volume.dtype)
                require_room(box_shape(box), dtype.itemsize)
                volume = volume.astype(dtype) if depth else np.zeros(box_shape(box), dtype)
            volume[depth] = pixels
        return volume

    return (
        StoredImage(shape, lambda box: values(0, box))
        if count == 1
        else StoredImage((count, *shape), read_volume)
    )


def from_array(array: Any, options: ReadOptions) -> StoredImage:
    """The image in anything that slices like an array, such as a memory map or an HDF5 dataset."""
    if array.dtype.kind not in "biuf" or len(array.shape) < 2 or 0 in array.shape:
        raise InputError(
            f"It holds {array.dtype} of shape {array.shape}. An image is a 2D or 3D array of numbers."
        )
    # Axes of length 1 beyond the third carry nothing, as in (z, y, x, 1).
    spare = [axis for axis, size in enumerate(array.shape) if size == 1][::-1][: max(0, len(array.shape) - 3)]
    shape = tuple(size for axis, size in enumerate(array.shape) if axis not in spare)

    def read(box: Box) -> np.ndarray:
        require_room(box_shape(box), array.dtype.itemsize)
        sides = iter(box)
        part = array[tuple(0 if axis in spare else next(sides) for axis in range(len(array.shape)))]
        # A copy ends the tie to a mapped file.
        return np.array(part, order="C", copy=isinstance(part, np.memmap) or None)

    whole = tuple(slice(0, size) for size in shape)
    if _has_channels(shape, lambda: read(whole), options.colour):
        if len(shape) == 3:
            return layered(lambda _: read(whole), 1, shape[:2], options, threads=False)
        return layered(
            lambda z: read((slice(z, z + 1), *whole[1:]))[0], shape[0], shape[1:3], options, threads=False
        )
    if len(shape) > 3:
        raise InputError(
            f"It holds an array of shape {array.shape}, and an image has 2 or 3 axes. Save one image."
        )
    return StoredImage(shape, read)


def _has_channels(shape: tuple[int, ...], read: Callable[[], np.ndarray], colour: bool | None) -> bool:
    """Whether the last axis is red, green and blue, which a bare array doesn't record."""
    if len(shape) not in (3, 4) or shape[-1] not in (3, 4):
        return False
    if colour is not None or len(shape) == 4:
        return colour is not False
    if min(shape[:2]) <= 4:
        return False
    values = read()
    # As colours, a few small whole numbers would all be black.
    if values.dtype.kind != "f" and values.max() < 16:
        return False
    if values.dtype != np.uint8:
        raise InputError(
            f"Its array of shape {shape} could be a colour picture or a thin volume. "
            "Say which with --colour or --no-colour (colour=True or False)."
        )
    notices.info(
        "An array of shape %s is read as a colour picture. If it is a volume, add --no-colour.", shape
    )
    return True
