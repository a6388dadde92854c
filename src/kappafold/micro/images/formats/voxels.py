"""What a file says of the size of its voxels, and the spacing that follows from it."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kappafold._core.errors import InputError
from kappafold.micro.spacing import INCH_M, MAX_ASPECT, metres_in

_SIZE_NAME = re.compile(r"(?:(element|voxel|pixel)[_ ]?(?:size|length|spacing)s?|spacing)(?:_(\w+))?", re.I)
# Files round their sizes, and each axis differently.
_ROUNDING = 1e-3
# A printer's resolution is no finer than this, so a finer one measures the sample.
_FINEST_PRINT_M = INCH_M / 2400


@dataclass(frozen=True)
class VoxelSize:
    """A voxel's size as a file states it. The default is a file that says nothing.

    Attributes:
        sizes: along z, y and x, with NaN for what the file leaves out.
        unit: "m" if the sizes are in metres, and None if only their ratios are known.
        doubt: a sentence on why the file cannot be solved until the user gives a spacing.
        may_be_cubes: whether slices that state no distance may be taken to lie a pixel apart, as in
            tomography. A microscope's slices have nothing to do with its pixels.
    """

    sizes: tuple[float, ...] = (math.nan,) * 3
    unit: str | None = None
    doubt: str = ""
    may_be_cubes: bool = True

    def spacing(self, shape: tuple[int, ...]) -> tuple[float, ...] | None:
        """The size along each axis of an image of this shape, or None if the file says nothing."""
        sizes = self.sizes[-len(shape) :]
        known = [size for size in sizes if not math.isnan(size)]
        open_axes = [axis for axis, size in enumerate(sizes) if math.isnan(size) and shape[axis] > 1]
        doubt = self.doubt
        if known and open_axes and not doubt:
            in_plane = [size for size in sizes[-2:] if not math.isnan(size)]
            if not (in_plane and all_alike(known) and (self.may_be_cubes or len(shape) == 2)):
                missing = " and ".join("zyx"[axis - len(shape)] for axis in open_axes)
                doubt = f"It states voxels of {self.text(len(shape))}, and leaves out {missing}."
        elif known and max(known) > MAX_ASPECT * min(known):
            doubt = f"It states voxels of {self.text(len(shape))}, whose sides are too unequal to solve."
        if doubt:
            raise InputError(
                f"{doubt} Give a voxel's size with --spacing {'Z,Y,X'[-2 * len(shape) + 1 :]} "
                "(spacing= in micro.load_sample)."
            )
        if not known:
            return None
        filled = [known[-1] if math.isnan(size) else size for size in sizes]
        return tuple(next(other for other in filled if all_alike([size, other])) for size in filled)

    @property
    def says_something(self) -> bool:
        return bool(self.doubt) or not all(map(math.isnan, self.sizes))

    def text(self, dimensions: int = 3) -> str:
        """The sizes as in "? x 5e-07 x 5e-07 m"."""
        sizes = ("?" if math.isnan(size) else f"{size:g}" for size in self.sizes[-dimensions:])
        return " x ".join(sizes) + (f" {self.unit}" if self.unit else "")

    def transposed(self) -> "VoxelSize":
        """With y and x swapped."""
        depth, down, across = self.sizes
        return replace(self, sizes=(depth, across, down))


def all_alike(sizes: Sequence[float]) -> bool:
    """Whether sizes differ by no more than a file's rounding."""
    return not sizes or max(sizes) <= (1 + _ROUNDING) * min(sizes)


