"""The effective stiffness of images."""

from collections.abc import Iterable
from functools import partial
from typing import Any

from kappafold._core.jobs import Scheduler
from kappafold._core.progress import Progress, silent
from kappafold.micro.batch import Batch, Image, Task, check_reading
from kappafold.micro.elasticity.material import Phases
from kappafold.micro.elasticity.prisms import bytes_needed
from kappafold.micro.elasticity.result import Stiffness
from kappafold.micro.elasticity.settings import Settings
from kappafold.micro.elasticity.stacks import solve_stack
from kappafold.micro.images.masks import Mask


def stiffness(
    image: Image,
    phases: Phases,
    *,
    boundary: str = "auto",
    plane: str = "strain",
    scheme: str = "bracket",
    tol: float = 1e-4,
    refine: int = 1,
    spacing: Any = None,
    mask: Mask = "auto",
    fields: bool = False,
    uncertainty: bool = True,
    device: str = "cpu",
    scheduler: Scheduler = None,
    progress: Progress = silent,
    **reading: Any,
) -> Stiffness:
    """The effective stiffness and thermal expansion of an image, with a bracket and the whole error.

    Args:
        image: a 2D or 3D array of phase labels, a `Sample`, or a file to read as one.
        phases: an `Elastic` for each, as a dict by label or colour, or a list with the darkest phase first.
            A sample's orientation turns them from their own axes. One serves all labels if those are grains.
        boundary: "periodic" gives all terms and suits generated cells. "plates" holds the sample between frictionless
            plates, gives the orthotropic terms, and suits scans. "auto" looks at the image's seams, and also wraps
            a dense scan whose grains or features lie askew.
        plane: "strain" for a 2D section of a long body, or "stress" for a thin sheet.
        scheme: "bracket" runs finite elements, an upper bound, and stresses in equilibrium, a lower bound, and
            estimates between them. "element" runs the finite elements alone.
        tol: the relative distance from its converged value at which each bound stops.
        refine: split each pixel this many times along each axis, which narrows the bracket.
        spacing: a pixel's size along each array axis. It replaces a sample's own.
        mask: "auto" leaves out a frame, a caption bar or the surround of a core, unless the boundary is "periodic".
            "none" keeps the whole image. Or booleans, or a file, that are not 0 inside the sample.
        fields: also return the strain and stress in each pixel.
        uncertainty: False leaves out the whole error.
        device: "cpu", "cuda" or "cuda:N".
        scheduler: the Dask cluster to solve it on.
        reading: for a file, further options of `load_sample`, such as `threshold="auto"`.
        progress: called with a stage's name and the share of the solve that is done.

    Raises:
        InputError: for input that cannot be solved, or would not fit in memory.
        ComputationError: if `tol` cannot be reached.
    """
    task = stiffness_task(Settings(plane, scheme, tol, refine, fields, uncertainty, device), boundary)
    check_reading(image, reading)
    batch = Batch([image], phases, boundary=boundary, spacing=spacing, mask=mask, reading=reading)
    return next(batch.run(task, progress=progress, scheduler=scheduler))


def stiffness_many(
    images: Iterable[Image],
    phases: Phases,
    *,
    boundary: str = "auto",
    spacing: Any = None,
    mask: Mask = "auto",
    progress: Progress = silent,
    workers: int | None = None,
    scheduler: Scheduler = None,
    **options: Any,
) -> list[Stiffness]:
    """`stiffness` with its `options` for each image: on all cores, in batches on a GPU, or on a cluster.

    A list of phases is matched to the labels of the whole batch. All else is as if each were solved alone.
    """
    task = stiffness_task(Settings(**options), boundary)
    batch = Batch(images, phases, boundary=boundary, spacing=spacing, mask=mask)
    return list(batch.run(task, progress=progress, workers=workers, scheduler=scheduler))


def stiffness_task(settings: Settings, boundary: str) -> Task:
    run = partial(solve_stack, settings, boundary == "auto")
    return Task("Solving", run, partial(bytes_needed, settings), settings.device, 2**17, takes_masks=True)
