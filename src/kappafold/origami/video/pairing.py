"""Which of the things in a frame belongs to which follower."""

from collections.abc import Sequence

import numpy as np

from kappafold.origami.video.follower import FAR_LOSS, Follower, is_same

Claim = tuple[Follower, np.void]


def paired(followers: Sequence[Follower], claims: Sequence[Claim]) -> dict[Follower, np.void]:
    """The sighting of each follower that leaves no doubt. Each thing goes to one follower at most."""
    things = _things(claims)
    chosen = dict(claims)
    if not len(chosen) == len(set(things)) == len(claims):
        chosen = _contested(list(chosen), claims, things)
    # Two that come to one place show as one thing, which could be either.
    idle = [each for each in followers if each not in chosen and (each.unseen < 8 or each.partners)]
    return {
        follower: seen
        for follower, seen in chosen.items()
        if not any(
            abs(seen["place"] - other.expected) < min(follower.distance(seen) + other.extent / 2, other.near)
            and follower.resembles(other)
            for other in idle
        )
    }


def _things(claims: Sequence[Claim]) -> list[int]:
    """For each claim, a number that it shares with all claims to the same thing."""
    things, places = list(range(len(claims))), np.array([seen["place"] for _, seen in claims])
    close = abs(places - places[:, None]) < [follower.extent for follower, _ in claims]
    for one, other in np.argwhere(close).tolist() if close.sum() > len(claims) else ():
        if other < one and things[other] == other and is_same(claims[one][1], claims[other][1]):
            things[one] = other
    return things


def _contested(
    followers: list[Follower], claims: Sequence[Claim], things: list[int]
) -> dict[Follower, np.void]:
    """Things near where they are expected go first: least squares pairs them rightly even if all have jumped together.

    Any other follower then takes a thing that is left, if no other such pair comes close.
    """
    from scipy.optimize import linear_sum_assignment

    rows = {follower: row for row, follower in enumerate(followers)}
    sightings = {
        (rows[follower], thing): seen for (follower, seen), thing in zip(claims, things, strict=True)
    }
    apart = np.full((len(followers), max(things) + 1), np.inf)
    for (row, thing), seen in sightings.items():
        apart[row, thing] = followers[row].distance(seen)
    near = np.array([follower.near for follower in followers])
    likely = apart < near[:, None]
    pairs = linear_sum_assignment(np.where(likely, apart, near.max()) ** 2)
    taken = {row: thing for row, thing in zip(*pairs, strict=True) if likely[row, thing]}
    apart[list(taken)], apart[:, list(taken.values())] = np.inf, np.inf
    for row, thing in sorted(np.argwhere(apart < np.inf).tolist(), key=lambda pair: apart[*pair]):
        bound = 1.5 * apart[row, thing] + followers[row].extent / 4
        if bound < np.inf and (apart[row] < bound).sum() == (apart[:, thing] < bound).sum() == 1:
            taken[row], apart[row], apart[:, thing] = thing, np.inf, np.inf
    # A far better match that no other follower wants means that this one has caught on clutter.
    for (row, thing), seen in sightings.items():
        if (
            row in taken
            and thing not in taken.values()
            and seen["score"] > sightings[row, taken[row]]["score"] + FAR_LOSS
        ):
            del taken[row]
    return {followers[row]: sightings[row, thing] for row, thing in taken.items()}
