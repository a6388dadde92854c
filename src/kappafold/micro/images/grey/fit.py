"""How much to denoise and flatten a scan, so that its phases stand apart in the histogram."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from kappafold.micro.images.crop import box_shape
from kappafold.micro.images.grey.histogram import percentiles
from kappafold.micro.images.grey.levels import Level, facing, find_levels, flatness, group_levels, with_tail
from kappafold.micro.images.grey.shading import Shading, fit_shading
from kappafold.micro.images.grey.survey import Reader, Survey, noise_gain, survey
from kappafold.micro.images.outside.outline import Outline
from kappafold.micro.regions import Box

_SIGMAS = (0.0, 0.5, 0.65, 0.8, 1.0, 1.25, 1.6, 2.0, 2.6, 3.4)
_CLEAR, _DISTINCT = 3.5, 1.3
"""Separations: with the first, noise hardly crosses a threshold, and below the second there is no threshold."""

_QUIET, _BY_CHANCE, _MOST_FADING = 2.5, 10.0, 0.88
_RARE, _SEARCH_UP_TO = 0.1, 1.6
_HIDDEN = 4.0
"""Within this many of its widths, a peak may hide other levels."""


@dataclass(frozen=True)
class Scan:
    """A scan to be fitted.

    Attributes:
        box: what is surveyed.
        outline: where the sample lies, as far as is known.
        mask: that of the user, if any.
        widths: each axis' share of a Gaussian's standard deviation, which is less along a voxel's long sides.
        noise: the standard deviation of its white noise.
        grain: 1 for whole numbers, else 0.
        phases: how many are sought.
        surveys: those made so far, by their smoothing. They serve any outline.
    """

    read: Reader
    box: Box
    outline: Outline
    mask: np.ndarray | None
    widths: np.ndarray
    noise: float
    grain: float
    phases: int
    surveys: dict[float, Survey] = field(default_factory=dict)

    @cached_property
    def first_survey(self) -> Survey:
        """With the least smoothing that could be enough."""
        middle = (self.box[0].start + self.box[0].stop) // 2
        low, high = percentiles(self.read((slice(middle, middle + 1), *self.box[1:])), 1, 99)
        return self.survey(_enough(self, high - low))

    @cached_property
    def fit(self) -> "Fit":
        return _fit_scan(self)

    def survey(self, sigma: float) -> Survey:
        if sigma not in self.surveys:
            self.surveys[sigma] = survey(self.read, self.box, sigma, self.widths)
        return self.surveys[sigma]

    def noise_after(self, sigma: float) -> float:
        return self.noise * noise_gain((sigma * self.widths).tolist())

    def inside(self, indices: Sequence[np.ndarray]) -> np.ndarray:
        return self.outline.at(indices) if self.mask is None else self.mask[np.ix_(*indices)]


@dataclass(frozen=True)
class Fit:
    """A scan's histogram from a `survey`, after removing `shading`.

    Attributes:
        flat: the survey's values without it, of which those `inside` count, by their `weights`.
        separation: the least distance between two phases, in units of their widths' sum. 0 with too few levels.
    """

    survey: Survey
    inside: np.ndarray
    weights: np.ndarray
    shading: Shading | None
    flat: np.ndarray
    levels: list[Level]
    separation: float
    holds_phases: bool


def _fit_scan(scan: Scan) -> Fit:
    """Smooth more and more, from the first survey on, until the phases are clear or it helps no more.

    A rare level, such as a bright mineral, may be clear while noise still hides the phases that make up the rest.
    """
    phases = scan.phases
    best = fit = fit_survey(scan, phases, scan.first_survey)
    most, contrast = max(1.0, sorted(box_shape(scan.outline.box))[-2] / 30), 0.0
    while larger := [each for each in _SIGMAS if fit.survey.sigma < each <= most]:
        if fit.holds_phases and _common(fit.levels) >= phases:
            if fit.separation >= _CLEAR:
                break
            sigma = max(larger[0], _enough(scan, max(np.diff([level.grey for level in fit.levels]))))
        elif fit.holds_phases and (not scan.noise or fit.survey.sigma >= _SEARCH_UP_TO):
            break
        else:
            sigma = max(1.5 * fit.survey.sigma, 0.8)
        sigma = next((each for each in larger if each >= sigma), larger[-1])
        fit = fit_survey(scan, phases, scan.survey(sigma))
        found, before = (min(_common(each.levels), phases) for each in (fit, best))
        if best.holds_phases and found > before and not _splits(fit, best):
            found = before
        if not best.holds_phases or found > before:
            best = fit if fit.holds_phases or len(fit.levels) >= len(best.levels) else best
        elif best.separation < _CLEAR and fit.separation > 1.1 * best.separation and found == before:
            contrast = max(contrast, _contrast(best))
            if _contrast(fit) < _MOST_FADING * contrast:  # thin features are being smoothed away
                break
            best = fit
        elif before == phases:
            break
    return best


def _splits(fit: Fit, before: Fit) -> bool:
    """Whether the common levels lay hidden in those of `before`. Else they are rare features, smeared wide."""
    old, new = ([level for level in each.levels if level.share >= _RARE] for each in (before, fit))
    return all(any(abs(level.grey - own.grey) < _HIDDEN * own.width for own in old) for level in new)


def _contrast(fit: Fit) -> float:
    common = [level.grey for level in fit.levels if level.share >= _RARE]
    return max(common, default=0) - min(common, default=0)


def _common(levels: Sequence[Level]) -> int:
    return sum(level.share >= _RARE for level in levels)


def fit_survey(scan: Scan, phases: int, surveyed: Survey) -> Fit:
    """With the shading removed, unless that loses phases."""
    inside, values, sigma = scan.inside(surveyed.indices), surveyed.values, surveyed.sigma
    weights, noise = flatness(surveyed.slopes[inside]), scan.noise_after(sigma)
    patches = _patches(scan, surveyed, inside)

    def judged(shading: Shading | None) -> Fit:
        flat = shading.removed(values, surveyed.indices) if shading else values
        own = flat[inside]
        levels = find_levels(own, weights, scan.grain * (sigma < 0.6))
        levels = [replace(level, width=max(level.width, noise)) for level in levels]
        # Lopsided noise has a tail too, until it is smoothed.
        needed = len(levels) == phases - 1 and (sigma >= 1 or not noise)
        levels = with_tail(levels, own, 1e-3 if needed else 0.04)
        separation = _separation(levels, phases)
        # With few patches, any texture may have two humps by chance.
        distinct = separation >= _DISTINCT + _BY_CHANCE / math.sqrt(patches)
        return Fit(surveyed, inside, weights, shading, flat, levels, separation, distinct)

    plain, usable = judged(None), inside.copy()
    usable[inside] = (weights > 0.3) & (surveyed.slopes[inside] > 0)  # a saturated patch shows no shading
    afresh = plain.separation < 0.7 * _CLEAR or _common(plain.levels) < phases
    if scan.noise or afresh or usable.mean() > 0.1:
        shading = fit_shading(values, surveyed.indices, scan.outline.box, usable, patches, afresh)
        flattened = judged(shading) if shading else plain
        gained = _common(plain.levels) < min(_common(flattened.levels), phases) and flattened.holds_phases
        if gained or flattened.separation >= 0.9 * plain.separation:
            return flattened
    return plain


def _patches(scan: Scan, surveyed: Survey, inside: np.ndarray) -> float:
    """About how many independent patches the scan holds, from the distance over which its values change."""
    reach = 2 * surveyed.values[inside].std() / max(np.sqrt(np.mean(surveyed.slopes[inside] ** 2)), 1e-30)
    return math.prod(max(size / max(float(reach), 1), 1) for size in box_shape(scan.outline.box))


def _separation(levels: Sequence[Level], phases: int) -> float:
    if len(levels) < phases:
        return 0.0
    pairs = facing(group_levels(levels, phases)[0])
    return min((b.grey - a.grey) / max(a.width + b.width, 1e-30) for a, b in pairs)


def _enough(scan: Scan, contrast: float) -> float:
    """The least smoothing after which white noise is small beside this contrast."""
    fits = (sigma for sigma in _SIGMAS if 2 * _QUIET * scan.noise_after(sigma) <= contrast)
    return next(fits, 0.0 if not contrast else _SIGMAS[-1])
