"""PNG, BMP, JPEG and the other pictures that Pillow knows, as a viewer shows them."""

import io
import math
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import ExifTags, Image

from kappafold._core.errors import InputError
from kappafold.micro.images.formats.channels import hides_a_scan
from kappafold.micro.images.formats.stored import ReadOptions, StoredImage, from_layers, require_room
from kappafold.micro.images.formats.voxels import VoxelSize, from_resolution, stated
from kappafold.micro.spacing import INCH_M

_HEADER_BYTES = 32
_GREY_MODES = ("L", "I", "F", "I;16", "I;16L", "I;16B")
# Decoders fill in what a file leaves out. A JPEG needs a bit for every 64 pixels, and no real picture of
# another kind packs better than the second figure.
_MOST_JPEG_PIXELS_PER_BYTE, _MOST_PIXELS_PER_BYTE = 512, 20_000


@contextmanager
def open_picture(path: Path, options: ReadOptions) -> Iterator[StoredImage]:
    """A picture, or the frames of an animation as a volume."""
    with path.open("rb") as file, _parsed(file) as picture:
        size = path.stat().st_size
        require_room([size], 1)
        file.seek(0)
        # A PNG is decoded from memory. Of the others, only the header is looked at here.
        content = file.read(size if picture.format == "PNG" else _HEADER_BYTES)
        require_room(picture.size[::-1], 3 if picture.mode in ("1", "L") else 12)
        # A camera's JPEG may carry previews, and an animated PNG a cover. Neither are slices.
        frames = range(1 if picture.format == "MPO" else getattr(picture, "n_frames", 1))
        frames = frames[bool(picture.info.get("default_image")) :] or frames
        _check_claim(picture, len(frames), size)
        chunks = _png_chunks(content) if picture.format == "PNG" else {}
        if b"eXIf" in chunks:
            picture.info["exif"] = chunks[b"eXIf"]
        # A PNG's own method would decode the whole picture to look for this.
        exif = Image.Image.getexif(picture)
        orientation = exif.get(ExifTags.Base.Orientation, 1)
        voxel = _voxel_size(picture, content, chunks, exif)
        shape = upright(np.broadcast_to(0, picture.size[::-1]), orientation).shape
        durations = set()

        def layer(index: int) -> np.ndarray:
            picture.seek(frames[index])
            pixels = _pixels(picture, content, len(frames) > 1, options)
            durations.add(picture.info.get("duration"))
            if len(durations - {None}) > 1:
                raise InputError(
                    "Its frames are shown for different times, as when equal slices were merged into one. "
                    "Save the volume as a TIFF stack."
                )
            return upright(pixels, orientation)

        yield replace(from_layers(layer, len(frames), shape, options), voxel=turned(voxel, orientation))


def upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Pixels turned as the orientation tag of TIFF and Exif, from 1 to 8, tells a viewer to."""
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    return pixels[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]


def turned(voxel: VoxelSize, orientation: int) -> VoxelSize:
    """The size of the pixels that `upright` gives."""
    return voxel.transposed() if orientation in (5, 6, 7, 8) else voxel


def _parsed(file: BinaryIO) -> Image.Image:
    try:
        picture = Image.open(file)
    except Image.UnidentifiedImageError:
        raise InputError(
            "It is damaged, or not a PNG, TIFF, BMP, JPEG, .npy, .npz, HDF5, .mat, .vti or text file. "
            "For raw data, give --shape and --dtype."
        ) from None
    except Image.DecompressionBombError as error:
        pixels, limit = map(int, re.findall(r"(\d+) pixels", str(error)))
        raise InputError(
            f"Its {pixels:,} pixels need at least {pixels / 1e9:,.1f} GB of memory, and this format is read "
            f"up to {limit:,} pixels. Save it as a TIFF."
        ) from None
    if picture.format == "BMP" and picture.mode in ("1", "L"):
        return _with_palette(file, picture)
    return picture


def _with_palette(file: BinaryIO, picture: Image.Image) -> Image.Image:
    """Pillow takes a BMP's depth from its palette if that is plain grey, and scrambles any other depth."""
    file.seek(0)
    header = file.read(_HEADER_BYTES)
    header_size = int.from_bytes(header[14:18], "little")
    if header[24 if header_size == 12 else 28] == (1 if picture.mode == "1" else 8):
        return picture
    tinted = bytearray(header + file.read())
    tinted[14 + header_size] = 1
    picture = Image.open(io.BytesIO(tinted))
    picture.putpalette([0, 0, 0, *(picture.getpalette() or ())[3:]])
    return picture


