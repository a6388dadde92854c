"""From the schemes' tensors to results in the user's units, with all that follows from them."""

import numpy as np

from kappafold.micro.batch import Stack
from kappafold.micro.conduction import bounds
from kappafold.micro.conduction.fields import FieldRecorder
from kappafold.micro.conduction.homogenize import Homogenization
from kappafold.micro.conduction.result import Bracketed, Result, axis_names

WIDE_GAP = 0.05

PLATES_NOTE = (
    "Plates define no off-diagonal terms and no principal axes. To get them, use boundary periodic, "
    "which joins opposite sides and so cuts paths in an image that is not periodic."
)


def summarize(solved: Homogenization, stack: Stack, fields: FieldRecorder | None) -> list[Result]:
    """A result for each sample of the stack."""
    settings, phases, d = solved.settings, solved.medium.phases, len(stack.shape)
    wiener = bounds.wiener(phases, stack.fractions, stack.periodic)
    projector = solved.projector
    lost = np.rint(d - projector.trace(axis1=1, axis2=2))
    ends = _estimate_and_bracket(solved, wiener)
    values, axes = _principal(ends[0], lost)
    if not stack.periodic:
        ends[:, :, ~np.eye(d, dtype=bool)] = values[:] = axes[:] = np.nan
    estimate, lower, upper = ends.diagonal(axis1=2, axis2=3)
    with np.errstate(divide="ignore", invalid="ignore"):
        gaps = np.where(upper == lower, 0.0, (upper - lower) / estimate).max(axis=1)
        formation = phases[:, 0, 0].max() / np.array([estimate, upper, lower])
        errors = [
            (s.energy_error + s.round_off) / s.tensor.diagonal(axis1=1, axis2=2)
            for s in solved.schemes.values()
        ]
    error = np.fmax.reduce(errors, axis=(0, 2), initial=0.0)
    isotropic, conducts = (phases == phases[:, :1, :1] * np.eye(d)).all(), phases[:, 0, 0] > 0
    hashin_shtrikman = bounds.hashin_shtrikman(phases[:, 0, 0], stack.fractions, d) if isotropic else None
    porous = isotropic and not conducts.all() and len(set(phases[conducts, 0, 0].tolist())) == 1
    results = []
    for item, (sample, shares) in enumerate(zip(stack.samples, stack.fractions, strict=True)):
        blocked = tuple(np.flatnonzero(projector[item].diagonal() == 0).tolist())
        results.append(
            Result(
                tensor=ends[0, item],
                lower=ends[1, item],
                upper=ends[2, item],
                gap=float(gaps[item]),
                boundary="periodic" if stack.periodic else "plates",
                scheme=settings.scheme,
                shape=sample.shape,
                spacing=sample.spacing,
                unit=sample.unit,
                history=sample.history,
                error=float(error[item]),
                steps=int(sum(scheme.steps[item].sum() for scheme in solved.schemes.values())),
                fractions=dict(zip(stack.labels, shares.tolist(), strict=True)),
                principal_values=values[item],
                principal_axes=axes[item],
                wiener=wiener[item],
                hashin_shtrikman=None if hashin_shtrikman is None else hashin_shtrikman[item],
                blocked=blocked,
                tortuosity=Bracketed(*formation[:, item] * shares[conducts].sum()) if porous else None,
                formation_factor=Bracketed(*formation[:, item]) if porous else None,
                notes=_notes(settings.scheme, stack.periodic, blocked, lost[item], d, gaps[item]),
                fields=fields.in_units(item, stack.spacing / settings.refine) if fields else None,
            )
        )
    return results


def _estimate_and_bracket(solved: Homogenization, wiener: np.ndarray) -> np.ndarray:
    """(3, batch, d, d): the estimate, lower and upper in the user's units. One scheme alone has NaN for the bounds."""
    medium, periodic = solved.medium, solved.periodic
    *element, last = solved.schemes.values()
    if element:
        lower, upper = bounds.bracket(last, element[0], solved.projector, wiener / medium.unit, periodic)
        poor, good = medium.widest_step if medium.needs_multigrid else (1, 1)
        if bounds.contacts_may_matter(good / poor, lower[0], upper[0]):
            from kappafold.micro.conduction.contacts import estimate_with_contacts

            tensor = estimate_with_contacts(solved, lower, upper)
        else:
            tensor = bounds.geometric_mean(lower, upper)
        tensor = solved.projector @ tensor @ solved.projector
    else:
        tensor, lower, upper = last.tensor, *np.full((2, *last.tensor.shape), np.nan)
    ends = np.array([tensor, lower, upper]) * medium.unit
    if len(medium.phases) == 1 and (periodic or not medium.has_off_diagonal):
        return np.where(
            np.isnan(ends), np.nan, medium.phases[0]
        )  # spare it the rounding of the change of units
    return (ends + ends.swapaxes(2, 3)) / 2 + 0.0  # adding 0 turns -0 into 0


def _principal(tensors: np.ndarray, lost: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Principal values, of which the first `lost` are exactly 0, and axes whose largest component is positive."""
    values, axes = np.linalg.eigh(tensors)
    values[np.arange(values.shape[1]) < lost[:, None]] = 0
    return values, axes * np.sign(np.take_along_axis(axes, np.abs(axes).argmax(axis=1)[:, None], axis=1))


def _notes(
    scheme: str, periodic: bool, blocked: tuple[int, ...], lost: int, d: int, gap: float
) -> tuple[str, ...]:
    notes = []
    path = "conducting path" if scheme == "element" else "face-connected conducting path"
    if blocked:
        names = " or ".join(axis_names(d)[axis] for axis in blocked)
        notes.append(f"No {path} crosses the sample along {names}, so the conductivity there is exactly 0.")
    if lost > len(blocked):
        notes.append(f"Every {path} runs obliquely, so the conductivity across them is exactly 0.")
    if gap > WIDE_GAP:
        notes.append(
            f"The bracket is {gap:.0%} wide, as the pixels are coarse for these features. refine narrows it."
        )
    if not periodic:
        notes.append(PLATES_NOTE)
    return tuple(notes)
