"""`evaluate`: a model's errors on a dataset."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from kappafold._core.errors import InputError
from kappafold._core.files import PathLike
from kappafold._core.notices import notices
from kappafold._core.progress import Progress, silent
from kappafold._core.stored import stored_kind
from kappafold.micro.conduction.solve import solve_many
from kappafold.micro.dataset.dataset import Dataset
from kappafold.micro.dataset.open import open_dataset
from kappafold.micro.dataset.scores import Errors, errors_by_contrast, to_mandel
from kappafold.micro.dataset.splits import unseen_rows
from kappafold.micro.learn.inputs import read_inputs
from kappafold.micro.learn.model import load_model
from kappafold.micro.learn.train import PAPER_CONTRASTS, checked_contrasts
from kappafold.micro.surrogate.predict import predict_many

SHIPPED = "shipped"
ANY_INTERVAL = 0.999
"""A `max_error` that takes the surrogate's first answer, and unlike None lets the solver have what it refuses."""
_BATCH_PIXELS = 2**22


@dataclass(frozen=True)
class Evaluation:
    """The `errors` at each of the `contrasts`, over this many `images`."""

    images: int
    contrasts: tuple[float, ...]
    errors: tuple[Errors, ...]


def evaluate(
    model: PathLike,
    dataset: PathLike,
    *,
    contrast: float | Sequence[float] | None = None,
    group: str | None = None,
    device: str = "cpu",
    progress: Progress = silent,
) -> Evaluation:
    """Score a model file, or the "shipped" surrogate, on a dataset.

    A hybrid model is scored against the dataset's labels, by default at its own contrasts, and without any
    images that it was trained on. A surrogate is scored against `solve`'s default tensor, which is what it
    predicts, by default at the paper's six contrasts.
    """
    contrasts = () if contrast is None else checked_contrasts(contrast)
    with open_dataset(dataset, group=group) as opened:
        if model == SHIPPED or (Path(model).is_file() and stored_kind(model) == "surrogate model"):
            return _surrogate(model, opened, contrasts or PAPER_CONTRASTS, device, progress)
        hybrid = load_model(model, device=device)
        contrasts = contrasts or hybrid.design.contrasts
        hybrid.check_shape(opened.shape)
        opened.require_boundary(hybrid.boundary, "the model")
        hybrid.check_contrasts(contrasts)
        true, rows = to_mandel(opened.tensors(contrasts)), unseen_rows(opened, hybrid.seen)
        inputs = read_inputs(opened, hybrid.basis, hybrid.design.side, progress)[rows]
        return Evaluation(
            len(rows), contrasts, errors_by_contrast(hybrid.targets(inputs, contrasts), true[rows])
        )


def _surrogate(
    model: PathLike, dataset: Dataset, contrasts: tuple[float, ...], device: str, progress: Progress
) -> Evaluation:
    settings: dict[str, Any] = {"boundary": dataset.boundary, "device": device}
    predicted, true = np.empty((2, len(dataset), len(contrasts), len(dataset.shape), len(dataset.shape)))
    answered = np.ones(len(dataset), bool)
    size = max(1, _BATCH_PIXELS // int(np.prod(dataset.shape)))
    for start in range(0, len(dataset), size):
        rows = range(len(dataset))[start : start + size]
        images = list(map(dataset.image, rows))
        for column, contrast in enumerate(contrasts):
            k = {0: 1.0, 1: 1 / contrast}
            answers = predict_many(images, k, max_error=ANY_INTERVAL, model=model, **settings)
            answered[rows] &= [answer.source != "solver" for answer in answers]
            predicted[rows, column] = [answer.tensor for answer in answers]
            true[rows, column] = [each.tensor for each in solve_many(images, k, **settings)]
        progress("Predicting and solving", rows.stop / len(dataset))
    if not answered.any():
        raise InputError(
            f"The surrogate leaves every image of {dataset.path} to the solver at these contrasts, so there is "
            "nothing to score. micro predict gives the reason for an image."
        )
    if not answered.all():
        notices.warning(
            "The surrogate leaves %d images to the solver. They are not scored.", (~answered).sum()
        )
    errors = errors_by_contrast(*np.nan_to_num([predicted[answered], true[answered]]))
    return Evaluation(int(answered.sum()), contrasts, errors)
