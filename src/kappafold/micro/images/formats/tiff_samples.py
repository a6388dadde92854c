"""What the samples of a TIFF page stand for. A picture gives what a viewer shows, and a scan its numbers."""

from typing import Any

import numpy as np
from tifffile import COMPRESSION, PHOTOMETRIC

from kappafold._core.errors import InputError
from kappafold.micro.images.formats.arrays import colour_or_volume, is_colour_picture
from kappafold.micro.images.formats.channels import as_bytes, hides_a_scan, is_grey
from kappafold.micro.images.formats.stored import ReadOptions
from kappafold.micro.images.formats.tiff_voxels import saved_metadata

_SCAN_FLAGS = ("is_imagej", "is_ome", "is_lsm", "is_fei", "is_sem", "is_stk", "is_fluoview", "is_nih")
_FAX = (COMPRESSION.CCITTRLE, COMPRESSION.CCITTFAX3, COMPRESSION.CCITTFAX4)
_ALPHA = ((1,), (2,))


def samples_are_depth(file: Any, page: Any, colour: bool | None) -> bool:
    """Whether a lone page's samples are a volume's short axis. tifffile saves any axis of 3 or 4 as colour."""
    if "S" not in page.axes:
        return False
    if colour is not None or not _is_saved_array(page) or _is_scan(file):
        return colour is False
    if axes := saved_metadata(page).get("axes"):
        return not {"S", "C"} & set(axes.upper())
    if page.photometric != PHOTOMETRIC.RGB:
        return page.photometric == PHOTOMETRIC.MINISBLACK and tuple(page.extrasamples) not in _ALPHA
    values = page.asarray()
    if page.axes.startswith("S"):
        return not is_colour_picture(np.moveaxis(values, 0, -1), page.shape)
    # Channels come last in nearly every picture, but not as a few small whole numbers.
    if values.max() < 16 and not is_grey(values) and not (values % 1).any():
        raise colour_or_volume(page.shape)
    return False


def page_values(samples: np.ndarray, file: Any, page: Any, options: ReadOptions) -> np.ndarray:
    """A page's samples as (y, x) numbers or (y, x, 3 or 4) colours."""
    if page.axes.startswith("S"):
        samples = np.moveaxis(samples, 0, -1)
    has_alpha = tuple(page.extrasamples[:1]) in _ALPHA
    is_rgb = page.photometric == PHOTOMETRIC.RGB or (
        page.photometric == PHOTOMETRIC.YCBCR and page.compression == COMPRESSION.JPEG
    )
    if is_rgb and page.samplesperpixel >= 3 and not file.is_lsm:
        return samples[..., : 3 if tuple(page.extrasamples) == (0,) and not _is_saved_array(page) else 4]
    if page.samplesperpixel > 1 + has_alpha or page.photometric > PHOTOMETRIC.PALETTE:
        raise InputError("Its pixels are not grey, RGB or from a palette. Save one channel as one of those.")
    if page.photometric == PHOTOMETRIC.PALETTE:
        return _through_palette(samples, file, page, options)
    if page.bitspersample == 1 and _is_saved_array(page):
        return samples
    # ImageJ has no signed 16-bit type, and stores one with an offset.
    about = file.imagej_metadata or {}
    if samples.dtype == np.uint16 and (about.get("cf"), about.get("c0"), about.get("c1")) == (0, -32768, 1):
        return (samples ^ np.uint16(32768)).view(np.int16)
    samples = as_bytes(samples, 2**page.bitspersample - 1)
    if page.photometric == PHOTOMETRIC.MINISWHITE and page.bitspersample <= 8 and not _is_scan(file):
        grey = samples if samples.ndim == 2 else samples[..., 0]
        np.invert(grey, out=grey)
    return samples if samples.ndim == 2 else samples[..., [0, 0, 0, 1]]


def _through_palette(indices: np.ndarray, file: Any, page: Any, options: ReadOptions) -> np.ndarray:
    has_numbers = _is_scan(file) or page.is_shaped or page.bitspersample > 8
    if indices.ndim == 2 and ((has_numbers and not options.colour) or page.colormap is None):
        return indices
    # The entries should be 16-bit, and some writers store 8.
    palette = (page.colormap.T >> (8 if page.colormap.max() > 255 else 0)).astype(np.uint8)
    if indices.ndim == 3:
        return np.dstack([palette.take(indices[..., 0], axis=0), indices[..., 1]])
    if hides_a_scan(palette, options.colour, options.brightness_only):
        return indices
    return (palette[:, 0] if is_grey(palette) else palette).take(indices, axis=0)


def _is_scan(file: Any) -> bool:
    """Whether a microscope or a program for scans wrote it. Their lookup tables are only for display."""
    return any(getattr(file, flag) for flag in _SCAN_FLAGS)


def _is_saved_array(page: Any) -> bool:
    """Whether tifffile wrote it. It marks booleans as white-is-zero, though true is meant as 1."""
    first = page.parent.pages.first
    return (first.is_shaped or first.software.startswith("tifffile")) and page.compression not in _FAX
