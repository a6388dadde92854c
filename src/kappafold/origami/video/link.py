"""From the blobs of each frame to tracks that keep their identity."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kappafold.origami.video.detect import Sightings, looked_up, track_medians
from kappafold.origami.video.shapes import AT_LEAST, USUALLY, Match, Matcher
from kappafold.origami.video.still import distances, still_tracks
from kappafold.origami.video.tracklets import follow_passes


@dataclass(frozen=True)
class Tracks:
    """The blob that each track has in each frame.

    Attributes:
        rows: (frames, tracks) rows of `sightings`, or -1 where a track is not seen whole.
        still: (tracks,) which stay put while the others move.
        doubtful: (frames,) set where a track is missing although a blob is left over.
    """

    sightings: Sightings
    rows: np.ndarray
    still: np.ndarray
    doubtful: np.ndarray

    @cached_property
    def points(self) -> np.ndarray:
        """(frames, tracks, 2), with NaN where unseen."""
        return looked_up(self.sightings.points, self.rows)

    @cached_property
    def area(self) -> np.ndarray:
        """(tracks,) the usual area of each."""
        return track_medians(self.sightings.area, self.rows)

    def only(self, tracks: np.ndarray) -> "Tracks":
        """The tracks that a mask or indices pick."""
        return replace(self, rows=self.rows[:, tracks], still=self.still[tracks])


def link(sightings: Sightings, markers: int | None) -> Tracks:
    """Follow every object seen in half of the frames, and rarer ones while there are fewer than `markers`."""
    if not len(sightings.points):
        frames = sightings.frames
        return Tracks(sightings, np.empty((frames, 0), int), np.empty(0, bool), np.zeros(frames, bool))
    radius = float(np.sqrt(np.median(sightings.area) / np.pi))
    still = still_tracks(sightings, radius)
    rows = _all_tracks(sightings, still, radius, markers or 0)
    seen, is_still = (rows >= 0).any(axis=0), np.arange(rows.shape[1]) >= rows.shape[1] - still.shape[1]
    rows = rows[:, seen]
    doubtful = (rows < 0).any(axis=1) & ((rows >= 0).sum(axis=1) < sightings.counts)
    rows[WholeBlobs(sightings, rows).unlike(sightings, rows)] = -1
    return Tracks(sightings, rows, is_still[seen], doubtful)


class WholeBlobs:
    """The `mass` and `area` (tracks,) that blobs have while they are neither partly hidden nor merged with another."""

    def __init__(self, sightings: Sightings, rows: np.ndarray) -> None:
        self.mass, self.area = track_medians(sightings.mass, rows), track_medians(sightings.area, rows)
        self._most_change = np.maximum(0.2, 4 * np.quantile(self._change(sightings, rows), 0.75, axis=0))

    def unlike(self, sightings: Sightings, rows: np.ndarray) -> np.ndarray:
        """(frames, tracks) where a blob is not whole, so that its centre is not the marker's."""
        return self._change(sightings, rows) > self._most_change

    def _change(self, sightings: Sightings, rows: np.ndarray) -> np.ndarray:
        """Hiding and merging change mass and area in one direction. Blur changes only the area, and light the mass."""
        mass = np.log(looked_up(sightings.mass, rows) / self.mass)
        area = np.log(looked_up(sightings.area, rows) / self.area)
        return np.where(mass * area > 0, np.minimum(abs(mass), abs(area)), 0)


def _all_tracks(sightings: Sightings, still: np.ndarray, radius: float, markers: int) -> np.ndarray:
    """(frames, tracks) rows of sightings. The `still` objects may or may not be among the `markers` expected."""
    taken = np.zeros(len(sightings.points), bool)
    taken[still[still >= 0]] = True
    counts = sightings.counts - (still >= 0).sum(axis=1)
    if (counts > 0).mean() < AT_LEAST:
        return still
    # The best frame to start from shows every marker and no stray.
    count = np.quantile(counts[counts > 0], 0.7, method="higher")
    count = markers if markers > count and (counts == markers).any() else count
    start = _middle_of_longest_run(counts == count)
    fewest = markers - still.shape[1]
    match = Matcher(sightings, taken, start, radius).best(fewest)
    rows = follow_passes(
        sightings, still, np.where(_strays_taken(sightings, match, radius), -1, match.rows), radius
    )
    still, rows = np.hsplit(rows, [still.shape[1]])
    seen = (rows >= 0).mean(axis=0)
    wanted = max((seen >= USUALLY).sum(), min(fewest, (seen >= AT_LEAST).sum()))
    return np.hstack([rows[:, np.sort(np.argsort(-seen, kind="stable")[:wanted])], still])


def _strays_taken(sightings: Sightings, match: Match, radius: float) -> np.ndarray:
    """(frames, markers) where a passing stray was taken for a hidden marker.

    Such a blob lies unusually far from the marker's place, in frames next to a gap in its track.
    """
    missing = match.rows < 0
    taken = np.zeros_like(missing)
    suspects = np.flatnonzero((missing & match.troubled[:, None]).any(axis=0) & ~missing.all(axis=0))
    points = looked_up(sightings.points, match.rows) if suspects.size else match.expected
    for marker in suspects:
        gaps, own = missing[:, marker], points[:, marker]
        far = _outliers(own - match.expected[:, marker], radius)
        # Regression on the neighbours allows for the sheet's bending, so that a closer stray stands out too.
        neighbours = np.argsort(distances(match.shape[[marker]], match.shape)[0])[1:5]
        terms = np.column_stack([np.ones(len(points)), points[:, neighbours].reshape(len(points), -1)])
        sound = np.isfinite(terms).all(axis=1) & ~gaps & ~far
        sound &= np.convolve(gaps, np.ones(5))[2:-2] == 0
        if sound.sum() > 4 * terms.shape[1]:
            far |= _outliers(own - terms @ np.linalg.lstsq(terms[sound], own[sound], rcond=1e-5)[0], radius)
        stretch = np.cumsum(~(far | gaps))
        taken[:, marker] = far & np.isin(stretch, stretch[gaps])
    return taken


def _outliers(misses: np.ndarray, radius: float) -> np.ndarray:
    """Which of the (frames, 2) residuals are far longer than most."""
    lengths = np.hypot(*misses.T)
    return lengths > max(radius / 2, 2.5 * np.quantile(lengths[np.isfinite(lengths)], 0.8))


def _middle_of_longest_run(flags: np.ndarray) -> int:
    starts, stops = np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2).T
    longest = np.argmax(stops - starts)
    return int(starts[longest] + stops[longest]) // 2
