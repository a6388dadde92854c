"""Samples that are solved as they are, and the variants of a segmented one."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from kappafold._core.memory import require_memory
from kappafold._core.progress import Progress, silent
from kappafold.micro.elasticity.cells import Cells, stack_cells
from kappafold.micro.elasticity.homogenize import homogenize
from kappafold.micro.elasticity.medium import Kinds, Medium
from kappafold.micro.elasticity.result import Stiffness
from kappafold.micro.elasticity.settings import MEMORY_REMEDY, Settings
from kappafold.micro.elasticity.summary import summarize
from kappafold.micro.sample import Sample
from kappafold.micro.solver.backends import device_memory
from kappafold.micro.stack import Stack
from kappafold.micro.uncertainty.variants import segmentation_error

_VARIANT_TOL = 4e-3


def bytes_needed(settings: Settings, stack: Stack) -> float:
    """The peak memory of solving one sample."""
    cells, shape = stack_cells(stack, settings.plane), [size * settings.refine for size in stack.shape]
    kinds = Kinds(cells.tensors, cells.expansions, stack.spacing)
    return kinds.bytes_needed(shape, True, settings.tol, settings.fields)


def solve_prisms(settings: Settings, cells: Cells, periodic: bool, progress: Progress) -> list[Stiffness]:
    """Boxes, or one sample with a section as its mask, outside which lies a void."""
    stack = cells.stack
    kinds, shape = (
        Kinds(cells.tensors, cells.expansions, stack.spacing),
        [size * settings.refine for size in stack.shape],
    )
    needed = len(stack.samples) * kinds.bytes_needed(shape, periodic, settings.tol, settings.fields)
    purpose = f"Solving {' x '.join(map(str, shape))} pixels"
    with device_memory(settings.device, needed, purpose, MEMORY_REMEDY):
        require_memory(8 * math.prod(shape), purpose, MEMORY_REMEDY)
        medium = Medium(cells.codes(settings.refine), kinds, cells.fractions)
        mask = stack.fine_mask(settings.refine)
        found = homogenize(medium, periodic, settings, progress, scan=not stack.periodic, mask=mask)
    results = summarize(found, cells, periodic, settings)
    for item, sample in enumerate(stack.samples):
        if settings.uncertainty and sample.segmentation:
            progress("Varying the thresholds", 1.0)
            results[item] = _with_segmentation(results[item], settings, stack.part([item]), kinds)
    return results


def _with_segmentation(result: Stiffness, settings: Settings, stack: Stack, kinds: Kinds) -> Stiffness:
    """Variants are solved by the elements alone, and compared with the upper bound where that is the same scheme."""
    tol, [sample] = max(settings.tol, _VARIANT_TOL), stack.samples
    rough = Settings(settings.plane, "element", tol, uncertainty=False, device=settings.device)

    def estimates(found: Stiffness) -> np.ndarray:
        return np.r_[found.tensor.diagonal(), found.moduli.value, found.expansion.diagonal()]

    def evaluate(variant: Sample) -> np.ndarray:
        cells = stack_cells(stack.of(variant), settings.plane)
        return estimates(solve_prisms(rough, cells, result.boundary == "periodic", silent)[0])

    def including(error: Any, part: np.ndarray) -> Any:
        return replace(error, segmentation=part)

    base, n = estimates(result), len(result.tensor)
    if settings.refine > 1 or (settings.bracket and (kinds.has_voids or kinds.misfit_unit)):
        base = evaluate(sample)
    elif settings.bracket:
        base[: 2 * n] = np.r_[result.upper.diagonal(), result.moduli.upper]
    strengths = {label: phase.tensor.trace() for label, phase in stack.values.items()}
    errors = segmentation_error(sample, strengths, evaluate, base)
    errors[: 2 * n] *= np.divide(estimates(result), base, out=np.ones(base.shape), where=base > 0)[: 2 * n]
    diagonal, moduli, expansion = np.split(errors, [n, 2 * n])
    return replace(
        result,
        uncertainty=including(result.uncertainty, diagonal),
        moduli=replace(result.moduli, uncertainty=including(result.moduli.uncertainty, moduli)),
        expansion_uncertainty=including(result.expansion_uncertainty, expansion),
    )
