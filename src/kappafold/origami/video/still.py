"""Objects that stay put while the sheet moves: reference markers, and strays of the markers' colour.

They are taken out before the sheet is matched, since they follow none of its moves.
"""

import numpy as np

from kappafold.origami.video.detect import Sightings


def distances(these: np.ndarray, those: np.ndarray) -> np.ndarray:
    """(len(these), len(those)) distances between points."""
    return np.sqrt((these[:, :1] - those[:, 0]) ** 2 + (these[:, 1:] - those[:, 1]) ** 2)


def still_tracks(sightings: Sightings, radius: float) -> np.ndarray:
    """(frames, objects) rows of `sightings`, or -1, for the objects that stay put."""
    filled = np.flatnonzero(sightings.counts)
    # Evenly spaced frames could all catch a vibration at one phase.
    sample = np.random.default_rng(0).permutation(filled)[:32]
    frames = [sightings.points[sightings.in_frame(frame)] for frame in sample]
    homes = np.empty((0, 2))
    for first in frames[:3]:
        apart = [distances(first, other) for other in frames]
        at_home = np.array([gaps.min(axis=1) < max(0.75, 0.2 * radius) for gaps in apart])
        # Staying put counts only while other blobs are elsewhere. A sheet may also just be at rest.
        moving = np.array([(gaps.min(axis=0) > radius).mean() >= 0.25 for gaps in apart])
        if moving.sum() >= 3:
            found = first[(at_home[moving].mean(axis=0) >= 0.7) & (at_home.mean(axis=0) >= 0.6)]
            # A grid that jumps by just its spacing also seems to leave most of its markers at home.
            if len(found) > max(3, len(first) / 3):
                continue
            homes = np.vstack([homes, found[distances(found, homes).min(axis=1, initial=np.inf) > radius]])
    tracks = np.full((sightings.frames, len(homes)), -1)
    free, frame_of = np.ones(len(sightings.points), bool), sightings.frame_of
    for track, home in zip(tracks.T, homes, strict=True):
        away = np.hypot(*(sightings.points - home).T)
        rows = np.flatnonzero(free & (away < radius))
        rows = rows[np.argsort(-away[rows])]
        track[frame_of[rows]] = rows
        free[track[track >= 0]] = False
    return tracks
