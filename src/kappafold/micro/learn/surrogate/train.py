"""Fitting or fine-tuning the surrogate on a user's dataset."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np

from kappafold._core.errors import InputError
from kappafold._core.files import PathLike, claim
from kappafold._core.jobs import Scheduler, run_jobs
from kappafold._core.progress import Progress, silent
from kappafold.micro.dataset.dataset import Dataset
from kappafold.micro.dataset.open import open_dataset
from kappafold.micro.dataset.splits import microstructure_keys, split
from kappafold.micro.learn.surrogate.calibrate import calibrated, residuals_of
from kappafold.micro.learn.surrogate.examples import (
    Examples,
    images_at_once,
    joined,
    random_contrast,
    solved_examples,
)
from kappafold.micro.learn.surrogate.fit import fit
from kappafold.micro.learn.surrogate.shipped import PLANS, RATE
from kappafold.micro.solver.backends import torch_device
from kappafold.micro.surrogate.model import Surrogate, load_surrogate, save_surrogate
from kappafold.micro.surrogate.uncertainty import INTERVAL

_STEPS, _TUNING_STEPS = 4_000, 1_500
_TUNING_RATE = 1.5e-3
_PIECE_SIDE = {2: 48, 3: 16}
"""Most training is on small pieces, whose errors can be traced to a few cells."""
_WHOLE_SIDE = {2: 400, 3: 48}
"""Larger images are cut to this size even to check the model, so that the time does not grow with theirs."""
_PIXELS_A_STEP = {2: 2**16, 3: 2**15}
_FEWEST_IMAGES = 32


@dataclass(frozen=True)
class Trained:
    """How a model does on `held_out` of the dataset's `images`, at contrasts from 1/100 to 100.

    `rms_before`, `rms` and `worst` are relative errors of single tensors, and `coverage` is the share of terms
    that lie inside their 95% interval.
    """

    images: int
    held_out: int
    steps: int
    rms_before: float
    rms: float
    worst: float
    coverage: float


def train_surrogate(
    dataset: PathLike,
    output: PathLike,
    *,
    start_from: PathLike | None = None,
    steps: int | None = None,
    seed: int = 0,
    device: str = "cpu",
    scheduler: Scheduler = None,
    force: bool = False,
    progress: Progress = silent,
) -> Trained:
    """Write a model for `predict(model=output)`, fitted to 70% of a dataset, calibrated on 15% and tested on 15%.

    The images are solved here, since the surrogate predicts the mean of both schemes and a dataset holds one.

    Args:
        start_from: "shipped" or a model file to fine-tune, or None to start afresh. A network that tuning makes
            worse keeps its old weights.
        steps: for each network. The default is 4,000, or 1,500 to fine-tune. The solving grows in step.
        scheduler: a Dask cluster for the solving.
    """
    torch_device(device)
    fresh = start_from is None
    usual_steps, rate = (_STEPS, RATE) if fresh else (_TUNING_STEPS, _TUNING_RATE)
    steps = usual_steps if steps is None else steps
    if steps < 1:
        raise InputError(f"steps is {steps}, and must be at least 1.")
    start = tuple(plan.untrained(seed) for plan in PLANS) if fresh else load_surrogate(start_from)
    with claim(output, inputs=[dataset, start_from], force=force), open_dataset(dataset) as data:
        d, random = len(data.shape), np.random.default_rng(seed)
        before = tuple(network for network in start if network.geometry.dimensions == d)
        if not before:
            raise InputError(f"{start_from} has no network for {d}D images. Start from shipped, or afresh.")
        training, calibration, test = split(data, microstructure_keys(data), (0.7, 0.15, 0.15), seed)
        solve = partial(_solve, data, steps * _PIXELS_A_STEP[d], random, device, scheduler, progress)
        sets = [(solve(training, _PIECE_SIDE[d], 0.5), 3.0), (solve(training, _WHOLE_SIDE[d], 0.5), 1.0)]
        held_out, tests = (
            solve(rows, _WHOLE_SIDE[d], 0.25, for_calibration=True) for rows in (calibration, test)
        )

        train = partial(fit, training_sets=sets, steps=steps, rate=rate, seed=seed, device=device)
        after: Surrogate = ()
        for old in before:
            both = (
                old,
                train(old, progress=partial(progress, f"Training on cells of {old.geometry.cell} pixels")),
            )
            found = [residuals_of(each, [held_out], device).in_scope(old is before[-1]) for each in both]
            if len(found[0].true):
                better = np.argmin([each.relative_errors().mean() for each in found])
                after += (calibrated(both[better], found[better], len(calibration)),)
        (errors_before, _), (errors, scores) = (_test(model, tests, device) for model in (before, after))
        rms_before, rms = (float(np.sqrt(np.mean(each**2))) for each in (errors_before, errors))
        coverage = float(np.mean(scores < INTERVAL))
        outcome = Trained(len(data), len(test), steps, rms_before, rms, float(errors.max()), coverage)
        others = [network for network in start if network.geometry.dimensions != d and not fresh]
        settings = {"dataset": dataset, "start_from": start_from, "seed": seed, "outcome": outcome}
        save_surrogate(output, [*after, *others], settings, force=force)
    return outcome


def _solve(
    data: Dataset,
    budget: int,
    random: np.random.Generator,
    device: str,
    scheduler: Scheduler,
    progress: Progress,
    rows: np.ndarray,
    side: int,
    share: float,
    for_calibration: bool = False,
) -> Examples:
    """Solve `share` of the `budget` of pixels: the images in `rows`, or pieces of them between plates."""
    shape = tuple(min(side, length) for length in data.shape)
    count = max(_FEWEST_IMAGES, round(share * budget / math.prod(shape)))
    size = min(images_at_once(shape), count // 16)

    def pieces() -> Iterator[np.ndarray]:
        while True:
            for row in random.permutation(rows):
                image = data.image(int(row)) ^ np.uint8(random.integers(2))
                corners = random.integers(np.subtract(data.shape, shape) + 1, size=(8, len(shape)))
                cuts = [image[tuple(map(slice, corner, corner + shape))] for corner in corners]
                yield next((cut for cut in cuts if cut.min() < cut.max()), cuts[0])

    def solved(group: tuple[np.ndarray, float]) -> Examples:
        return solved_examples(*group, periodic, for_calibration, device)

    drawn, parts, periodic = pieces(), [], shape == data.shape and data.boundary == "periodic"
    groups = ((np.array(list(islice(drawn, size))), random_contrast(random)) for _ in range(count // size))
    for part in run_jobs(solved, groups, workers=None if device == "cpu" else 1, scheduler=scheduler):
        parts.append(part)
        progress(f"Solving images of {' x '.join(map(str, shape))} pixels", len(parts) / (count // size))
    return joined(parts)


def _test(model: Surrogate, tests: Examples, device: str) -> tuple[np.ndarray, np.ndarray]:
    """Each example's relative error and each term's |error| / std, from the first network that answers it."""
    errors, scores, unanswered = [], [], np.ones(len(tests), bool)
    for network in model:
        found = residuals_of(network, [tests], device)
        answered = found[unanswered].in_scope(network is model[-1])
        errors.append(answered.relative_errors())
        scores.append(answered.scores(network.calibration)[0])
        unanswered &= found.crowded
    return np.concatenate(errors), np.concatenate(scores)
