"""HDF5 files, with the conventions of NeXus, netCDF, Fiji, ilastik and MATLAB."""

import json
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from kappafold._core.errors import InputError
from kappafold._core.files import add_inputs
from kappafold._core.stored import check_types
from kappafold.micro.images.crop import Box, box_shape
from kappafold.micro.images.formats import dream3d
from kappafold.micro.images.formats.arrays import choose_array, from_array, from_grid, image_axes
from kappafold.micro.images.formats.stored import ReadOptions, StoredImage, require_room
from kappafold.micro.images.formats.voxels import (
    VoxelSize,
    as_text,
    describes_voxels,
    from_coordinates,
    from_named_entries,
)

_NOT_SPACE = re.compile(r"t|time|c|channels?|energy|wavelength|theta|(rotation_)?angle", re.I)
_AXIS_ATTRIBUTES = {"axes", "axistags", "DIMENSION_LIST", "DIMENSION_LABELS"}
_MOST_ENTRY_BYTES = 1024


@contextmanager
def open_hdf5(path: Path, options: ReadOptions) -> Iterator[StoredImage]:
    """An HDF5 file, with the image at any depth."""
    with h5py.File(path, "r") as file:
        check_types(file["/"].id)
        if kind := file.attrs.get("kappafold_kind"):
            raise InputError(f"It holds a kappafold {kind}, and an image is needed here.")
        items: dict[str, Any] = {}
        file.visititems(items.__setitem__)
        for item in items.values():
            check_types(item.id)
        if cells := dream3d.cell_arrays(items):
            shapes = {name: items[name].shape for name in cells}
            name = choose_array(shapes, options.array, dream3d.default_array(cells))
            dataset = items[name]
            image = replace(
                from_grid(dataset, options), voxel=cells[name], orientation=dream3d.grains(items, name)
            )
        else:
            name = _choose_dataset(file, items, options.array)
            dataset = file[name]
            image = _from_dataset(dataset, file[name.rpartition("/")[0] or "/"], options)

        def read(box: Box) -> np.ndarray:
            require_room(box_shape(box), dataset.dtype.itemsize)
            _check_written(dataset, path, box[0] if image.shape[0] == dataset.shape[0] else slice(None))
            return image.read(box)

        yield replace(image, read=read, array=name)


def _choose_dataset(file: Any, items: dict[str, Any], wanted: str | None) -> str:
    if wanted and isinstance(file.get(wanted), h5py.Dataset):
        return wanted.lstrip("/")
    names = {item: name for name, item in items.items() if isinstance(item, h5py.Dataset)}
    # NeXus names its plottable data, which may be a link. Its axes are found beside that name.
    signals = []
    for name, group in {"": file, **items}.items():
        if isinstance(group, h5py.Group) and "signal" in group.attrs:
            signal = f"{name}/{as_text(group.attrs['signal'])}".lstrip("/")
            if isinstance(file.get(signal), h5py.Dataset):
                names[file[signal]] = signal
                signals.append(signal)
    shapes = {name: dataset.shape or () for dataset, name in names.items()}
    return choose_array(shapes, wanted, signals[0] if len(signals) == 1 else None)


def _from_dataset(dataset: Any, group: Any, options: ReadOptions) -> StoredImage:
    if "MATLAB_class" in dataset.attrs:
        # MATLAB stores its axes in reverse.
        require_room(dataset.shape, 2 * dataset.dtype.itemsize)
        image = from_array(dataset[()].T, options)
    else:
        marks = (as_text(dataset.attrs.get(name)) for name in ("IMAGE_SUBCLASS", "interpretation"))
        if options.colour is None and {*marks} & {"IMAGE_TRUECOLOR", "rgb-image", "rgba-image"}:
            options = replace(options, colour=True)
        image = from_array(dataset, options)
        if voxel := _from_axes(dataset, group, image_axes(dataset.shape)[: len(image.shape)]):
            return replace(image, voxel=voxel)
    voxel = from_named_entries(_entries(dataset, group), len(image.shape), in_array_order="element_size_um")
    return replace(image, voxel=voxel)


