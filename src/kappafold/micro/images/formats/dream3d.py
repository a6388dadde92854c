"""The layout of DREAM.3D's HDF5 files, in version 6 and in NX."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from kappafold.micro.images.crop import Box, box_shape
from kappafold.micro.images.formats.arrays import grid_values
from kappafold.micro.images.formats.voxels import VoxelSize, from_coordinates, stated
from kappafold.micro.orientation.euler import grains_of_angles
from kappafold.micro.orientation.given import Grains

_GEOMETRY = "_SIMPL_GEOMETRY"
# NX numbers its units of length.
_UNITS = {4: "pm", 5: "nm", 6: "um", 7: "mm", 8: "cm", 10: "m", 21: "angstrom", 23: "inch"}


def cell_arrays(items: Mapping[str, Any]) -> dict[str, VoxelSize]:
    """The paths of the arrays with a value for each voxel, among a file's groups and datasets by path.

    Each is (z, y, x, component), in a group of its own inside its geometry's.
    """
    grids = {path: grid for path in items if path.startswith("Data") and (grid := _grid(path, items))}
    arrays = {}
    for path, item in items.items():
        shape, voxel = grids.get(path.rsplit("/", 2)[0], (None, VoxelSize()))
        if len(getattr(item, "shape", None) or ()) in (3, 4) and item.shape[:3] == shape:
            arrays[path] = voxel
    return arrays


def default_array(paths: Iterable[str]) -> str | None:
    """The phases, if just one geometry has them."""
    found = [path for path in paths if path.endswith("/Phases")]
    return found[0] if len(found) == 1 else None


def grains(items: Mapping[str, Any], image: str) -> Callable[[Box], Grains] | None:
    """The grains' numbers and Euler angles beside a cell array. Angles may also stand in a table with a row a grain."""
    geometry, group = image.rsplit("/", 2)[:2]
    numbers, angles = (items.get(f"{geometry}/{group}/{name}") for name in ("FeatureIds", "EulerAngles"))
    tables = [
        item
        for path, item in items.items()
        if path.startswith(f"{geometry}/") and path.endswith("EulerAngles") and getattr(item, "ndim", 0) == 2
    ]

    def read(box: Box) -> Grains:
        own = np.zeros(box_shape(box), np.uint16) if numbers is None else grid_values(numbers, box)[..., 0]
        if angles is not None:
            return grains_of_angles(own, grid_values(angles, box))
        return grains_of_angles(own, tables[0][()][own]) if len(tables) == 1 else Grains(own)

    return None if numbers is None and angles is None else read


def _grid(path: str, items: Mapping[str, Any]) -> tuple[tuple[int, ...], VoxelSize] | None:
    """The shape and voxel size of the geometry at `path`. The file lists both in the order x, y, z."""
    item = items[path]
    if (geometry := items.get(f"{path}/{_GEOMETRY}")) is not None and "DIMENSIONS" in geometry:
        if "SPACING" in geometry:
            voxel = stated(list(geometry["SPACING"][:3][::-1]))
        else:
            voxel = from_coordinates([geometry[f"{axis}Bounds"] for axis in "zyx"], [None] * 3)
        return tuple(geometry["DIMENSIONS"][:3][::-1].tolist()), voxel
    if "_SPACING" in item.attrs:
        sizes = item.attrs["_SPACING"][::-1]
        unit = _UNITS.get(np.ravel(item.attrs.get("Units", -1))[0])
        # Metres are what NX writes when no unit was chosen.
        voxel = stated(list(sizes), None if unit == "m" and sizes.min() >= 1e-3 else unit)
        return tuple(item.attrs["_DIMENSIONS"][::-1].tolist()), voxel
    if "Dimensions" in item.attrs:
        doubt = "Its grid is rectilinear, and can only be solved as an even one."
        return tuple(item.attrs["Dimensions"][::-1].tolist()), VoxelSize(doubt=doubt)
    return None
