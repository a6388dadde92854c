"""How much a model's answer moves when the frame is shifted or turned, which changes no material."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from kappafold.micro.dataset.scores import errors_of
from kappafold.micro.learn.inputs import Inputs
from kappafold.micro.learn.model import HybridModel
from kappafold.micro.learn.symmetry import QUARTER_TURNS

SHIFTS = 8


@dataclass(frozen=True)
class Consistency:
    """Of the bare network, without the mean over symmetries that `predict` takes.

    Attributes:
        shifted, turned: the pooled relative scatter of each image's answers about their own mean.
        by_quarter_turn: the pooled error after 0, 1, 2 and 3 quarter turns.
    """

    shifted: float
    turned: float
    by_quarter_turn: tuple[float, ...]


def consistencies(
    models: Mapping[str, HybridModel],
    images: Sequence[np.ndarray],
    inputs: Inputs,
    true: np.ndarray,
    seed: int,
) -> dict[str, Consistency]:
    """Shift `images` by random pixels, and turn `inputs`, whose (n, 3) targets are `true`."""
    random = np.random.default_rng(seed)
    frames = (np.roll(image, random.integers(image.shape), (0, 1)) for _ in range(SHIFTS) for image in images)
    # The models share a basis, and the hybrid's inputs hold all that any of them needs.
    shifted = models["hybrid"].inputs_of(frames)
    found = {}
    for name, model in models.items():
        contrasts = model.design.contrasts
        by_shift = model.targets(shifted, contrasts, [0]).reshape(SHIFTS, len(images), 3)
        by_turn = np.array([model.targets(inputs, contrasts, [turn])[:, 0] for turn in QUARTER_TURNS])
        errors = tuple(errors_of(each, true).pooled for each in by_turn)
        found[name] = Consistency(_scatter(by_shift), _scatter(by_turn), errors)
    return found


def _scatter(answers: np.ndarray) -> float:
    return float(np.sqrt(answers.var(0, ddof=1).sum()) / np.linalg.norm(answers.mean(0)))
