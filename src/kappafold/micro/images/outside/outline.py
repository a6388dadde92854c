"""Where the sample lies in an image: inside a box, and inside a convex hull."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kappafold._core.compiled import kernel
from kappafold.micro.regions import Box


@dataclass(frozen=True, eq=False)
class Outline:
    """A voxel at the index x is inside if it lies in `box`, and `planes @ (*x, 1) <= 0`.

    `kind` names what lies outside, for people.
    """

    kind: str
    box: Box
    planes: np.ndarray | None = None

    def mask(self, box: Box) -> np.ndarray:
        """Of the voxels in `box`, those inside."""
        return self.at([np.arange(side.start, side.stop) for side in box])

    def spread_over(self, indices: Sequence[np.ndarray]) -> "Outline":
        """An outline that was found on a grid, in the image whose evenly spaced `indices` that grid has."""
        box = tuple(
            slice(int(at[s.start]), int(at[s.stop - 1]) + 1) for at, s in zip(indices, self.box, strict=True)
        )
        return Outline(self.kind, box, None if self.planes is None else spread_planes(self.planes, indices))

    def at(self, indices: Sequence[np.ndarray]) -> np.ndarray:
        """Of the grid with these ascending indices along each axis, the points inside."""
        unit = np.eye(len(self.box))
        starts, stops = np.array([(side.start, side.stop - 1) for side in self.box]).T
        sides = [np.c_[-unit, starts], np.c_[unit, -stops]]
        return within(np.vstack(sides if self.planes is None else [*sides, self.planes]), indices)


def spread_planes(planes: np.ndarray, indices: Sequence[np.ndarray]) -> np.ndarray:
    """See `Outline.spread_over`."""
    normals = planes[:, :-1] / [np.ptp(own) / (len(own) - 1) if len(own) > 1 else 1 for own in indices]
    return np.c_[normals, planes[:, -1] - normals @ [own[0] for own in indices]]


def within(planes: np.ndarray, indices: Sequence[np.ndarray]) -> np.ndarray:
    """Booleans on a grid, True where `planes @ (*x, 1) <= 0`."""
    z, y, x = (np.asarray(each, float) for each in ([0], *indices)[-3:])
    inside = _within(np.c_[np.zeros((len(planes), 3 - len(indices))), planes], z, y, x)
    return inside.reshape([len(each) for each in indices])


@kernel
def _within(planes: Any, depths: Any, rows: Any, columns: Any) -> np.ndarray:
    inside = np.zeros((len(depths), len(rows), len(columns)), np.bool_)
    for z in range(len(depths)):
        for y in range(len(rows)):
            low, high = -np.inf, np.inf
            for plane in range(len(planes)):
                room = 1e-6 - planes[plane, 3] - planes[plane, 0] * depths[z] - planes[plane, 1] * rows[y]
                slope = planes[plane, 2]
                if slope > 1e-12:
                    high = min(high, room / slope)
                elif slope < -1e-12:
                    low = max(low, room / slope)
                elif room < 0:
                    high = -np.inf
            inside[z, y, np.searchsorted(columns, low) : np.searchsorted(columns, high)] = True
    return inside
