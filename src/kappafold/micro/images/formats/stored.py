"""What every reader returns: an image whose size is known before any of it is read."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from kappafold._core.jobs import run_jobs
from kappafold._core.memory import require_memory
from kappafold.micro.images.crop import Box, box_shape
from kappafold.micro.images.formats.channels import merge_channels
from kappafold.micro.images.formats.voxels import VoxelSize
from kappafold.micro.orientation.given import Orientation

OUTSIDE_ENTRY = "outside_label"
"""In the description of a TIFF of labels, the one that lies outside the sample."""

_THREADED_PIXELS = 2**15


@dataclass(frozen=True)
class ReadOptions:
    """The options of `load_sample` that readers need. Under a threshold, colours give only their brightness."""

    shape: str | Sequence[int] | None = None
    dtype: Any = None
    array: str | None = None
    colour: bool | None = None
    brightness_only: bool = False


@dataclass(frozen=True)
class Marked:
    """What a file itself marks as no part of the sample. `inside` gives booleans that broadcast over a box."""

    kind: str
    inside: Callable[[Box], np.ndarray]


@dataclass(frozen=True)
class StoredImage:
    """A 2D or 3D image in an open file.

    Attributes:
        read: gives the values inside a box, after checking that they fit in memory.
        array: its name, in a file that can hold several.
        files: all the files that it is spread over, if there are several.
        orientation: gives the directions or grains that the file holds for a box, if it holds any.
    """

    shape: tuple[int, ...]
    read: Callable[[Box], np.ndarray]
    voxel: VoxelSize = VoxelSize()  # noqa: RUF009
    array: str | None = None
    files: frozenset[Path] = frozenset()
    marked: Marked | None = None
    orientation: Callable[[Box], Orientation] | None = None


def require_room(shape: Sequence[int], bytes_each: float) -> None:
    """Raise unless there is memory for an image of this shape, and for a byte of label for each pixel."""
    require_memory(
        math.prod(map(int, shape)) * (bytes_each + 1),
        f"Reading {' x '.join(map(str, shape))} pixels",
        "Solve it tile by tile with --tile 128 (tile=), or take a part with --crop (crop=). Both need a TIFF stack, "
        "a folder of slices, or a .npy, raw, HDF5 or .vti file.",
    )


def from_layers(
    layer: Callable[[int], np.ndarray],
    count: int,
    shape: tuple[int, ...],
    options: ReadOptions,
    *,
    threads: bool = False,
) -> StoredImage:
    """A picture, or a volume of `count` of them. `layer(i)` is (*shape) grey or (*shape, 3 or 4) colour."""

    def merged(pixels: np.ndarray) -> np.ndarray:
        require_room(pixels.shape[:-1], 4 if pixels.dtype == np.uint8 else 24)
        return merge_channels(pixels, brightness_only=options.brightness_only)

    def read_picture(box: Box) -> np.ndarray:
        pixels = layer(0)[box]
        return merged(pixels) if pixels.ndim == 3 else pixels

    def read_slice(index: int, box: Box) -> np.ndarray:
        pixels = layer(index)[box]
        # Deeper colours are merged at the end, since their scale must be the same in every slice.
        return merged(pixels) if pixels.ndim == 3 and pixels.dtype == np.uint8 else pixels

    def read_volume(box: Box) -> np.ndarray:
        require_room(box_shape(box), 1)
        workers = None if threads and math.prod(shape) >= _THREADED_PIXELS else 1
        layers = run_jobs(lambda index: read_slice(index, box[1:]), range(count)[box[0]], workers=workers)
        volume = np.empty(0, bool)
        for depth, pixels in enumerate(layers):
            # A colour may first appear deep in the stack, and its label needs more bytes than a grey's.
            if depth == 0 or not np.can_cast(pixels.dtype, volume.dtype):
                dtype, whole = np.promote_types(pixels.dtype, volume.dtype), box_shape(box) + pixels.shape[2:]
                require_room(whole, dtype.itemsize)
                volume = volume.astype(dtype) if depth else np.zeros(whole, dtype)
            volume[depth] = pixels
        return merged(volume) if volume.ndim == 4 else volume

    return StoredImage(shape, read_picture) if count == 1 else StoredImage((count, *shape), read_volume)
