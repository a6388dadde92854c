"""The effective conductivity of images."""

from collections.abc import Iterable
from functools import partial
from typing import Any

from kappafold._core.jobs import Scheduler
from kappafold._core.progress import Progress, silent
from kappafold.micro.batch import Batch, Image, Task
from kappafold.micro.conduction.homogenize import Settings
from kappafold.micro.conduction.material import Conductivities
from kappafold.micro.conduction.result import Result
from kappafold.micro.conduction.stacks import bytes_needed, solve_stack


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
    uncertainty: bool = True,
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
        uncertainty: False leaves out the whole error and the sensitivities, which saves a few percent of the time,
            or a third for a grey-scale scan.
        device: "cpu", "cuda" or "cuda:N".
        progress: called with a stage's name and the share of the solve that is done.

    Raises:
        InputError: for input that cannot be solved, or would not fit in memory.
        ComputationError: if `tol` cannot be reached.
    """
    task = solve_task(Settings(scheme, tol, refine, fields, device), uncertainty)
    return next(Batch([image], conductivity, boundary=boundary, spacing=spacing).run(task, progress=progress))


def solve_many(
    images: Iterable[Image],
    conductivity: Conductivities,
    *,
    boundary: str = "auto",
    spacing: Any = None,
    uncertainty: bool = True,
    progress: Progress = silent,
    workers: int | None = None,
    scheduler: Scheduler = None,
    **options: Any,
) -> list[Result]:
    """`solve` with its `options` for each image: on all cores, in batches on a GPU, or on the cluster at `scheduler`.

    A list of conductivities is matched to the labels of the whole batch. All else is as if each were solved alone.
    """
    task = solve_task(Settings(**options), uncertainty)
    batch = Batch(images, conductivity, boundary=boundary, spacing=spacing)
    return list(batch.run(task, progress=progress, workers=workers, scheduler=scheduler))


def solve_task(settings: Settings, uncertainty: bool = False) -> Task:
    run = partial(solve_stack, settings, uncertainty=uncertainty)
    return Task("Solving", run, partial(bytes_needed, settings), settings.device, takes_masks=True)
