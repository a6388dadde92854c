"""`train`: a dataset in, a model file out."""

import math
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np

from kappafold._core.errors import InputError
from kappafold._core.files import PathLike, claim, flush
from kappafold._core.progress import Progress, silent
from kappafold.micro.dataset.open import open_dataset
from kappafold.micro.learn.hybrid import BRANCHES
from kappafold.micro.learn.inception import INCEPTIONS
from kappafold.micro.learn.inputs import TrainingData, prepare
from kappafold.micro.learn.model import HybridDesign, HybridModel
from kappafold.micro.learn.run import TrainingRun
from kappafold.micro.solver.backends import torch_device

PAPER_CONTRASTS = (2.0, 5.0, 10.0, 20.0, 50.0, 100.0)
SPLIT = (0.8, 0.2)
RANGE_FACTOR = 2
"""A range of contrasts gets this many times the steps of one."""
_WIDEST_GAP = 2.5


def train(
    dataset: PathLike,
    output: PathLike,
    *,
    model: str = "hybrid",
    network: str = "compact",
    contrast: float | Sequence[float] = 5,
    augment: bool = True,
    steps: int | None = None,
    seed: int = 0,
    group: str | None = None,
    device: str = "cpu",
    force: bool = False,
    progress: Progress = silent,
) -> HybridModel:
    """Train on four fifths of a 2D dataset, validate on the rest, and write the model to `output`.

    After a break, the same call carries on from `output`.checkpoint.

    Args:
        model: "hybrid", or some of its branches: "fraction", "features" or "convolution".
        network: the image branch, "compact" or the much slower "paper".
        contrast: the matrix's conductivity over the inclusions'. Several give one model for their whole range.
        augment: shift, turn and mirror the images during training.
        steps: batches of 32 images. The default is 3,000 for one contrast, and twice that for a range.
        group: the set to read from a file in the DaRUS layouts.
    """
    for name, value, choices in (("model", model, BRANCHES), ("network", network, INCEPTIONS)):
        if value not in choices:
            raise InputError(f"The {name} {value!r} is not known. Choose one of {', '.join(choices)}.")
    contrasts = training_contrasts(contrast)
    if steps is None:
        steps = HybridDesign.steps * (RANGE_FACTOR if len(contrasts) > 1 else 1)
    if steps < 1 or seed < 0:
        raise InputError(f"steps is {steps} and seed is {seed}. They must be at least 1 and at least 0.")
    design = HybridDesign(model, network, contrasts, augment, steps, seed)
    torch_device(device)
    with claim(output, inputs=[dataset], force=force), open_dataset(dataset, group=group) as opened:
        opened.tensors(design.contrasts)  # Refuses a contrast that has no labels, before the slow part.
        data = prepare(opened, SPLIT, design.side, seed, progress)
        return train_prepared(design, data, Path(output), device, force, progress)


def train_prepared(
    design: HybridDesign, data: TrainingData, output: Path, device: str, force: bool, progress: Progress
) -> HybridModel:
    """`train` on data that several runs can share."""
    checkpoint = Path(f"{output}.checkpoint")
    with claim(output, force=force):
        model = TrainingRun(design, data, torch_device(device), checkpoint).run(progress, force=force)
        model.save(output, force=force)
        flush(output)
        checkpoint.unlink()
    return model


def checked_contrasts(contrast: float | Sequence[float]) -> tuple[float, ...]:
    """One contrast or several, ascending."""
    contrasts = np.unique(np.asarray(contrast, float))
    if not (len(contrasts) and np.all(np.isfinite(contrasts) & (contrasts > 0))):
        raise InputError(f"The contrast is {contrast}, and must be one positive number or several.")
    return tuple(contrasts.tolist())


def training_contrasts(contrast: float | Sequence[float]) -> tuple[float, ...]:
    """The contrasts, with wide gaps filled in, since the model will answer anywhere between them."""
    given = checked_contrasts(contrast)
    filled = [given[0]]
    for low, high in pairwise(given):
        pieces = max(1, math.ceil(math.log(high / low) / math.log(_WIDEST_GAP) - 1e-9))
        filled += np.geomspace(low, high, pieces + 1)[1:].tolist()
    return tuple(filled)
