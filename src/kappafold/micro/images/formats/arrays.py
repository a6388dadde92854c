"""Files of bare arrays: .npy, .npz, HDF5, MATLAB and raw."""

import math
import re
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from kappafold._core.errors import InputError
from kappafold.micro.images.formats.stored import ReadOptions, StoredImage, from_array, require_room

_LISTED = 8


@contextmanager
def open_npy(path: Path, options: ReadOptions) -> Iterator[StoredImage]:
    """NumPy's file of one array."""
    yield from_array(np.lib.format.open_memmap(path, mode="r"), options)


@contextmanager
def open_npz(path: Path, options: ReadOptions) -> Iterator[StoredImage]:
    """NumPy's archive of arrays."""
    headers = {}
    with zipfile.ZipFile(path) as archive:
        for member in (name for name in archive.namelist() if name.endswith(".npy")):
            with archive.open(member) as file:
                old = np.lib.format.read_magic(file) == (1, 0)
                read_header = (
                    np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
                )
                headers[member.removesuffix(".npy")] = read_header(file)
        name = _choose({name: header[0] for name, header in headers.items()}, options.array)
        shape, _, dtype = headers[name]
        require_room(shape, dtype.itemsize)
        with archive.open(f"{name}.npy") as file:
            yield from_array(np.lib.format.read_array(file), options)


@contextmanager
def open_hdf5(path: Path, options: ReadOptions) -> Iterator[StoredImage]:
    """An HDF5 file, with the image at any depth."""
    import h5py

    with h5py.File(path, "r") as file:
        if kind := file.attrs.get("kappafold_kind"):
            raise InputError(f"It holds a kappafold {kind}, and an image is needed here.")
        items: dict[str, Any] = {}
        file.visititems(items.__setitem__)
        shapes = {name: item.shape or () for name, item in items.items() if isinstance(item, h5py.Dataset)}
        dataset = items[_choose(shapes, options.array and options.array.lstrip("/"))]
        if "MATLAB_class" in dataset.attrs:
            # MATLAB stores its axes in reverse.
            require_room(dataset.shape, 2 * dataset.dtype.itemsize)
            dataset = dataset[()].T
        yield from_array(dataset, options)


@contextmanager
def open_mat(path: Path, options: ReadOptions) -> Iterator[StoredImage]:
    """A MATLAB file of any version. The array is indexed as in MATLAB."""
    from scipy.io import matlab

    if matlab.matfile_version(path)[0] == 2:
        with open_hdf5(path, options) as image:
            yield image
        return
    variables = {name: (shape, kind) for name, shape, kind in matlab.whosmat(path)}
    name = _choose({name: shape for name, (shape, _) in variables.items()}, options.array)
    shape, kind = variables[name]
    require_room(shape, 2 if kind in ("logical", "uint8", "int8") else 16)
    array = matlab.loadmat(path, variable_names=[name])[name]
    yield from_array(array.toarray() if hasattr(array, "toarray") else array, options)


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


def _choose(shapes: Mapping[str, tuple[int, ...]], wanted: str | None) -> str:
    """The name of the array that was asked for, or of the only one that could be an image."""
    images = [name for name, shape in shapes.items() if sum(size > 1 for size in shape) >= 2]
    if wanted in shapes:
        return str(wanted)
    if wanted is None and len(images) == 1:
        return images[0]
    if not images:
        raise InputError("It holds no 2D or 3D array. Save the image as a plain array.")
    listing = ", ".join(f"{name} {shapes[name]}" for name in images[:_LISTED])
    more = f" and {len(images) - _LISTED} more" if len(images) > _LISTED else ""
    missing = "" if wanted is None else f"It has no array named {wanted!r}. "
    raise InputError(f"{missing}It holds {listing}{more}. Choose with --array NAME (array=).")