def as_text(value: Any) -> str:
    """A piece of text in a file's metadata, which may be bytes or an array of one item."""
    if isinstance(value, np.ndarray) and value.size == 1:
        value = value.item()
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def stated(sizes: Sequence[Any], units: Any = None, *, may_be_cubes: bool = True) -> VoxelSize:
    """From a file's entries for (z,) y and x, with one unit or a list of them. None or 0 is a missing size."""
    numbers = [_positive(size) for size in sizes]
    units = units if isinstance(units, list) else [units] * len(sizes)
    scales = [metres_in(as_text(unit)) for unit in units]
    used = [axis for axis, number in enumerate(numbers) if not math.isnan(number)]
    padding = (math.nan,) * (3 - len(numbers))
    if used and all(scales[axis] for axis in used):
        metres = (number * (scale or 1) for number, scale in zip(numbers, scales, strict=True))
        return VoxelSize((*padding, *metres), "m", may_be_cubes=may_be_cubes)
    if len(names := {as_text(units[axis] or "none") for axis in used}) > 1:
        return VoxelSize(doubt=f"Its axes have units that cannot be compared: {', '.join(sorted(names))}.")
    return VoxelSize((*padding, *numbers), may_be_cubes=may_be_cubes)


def from_resolution(down: Any, across: Any, unit_m: float | None = None) -> VoxelSize:
    """From pixels per unit of length. A print resolution gives the pixels' shape, and not their size."""
    sizes = [1 / _positive(down), 1 / _positive(across)]
    if math.isnan(sum(sizes)):
        return VoxelSize()
    if unit_m and max(sizes) * unit_m * (1 + _ROUNDING) < _FINEST_PRINT_M:
        return stated([size * unit_m for size in sizes], "m")
    return VoxelSize() if all_alike(sizes) else stated([size / min(sizes) for size in sizes])


def from_coordinates(positions: Sequence[Any], units: Sequence[Any]) -> VoxelSize:
    """From the positions of the voxels along (z,) y and x. An axis without them is None."""
    sizes = []
    for axis, along in zip("zyx"[-len(positions) :], positions, strict=True):
        steps = np.diff(np.asarray(() if along is None else along, float))
        if steps.size and np.ptp(steps) > 0.05 * abs(steps.mean()):
            return VoxelSize(
                doubt=f"Its steps along {axis} run from {steps.min():g} to {steps.max():g}, so slices are "
                "missing or unevenly spaced. They can only be solved as even ones."
            )
        sizes.append(steps.mean() if steps.size else None)
    return stated(sizes, list(units))


def describes_voxels(name: str) -> bool:
    """Whether `from_named_entries` has a use for an entry of this name."""
    return bool(_SIZE_NAME.fullmatch(name)) or name.casefold() in ("unit", "units")


def from_named_entries(entries: Mapping[str, Any], dimensions: int, *, in_array_order: str = "") -> VoxelSize:
    """From an entry beside an array with a name such as `element_size_um`, `voxel_size` or `spacing`.

    Only a name equal to `in_array_order` is sure to list the sizes in the order of the array's axes.
    """
    for name, entry in entries.items():
        match, sizes = _SIZE_NAME.fullmatch(name), np.ravel(entry)
        if not match or sizes.dtype.kind not in "iuf" or (match[2] and not metres_in(match[2])):
            continue
        if sizes.size == 1:
            sizes = sizes.repeat(2 if (match[1] or "").casefold() == "pixel" else 3)
        if sizes.size not in (2, 3):
            return VoxelSize(doubt=f"Its {name} has {sizes.size} values, for {dimensions} axes.")
        # Slices are often thicker than their pixels, and many programs list x first.
        if sizes.size == 3 and sizes[0] == sizes[1] != sizes[2] and name != in_array_order:
            return VoxelSize(doubt=f"Its {name} is {sizes.tolist()}, and does not say which size is z's.")
        unit_names = (f"{name}_units", f"{name}_unit", "units", "unit")
        return stated(
            list(sizes), match[2] or next((as_text(entries[n]) for n in unit_names if n in entries), None)
        )
    return VoxelSize()


def _positive(size: Any) -> float:
    """A size without its sign, or NaN if it is missing, zero or no number."""
    try:
        number = abs(float(size))
    except (TypeError, ValueError):
        return math.nan
    return number if 0 < number < math.inf else math.nan
