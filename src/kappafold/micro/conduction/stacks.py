"""Solving a stack of like samples: each region of a masked one, and the variants of a segmented one."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kappafold._core.memory import require_memory
from kappafold._core.progress import Progress, silent
from kappafold.micro.conduction.cells import Cells, stack_cells
from kappafold.micro.conduction.dissipation import Dissipation
from kappafold.micro.conduction.fields import FieldRecorder
from kappafold.micro.conduction.homogenize import MEMORY_REMEDY, Homogenization, Settings, scheme_type
from kappafold.micro.conduction.join import join_regions
from kappafold.micro.conduction.material import stack_tensors
from kappafold.micro.conduction.medium import Medium, phase_medium
from kappafold.micro.conduction.result import Result
from kappafold.micro.conduction.summary import fraction_bounds, summarize, with_error
from kappafold.micro.sample import Sample
from kappafold.micro.solver.backends import device_memory
from kappafold.micro.stack import Stack
from kappafold.micro.uncertainty.variants import segmentation_error

_VARIANT_TOL = 1e-2
_REMEDY = f"{MEMORY_REMEDY} Or solve it tile by tile, with --tile 128 in micro solve (tile=)."


def solve_stack(
    settings: Settings, stack: Stack, progress: Progress, uncertainty: bool = False
) -> list[Result]:
    """A result for each sample."""
    if stack.mask is None:
        return solve_prisms(settings, stack, progress, uncertainty)
    regions, stacks = zip(*stack.regions(), strict=True)
    parts = [
        solve_prisms(settings, own, progress, uncertainty, region.axes)[0]
        for region, own in zip(regions, stacks, strict=True)
    ]
    return [with_fractions(join_regions(parts, regions, stack.shape), stack)]


def with_fractions(result: Result, stack: Stack) -> Result:
    """`result` with the phases of a stack of one, of which it may have been solved on a part."""
    bounds = fraction_bounds(stack_tensors(stack), stack.fractions)
    return replace(
        result,
        fractions=dict(zip(stack.labels, stack.fractions[0].tolist(), strict=True)),
        hashin_shtrikman=None if bounds is None or "interfaces" in result.history else bounds[0],
        conductivity=stack.own_values,
        sensitivity=result.sensitivity
        and dict.fromkeys(stack.labels, 0 * result.tensor) | result.sensitivity,
    )


def solve_prisms(
    settings: Settings, stack: Stack, progress: Progress, uncertainty: bool = False, axes: Sequence[int] = ()
) -> list[Result]:
    """Samples that are solved as they are: boxes, or one with a section as its mask. Only `axes` count, if given."""
    count, cells, refine = len(stack.samples), stack_cells(stack), settings.refine
    medium = _medium(cells)
    if count > 1 and (medium.needs_multigrid or settings.interfaces):  # a cycle suits one image
        return [
            solve_prisms(settings, stack.part([at]), progress, uncertainty, axes)[0] for at in range(count)
        ]
    shape = [size * refine for size in stack.shape]
    purpose = f"Solving {' x '.join(map(str, shape))} pixels"
    with device_memory(settings.device, count * bytes_needed(settings, stack, medium), purpose, _REMEDY):
        require_memory(3 * math.prod(shape), purpose, _REMEDY)
        medium = replace(medium, codes=cells.codes(refine))
        if settings.interfaces:
            medium = settings.interfaces.added_to(medium, stack, refine)
        problems = Homogenization(medium, stack.periodic, settings, progress, axes)
        schemes = {name: scheme_type(name, medium, settings) for name in settings.schemes}
        fields = FieldRecorder(medium, problems.dtype) if settings.fields else None
        dissipation = Dissipation(medium, schemes[settings.schemes[-1]]) if uncertainty else None
        problems.solve(schemes, fields, *filter(None, [dissipation]))
        results = summarize(problems, cells, fields, dissipation)
    for item, sample in enumerate(stack.samples):
        if uncertainty and sample.segmentation:
            progress("Varying the thresholds", 1.0)
            results[item] = _with_segmentation(results[item], settings, stack.part([item]), axes)
    return results


def bytes_needed(settings: Settings, stack: Stack, medium: Medium | None = None) -> float:
    """The peak memory of solving one sample."""
    medium, shape = (
        medium or _medium(stack_cells(stack)),
        tuple(size * settings.refine for size in stack.shape),
    )
    return medium.bytes_needed(
        shape, stack.periodic, medium.precision(settings.tol), settings.fields, bool(settings.interfaces)
    )


def _medium(cells: Cells) -> Medium:
    """The stack's medium, as yet without its images, so that it can be sized before they are allocated."""
    return phase_medium(np.empty(len(cells.fractions)), cells.tensors, cells.fractions, cells.stack.spacing)


def _with_segmentation(result: Result, settings: Settings, stack: Stack, axes: Sequence[int]) -> Result:
    """Variants are solved by one scheme, and compared with that end of the bracket."""
    rough = Settings(
        settings.schemes[-1],
        max(settings.tol, _VARIANT_TOL),
        device=settings.device,
        interfaces=settings.interfaces,
    )

    def quantities(found: Result) -> np.ndarray:
        """The conductivity, and the inverse of the tortuosity."""
        k, mean = (
            (found.lower if found.scheme == "bracket" else found.tensor).diagonal(),
            found.wiener[1].diagonal(),
        )
        return np.array([k, k / np.where(mean > 0, mean, 1)])

    def evaluate(variant: Sample) -> np.ndarray:
        return quantities(solve_prisms(rough, stack.of(variant), silent, axes=axes)[0])

    [sample], strengths = stack.samples, {label: np.max(value) for label, value in stack.values.items()}
    base = quantities(result) if settings.refine == 1 else evaluate(sample)
    errors = segmentation_error(sample, strengths, evaluate, base)
    found = with_error(result, "segmentation", *(errors / np.where(base > 0, base, np.inf)))
    if result.blocked and found.uncertainty:  # another threshold may open a path
        opened = np.where(base[0] > 0, found.uncertainty.segmentation, errors[0])
        found = replace(found, uncertainty=replace(found.uncertainty, segmentation=opened))
    return found