def _from_axes(dataset: Any, group: Any, axes: list[int]) -> VoxelSize | None:
    """What the names and coordinates of these axes of a dataset say, if anything."""
    if not _AXIS_ATTRIBUTES.intersection(dataset.attrs) and "axes" not in group.attrs:
        return None
    names = _axis_names(dataset, group)
    positions, units = [], []
    for axis in axes:
        scale: Any = dataset.dims[axis][0] if len(dataset.dims[axis]) else None
        if scale is None and names[axis] not in ("", "."):
            scale = group.get(names[axis])
        name = names[axis] or (scale.name.rpartition("/")[2] if scale is not None else "")
        if _NOT_SPACE.fullmatch(name) and dataset.shape[axis] > 1:
            return VoxelSize(doubt=f"One of its axes is called {name}, and can only be solved as a length.")
        # Coordinates mark the voxels' centres or their edges.
        fits = getattr(scale, "shape", None) in ((dataset.shape[axis],), (dataset.shape[axis] + 1,))
        if usable := fits and scale.dtype.kind in "iuf":
            require_room(scale.shape, 24)
        positions.append(scale[()] if usable else None)
        units.append(as_text(scale.attrs.get("units", "")) if usable else "")
    voxel = from_coordinates(positions, units)
    # Plain indices are not lengths.
    return voxel if voxel.doubt or voxel.unit or any(0 < size != 1 for size in voxel.sizes) else None


def _axis_names(dataset: Any, group: Any) -> list[str]:
    if "axistags" in dataset.attrs:
        names = [axis["key"] for axis in json.loads(as_text(dataset.attrs["axistags"]))["axes"]]
    else:
        listed = np.ravel(dataset.attrs.get("axes", group.attrs.get("axes", ())))
        names = re.split(r"\s*[:,]\s*", ",".join(map(as_text, listed)))
    return names if len(names) == dataset.ndim else [axis.label for axis in dataset.dims]


def _entries(dataset: Any, group: Any) -> dict[str, Any]:
    """The attributes and small datasets that may give a voxel's size, nearest to the image first."""
    holders = [dataset, group]
    while holders[-1].name != "/":
        holders.append(holders[-1].parent)
    entries: dict[str, Any] = {}
    for holder in holders:
        for name in filter(describes_voxels, holder.attrs):
            entries.setdefault(name, holder.attrs[name])
        for name in filter(describes_voxels, () if holder is dataset else holder):
            if isinstance(item := holder.get(name), h5py.Dataset) and item.nbytes <= _MOST_ENTRY_BYTES:
                entries.setdefault(name, item[()])
                if unit := as_text(item.attrs.get("units", item.attrs.get("unit", ""))):
                    entries.setdefault(f"{name}_units", unit)
    return entries


def _check_written(dataset: Any, path: Path, layers: slice) -> None:
    """HDF5 reads as zeros what was never written, and what a virtual dataset's missing files held."""
    add_inputs([dataset.file.filename])
    if dataset.is_virtual:
        for name in {source.file_name for source in dataset.virtual_sources()} - {"."}:
            add_inputs([path.parent / name, name])
            if not (path.parent / name).is_file() and not Path(name).is_file():
                raise InputError(
                    f"Part of its image is in {name}, which is missing. Put that file beside it."
                )
        return
    chunks = dataset.chunks or dataset.shape
    if dataset.chunks:
        require_room(chunks, dataset.dtype.itemsize)
        if dataset.id.get_num_chunks() == math.prod(np.ceil(np.divide(dataset.shape, chunks))):
            return
    written = {0} if not dataset.chunks and (dataset.id.get_storage_size() or dataset.external) else set()
    if dataset.chunks:
        dataset.id.chunk_iter(lambda chunk: written.add(chunk.chunk_offset[0] // chunks[0]))
    wanted = range(dataset.shape[0])[layers]
    slabs = range(wanted[0] // chunks[0], wanted[-1] // chunks[0] + 1)
    missing = next((slab for slab in slabs if slab not in written), None)
    chosen_fill = dataset.id.get_create_plist().fill_value_defined() == h5py.h5d.FILL_VALUE_USER_DEFINED
    if missing is not None and not chosen_fill:
        raise InputError(
            f"Its slice {missing * chunks[0]} was never written. Save it again, or take the slices that "
            "it has with --crop (crop=)."
        )
