"""The drag of the walls on each velocity, as the ground of a leaky network.

A velocity lies on the face between two voxels of fluid, so a wall beside it is half a voxel away, and the textbook
gives that link the weight 2. The flow through a slit of w voxels then comes out too large by 2 / w^2, and the shear at
convex edges, which has no limit, is missed. So the link's weight here is

    2 + (solid voxels, of the two beside the face) 2 / (3 w - 2) + STEP (if that is one) + EDGE (their open sides)

where w is the run of open faces from this wall to the next. The second term makes every slit exact. The others are
fitted to refined solves of generated media. All are part of the operator, whose error in the iteration is therefore
the square of the fields'.
"""

from typing import Any

import numpy as np
from numba import uint64

from kappafold._core.compiled import inlined, kernel
from kappafold.micro.solver.backends.cpu import spread
from kappafold.micro.solver.grid import Grid, along
from kappafold.micro.solver.leaky import CLOSED

STEP, EDGE = 0.5, 0.45
"""For a convex edge across the velocity, and for each voxel's length of one along it."""

STRETCH = 0.4
"""At an edge across the velocity, all but the last term scale with this power of the voxel's width over its length."""

SOLID, FLUID, OUTSIDE = 0, 1, 4
"""A voxel's state. A face's kind is the sum of its two voxels'."""

OPEN, PLATE, SLIDING, BEYOND = 2, 3, 5, 9
"""Kinds of faces. From `SLIDING` on they add no drag, and `BEYOND` lies past the last face on a plate."""


def face_kinds(grid: Grid, states: np.ndarray, axis: int) -> np.ndarray:
    """A field of the kinds of the faces across `axis`, from one of the voxels' states."""
    step, faces = grid.strides[axis + 1], np.zeros(grid.size, np.uint8)
    np.add(states[step:], states[:-step], out=faces[step:])
    view = faces.reshape(grid.padded)
    grid.wrap(view)
    if not grid.periodic:
        view[along(1, 0)] = view[along(1, slice(-2 if axis else -1, None))] = PLATE if axis else BEYOND
    return faces


def wall_ground(
    grid: Grid, states: np.ndarray, axis: int, weights: np.ndarray, shares: np.ndarray, dtype: Any
) -> np.ndarray:
    """The ground of the velocities along `axis`. See `LeakyNetwork`."""
    ground, axes = np.empty(grid.size, dtype), np.array([grid.cells, grid.strides[1:]])
    stretch = np.where(weights, weights, 1) ** (-STRETCH / 2)
    arguments = (states, face_kinds(grid, states, axis), axis, axes, weights, stretch, shares, grid.periodic)
    spread(_ground, grid.cells[0], 8 * grid.size, *arguments, ground)
    grid.clear(ground.reshape(grid.padded), CLOSED)
    return ground


@inlined
def _run(faces: Any, at: int, step: int, to_seam: int, count: int) -> int:
    """The open faces in a row from this one on, with their mirror images if a side or a plate ends them."""
    run = 0
    while faces[uint64(at)] == OPEN:
        run += 1
        at += step * (1 - count) if run == to_seam else step
    return 2 * run if faces[uint64(at)] == PLATE or faces[uint64(at)] >= SLIDING else run


@inlined
def open_sides(states: Any, at: int, step: int, steps: Any, own: int, axis: int) -> int:
    """The convex edges along the velocity at a face, of the two voxels that lie a `step` back along `axis`."""
    count = 0
    for corner in range(4 * (len(steps) - 2)):
        voxel = at - step - steps[own] * (corner & 1)
        beside = voxel + steps[3 - own - axis] * ((corner & 2) - 1)
        exposed = (states[uint64(voxel)] == SOLID) & (states[uint64(beside)] == FLUID)
        count += exposed & (states[uint64(beside + step)] == FLUID)
    return count


@kernel
def _ground(
    first: int, last: int, states: Any, faces: Any, own: int, axes: Any, weights: Any, stretch: Any,
    shares: Any, periodic: bool, out: Any,
) -> None:  # fmt: skip
    cells, steps, d, place = axes[0], axes[1], axes.shape[1], np.zeros(3, np.int64)
    for z in range(first + 1, last + 1):
        for y in range(1, 2 if d == 2 else cells[1] + 1):
            place[0], place[1] = z, y
            for x in range(1, cells[d - 1] + 1):
                at, ground = z * steps[0] + (d - 2) * y * steps[1] + x, 0.0
                if faces[uint64(at)] != OPEN:
                    out[uint64(at)] = CLOSED
                    continue
                place[d - 1] = x
                for side in range(2 * d):
                    axis, back = uint64(side >> 1), side & 1
                    step = steps[axis] * (1 - 2 * back)
                    kind = faces[uint64(at - step)]
                    if kind == OPEN or (axis == own and kind != BEYOND):
                        continue
                    link = 0.0 if kind >= SLIDING else 2.0
                    if kind != PLATE and kind < SLIDING:
                        to_seam = place[axis] if back else cells[axis] + 1 - place[axis]
                        run = _run(faces, at, step, periodic * to_seam, cells[axis])
                        link += STEP + 2 / (3 * run - 2) if kind else 4 / (3 * run - 2)
                        link *= stretch[axis] if kind else 1.0
                        link += EDGE * open_sides(states, at, step, steps, own, side >> 1)
                    ground += (link - 1) * weights[axis] * (shares[z] if axis else 1.0)
                out[uint64(at)] = ground
