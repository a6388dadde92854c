"""Error against time, for the paper's models, the surrogate and the solver."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from kappafold._core.jobs import on_one_core
from kappafold._core.process import one_blas_thread
from kappafold._core.progress import Progress
from kappafold.micro.conduction.solve import solve_many
from kappafold.micro.dataset.scores import Errors, errors_of, from_mandel
from kappafold.micro.learn.evaluate import ANY_INTERVAL
from kappafold.micro.learn.model import HybridModel
from kappafold.micro.surrogate.predict import predict_many

CONTRASTS = (5.0, 100.0)
_REFERENCE_TOL = 1e-6

Method = Callable[[Sequence[np.ndarray]], np.ndarray]


@dataclass(frozen=True)
class Tradeoff:
    """A method's errors, and one core's time for an image, from pixels to tensor, in a batch."""

    method: str
    contrast: float
    errors: Errors
    time_ms: float


def tradeoffs(
    models: Mapping[str, HybridModel], images: Sequence[np.ndarray], progress: Progress
) -> list[Tradeoff]:
    """Each method against the value that it aims for: the element tensor, or the bracket's best estimate."""
    found = []
    for done, contrast in enumerate(CONTRASTS):
        k = {0: 1.0, 1: 1 / contrast}
        solve = partial(_tensors, solve_many, k)
        element, estimate = (
            solve(images, scheme="element", tol=_REFERENCE_TOL),
            solve(images, tol=_REFERENCE_TOL),
        )
        methods: dict[str, tuple[Method, np.ndarray]] = {
            name: (partial(_predicted, model, contrast), element)
            for name, model in models.items()
            if contrast in model.design.contrasts
        }
        methods |= {
            "surrogate": (partial(_tensors, predict_many, k, max_error=ANY_INTERVAL), estimate),
            "unlearned coarse solve": (
                partial(_tensors, predict_many, k, max_error=None, model="unlearned"),
                estimate,
            ),
            "solver, element scheme": (partial(solve, scheme="element"), element),
            "solver, both schemes": (solve, estimate),
        }
        for name, (method, true) in methods.items():
            progress(f"Timing: {name}", done / len(CONTRASTS))
            tensors, seconds = on_one_core(partial(_timed, method), images)
            found.append(Tradeoff(name, contrast, errors_of(tensors, true), 1e3 * seconds / len(images)))
    return found


def _timed(method: Method, images: Sequence[np.ndarray]) -> tuple[np.ndarray, float]:
    """Processor time, which other programs' load barely changes, after a call that compiles and loads."""
    with one_blas_thread(openmp=True):
        method(images)  # All of them, since some kernels serve few images.
        start = time.process_time()
        return method(images), time.process_time() - start


def _tensors(
    function: Callable[..., Any], k: Any, images: Sequence[np.ndarray], **options: Any
) -> np.ndarray:
    return np.array([answer.tensor for answer in function(images, k, boundary="periodic", **options)])


def _predicted(model: HybridModel, contrast: float, images: Sequence[np.ndarray]) -> np.ndarray:
    return from_mandel(model.targets(model.inputs_of(images), [contrast])[:, 0])
