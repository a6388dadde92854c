"""Finding the shape that the moving markers keep, and matching it to every frame."""

from dataclasses import dataclass, replace

import numpy as np

from kappafold.origami.video.course import at_rest
from kappafold.origami.video.detect import Sightings, looked_up, track_medians
from kappafold.origami.video.match import Blobs, Model, match_frames
from kappafold.origami.video.still import distances

# The share of the frames in which a marker is seen: usually, and at the least if the count asks for it.
USUALLY, AT_LEAST = 0.5, 0.1
# The most further poses to try, and how many in a row may bring nothing.
_POSES, _PATIENCE = 40, 4
# Fewer markers than this may be loose objects, not a sheet.
_FEW = 8


@dataclass(frozen=True)
class Match:
    """A `shape` (markers, 2) with its markers' `mass`, and for each frame what `match_frames` gave."""

    shape: np.ndarray
    mass: np.ndarray
    rows: np.ndarray
    expected: np.ndarray
    costs: np.ndarray
    spare: np.ndarray
    """(frames,) how many blobs have no marker."""

    @property
    def seen(self) -> np.ndarray:
        """(markers,) the share of the frames with a blob."""
        return (self.rows >= 0).mean(axis=0)

    @property
    def troubled(self) -> np.ndarray:
        """(frames,) where a marker lacks a blob and a blob lacks a marker, as when the sheet is far out of shape."""
        return (self.spare > 0) & (self.rows < 0).any(axis=1)

    def or_cheaper(self, other: "Match") -> "Match":
        """This match, with each frame that `other` matches better taken from that."""
        better = other.costs < self.costs
        mixed = {name: getattr(self, name).copy() for name in ("rows", "expected", "costs", "spare")}
        for name, values in mixed.items():
            values[better] = getattr(other, name)[better]
        return replace(self, **mixed)


class Matcher:
    """Matches shapes to the blobs that are not `taken`, outwards from the frame `start`."""

    def __init__(self, sightings: Sightings, taken: np.ndarray, start: int, radius: float) -> None:
        self._sightings, self._start, self._radius = sightings, start, radius
        self._blobs = Blobs(sightings.points, sightings.mass, taken)
        self._free = np.bincount(sightings.frame_of[~taken], minlength=sightings.frames)

    def best(self, fewest: int) -> Match:
        """The match of the markers in the first frame, less its strays and with the markers that it lacks."""
        rows = self._sightings.in_frame(self._start)
        free = ~self._blobs.taken[rows]
        shape, mass = self._sightings.points[rows][free], self._sightings.mass[rows][free]
        match = first = self._with_poses(plain := self._match(shape, mass, self._start))
        if first.spare.mean() > 0.02 or first.seen.min() < USUALLY:
            match = self._with_missing(self._with_poses(self._with_mean_shape(first)), fewest)
            same_markers = len(match.shape) == len(shape) and first.seen.min() >= USUALLY
            match = first if same_markers and first.costs.sum() < match.costs.sum() else match
        if match.troubled.mean() > 0.05 and plain.troubled.mean() > 0.05:
            # Where markers move independently, the whole sheet predicts each better than its neighbours do.
            stiff = self._match(shape, mass, self._start, stiff=True)
            for _ in range(4):
                stiff = self._with_mean_shape(stiff, stiff=True)
            if stiff.spare.sum() < match.spare.sum() / 2:
                match = stiff
        # Matching each frame to the one before carries errors forward, so it is only tried for a few loose markers.
        if 1 < len(shape) < _FEW:
            followed = self._match(shape, mass, self._start, follow=True)
            if followed.spare.sum() <= match.spare.sum() / 2 and followed.seen.min() >= USUALLY:
                match = followed
        return match

    def _match(
        self, shape: np.ndarray, mass: np.ndarray, start: int, *, stiff: bool = False, follow: bool = False
    ) -> Match:
        frames, starts = self._sightings.frames, self._sightings.starts
        rows, expected = np.full((frames, len(shape)), -1), np.full((frames, len(shape), 2), np.nan)
        costs = np.empty(frames)
        for course in np.arange(start, frames), np.arange(start, -1, -1):
            model = Model.of(shape, mass, self._radius, stiff=stiff)
            match_frames(starts, self._blobs, course, model, follow, at_rest(), rows, expected, costs)
        return Match(shape, mass, rows, expected, costs, self._free - (rows >= 0).sum(axis=1))

    def _with_poses(self, match: Match) -> Match:
        """Match frames in which the sheet is far bent, by taking the most bent matched frame as a further shape."""
        idle = 0
        for _ in range(_POSES):
            troubled, found = match.troubled, (match.rows >= 0).sum(axis=1)
            if idle == _PATIENCE or not troubled.any() or not found[~troubled].any():
                break
            sound = ~troubled & (found >= max(1, np.quantile(found[~troubled], 0.7)))
            frame = int(np.where(sound, match.costs + found, -1).argmax())
            rows = match.rows[frame]
            shape = np.where(rows[:, None] >= 0, self._sightings.points[rows], match.expected[frame])
            match = match.or_cheaper(self._match(shape, match.mass, frame))
            idle = idle + 1 if match.troubled.sum() >= troubled.sum() else 0
        return match

    def _with_mean_shape(self, match: Match, *, stiff: bool = False) -> Match:
        """Match again, with the markers' mean shape and without those seen in under half of the frames."""
        lasting = match.seen >= min(USUALLY, match.seen.max())
        rows = match.rows[:, lasting]
        # Markers are seen at different times, so only their moves against the others' are averaged.
        moves = looked_up(self._sightings.points, rows[(rows >= 0).any(axis=1)]) - match.shape[lasting]
        shape = match.shape[lasting] + np.nanmean(moves - np.nanmean(moves, axis=1, keepdims=True), axis=0)
        return self._match(shape, track_medians(self._sightings.mass, rows), self._start, stiff=stiff)

    def _with_missing(self, match: Match, fewest: int) -> Match:
        """Add the markers that the first frame lacked: left-over blobs that keep their place on the sheet."""
        found = self._sightings
        spare = ~self._blobs.taken
        spare[match.rows[match.rows >= 0]] = False
        frames = np.random.default_rng(0).permutation(np.flatnonzero((match.rows >= 0).any(axis=1)))
        frames = frames[: max(1, np.searchsorted(np.cumsum(match.spare[frames[:100]]), 2000))]
        rows = np.flatnonzero(spare & np.isin(found.frame_of, frames))
        places, frame_of = found.points[rows], found.frame_of[rows]
        for frame, move in zip(
            frames, looked_up(found.points, match.rows[frames]) - match.shape, strict=True
        ):
            here, seen = frame_of == frame, ~np.isnan(move[:, 0])
            weights = 1 / (1 + distances(places[here], match.shape[seen] + move[seen])) ** 4
            places[here] -= weights @ move[seen] / weights.sum(axis=1, keepdims=True)
        close = distances(places, places) < 2.5 * self._radius
        shape, mass = match.shape, match.mass
        while close.any():
            group = close[close.sum(axis=1).argmax()].copy()
            if group.sum() < len(frames) * (AT_LEAST if len(shape) < fewest else USUALLY):
                break
            shape = np.vstack([shape, np.median(places[group], axis=0)])
            mass = np.append(mass, np.median(found.mass[rows[group]]))
            close[group] = close[:, group] = False
        return match if shape is match.shape else self._with_poses(self._match(shape, mass, self._start))
