"""From the blobs of each frame to tracks that keep their identity."""

from dataclasses import dataclass

import numpy as np

from kappafold.origami.video.detect import Sightings
from kappafold.origami.video.match import match_frames
from kappafold.origami.video.still import distances, still_tracks

# The share of the frames in which a marker is seen: usually, and at the least if the count asks for it.
_USUALLY, _AT_LEAST = 0.5, 0.1


@dataclass(frozen=True)
class Tracks:
    """`points` (frames, tracks, 2) with NaN where unseen, and each track's usual `area` in pixels."""

    points: np.ndarray
    area: np.ndarray


@dataclass(frozen=True)
class _Match:
    """A `shape` (markers, 2), its `rows` of sightings (frames, markers) and where each was `expected`."""

    shape: np.ndarray
    mass: np.ndarray
    rows: np.ndarray
    expected: np.ndarray

    @property
    def seen(self) -> np.ndarray:
        return (self.rows >= 0).mean(axis=0)


def link(sightings: Sightings, markers: int | None) -> Tracks:
    """Follow every object that lasts. `markers`, the number expected, only decides how hard to look."""
    if not len(sightings.points):
        return Tracks(np.empty((sightings.frames, 0, 2)), np.empty(0))
    radius = float(np.sqrt(np.median(sightings.area) / np.pi))
    still = still_tracks(sightings, radius)
    linker = _Linker(sightings, still, radius)
    rows = np.hstack(
        [linker.moving_tracks(None if markers is None else markers - still.shape[1], markers), still]
    )
    rows = rows[:, (rows >= 0).any(axis=0)]
    area = _usual(sightings.area, rows)
    rows[_misshapen(sightings, rows, area)] = -1
    return Tracks(_looked_up(sightings.points, rows), area)


