"""Kernels that give each frame's blobs to the markers of a shape.

Nearest neighbours fail once a sheet moves half its spacing in a frame. So a match is grown instead: one marker
is tried on each blob, and the others follow outwards, each expected to move as its matched neighbours did.
A match that is off by a row leaves a row without blobs, and loses.
"""

import numpy as np

from kappafold._core.compiled import kernel

_NEIGHBOURS = 4
_ANCHORS = 4
_TRIES = 48
# A marker's mass stays within this factor, through blur and shadow.
_MASS_RANGE = 4.0


@kernel
def expect(shape: np.ndarray, nearest: np.ndarray, moved: np.ndarray, marker: int) -> tuple[float, float]:
    """The move of a marker's nearest matched neighbours, weighted by 1 / distance^2. Unmatched rows are NaN."""
    total = x = y = 0.0
    used = 0
    for other in nearest[marker]:
        if other != marker and not np.isnan(moved[other, 0]):
            weight = 1 / (
                1 + (shape[other, 0] - shape[marker, 0]) ** 2 + (shape[other, 1] - shape[marker, 1]) ** 2
            )
            total, x, y = total + weight, x + weight * moved[other, 0], y + weight * moved[other, 1]
            used += 1
            if used == _NEIGHBOURS:
                break
    return x / total, y / total


@kernel
def closest(
    points: np.ndarray,
    mass: np.ndarray,
    taken: np.ndarray,
    x: float,
    y: float,
    usual_mass: float,
    reach: float,
) -> int:
    """The free blob of about `usual_mass` that is closest to (x, y) and within `reach`, or -1. Blobs rise in y."""
    low, high = 0, len(points)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if points[middle, 1] < y - reach else (low, middle)
    best, best_distance = -1, reach**2
    for blob in range(low, len(points)):
        if points[blob, 1] > y + reach:
            break
        distance = (points[blob, 0] - x) ** 2 + (points[blob, 1] - y) ** 2
        if (
            distance < best_distance
            and not taken[blob]
            and 1 / _MASS_RANGE < mass[blob] / usual_mass < _MASS_RANGE
        ):
            best, best_distance = blob, distance
    return best


