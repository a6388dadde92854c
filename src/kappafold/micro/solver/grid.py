"""Where the unknowns of a cell problem lie in memory.

Every field is (batch, *padded): the unknowns with one layer of ghosts all round, so that a stencil needs no
special case at a boundary. Periodic ghosts copy the far side. Plates always lie across axis 0, where ghosts
hold the fixed temperatures; the ghosts on the other sides are insulators. Fields are numpy or torch arrays.
"""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

Array = Any
"""A numpy array or a torch tensor, whichever the kernels in use hold."""

Offset = tuple[int, ...]


@dataclass(frozen=True)
class Grid:
    """`batch` pictures of shape `cells`. Unknowns lie on the cells' corners if `nodal`, else at their centres."""

    batch: int
    cells: tuple[int, ...]
    periodic: bool
    nodal: bool

    @property
    def dimensions(self) -> int:
        return len(self.cells)

    @cached_property
    def unknowns(self) -> tuple[int, ...]:
        if self.periodic or not self.nodal:
            return self.cells
        return (self.cells[0] - 1, *(count + 1 for count in self.cells[1:]))

    @cached_property
    def padded(self) -> tuple[int, ...]:
        return (self.batch, *(count + 2 for count in self.unknowns))

    @cached_property
    def volume(self) -> int:
        return math.prod(self.cells)

    @cached_property
    def strides(self) -> tuple[int, ...]:
        """The step through a flattened field along each axis."""
        return tuple(math.prod(self.padded[axis + 2 :]) for axis in range(self.dimensions))

    @cached_property
    def interior(self) -> tuple[slice, ...]:
        return self.window((0,) * self.dimensions)

    @cached_property
    def rows(self) -> np.ndarray:
        return self.row_starts(self.interior)

    def row_starts(self, window: tuple[slice, ...]) -> np.ndarray:
        """The flat index at which each row of `window` starts."""
        row_numbers = np.arange(math.prod(self.padded[:-1])).reshape(self.padded[:-1])
        return row_numbers[window[:-1]].ravel() * self.padded[-1] + window[-1].start

    def step(self, axis: int, length: int = 1) -> Offset:
        return tuple(length * (other == axis) for other in range(self.dimensions))

    def window(self, offset: Offset, links_along: int | None = None) -> tuple[slice, ...]:
        """Index of the unknowns moved by `offset`, from one ghost earlier along the axis `links_along`."""
        moved = (slice(by + (axis != links_along), by - 1 or None) for axis, by in enumerate(offset))
        return (slice(None), *moved)

    def cell_window(self, extra: int = 0) -> tuple[slice, ...]:
        """Index of the cells, each stored at its lowest corner. With `extra=1`, of all their corners."""
        first = [1] * self.dimensions
        first[0] = int(self.periodic or not self.nodal)
        return (slice(None), *(slice(at, at + n + extra) for at, n in zip(first, self.cells, strict=True)))

    def coordinates(self, axis: int) -> np.ndarray:
        """Position along `axis` in cells, from near the middle, shaped to broadcast over a field."""
        size = self.padded[axis + 1]
        positions = np.arange(size, dtype=np.float64) - size // 2
        if axis == 0 and not (self.periodic or self.nodal):
            positions[[0, -1]] += 0.5, -0.5  # a plate is half a cell from the nearest centre
        return positions.reshape(-1, *[1] * (self.dimensions - 1 - axis))

    def wrap(self, field: Array) -> None:
        """Bring a periodic field's ghosts up to date."""
        for ghost, source in self._seams:
            field[ghost] = field[source]

    @cached_property
    def _seams(self) -> list[tuple[Any, Any]]:
        axes = range(1, self.dimensions + 1) if self.periodic else ()
        return [
            (along(axis, ghost), along(axis, source)) for axis in axes for ghost, source in ((0, -2), (-1, 1))
        ]

    def fill_ghosts(self, field: Array, value: float) -> None:
        for axis in range(1, self.dimensions + 1):
            field[along(axis, 0)] = value
            field[along(axis, -1)] = value


shared_grid = lru_cache(maxsize=16)(Grid)
"""A `Grid` whose derived indices are kept from one solve to the next."""


def along(axis: int, index: int | slice) -> tuple[int | slice, ...]:
    """An index that applies to one axis."""
    return (*[slice(None)] * axis, index)


def pair_sums(field: Array, axis: int) -> Array:
    """Each value plus the next along `axis`."""
    return field[along(axis, slice(1, None))] + field[along(axis, slice(-1))]


def differences(field: Array, axis: int) -> Array:
    """The next value along `axis` minus each."""
    return field[along(axis, slice(1, None))] - field[along(axis, slice(-1))]
