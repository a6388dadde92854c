"""The ways in which VTK's XML files store an array: as text, base64 or raw bytes, plain or compressed."""

import binascii
import mmap
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal
from xml.etree.ElementTree import Element

import imagecodecs
import numpy as np

from kappafold._core.errors import InputError
from kappafold._core.memory import require_memory

NUMBER_TYPES = {
    "Float32",
    "Float64",
    *(f"{kind}{bits}" for kind in ("Int", "UInt") for bits in (8, 16, 32, 64)),
}

_DECODERS = {
    "vtkZLibDataCompressor": "deflate_decode",
    "vtkLZ4DataCompressor": "lz4_decode",
    "vtkLZMADataCompressor": "lzma_decode",
}
_CUT_SHORT = "Its array does not have the size that its extent needs. Copy or export it again."

Reader = Callable[[int, int], bytes]
"""Gives the bytes from a start up to a stop."""


@dataclass(frozen=True)
class Encoding:
    """What the arrays of one file share. The appended data begins at `appended_start` in its `content`."""

    byte_order: Literal["<", ">"]
    header_type: np.dtype
    compressor: str | None
    content: mmap.mmap
    appended_start: int
    appended_raw: bool

    @classmethod
    def of(cls, root: Element, content: mmap.mmap, appended_start: int) -> "Encoding":
        order: Literal["<", ">"] = ">" if root.get("byte_order") == "BigEndian" else "<"
        header_type = np.dtype(root.get("header_type", "UInt32").lower()).newbyteorder(order)
        raw = root.find("AppendedData[@encoding='raw']") is not None
        return cls(order, header_type, root.get("compressor") or None, content, appended_start, raw)


def value_reader(array: Element, encoding: Encoding, count: int) -> Callable[[int, int], np.ndarray]:
    """A function that gives the values from a start up to a stop, of a DataArray that must have `count`."""
    dtype = np.dtype(array.attrib["type"].lower())
    text = "".join([array.text or "", *(child.tail or "" for child in array)])
    if array.get("format") == "ascii":
        values = np.loadtxt([text.replace("\n", " ") or "0"], dtype, ndmin=1)
        if len(values) != count:
            raise InputError(_CUT_SHORT)
        return lambda start, stop: values[start:stop]
    if array.get("format") == "appended":
        stream = (
            encoding.content,
            encoding.appended_start + int(array.attrib["offset"]),
            encoding.appended_raw,
        )
        read = _byte_reader(*stream, encoding, count * dtype.itemsize)
    else:
        read = _byte_reader("".join(text.split()).encode(), 0, False, encoding, count * dtype.itemsize)
    stored = dtype.newbyteorder(encoding.byte_order)
    return lambda start, stop: np.frombuffer(read(start * dtype.itemsize, stop * dtype.itemsize), stored)


def _byte_reader(content: bytes | mmap.mmap, at: int, raw: bool, encoding: Encoding, size: int) -> Reader:
    """The `size` bytes behind the header at `at`.

    The header is the size alone or, if compressed, the number of blocks, the size of a block and of the last
    one, and each block's compressed size.
    """
    word = encoding.header_type.itemsize
    head = _stream(content, at, raw)
    first = int(np.frombuffer(head(0, word), encoding.header_type)[0])
    length = word * (3 + first) if encoding.compressor else word
    header = np.frombuffer(head(0, length), encoding.header_type).tolist()
    letters = 4 * -(-length // 3)
    # Base64 may encode the header apart from the data, and then pads it.
    apart = not raw and content[at + letters - 1 : at + letters] == b"="
    data = (
        _stream(content, at + letters, raw)
        if apart
        else lambda start, stop: head(length + start, length + stop)
    )
    if encoding.compressor:
        return _decompressing(data, header, encoding.compressor, size)
    if first != size:
        raise InputError(_CUT_SHORT)
    return data


def _stream(content: bytes | mmap.mmap, at: int, raw: bool) -> Reader:
    def read(start: int, stop: int) -> bytes:
        if raw:
            part = content[at + start : at + stop]
        else:
            # Four letters of base64 hold three bytes.
            letters = content[at + 4 * (start // 3) : at + 4 * -(-stop // 3)]
            part = binascii.a2b_base64(letters)[start % 3 :][: stop - start]
        if len(part) != stop - start:
            raise InputError(_CUT_SHORT)
        return part

    return read


def _decompressing(data: Reader, header: list[int], compressor: str, size: int) -> Reader:
    count, block_size, last_size, *packed = header
    if compressor not in _DECODERS:
        raise InputError(f"It is packed by {compressor}. Save it with zlib, LZ4, LZMA or no compression.")
    if (count - 1) * block_size + (last_size or block_size) != size:
        raise InputError(_CUT_SHORT)
    require_memory(3 * min(block_size, size), "Unpacking one block", "Save it in smaller blocks.")
    decode, starts = getattr(imagecodecs, _DECODERS[compressor]), np.cumsum([0, *packed]).tolist()

    @lru_cache(maxsize=1)
    def block(index: int) -> bytes:
        expected = min(block_size, size - index * block_size)
        unpacked = decode(data(starts[index], starts[index + 1]), out=expected)
        if len(unpacked) != expected:
            raise InputError(_CUT_SHORT)
        return unpacked

    def read(start: int, stop: int) -> bytes:
        blocks = range(start // block_size, -(-stop // block_size))
        return b"".join(block(i)[max(0, start - i * block_size) : stop - i * block_size] for i in blocks)

    return read
