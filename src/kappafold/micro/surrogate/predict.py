"""Quick estimates of the effective conductivity, which fall back on the solver where they are unsure."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from kappafold._core.errors import InputError, TooLargeError
from kappafold._core.files import PathLike
from kappafold._core.jobs import Scheduler
from kappafold._core.process import one_blas_thread
from kappafold._core.progress import Progress, silent
from kappafold._core.stored import stored_kind
from kappafold.micro.batch import Batch, Image, Task, run_stack
from kappafold.micro.conduction.homogenize import MEMORY_REMEDY, Settings
from kappafold.micro.conduction.material import Conductivities, is_oriented
from kappafold.micro.conduction.solve import solve_task
from kappafold.micro.stack import Stack
from kappafold.micro.surrogate.model import load_surrogate
from kappafold.micro.surrogate.prediction import Prediction, Refusal, Request, predictions, term_sizes
from kappafold.micro.surrogate.refinement import is_sure, surrogate_predictions

Predictor = Callable[[Request], list[Prediction | Refusal]]

_TIGHTEST = 1e-4


def predict(
    image: Image,
    conductivity: Conductivities,
    *,
    boundary: str = "auto",
    max_error: float | None = 0.01,
    spacing: Any = None,
    model: PathLike | None = None,
    device: str = "cpu",
    progress: Progress = silent,
) -> Prediction:
    """An estimate of `solve`'s default tensor, with its standard deviation, in a fraction of the time.

    The surrogate knows two isotropic phases, either up to 100 times the other, in 2D and 3D images of any size.
    All else goes to the solver, and the result's `source` says so.

    Args:
        image, conductivity, boundary, spacing, device: as for `solve`.
        max_error: how far the 95% interval may reach to either side, relative to the tensor. A less certain image
            goes to finer cells and then to the solver. None takes the surrogate's answer however wide it is.
        model: a file from `micro train` in place of the shipped weights, or "unlearned" for the coarse solve alone.
        progress: called with a stage's name and the share of it that is done.

    Raises:
        InputError: for bad input, or where the solver is needed and `max_error` is None or it would not fit.
    """
    task = predict_task(max_error, model, device)
    return next(Batch([image], conductivity, boundary=boundary, spacing=spacing).run(task, progress=progress))


def predict_many(
    images: Iterable[Image],
    conductivity: Conductivities,
    *,
    boundary: str = "auto",
    spacing: Any = None,
    progress: Progress = silent,
    workers: int | None = None,
    scheduler: Scheduler = None,
    **options: Any,
) -> list[Prediction]:
    """`predict` with its `options` for each image: on all cores, in batches on a GPU, or on a Dask cluster.

    A list of conductivities is matched to the labels of the whole batch. All else is as if each came alone.
    """
    task, batch = predict_task(**options), Batch(images, conductivity, boundary=boundary, spacing=spacing)
    return list(batch.run(task, progress=progress, workers=workers, scheduler=scheduler))


def predict_task(max_error: float | None = 0.01, model: PathLike | None = None, device: str = "cpu") -> Task:
    if max_error is not None and not (isinstance(max_error, Real) and _TIGHTEST <= max_error < 1):
        raise InputError(
            f"max_error is {max_error!r}, and must be a share from {_TIGHTEST:g} to below 1, such as 0.01 for 1%, "
            "or none. For a smaller error, use micro solve."
        )
    run = partial(
        _predict_stack, _predictor(model), math.inf if max_error is None else float(max_error), device
    )
    return Task("Predicting", run, lambda stack: 20 * math.prod(stack.shape), device, 2**23, takes_masks=True)


def _predictor(model: PathLike | None) -> Predictor:
    if model is not None and Path(model).is_file() and stored_kind(model) == "hybrid model":
        from kappafold.micro.surrogate.hybrid import hybrid_predictor

        return hybrid_predictor(model)
    return partial(surrogate_predictions, load_surrogate(model))


def _predict_stack(
    predictor: Predictor, max_error: float, device: str, stack: Stack, progress: Progress
) -> list[Prediction]:
    found: list[Any] = ["the pixels' sides differ, and the surrogate knows equal ones"] * len(stack.samples)
    if (box := stack.as_box()) is None:
        found = ["the sample is a core, and the surrogate knows boxes"]
    elif is_oriented(box):
        found = ["the phases are oriented, and the surrogate knows isotropic ones"]
    elif np.ptp(stack.spacing) == 0:
        with one_blas_thread():
            found = predictor(Request(box, max_error, device, progress))
    if unsure := [at for at, each in enumerate(found) if not is_sure(each, max_error)]:
        solved = _solve(Request(stack.part(unsure), max_error, device, progress), found[unsure[0]])
        for at, prediction in zip(unsure, solved, strict=True):
            found[at] = replace(prediction, reason=_reason(found[at]))
    return found


def _solve(request: Request, unsure: Prediction | Refusal) -> list[Prediction]:
    needed = f"The solver is needed, as {_reason(unsure)}."
    if request.max_error == math.inf:
        raise InputError(f"{needed} Allow it with --max-error 0.01 (max_error=0.01), or use micro solve.")
    try:
        results = list(
            run_stack(solve_task(Settings(device=request.device)), request.stack, request.progress)
        )
    except TooLargeError as error:
        remedy = "Crop the image, or use a machine with more memory."
        if isinstance(unsure, Prediction):
            wider = f"{1.05 * unsure.interval:.2g}"
            remedy += (
                f" Or accept an interval of {unsure.interval:.1%}, with --max-error {wider} (max_error=)."
            )
        raise TooLargeError(f"{needed} {str(error).replace(MEMORY_REMEDY, remedy)}") from None
    tensors, errors = np.array([each.tensor for each in results]), np.array([each.error for each in results])
    return predictions(
        tensors, errors[:, None, None] / 2 * term_sizes(tensors), "solver", request.stack.periodic
    )


def _reason(unsure: Prediction | Refusal) -> str:
    return (
        unsure
        if isinstance(unsure, str)
        else "the model's 95% interval is wider than --max-error (max_error=)"
    )
