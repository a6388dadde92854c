"""TIFF pictures and stacks, as a viewer shows them."""

import logging
import math
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from tifffile import COMPRESSION, PHOTOMETRIC

from kappafold._core.errors import InputError
from kappafold._core.notices import notices
from kappafold.micro.images.formats.pictures import upright
from kappafold.micro.images.formats.stored import ReadOptions, StoredImage, from_array, layered, require_room

# tifffile remarks on every vendor's odd tag. The faults that matter are checked here.
logging.getLogger("tifffile").addHandler(logging.NullHandler())

_CUT_SHORT = "It is cut short: some of its slices are missing. Copy or export it again."


@contextmanager
def open_tiff(path: Path, options: ReadOptions) -> Iterator[StoredImage]:
    """A picture, or a stack as a volume."""
    with tifffile.TiffFile(path) as file:
        pages = _full_pages(file)
        first = pages[0]
        require_room(first.shape, 2 * first.dtype.itemsize)
        if first.axes.startswith("Z") or (options.colour is False and len(pages) == 1 and "S" in first.axes):
            yield from_array(first.asarray(), options)
            return
        _check_one_volume(file, options)
        _notice_spacing(file, path)
        file.filehandle.set_lock(True)
        count = max(len(pages), (file.imagej_metadata or {}).get("images", 1), _shaped_count(file, first))
        orientation = first.tags.valueof("Orientation", 1)
        shape = upright(np.broadcast_to(0, (first.imagelength, first.imagewidth)), orientation).shape

        # Past 4 GB, ImageJ describes the first slice alone, and the others follow it.
        if count > len(pages):
            if (
                len(pages) > 1
                or not first.is_final
                or first.dataoffsets[0] + count * first.nbytes > _size(file)
            ):
                raise InputError(_CUT_SHORT)
            dtype = first.dtype.newbyteorder(file.byteorder)
            mapped = np.memmap(path, dtype, "r", first.dataoffsets[0], (count, *first.shape))

        def layer(index: int) -> np.ndarray:
            if count > len(pages):
                return upright(_shown(np.array(mapped[index], first.dtype), first), orientation)
            return upright(_shown(pages[index].asarray(maxworkers=1), pages[index]), orientation)

        yield layered(layer, count, shape, options, threads=first.compression != COMPRESSION.NONE)


def _size(file: tifffile.TiffFile) -> int:
    return file.filehandle.size


def _full_pages(file: Any) -> list[Any]:
    """The pages that are not thumbnails or masks."""
    pages = list(file.pages)
    if not pages:
        raise InputError(_CUT_SHORT)
    # tifffile stops quietly at a link that leads past the end. The last link of a whole file is 0.
    file.filehandle.seek(file.pages.next_page_offset)
    link = file.filehandle.read(file.tiff.offsetsize)
    ends = (sum(piece) for page in pages for piece in zip(page.dataoffsets, page.databytecounts, strict=True))
    if struct.unpack(file.tiff.offsetformat, link)[0] or max(ends) > _size(file):
        raise InputError(_CUT_SHORT)
    pages = [page for page in pages if not (page.is_reduced or page.is_mask)] or pages
    for number, page in enumerate(pages, 1):
        if (page.shape, page.dtype) != (pages[0].shape, pages[0].dtype):
            raise InputError(
                f"Its page {number} is {page.dtype} of shape {page.shape}, and its first is {pages[0].dtype} "
                "of "
                f"shape {pages[0].shape}. The slices of a stack must be alike: "
                "save them without the odd page."
            )
    return pages


def _shaped_count(file: Any, first: Any) -> int:
    """The number of pages that tifffile's own description promises."""
    return math.prod(file.shaped_metadata[0]["shape"]) // first.size if file.is_shaped else 1


def _check_one_volume(file: Any, options: ReadOptions) -> None:
    """Refuse pages that are channels or times as well as depths, since stacking them would mix them up."""
    series = file.series[0]
    stacked = {
        axis: size for axis, size in enumerate(series.shape) if series.axes[axis] not in "YXS" and size > 1
    }
    if len(stacked) > 1:
        raise InputError(
            f"It has the axes {series.axes} of shape {series.shape}, which is more than one volume. "
            "Save one channel at one time."
        )
    # Some writers call every stack's axis "channels", but no picture has many.
    if options.colour is not False and any(
        series.axes[axis] == "C" and size <= 4 for axis, size in stacked.items()
    ):
        raise InputError(
            "Its pages are marked as channels. Save one channel or an RGB picture, "
            "or add --no-colour (colour=False) if they are slices."
        )


def _notice_spacing(file: Any, path: Path) -> None:
    depth = (file.imagej_metadata or {}).get("spacing")
    across, down = file.pages[0].resolution
    if depth and across and down and not np.allclose([depth * across, down / across], 1, rtol=0.01):
        notices.warning(
            "%s records voxels that are not cubes. To solve with them, add --spacing %g,%g,%g",
            *(path, depth, 1 / down, 1 / across),
        )


def _shown(pixels: np.ndarray, page: Any) -> np.ndarray:
    """A page's samples as (y, x) brightness or (y, x, 3 or 4) colour."""
    if page.axes.startswith("S"):
        pixels = np.moveaxis(pixels, 0, -1)
    if page.photometric == PHOTOMETRIC.PALETTE:
        # The entries should be 16-bit, and some writers store 8.
        palette = page.colormap.T >> (8 if page.colormap.max() > 255 else 0)
        return palette.astype(np.uint8).take(pixels, axis=0)
    if page.photometric == PHOTOMETRIC.RGB or (
        page.photometric == PHOTOMETRIC.YCBCR and page.compression == COMPRESSION.JPEG
    ):
        return pixels[..., :4]
    if page.photometric not in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE) or page.samplesperpixel > 2:
        raise InputError("Its pixels are not grey, RGB or from a palette. Save it as one of those.")
    white = 2**page.bitspersample - 1
    if white < 255:
        pixels, white = pixels.astype(np.uint8) * np.uint8(255 // white), 255
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        grey = pixels if pixels.ndim == 2 else pixels[..., 0]
        grey[...] = {"u": white, "i": -1, "f": 1}[pixels.dtype.kind] - grey
    return pixels if pixels.ndim == 2 else pixels[..., [0, 0, 0, 1]]
