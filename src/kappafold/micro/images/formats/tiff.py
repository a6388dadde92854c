"""TIFF pictures and stacks: which pages make up the image, and whether they are all there."""

import math
import struct
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from tifffile import COMPRESSION

from kappafold._core.errors import InputError
from kappafold._core.files import add_inputs
from kappafold.micro.images.formats import ome
from kappafold.micro.images.formats.arrays import choose_array, from_array
from kappafold.micro.images.formats.pictures import turned, upright
from kappafold.micro.images.formats.stored import (
    OUTSIDE_ENTRY,
    Marked,
    ReadOptions,
    StoredImage,
    from_layers,
    require_room,
)
from kappafold.micro.images.formats.tiff_samples import page_values, samples_are_depth
from kappafold.micro.images.formats.tiff_voxels import saved_metadata, tiff_voxel_size
from kappafold.micro.images.formats.voxels import VoxelSize

_ALL_PAGES = "all"
_CUT_SHORT = "It is cut short: some of its slices are missing. Copy or export it again."


@contextmanager
def open_tiff(path: Path, options: ReadOptions) -> Iterator[StoredImage]:
    """A picture, or a stack as a volume."""
    with ExitStack() as stack:
        # Micro-Manager's files are read by their OME description, whose sizes are checked first.
        file: Any = stack.enter_context(tifffile.TiffFile(path, is_mmstack=False))
        root = ome.parse(file.ome_metadata) if file.is_ome else None
        if root is not None and (xml := ome.companion_xml(root, path.parent)):
            file = stack.enter_context(tifffile.TiffFile(path, omexml=xml, is_mmstack=False))
            root = ome.parse(xml)
        pages = _full_pages(file)
        if root is not None:
            ome.check_claim(root, pages[0].size)
        name, series = _chosen_series(file, options.array, len(pages))
        pixels = None if root is None else ome.pixels_of(root, series or file.series[0], file.series)
        pages = _series_pages(file, series, pages, pixels, path.parent)
        first = pages[0].keyframe
        require_room(first.shape, 2 * first.dtype.itemsize)
        count = len(pages) if series is None else max(len(pages), _declared_pages(file, series, pixels))
        orientation = first.tags.valueof("Orientation", 1)
        files = frozenset(map(Path, {page.parent.filehandle.path for page in pages}))
        add_inputs(files)
        if first.axes.startswith("Z") and count > 1:
            raise InputError("Each of its pages is a volume. Save one of them.")
        if first.axes.startswith("Z") or (count == 1 and samples_are_depth(file, first, options.colour)):
            image = from_array(first.asarray(), replace(options, colour=first.ndim == 4))
        else:
            read = _page_reader(file, pages, count)

            def layer(index: int) -> np.ndarray:
                page = pages[index if count == len(pages) else 0].keyframe
                return upright(page_values(read(index), file, page, options), orientation)

            shape = upright(np.broadcast_to(0, (first.imagelength, first.imagewidth)), orientation).shape
            threads = first.compression != COMPRESSION.NONE and len(files) == 1
            image = from_layers(layer, count, shape, options, threads=threads)
        voxel = tiff_voxel_size(file, first, pixels, image.shape[0] if len(image.shape) == 3 else 1)
        if file.is_ome and root is None:
            voxel = VoxelSize(doubt="Its OME description is damaged.")
        if series is not None and (axis := _other_axis(file, series, pixels, options)):
            voxel = VoxelSize(doubt=f"Its pages are marked as {axis}, and can only be solved as slices.")
        yield replace(
            image,
            voxel=turned(voxel, orientation),
            array=name,
            files=files,
            marked=_marked(file, first, image),
        )