def _check_claim(picture: Image.Image, frames: int, size: int) -> None:
    pixels = frames * math.prod(picture.size)
    is_jpeg = picture.format in ("JPEG", "MPO")
    if pixels > (_MOST_JPEG_PIXELS_PER_BYTE * size if is_jpeg else max(2**24, _MOST_PIXELS_PER_BYTE * size)):
        raise InputError(
            f"It claims {pixels:,} pixels, more than its {size:,} bytes can hold. Copy or export it again."
        )


def _pixels(picture: Image.Image, content: bytes, animated: bool, options: ReadOptions) -> np.ndarray:
    """The current frame as (y, x) numbers or (y, x, 3 or 4) colours."""
    if picture.mode == "P" and picture.palette and (options.brightness_only or options.colour is False):
        palette = np.reshape(picture.getpalette() or (), (-1, 3))
        if hides_a_scan(palette, options.colour, options.brightness_only):
            if animated:
                raise InputError("An animation's stored numbers cannot be read. Save it as a TIFF stack.")
            return np.array(picture)
    if picture.format == "PNG" and not animated:
        return _png_pixels(content, picture.mode in _GREY_MODES)
    if picture.format == "PNG" and content[24] == 16 and picture.mode not in _GREY_MODES:
        raise InputError("An animation's 16-bit colours cannot be read. Save it as a TIFF stack.")
    if picture.mode in _GREY_MODES:
        return np.array(picture)
    shown = "RGBA" if picture.has_transparency_data else "L" if picture.mode == "1" else "RGB"
    return np.array(picture if picture.mode == shown else picture.convert(shown))


def _png_pixels(content: bytes, grey: bool) -> np.ndarray:
    """Pillow would cut 16-bit colour to 8 bits, and leave missing rows black."""
    import imagecodecs

    pixels = imagecodecs.png_decode(content)
    if pixels.ndim == 3 and pixels.shape[2] == 2:
        return pixels[..., 0] if grey else pixels[..., [0, 0, 0, 1]]
    return pixels


def _png_chunks(content: bytes) -> dict[bytes, bytes]:
    """The chunks that describe the pixels, wherever in the file they stand."""
    chunks, at = {}, 8
    while at + 8 <= len(content):
        length, name = struct.unpack_from(">I4s", content, at)
        if name in (b"sCAL", b"eXIf"):
            chunks[name] = content[at + 8 : at + 8 + length]
        at += 12 + length
    return chunks


def _voxel_size(
    picture: Image.Image, content: bytes, chunks: dict[bytes, bytes], exif: Image.Exif
) -> VoxelSize:
    if scale := chunks.get(b"sCAL"):
        return stated(scale[1:].split(b"\0")[:2][::-1], "m" if scale[0] == 1 else None)
    if picture.format == "GIF" and content[12]:
        return from_resolution(content[12] + 15, 64)
    info = picture.info
    if info.get("jfif_unit") == 0 and len(set(info["jfif_density"])) > 1:
        return from_resolution(*info["jfif_density"][::-1])
    if not info.get("jfif_unit") and ExifTags.Base.YResolution in exif:
        unit_m = {2: INCH_M, 3: 0.01}.get(exif.get(ExifTags.Base.ResolutionUnit, 2))
        return from_resolution(exif[ExifTags.Base.YResolution], exif.get(ExifTags.Base.XResolution), unit_m)
    across, down = info.get("dpi") or info.get("aspect") or (1, 1)
    return from_resolution(down, across, INCH_M if "dpi" in info else None)
