"""Carrying linked tracks on through later frames, one frame at a time and without looking ahead."""

from collections import deque
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from kappafold.origami.video.course import PLACE, at_rest
from kappafold.origami.video.detect import Sightings, looked_up
from kappafold.origami.video.link import Tracks, WholeBlobs
from kappafold.origami.video.match import Blobs, Model, match_frames
from kappafold.origami.video.still import distances

# A pose is kept if its match costs more than this for each marker. Only so many are.
_BENT, _POSES = 0.05, 24


class _Trial(NamedTuple):
    """What `match_frames` gives for one frame."""

    cost: float
    rows: np.ndarray
    expected: np.ndarray
    motion: np.ndarray


class Relinker:
    """Gives each new frame's blobs to the markers of `tracks`.

    A frame is matched to the sheet's usual shape, which carries no error forward, and to its last pose, which
    follows it while it bends far or markers pass each other. If both leave blobs over, earlier poses are tried.
    """

    def __init__(self, tracks: Tracks) -> None:
        self._whole = WholeBlobs(tracks.sightings, tracks.rows)
        self._radius = float(np.sqrt(np.median(tracks.area) / np.pi))
        self._still, self._moving = np.flatnonzero(tracks.still), np.flatnonzero(~tracks.still)
        places = np.nanmean(tracks.points, axis=0)
        self._homes, self._motion = places[self._still], at_rest()
        if self._moving.size:
            moves = tracks.points[:, self._moving] - places[self._moving]
            moves = moves[np.isfinite(moves).any(axis=(1, 2))]
            shape = places[self._moving] + np.nanmean(
                moves - np.nanmean(moves, axis=1, keepdims=True), axis=0
            )
            self._usual = Model.of(shape, self._whole.mass[self._moving], self._radius)
            self._pose = shape
        self._bent: deque[np.ndarray] = deque(maxlen=_POSES)
        for frame in range(tracks.sightings.frames):
            self.points_in(tracks.sightings.of_frame(frame))

    def points_in(self, frame: Sightings) -> np.ndarray:
        """(markers, 2) in the next frame, with NaN for those that it does not show whole."""
        rows, taken = np.full(len(self._whole.mass), -1), np.zeros(len(frame.points), bool)
        if self._still.size and taken.size:
            apart = distances(self._homes, frame.points)
            rows[self._still] = np.where(apart.min(axis=1) < self._radius, apart.argmin(axis=1), -1)
            taken[rows[rows >= 0]] = True
        if self._moving.size:
            rows[self._moving] = self._match(frame, Blobs(frame.points, frame.mass, taken))
        rows[self._whole.unlike(frame, rows)] = -1
        return looked_up(frame.points, rows)

    def _match(self, frame: Sightings, blobs: Blobs) -> np.ndarray:
        by_shape, by_pose = (self._trial(frame, blobs, shape) for shape in (self._usual.shape, self._pose))
        changed = (by_shape.rows != by_pose.rows) & (by_shape.rows >= 0) & (by_pose.rows >= 0)
        exchanged = changed.any() and set(by_shape.rows[changed]) == set(by_pose.rows[changed])
        if passed := exchanged and by_pose.cost < min(by_shape.cost, (by_pose.rows < 0).sum() + 1):
            # Markers have taken each other's places in the shape, and keep their names.
            shape, places = (
                self._usual.shape,
                [by_shape.rows.tolist().index(row) for row in by_pose.rows[changed]],
            )
            shape[changed] = shape[places]
            self._usual = Model.of(shape, self._usual.mass, self._radius)
            self._bent.clear()
        # A stray that stands in for one hidden marker saves less than 1.
        best = by_pose if passed or by_pose.cost < by_shape.cost - 1 else by_shape
        most = min(len(self._moving), int((~blobs.taken).sum()))
        if (best.rows >= 0).sum() < most:
            best = min(
                [best, *(self._trial(frame, blobs, shape) for shape in self._bent)], key=attrgetter("cost")
            )
        if (seen := best.rows >= 0).any():
            self._motion, shift = best.motion, best.motion[PLACE]
            self._pose = np.where(seen[:, None], frame.points[best.rows], best.expected) - [
                shift.real,
                shift.imag,
            ]
            if seen.sum() == most and best.cost - (~seen).sum() > _BENT * most:
                self._bent.append(self._pose)
        return best.rows

    def _trial(self, frame: Sightings, blobs: Blobs, shape: np.ndarray) -> _Trial:
        rows, expected, costs = np.empty((1, len(shape)), int), np.empty((1, *shape.shape)), np.empty(1)
        motion, model = self._motion.copy(), self._usual._replace(shape=shape)
        match_frames(frame.starts, blobs, np.zeros(1, int), model, False, motion, rows, expected, costs)
        return _Trial(costs[0], rows[0], expected[0], motion)
