"""From the schemes' tensors to results in the user's units, with all that follows from them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kappafold.micro.conduction.result import Bracketed, Fields, Result, axis_names
from kappafold.micro.solver import bounds
from kappafold.micro.solver.homogenize import Homogenized, Settings
from kappafold.micro.solver.medium import Medium

WIDE_GAP = 0.05

PLATES_NOTE = (
    "Plates define no off-diagonal terms and no principal axes. To get them, use boundary periodic, "
    "which joins opposite sides and so cuts paths in an image that is not periodic."
)


def summarize(
    solved: Homogenized,
    medium: Medium,
    settings: Settings,
    phases: dict[Any, np.ndarray],
    fractions: np.ndarray,
    shape: tuple[int, ...],
    cell_size: np.ndarray,
) -> list[Result]:
    """A result for each picture of the batch. `fractions` is (batch, phases)."""
    estimates, dimensions = solved.estimates, len(shape)
    tensors = np.array(list(phases.values()))
    means = bounds.wiener(tensors, fractions, settings.periodic)
    strictest = estimates[settings.schemes[-1]]
    if settings.scheme == "bracket":
        lower, upper = bounds.bracket(strictest, estimates["element"], means / medium.unit, settings.periodic)
        tensor = strictest.span @ bounds.geometric_mean(lower, upper) @ strictest.span
    else:
        tensor, lower, upper = strictest.tensor, *np.full((2, *strictest.tensor.shape), np.nan)
    ends = np.array([tensor, lower, upper]) * medium.unit
    ends = (ends + ends.swapaxes(2, 3)) / 2 + 0.0  # adding 0 turns -0 into 0
    if len(tensors) == 1 and (settings.periodic or not medium.tilted):
        ends = np.where(np.isnan(ends), np.nan, tensors[0])  # spare it the rounding of the change of units
    middle, low, high = diagonals = ends.diagonal(axis1=2, axis2=3).copy()
    values, axes = np.linalg.eigh(ends[0])
    axes *= np.sign(np.take_along_axis(axes, np.abs(axes).argmax(axis=1)[:, None], axis=1))
    lost = np.rint(dimensions - strictest.span.trace(axis1=1, axis2=2))
    values[np.arange(dimensions) < lost[:, None]] = 0
    if not settings.periodic:
        ends[:, :, ~np.eye(dimensions, dtype=bool)] = values[:] = axes[:] = np.nan
    with np.errstate(divide="ignore", invalid="ignore"):
        gaps = np.where(high == low, 0.0, (high - low) / middle).max(axis=1)
        errors = [(e.excess + e.round_off) / e.tensor.diagonal(axis1=1, axis2=2) for e in estimates.values()]
        formation = tensors[:, 0, 0].max() / diagonals[[0, 2, 1]]
    error = np.fmax.reduce(errors, axis=(0, 2), initial=0.0)
    isotropic = (tensors == tensors[:, :1, :1] * np.eye(dimensions)).all()
    hashin_shtrikman = bounds.hashin_shtrikman(tensors[:, 0, 0], fractions, dimensions) if isotropic else None
    conducts = tensors[:, 0, 0] > 0
    porous = isotropic and not conducts.all() and len(set(tensors[conducts, 0, 0].tolist())) == 1
    results = []
    for item, shares in enumerate(fractions):
        blocked = tuple(np.flatnonzero(strictest.span[item].diagonal() == 0).tolist())
        gap = float(gaps[item])
        results.append(
            Result(
                tensor=ends[0, item],
                lower=ends[1, item],
                upper=ends[2, item],
                gap=gap,
                boundary="periodic" if settings.periodic else "plates",
                scheme=settings.scheme,
                shape=shape,
                error=float(error[item]),
                steps=int(sum(estimate.steps[item] for estimate in estimates.values())),
                fractions=dict(zip(phases, shares.tolist(), strict=True)),
                principal_values=values[item],
                principal_axes=axes[item],
                wiener=means[item],
                hashin_shtrikman=None if hashin_shtrikman is None else hashin_shtrikman[item],
                blocked=blocked,
                tortuosity=Bracketed(*formation[:, item] * shares[conducts].sum()) if porous else None,
                formation_factor=Bracketed(*formation[:, item]) if porous else None,
                notes=_notes(settings, blocked, int(lost[item]), high[item], gap),
                fields=_fields(solved, item, medium.unit, cell_size),
            )
        )
    return results


def _notes(
    settings: Settings, blocked: Sequence[int], lost: int, upper: np.ndarray, gap: float
) -> tuple[str, ...]:
    notes = []
    path = "conducting path" if settings.scheme == "element" else "face-connected conducting path"
    if blocked:
        names = " or ".join(axis_names(len(upper))[axis] for axis in blocked)
        notes.append(f"No {path} crosses the sample along {names}, so the conductivity there is exactly 0.")
        if (upper[list(blocked)] > 0).any():
            notes.append("The upper end is not 0 there, because elements conduct through corners that touch.")
    if lost > len(blocked):
        notes.append(f"Every {path} runs obliquely, so the conductivity across them is exactly 0.")
    if WIDE_GAP < gap < np.inf:
        notes.append(
            f"The bracket is {gap:.0%} wide, as the pixels are coarse for these features. refine narrows it."
        )
    if not settings.periodic:
        notes.append(PLATES_NOTE)
    return tuple(notes)


def _fields(solved: Homogenized, item: int, unit: np.ndarray, cell_size: np.ndarray) -> Fields | None:
    if solved.temperature is None or solved.flows is None:
        return None
    temperature, flux, cells = solved.temperature[item], solved.flows[item], (1,) * len(unit)
    temperature *= cell_size.reshape(-1, *cells)
    flux *= -unit.reshape(*unit.shape, *cells)
    return Fields(temperature, flux, tuple(cell_size.tolist()))
