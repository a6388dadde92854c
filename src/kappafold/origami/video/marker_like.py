"""Whether tracks look and move like markers, or are shadows, edges and clutter of the markers' colour."""

import numpy as np

from kappafold.origami.video.detect import looked_up, track_medians
from kappafold.origami.video.link import Tracks

# A blob's area over that of the square on its longest side: 0.79 for a disc, and 0.5 for a square on its corner.
_LEAST_FILL = 0.3
# A marker's longest side, as a share of the picture's shorter one.
_LARGEST = 1 / 6


def flaws(tracks: Tracks, box: tuple[int, int, int, int], side: int, *, counted: bool) -> list[str]:
    """For each track, why it is no marker, or "". `box` is the crop's edges, and `side` the picture's shorter one.

    Markers that the user has `counted` may be of any size or lie on the edge, and fixed ones may have any shape.
    """
    sightings, rows, points = tracks.sightings, tracks.rows, tracks.points
    if not rows.size:
        return []
    span, radius = track_medians(sightings.span, rows), np.sqrt(tracks.area / np.pi)
    steps = abs(np.diff(points @ [1, 1j], axis=0, prepend=points[:1] @ [1, 1j]))
    # Motion blur makes a streak of a marker, by at most its step.
    width = np.maximum(span - np.quantile(np.nan_to_num(steps), 0.75, axis=0), span / 4)
    fill = tracks.area / width**2
    change = abs(np.log(looked_up(sightings.mass, rows) / track_medians(sightings.mass, rows)))
    room = np.minimum(points + 0.5 - box[:2], np.subtract(box[2:], 0.5) - points).min(axis=2)
    tests = {
        "too large": (width > _LARGEST * side) & ~(counted & (fill > 2 * _LEAST_FILL)),
        "not compact": (fill < _LEAST_FILL) & ~(counted & tracks.still),
        "unsteady in size": 2 * (change > np.log(1.6)).sum(axis=0) > (rows >= 0).sum(axis=0),
        "jumping about": _jumps(steps, radius) > len(rows) // 500,
        "cut by the edge": ((room < 0.8 * radius).mean(axis=0) > 0.5) & (not counted),
        "unlike the others in size": (abs(np.log(radius / np.median(radius))) > np.log(2.5)) & (not counted),
    }
    return [next((flaw for flaw, failed in tests.items() if failed[track]), "") for track in range(len(span))]


def unfollowed_share(tracks: Tracks) -> float:
    """The share of frames that show, beside the tracks, more blobs of a marker's size and contrast."""
    sightings = tracks.sightings
    alike = np.ones(len(sightings.mass), bool)
    for values in sightings.mass, sightings.area:
        alike &= abs(np.log(values / np.median(track_medians(values, tracks.rows)))) < np.log(2)
    return float((np.bincount(sightings.frame_of, alike, sightings.frames) > tracks.rows.shape[1]).mean())


def _jumps(steps: np.ndarray, radius: np.ndarray) -> np.ndarray:
    """(tracks,) how many of the (frames, tracks) steps are leaps out of a calm course, which no other track shares."""
    counts = np.zeros(steps.shape[1], int)
    for frame, track in np.argwhere(steps > 4 * radius):
        around, leap = steps[max(0, frame - 5) : frame + 6, track], steps[frame, track]
        shared = (steps[frame] > leap / 4).sum() > max(1, len(radius) / 2)
        counts[track] += not shared and (around < leap / 8).sum() >= 8
    return counts
