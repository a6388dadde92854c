"""The effective conductivity of images."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from kappafold._core.errors import InputError
from kappafold._core.jobs import Scheduler, run_jobs
from kappafold._core.memory import require_memory
from kappafold._core.progress import Progress, silent
from kappafold.micro.boundary import resolve_boundary
from kappafold.micro.conduction.material import Conductivities
from kappafold.micro.conduction.result import Result
from kappafold.micro.solver import plan
from kappafold.micro.solver.backends import batch_size, device_memory, local_workers
from kappafold.micro.solver.homogenize import Settings, homogenize
from kappafold.micro.solver.medium import Medium, phase_medium
from kappafold.micro.solver.pictures import Stack, checked_images, checked_materials, checked_tol, stacks
from kappafold.micro.solver.summary import summarize


def solve(
    image: np.ndarray,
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
        image: a 2D or 3D array of phase labels.
        conductivity: a dict by label or colour, or a list with the darkest phase first. Each value is a number,
            0 included, or d diagonal terms, or a (d, d) tensor, in any unit.
        boundary: "periodic" gives the full tensor and suits generated cells. "plates" puts the sample between
            two isothermal faces, gives the diagonal, and suits scans. "auto" looks at the image's seams.
        scheme: "bracket" runs finite elements, an upper bound, and finite volumes, a lower bound, and returns
            their geometric mean. "element" or "volume" runs one alone.
        tol: the relative distance from its converged value at which each scheme stops.
        refine: split each pixel this many times along each axis, which narrows the bracket.
        spacing: a pixel's size along each array axis, if they differ.
        fields: also return the temperature and flux in each pixel.
        device: "cpu", "cuda" or "cuda:N".
        progress: called with a stage's name and the share of the solve that is done.

    Raises:
        InputError: for input that cannot be solved, or would not fit in memory.
        ComputationError: if `tol` cannot be reached.
    """
    job, [stack] = _prepare([image], conductivity, boundary, scheme, tol, refine, spacing, fields, device)
    return job.run(stack, progress)[0]


def solve_many(
    images: Iterable[np.ndarray],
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
    workers: int | None = None,
    scheduler: Scheduler = None,
) -> list[Result]:
    """`solve` for each image, on all cores, in batches on a GPU, or on the Dask cluster at `scheduler`.

    A list of conductivities is matched to the labels of the whole batch, and "auto" picks one boundary for it.
    """
    job, pending = _prepare(images, conductivity, boundary, scheme, tol, refine, spacing, fields, device)
    total, results = sum(len(stack.images) for stack in pending), []
    if len(pending) == 1 and scheduler is None:
        return job.run(pending[0], progress)
    if workers is None and pending:
        largest = job.bytes_needed(max(pending, key=lambda stack: stack.images[0].size))
        workers = local_workers(device, len(pending), largest)
    for solved in run_jobs(partial(job.run, progress=silent), pending, workers=workers, scheduler=scheduler):
        results += solved
        progress("Solving", len(results) / total)
    return results


@dataclass(frozen=True)
class _Job:
    """All that solving a stack needs, small enough to send to a worker. `phases` is keyed by dimension."""

    settings: Settings
    phases: dict[int, dict[Any, np.ndarray]]
    spacing: dict[int, np.ndarray]
    refine: int

    def run(self, stack: Stack, progress: Progress) -> list[Result]:
        settings, medium = self.settings, self.medium(stack)
        if settings.scheme == "volume" and medium.tilted:
            raise InputError(
                "Finite volumes cannot hold a phase with off-diagonal terms. Use scheme bracket or element."
            )
        needed = self.bytes_needed(stack, medium) * len(stack.images)
        purpose = f"Solving {' x '.join(str(size * self.refine) for size in stack.shape)} pixels"
        with device_memory(settings.device, needed, purpose, plan.MEMORY_REMEDY):
            require_memory(
                stack.images[0].size * self.refine ** len(stack.shape) * 3, purpose, plan.MEMORY_REMEDY
            )
            codes = stack.codes()
            for axis in range(1, codes.ndim) if self.refine > 1 else ():
                codes = codes.repeat(self.refine, axis)
            medium = replace(medium, codes=codes)
            solved = homogenize(medium, settings, progress)
        phases = {label: self.phases[len(stack.shape)][label] for label in stack.labels}
        cell_size = self.spacing[len(stack.shape)] / self.refine
        return summarize(solved, medium, settings, phases, stack.fractions, stack.shape, cell_size)

    def medium(self, stack: Stack) -> Medium:
        """The stack's medium, as yet without its pictures, so that it can be sized before they are allocated."""
        dimensions = len(stack.shape)
        tensors = np.array([self.phases[dimensions][label] for label in stack.labels])
        return phase_medium(np.empty(len(stack.images)), tensors, stack.fractions, self.spacing[dimensions])

    def bytes_needed(self, stack: Stack, medium: Medium | None = None) -> float:
        settings, medium = self.settings, medium or self.medium(stack)
        shape = tuple(size * self.refine for size in stack.shape)
        return plan.bytes_needed(
            medium, shape, settings.periodic, plan.precision(medium, settings.tol), settings.fields
        )

    def capacity(self, stack: Stack) -> int:
        medium = self.medium(stack)
        cells = math.prod(size * self.refine for size in stack.shape)
        return batch_size(self.settings.device, medium, cells, self.bytes_needed(stack, medium))


def _prepare(
    images: Iterable[np.ndarray],
    conductivity: Conductivities,
    boundary: str,
    scheme: str,
    tol: float,
    refine: int,
    spacing: Any,
    fields: bool,
    device: str,
) -> tuple[_Job, list[Stack]]:
    if scheme not in ("bracket", "element", "volume"):
        raise InputError(f"scheme is {scheme!r}, and must be bracket, element or volume.")
    if not isinstance(refine, int | np.integer) or refine < 1:
        raise InputError(f"refine is {refine!r}, and must be a whole number from 1 up.")
    pictures, counts = checked_images(images)
    job = _Job(
        Settings(
            resolve_boundary(boundary, pictures) == "periodic", scheme, checked_tol(tol), fields, device
        ),
        *checked_materials(pictures, counts, conductivity, spacing),
        int(refine),
    )
    return job, list(stacks(pictures, counts, job.capacity))