@kernel
def match_frames(
    starts: np.ndarray,
    all_points: np.ndarray,
    all_mass: np.ndarray,
    all_taken: np.ndarray,
    frames: np.ndarray,
    first_shape: np.ndarray,
    usual_mass: np.ndarray,
    nearest: np.ndarray,
    reach: float,
    follow: bool,
    chosen: np.ndarray,
    expected: np.ndarray,
) -> None:
    """Go through `frames` in order, and fill `chosen` (frames, markers) with rows of blobs, or -1.

    `nearest[i]` lists the markers by their distance from i. Each frame is compared with `first_shape`, or with
    the frame before it if `follow` is set. `expected` (frames, markers, 2) gets where each marker's neighbours
    put it. A match costs 1 for a marker without a blob and (miss / reach)^2 for one with. Equal matches, as when
    an outer row is hidden, are told apart by the sheet's course: v(t) = a v(t-1) + b v(t-2), exact for a sine.
    """
    count = len(first_shape)
    shape, moved = first_shape.copy(), np.empty((count, 2))
    trial, anchors = np.empty(count, np.int64), np.empty(count, np.int64)
    for marker in range(count):
        anchors[marker] = marker
    seen = count
    shift_x = shift_y = v1_x = v1_y = v2_x = v2_y = 0.0
    s11 = s12 = s22 = r1 = r2 = 0.0
    for frame in frames:
        rows = slice(starts[frame], starts[frame + 1])
        points, mass, reserved, best = all_points[rows], all_mass[rows], all_taken[rows], chosen[frame]
        ridge = 1e-3 * (s11 + s22) + 1.0
        determinant = (s11 + ridge) * (s22 + ridge) - s12**2
        a, b = ((s22 + ridge) * r1 - s12 * r2) / determinant, ((s11 + ridge) * r2 - s12 * r1) / determinant
        course_x, course_y = shift_x + a * v1_x + b * v2_x, shift_y + a * v1_y + b * v2_y
        best_cost, best_found = float(count), 0
        best[:] = -1
        for turn in range(min(_ANCHORS, seen)):
            anchor = anchors[(2 * turn + 1) * seen // (2 * min(_ANCHORS, seen))]
            tried = reserved.copy()
            for _ in range(_TRIES):
                x, y = shape[anchor, 0] + course_x, shape[anchor, 1] + course_y
                start = closest(points, mass, tried, x, y, usual_mass[anchor], np.inf)
                if start < 0 or (best_found == count and best_cost < 0.5 + 0.05 * count):
                    break
                tried[start] = True
                cost = _grow(
                    points,
                    mass,
                    reserved,
                    shape,
                    usual_mass,
                    nearest,
                    reach,
                    anchor,
                    start,
                    best_cost,
                    trial,
                    moved,
                )
                if cost >= best_cost:
                    continue
                found, x, y = _mean_move(moved)
                off_course = (x - course_x) ** 2 + (y - course_y) ** 2
                cost += 0.9 * off_course / (off_course + 4 * reach**2)
                if cost < best_cost:
                    best_cost, best_found = cost, found
                    for marker in range(count):
                        best[marker] = trial[marker]
        if not best_found:
            continue
        seen = 0
        moved[:] = np.nan
        for marker in range(count):
            if best[marker] >= 0:
                moved[marker, 0] = points[best[marker], 0] - shape[marker, 0]
                moved[marker, 1] = points[best[marker], 1] - shape[marker, 1]
                best[marker] += starts[frame]
                anchors[seen] = marker
                seen += 1
        for marker in range(count):
            x, y = expect(shape, nearest, moved, marker)
            expected[frame, marker, 0], expected[frame, marker, 1] = (
                shape[marker, 0] + x,
                shape[marker, 1] + y,
            )
        _, x, y = _mean_move(moved)
        v_x, v_y, shift_x, shift_y = x - shift_x, y - shift_y, x, y
        s11, s22 = 0.9 * s11 + v1_x**2 + v1_y**2, 0.9 * s22 + v2_x**2 + v2_y**2
        s12 = 0.9 * s12 + v1_x * v2_x + v1_y * v2_y
        r1, r2 = 0.9 * r1 + v_x * v1_x + v_y * v1_y, 0.9 * r2 + v_x * v2_x + v_y * v2_y
        v1_x, v1_y, v2_x, v2_y = v_x, v_y, v1_x, v1_y
        if follow:
            for marker in range(count):
                place = all_points[best[marker]] if best[marker] >= 0 else expected[frame, marker]
                shape[marker, 0], shape[marker, 1] = place[0] - shift_x, place[1] - shift_y


@kernel
def _grow(
    points: np.ndarray,
    mass: np.ndarray,
    reserved: np.ndarray,
    shape: np.ndarray,
    usual_mass: np.ndarray,
    nearest: np.ndarray,
    reach: float,
    anchor: int,
    start: int,
    limit: float,
    match: np.ndarray,
    moved: np.ndarray,
) -> float:
    """Put marker `anchor` on blob `start` and match the rest outwards. Gives up once the cost passes `limit`."""
    taken = reserved.copy()
    match[:] = -1
    moved[:] = np.nan
    cost = 0.0
    for marker in nearest[anchor]:
        blob, miss = start, 0.0
        if marker != anchor:
            x, y = expect(shape, nearest, moved, marker)
            blob = closest(
                points, mass, taken, shape[marker, 0] + x, shape[marker, 1] + y, usual_mass[marker], reach
            )
            if blob >= 0:
                x, y = points[blob, 0] - x, points[blob, 1] - y
                miss = (x - shape[marker, 0]) ** 2 + (y - shape[marker, 1]) ** 2
                # A hidden marker must not take the blob of a close neighbour that comes later.
                for other in nearest[marker, 1 : _NEIGHBOURS + 1]:
                    if match[other] < 0 and (x - shape[other, 0]) ** 2 + (y - shape[other, 1]) ** 2 < miss:
                        blob = -1
        if blob >= 0:
            match[marker], taken[blob] = blob, True
            moved[marker, 0], moved[marker, 1] = (
                points[blob, 0] - shape[marker, 0],
                points[blob, 1] - shape[marker, 1],
            )
        cost += miss / reach**2 if blob >= 0 else 1.0
        if cost >= limit:
            break
    return cost


@kernel
def _mean_move(moved: np.ndarray) -> tuple[int, float, float]:
    found, x, y = 0, 0.0, 0.0
    for marker in range(len(moved)):
        if not np.isnan(moved[marker, 0]):
            found, x, y = found + 1, x + moved[marker, 0], y + moved[marker, 1]
    return found, x / found, y / found
