"""The surround of a core or a mounted section in a grey-scale scan."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from kappafold.micro.images.grey.fit import Fit, Scan
from kappafold.micro.images.grey.levels import facing, group_levels
from kappafold.micro.images.outside.cores import core_planes
from kappafold.micro.images.outside.outline import Outline, within
from kappafold.micro.segmentation import grown

_MIDDLE, _COMMON = 0.56, 0.05


def surround_planes(scan: Scan) -> np.ndarray | None:
    """The `Outline.planes` of the material, or None. The middle of the scan says what material looks like."""
    surveyed = scan.first_survey
    indices = surveyed.indices
    cuts = [int(len(own) * (1 - _MIDDLE) / 2) for own in indices]
    middle = surveyed.values[
        tuple(slice(cut, len(own) - cut) for cut, own in zip(cuts, indices, strict=True))
    ]
    corners = _corners(surveyed.values)
    if np.mean(corners.std(axis=1) < 0.8 * middle.std() + 1.5 * scan.noise_after(surveyed.sigma)) < 0.5:
        return None
    box = tuple(slice(own[cut], own[-1 - cut] + 1) for cut, own in zip(cuts, indices, strict=True))
    fit = replace(scan, outline=Outline("", box)).fit
    groups = group_levels(fit.levels, min(scan.phases, len(fit.levels)))[0]
    greys = sorted({level.grey for pair in facing(groups) for level in pair} or {fit.levels[0].grey})
    planes = _planes(scan, fit, greys, one_side=True)
    if planes is None and scan.fit.shading and scan.fit.holds_phases:
        # The middle says too little of strong shading in the corners.
        common = [level.grey for level in scan.fit.levels if level.share >= _COMMON]
        return _planes(scan, scan.fit, common, one_side=False) if len(common) > 1 else None
    return planes


def _planes(scan: Scan, fit: Fit, greys: list[float], one_side: bool) -> np.ndarray | None:
    """From a fit's flattened values, which lie near `greys`. `one_side` is whether some corners may hold material."""
    indices = fit.survey.indices
    corners = np.sort(np.median(_corners(fit.flat), axis=1))
    own = float(corners[np.diff(corners).argmin()])
    apart = 0.25 * np.diff(greys).min() if len(greys) > 1 else 6 * fit.levels[0].width
    tries = [greys]
    if np.abs(np.subtract(greys, own)).min() > apart:
        # Beyond the field of view a scan is darker still than the air round the sample, so that comes second.
        tries = [greys] * (own < greys[0] and len(greys) > 1) + [sorted([*greys, own])]
    for levels in tries:
        classes, at_corners = (_classes(values, levels) for values in (fit.flat, corners))
        blank = int(np.bincount(at_corners).argmax())
        share = np.mean(at_corners == blank)
        # A mount may lie along one side alone, if it is dark or has a level of its own.
        if share < (0.5 if one_side and (blank == 0 or levels[blank] == own) else 1):
            continue
        planes = core_planes(classes, indices, blank, noisy=True)
        inside = None if planes is None else within(planes, indices)
        if inside is None or not _is_abrupt(fit.flat, classes != blank, inside, levels, blank):
            continue
        if share == 1 or _is_bare(scan, inside, classes != blank):
            return planes
    return None


def _is_bare(scan: Scan, inside: np.ndarray, marks: np.ndarray) -> bool:
    """Whether the outside stays empty when all is flattened.

    A dim side then shows features, or the level of the `marks`.
    """
    flat, noise = scan.fit.flat, scan.noise_after(scan.fit.survey.sigma) ** 2
    beyond = flat[~grown(inside, 2)]
    if not beyond.size or abs(beyond.mean() - flat[inside & marks].mean()) < flat[inside].std():
        return False
    return bool(beyond.var() - noise < 0.3 * (flat[inside].var() - noise))


def _corners(values: np.ndarray) -> np.ndarray:
    """(corners, points): the values in a patch at each corner."""
    ends = [np.r_[: 1 + size // 16, size - 1 - size // 16 : size] for size in values.shape]
    patches = values[np.ix_(*ends)].reshape([count for end in ends for count in (2, -(-len(end) // 2))])
    return patches.transpose(*range(0, patches.ndim, 2), *range(1, patches.ndim, 2)).reshape(
        2**values.ndim, -1
    )


def _classes(values: np.ndarray, greys: list[float]) -> np.ndarray:
    classes = np.zeros(values.shape, np.uint8)
    for darker, brighter in pairwise(greys):
        classes += values >= (darker + brighter) / 2
    return classes


def _is_abrupt(
    values: np.ndarray, marks: np.ndarray, inside: np.ndarray, greys: list[float], blank: int
) -> bool:
    """Whether the material keeps its contrast up to its edge. Into a picture's dim corners it fades."""
    rim = marks & inside & grown(~inside, 3 if values.ndim == 2 else 2)
    least = np.sort(np.abs(np.subtract(greys, greys[blank])))[1]
    contrasts = (
        np.minimum(np.abs(values[where] - greys[blank]), least).mean() for where in (rim, marks & inside)
    )
    return bool(rim.any() and next(contrasts) > 0.87 * next(contrasts))
