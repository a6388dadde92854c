"""From the schemes' tensors to results in the user's units, with all that follows from them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from kappafold.micro.brackets import WIDE_GAP, Bracketed, geometric_mean, relative_gaps
from kappafold.micro.conduction import bounds
from kappafold.micro.conduction.cells import Cells
from kappafold.micro.conduction.dissipation import Dissipation
from kappafold.micro.conduction.errors import sampling_errors, sensitivities
from kappafold.micro.conduction.fields import FieldRecorder
from kappafold.micro.conduction.homogenize import Homogenization
from kappafold.micro.conduction.result import Result
from kappafold.micro.principal import principal
from kappafold.micro.sample import axis_names
from kappafold.micro.uncertainty.total import Uncertainty, pixel_error
from kappafold.micro.uncertainty.wording import FLAT_NOTE, TOO_SMALL_NOTE

PLATES_NOTE = (
    "Plates define no off-diagonal terms and no principal axes. --boundary periodic (boundary=) gives them, "
    "but it joins opposite sides, and so cuts paths in an image that is not periodic."
)
INTERFACES_NOTE = (
    "The bracket bounds the voxels with each face's resistance scaled to the smooth interface's area. "
    "That scaling is an estimate."
)
TILES_NOTE = (
    "It was solved in tiles, so its bracket is widened by their estimated error, and is no longer proven."
)


def summarize(
    solved: Homogenization, cells: Cells, fields: FieldRecorder | None, dissipation: Dissipation | None
) -> list[Result]:
    """A result for each sample of the cells' stack."""
    settings, stack, (phases, fractions) = solved.settings, cells.stack, cells.inside()
    d, interfaces = len(stack.shape), settings.interfaces
    wiener = bounds.wiener(phases, fractions, stack.periodic)
    if interfaces:  # they may take the result below any bound from the fractions
        wiener[:, 0] = 0
    steps = {"interfaces": interfaces.by_name()} if interfaces else {}
    if cells.oriented:
        steps["own_axes"] = True
    projector = solved.projector
    lost = np.rint(d - projector.trace(axis1=1, axis2=2))
    if stack.mask is None:
        ends = _estimate_and_bracket(solved, wiener)
    else:
        ends = _estimate_and_bracket(solved, wiener * np.reshape([0, stack.share], (2, 1, 1))) / stack.share
    values, axes = principal(ends[0], lost)
    if not stack.periodic:
        ends[:, :, ~np.eye(d, dtype=bool)] = values[:] = axes[:] = np.nan
    diagonals = ends.diagonal(axis1=2, axis2=3)
    with np.errstate(divide="ignore", invalid="ignore"):
        errors = [
            (s.energy_error + s.round_off) / s.tensor.diagonal(axis1=1, axis2=2)
            for s in solved.schemes.values()
        ]
    error = np.fmax.reduce(errors, axis=(0, 2), initial=0.0)
    hashin_shtrikman = None if interfaces else fraction_bounds(phases, fractions)
    sampling = np.zeros((2, len(stack.samples), d))
    if dissipation:
        sensitivity = sensitivities(dissipation, ends[0], cells, interfaces)
        if not stack.periodic:
            sampling = sampling_errors(dissipation, stack.fine_mask(settings.refine))
    quantities = by_axis(diagonals, phases, fractions, sampling if dissipation else None)
    gaps, results = relative_gaps(diagonals).tolist(), []
    for item, (sample, shares) in enumerate(zip(stack.samples, stack.fractions, strict=True)):
        blocked = tuple(np.flatnonzero(projector[item].diagonal() == 0).tolist())
        own = {
            "tensor": ends[0, item],
            "gap": gaps[item],
            "boundary": "periodic" if stack.periodic else "plates",
            "scheme": settings.scheme,
            "shape": sample.shape,
            "blocked": blocked,
            "principal_values": values[item],
            "history": {**sample.history, **steps},
            **quantities[item],
        }
        results.append(
            Result(
                **own,
                lower=ends[1, item],
                upper=ends[2, item],
                spacing=sample.spacing,
                unit=sample.unit,
                error=float(error[item]),
                steps=int(sum(scheme.steps[item].sum() for scheme in solved.schemes.values())),
                fractions=dict(zip(stack.labels, shares.tolist(), strict=True)),
                conductivity=stack.own_values,
                principal_axes=axes[item],
                wiener=wiener[item],
                hashin_shtrikman=None if hashin_shtrikman is None else hashin_shtrikman[item],
                notes=_notes(**own),
                sensitivity=sensitivity[item] if dissipation else None,
                fields=fields.in_units(item, stack.spacing / settings.refine) if fields else None,
            )
        )
    return results


def completed(result: Result) -> Result:
    """A result that was put together from others, with the gap and the notes that suit it."""
    ends = np.array([result.tensor, result.lower, result.upper]).diagonal(axis1=1, axis2=2)
    result = replace(result, gap=float(relative_gaps(ends)))
    return replace(result, notes=_notes(**vars(result)))


def with_error(result: Result, part: str, of_conductivity: np.ndarray, of_tortuosity: np.ndarray) -> Result:
    """`result` with one part of its uncertainties set, from relative errors (d,)."""

    def including(own: Any, values: np.ndarray, shares: np.ndarray) -> Any:
        with np.errstate(invalid="ignore"):
            errors = np.where(result.tensor.diagonal() > 0, values * shares, 0)
        return replace(own, uncertainty=replace(own.uncertainty, **{part: errors}))

    tortuosity, factor = result.tortuosity, result.formation_factor
    return replace(
        including(result, result.tensor.diagonal(), of_conductivity),
        tortuosity=tortuosity and including(tortuosity, tortuosity.value, of_tortuosity),
        formation_factor=factor and including(factor, factor.value, of_conductivity),
    )


