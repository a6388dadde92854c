"""Quick estimates of the effective conductivity, which fall back on the solver where they are unsure."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from kappafold._core.errors import InputError
from kappafold._core.files import PathLike
from kappafold._core.jobs import Scheduler, cores, run_jobs
from kappafold._core.progress import Progress, silent
from kappafold._core.stored import stored_kind
from kappafold.micro.boundary import resolve_boundary
from kappafold.micro.conduction.material import Conductivities
from kappafold.micro.conduction.solve import solve_many
from kappafold.micro.solver.pictures import Stack, checked_images, checked_materials, stacks
from kappafold.micro.solver.plan import MEMORY_REMEDY
from kappafold.micro.surrogate.estimate import single_threaded_products
from kappafold.micro.surrogate.ladder import is_sure, surrogate_answers
from kappafold.micro.surrogate.model import load_surrogate
from kappafold.micro.surrogate.prediction import Answer, Prediction, Question, predictions, term_sizes

Answerer = Callable[[Question], list[Answer]]

_STACK_PIXELS = {True: 2**23, False: 2**27}
"""On the CPU, enough to hide the interpreter. On a GPU, enough to fill it."""
_STACK_IMAGES = 1024
_TIGHTEST = 1e-4


def predict(
    image: np.ndarray,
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
    job, [stack] = _prepare([image], conductivity, boundary, max_error, spacing, model, device)
    with single_threaded_products():
        return job.run(stack, progress)[0]


def predict_many(
    images: Iterable[np.ndarray],
    conductivity: Conductivities,
    *,
    boundary: str = "auto",
    max_error: float | None = 0.01,
    spacing: Any = None,
    model: PathLike | None = None,
    device: str = "cpu",
    progress: Progress = silent,
    workers: int | None = None,
    scheduler: Scheduler = None,
) -> list[Prediction]:
    """`predict` for each image, on all cores, in batches on a GPU, or on the Dask cluster at `scheduler`.

    A list of conductivities is matched to the labels of the whole batch, and "auto" picks one boundary for it.
    """
    job, pending = _prepare(images, conductivity, boundary, max_error, spacing, model, device)
    total, found = sum(len(stack.images) for stack in pending), []
    # A large image keeps every core busy by itself, and several at once would only cost memory.
    alone = len(pending) == 1 or device != "cpu" or any(stack.images[0].size > 2**22 for stack in pending)
    run = partial(job.run, progress=progress if len(pending) == 1 and scheduler is None else silent)
    with single_threaded_products():
        for answers in run_jobs(
            run, pending, workers=1 if workers is None and alone else workers, scheduler=scheduler
        ):
            found += answers
            progress("Predicting", len(found) / total)
    return found


@dataclass(frozen=True)
class _Job:
    """All that predicting a stack needs, to be sent to a worker. `phases` and `spacing` are keyed by dimension."""

    answer: Answerer
    phases: dict[int, dict[Any, np.ndarray]]
    spacing: dict[int, np.ndarray]
    periodic: bool
    max_error: float
    device: str

    def run(self, stack: Stack, progress: Progress) -> list[Prediction]:
        d = len(stack.shape)
        answers: list[Any] = ["the pixels' sides differ, and the surrogate knows equal ones"] * len(
            stack.images
        )
        if np.ptp(self.spacing[d]) == 0:
            answers = self.answer(
                Question(stack, self.phases[d], self.periodic, self.max_error, self.device, progress)
            )
        if unsure := [at for at, answer in enumerate(answers) if not is_sure(answer, self.max_error)]:
            solved = self._solve([stack.images[at] for at in unsure], answers[unsure[0]], progress)
            for at, answer in zip(unsure, solved, strict=True):
                answers[at] = replace(answer, reason=_reason(answers[at]))
        return answers

    def _solve(self, images: list[np.ndarray], unsure: Answer, progress: Progress) -> list[Prediction]:
        needed, d = f"The solver is needed, as {_reason(unsure)}.", images[0].ndim
        if self.max_error == math.inf:
            raise InputError(f"{needed} Allow it with --max-error 0.01 (max_error=0.01), or use micro solve.")
        boundary = "periodic" if self.periodic else "plates"
        try:
            results = solve_many(
                images,
                self.phases[d],
                boundary=boundary,
                spacing=self.spacing[d],
                device=self.device,
                progress=progress,
            )
        except InputError as error:
            if MEMORY_REMEDY not in str(error):
                raise
            remedy = "Crop the image, or use a machine with more memory."
            if not isinstance(unsure, str):
                wider = f"{1.05 * unsure.interval:.2g}"
                remedy += (
                    f" Or accept an interval of {unsure.interval:.1%}, with --max-error {wider} (max_error=)."
                )
            raise InputError(f"{needed} {str(error).replace(MEMORY_REMEDY, remedy)}") from None
        tensors, errors = (
            np.array([each.tensor for each in results]),
            np.array([each.error for each in results]),
        )
        return predictions(tensors, errors[:, None, None] / 2 * term_sizes(tensors), "solver", self.periodic)


def _reason(unsure: Answer) -> str:
    return unsure if isinstance(unsure, str) else "the model's 95% interval is wider than max_error"


def _prepare(
    images: Iterable[np.ndarray],
    conductivity: Conductivities,
    boundary: str,
    max_error: float | None,
    spacing: Any,
    model: PathLike | None,
    device: str,
) -> tuple[_Job, list[Stack]]:
    if max_error is not None and not (isinstance(max_error, Real) and _TIGHTEST <= max_error < 1):
        raise InputError(
            f"max_error is {max_error!r}, and must be a share from {_TIGHTEST:g} to below 1, such as 0.01 for 1%, "
            "or none. For a smaller error, use micro solve."
        )
    answer = _answerer(model)
    pictures, counts = checked_images(images)
    job = _Job(
        answer,
        *checked_materials(pictures, counts, conductivity, spacing),
        resolve_boundary(boundary, pictures) == "periodic",
        math.inf if max_error is None else float(max_error),
        device,
    )

    def capacity(stack: Stack) -> int:
        most = max(1, min(_STACK_IMAGES, _STACK_PIXELS[device == "cpu"] // stack.images[0].size))
        # Stacks of one size, and as many for each core.
        return math.ceil(len(pictures) / cores() / math.ceil(len(pictures) / cores() / most))

    return job, list(stacks(pictures, counts, capacity))


def _answerer(model: PathLike | None) -> Answerer:
    if model is not None and Path(model).is_file() and stored_kind(model) == "hybrid model":
        from kappafold.micro.surrogate.hybrid import hybrid_answerer

        return hybrid_answerer(model)
    return partial(surrogate_answers, load_surrogate(model))
