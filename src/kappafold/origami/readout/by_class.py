"""A regression for each class.

How far a load bends the sheet depends on where it hangs. So if the runs also carry a class, such as the position,
a number may be estimated in two steps: first the class, and then the number by that class's own regression.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from kappafold.origami.readout.examples import Examples
from kappafold.origami.readout.folds import Fitted, Folds


def can_split(outputs: np.ndarray, classes: np.ndarray, folds: Folds) -> bool:
    """Whether each class can have a regression of its own.

    Every run needs a class. Every class needs three values that span most of the range, and runs outside each fold.
    """
    members = [np.unique(outputs[column > 0]) for column in classes.T]
    wide = all(len(values) > 2 and np.ptp(values) > 0.7 * np.ptp(outputs) for values in members)
    if len(members) < 2 or not wide or not classes.any(axis=1).all():
        return False
    return all(classes[train].any(axis=0).all() for train, _ in folds.splits)


def fit_by_class(
    regress: Callable[..., Fitted], examples: Examples, outputs: np.ndarray, classes: np.ndarray
) -> tuple[tuple[Any, ...], np.ndarray, np.ndarray]:
    """A classifier and a regression for each class, each run's held-out loss, and each run's class."""
    classifier, group = regress(None, classes), classes.argmax(axis=1)
    fits = [regress(group == number, outputs) for number in range(classes.shape[1])]
    loss = np.empty(len(outputs))
    for number, fit in enumerate(fits):
        loss[group == number] = fit.loss
    # A run that the classifier gets wrong goes to another class's regression, and that error counts too.
    for run in np.flatnonzero(classifier.loss == 1):
        estimate = fits[classifier.guessed[run]].model.predict(examples[[run]].inputs)
        loss[run] = (estimate - outputs[run]).item() ** 2
    return (classifier.model, *(fit.model for fit in fits)), loss, group
