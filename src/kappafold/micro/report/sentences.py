"""What was computed, and from what, in words that the terminal and the reports share."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from kappafold import __version__
from kappafold._core.digits import significant
from kappafold.micro.colours import label_name
from kappafold.micro.conduction.interfaces import ALL_INTERFACES
from kappafold.micro.conduction.result import Result
from kappafold.micro.report.tables import phase_value
from kappafold.micro.sample import axis_names
from kappafold.micro.uncertainty.total import PARTS, Uncertainty
from kappafold.micro.uncertainty.wording import advice, headline

BOUNDARIES = {
    "periodic": "the image repeats without end",
    "plates": "between two isothermal faces, with insulated sides, along each axis in turn",
}
_MOST_LISTED = 6


def voxels(found: Any) -> str:
    """The size of a sample, or of what a result was computed from, and that of its pixels where it is known."""
    size = f"{' x '.join(map(str, found.shape))} pixels"
    if found.spacing is None:
        return size
    scale, unit = (1e6, " µm") if found.unit == "m" else (1, "")
    return f"{size} of {' x '.join(f'{side * scale:.4g}' for side in found.spacing)}{unit}"


def preparation(history: Mapping[str, Any], regions: tuple[str, ...] = ()) -> dict[str, str]:
    """The steps from a file to what was solved, by their titles. Steps that were not taken are left out."""
    steps = {"Array": history.get("array"), "Crop": history.get("crop"), "Threshold": _threshold(history)}
    steps["Phases"] = ", ".join(
        f"{label} is {name}" for label, name in enumerate(history.get("phase_names", ()))
    )
    if history.get("own_axes"):
        steps["Orientation"] = (
            f"{history.get('orientation', 'given')}, with the phases' tensors in their own axes"
        )
    steps["Interfaces"] = _resistances(history)
    if outside := history.get("outside"):
        steps["Left out"] = f'{outside} (--mask none or mask="none" keeps it)'
    by_region: dict[str, list[str]] = {}
    for axis, region in zip(axis_names(len(regions)), regions, strict=False):
        by_region.setdefault(region, []).append(axis)
    solved = (
        region if len(by_region) == 1 else f"{region} along {' and '.join(axes)}"
        for region, axes in by_region.items()
    )
    steps["Solved"] = "; ".join(solved)
    steps["Tiles"] = history.get("tile") and f"of at most {history['tile']} pixels a side"
    return {title: text for title, text in steps.items() if text}


def lead(result: Any) -> str:
    """Such as "5.8 ± 0.4 along y, 5.6 ± 0.4 along x"."""
    values = result.tensor.diagonal()
    errors = result.uncertainty.total if result.uncertainty else np.nan * values
    return headline(values, errors, [f"along {axis}" for axis in axis_names(len(values))])


def remedy(result: Any) -> str:
    """The largest part of the error, and what would shrink it."""
    return advice(result.tensor.diagonal(), result.uncertainty, result.shape) if result.uncertainty else ""


def coverage(result: Result) -> str:
    """What the error of `lead` stands for."""
    if not result.uncertainty or result.scheme != "bracket":
        return "" if result.scheme == "bracket" else f"by finite {result.scheme}s alone"
    return intervals(result.uncertainty)


def intervals(uncertainty: Uncertainty) -> str:
    """Such as "95% intervals from pixels and sampling"."""
    *others, last = [part for part in PARTS if getattr(uncertainty, part).any()] or ["pixels"]
    return f"95% intervals from {', '.join(others)}{' and ' * bool(others)}{last}"


def for_a_paper(result: Result, conductivity: Mapping[int, Any]) -> str:
    """Sentences that state the result and how it was made."""
    shares = [
        f"{phase_value(conductivity[label])} ({100 * share:.3g}%)"
        for label, share in result.fractions.items()
    ]
    phases = f"phase conductivities of {' and '.join(filter(None, [', '.join(shares[:-1]), shares[-1]]))}"
    resistances = _resistances(result.history)
    how = "as a periodic cell" if result.boundary == "periodic" else "between isothermal plates"
    too_small = result.uncertainty and result.uncertainty.too_small(result.tensor.diagonal()).any()
    return (
        f"The effective conductivity is {lead(result)}{f' ({coverage(result)})' * bool(coverage(result))}. "
        f"It was computed with kappafold {__version__} from a {len(result.shape)}D image of {voxels(result)}, {how}, "
        f"for {phases if len(shares) <= _MOST_LISTED else f'{len(shares)} phases'}"
        f"{' in their own axes' * ('own_axes' in result.history)}"
        f"{f', with a resistance per area of {resistances}' * bool(resistances)}."
        f"{' The sample is too small to stand for the material.' * bool(too_small)}"
    )


def phase_name(label: int, conductivity: Mapping[int, Any] | None = None) -> str:
    """A legend's entry. A bare 0 or 1 would read as a conductivity."""
    return f"label {label_name(label)}" + (
        f": k = {phase_value(conductivity[label])}" if conductivity else ""
    )


def _resistances(history: Mapping[str, Any]) -> str:
    return ", ".join(
        f"{value:g} "
        + ("at every interface" if name == ALL_INTERFACES else f"between {name.replace(':', ' and ')}")
        for name, value in history.get("interfaces", {}).items()
    )


def _threshold(history: Mapping[str, Any]) -> str:
    if "threshold" not in history:
        return ""
    levels, method = ", ".join(significant(level, 4) for level in history["threshold"]), history.get("method")
    if method != "auto":
        return levels + " (Otsu's)" * (method == "otsu")
    steps = [f"smoothing by {history['denoised_px']:g} pixels"] * bool(history["denoised_px"])
    steps += ["removing shading"] * history["flattened"]
    after = f", after {' and '.join(steps)}" if steps else ""
    joined = "".join(
        f"; the levels {' and '.join(significant(grey, 3) for grey in group)} make up label {label}"
        for label, group in enumerate(history["levels"])
        if len(group) > 1
    )
    return f"{levels} (auto{after}{joined})"
