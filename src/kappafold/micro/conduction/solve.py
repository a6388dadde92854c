"""The effective conductivity of images."""

import math
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from kappafold._core.jobs import Scheduler
from kappafold._core.memory import require_memory
from kappafold._core.progress import Progress, silent
from kappafold.micro.batch import Batch, Image, Stack, Task
from kappafold.micro.conduction.fields import FieldRecorder
from kappafold.micro.conduction.homogenize import MEMORY_REMEDY, Homogenization, Settings, scheme_type
from kappafold.micro.conduction.material import Conductivities, stack_tensors
from kappafold.micro.conduction.medium import Medium, phase_medium
from kappafold.micro.conduction.result import Result
from kappafold.micro.conduction.summary import summarize
from kappafold.micro.solver.backends import device_memory


def solve(
    image: Image,
    conductivity: Conductivities,
    *,
    boundary: str = "auto",
    scheme: str = "bracket",
    tol: float = 1e-4,
    refine: int = 1,
    spacing: Any = None,
    fields: bool = False,
    device: str = "cpu",
    progress: Progress = silent,
) -> Result:
    """The effective conductivity tensor of an image, with a bracket round its true value.

    Args:
        image: a 2D or 3D array of phase labels, a `Sample`, or a file to read as one.
        conductivity: a dict by label or colour, or a list with the darkest phase first. Each value is a number,
            0 included, or d diagonal terms, or a (d, d) tensor, in any unit.
        boundary: "periodic" gives the full tensor and suits generated cells. "plates" puts the sample between
            two isothermal faces, gives the diagonal, and suits scans. "auto" looks at the image's seams.
        scheme: "bracket" runs finite elements, an upper bound, and finite volumes, a lower bound, and returns
            their geometric mean. "element" or "volume" runs one alone.
        tol: the relative distance from its converged value at which each scheme stops.
        refine: split each pixel this many times along each axis, which narrows the bracket.
        spacing: a pixel's size along each array axis. It replaces a sample's own.
        fields: also return the temperature and flux in each pixel.
        device: "cpu", "cuda" or "cuda:N".
        progress: called with a stage's name and the share of the solve that is done.

    Raises:
        InputError: for input that cannot be solved, or would not fit in memory.
        ComputationError: if `tol` cannot be reached.
    """
    task = solve_task(Settings(scheme, tol, refine, fields, device))
    return next(Batch([image], conductivity, boundary=boundary, spacing=spacing).run(task, progress=progress))


def solve_many(
    images: Iterable[Image],
    conductivity: Conductivities,
    *,
    boundary: str = "auto",
    spacing: Any = None,
    progress: Progress = silent,
    workers: int | None = None,
    scheduler: Scheduler = None,
    **options: Any,
) -> list[Result]:
    """`solve` with its `options` for each image: on all cores, in batches on a GPU, or on the cluster at `scheduler`.

    A list of conductivities is matched to the labels of the whole batch. All else is as if each were solved alone.
    """
    task = solve_task(Settings(**options))
    batch = Batch(images, conductivity, boundary=boundary, spacing=spacing)
    return list(batch.run(task, progress=progress, workers=workers, scheduler=scheduler))


def solve_task(settings: Settings) -> Task:
    return Task("Solving", partial(solve_stack, settings), partial(_bytes_needed, settings), settings.device)


def solve_stack(settings: Settings, stack: Stack, progress: Progress) -> list[Result]:
    count, medium, refine = len(stack.samples), _medium(stack), settings.refine
    if count > 1 and medium.needs_multigrid:  # a cycle suits one image
        return [solve_stack(settings, stack.part([at]), progress)[0] for at in range(count)]
    shape = [size * refine for size in stack.shape]
    purpose = f"Solving {' x '.join(map(str, shape))} pixels"
    with device_memory(
        settings.device, count * _bytes_needed(settings, stack, medium), purpose, MEMORY_REMEDY
    ):
        require_memory(3 * math.prod(shape), purpose, MEMORY_REMEDY)
        problems = Homogenization(
            replace(medium, codes=stack.codes(refine)), stack.periodic, settings, progress
        )
        fields = FieldRecorder(problems.medium, problems.dtype) if settings.fields else None
        problems.solve({name: scheme_type(name, medium, settings) for name in settings.schemes}, fields)
        return summarize(problems, stack, fields)


def _medium(stack: Stack) -> Medium:
    """The stack's medium, as yet without its images, so that it can be sized before they are allocated."""
    return phase_medium(np.empty(len(stack.samples)), stack_tensors(stack), stack.fractions, stack.spacing)


def _bytes_needed(settings: Settings, stack: Stack, medium: Medium | None = None) -> float:
    medium, shape = medium or _medium(stack), tuple(size * settings.refine for size in stack.shape)
    return medium.bytes_needed(shape, stack.periodic, medium.precision(settings.tol), settings.fields)
