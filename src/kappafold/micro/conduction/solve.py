"""The effective conductivity of images."""

from collections.abc import Iterable
from functools import partial
from typing import Any

from kappafold._core.jobs import Scheduler
from kappafold._core.progress import Progress, silent
from kappafold.micro.batch import Batch, Image, Task, check_reading
from kappafold.micro.conduction.homogenize import Settings
from kappafold.micro.conduction.interfaces import Resistances
from kappafold.micro.conduction.material import Conductivities
from kappafold.micro.conduction.result import Result
from kappafold.micro.conduction.stacks import bytes_needed, solve_stack
from kappafold.micro.images.masks import Mask


def solve(
    image: Image,
    conductivity: Conductivities,
    *,
    interfaces: Resistances | None = None,
    boundary: str = "auto",
    scheme: str = "bracket",
    tol: float = 1e-4,
    refine: int = 1,
    spacing: Any = None,
    mask: Mask = "auto",
    fields: bool = False,
    uncertainty: bool = True,
    device: str = "cpu",
    tile: int | None = None,
    workers: int | None = None,
    scheduler: Scheduler = None,
    progress: Progress = silent,
    **reading: Any,
) -> Result:
    """The effective conductivity tensor of an image, with a bracket and its whole error.

    Args:
        image: a 2D or 3D array of phase labels, a `Sample`, or a file to read as one.
        conductivity: a dict by label or colour, or a list with the darkest phase first. Each value is a number,
            0 included, or d diagonal terms, or a (d, d) tensor, in any unit. If the sample has an orientation,
            they are in the phase's own axes: [along, across] for fibres, and three terms or (3, 3) for grains.
        interfaces: a resistance per area for each pair of labels, such as `{(0, 1): 2e-8}`, or one for every
            interface and grain boundary. It needs the real spacing, in the units of the conductivities.
        boundary: "periodic" gives the full tensor and suits generated cells. "plates" puts the sample between
            two isothermal faces, gives the diagonal, and suits scans. "auto" looks at the image's seams.
        scheme: "bracket" runs finite elements, an upper bound, and finite volumes, a lower bound, and returns
            their geometric mean. "element" or "volume" runs one alone.
        tol: the relative distance from its converged value at which each scheme stops.
        refine: split each pixel this many times along each axis, which narrows the bracket.
        spacing: a pixel's size along each array axis. It replaces a sample's own.
        mask: "auto" leaves out a frame, a caption bar or the surround of a core, unless the boundary is "periodic".
            "none" keeps the whole image. Or booleans, or a file, that are not 0 inside the sample.
        fields: also return the temperature and flux in each pixel.
        uncertainty: False leaves out the whole error and the sensitivities, which saves a few percent of the time,
            or a third for a grey-scale scan.
        device: "cpu", "cuda" or "cuda:N".
        tile: solve between plates in tiles of at most this side, for a scan that is larger than memory. A file is
            then read a part at a time, and a run that was stopped carries on.
        workers, scheduler: the tiles to solve at once, or the Dask cluster to solve them on.
        reading: for a file, further options of `load_sample`. `threshold="auto"` finds a phase for each conductivity.
        progress: called with a stage's name and the share of the solve that is done.

    Raises:
        InputError: for input that cannot be solved, or would not fit in memory.
        ComputationError: if `tol` cannot be reached.
    """
    settings = Settings(scheme, tol, refine, fields, device, interfaces)
    check_reading(image, reading)
    if tile is not None:
        from kappafold.micro.conduction.tiled import solve_tiled

        options = {**reading, "spacing": spacing, "mask": mask}
        return solve_tiled(
            image, conductivity, boundary, settings, tile, options, progress, workers, scheduler
        )[0]
    batch = Batch([image], conductivity, boundary=boundary, spacing=spacing, mask=mask, reading=reading)
    return next(batch.run(solve_task(settings, uncertainty), progress=progress, scheduler=scheduler))


def solve_many(
    images: Iterable[Image],
    conductivity: Conductivities,
    *,
    boundary: str = "auto",
    spacing: Any = None,
    mask: Mask = "auto",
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
    batch = Batch(images, conductivity, boundary=boundary, spacing=spacing, mask=mask)
    return list(batch.run(task, progress=progress, workers=workers, scheduler=scheduler))


def solve_task(settings: Settings, uncertainty: bool = False) -> Task:
    run = partial(solve_stack, settings, uncertainty=uncertainty)
    return Task("Solving", run, partial(bytes_needed, settings), settings.device, takes_masks=True)
