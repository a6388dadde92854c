"""The voxel size in a TIFF, in the words of each program or microscope that states one."""

import json
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from kappafold.micro.images.formats import ome
from kappafold.micro.images.formats.voxels import (
    VoxelSize,
    all_alike,
    from_named_entries,
    from_resolution,
    stated,
)
from kappafold.micro.spacing import INCH_M, metres_in

_RESOLUTION_UNITS_M = {2: INCH_M, 3: 1e-2, 4: 1e-3, 5: 1e-6}
_PRINT_DPI = (72, 75, 90, 96, 100, 120, 144, 150, 180, 192, 200, 220, 240, 300, 350, 360, 400, 600, 720, 1200)
# A Zeiss header's own pixel size is that of a picture this wide.
_ZEISS_WIDTH = 1024


def tiff_voxel_size(file: Any, page: Any, pixels: Any, slices: int) -> VoxelSize:
    """The first voxel size that the file states. `pixels` is the image's OME element, if it has one."""
    statements = [
        *([ome.voxel_size(pixels)] if pixels is not None else []),
        *(read(file, page) for flag, read in _MICROSCOPES.items() if getattr(file.pages.first, flag)),
        *([_imagej(file.imagej_metadata, page, slices, omits_one=True)] if file.is_imagej else []),
        *([_saved_metadata(page, slices)] if page.is_shaped else []),
    ]
    for voxel in statements:
        if voxel.says_something:
            return voxel
    across, down = _resolution(page)
    if file.is_imagej:
        return from_resolution(down, across)
    # Millimetres and micrometres are no printer's units.
    if page.resolutionunit in (4, 5):
        return stated([1 / down, 1 / across], "mm" if page.resolutionunit == 4 else "um")
    return from_resolution(down, across, _RESOLUTION_UNITS_M.get(page.resolutionunit))


def saved_metadata(page: Any) -> dict[str, Any]:
    """What tifffile wrote beside an array: its shape, and whatever it was given."""
    text = page.shaped_description or ""
    return json.loads(text) if text.startswith("{") else {}


def _resolution(page: Any) -> tuple[float, ...]:
    """Pixels per unit along x and y."""
    fractions = (page.tags.valueof(name, (1, 1)) for name in ("XResolution", "YResolution"))
    return tuple(f[0] / f[1] if isinstance(f, tuple) and all(f[:2]) else math.nan for f in fractions)


def _imagej(about: Mapping[str, Any], page: Any, slices: int, *, omits_one: bool) -> VoxelSize:
    """ImageJ keeps the pixels' size in the resolution tags, and their unit and depth in its description."""
    unit, depth = about.get("unit"), about.get("spacing")
    across, down = (1 / resolution for resolution in _resolution(page))
    unit_m = metres_in(str(unit)) or 0
    if unit_m == 1e-6 and page.resolutionunit == 3:
        across, down = 1e4 * across, 1e4 * down
    # ImageJ takes over a picture's print resolution, and gives it slices one inch or centimetre thick.
    printed = unit_m in (INCH_M, 1e-2) and any(
        all_alike([across * unit_m * dpi, INCH_M]) for dpi in _PRINT_DPI
    )
    if depth is None and (printed or unit_m in (0, INCH_M)):
        return VoxelSize()
    voxel = stated([depth, down, across], [about.get("zunit", unit), about.get("yunit", unit), unit])
    if printed and (depth == 1 or slices == 1 or all_alike(voxel.sizes)):
        return VoxelSize()
    if printed:
        return VoxelSize(doubt=f"It states voxels of {voxel.text()}, whose width is a print resolution.")
    if depth is None and omits_one and slices > 1 and not all_alike([1, across]):
        return VoxelSize(
            doubt=f"Its pixels are {across:g} {unit} wide, and it states no distance between its slices. "
            f"ImageJ leaves that out both when it is 1 {unit} and when it is not known."
        )
    return voxel


