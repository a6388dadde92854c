"""The part of a masked sample that is solved along each axis.

Plates need a prism: flat ends, and one section all the way between them. So across a core that is the largest box
inside it, and along the core its whole section.

    for region in regions(sample):
        part = region.cut(sample)    # part.mask is None for a box; else make what lies outside it a void
        for axis in region.axes:
            value[axis] = solve_between_plates(part, axis) / region.share
"""

from dataclasses import dataclass
from itertools import combinations, pairwise

import numpy as np

from kappafold._core.compiled import kernel
from kappafold.micro.sample import Sample
from kappafold.micro.solver.grid import along

Box = tuple[slice, ...]

_WORTH_A_SECTION = 1.1
"""A section must be this much larger than the box's, to repay a solve of its own with voids in it."""

_PARTS = 12


@dataclass(frozen=True, eq=False)
class Region:
    """A prism inside a sample, and the `axes` to solve it along.

    Attributes:
        box: its bounds in the sample.
        section: None if it fills the box. Else booleans that broadcast over the box, with a length of 1 along
            its one axis.
    """

    axes: tuple[int, ...]
    box: Box
    section: np.ndarray | None = None

    @property
    def share(self) -> float:
        """Of its box. A mean flux or stress over the box, divided by this, is the material's."""
        return 1.0 if self.section is None else float(self.section.mean())

    @property
    def text(self) -> str:
        """Such as "y=220:820,x=215:815", which `crop` takes, or "the section in" such a box."""
        return ("" if self.section is None else "the section in ") + box_text(self.box)

    def cut(self, sample: Sample) -> Sample:
        """This part of `sample`, with `section` as its mask."""
        return sample.cut(self.box, self.section)


def regions(sample: Sample, periodic: bool = False) -> list[Region]:
    """Regions that have each axis once between them. Without a mask, that is the whole image for all axes.

    A sample that is wrapped round, or is 2D, gets its largest box alone.
    """
    if sample.mask is None:
        return [Region(tuple(range(len(sample.shape))), tuple(slice(0, size) for size in sample.shape))]
    return mask_regions(sample.mask, periodic)


def mask_regions(mask: np.ndarray, periodic: bool = False) -> list[Region]:
    """`regions` of a mask by itself."""
    box, found = largest_box(mask), []
    for axis in range(3) if mask.ndim == 3 and not periodic else ():
        section = _throughout(mask[along(axis, box[axis])], axis)
        if section.sum() > _WORTH_A_SECTION * _throughout(mask[box], axis).size:
            bounds = bounding_box(section)
            found.append(Region((axis,), (*bounds[:axis], box[axis], *bounds[axis + 1 :]), section[bounds]))
    rest = tuple(axis for axis in range(mask.ndim) if all(axis not in each.axes for each in found))
    return [*found, Region(rest, box)] if rest else found


def largest_box(mask: np.ndarray) -> Box:
    """The largest box that is True throughout: exactly in 2D and in a prism, and else nearly."""
    if mask.ndim == 2:
        _, top, bottom, left, right = _largest_rectangle(np.ascontiguousarray(mask))
        return slice(top, bottom), slice(left, right)
    held = bounding_box(mask)
    axis = max(range(3), key=lambda axis: _throughout(mask[along(axis, held[axis])], axis).mean())
    layers = np.moveaxis(mask, axis, 0)
    ends = np.unique(np.linspace(held[axis].start, held[axis].stop, _PARTS + 1).astype(int)).tolist()
    parts = [_throughout(layers[start:stop], 0)[0] for start, stop in pairwise(ends)]
    # One layer that has something is the fallback, should no run of layers have anything in common.
    start, stop, sides = ends[0], ends[0] + 1, largest_box(layers[ends[0]])
    most = layers[start][sides].size
    for first, last in sorted(combinations(range(len(ends)), 2), key=lambda pair: pair[0] - pair[1]):
        length, common = ends[last] - ends[first], np.logical_and.reduce(parts[first:last])
        if length * np.count_nonzero(common) > most:
            own = largest_box(common)
            if length * common[own].size > most:
                most, start, stop, sides = length * common[own].size, ends[first], ends[last], own
    while start > 0 and layers[start - 1][sides].all():
        start -= 1
    while stop < len(layers) and layers[stop][sides].all():
        stop += 1
    return (*sides[:axis], slice(start, stop), *sides[axis:])


def bounding_box(marks: np.ndarray) -> Box:
    """The smallest box that holds every True, of which there must be one."""
    box = []
    for axis in range(marks.ndim):
        held = np.flatnonzero(_distinct(marks).any(axis=tuple({*range(marks.ndim)} - {axis})))
        box.append(slice(int(held[0]), int(held[-1]) + 1 if marks.strides[axis] else marks.shape[axis]))
    return tuple(box)


def box_text(box: Box) -> str:
    """A box as a crop, such as "y=0:880,x=0:996"."""
    sides = zip("zyx"[-len(box) :], box, strict=True)
    return ",".join(f"{axis}={side.start}:{side.stop}" for axis, side in sides)


def _throughout(mask: np.ndarray, axis: int) -> np.ndarray:
    """Where a whole line along `axis` is True, with a length of 1 along it."""
    shape = (*mask.shape[:axis], 1, *mask.shape[axis + 1 :])
    return np.broadcast_to(_distinct(mask).all(axis=axis, keepdims=True), shape)


def _distinct(mask: np.ndarray) -> np.ndarray:
    """One layer of each axis along which the mask is merely broadcast."""
    return mask[tuple(slice(None if stride else 1) for stride in mask.strides)]


@kernel
def _largest_rectangle(mask: np.ndarray) -> tuple[int, int, int, int, int]:
    """(area, top, bottom, left, right). Each row keeps, for each column, the widest rectangle of its full height."""
    rows, width = mask.shape
    heights, lefts, rights = np.zeros(width, np.int64), np.zeros(width, np.int64), np.full(width, width)
    best = (0, 0, 0, 0, 0)
    for y in range(rows):
        edge = 0
        for x in range(width):
            if mask[y, x]:
                heights[x] += 1
                lefts[x] = max(lefts[x], edge)
            else:
                heights[x], lefts[x], rights[x], edge = 0, 0, width, x + 1
        edge = width
        for x in range(width - 1, -1, -1):
            if not mask[y, x]:
                edge = x
                continue
            rights[x] = min(rights[x], edge)
            area = heights[x] * (rights[x] - lefts[x])
            if area > best[0]:
                best = (area, y + 1 - heights[x], y + 1, lefts[x], rights[x])
    return best
