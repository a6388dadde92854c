"""One sample's permeability: each of its regions, the variants of its thresholds, and the result in its units."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import ndimage

from kappafold._core.errors import InputError
from kappafold._core.memory import require_memory
from kappafold._core.progress import Progress, silent
from kappafold.micro.colours import label_name
from kappafold.micro.flow.prism import Flows, Prism, Report
from kappafold.micro.flow.result import FlowFields, Permeability
from kappafold.micro.flow.settings import MEMORY_REMEDY, FlowSettings, peak_bytes, precision
from kappafold.micro.flow.walls import FLUID, OUTSIDE, SOLID
from kappafold.micro.principal import principal
from kappafold.micro.sample import Sample, axis_names
from kappafold.micro.stack import Stack
from kappafold.micro.uncertainty.total import Uncertainty
from kappafold.micro.uncertainty.variants import segmentation_error
from kappafold.micro.uncertainty.wording import FLAT_NOTE, TOO_SMALL_NOTE

_VARIANT_TOL = 2e-2
"""The iteration's true error is a tenth of this or less."""


def flow_stack(settings: FlowSettings, stack: Stack, progress: Progress) -> list[Permeability]:
    """A result for each sample."""
    return [_permeability(settings, stack.part([at]), progress) for at in range(len(stack.samples))]


def bytes_needed(settings: FlowSettings, stack: Stack) -> float:
    """The peak memory of solving one sample."""
    shape, dtype = [size * settings.refine for size in stack.shape], precision(stack.spacing, settings.tol)
    return peak_bytes(shape, stack.spacing, stack.periodic, dtype, settings.fields)


def _permeability(settings: FlowSettings, stack: Stack, progress: Progress) -> Permeability:
    d, refine, regions = len(stack.shape), settings.refine, stack.regions()
    shape, cell = [size * refine for size in stack.shape], stack.spacing / refine
    for region, part in regions:
        if _lacks_solid(settings, part):
            where = f" in {'a piece of ' * (part.mask is not None)}{region.text}" * (part is not stack)
            raise InputError(
                f"There is no solid{where}, so nothing resists the flow. The fluid is label "
                f"{', '.join(map(label_name, settings.fluid))}: check --fluid (fluid=), the threshold and the mask."
            )
    require_memory(
        bytes_needed(settings, stack), f"Solving {' x '.join(map(str, shape))} pixels", MEMORY_REMEDY
    )
    flows, segmentation, done, fields = Flows.blocked(d), np.zeros(d), [0.0] * d, None
    if settings.fields:
        dtype = precision(cell, settings.tol)
        fields = FlowFields(
            np.zeros((d, d, *shape), dtype), np.full((d, *shape), np.nan, dtype), tuple(cell.tolist())
        )

    def report(axis: int, share: float) -> None:
        done[axis] = share
        progress(f"Solving the flow along {axis_names(d)[axis]}", sum(done) / d)

    for region, part in regions:
        box: Any = (..., *(slice(side.start * refine, side.stop * refine) for side in region.box))
        own = (fields.velocity[box], fields.pressure[box]) if fields else None
        _solve(settings, part, region.axes, flows, None if progress is silent else report, own)
    flows.tensor *= cell.min() ** 2
    if fields:
        fields.velocity[...] *= cell.min() ** 2
        fields.pressure[...] *= cell.min()
    if settings.uncertainty and stack.samples[0].segmentation:
        progress("Varying the thresholds", 1.0)
        for region, part in regions:
            segmentation += _segmentation_error(settings, part, region.axes, flows.tensor.diagonal())
    return _result(settings, stack, flows, segmentation, fields)


def _lacks_solid(settings: FlowSettings, stack: Stack) -> bool:
    """Whether a box, or any separate piece of a core's section, is all fluid."""
    if stack.mask is None:
        return set(stack.labels) <= set(settings.fluid)
    pieces, count = ndimage.label(stack.mask)
    solid = pieces[~np.isin(stack.samples[0].labels, settings.fluid)]
    return not np.bincount(solid, minlength=count + 1)[1:].all()


def _solve(
    settings: FlowSettings,
    stack: Stack,
    axes: Sequence[int],
    flows: Flows,
    report: Report | None = None,
    fields: tuple[np.ndarray, np.ndarray] | None = None,
) -> None:
    table = np.array(
        [*(FLUID if label in settings.fluid else SOLID for label in stack.labels), OUTSIDE], np.uint8
    )
    states, sides = table[stack.codes(settings.refine)[0]], stack.spacing / stack.spacing.min()
    Prism(states, stack.share, sides, stack.periodic, settings.tol, flows, report, fields).solve(axes)


