"""Tracking whatever lies at given points.

A point that is hard to find could be confused with anything that looks like it. So its lookalikes are followed too
for a while, as decoys, and each thing in a frame goes to one follower at most.
"""

from array import array
from collections.abc import Sequence

import numpy as np

from kappafold.origami.video.by_colour import NoMarkers
from kappafold.origami.video.decode import View
from kappafold.origami.video.follower import Follower, is_same
from kappafold.origami.video.looks import restored
from kappafold.origami.video.planes import Planes
from kappafold.origami.video.search import Search
from kappafold.origami.video.template import inside

# Decoys are dropped once their point has been plain to see for this many frames. It has no more than so many.
_CALM_FRAMES, _MOST_DECOYS = 20, 12

Candidates = dict[Follower, list[np.void]]


class PointTracker:
    """Takes frames by `add`, gives their `tracks`, and can `follow` the points frame by frame.

    It has the methods of `ColourTracker`, but no use for the `drive` marker, which may be a point as well.
    """

    def __init__(self, view: View, search: Search) -> None:
        self._view = view
        self._points = [Follower(*restored(look, view), min(view.stored_size)) for look in search.looks or ()]
        self._decoys: dict[Follower, list[Follower]] = {}
        self._calm = dict.fromkeys(self._points, 0)
        self._table = array("d")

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
        return positions, [
            f"Point {number} is lost or out of view in {gaps.mean():.0%} of the frames, from {time_s[gaps][0]:.2f} s."
            for number, gaps in enumerate(missing.T, 1)
            if gaps.mean() > 0.05
        ]

    def follow(self, planes: Planes, drive: np.ndarray | None = None) -> np.ndarray:
        """(points, 2) in the next frame, with NaN for those that are not found."""
        candidates = Candidates()
        for point in self._points:
            point.expect()
            candidates[point], is_plain = point.candidates(planes)
            if not is_plain and (self._calm[point] or point not in self._decoys) and point.was_seen:
                self._add_decoys(point, point.lookalikes())
            self._calm[point] = is_plain * (self._calm[point] + 1)
            if self._calm[point] > _CALM_FRAMES:
                self._decoys.pop(point, None)
        for decoy in self._followers[len(self._points) :]:
            decoy.expect()
            candidates[decoy] = decoy.candidates(planes)[0]
        steps = np.array([follower.steps for follower in candidates if not follower.unseen])
        for follower in candidates if len(steps) > 3 else ():
            if not self._calm.get(follower) and _keeps_formation(follower, steps):
                follower.reach = min(follower.reach, follower.near + follower.extent)
        chosen = _assigned(candidates, planes)
        for follower, seen in chosen.items():
            follower.take(seen, planes)
        for follower in (follower for follower in candidates if follower not in chosen):
            follower.miss(_carried_step(follower, list(chosen)))
        for point in (point for point in self._points if point.unseen):
            self._add_decoys(point, [seen for seen in candidates[point] if not _can_be(point, seen, planes)])
        places = np.array(
            [complex(np.nan, np.nan) if point.unseen else point.seen["place"] for point in self._points]
        )
        return self._view.to_shown(places.view(float).reshape(-1, 2))

    @property
    def _followers(self) -> list[Follower]:
        return [*self._points, *(decoy for decoys in self._decoys.values() for decoy in decoys)]

    def _add_decoys(self, point: Follower, sightings: Sequence[np.void]) -> None:
        decoys = self._decoys.setdefault(point, [])
        for seen in sightings:
            is_known = any(is_same(seen, other.seen) for other in self._followers if not other.unseen)
            if len(decoys) < _MOST_DECOYS and not is_known:
                decoys.append(point.twin(seen))


def _can_be(follower: Follower, seen: np.void, planes: Planes) -> bool:
    """Whether the follower could have got to `seen`. What has left the picture comes back in at its edge."""
    place = complex(seen["place"])
    margin = 2 * follower.extent + 2 * max(map(abs, follower.steps))
    has_left = follower.unseen > 2 and not inside(planes, follower.expected)
    if has_left and all(inside(planes, place + margin * way) for way in (1, 1j, -1, -1j)):
        return False
    return abs(place - follower.expected) <= follower.reach


