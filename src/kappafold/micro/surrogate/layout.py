"""Laying a grid of coarse cells over images of any size.

An axis is cut into cells of `cell` pixels, a few of them one pixel narrower. The grid starts at a place, and runs
in a direction, that the image itself picks out, so a shifted or mirrored image gets the very same cells.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from itertools import count

import numpy as np
from numba import uint64

from kappafold._core.compiled import kernel


@dataclass(frozen=True)
class Layout:
    """Cells over a batch of images.

    Attributes:
        pixels: for each axis, (batch, cells * cell + 2 * margin): the pixel at each place of the grid and its
            margins. A narrow cell repeats its middle pixel.
        narrow: (*cells), with bit a set where a cell is narrow along axis a.
        stretch: (batch, d), the mean width of a cell relative to a full one, negative where the grid runs backward.
    """

    pixels: tuple[np.ndarray, ...]
    narrow: np.ndarray
    stretch: np.ndarray
    periodic: bool


def lay_out(
    images: np.ndarray, cell: int, margin: int, periodic: bool, random: np.random.Generator | None = None
) -> Layout:
    """The cells for `images` (batch, *shape) of 0 and 1. With `random`, a periodic grid starts anywhere."""
    batch, *shape = images.shape
    volumes = images.reshape(batch, *[1] * (3 - len(shape)), *shape)
    profiles = _profiles(volumes)[-len(shape) :]
    pixels, narrow, stretch = [], np.zeros((), np.uint8), []
    for axis, (length, profile) in enumerate(zip(shape, profiles, strict=True)):
        places, narrowed = _cut(length, cell, margin)
        if random is not None:
            start, forward = (
                random.integers(length, size=batch) * periodic,
                random.uniform(size=(batch,)) < 0.5,
            )
        elif periodic:
            start, forward = _steepest_step(profile)
        else:
            start, forward = np.zeros(batch, int), profile @ (2 * np.arange(length) + 1 - length) >= 0
        if periodic:
            pixels.append((start[:, None] + np.where(forward[:, None], places, -1 - places)) % length)
        else:
            mirrored = np.minimum(places % (2 * length), (-1 - places) % (2 * length))
            pixels.append(np.where(forward[:, None], mirrored, length - 1 - mirrored))
        narrow = narrow[..., None] | narrowed << axis
        stretch.append(np.where(forward, 1, -1) * (1 - narrowed.mean() / cell))
    return Layout(tuple(pixels), narrow, np.transpose(stretch), periodic)


def cell_count(shape: tuple[int, ...], cell: int) -> int:
    return math.prod(len(_cut(length, cell, 0)[1]) for length in shape)


@lru_cache(maxsize=64)
def _cut(length: int, cell: int, margin: int) -> tuple[np.ndarray, np.ndarray]:
    """The pixel at each place along an axis, before wrapping, and which cells are narrow.

    A short axis is repeated, or mirrored between plates, which leaves the conductivity as it is.
    """
    span = next(
        span for span in count(length, length) if span > cell and 2 * (-span % cell) <= -(-span // cell)
    )
    cells, missing = -(-span // cell), -span % cell
    narrowed = np.diff((np.arange(cells + 1) * missing + cells // 2) // cells).astype(np.uint8)
    steps = np.ones((cells, cell), int)
    steps[:, cell // 2] -= narrowed
    places = np.concatenate([np.arange(-margin, 0), steps.cumsum() - 1, span + np.arange(margin)])
    return places, narrowed


def _steepest_step(profile: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Before which layer the count of pixels changes most, and whether it rises there."""
    around = np.take(profile, np.arange(-2, profile.shape[1] + 1), axis=1, mode="wrap")
    rise, wider = profile - around[:, 1:-2], around[:, 3:] - around[:, :-3]
    # The lesser terms only break ties, in a way that a mirror leaves alone.
    start = (np.abs(rise) + np.abs(wider) / math.pi**2 + (profile + around[:, 1:-2]) * 1e-7).argmax(axis=1)
    return start, rise[np.arange(len(rise)), start] >= 0


@kernel
def _profiles(volumes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The count of ones in each layer across z, y and x."""
    batch, depth, height, width = volumes.shape
    z, y = np.zeros((batch, depth), np.int64), np.zeros((batch, height), np.int64)
    x = np.zeros((batch, width), np.int64)
    columns = np.zeros(width, np.uint32)
    for item in range(batch):
        for layer in range(depth):
            for row in range(height):
                line, total = volumes[item, layer, row], np.uint32(0)
                for at in range(width):
                    columns[uint64(at)] += line[uint64(at)]
                    total = np.uint32(total + line[uint64(at)])
                z[item, layer] += total
                y[item, row] += total
        for at in range(width):
            x[item, at], columns[at] = columns[at], 0
    return z, y, x
