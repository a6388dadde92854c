"""VTK's XML image data (.vti), as ParaView, PuMA, DAMASK and `write_fields` save it."""

import math
import mmap
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from kappafold._core.errors import InputError
from kappafold._core.memory import require_memory
from kappafold.micro.images.crop import Box, box_shape
from kappafold.micro.images.formats.arrays import choose_array, from_grid, grid_values
from kappafold.micro.images.formats.stored import Marked, ReadOptions, StoredImage
from kappafold.micro.images.formats.voxels import VoxelSize, stated
from kappafold.micro.images.formats.vtk_values import NUMBER_TYPES, Encoding, value_reader

_SLAB_VALUES = 2**21
_DIRECTIONS = re.compile(r"orient|direction|fib(er|re)", re.I)
_HIDDEN = {"CellData": 32, "PointData": 2}  # the bits of vtkGhostType


@dataclass(frozen=True)
class GridArray:
    """A (z, y, x, component) array of a .vti file. Indexed with a box, it decodes only those layers."""

    shape: tuple[int, ...]
    dtype: np.dtype
    pieces: list[tuple[Box, ElementTree.Element]]
    encoding: Encoding

    def __getitem__(self, box: Box) -> np.ndarray:
        values = np.empty((*box_shape(box), self.shape[3]), self.dtype)
        covered = []
        for piece, element in self.pieces:
            both = tuple(
                slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(box, piece, strict=True)
            )
            if min(box_shape(both)) > 0:
                self._copy(element, piece, _within(both, piece), values[_within(both, box)])
                covered.append(_within(both, box))
        if not _fills(covered, box_shape(box)):
            raise InputError("Its pieces leave part of its extent empty. Export the whole image again.")
        return values

    def _copy(self, element: ElementTree.Element, piece: Box, part: Box, out: np.ndarray) -> None:
        depth, *plane = (*box_shape(piece), self.shape[3])
        area = math.prod(plane)
        read = value_reader(element, self.encoding, depth * area)
        thickness = max(1, _SLAB_VALUES // area)
        for done in range(0, len(out), thickness):
            slab, top = out[done : done + thickness], part[0].start + done
            slab[...] = read(top * area, (top + len(slab)) * area).reshape(-1, *plane)[:, part[1], part[2]]


@contextmanager
def open_vti(path: Path, options: ReadOptions) -> Iterator[StoredImage]:
    """One cell or point array. A point counts as a voxel."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        root, encoding = _parse(content)
        if (grid := root.find("ImageData")) is None:
            raise InputError(f"It holds VTK's {root.get('type')}, and must hold ImageData.")
        arrays = grid_arrays(grid, encoding)
        # Vectors, and VTK's own marks on cells, are read only when asked for.
        offered = {
            name: array.shape[:3]
            for name, array in arrays.items()
            if options.array or len(arrays) == 1 or (array.shape[3] == 1 and "/vtk" not in name)
        }
        active = (f"{data.tag}/{data.get('Scalars')}" for data in grid.iterfind("Piece/*"))
        default = next((name for name in ("CellData/material", *active) if name in offered), None)
        name = choose_array(offered, options.array, default)
        image = replace(from_grid(arrays[name], options), voxel=_voxel_size(grid), array=name)
        yield replace(
            image, marked=_hidden(arrays, name.partition("/")[0]), orientation=_directions(arrays, name)
        )


def _directions(arrays: dict[str, GridArray], image: str) -> Callable[[Box], np.ndarray] | None:
    """Vectors whose name says that they are directions. PuMA calls those of an image NAME_orient."""
    names = [
        name
        for name, array in arrays.items()
        if array.shape == (*arrays[image].shape[:3], 3)
        and _DIRECTIONS.search(name)
        and "euler" not in name.lower()
    ]
    names = [name for name in names if name == f"{image}_orient"] or names

    def read(box: Box) -> np.ndarray:
        if len(names) > 1:
            raise InputError(
                f"Both {names[0]} and {names[1]} may be its fibres' directions. Export it with one of them, or take "
                "none with --orientation none (orientation=)."
            )
        return grid_values(arrays[names[0]], box)[..., ::-1].astype(np.float32)

    return read if names else None


def _hidden(arrays: dict[str, GridArray], data: str) -> Marked | None:
    """Cells or points that were blanked, or that a resampling found outside its source."""
    ghosts, valid = (arrays.get(f"{data}/{name}") for name in ("vtkGhostType", "vtkValidPointMask"))
    if (marks := valid or ghosts) is None:
        return None
    read = from_grid(marks, ReadOptions(colour=False)).read
    return Marked("its hidden cells", lambda box: read(box) != 0 if valid else read(box) & _HIDDEN[data] == 0)


def grid_arrays(grid: ElementTree.Element, encoding: Encoding) -> dict[str, GridArray]:
    """The numeric arrays of an ImageData element, by names such as "CellData/material"."""
    arrays: dict[str, GridArray] = {}
    for piece in grid.iterfind("Piece"):
        for data in ("CellData", "PointData"):
            whole = _extent(grid.attrib["WholeExtent"], data)
            box = _within(_extent(piece.attrib["Extent"], data), whole)
            for element in piece.iterfind(f"{data}/DataArray"):
                if element.get("type") not in NUMBER_TYPES:
                    continue
                name = f"{data}/{element.get('Name')}"
                shape = (*box_shape(whole), int(element.get("NumberOfComponents", 1)))
                array = GridArray(shape, np.dtype(element.attrib["type"].lower()), [], encoding)
                if any(box == other for other, _ in arrays.setdefault(name, array).pieces):
                    raise InputError(f"It holds {name} several times, as time steps. Export one of them.")
                arrays[name].pieces.append((box, element))
    return arrays


def _parse(content: mmap.mmap) -> tuple[ElementTree.Element, Encoding]:
    """The file's XML without its appended data, which need not be text."""
    appended = content.find(b"<AppendedData")
    end = len(content) if appended < 0 else content.find(b">", appended) + 1
    require_memory(4 * end, "Reading its XML", "Save it with appended data, which is read in parts.")
    root = ElementTree.fromstring(content[:end] + (b"" if appended < 0 else b"</AppendedData></VTKFile>"))
    return root, Encoding.of(root, content, content.find(b"_", end) + 1)


def _extent(text: str, data: str) -> Box:
    """VTK counts points, x first. An axis of one point has one layer of cells."""
    first_last = np.array(text.split(), int).reshape(3, 2)[::-1].tolist()
    extra = data == "PointData"
    return tuple(slice(first, last + (extra or first == last)) for first, last in first_last)


def _within(box: Box, outer: Box) -> Box:
    """`box`, counted from the corner of `outer`."""
    return tuple(slice(a.start - b.start, a.stop - b.start) for a, b in zip(box, outer, strict=True))


def _fills(boxes: list[Box], shape: tuple[int, ...]) -> bool:
    if len(boxes) == 1:
        return box_shape(boxes[0]) == shape
    covered = np.zeros(shape, bool)
    for box in boxes:
        covered[box] = True
    return bool(covered.all())


def _voxel_size(grid: ElementTree.Element) -> VoxelSize:
    voxel = stated(grid.get("Spacing", "1 1 1").split()[::-1])
    direction = np.array(grid.get("Direction", "1 0 0 0 1 0 0 0 1").split(), float).reshape(3, 3)
    if np.allclose(np.abs(direction), np.eye(3), atol=1e-6):
        return voxel
    return VoxelSize(
        doubt=f"Its grid of {voxel.text()} voxels is turned against x, y and z, and can only be solved along "
        "its own axes."
    )