def _assigned(candidates: Candidates, planes: Planes) -> dict[Follower, np.void]:
    """The sighting of each follower that leaves no doubt."""
    followers = list(candidates)
    pairs = [
        (row, seen)
        for row, follower in enumerate(followers)
        for seen in candidates[follower]
        if _can_be(follower, seen, planes)
    ]
    rows, places = [row for row, _ in pairs], np.array([seen["place"] for _, seen in pairs])
    close = abs(places - places[:, None]) < [followers[row].extent for row in rows]
    things = list(range(len(pairs)))
    for one, other in zip(*np.nonzero(np.tril(close, -1)), strict=True):
        if is_same(pairs[one][1], pairs[other][1]):
            things[one] = things[other]
    if len(set(rows)) == len(set(things)) == len(pairs):
        return {followers[row]: seen for row, seen in pairs}
    apart, sightings = np.full((len(followers), len(pairs)), np.inf), {}
    for (row, seen), thing in zip(pairs, things, strict=True):
        follower, sightings[row, thing] = followers[row], seen
        apart[row, thing] = np.hypot(
            abs(seen["place"] - follower.expected), follower.extent * follower.shortfall(seen)
        )
    return {followers[row]: sightings[row, thing] for row, thing in _pairing(apart, followers)}


def _pairing(apart: np.ndarray, followers: Sequence[Follower]) -> list[tuple[int, int]]:
    """Pairs of follower and thing, from the distances `apart` (followers, things), which are infinite out of reach.

    Things near where they are expected go first. The least sum of squares pairs them rightly even if all have
    jumped together. Any other follower then takes a thing that is left, if no other such pair comes close.
    """
    from scipy.optimize import linear_sum_assignment

    near, extent, unseen = np.transpose([(each.near, each.extent, each.unseen) for each in followers])
    likely = apart < near[:, None]
    pairs = linear_sum_assignment(np.where(likely, apart, near.max()) ** 2)
    taken = {row: thing for row, thing in zip(*pairs, strict=True) if likely[row, thing]}
    left = apart.copy()
    left[list(taken)], left[:, list(taken.values())] = np.inf, np.inf
    for row, thing in sorted(np.argwhere(left < np.inf).tolist(), key=lambda pair: left[*pair]):
        bound = 1.5 * left[row, thing] + extent[row] / 4
        if bound < np.inf and (left[row] < bound).sum() == (left[:, thing] < bound).sum() == 1:
            taken[row], left[row], left[:, thing] = thing, np.inf, np.inf
    # Two that come to one place show as one thing, which could be either.
    idle = np.setdiff1d(np.flatnonzero(unseen < 8), list(taken))
    return [
        (row, thing)
        for row, thing in taken.items()
        if not (apart[idle, thing] < apart[row, thing] + extent[row] / 2).any()
    ]


def _keeps_formation(follower: Follower, steps: np.ndarray) -> bool:
    """Whether three others of those with these recent `steps` have moved as it has, as the markers of a sheet do."""
    return bool((_mismatch(np.array(follower.steps), steps) < 1).sum() > 3)


def _mismatch(own: np.ndarray, others: np.ndarray) -> np.ndarray:
    """(others,) how far their steps are from the `own` ones: under 1 if they moved together, or both not at all."""
    return (abs(others - own) ** 2).mean(axis=1) / (0.25 * (abs(own) ** 2).mean() + 0.25)


def _carried_step(lost: Follower, found: Sequence[Follower]) -> complex | None:
    """This frame's step of the follower that has lately moved most like the `lost` one, if any has."""
    if not found:
        return None
    own, others = np.array(lost.steps)[1:], np.array([follower.steps for follower in found])
    mismatch = _mismatch(own, others[:, :-1])
    return others[mismatch.argmin(), -1] if mismatch.min() < 1 else None
