"""Kernels that give each frame's blobs to the markers of a shape.

Nearest neighbours fail once a sheet moves half its spacing in a frame. So a match is grown instead: one marker
is tried on each blob, and the others follow outwards, each expected to move as its matched neighbours did.
A match that is off by a row leaves a row without blobs, and so costs more than the right one.
"""

from typing import NamedTuple

import numpy as np

from kappafold._core.compiled import kernel
from kappafold.origami.video.course import move_to, next_place
from kappafold.origami.video.still import distances

_ANCHORS = 4
# A marker's mass stays within this factor, through blur and shadow.
_MASS_RANGE = 8.0


class Blobs(NamedTuple):
    """`points` (blobs, 2), rising in y within each frame, their `mass`, and which are `taken` already."""

    points: np.ndarray
    mass: np.ndarray
    taken: np.ndarray


class Model(NamedTuple):
    """What is looked for.

    `shape` (markers, 2) and `mass` describe the markers, and `nearest[i]` lists them by distance from i. A blob
    may miss its expected place by `reach`. In a `stiff` model a marker is expected to move as the mean of many
    others, and otherwise as its four nearest, weighted by 1 / distance^2.
    """

    shape: np.ndarray
    mass: np.ndarray
    nearest: np.ndarray
    reach: float
    stiff: bool

    @classmethod
    def of(cls, shape: np.ndarray, mass: np.ndarray, radius: float, *, stiff: bool = False) -> "Model":
        """A model of markers of this `radius`, with a shape of its own to overwrite."""
        apart = distances(shape, shape)
        np.fill_diagonal(apart, -1)
        nearest = np.argsort(apart, axis=1)
        spacing = np.median(apart[np.arange(len(shape)), nearest[:, 1]]) if len(shape) > 1 else 20 * radius
        return cls(shape.copy(), mass, nearest, max(1.0, float(spacing) * (0.7 if stiff else 0.5)), stiff)


@kernel
def match_frames(
    starts: np.ndarray,
    every: Blobs,
    frames: np.ndarray,
    model: Model,
    follow: bool,
    motion: np.ndarray,
    chosen: np.ndarray,
    expected: np.ndarray,
    costs: np.ndarray,
) -> None:
    """Go through `frames` in order, and fill `chosen` (frames, markers) with rows of blobs, or -1.

    `expected` (frames, markers, 2) gets where each marker's neighbours put it, and `costs` (frames,) the cost of
    the match. With `follow`, the model's shape is overwritten by each frame's. `motion` is the sheet's
    shift from its shape, as `course.py` keeps it.
    """
    shape, count = model.shape, len(model.shape)
    moved, anchors, seen = np.empty((count, 2)), np.empty(count, np.int64), count
    for marker in range(count):
        anchors[marker] = marker
    for frame in frames:
        rows, best = slice(starts[frame], starts[frame + 1]), chosen[frame]
        blobs = Blobs(every.points[rows], every.mass[rows], every.taken[rows])
        costs[frame] = _best_match(blobs, model, anchors[:seen], next_place(motion), best, moved)
        if costs[frame] >= count:
            continue
        seen = 0
        for marker in range(count):
            moved[marker, 0] = np.nan
            if best[marker] >= 0:
                best[marker] += starts[frame]
                anchors[seen], seen = marker, seen + 1
                for axis in range(2):
                    moved[marker, axis] = every.points[best[marker], axis] - shape[marker, axis]
        for marker in range(count):
            x, y = _expected_move(model, moved, marker)
            expected[frame, marker, 0], expected[frame, marker, 1] = (
                shape[marker, 0] + x,
                shape[marker, 1] + y,
            )
        shift = _mean_move(moved)[1]
        move_to(motion, shift)
        for marker in range(count if follow else 0):
            place = every.points[best[marker]] if best[marker] >= 0 else expected[frame, marker]
            shape[marker, 0], shape[marker, 1] = place[0] - shift.real, place[1] - shift.imag


