"""NumPy's .npy and .npz files, and raw values."""

import math
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy

from kappafold._core.errors import InputError
from kappafold.micro.images.formats.arrays import choose_array, from_array
from kappafold.micro.images.formats.stored import ReadOptions, StoredImage, require_room
from kappafold.micro.images.formats.voxels import describes_voxels, from_named_entries

# What `write_fields` saves.
_FIELDS = {"label", "temperature", "spacing"}


@contextmanager
def open_npy(path: Path, options: ReadOptions) -> Iterator[StoredImage]:
    """NumPy's file of one array."""
    yield from_array(npy.open_memmap(path, mode="r"), options)


@contextmanager
def open_npz(path: Path, options: ReadOptions) -> Iterator[StoredImage]:
    """NumPy's archive of arrays. A `spacing` in it follows the image's axes."""
    shapes: dict[str, tuple[int, ...]] = {}
    dtypes: dict[str, np.dtype] = {}
    with zipfile.ZipFile(path) as archive:

        def read(name: str) -> np.ndarray:
            require_room(shapes[name], dtypes[name].itemsize)
            with archive.open(f"{name}.npy") as file:
                return npy.read_array(file)

        for name in (member.removesuffix(".npy") for member in archive.namelist() if member.endswith(".npy")):
            with archive.open(f"{name}.npy") as file:
                old = npy.read_magic(file) == (1, 0)
                shapes[name], _, dtypes[name] = (
                    npy.read_array_header_1_0 if old else npy.read_array_header_2_0
                )(file)
        is_fields = shapes.keys() >= _FIELDS
        chosen = choose_array(shapes, options.array, "label" if is_fields else None)
        image = from_array(read(chosen), replace(options, colour=False) if is_fields else options)
        entries = {
            name: read(name) for name in shapes if describes_voxels(name) and not dtypes[name].hasobject
        }
        voxel = from_named_entries(entries, len(image.shape), in_array_order="spacing")
        yield replace(image, voxel=voxel, array=chosen)


@contextmanager
def open_raw(path: Path, options: ReadOptions) -> Iterator[StoredImage]:
    """Values with no header, x running fastest."""
    size = path.stat().st_size
    if options.shape is None:
        raise InputError(
            f"Its {size:,} bytes are raw data, which needs --shape Z,Y,X and --dtype (shape=, dtype=). "
            "The last axis is the one that runs fastest in the file."
        )
    shape, dtype = _raw_shape(options.shape), _raw_dtype(options.dtype)
    if (needed := math.prod(shape) * dtype.itemsize) != size:
        raise InputError(
            f"It has {size:,} bytes, and {dtype} of shape {shape} takes {needed:,}. "
            "Check --shape and --dtype, and that the file is whole and has no header."
        )
    # The shape was given as a volume's, so its last axis is not a colour's unless that is said.
    options = replace(options, colour=bool(options.colour))
    yield from_array(np.memmap(path, dtype, "r", shape=shape), options)


def _raw_shape(given: Any) -> tuple[int, ...]:
    sizes = (
        re.split(r"[\sxX,\N{MULTIPLICATION SIGN}]+", given.strip("()[] "))
        if isinstance(given, str)
        else given
    )
    if np.ndim(sizes) != 1 or len(sizes) < 2 or not all(str(size).isdecimal() for size in sizes):
        raise InputError(
            f"The shape {given!r} must be two or three whole numbers, as in 100,200,200 for z, y, x."
        )
    return tuple(map(int, sizes))


def _raw_dtype(given: Any) -> np.dtype:
    try:
        return np.dtype(np.uint8 if given is None else given)
    except TypeError:
        raise InputError(
            f"The dtype {given!r} is not known. "
            "Use one such as uint8, uint16, float32, or >u2 for big-endian."
        ) from None
