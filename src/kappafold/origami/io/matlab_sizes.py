"""Checking what a MATLAB file claims before it is parsed. scipy allocates any size, and crashes on a wrong type."""

import math
import struct
import zlib
from pathlib import Path

import h5py
import numpy as np

from kappafold._core.memory import available_bytes, require_memory
from kappafold._core.stored import open_checked

# Codes of the MAT-file format, versions 5 to 7.
_VALUE_TYPES = {1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16, 17, 18}
_MATRIX, _COMPRESSED = 14, 15
_CONTAINERS, _SPARSE, _OPAQUE, _COMPLEX = (1, 2, 3, 16, 17), 5, 17, 0x800


def check_sizes(path: Path) -> None:
    """Raise if an array claims more values than the file holds, or than fit in memory."""
    if h5py.is_hdf5(path):
        with open_checked(path) as file:
            names: list[str] = []
            file.visit(names.append)
            total = sum(getattr(file[name], "size", 0) or 0 for name in names)
        require_memory(32 * total, "Reading it", "Save the positions in a file of their own.")
    elif (order := {b"IM": "<", b"MI": ">"}.get((content := path.read_bytes())[126:128])) is not None:
        _check_elements(memoryview(content)[128:], order, nested=True)


def _check_elements(data: memoryview, order: str, *, nested: bool) -> list[memoryview]:
    """The contents of the tagged elements in `data`, which may be arrays themselves only if `nested`."""
    contents, at = [], 0
    while at + 8 <= len(data):
        kind, size = struct.unpack_from(f"{order}II", data, at)
        # Up to four bytes share the eight of their tag.
        kind, size, start = (kind & 0xFFFF, kind >> 16, at + 4) if kind >> 16 else (kind, size, at + 8)
        contents.append(content := data[start : start + size])
        at = start + size + (kind != _COMPRESSED) * (-(start + size - at) % 8)
        if len(content) < size or not (kind in _VALUE_TYPES or (nested and kind in (_MATRIX, _COMPRESSED))):
            raise ValueError(f"it holds an element of type {kind} and {size:,} bytes that does not fit")
        if kind == _COMPRESSED:
            room = available_bytes() // 8 if size > 2**20 else 2**27
            _check_elements(memoryview(zlib.decompressobj().decompress(content, room)), order, nested=True)
        elif kind == _MATRIX and size:
            _check_array(content, order)
    return contents


def _check_array(data: memoryview, order: str) -> None:
    flags = struct.unpack_from(f"{order}I", data, 8)[0]
    kind = flags & 255
    _, dimensions, *rest = _check_elements(data, order, nested=kind in _CONTAINERS)
    shape = np.frombuffer(dimensions, f"{order}i4").tolist() if kind != _OPAQUE else []
    parts = 2 + 2 * (kind == _SPARSE) + bool(flags & _COMPLEX)
    if (kind != _SPARSE and math.prod(shape) > 16 * len(data)) or (
        kind not in _CONTAINERS and len(rest) < parts
    ):
        raise ValueError(f"an array of shape {shape} has only {len(data):,} bytes")