def _segmentation_error(
    settings: FlowSettings, stack: Stack, axes: Sequence[int], diagonal: np.ndarray
) -> np.ndarray:
    """(d,), along `axes` only. Variants are not refined, and so are compared with the sample unrefined."""
    rough, d = FlowSettings(settings.fluid, max(settings.tol, _VARIANT_TOL)), len(diagonal)
    [sample], own = stack.samples, np.isin(range(d), axes)

    def evaluate(variant: Sample) -> np.ndarray:
        flows, part = Flows.blocked(d), stack.of(variant)
        if _lacks_solid(settings, part):
            return np.where(own, math.inf, 0)
        _solve(rough, part, axes, flows)
        return flows.tensor.diagonal() * stack.spacing.min() ** 2

    strengths = {label: float(label in settings.fluid) for label in stack.labels}
    return segmentation_error(
        sample, strengths, evaluate, diagonal * own if settings.refine == 1 else evaluate(sample)
    )


def _result(
    settings: FlowSettings, stack: Stack, flows: Flows, segmentation: np.ndarray, fields: FlowFields | None
) -> Permeability:
    [sample], tensor = stack.samples, flows.tensor
    [values], [axes] = principal(tensor[None], np.array([flows.lost]))
    if not stack.periodic:
        tensor[~np.eye(len(tensor), dtype=bool)] = values[:] = axes[:] = np.nan
    pixels, sampling = np.array([flows.pixels, flows.sampling]) * tensor.diagonal()
    texts = {
        axis: region.text for region in stack.own_regions for axis in region.axes if stack.mask is not None
    }
    result = Permeability(
        tensor=tensor,
        uncertainty=Uncertainty(pixels, sampling, segmentation) if settings.uncertainty else None,
        # Split voxels keep the size of the steps, of whose drag each link then sees less.
        smoothed=tensor.diagonal() * (1 + settings.refine * flows.gain),
        boundary="periodic" if stack.periodic else "plates",
        shape=sample.shape,
        spacing=sample.spacing,
        unit=sample.unit,
        history=sample.history,
        regions=tuple(texts[axis] for axis in sorted(texts)),
        fluid=settings.fluid,
        refine=settings.refine,
        porosity=float(stack.fractions[0] @ np.isin(stack.labels, settings.fluid)),
        connected=flows.connected,
        tortuosity=flows.tortuosity,
        principal_values=values,
        principal_axes=axes,
        blocked=tuple(np.flatnonzero(flows.connected == 0).tolist()),
        error=float(flows.error.max()),
        steps=int(flows.steps.sum()),
        notes=(),
        fields=fields,
    )
    return replace(result, notes=_notes(result))


def _notes(result: Permeability) -> tuple[str, ...]:
    notes, plates, errors = [], result.boundary == "plates", result.uncertainty
    values = result.tensor.diagonal()
    if not result.porosity:
        notes.append("No pixel is fluid. Check --fluid (fluid=).")
    if result.blocked:
        names = " or ".join(axis_names(len(result.shape))[axis] for axis in result.blocked)
        notes.append(
            f"No face-connected pore crosses the sample along {names}, so the permeability there is exactly 0."
        )
    if result.principal_values.tolist().count(0) > len(result.blocked):
        notes.append("Every pore that crosses runs obliquely, so the permeability across them is exactly 0.")
    if (result.smoothed > 1.01 * values).any():
        notes.append(
            "This is the permeability of the voxels' stepped shape. If the real walls are smooth it is higher, as "
            "estimated beside it (smoothed). That is not in the error, and only a finer image shrinks it."
        )
    if plates and errors and errors.too_small(values).any():
        notes.append(TOO_SMALL_NOTE)
    if len(result.shape) == 2 or 1 in result.shape:
        notes.append(FLAT_NOTE)
    if result.darcy is None:
        lacking = "The voxels' size is not known" if result.spacing is None else "The spacing has no unit"
        notes.append(
            f"{lacking}, so the permeability is in {result.tensor_unit}. For m² and darcy, state the size with its "
            'unit, such as --spacing 1.3um (spacing="1.3um").'
        )
    return tuple(notes)
