"""One point that is being followed: how it looks now, where it is expected, and what could be it in a frame."""

import cmath
import math
from collections import deque
from collections.abc import Sequence

import numpy as np

from kappafold.origami.video.correlate import peaks
from kappafold.origami.video.course import PLACE, at_rest, move_to, next_place
from kappafold.origami.video.fit import fit
from kappafold.origami.video.planes import Planes, brightness
from kappafold.origami.video.spots import FAINTEST
from kappafold.origami.video.template import GREY, colours_around, inside, likeness

# How far a score may fall below the usual one: where the point is expected, and anywhere else.
_NEAR_LOSS, FAR_LOSS = 0.25, 0.12
# A patch has no colour of its own to check, so its shape must match at least so well in those two cases.
_LEAST_OF_PATCH = 0.77, 0.93
# How much of each new sighting goes into the colours, and into the size and usual score.
_QUICKLY, _SLOWLY = 0.5, 0.1
# An unseen point is taken to stay on its course for this many frames.
_COASTING = 12
_MOST_CANDIDATES, _MOST_LOOKALIKES = 8, 24
_COLOURS = "y", "u", "v", "contrast"
_GOLDEN_ANGLE = 2.39996


class Follower:
    """Call `expect` and `candidates` for each frame, and then `take` or `miss`.

    Attributes:
        seen: The last sighting, with colours and size averaged over the recent ones.
        expected: Where it should be in this frame.
        near: How far from there it is likely to be.
        reach: How far from there it can be.
        unseen: For how many frames it has been missing.
        is_sure: It was seen in this frame, and if it has just turned up, then where it was expected.
        trail: Its last few places, seen or expected.
        partners: While it is unseen, the followers that moved as it did, each with the way from there to it.
    """

    def __init__(self, seen: np.void, template: np.ndarray, side: int) -> None:
        self.seen, self._first, self._template, self._side = seen.copy(), seen.copy(), template, side
        self.expected, self.extent, self.unseen = complex(seen["place"]), float(seen["extent"]), 0
        self.near, self.reach, self.is_sure = 0.0, 0.0, False
        self.trail = deque([complex(math.nan, math.nan)] * 6 + [self.expected], maxlen=7)
        self.partners: dict[Follower, complex] = {}
        self.last_planes: Planes | None = None
        self._motion, self._usual_score, self._spin = at_rest(self.expected), float(seen["score"]), 0.0
        # An oblong object is a smeared disc even at rest.
        self._length = 1.2 * abs(seen["smear"]) * (abs(seen["smear"]) > self.extent / 3)
        # The RMS error of `expected`. Nothing is known of the first step.
        self._error, self._speed = side / 24, 0.0

    def twin(self, seen: np.void, planes: Planes | None) -> "Follower":
        """A follower of something in `planes` that looks like this point."""
        twin = Follower(seen, self._template, self._side)
        twin._length, twin._usual_score, twin.last_planes = self._length, self._usual_score, planes
        twin._error = max(self._speed / 2, self.extent / 4)
        return twin

    def resembles(self, other: "Follower") -> bool:
        """Whether either could be taken for the other."""
        apart = math.dist(*([each.seen[name] for name in "yuv"] for each in (self, other)))
        return bool(apart < self.seen["contrast"] / 2 and 1 / 1.6 < self.extent / other.extent < 1.6)

    def expect(self) -> None:
        """Work out `expected`, `near` and `reach` for the next frame, after any `partners` have."""
        last = self.trail[-1]
        if carried := [each.expected + way for each, way in self.partners.items() if not each.unseen]:
            self.expected = sum(carried) / len(carried)
        elif self.unseen < _COASTING:
            step = next_place(self._motion) - last
            # After a knock the fit takes the motion for one that grows without end.
            self.expected = last + step * min(
                1, (1.05 if self.unseen else 1.2) * self._speed / (abs(step) or 1)
            )
        self.near = 0.7 * self.extent + min(4 * self._error, self._side / 5)
        spread = self.near + self.extent + (self.unseen + 2) * (self._speed + self.extent / 2)
        self.reach = max(self.near, min(max(spread, self._side / 6), self._side / 2 + self._speed))

    def candidates(self, planes: Planes) -> tuple[list[np.void], bool]:
        """What could be this point, and whether that is plain: a single good match where it was expected."""
        found = self._matches(planes, self.expected, self.near, FAR_LOSS if self.unseen > 2 else _NEAR_LOSS)
        # A fast point must not catch on clutter that it passes.
        found = [seen for seen in found if seen["score"] > self._usual_score or self._is_new(seen, planes)]
        if any(seen["score"] > self._usual_score - FAR_LOSS for seen in found):
            return found, len(found) == 1 and not self.unseen
        # One of a formation is nowhere else. Any other looks beyond its reach, to know what comes in from there.
        wide = self.reach + (2 * self.extent + self._speed) * (self.unseen > 0)
        for seen in self._matches(planes, self.expected, wide, FAR_LOSS) if len(self.partners) < 3 else ():
            if not any(is_same(seen, other) for other in found) and self._is_new(seen, planes):
                found.append(seen)
        return found, False

    def lookalikes(self) -> list[np.void]:
        """What matched nearly as well as the point itself when that was last seen, the nearest first."""
        if self.last_planes is None:
            return []
        place = complex(self.seen["place"])
        found = self._matches(self.last_planes, place, 0.75 * self._side, 1.5 * FAR_LOSS, _MOST_LOOKALIKES)
        return sorted(found, key=lambda seen: abs(seen["place"] - place))

    def can_be(self, seen: np.void, planes: Planes) -> bool:
        """Whether it could have got to `seen`. What has left the picture comes back in at its edge."""
        place, margin = complex(seen["place"]), 2 * self.extent + 2 * self._speed
        has_left = self.unseen > 2 and not inside(planes, self.expected)
        if has_left and all(inside(planes, place + margin * way) for way in (1, 1j, -1, -1j)):
            return False
        return abs(place - self.expected) <= self.reach

    def distance(self, seen: np.void) -> float:
        """From where it is expected to `seen`, which counts as further away if it matches poorly."""
        shortfall = max(0.0, self._usual_score - seen["score"]) / _NEAR_LOSS
        return math.hypot(abs(seen["place"] - self.expected), self.extent * shortfall)

    def take(self, seen: np.void, planes: Planes) -> None:
        """Accept `seen` as the point in this frame."""
        place, last = complex(seen["place"]), self.seen
        miss = abs(place - self.expected)
        self._error = math.sqrt(0.7 * self._error**2 + 0.3 * miss**2)
        if self.unseen or self.last_planes is None:
            # The jump back onto the point is no move of its own.
            self._motion[PLACE] += place - self.expected
            self.trail = deque((earlier + place - self.expected for earlier in self.trail), self.trail.maxlen)
        self._speed = min(max(0.9 * self._speed, abs(place - self.trail[-1])), self._side / 4)
        self._move(place)
        self._spin = 0.0 if self.unseen else 0.7 * (seen["angle"] - last["angle"]) + 0.3 * self._spin
        usual = self._usual_score + _SLOWLY * (seen["score"] - self._usual_score)
        self._usual_score = max(usual, self._first["score"] - FAR_LOSS / 2)
        extent, first = self.extent + _SLOWLY * (seen["extent"] - self.extent), self._first["extent"]
        self.seen, self.is_sure = seen.copy(), not self.unseen or miss < self.near
        self.seen["extent"] = self.extent = float(min(max(extent, 0.5 * first), 3 * first))
        for name in _COLOURS if self.last_planes and not self.unseen else ():
            self.seen[name] = last[name] + _QUICKLY * (seen[name] - last[name])
        self.unseen, self.last_planes, self.partners = 0, planes, {}

    def miss(self, found: Sequence["Follower"]) -> None:
        """Carry on without a sighting, and choose `partners` among those that were `found`."""
        self.unseen, self.is_sure = self.unseen + 1, False
        self._move(self.expected)
        if self.unseen <= 3:
            self.partners = self.companions(found)

    def companions(self, others: Sequence["Follower"]) -> dict["Follower", complex]:
        """Those of `others` that have lately moved as it has, or stayed put with it, and the way from each to it."""
        own = np.array(self.trail)
        ways = own - np.array([other.trail for other in others]).reshape(-1, len(own))
        slips, steps = abs(np.diff(ways)) ** 2, abs(np.diff(own)) ** 2
        together = np.nansum(slips - 0.25 * steps - (self.extent / 8) ** 2, axis=1) < 0
        return {others[index]: np.nanmean(ways[index]) for index in np.flatnonzero(together).tolist()}

    def _move(self, place: complex) -> None:
        self.trail.append(place)
        move_to(self._motion, place)

    def _is_new(self, seen: np.void, planes: Planes) -> bool:
        """False for something else that already lay there when the point was last seen."""
        if self.last_planes is None or abs(seen["place"] - self.seen["place"]) < self.extent:
            return True
        cell = max(1, round(self.extent / 4))
        then, now = (
            likeness(colours_around(each, seen["place"], cell, 5)[0], seen)
            for each in (self.last_planes, planes)
        )
        then, now = then - then.mean(), now - now.mean()
        return bool(
            (then * now).sum() < 0.7 * math.sqrt((then**2).sum() * (now**2).sum())
            or then.std() < now.std() / 3
        )

    def _matches(
        self, planes: Planes, centre: complex, reach: float, loss: float, most: int = _MOST_CANDIDATES
    ) -> list[np.void]:
        guess, places, found = self.seen.copy(), np.empty(most, complex), list[np.void]()
        guess["place"], guess["angle"] = centre, guess["angle"] + self._spin
        if self.unseen % 2:
            # While it was lost it may have turned by any angle, or come out of a glare.
            guess["angle"] += _GOLDEN_ANGLE * (self.unseen // 2)
            for name in _COLOURS:
                guess[name] = self._first[name]
        elif guess["round"] and self.last_planes and reach > self.near:
            _relight(guess, brightness(planes) / brightness(self.last_planes))
        last, least = (
            self.trail[-1],
            max(self._usual_score - loss, 0.6 if guess["round"] else _LEAST_OF_PATCH[loss < _NEAR_LOSS]),
        )
        # What is nearly washed out is more likely the glare itself.
        faintest = max(FAINTEST, self._first["contrast"] / 4, guess["contrast"] / 2 * (loss < _NEAR_LOSS))
        self._aim(guess, self.expected - last)
        for place in places[: peaks(planes, self._template, guess, reach, places)].tolist():
            seen, step = guess.copy(), self.expected - last if self.unseen else place - last
            seen["place"] = place
            self._aim(seen, step)
            longest = self._length + 1.2 * max(min(abs(step), 2 * self._speed + 4 * self.extent), self._speed)
            fit(planes, self._template, seen, longest, 1.1)
            if (
                seen["score"] > least
                and seen["contrast"] > faintest
                and not any(is_same(seen, other) for other in found)
            ):
                found.append(seen)
        return found

    def _aim(self, seen: np.void, step: complex) -> None:
        """Lay the smear along a `step` that is long enough to blur the point."""
        if abs(step) > max(self.extent / 3, self._length / 2):
            seen["smear"] = cmath.rect(abs(seen["smear"]), cmath.phase(step))


def _relight(seen: np.void, factor: float) -> None:
    """Give `seen` the colours that it has in so many times the light."""
    for name, black in zip(_COLOURS, (0, GREY, GREY, 0), strict=True):
        seen[name] = black + factor * (seen[name] - black)


def is_same(one: np.void, other: np.void) -> bool:
    """Whether two sightings are of one thing. A dot in the middle of a puck is not the puck."""
    small, large = sorted([one["extent"], other["extent"]])
    blur = min(abs(one["smear"]), abs(other["smear"]))
    return bool(abs(one["place"] - other["place"]) < 0.5 * small + 0.25 * blur and large < 1.6 * small)