def fraction_bounds(phases: np.ndarray, fractions: np.ndarray) -> np.ndarray | None:
    """(batch, 2): Hashin and Shtrikman's bounds, or None unless every phase is isotropic."""
    return (
        bounds.hashin_shtrikman(phases[:, 0, 0], fractions, phases.shape[1]) if _isotropic(phases) else None
    )


def by_axis(
    diagonals: np.ndarray, phases: np.ndarray, fractions: np.ndarray, sampling: np.ndarray | None
) -> list[dict[str, Any]]:
    """Each sample's `uncertainty`, `tortuosity` and `formation_factor`, as yet without an error from segmentation.

    Args:
        diagonals: (3, batch, d), the estimate, lower and upper.
        sampling: (2, batch, d), the relative errors of the conductivity and the tortuosity, or None for no errors.
    """
    levels = phases[:, 0, 0]
    conducting = set(levels[levels > 0].tolist()) if _isotropic(phases) else set()
    found: list[dict[str, Any]] = [{"tortuosity": None, "formation_factor": None} for _ in fractions]
    with np.errstate(divide="ignore", invalid="ignore"):
        inverse, quantities = 1 / diagonals[[0, 2, 1]], {"uncertainty": (diagonals, 0)}
        if conducting:
            quantities["tortuosity"] = (inverse * (fractions @ levels)[:, None], 1)
        if len(conducting) == 1 and not levels.all():
            quantities["formation_factor"] = (inverse * levels.max(), 0)
        for name, (ends, kind) in quantities.items():
            if sampling is not None:
                pixels, spread = pixel_error(*ends), np.where(diagonals[0] > 0, sampling[kind] * ends[0], 0)
            for item, own in enumerate(found):
                error = None if sampling is None else Uncertainty(pixels[item], spread[item])
                own[name] = error if name == "uncertainty" else Bracketed(*ends[:, item], error)  # type: ignore[call-arg]
    return found


def _isotropic(phases: np.ndarray) -> bool:
    return bool((phases == phases[:, :1, :1] * np.eye(phases.shape[1])).all())


def _estimate_and_bracket(solved: Homogenization, wiener: np.ndarray) -> np.ndarray:
    """(3, batch, d, d): the estimate, lower and upper in the user's units. One scheme alone has NaN for the bounds."""
    medium, periodic = solved.medium, solved.periodic
    *element, last = solved.schemes.values()
    if element:
        lower, upper = bounds.bracket(last, element[0], solved.projector, wiener / medium.unit, periodic)
        poor, good = medium.widest_step if medium.needs_multigrid else (1, 1)
        if not medium.faces and bounds.contacts_may_matter(good / poor, lower[0], upper[0]):
            from kappafold.micro.conduction.contacts import estimate_with_contacts

            tensor = estimate_with_contacts(solved, lower, upper)
        else:
            tensor = geometric_mean(lower, upper)
        tensor = solved.projector @ tensor @ solved.projector
    else:
        tensor, lower, upper = last.tensor, *np.full((2, *last.tensor.shape), np.nan)
    ends = np.array([tensor, lower, upper]) * medium.unit
    if len(medium.phases) == 1 and not medium.faces and (periodic or not medium.has_off_diagonal):
        return np.where(
            np.isnan(ends), np.nan, medium.phases[0]
        )  # spare it the rounding of the change of units
    return (ends + ends.swapaxes(2, 3)) / 2 + 0.0  # adding 0 turns -0 into 0


def _notes(
    tensor: np.ndarray,
    gap: float,
    boundary: str,
    scheme: str,
    shape: tuple[int, ...],
    blocked: tuple[int, ...],
    principal_values: np.ndarray,
    uncertainty: Uncertainty | None,
    history: Mapping[str, Any],
    **_: Any,
) -> tuple[str, ...]:
    """From the fields of a `Result`."""
    notes = []
    path = "conducting path" if scheme == "element" else "face-connected conducting path"
    if blocked:
        names = " or ".join(axis_names(len(shape))[axis] for axis in blocked)
        notes.append(f"No {path} crosses the sample along {names}, so the conductivity there is exactly 0.")
    if principal_values.tolist().count(0) > len(blocked):
        notes.append(f"Every {path} runs obliquely, so the conductivity across them is exactly 0.")
    if gap > WIDE_GAP:
        notes.append(
            f"The bracket is {gap:.0%} wide, as the pixels are coarse for these features. "
            "--refine 2 (refine=2) narrows it."
        )
    if boundary == "plates" and uncertainty and uncertainty.too_small(tensor.diagonal()).any():
        notes.append(TOO_SMALL_NOTE)
    if len(shape) == 2 or 1 in shape:
        notes.append(FLAT_NOTE)
    if "interfaces" in history and scheme == "bracket":
        notes.append(INTERFACES_NOTE)
    if uncertainty and uncertainty.tiles.any():
        notes.append(TILES_NOTE)
    if boundary == "plates":
        notes.append(PLATES_NOTE)
    return tuple(notes)
