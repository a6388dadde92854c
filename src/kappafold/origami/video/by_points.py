"""Tracking whatever lies at given points.

A point that is hard to find could be confused with anything that looks like it. So its lookalikes are followed too
for a while, as decoys, and each thing in a frame goes to one follower at most.
"""

from array import array
from collections import deque
from collections.abc import Iterable, Sequence
from operator import attrgetter

import numpy as np

from kappafold.origami.video.by_colour import NoMarkers
from kappafold.origami.video.decode import View
from kappafold.origami.video.follower import Follower, is_same
from kappafold.origami.video.looks import restored
from kappafold.origami.video.pairing import paired
from kappafold.origami.video.planes import Planes
from kappafold.origami.video.search import Search

# Decoys are dropped once all points have been plain to see for this many frames. Each has no more than so many.
_CALM_FRAMES, _MOST_DECOYS = 20, 12
# A point is given up once so many of its last eight sightings could as well have been a neighbour's.
_MOST_DOUBTS = 3


class PointTracker:
    """Takes frames by `add`, gives their `tracks`, and can `follow` the points frame by frame.

    It has the methods of `ColourTracker`, but no use for the `drive` marker, which may be a point as well.
    """

    def __init__(self, view: View, search: Search) -> None:
        self._view = view
        self._points = [Follower(*restored(look, view), min(view.stored_size)) for look in search.looks or ()]
        self._decoys: dict[Follower, list[Follower]] = {}
        self._calm = dict.fromkeys(self._points, 0)
        self._doubts = {point: deque[bool](maxlen=8) for point in self._points}
        self._all, self._table = tuple(self._points), array("d")

    def add(self, planes: Planes) -> None:
        """Look at the next frame."""
        self._table.frombytes(self.follow(planes).tobytes())

    def tracks(self, time_s: np.ndarray, drive: np.ndarray | None = None) -> tuple[np.ndarray, list[str]]:
        """(frames, points, 2) in the order given, and sentences on those that are often missing."""
        positions = np.array(self._table).reshape(len(time_s), -1, 2)
        missing = np.isnan(positions[:, :, 0])
        if (never := missing.all(axis=0)).any():
            message = f"does not show what lay at point {never.argmax() + 1} in the first video."
            raise NoMarkers(message, positions[0])
        notes = []
        for number, (point, gaps) in enumerate(zip(self._all, missing.T, strict=True), 1):
            if point not in self._points:
                notes.append(
                    f"Point {number} jumps too far to be told from its lookalikes, and is given up at "
                    f"{time_s[~gaps][-1]:.2f} s. Track markers that move so fast by --colour."
                )
            elif gaps.mean() > 0.05:
                notes.append(
                    f"Point {number} is lost or out of view in {gaps.mean():.0%} of the frames, "
                    f"from {time_s[gaps][0]:.2f} s."
                )
        return positions, notes

    def follow(self, planes: Planes, drive: np.ndarray | None = None) -> np.ndarray:
        """(points, 2) in the next frame, with NaN for those that are not found."""
        if all(self._calm[point] > _CALM_FRAMES for point in self._points):
            self._decoys.clear()
        for follower in sorted(self._followers, key=attrgetter("unseen")):
            follower.expect()
        candidates = {point: self._candidates(point, planes) for point in self._points}
        followers = self._followers
        candidates |= {decoy: decoy.candidates(planes)[0] for decoy in followers[len(self._points) :]}
        claims = [
            (follower, seen)
            for follower in followers
            for seen in candidates[follower]
            if follower.can_be(seen, planes) and not self._leaves_formation(follower, seen)
        ]
        chosen = paired(followers, claims)
        for follower, seen in chosen.items():
            follower.take(seen, planes)
        for point in [point for point in self._points if point in chosen]:
            self._judge(point, chosen)
        for follower in (follower for follower in followers if follower not in chosen):
            follower.miss(list(chosen))
        lost = [point for point in self._points if point.unseen]
        for point in lost:
            others = [
                seen for seen in candidates[point] if not any(each.can_be(seen, planes) for each in lost)
            ]
            self._add_decoys(point, others, planes)
        places = np.array(
            [point.trail[-1] if point.is_sure else complex(np.nan, np.nan) for point in self._all]
        )
        return self._view.to_shown(places.view(float).reshape(-1, 2))

    @property
    def _followers(self) -> list[Follower]:
        return [*self._points, *(decoy for decoys in self._decoys.values() for decoy in decoys)]

    def _candidates(self, point: Follower, planes: Planes) -> list[np.void]:
        """What could be the point. It gets decoys when that is no longer plain."""
        found, is_plain = point.candidates(planes)
        if not is_plain and point.last_planes and (self._calm[point] or point not in self._decoys):
            for decoy in self._add_decoys(point, point.lookalikes(), point.last_planes):
                decoy.expect()
        self._calm[point] = is_plain * (self._calm[point] + 1)
        return found

    def _judge(self, point: Follower, found: Iterable[Follower]) -> None:
        """Give up a point that keeps straying from its course by half the way to a lookalike."""
        place, miss = point.trail[-1], abs(point.trail[-1] - point.expected)
        self._doubts[point].append(
            miss > point.extent
            and any(0 < abs(other.trail[-1] - place) < 2 * miss and point.resembles(other) for other in found)
        )
        if sum(self._doubts[point]) >= _MOST_DOUBTS:
            point.is_sure = False
            self._points.remove(point)

    def _add_decoys(self, point: Follower, sightings: Sequence[np.void], planes: Planes) -> list[Follower]:
        """Follow those `sightings` that no follower accounts for, and return the new decoys."""
        decoys, added = self._decoys.setdefault(point, []), []
        decoys[:] = [decoy for decoy in decoys if decoy.unseen < _CALM_FRAMES or decoy.partners]
        for seen in sightings:
            is_known = any(
                abs(seen["place"] - other.trail[-1]) < other.near
                if other.unseen
                else is_same(seen, other.seen)
                for other in self._followers
            )
            if (
                len(decoys) < _MOST_DECOYS
                and len(self._followers) < len(self._points) + 4 * _MOST_DECOYS
                and not is_known
            ):
                decoys.append(point.twin(seen, planes))
                added.append(decoys[-1])
        return added

    def _leaves_formation(self, follower: Follower, seen: np.void) -> bool:
        """Whether `seen` is far off for a follower that has moved with three others, or is lost among three twins."""
        if abs(seen["place"] - follower.expected) < follower.near + follower.extent:
            return False
        others = [other for other in self._followers if not other.unseen and other is not follower]
        if follower.unseen:
            return max(len(follower.partners), sum(map(follower.resembles, others))) >= 3
        return len(follower.companions(others)) >= 3