@kernel
def _best_match(
    blobs: Blobs, model: Model, anchors: np.ndarray, course: complex, best: np.ndarray, moved: np.ndarray
) -> float:
    """Try a few `anchors` on the blobs, those on `course` first, and keep the cheapest match in `best`.

    Leaving the course costs less than losing one marker, so it only decides between equal matches, as when an
    outer row is hidden.
    """
    count, free = len(best), 0
    for taken in blobs.taken:
        free += not taken
    trial, lowest, turns = np.empty(count, np.int64), float(count), min(_ANCHORS, len(anchors))
    best[:] = -1
    for turn in range(turns):
        anchor = anchors[(2 * turn + 1) * len(anchors) // (2 * turns)]
        untried = Blobs(blobs.points, blobs.mass, blobs.taken.copy())
        x, y = model.shape[anchor, 0] + course.real, model.shape[anchor, 1] + course.imag
        for _ in range(9 + 1200 // count):
            start = _closest(untried, x, y, model.mass[anchor], np.inf)
            if start < 0:
                break
            untried.taken[start] = True
            cost = _grow(blobs, model, anchor, start, lowest, trial, moved)
            if cost >= lowest:
                continue
            found, move = _mean_move(moved)
            off_course = abs(move - course) ** 2 / model.reach**2
            cost += 0.9 * off_course / (off_course + 4)
            if cost < lowest:
                lowest = cost
                for marker in range(count):
                    best[marker] = trial[marker]
                # No other match can use more blobs, and this one fits well.
                if (
                    found == count or (found == free and off_course < 1)
                ) and cost < count - 0.9 * found + 0.5:
                    return lowest
    return lowest


@kernel
def _grow(
    blobs: Blobs, model: Model, anchor: int, start: int, limit: float, match: np.ndarray, moved: np.ndarray
) -> float:
    """Put marker `anchor` on blob `start`, and match the rest outwards until the cost passes `limit`.

    A marker costs 1 without a blob, and (miss / reach)^2 with one.
    """
    shape, points = model.shape, blobs.points
    left = Blobs(points, blobs.mass, blobs.taken.copy())
    match[:] = -1
    moved[:] = np.nan
    cost = 0.0
    for marker in model.nearest[anchor]:
        blob, miss = start, 0.0
        if marker != anchor:
            x, y = _expected_move(model, moved, marker)
            blob = _closest(left, shape[marker, 0] + x, shape[marker, 1] + y, model.mass[marker], model.reach)
            if blob >= 0:
                x, y = points[blob, 0] - x, points[blob, 1] - y
                miss = (x - shape[marker, 0]) ** 2 + (y - shape[marker, 1]) ** 2
                # A hidden marker must not take the blob of a close neighbour that comes later.
                for rank in range(1, min(5, len(shape))):
                    other = model.nearest[marker, rank]
                    if match[other] < 0 and (x - shape[other, 0]) ** 2 + (y - shape[other, 1]) ** 2 < miss:
                        blob = -1
        if blob >= 0:
            match[marker], left.taken[blob] = blob, True
            moved[marker, 0] = points[blob, 0] - shape[marker, 0]
            moved[marker, 1] = points[blob, 1] - shape[marker, 1]
        cost += miss / model.reach**2 if blob >= 0 else 1.0
        if cost >= limit:
            break
    return cost


@kernel
def _expected_move(model: Model, moved: np.ndarray, marker: int) -> tuple[float, float]:
    """The move of a marker's matched neighbours, or its own if it has none. Unmatched markers' moves are NaN."""
    shape = model.shape
    total = x = y = 0.0
    wanted = 24 if model.stiff else 4
    for rank in range(1, len(shape)):
        other = model.nearest[marker, rank]
        if not np.isnan(moved[other, 0]):
            apart = (shape[other, 0] - shape[marker, 0]) ** 2 + (shape[other, 1] - shape[marker, 1]) ** 2
            weight = 1.0 if model.stiff else 1 / (1 + apart)
            total, x, y = total + weight, x + weight * moved[other, 0], y + weight * moved[other, 1]
            wanted -= 1
            if not wanted:
                break
    return (x / total, y / total) if total else (moved[marker, 0], moved[marker, 1])


@kernel
def _closest(blobs: Blobs, x: float, y: float, mass: float, reach: float) -> int:
    """The free blob of about this `mass` that is closest to (x, y) and within `reach`, or -1."""
    points, low, high = blobs.points, 0, len(blobs.points)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if points[middle, 1] < y - reach else (low, middle)
    best, least = -1, reach**2
    for blob in range(low, len(points)):
        if points[blob, 1] > y + reach:
            break
        apart = (points[blob, 0] - x) ** 2 + (points[blob, 1] - y) ** 2
        if (
            apart < least
            and not blobs.taken[blob]
            and 1 / _MASS_RANGE < blobs.mass[blob] / mass < _MASS_RANGE
        ):
            best, least = blob, apart
    return best


@kernel
def _mean_move(moved: np.ndarray) -> tuple[int, complex]:
    found, x, y = 0, 0.0, 0.0
    for marker in range(len(moved)):
        if not np.isnan(moved[marker, 0]):
            found, x, y = found + 1, x + moved[marker, 0], y + moved[marker, 1]
    return found, complex(x / found, y / found)
