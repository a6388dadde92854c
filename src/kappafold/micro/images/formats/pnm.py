"""Netpbm's PBM, PGM and PPM pictures. Pillow would rescale the numbers of a 10- or 12-bit scan."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from kappafold._core.errors import InputError
from kappafold.micro.images.formats.channels import as_bytes
from kappafold.micro.images.formats.stored import ReadOptions, StoredImage, from_layers, require_room

_COMMENT = rb"#[^\r\n]*+"
_NUMBER = rb"(?:\s|" + _COMMENT + rb")++(\d{1,9}+)"
# Bitmaps, P1 and P4, have no largest value.
_HEADER = re.compile(
    rb"\s*+P(?:([14])|([2356]))" + 2 * _NUMBER + rb"(?(2)" + _NUMBER + rb")(?:" + _COMMENT + rb")?\s"
)
_CUT_SHORT = "It does not have the pixels that its header promises. Copy or export it again."


@contextmanager
def open_pnm(path: Path, options: ReadOptions) -> Iterator[StoredImage]:
    """A picture, or several that follow each other as a volume."""
    require_room([path.stat().st_size], 9)
    content, at, frames = path.read_bytes(), 0, []
    while header := _HEADER.match(content, at):
        pixels, at = _frame(content, header)
        frames.append(pixels)
    if len({(frame.shape, frame.dtype) for frame in frames}) != 1:
        raise InputError("It is damaged, or holds pictures that are not alike. Save one picture.")
    yield from_layers(frames.__getitem__, len(frames), frames[0].shape[:2], options)


def _frame(content: bytes, header: re.Match[bytes]) -> tuple[np.ndarray, int]:
    """The pixels behind a header, and the place where they end."""
    kind, width, height, white = map(int, (header[1] or header[2], header[3], header[4], header[5] or 1))
    shape = (height, width, 3) if kind in (3, 6) else (height, width)
    dtype, start, end = np.dtype(np.uint8 if white < 256 else np.uint16), header.end(), len(content)
    if kind <= 3:
        text = re.sub(_COMMENT, b"", content[start:])
        if kind == 1:
            values = np.frombuffer(b"".join(text.split()), np.uint8) - np.uint8(ord("0"))
        else:
            values = np.loadtxt([b" ".join(text.split()) or b"0"], dtype, ndmin=1)
    else:
        row_bytes = -(-width // 8) if kind == 4 else math.prod(shape[1:]) * dtype.itemsize
        if (end := start + height * row_bytes) > len(content):
            raise InputError(_CUT_SHORT)
        rows = np.frombuffer(content, np.uint8, end - start, start).reshape(height, row_bytes)
        values = np.unpackbits(rows, axis=1, count=width) if kind == 4 else rows.view(dtype.newbyteorder(">"))
    if not 0 < values.size == math.prod(shape) or not 0 < white >= values.max():
        raise InputError(_CUT_SHORT)
    # In a bitmap, 1 is black.
    pixels = (values ^ 1 if kind in (1, 4) else values).astype(dtype).reshape(shape)
    return as_bytes(pixels, white), end
