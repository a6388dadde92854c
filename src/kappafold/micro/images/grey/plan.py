"""Choosing the recipe for a scan: its outside, and its thresholds if they are not given."""

import math
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from kappafold._core.digits import significant
from kappafold._core.errors import InputError
from kappafold.micro.images.grey.fit import Fit, Scan
from kappafold.micro.images.grey.histogram import percentiles
from kappafold.micro.images.grey.levels import Level, facing, group_levels, place_threshold, with_fringes
from kappafold.micro.images.grey.recipe import GreyRecipe
from kappafold.micro.images.grey.refusal import Evidence, refusal
from kappafold.micro.images.grey.surround import surround_planes
from kappafold.micro.images.grey.survey import Reader, white_noise
from kappafold.micro.images.outside.find import BAR, SURROUND, whole
from kappafold.micro.images.outside.frames import inside_bars
from kappafold.micro.images.outside.outline import Outline
from kappafold.micro.images.thresholds import Threshold, otsu, threshold_levels
from kappafold.micro.regions import Box, bounding_box

MOST_PHASES = 8

_MARGIN = 0.12
"""A threshold's 95% margin, as a share of the contrast across it."""

_CLEAR_CHOICE = 1.3
_OTSU_MAY_MISS = 0.04
_FEWEST_VOXELS = 256


def plan_scan(
    read: Reader,
    shape: tuple[int, ...],
    threshold: Threshold,
    phases: int | None,
    mask: np.ndarray | None,
    search: bool,
    spacing: Any,
) -> GreyRecipe:
    """The recipe for a scan, within the user's `mask` if there is one. `search` is whether to look for an outside."""
    given = threshold_levels(threshold)
    method, phases = (given, phases or 2) if isinstance(given, str) else ("", len(given) + 1)
    if not isinstance(phases, Integral) or (method and not 2 <= phases <= MOST_PHASES):
        raise InputError(f"A scan is segmented into 2 to {MOST_PHASES} phases, and {phases} are asked for.")
    if method == "otsu":
        phases = 2
    box = whole(shape) if mask is None else bounding_box(mask)
    picture = read(_middle(box)).reshape([side.stop - side.start for side in box[-2:]])
    noise, kind, sizes = white_noise(picture), "", np.array(spacing or [1.0] * len(shape))
    if search and noise and (found := inside_bars(picture, noisy=True)):
        kind, box = BAR, (*box[:-2], *found)
    widths = np.where(np.array(shape) > 1, sizes[np.array(shape) > 1].min(initial=math.inf) / sizes, 0)
    scan = Scan(
        read,
        box,
        Outline(kind, box),
        mask,
        widths,
        noise,
        float(picture.dtype.kind != "f"),
        min(phases, MOST_PHASES),
    )
    surveyed = scan.first_survey
    if search and noise and (planes := surround_planes(scan)) is not None:
        scan = replace(scan, outline=Outline(SURROUND, box, planes))
    recipe = GreyRecipe(shape, (), (), scan.outline if scan.outline.kind else None, bool(noise), {})
    if not method:
        return _at_levels(recipe, surveyed.values[scan.inside(surveyed.indices)], np.asarray(given))
    fit = scan.fit
    if method == "otsu":
        return _by_otsu(recipe, scan, fit, picture)
    return _automatic(recipe, scan, fit, phases, picture)


def _middle(box: Box) -> Box:
    middle = (box[0].start + box[0].stop) // 2
    return box if len(box) == 2 else (slice(middle, middle + 1), *box[1:])


def _at_levels(recipe: GreyRecipe, values: np.ndarray, thresholds: np.ndarray) -> GreyRecipe:
    """The user's thresholds on the scan as it is."""
    classes = np.digitize(values, thresholds)
    greys = [
        percentiles(own, 50)[0] if (own := values[classes == label]).size else math.nan
        for label in range(len(thresholds) + 1)
    ]
    margins = tuple(np.nan_to_num(_MARGIN * np.diff(greys)).tolist())
    cuts = thresholds.tolist()
    return replace(recipe, thresholds=tuple(cuts), margins=margins, history={"threshold": cuts})