def _saved_metadata(page: Any, slices: int) -> VoxelSize:
    """People give tifffile the entries of OME or ImageJ also when it writes neither format."""
    about = saved_metadata(page)
    if "PhysicalSizeX" in about:
        return ome.from_physical_sizes(about)
    if isinstance(about.get("spacing"), int | float) and _resolution(page) != (1, 1):
        return _imagej(about, page, slices, omits_one=False)
    return from_named_entries(about, 2 if slices == 1 else 3)


def _microscope(sizes: list[Any], units: Any) -> VoxelSize:
    return stated(sizes, units, may_be_cubes=False)


def _fei(file: Any, page: Any) -> VoxelSize:
    sections = (file.fei_metadata.get(name, {}) for name in ("Scan", "EScan", "IScan"))
    scan: Any = next((section for section in sections if "PixelWidth" in section), {})
    return _microscope([scan.get("PixelHeight"), scan.get("PixelWidth")], "m")


def _zeiss_sem(file: Any, page: Any) -> VoxelSize:
    about = file.sem_metadata or {}
    for name, pixels in (("ap_image_pixel_size", 1), ("ap_width", page.imagewidth), ("ap_pixel_size", 1)):
        if len(entry := about.get(name, ())) == 3:
            return _microscope([entry[1] / pixels] * 2, entry[2])
    if len(unnamed := about.get("", ())) > 3 and isinstance(unnamed[3], float):
        return _microscope([unnamed[3] * _ZEISS_WIDTH / page.imagewidth] * 2, "m")
    return VoxelSize()


def _lsm(file: Any, page: Any) -> VoxelSize:
    # The pages of an x-z scan have depth down their rows.
    axes = "YZX" if file.lsm_metadata["ScanType"] in (1, 4) else "ZYX"
    return _microscope([file.lsm_metadata[f"VoxelSize{axis}"] for axis in axes], "m")


def _fluoview(file: Any, page: Any) -> VoxelSize:
    axes = {name.upper(): (size, unit) for name, _, _, size, unit in file.fluoview_metadata["Dimensions"]}
    sizes, units = zip(*(axes.get(axis, (None, None)) for axis in "ZYX"), strict=True)
    return _microscope(list(sizes), list(units))


def _metamorph_stack(file: Any, page: Any) -> VoxelSize:
    about = file.stk_metadata
    if not about.get("SpatialCalibration"):
        return VoxelSize()
    sizes = [np.median(about.get("ZDistance", 0)), about.get("YCalibration"), about.get("XCalibration")]
    return _microscope(sizes, about.get("CalibrationUnits"))


def _metamorph_plane(file: Any, page: Any) -> VoxelSize:
    about = file.metaseries_metadata.get("PlaneInfo", {})
    if not about.get("spatial-calibration-state"):
        return VoxelSize()
    sizes = [about.get(f"spatial-calibration-{axis}") for axis in "yx"]
    return _microscope(sizes, about.get("spatial-calibration-units"))


def _olympus_sis(file: Any, page: Any) -> VoxelSize:
    sizes = [(file.sis_metadata or {}).get(f"pixelsize{axis}") for axis in "yx"]
    # An uncalibrated picture has pixels of 1.
    return VoxelSize() if sizes == [1, 1] else _microscope(sizes, "m")


def _tvips(file: Any, page: Any) -> VoxelSize:
    return _microscope([(file.tvips_metadata or {}).get(f"PixelSize{axis}") for axis in "YX"], "nm")


_MICROSCOPES: dict[str, Callable[[Any, Any], VoxelSize]] = {
    "is_fei": _fei,
    "is_sem": _zeiss_sem,
    "is_lsm": _lsm,
    "is_fluoview": _fluoview,
    "is_stk": _metamorph_stack,
    "is_metaseries": _metamorph_plane,
    "is_sis": _olympus_sis,
    "is_tvips": _tvips,
}
