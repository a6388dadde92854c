"""Cross-validation: which runs are held out together, and the error on them."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

NO_SKILL = 0.5
"""A model whose error is over this share of a blind guess's does not tell the label's values apart."""

_FOLDS = 5
# Fewer held-out runs say too little, both to choose a model by and to give an uncertainty.
_FEWEST_HELD_OUT = 4

Split = tuple[np.ndarray, np.ndarray]
"""Masks of the runs to train on and of the runs to test on."""


class Fitted(NamedTuple):
    """A regression or a classifier, and how it did on each run while that was held out.

    Attributes:
        loss: (runs,) the squared error, or 1 for a wrong class, or NaN for a run that was never held out.
        guessed: (runs,) for a classifier, the class that it took each run for.
    """

    model: Any
    loss: np.ndarray
    guessed: Any = None


@dataclass(frozen=True, eq=False)
class Folds:
    """Splits in which no source recording has pieces on both sides.

    Attributes:
        held_out: How many runs they test. Pieces of one recording that have the same label count once.
    """

    splits: list[Split]
    held_out: int

    @classmethod
    def of(cls, outputs: np.ndarray, sources: np.ndarray) -> "Folds":
        """The folds for a label's `outputs` (runs, outputs). `sources` (runs,) numbers each run's recording."""
        is_class = outputs.shape[1] > 1
        _, level = np.unique(-outputs.argmax(axis=1) if is_class else outputs[:, 0], return_inverse=True)
        _, source = np.unique(sources, return_inverse=True)
        splits = deal_sources(level, source) if is_class else _by_value(level, source)
        pieces = source * len(level) + level
        return cls(splits, len({piece for _, test in splits for piece in pieces[test].tolist()}))

    @property
    def enough(self) -> bool:
        """Whether they test enough runs to choose a model by, and to state its error."""
        return self.held_out >= _FEWEST_HELD_OUT


def loss_of(found: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """(runs,) the squared error of a model's outputs, or 1 where they name a wrong class."""
    if outputs.shape[1] == 1:
        return (found - outputs)[:, 0] ** 2
    return (found.argmax(axis=1) != outputs.argmax(axis=1)).astype(float)


def mean_loss(loss: np.ndarray, *, is_class: bool = False) -> float:
    """The RMSE, or the share of wrong classes, over the runs whose loss is not NaN."""
    known = loss[~np.isnan(loss)]
    return float(known.mean() ** (1 if is_class else 0.5)) if known.size else np.nan


def guessing_error(outputs: np.ndarray) -> float:
    """The `mean_loss` of always answering with the mean, or with the commonest class."""
    return float(1 - outputs.mean(axis=0).max() if outputs.shape[1] > 1 else outputs.std())


def deal_sources(level: np.ndarray, source: np.ndarray, *, keep_levels: bool = True) -> list[Split]:
    """Deal the sources into folds in the order of their level, so that each fold gets its share of every level.

    With `keep_levels`, sources stay in training where a level would otherwise have no run left there.
    """
    _, first, source = np.unique(source, return_index=True, return_inverse=True)
    fold = np.lexsort([np.random.default_rng(0).permutation(len(first)), level[first]]).argsort() % _FOLDS
    splits = []
    for number in range(_FOLDS):
        test = fold[source] == number
        if keep_levels:
            test &= ~np.isin(source, source[~np.isin(level, level[~test])])
        if test.any() and not test.all():
            splits.append((~test, test))
    return splits


def _by_value(level: np.ndarray, source: np.ndarray) -> list[Split]:
    """Hold out all runs with one value together, or a readout that merely recalls the values would score best.

    The lowest and highest value are never tested.
    """
    fold = np.where((level > 0) & (level < level.max()), level % _FOLDS, -1)
    splits = []
    for held in (fold == number for number in np.unique(fold[fold >= 0])):
        if set(source[held].tolist()).isdisjoint(source[~held].tolist()):
            splits.append((~held, held))
            continue
        # Recordings that also hold other values take turns, or nothing might be left to train on.
        for turn in (source % _FOLDS == number for number in range(_FOLDS)):
            train = ~held & ~np.isin(source, source[held & turn])
            if (held & turn).any() and len(set(level[train])) > 1:
                splits.append((train, held & turn))
    return splits
