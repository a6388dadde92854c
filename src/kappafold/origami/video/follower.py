"""One point that is being followed: how it looks now, where it is expected, and what could be it in a frame."""

import cmath
from collections import deque

import numpy as np

from kappafold.origami.video.course import PLACE, at_rest, move_to, next_place
from kappafold.origami.video.planes import Planes
from kappafold.origami.video.template import fit, peaks

# How far a score may fall below the usual one: where the point is expected, and anywhere else.
_NEAR_LOSS, _FAR_LOSS = 0.25, 0.12
# How much of each new sighting goes into the colours, and into the size and usual score.
_QUICKLY, _SLOWLY = 0.5, 0.1
# An unseen point is taken to stay on its course for this many frames.
_COASTING = 12
_MOST_CANDIDATES, _MOST_LOOKALIKES = 8, 24
_GOLDEN_ANGLE = 2.39996


class Follower:
    """Call `expect` and `candidates` for each frame, and then `take` or `miss`.

    Attributes:
        seen: The last sighting, with colours and size averaged over the recent ones.
        expected: Where it should be in this frame.
        near: How far from there it is likely to be.
        reach: How far from there it can be.
        unseen: For how many frames it has been missing.
        steps: Its last few moves from frame to frame.
    """

    def __init__(self, seen: np.void, template: np.ndarray, side: int) -> None:
        self.seen, self._template, self._side = seen.copy(), template, side
        self.expected, self.unseen = complex(seen["place"]), 0
        self.near = self.reach = 0.0
        self._last_planes: Planes | None = None
        self.steps: deque[complex] = deque([0j] * 6, maxlen=6)
        self.extent = self._first_extent = float(seen["extent"])
        self._motion, self._usual_score, self._spin = at_rest(self.expected), float(seen["score"]), 0.0
        # An oblong object is a smeared disc even at rest.
        self._length = 1.2 * abs(seen["smear"]) * (abs(seen["smear"]) > self.extent / 3)
        # The RMS error of `expected`. Nothing is known of the first step.
        self._error, self._speed = side / 24, 0.0

    @property
    def was_seen(self) -> bool:
        """Whether any frame has shown it."""
        return self._last_planes is not None

    def twin(self, seen: np.void) -> "Follower":
        """A follower of something that looks like this point."""
        twin = Follower(seen, self._template, self._side)
        twin._length, twin.steps = self._length, self.steps.copy()
        return twin

    def expect(self) -> None:
        """Work out `expected`, `near` and `reach` for the next frame."""
        last = complex(self._motion[PLACE])
        step = next_place(self._motion) - last if self.unseen < _COASTING else 0j
        # After a knock the fit takes the motion for one that grows without end.
        self.expected = last + step * min(
            1, (1.05 + 0.15 * (not self.unseen)) * self._speed / (abs(step) or 1)
        )
        self.near = 0.7 * self.extent + 4 * self._error
        spread = self.near + self.extent + (self.unseen + 2) * (self._speed + self.extent / 2)
        self.reach = max(self.near, min(max(spread, self._side / 6), self._side / 2 + self._speed))

    def candidates(self, planes: Planes) -> tuple[list[np.void], bool]:
        """What could be this point, and whether that is plain: a single good match where it was expected."""
        found = self._matches(planes, self.expected, self.near, _FAR_LOSS if self.unseen > 2 else _NEAR_LOSS)
        if any(seen["score"] > self._usual_score - _FAR_LOSS for seen in found):
            return found, len(found) == 1 and not self.unseen
        # A lost point looks beyond its reach, to know what comes in from there for something else.
        wide = self.reach + (2 * self.extent + self._speed) * (self.unseen > 0)
        for seen in self._matches(planes, self.expected, wide, _FAR_LOSS):
            if not any(is_same(seen, other) for other in found) and self._is_new(seen):
                found.append(seen)
        return found, False

    def lookalikes(self) -> list[np.void]:
        """What matched nearly as well as the point itself when that was last seen, the nearest first."""
        if self._last_planes is None:
            return []
        place = complex(self.seen["place"])
        found = self._matches(self._last_planes, place, 0.75 * self._side, 1.5 * _FAR_LOSS, _MOST_LOOKALIKES)
        return sorted(found, key=lambda seen: abs(seen["place"] - place))

    def shortfall(self, seen: np.void) -> float:
        """How far the score of `seen` is below the usual one, as a share of what is allowed."""
        return max(0.0, self._usual_score - seen["score"]) / _NEAR_LOSS

    def take(self, seen: np.void, planes: Planes) -> None:
        """Accept `seen` as the point in this frame."""
        place, last = complex(seen["place"]), self.seen
        miss = abs(place - self.expected)
        self._error = (0.7 * self._error**2 + 0.3 * miss**2) ** 0.5
        if self.unseen and miss > self.extent / 2:
            # The jump back onto the point is no move of its own.
            self._motion[PLACE] = place - self.steps[-1]
        self._move(place)
        self._speed = max(0.9 * self._speed, abs(self.steps[-1]))
        self._spin = 0.0 if self.unseen else 0.7 * (seen["angle"] - last["angle"]) + 0.3 * self._spin
        self._usual_score += _SLOWLY * (seen["score"] - self._usual_score)
        extent = self.extent + _SLOWLY * (seen["extent"] - self.extent)
        self.seen, self.unseen, self._last_planes = seen.copy(), 0, planes
        self.seen["extent"] = self.extent = min(max(extent, 0.5 * self._first_extent), 3 * self._first_extent)
        for name in "y", "u", "v", "contrast":
            self.seen[name] = last[name] + _QUICKLY * (seen[name] - last[name])

    def miss(self, step: complex | None) -> None:
        """Carry on without a sighting, by the `step` of something that it moves with, or else on its own course."""
        self.unseen += 1
        self._move(self.expected if step is None else self._motion[PLACE] + step)

    def _move(self, place: complex) -> None:
        self.steps.append(complex(place - self._motion[PLACE]))
        move_to(self._motion, place)

    def _is_new(self, seen: np.void) -> bool:
        """False for something else that already lay there when the point was last seen."""
        if self._last_planes is None or abs(seen["place"] - self.seen["place"]) < self.extent:
            return True
        before = seen.copy()
        fit(self._last_planes, self._template, before, abs(seen["smear"]), 1.1)
        return bool(before["score"] < seen["score"] - _FAR_LOSS or not is_same(before, seen))

    def _matches(
        self, planes: Planes, centre: complex, reach: float, loss: float, most: int = _MOST_CANDIDATES
    ) -> list[np.void]:
        guess, places = self.seen.copy(), np.empty(most, complex)
        # A lost patch may have turned by any angle, so every other frame tries a new one.
        guess["angle"] += self._spin + _GOLDEN_ANGLE * (self.unseen // 2) * (self.unseen % 2)
        guess["place"], last, found = centre, complex(self._motion[PLACE]), list[np.void]()
        self._aim(guess, self.expected - last)
        for place in places[: peaks(planes, self._template, guess, reach, places)].tolist():
            seen, step = guess.copy(), self.expected - last if self.unseen else place - last
            seen["place"] = place
            self._aim(seen, step)
            longest = self._length + 1.2 * max(min(abs(step), 2 * self._speed + 4 * self.extent), self._speed)
            fit(planes, self._template, seen, longest, 1.1)
            is_good = seen["score"] > max(self._usual_score - loss, 0.6)
            if is_good and not any(is_same(seen, other) for other in found):
                found.append(seen)
        return found

    def _aim(self, seen: np.void, step: complex) -> None:
        """Lay the smear along a `step` that is long enough to blur the point."""
        if abs(step) > max(self.extent / 3, self._length / 2):
            seen["smear"] = cmath.rect(abs(seen["smear"]), cmath.phase(step))


def is_same(one: np.void, other: np.void) -> bool:
    """Whether two sightings are of one thing. A dot in the middle of a puck is not the puck."""
    small, large = sorted([one["extent"], other["extent"]])
    blur = min(abs(one["smear"]), abs(other["smear"]))
    return bool(abs(one["place"] - other["place"]) < 0.5 * small + 0.25 * blur and large < 1.6 * small)