class _Linker:
    """Matches shapes to the blobs that no still object has taken."""

    def __init__(self, sightings: Sightings, still: np.ndarray, radius: float) -> None:
        self._sightings, self._radius = sightings, radius
        self._taken = np.zeros(len(sightings.points), bool)
        self._taken[still[still >= 0]] = True
        self._counts = sightings.counts - (still >= 0).sum(axis=1)
        self._start = 0

    def moving_tracks(self, fewest: int | None, most: int | None) -> np.ndarray:
        """(frames, tracks) rows of sightings. The still objects may or may not be among the markers expected."""
        if (self._counts > 0).mean() < _AT_LEAST:
            return np.empty((len(self._counts), 0), int)
        usual = np.quantile(self._counts[self._counts > 0], 0.7, method="higher")
        self._start = _middle_of_longest_run(
            self._counts == (most if most in self._counts[self._counts >= usual] else usual)
        )
        rows = np.arange(len(self._taken))[self._sightings.in_frame(self._start)]
        rows = rows[~self._taken[rows]]
        shape, mass = self._sightings.points[rows], self._sightings.mass[rows]
        match = first = self._match(shape, mass, follow=False)
        if self._unexplained(first) > 0.02 or first.seen.min() < _USUALLY:
            match = self._with_missing(self._settled(first), fewest or 0)
        lasting = (match.seen >= _USUALLY).sum()
        # A fixed shape always finds its way back, so frame-to-frame following is kept for what it cannot hold.
        if self._unexplained(match) > 0.05 and (lasting not in (fewest, most) or self._loses_markers(match)):
            followed = self._match(shape, mass, follow=True)
            if self._unexplained(followed) < self._unexplained(match) / 2:
                match = followed
        order = np.argsort(-match.seen, kind="stable")
        wanted = max((match.seen >= _USUALLY).sum(), min(fewest or 0, (match.seen >= _AT_LEAST).sum()))
        return np.where(self._borrowed(match), -1, match.rows)[:, np.sort(order[:wanted])]

    def _match(self, shape: np.ndarray, mass: np.ndarray, *, follow: bool) -> _Match:
        found, frames = self._sightings, self._sightings.frames
        apart = distances(shape, shape)
        nearest = np.argsort(apart, axis=1, kind="stable")
        spacing = np.median(np.sort(apart, axis=1)[:, 1]) if len(shape) > 1 else 20 * self._radius
        rows, expected = np.full((frames, len(shape)), -1), np.full((frames, len(shape), 2), np.nan)
        for course in np.arange(self._start, frames), np.arange(self._start, -1, -1):
            blobs = found.starts, found.points, found.mass, self._taken
            match_frames(*blobs, course, shape, mass, nearest, max(1.0, spacing / 2), follow, rows, expected)
        return _Match(shape, mass, rows, expected)

    def _unexplained(self, match: _Match) -> float:
        """Blobs without a marker, for each frame."""
        return float((self._counts.sum() - (match.rows >= 0).sum()) / len(self._counts))

    def _loses_markers(self, match: _Match) -> bool:
        """Whether markers go missing though each has a blob, as they do when they outrun the shape."""
        no_strays = np.quantile(self._counts, 0.95) <= len(match.shape)
        return bool(no_strays and (match.rows[self._counts == len(match.shape)] < 0).any())

    def _settled(self, match: _Match) -> _Match:
        """The match of the mean shape, without the tracks that did not last."""
        lasting = match.seen >= min(_USUALLY, match.seen.max())
        rows = match.rows[:, lasting]
        moves = _looked_up(self._sightings.points, rows) - match.shape[lasting]
        # Markers are seen at different times, so only their moves against the others' are averaged.
        moves = moves[(rows >= 0).any(axis=1)]
        moves -= np.nanmean(moves, axis=1, keepdims=True)
        shape = match.shape[lasting] + np.nanmean(moves, axis=0)
        return self._match(shape, _usual(self._sightings.mass, rows), follow=False)

    def _with_missing(self, match: _Match, fewest: int) -> _Match:
        """Add the markers that the first frame lacked: left-over blobs that keep their place on the sheet."""
        found = self._sightings
        spare = ~self._taken
        spare[match.rows[match.rows >= 0]] = False
        frames = np.flatnonzero((match.rows >= 0).any(axis=1))
        frames = np.random.default_rng(0).permutation(frames)[:100]
        rows = np.flatnonzero(spare & np.isin(found.frame_of, frames))[:3000]
        frame_of = found.frame_of[rows]
        places, moves = found.points[rows], _looked_up(found.points, match.rows[frames]) - match.shape
        for frame, move in zip(frames, moves, strict=True):
            here, seen = frame_of == frame, ~np.isnan(move[:, 0])
            weights = 1 / (1 + distances(places[here], match.shape[seen] + move[seen])) ** 4
            places[here] -= weights @ move[seen] / weights.sum(axis=1, keepdims=True)
        close = distances(places, places) < 2.5 * self._radius
        shape, mass = match.shape, match.mass
        while close.any():
            group = close[close.sum(axis=1).argmax()].copy()
            if group.sum() < len(frames) * (_AT_LEAST if len(shape) < fewest else _USUALLY):
                break
            shape = np.vstack([shape, np.median(places[group], axis=0)])
            mass = np.append(mass, np.median(found.mass[rows[group]]))
            close[group] = close[:, group] = False
        return match if shape is match.shape else self._match(shape, mass, follow=False)

    def _borrowed(self, match: _Match) -> np.ndarray:
        """Where a hidden marker took a passing stray: unusually far from its place, and next to a gap."""
        missing = match.rows < 0
        misses = np.hypot(*np.moveaxis(_looked_up(self._sightings.points, match.rows) - match.expected, 2, 0))
        borrowed = np.zeros_like(missing)
        for marker in np.flatnonzero(missing.any(axis=0) & np.isfinite(misses).any(axis=0)):
            far = misses[:, marker] > max(self._radius, 2.5 * np.nanquantile(misses[:, marker], 0.8))
            stretch = np.cumsum(~(far | missing[:, marker]))
            borrowed[:, marker] = far & np.isin(stretch, stretch[missing[:, marker]])
        return borrowed


def _misshapen(sightings: Sightings, rows: np.ndarray, usual_area: np.ndarray) -> np.ndarray:
    """Where a blob is partly hidden, or merged with another, so that its centre is not the marker's.

    Those change mass and area alike. Blur changes only the area, and light only the mass.
    """
    mass = np.log(_looked_up(sightings.mass, rows) / _usual(sightings.mass, rows))
    area = np.log(_looked_up(sightings.area, rows) / usual_area)
    change = np.where(mass * area > 0, np.minimum(abs(mass), abs(area)), 0)
    return change > np.maximum(0.2, 4 * np.quantile(change, 0.75, axis=0))


def _looked_up(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`values[rows]`, with NaN where the row is -1."""
    found = values[rows]
    found[rows < 0] = np.nan
    return found


def _usual(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """(tracks,) the median of each track's values."""
    return np.array([np.median(values[track[track >= 0]]) for track in rows.T], dtype=values.dtype)


def _middle_of_longest_run(flags: np.ndarray) -> int:
    starts, stops = np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2).T
    longest = np.argmax(stops - starts)
    return int(starts[longest] + stops[longest]) // 2
