"""Cross-validation: which runs are held out together, and the error on them."""

from typing import Any, NamedTuple

import numpy as np

FEWEST_HELD_OUT = 4
"""Fewer held-out runs say too little, both to choose a model by and to give an uncertainty."""

_FOLDS = 5


class Fitted(NamedTuple):
    """A regression or a classifier, and how it did on each run while that was held out.

    Attributes:
        loss: (runs,) the squared error, or 1 for a wrong class, or NaN for a run that was never held out.
        guessed: (runs,) for a classifier, the class that it took each run for.
    """

    model: Any
    loss: np.ndarray
    guessed: Any = None


def folds_for(outputs: np.ndarray) -> list[np.ndarray]:
    """Masks of whole runs to hold out, so that what remains can still teach their labels.

    For a number, all runs with one value go together, or a readout that merely recalls the trained values would
    score best. The lowest and highest value stay in. Classes are dealt evenly, and one with a single run stays in.
    """
    values = outputs[:, 0] if outputs.shape[1] == 1 else -outputs.argmax(axis=1)
    _, level, counts = np.unique(values, return_inverse=True, return_counts=True)
    if outputs.shape[1] == 1:
        fold = np.where((level > 0) & (level < level.max()), level % _FOLDS, -1)
    else:
        dealt = np.lexsort([np.random.default_rng(0).permutation(len(level)), level]).argsort()
        fold = np.where(counts[level] > 1, dealt % _FOLDS, -1)
    return [fold == number for number in np.unique(fold[fold >= 0])]


def held_out_error(loss: np.ndarray, *, is_class: bool = False) -> float:
    """The RMSE, or the share of wrong classes, over the runs that were held out. NaN if they are too few."""
    held = loss[~np.isnan(loss)]
    return float(held.mean() ** (1 if is_class else 0.5)) if len(held) >= FEWEST_HELD_OUT else np.nan
