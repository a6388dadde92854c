"""The grey levels that a scan holds, and which of them make up each phase."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from kappafold.micro.images.grey.histogram import percentiles, smooth_histogram
from kappafold.micro.segmentation import grown

_DIP = 0.75
"""Between two levels the histogram falls to this share of the lower peak, or further."""

_LEAST_SHARE = 5e-4
_TAIL_FROM, _NOISE_REACH = 6.0, 2.0
"""In standard deviations of a peak."""

_DARKEST_FIRST = 2.0
"""Pores are the darkest level, and differ more from every solid than solids do from each other."""


@dataclass(frozen=True)
class Level:
    """A peak of the histogram, with its standard deviation and its share of the scan.

    A `fringe` is the overshoot beside edges that phase contrast, charging or sharpening leaves. It is no phase.
    """

    grey: float
    width: float
    share: float
    fringe: bool = False


def flatness(slopes: np.ndarray) -> np.ndarray:
    """A weight that is near 1 inside features and near 0 on edges, whose values lie between the levels."""
    usual, steep = percentiles(slopes, 30, 99.5)
    return 1 / (1 + (slopes / max(1.5 * usual, 0.03 * steep, 1e-30)) ** 2) ** 2


def find_levels(values: np.ndarray, weights: np.ndarray, grain: float) -> list[Level]:
    """The peaks among `values`, darkest first. `grain` is the step between the values that a file can hold."""
    low, *quantiles, high = percentiles(values, 0.02, *range(5, 100, 5), 99.98)
    if high - low <= 1e-6 * abs(high):
        return [Level(low, 0.0, 1.0)]
    spans = np.subtract(quantiles[3:], quantiles[:-3])
    narrowest = spans[spans > 0].min(initial=high - low)
    bandwidth = max(0.6 * narrowest, (high - low) / 300, 0.6 * grain)
    histogram = smooth_histogram(values, low, high, min(bandwidth, (high - low) / 25), weights)
    density, centres = histogram.density, histogram.centres
    peaks = (np.flatnonzero((density[1:-1] > density[:-2]) & (density[1:-1] >= density[2:])) + 1).tolist()
    while len(peaks) > 1:
        lower = np.minimum(density[peaks[:-1]], density[peaks[1:]])
        dips = np.minimum.reduceat(density, peaks)[:-1]
        # Counts scatter by their root, and a dip must be deeper than that.
        depth = np.minimum((lower - dips) / (3.5 * np.sqrt(lower + dips)), (1 - dips / lower) / (1 - _DIP))
        if depth[at := int(depth.argmin())] >= 1:
            break
        del peaks[at + (density[peaks[at + 1]] < density[peaks[at]])]
    valleys = [0, *(a + int(density[a:b].argmin()) for a, b in pairwise(peaks)), len(density)]
    levels = []
    for peak, (start, stop) in zip(peaks, pairwise(valleys), strict=True):
        top = start + np.flatnonzero(density[start:stop] >= density[peak] / 2)
        grey = float(np.average(centres[top], weights=density[top] - density[peak] / 2))
        width = math.sqrt(max((len(top) / 2.355) ** 2 - 9, 0)) * histogram.step
        levels.append(Level(grey, width, 0.0))
    return [
        level
        for level in _with_shares(levels, values, centres[valleys[1:-1]].tolist())
        if level.share >= _LEAST_SHARE
    ]


def place_threshold(darker: Level, brighter: Level, values: np.ndarray, weights: np.ndarray) -> float:
    """The middle of the valley between two levels.

    An empty valley has it midway, where a blurred edge lies. The flank of a phase that varies, such as a solid with
    clay in it, pushes it away, so that this phase is not cut in two.
    """
    gap, middle = brighter.grey - darker.grey, (darker.grey + brighter.grey) / 2
    # Noise spreads a peak too, but that says nothing of where the edges lie.
    reach = min(0.35 * gap, gap / 2 - _NOISE_REACH * min(darker.width, brighter.width))
    if reach < gap / 25:
        return middle
    histogram = smooth_histogram(values, darker.grey - gap, brighter.grey + gap, gap / 25, weights)
    greys = np.linspace(middle - reach, middle + reach, 21)
    *flanks, dark, bright = np.interp(
        [*greys, darker.grey, brighter.grey], histogram.centres, histogram.density
    )
    return float(np.average(greys, weights=np.add(flanks, min(dark, bright) / 20 + 1) ** -2))


def with_tail(levels: Sequence[Level], values: np.ndarray, least_share: float) -> list[Level]:
    """`levels` and one more, if the histogram has a long tail. Small or varied features leave that and no peak."""
    tails = []
    for level, sign in ((levels[0], -1), (levels[-1], 1)):
        beyond = sign * (values - level.grey)
        beyond = beyond[beyond > _TAIL_FROM * level.width]
        if len(beyond) >= max(least_share * len(values), 12):
            [reach] = percentiles(beyond, 85)
            if reach > 1.5 * _TAIL_FROM * level.width:
                tails.append((beyond.sum(), Level(level.grey + sign * reach, level.width, 0.0)))
    found = [*levels, max(tails, key=lambda tail: tail[0])[1]] if tails else levels
    found = sorted(found, key=lambda level: level.grey)
    return _with_shares(found, values, midpoints(found)) if tails else found


def with_fringes(levels: Sequence[Level], grey: np.ndarray) -> list[Level]:
    """Of the levels beside the main one, the weaker is a fringe if it lines the stronger."""
    main = int(np.argmax([level.share for level in levels]))
    if main in (0, len(levels) - 1):
        return list(levels)
    near = levels[main - 1 : main + 2]
    sides, weaker = (
        np.digitize(grey, midpoints(near)),
        2 * int(np.diff([level.grey for level in near]).argmin()),
    )
    stronger = sides == 2 - weaker
    lining = sides[grown(stronger, 4) & ~grown(stronger, 1)] == weaker
    lines = lining.size and lining.mean() > max(0.5, 1.5 * np.mean(sides[~stronger] == weaker))
    lines = lines and 5 * stronger.sum() > np.sum(sides == weaker)
    return [replace(level, fringe=bool(lines) and at == main - 1 + weaker) for at, level in enumerate(levels)]


def group_levels(levels: Sequence[Level], phases: int) -> tuple[list[list[Level]], float]:
    """The levels of each phase, and how clear that choice is: the next best join's cost over the last one's.

    Neighbours are joined while there are too many: first those of which one is rare, or which lie close.
    """
    groups, clarity = [[level] for level in levels], math.inf
    while len(groups) > phases:
        shares = [sum(level.share for level in group if not level.fringe) for group in groups]
        costs = [
            min(shares[at : at + 2]) * math.sqrt(brighter[0].grey - darker[-1].grey)
            for at, (darker, brighter) in enumerate(pairwise(groups))
        ]
        # A level that is far narrower than the next is cut off by the file's range, and may be anything.
        costs[0] *= _DARKEST_FIRST if groups[0][-1].width > 0.3 * groups[1][0].width else 1
        at, following = np.argsort(costs)[:2]
        clarity = costs[following] / costs[at] if costs[at] else math.inf
        groups[at : at + 2] = [groups[at] + groups[at + 1]]
    return groups, clarity


def facing(groups: Sequence[Sequence[Level]]) -> list[tuple[Level, Level]]:
    """The two levels between which each threshold lies. A trace beside a phase's main level is not one of them."""
    main = [
        [level for level in group if level.share >= 0.25 * max(own.share for own in group)]
        for group in groups
    ]
    return [(darker[-1], brighter[0]) for darker, brighter in pairwise(main)]


def midpoints(levels: Sequence[Level]) -> list[float]:
    return [(darker.grey + brighter.grey) / 2 for darker, brighter in pairwise(levels)]


def _with_shares(levels: Sequence[Level], values: np.ndarray, cuts: Sequence[float]) -> list[Level]:
    reached: list[Any] = [len(values), *(np.count_nonzero(values >= middle) for middle in cuts), 0]
    shares = -np.diff(reached) / len(values)
    return [replace(level, share=share) for level, share in zip(levels, shares.tolist(), strict=True)]