def _by_otsu(recipe: GreyRecipe, scan: Scan, fit: Fit, picture: np.ndarray) -> GreyRecipe:
    """Otsu's threshold of the inside, unless its labels plainly differ from the phases."""
    box = scan.outline.box
    if math.prod(recipe.shape) <= 2**27:
        inside = scan.inside([np.arange(side.start, side.stop) for side in box])
        level = otsu(scan.read(box)[inside])
    raw = scan.survey(0.0).values[fit.inside]
    if math.prod(recipe.shape) > 2**27:
        level = otsu(raw)
    if raw.size >= _FEWEST_VOXELS:
        phases = _automatic(recipe, scan, fit, 2, picture)
        beyond = (fit.flat[fit.inside] - phases.thresholds[0]) / (2 * phases.margins[0])
        missed = np.count_nonzero(np.where(raw >= level, beyond < -1, beyond > 1))
        if missed > _OTSU_MAY_MISS * 2 * min(np.count_nonzero(beyond > 0), np.count_nonzero(beyond < 0)):
            raise refusal(
                f"Otsu's threshold, {level:.6g}, puts {missed / raw.size:.1%} of the pixels plainly in the wrong "
                "phase, as noise, shading or a third level mislead it. Use --threshold auto (threshold=).",
                _evidence(fit, picture),
            )
    found = _at_levels(recipe, raw, np.array([level]))
    return replace(found, history={**found.history, "method": "otsu"})


def _automatic(recipe: GreyRecipe, scan: Scan, fit: Fit, phases: int, picture: np.ndarray) -> GreyRecipe:
    recipe = replace(recipe, sigmas=tuple((fit.survey.sigma * scan.widths).tolist()), shading=fit.shading)
    levels = fit.levels
    if len(levels) > phases:
        grey = recipe.segmentation(scan.read, _near_middle(scan.outline.box)).grey
        levels = with_fringes(levels, grey)
    if not fit.holds_phases:
        shown = (
            f"{len(levels)} grey level{'s' * (len(levels) > 1)}"
            if len(levels) < phases
            else "levels that overlap"
        )
        raise refusal(
            f"{phases} phases are asked for, but denoised and flattened it shows {_listed(levels, shown)}. "
            "Ask for as many phases as it holds, or give the levels at which they start, as in --threshold 90 "
            "(threshold=).",
            _evidence(fit, picture),
        )
    groups, clarity = group_levels(levels, phases)
    if clarity < _CLEAR_CHOICE:
        raise refusal(
            f"It shows {_listed(levels, f'{len(levels)} grey levels')}, and it is not clear which of them make up "
            f"{phases} phases. Ask for {len(levels)} phases, of which several may have one value, or give the "
            "levels at which the phases start, as in --threshold 90 (threshold=).",
            _evidence(fit, picture),
        )
    pairs = facing(groups)
    thresholds = [place_threshold(*pair, fit.flat[fit.inside], fit.weights) for pair in pairs]
    [steep] = percentiles(fit.survey.slopes[fit.inside], 99)
    edge = (pairs[-1][1].grey - pairs[0][0].grey) / max(steep, 1e-30)
    history = {
        "method": "auto",
        "threshold": thresholds,
        "levels": [[level.grey for level in group] for group in groups],
        "denoised_px": fit.survey.sigma,
        "flattened": fit.shading is not None,
    }
    return replace(
        recipe,
        thresholds=tuple(thresholds),
        margins=tuple(_MARGIN * (brighter.grey - darker.grey) for darker, brighter in pairs),
        edge_px=min(round(0.6 * edge), 6) if phases > 2 and edge > 2.05 else 0,
        history=history,
    )


def _near_middle(box: Box) -> Box:
    """A part of some hundred thousand voxels."""
    half = 240 if len(box) == 2 else 48
    centres = [(side.start + side.stop) // 2 for side in box]
    return tuple(
        slice(max(s.start, at - half), min(s.stop, at + half)) for s, at in zip(box, centres, strict=True)
    )


def _listed(levels: list[Level], what: str) -> str:
    return (
        f"{what} ({', '.join(f'{level.share:.0%} at {significant(level.grey, 4)}' for level in levels[:8])})"
    )


def _evidence(fit: Fit, picture: np.ndarray) -> Evidence:
    return Evidence(picture, fit.flat[fit.inside], tuple(level.grey for level in fit.levels))