def _marked(file: Any, page: Any, image: StoredImage) -> Marked | None:
    """`micro segment` names the outside's label. FEI's microscopes state the picture's size, and write below it."""
    if isinstance(label := saved_metadata(page).get(OUTSIDE_ENTRY), int):
        return Marked("the outside that was saved with it", lambda box: image.read(box) != label)
    shape = image.shape
    about = file.fei_metadata.get("Image", {}) if file.pages.first.is_fei else {}
    height = about.get("ResolutionY")
    if about.get("ResolutionX") != shape[-1] or not isinstance(height, int) or not 0 < height < shape[-2]:
        return None
    rows = (np.arange(shape[-2]) < height).reshape(*[1] * (len(shape) - 2), -1, 1)
    return Marked("the microscope's data bar", lambda box: rows[..., box[-2], :])


def _full_pages(file: Any) -> list[Any]:
    """The pages that are not thumbnails or masks."""
    # tifffile stops quietly at a link that leads past the end, and may follow a long loop for ever.
    handle, layout, seen = file.filehandle, file.tiff, set()
    offset = file.pages.first.offset if file.pages else handle.size
    while offset:
        if offset in seen or offset + layout.tagnosize > handle.size:
            raise InputError(_CUT_SHORT)
        seen.add(offset)
        handle.seek(offset)
        tags = struct.unpack(layout.tagnoformat, handle.read(layout.tagnosize))[0]
        handle.seek(tags * layout.tagsize, 1)
        offset = struct.unpack(layout.offsetformat, handle.read(layout.offsetsize))[0]
    file.pages.cache = True
    if len(pages := list(file.pages)) < len(seen):
        raise InputError(_CUT_SHORT)
    return [page for page in pages if _is_full(page)] or pages


def _is_full(page: Any) -> bool:
    return not (page.keyframe.is_reduced or page.keyframe.is_mask)


def _chosen_series(file: Any, wanted: str | None, page_count: int) -> tuple[str | None, Any]:
    """The name and series of the file's image. The series is None where all pages are simply stacked."""
    if wanted == _ALL_PAGES:
        return wanted, None
    if page_count == 1 and not (file.is_ome or file.is_stk) and _described_pages(file, file.pages.first) == 1:
        return None, None
    every = [series for series in file.series if _is_full(series.keyframe)] or file.series
    # tifffile makes a series of each kind of compression, and of each page that was written by itself.
    if len(every) == 1 or every[0].kind == "generic":
        return None, every[0]
    if all(s.kind == "shaped" and s.size == s.keyframe.size and not s.name for s in every):
        return None, None
    names = [series.name or str(number) for number, series in enumerate(every)]
    if len(set(names)) < len(names) or (wanted or "").isdecimal():
        names = list(map(str, range(len(every))))
    named = dict(zip(names, every, strict=True))
    # Each file of an acquisition describes the images in all the others too.
    here = [name for name, s in named.items() if any(p and p.parent.filename == file.filename for p in s)]
    try:
        name = choose_array(
            {n: s.shape for n, s in named.items()}, wanted, here[0] if len(here) == 1 else None
        )
    except InputError as error:
        raise InputError(f"{error} To stack all its pages, give --array {_ALL_PAGES}.") from None
    return name, named[name]


def _series_pages(file: Any, series: Any, full: list[Any], pixels: Any, folder: Path) -> list[Any]:
    """A series' pages in order, out of the file's `full` ones, once they are found whole and alike."""
    pages = full
    if series is not None and series.kind != "generic" and (series.kind == "ome" or len(file.series) > 1):
        pages = list(series)
        described = {page.offset for other in file.series for level in other.levels for page in level if page}
        if missing := pages.count(None):
            absent = ome.missing_files(pixels, folder) if pixels is not None else []
            remedy = f"Put {', '.join(absent[:3])} beside it." if absent else "Copy or export it again."
            raise InputError(f"{missing:,} of its {len(pages):,} planes are missing. {remedy}")
        if not described.issuperset(page.offset for page in full):
            raise InputError(
                f"It has more pages than it describes. To stack all {len(full)}, give --array {_ALL_PAGES}."
            )
    first = pages[0]
    for number, page in enumerate(pages, 1):
        if (page.shape, page.dtype) != (first.shape, first.dtype):
            raise InputError(
                f"Its page {number} is {page.dtype} of shape {page.shape}, and its first is {first.dtype} of "
                f"shape {first.shape}. The slices of a stack must be alike: save them without the odd page."
            )
        # tifffile fills absent strips with zeros.
        starts, sizes = page.dataoffsets, page.databytecounts
        whole = all(starts) and all(sizes) and len(starts) == len(sizes) >= math.prod(page.keyframe.chunked)
        if not whole or max(map(sum, zip(starts, sizes, strict=True))) > page.parent.filehandle.size:
            raise InputError(_CUT_SHORT)
    return pages


