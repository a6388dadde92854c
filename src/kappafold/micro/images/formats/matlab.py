"""MATLAB's .mat files."""

import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.io import matlab

from kappafold._core.errors import InputError
from kappafold.micro.images.formats.arrays import choose_array, from_array
from kappafold.micro.images.formats.stored import ReadOptions, StoredImage, require_room
from kappafold.micro.images.formats.voxels import describes_voxels, from_named_entries

_CONTAINERS = ("cell", "struct", "object", "function", "opaque")
# Codes of the MAT-file format.
_VALUE_TYPES = {1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16, 17, 18}
_COMPRESSED, _SPARSE, _COMPLEX = 15, 5, 0x800
_HEAD_BYTES = 4096


@contextmanager
def open_mat(path: Path, options: ReadOptions) -> Iterator[StoredImage]:
    """A MATLAB file of any version. The array is indexed as in MATLAB."""
    version = matlab.matfile_version(path)[0]
    if version == 2:
        from kappafold.micro.images.formats.hdf5 import open_hdf5

        with open_hdf5(path, options) as image:
            yield image
        return
    listed = matlab.whosmat(path)
    shapes = {name: shape for name, shape, kind in listed if kind not in _CONTAINERS}
    if options.array not in shapes and any(name == options.array for name, _, _ in listed):
        raise InputError(f"{options.array} is no plain array. Save the image as a variable of its own.")
    chosen = choose_array(shapes, options.array)
    names = [chosen, *filter(describes_voxels, shapes)]
    for name, shape, kind in listed:
        if name in names:
            require_room(shape, 2 if kind in ("logical", "uint8", "int8") else 16)
    if version == 1:
        _check_types(path, [name in names for name, _, _ in listed])
    variables = matlab.loadmat(path, variable_names=names)
    array = variables.pop(chosen)
    if hasattr(array, "toarray"):
        # Filling in a sparse array trusts its indices.
        array = array.tocsc()
        array.check_format()
        if (np.diff(array.indptr) < 0).any():
            raise ValueError("its columns overlap")
        array = array.toarray()
    image = from_array(array, options)
    yield replace(image, voxel=from_named_entries(variables, len(image.shape)), array=chosen)


def _check_types(path: Path, wanted: list[bool]) -> None:
    """Check the type codes inside the wanted variables. scipy crashes the process on an unknown one."""
    with path.open("rb") as file:
        order = "<" if file.read(128).endswith(b"IM") else ">"
        for is_wanted in wanted:
            kind, size = struct.unpack(f"{order}II", file.read(8))
            start = file.tell()
            if is_wanted:
                # A dense array's codes all come before its values. A sparse one's lie between them.
                for most in (_HEAD_BYTES, 0):
                    file.seek(start)
                    body = file.read(min(size, most or size))
                    body = zlib.decompressobj().decompress(body, most)[8:] if kind == _COMPRESSED else body
                    flags = struct.unpack_from(f"{order}I", body, 8)[0]
                    if not (sparse := flags & 255 == _SPARSE):
                        break
                if flags & _COMPLEX:
                    raise InputError("It holds complex numbers, and an image needs real ones.")
                at = 16
                for _ in range(5 if sparse else 3):
                    code, length = struct.unpack_from(f"{order}II", body, at)
                    if code & 0xFFFF not in _VALUE_TYPES:
                        raise ValueError(f"unknown type {code}")
                    # Up to four bytes share the eight of their tag.
                    at += 8 if code >> 16 else 8 + length + -length % 8
            file.seek(start + size)
