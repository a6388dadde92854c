"""Where the unknowns of a problem lie in memory.

A field is a (batch, size) numpy or torch array. It holds each component in turn with one layer of ghosts all round,
so that a stencil needs no special case at a boundary. Periodic ghosts copy the far side. Otherwise they are 0, and so
are the nodes on the two plates between which the image may lie.
"""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from kappafold.micro.solver.lengths import cheapest_length

Array = Any
"""A numpy array or a torch tensor, whichever the backend in use holds."""

Offset = tuple[int, ...]


@dataclass(frozen=True)
class Grid:
    """`batch` images of shape `cells`. Values lie on the cells' corners if `nodal`, else at their centres.

    `plates` is the axis across which two plates hold an image that is not periodic, if any do.
    """

    batch: int
    cells: tuple[int, ...]
    periodic: bool
    nodal: bool
    plates: int | None = None
    components: int = 1

    @property
    def dimensions(self) -> int:
        return len(self.cells)

    @cached_property
    def padded(self) -> tuple[int, ...]:
        """The shape of `view`: an entry for each image and component, and then the axes with their ghosts."""
        spare = 3 if self.nodal and not self.periodic else 2
        return (self.batch * self.components, *(count + spare for count in self.cells))

    @cached_property
    def margins(self) -> tuple[int, ...]:
        """The layers at either end of each axis that hold no unknowns: the ghosts, and the nodes on a plate."""
        return tuple(1 + (self.nodal and axis == self.plates) for axis in range(self.dimensions))

    @cached_property
    def unknowns(self) -> tuple[int, ...]:
        """The number of unknowns along each axis."""
        return tuple(size - 2 * margin for size, margin in zip(self.padded[1:], self.margins, strict=True))

    @cached_property
    def interior(self) -> tuple[slice, ...]:
        """Index of the unknowns in a view."""
        return (slice(None), *(slice(margin, -margin) for margin in self.margins))

    @cached_property
    def size(self) -> int:
        """The length of one image's field."""
        return self.components * self.strides[0]

    @cached_property
    def volume(self) -> int:
        return math.prod(self.cells)

    @cached_property
    def strides(self) -> tuple[int, ...]:
        """The step through a field to the next component, and then along each axis."""
        return tuple(math.prod(self.padded[axis + 1 :]) for axis in range(len(self.padded)))

    def view(self, field: Array) -> Array:
        """A field in the shape `padded`, without a copy."""
        return field[:, : self.size].reshape(self.padded)

    def step(self, axis: int, length: int = 1) -> Offset:
        return tuple(length * (other == axis) for other in range(self.dimensions))

    def cell_window(self, extra: int = 0) -> tuple[slice, ...]:
        """Index of the cells in a view, each at its lowest corner. With `extra=1`, of all their corners."""
        return (slice(None), *(slice(1, 1 + count + extra) for count in self.cells))

    def coordinates(self, axis: int) -> np.ndarray:
        """Position along `axis` in cells, from near the middle, shaped to broadcast over a view."""
        size = self.padded[axis + 1]
        positions = np.arange(size, dtype=np.float64) - size // 2
        if axis == self.plates and not self.nodal:
            positions[[0, -1]] += 0.5, -0.5  # a plate is half a cell from the nearest centre
        return positions.reshape(-1, *[1] * (self.dimensions - 1 - axis))

    def on_plates(self, places: np.ndarray) -> np.ndarray:
        """Whether each of these places in a field is a node on a plate."""
        if self.plates is None:
            return np.zeros(places.shape, bool)
        size = self.padded[self.plates + 1]
        layers = places // self.strides[self.plates + 1] % size
        return (layers == 1) | (layers == size - 2)

    def wrap(self, view: Array) -> None:
        """Bring the ghosts of a periodic view up to date."""
        for ghost, source in self._ghosts if self.periodic else ():
            view[ghost] = view[source]

    def clear(self, view: Array, value: float = 0) -> None:
        """Set all but the unknowns of a view."""
        for margin in self._margin_layers:
            view[margin] = value

    @cached_property
    def _ghosts(self) -> list[tuple[Any, Any]]:
        axes = range(1, self.dimensions + 1)
        return [(along(axis, at), along(axis, far)) for axis in axes for at, far in ((0, -2), (-1, 1))]

    @cached_property
    def _margin_layers(self) -> list[Any]:
        return [
            along(axis, end) for axis, n in enumerate(self.margins, 1) for end in (slice(n), slice(-n, None))
        ]


shared_grid = lru_cache(maxsize=16)(Grid)
"""A `Grid` whose derived indices are kept from one solve to the next."""


def axis_order(shape: tuple[int, ...]) -> tuple[int, ...]:
    """The order of the axes to solve in, which is their own unless another is much quicker.

    The last axis fills vectors and needs no transform, so it takes a long and awkward length. The first is shared
    among the cores, so a thin one goes in the middle.
    """

    def rank(axis: int) -> int:
        awkward = max(0, int(4 * cheapest_length(shape[axis])[0]) - 2)  # lengths of small factors rank alike
        return shape[axis] if shape[axis] < 32 and 2 * shape[axis] < max(shape) else 32 + awkward

    order = sorted(range(len(shape)), key=rank)
    return (order[1], order[0], order[2]) if len(shape) == 3 and rank(order[0]) < 32 else tuple(order)


def window(offset: Offset, links_along: int | None = None) -> tuple[slice, ...]:
    """Index of all but a view's ghosts, moved by `offset`, from one ghost earlier along the axis `links_along`."""
    return (
        slice(None),
        *[slice(by + (axis != links_along), by - 1 or None) for axis, by in enumerate(offset)],
    )


def along(axis: int, index: int | slice) -> tuple[int | slice, ...]:
    """An index that applies to one axis."""
    return (*[slice(None)] * axis, index)


def pair_sums(values: Array, axis: int) -> Array:
    """Each value plus the next along `axis`."""
    return values[along(axis, slice(1, None))] + values[along(axis, slice(-1))]


def differences(values: Array, axis: int) -> Array:
    """The next value along `axis` minus each."""
    return values[along(axis, slice(1, None))] - values[along(axis, slice(-1))]
