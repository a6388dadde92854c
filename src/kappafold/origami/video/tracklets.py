"""Keeping a marker's name while it leaves its place in the sheet, as when it passes another.

Matching a frame to the sheet's shape says which place each blob is in, and knows nothing of the frame before.
A tracklet is a run of blobs whose smooth course leaves no doubt that they are one object. It takes its name from
the place where it starts, and hands that name on to the place where it ends.
"""

import numpy as np

from kappafold._core.compiled import kernel
from kappafold.origami.video.detect import Sightings, looked_up

# How far a blob may lie from its predicted position, in radii.
_MISS_RADII = 1.5
# A partly hidden or merged blob changes its mass by more than this factor.
_MASS_RANGE = 1.35
# A place whose blob misses its course more often than this moves too fast to be followed from frame to frame.
_MOST_ROUGHNESS = 0.3
# How many frames a tracklet may skip, and how many at each end say which place it is in.
_LONGEST_GAP, _END = 8, 5
# A tracklet that fits no place is a marker if it lasts for this share of the frames.
_LASTING = 0.9


def follow_passes(sightings: Sightings, still: np.ndarray, moving: np.ndarray, radius: float) -> np.ndarray:
    """(frames, names) rows of `sightings`, from the rows (frames, places) of the `still` and then the `moving`.

    Names past the number of places are lasting objects that have none.
    """
    rows, steps = np.hstack([still, moving]), np.diff(looked_up(sightings.points, moving), axis=0)
    # The sheet's step is the median of its markers'. Sorting puts the missing ones last.
    ranked, seen = np.sort(steps, axis=1), np.isfinite(steps).sum(axis=1, keepdims=True)
    lower, upper = (np.take_along_axis(ranked, at, axis=1) for at in ((seen - 1) // 2, seen // 2))
    sheet_steps, reach = np.nan_to_num(lower + upper) / 2, _MISS_RADII * radius
    complete = (rows >= 0).sum() == rows.size == len(sightings.points)
    if complete and not (np.hypot(*(steps - sheet_steps).T) > reach).any():
        return rows
    frame_of, place = sightings.frame_of, np.full(len(sightings.points), -1)
    place[rows[rows >= 0]] = np.nonzero(rows >= 0)[1]
    # Courses are smoother without the sheet's shaking, unless the markers are too few to tell what that is.
    filmed = sightings.points @ [1, 1j]
    steadied = filmed - np.cumsum(np.append(0, sheet_steps @ [1, 1j]))[frame_of]
    points = min(filmed, steadied, key=lambda points: _roughness(points, moving, radius).sum())
    roughness = _roughness(points, rows, radius)
    smooth = np.append(roughness, np.median(roughness))[place] < _MOST_ROUGHNESS
    firsts = _join(sightings.starts, points, np.where(smooth, sightings.mass, np.nan), reach)
    tracklet = np.unique(firsts, return_inverse=True)[1]
    entry, exit, last_frame = _ends(tracklet, place, frame_of, sightings.frames, rows.shape[1])
    named = np.full((sightings.frames, max(rows.shape[1], entry.max() + 1)), -1)
    _name(sightings.starts, tracklet, place, entry, exit, last_frame, named)
    return named


def _roughness(points: np.ndarray, rows: np.ndarray, radius: float) -> np.ndarray:
    """(places,) the share of the frames in which a steady course misses by over half a radius."""
    misses = abs(np.diff(looked_up(points, rows), 2, axis=0))
    return (misses > radius / 2).sum(axis=0) / np.maximum(np.isfinite(misses).sum(axis=0), 1)


def _ends(
    tracklet: np.ndarray, place: np.ndarray, frame_of: np.ndarray, frames: int, places: int
) -> tuple[np.ndarray, ...]:
    """For each tracklet, the places where it starts and ends, and its last frame. A stray's start is -1.

    A marker's tracklet starts and ends in a place, or with the clip. One that starts the clip between places
    gets a new place of its own.
    """
    order = np.argsort(tracklet, kind="stable")
    lengths = np.bincount(tracklet)
    last = np.cumsum(lengths) - 1
    first, last_frame = last - lengths + 1, frame_of[order[last]]
    inwards = np.minimum(np.arange(_END), lengths[:, None] - 1)
    votes = np.sort(place[order[np.stack([first[:, None] + inwards, last[:, None] - inwards])]], axis=2)
    middle = votes[:, :, _END // 2]
    entry, exit = np.where((votes == middle[:, :, None]).sum(axis=2) > _END // 2, middle, -1)
    whole = (exit >= 0) | (last_frame >= frames - _END)
    entry[(lengths <= _END) | ~whole] = -1
    between = (entry < 0) & whole & (frame_of[order[first]] < _END) & (lengths > _LASTING * frames)
    entry[between] = places + np.arange(between.sum())
    return entry, exit, last_frame


@kernel
def _join(starts: np.ndarray, points: np.ndarray, mass: np.ndarray, reach: float) -> np.ndarray:
    """Each blob's tracklet, numbered by its first blob. `points` are x + iy, and a NaN `mass` joins nothing.

    A blob continues the course that predicts it best, unless another blob lies nearly as close to that. The first
    blob of a course gets its velocity from its clearly nearest predecessor, which joins once the course holds.
    """
    count = len(points)
    velocity, miss, before = np.zeros(count, np.complex128), np.full(count, np.inf), np.full(count, -1)
    continued, joined, bend = np.zeros(count, np.bool_), np.zeros(count, np.bool_), np.zeros(count)
    for frame in range(1, len(starts) - 1):
        start, stop = starts[frame], starts[frame + 1]
        for gap in range(1, min(frame, _LONGEST_GAP) + 1):
            for blob in range(starts[frame - gap], starts[frame - gap + 1]):
                # A course is carried over a gap only if it has held for a while, and too straight to stray far.
                within = reach * (0.7 + 0.3 * gap)
                held = gap == 1 or (
                    joined[blob] and joined[before[blob]] and bend[blob] * gap**2 < 3 * within
                )
                if continued[blob] or before[blob] < 0 or not held:
                    continue
                predicted = points[blob] + gap * velocity[blob]
                later = _clearly_nearest(points, start, stop, joined, predicted, within, 0.35)
                alike = 1 / _MASS_RANGE < mass[later] / mass[blob] < _MASS_RANGE
                if later >= 0 and alike and abs(points[later] - predicted) < miss[later]:
                    before[later], miss[later] = blob, abs(points[later] - predicted)
            for later in range(start, stop):
                blob = before[later]
                if blob >= 0 and not joined[later]:
                    joined[later] = continued[blob] = True
                    velocity[later] = (points[later] - points[blob]) / gap
                    bend[later] = max(miss[later] / gap**2, 0.9 * bend[blob])
                    if not continued[before[blob]]:
                        joined[blob] = continued[before[blob]] = True
        for blob in range(start, stop):
            if not joined[blob]:
                here = points[blob]
                before[blob] = _clearly_nearest(
                    points, starts[frame - 1], start, continued, here, 3 * reach, 0.6
                )
                velocity[blob] = here - points[before[blob]]
    tracklet = np.arange(count)
    for blob in range(count):
        tracklet[blob] = tracklet[before[blob]] if joined[blob] else blob
    return tracklet


@kernel
def _clearly_nearest(
    points: np.ndarray, start: int, stop: int, taken: np.ndarray, at: complex, reach: float, share: float
) -> int:
    """The free one of `points[start:stop]` within `reach` of `at` and under `share` as far as the next, or -1."""
    nearest, least, second = -1, np.inf, np.inf
    for point in range(start, stop):
        if taken[point] or abs(points[point].imag - at.imag) > reach / share:
            continue
        apart = abs(points[point] - at)
        if apart < least:
            nearest, least, second = point, apart, least
        else:
            second = min(second, apart)
    return nearest if least < min(reach, share * second) else -1


@kernel
def _name(
    starts: np.ndarray,
    tracklet: np.ndarray,
    place: np.ndarray,
    entry: np.ndarray,
    exit: np.ndarray,
    last_frame: np.ndarray,
    named: np.ndarray,
) -> None:
    """Fill `named` (frames, names). A blob outside the markers' tracklets has its place's name for one frame."""
    names = named.shape[1]
    name_at, now_at = np.arange(names), np.full(names, -1)
    name_of, held_until = np.full(len(entry), -1), np.full(names, -1)
    for frame in range(len(named)):
        for blob in range(starts[frame], starts[frame + 1]):
            name = name_of[tracklet[blob]]
            if name >= 0:
                named[frame, name], now_at[name] = blob, place[blob]
        for blob in range(starts[frame], starts[frame + 1]):
            own = tracklet[blob]
            at = entry[own] if entry[own] >= 0 else place[blob]
            # If this place's marker is now in another, the blob is the marker that it displaced.
            for _ in range(names if name_of[own] < 0 else 0):
                if at < 0:
                    break
                name = name_at[at]
                if held_until[name] < frame:
                    named[frame, name], now_at[name], held_until[name] = blob, place[blob], frame
                    if entry[own] >= 0:
                        name_of[own], held_until[name] = name, last_frame[own]
                    break
                at = -1 if now_at[name] == at else now_at[name]
            if name_of[own] >= 0 and last_frame[own] == frame and exit[own] >= 0:
                name_at[np.argmax(name_at == name_of[own])] = name_at[exit[own]]
                name_at[exit[own]] = name_of[own]
