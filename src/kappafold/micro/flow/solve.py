"""The permeability of images."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np

from kappafold._core.errors import InputError
from kappafold._core.jobs import Scheduler
from kappafold._core.progress import Progress, silent
from kappafold.micro.batch import Batch, Image, Task, check_reading
from kappafold.micro.colours import label_name, label_of
from kappafold.micro.flow.result import Permeability
from kappafold.micro.flow.samples import bytes_needed, flow_stack
from kappafold.micro.flow.settings import FlowSettings
from kappafold.micro.images.masks import Mask
from kappafold.micro.labels import label_shares


def permeability(
    image: Image,
    fluid: Any = 0,
    *,
    boundary: str = "auto",
    tol: float = 1e-4,
    refine: int = 1,
    spacing: Any = None,
    mask: Mask = "auto",
    fields: bool = False,
    uncertainty: bool = True,
    scheduler: Scheduler = None,
    progress: Progress = silent,
    **reading: Any,
) -> Permeability:
    """The permeability of an image, from the slow flow of a viscous fluid through its pores, with its error.

    Args:
        image: a 2D or 3D array of phase labels, a `Sample`, or a file to read as one.
        fluid: the label or colour of the pores, or a list of several. All else is solid.
        boundary: "periodic" gives the full tensor and suits generated cells. "plates" drives the flow by a pressure
            drop between two faces, with sides that add no drag. It gives the diagonal, and suits scans. "auto"
            looks at the image's seams.
        tol: the relative distance from its converged value at which the iteration stops.
        refine: split each pixel this many times along each axis, which shrinks the error from pixels.
        spacing: a pixel's size along each array axis, or one for all, such as "1.3um". It replaces a sample's own.
        mask: "auto" leaves out a frame, a caption bar or the surround of a core, unless the boundary is "periodic".
            "none" keeps the whole image. Or booleans, or a file, that are not 0 inside the sample.
        fields: also return the velocity and pressure in each pixel.
        uncertainty: False leaves out the error, which saves one or two rough solves of a grey-scale scan.
        scheduler: the Dask cluster to solve it on.
        progress: called with a stage's name and the share of the solve that is done.
        reading: for a file, further options of `load_sample`, such as `threshold="auto"`.

    Raises:
        InputError: for an image without solid, or one that would not fit in memory.
        ComputationError: if `tol` cannot be reached.
    """
    settings = FlowSettings(fluid_labels(fluid), tol, refine, fields, uncertainty)
    check_reading(image, reading)
    batch = Batch([image], boundary=boundary, spacing=spacing, mask=mask, reading=reading)
    return next(batch.run(flow_task(settings, batch), progress=progress, scheduler=scheduler))


def permeability_many(
    images: Iterable[Image],
    fluid: Any = 0,
    *,
    boundary: str = "auto",
    spacing: Any = None,
    mask: Mask = "auto",
    progress: Progress = silent,
    workers: int | None = None,
    scheduler: Scheduler = None,
    **options: Any,
) -> list[Permeability]:
    """`permeability` with its `options` for each image: on all cores, or on the cluster at `scheduler`."""
    settings = FlowSettings(fluid_labels(fluid), **options)
    batch = Batch(images, boundary=boundary, spacing=spacing, mask=mask)
    return list(
        batch.run(flow_task(settings, batch), progress=progress, workers=workers, scheduler=scheduler)
    )


def fluid_labels(fluid: Any) -> tuple[int, ...]:
    """The labels that one key or a list of them names. A tuple of three is a colour, as it is in `solve`."""
    colour = isinstance(fluid, tuple) and len(fluid) == 3
    keys = (
        list(fluid) if isinstance(fluid, list | tuple | set | range | np.ndarray) and not colour else [fluid]
    )
    if not keys:
        raise InputError("fluid is empty, and must name the label or colour of the pores.")
    return tuple(dict.fromkeys(map(_label, keys)))


def _label(key: Any) -> Any:
    number: Any = key if isinstance(key, int | float | np.number | np.bool_) else label_of(key)
    return int(number) if float(number).is_integer() else number


def flow_task(settings: FlowSettings, batch: Batch) -> Task:
    """The task for a batch, once it is clear that it holds the fluid. A batch that is all one solid is just blocked."""
    if len(batch.labels) > 1 and (missing := [each for each in settings.fluid if each not in batch.labels]):
        raise InputError(
            f"The fluid is label {label_name(missing[0])}, which no pixel has. The labels are "
            f"{label_shares(batch.counts)}. Name the pores' with --fluid (fluid=)."
        )
    run, needed = partial(flow_stack, settings), partial(bytes_needed, settings)
    return Task("Solving the flow", run, needed, takes_masks=True)