def _declared_pages(file: Any, series: Any, pixels: Any) -> int:
    """The number of pages that the file promises. tifffile's series forgets a promise that is broken."""
    if series.kind == "ome":
        return len(series)
    by_ome = 1 if pixels is None else math.prod(ome.plane_counts(pixels).values())
    return max(series.size // series.keyframe.size, _described_pages(file, series.keyframe), by_ome)


def _described_pages(file: Any, page: Any) -> int:
    """The number of pages in ImageJ's or tifffile's description."""
    imagej = file.imagej_metadata or {}
    saved = math.prod(saved_metadata(page).get("shape", ())) // page.size
    return int(max(saved, imagej.get("images", 1), imagej.get("slices", 1) * imagej.get("frames", 1)))


def _page_reader(file: Any, pages: list[Any], count: int) -> Callable[[int], np.ndarray]:
    """A function that gives the samples of each of `count` slices."""
    first = pages[0].keyframe
    if count > len(pages):
        # MetaMorph, and ImageJ past 4 GB, describe the first slice alone. The others follow it.
        end = first.dataoffsets[0] + count * first.nbytes
        if len(pages) > 1 or not first.is_final or end > file.filehandle.size:
            raise InputError(_CUT_SHORT)
        dtype = first.dtype.newbyteorder(file.byteorder)
        mapped = np.memmap(file.filehandle.path, dtype, "r", first.dataoffsets[0], (count, *first.shape))
        return lambda index: np.array(mapped[index], first.dtype)

    def read(index: int) -> np.ndarray:
        handle = pages[index].parent.filehandle
        if not handle.closed:
            return pages[index].asarray(maxworkers=1)
        handle.open()
        with handle:
            return pages[index].asarray(maxworkers=1)

    file.filehandle.set_lock(True)
    return read


def _other_axis(file: Any, series: Any, pixels: Any, options: ReadOptions) -> str | None:
    """What the pages are marked as, such as "time", unless they are slices. Channels are refused."""
    long_axes = [(axis, size) for axis, size in zip(series.axes, series.shape, strict=True) if size > 1]
    stacked = long_axes[: len(long_axes) - sum(size > 1 for size in series.keyframe.shape)]
    if pixels is not None and series.kind != "ome":
        stacked = [(axis, size) for axis, size in ome.plane_counts(pixels).items() if size > 1]
    if len(stacked) > 1:
        raise InputError(
            f"Its pages run over {' and '.join(f'{size} {axis}' for axis, size in stacked)}, which is more than "
            "one volume. Save one channel at one time."
        )
    if not stacked or stacked[0][0] in "ZYXIQ":
        return None
    axis, size = stacked[0]
    if axis != "C":
        return tifffile.TIFF.AXES_NAMES.get(axis, axis)
    # Unless told otherwise, tifffile marks an ImageJ or OME stack's axis as channels, with no names or colours.
    unnamed = pixels is None or pixels.find("{*}Channel[@Name]") is None
    plain = (file.imagej_metadata or {}).get("mode", "grayscale") == "grayscale"
    by_default = size > 4 and (file.is_imagej or file.is_ome) and unnamed and plain
    if options.colour is not False and not by_default:
        raise InputError(
            "Its pages are marked as channels. Save one channel or an RGB picture, "
            "or add --no-colour (colour=False) if they are slices."
        )
    return None
