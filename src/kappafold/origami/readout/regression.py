"""The default readout: regression on window features, with a regression for each class where that is better.

How far a load bends the sheet depends on where it hangs. So if the runs also carry a class, such as the position,
a number may be estimated in two steps: first the class, and then the number by that class's own regression.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from kappafold._core.errors import InputError
from kappafold.origami.labels import Label
from kappafold.origami.readout.features import Features, Inputs
from kappafold.origami.readout.folds import Fitted, folds_for, held_out_error
from kappafold.origami.readout.gaps import seen_mean
from kappafold.origami.readout.selection import choose

# An error this small, as a share of the label's spread, leaves nothing to gain.
_EXACT = 0.003
# Holding a value out harms a class's own regression more than a single one, whose error counts this much more.
_HANDICAP = 1.4


@dataclass(frozen=True, eq=False)
class FeatureModel:
    """A fitted default readout for one label.

    Attributes:
        used: (sensors,) False for a sensor that was hidden in over a tenth of the training runs.
        examples: (runs, used) the training runs' features, from which hidden sensors are predicted.
        steps: One regression or classifier; or a classifier, and then a regression for each of its classes.
        std: (regressions,) each one's error on held-out runs, or NaN.
        held_out_error: RMSE, or the share of wrong classes, or NaN where too few runs could be held out.
    """

    used: np.ndarray
    examples: Features
    steps: tuple[Any, ...]
    std: np.ndarray
    held_out_error: float

    @classmethod
    def fit(
        cls, windows: Features, label: Label, others: Sequence[Label], *, pose_only: bool, quick: bool = False
    ) -> "FeatureModel":
        """Fit `label` to `windows` (runs, windows, sensors). `others` are the same runs' other labels."""
        outputs, classes = label.outputs, [other.outputs for other in others if other.classes]
        features = windows.mean(axis=1)
        used = features.usually_seen
        if not features.seen[:, used].any(axis=1).all():
            raise InputError(
                "No marker is seen in nine of ten training runs. Leave out the poorly tracked runs."
            )
        examples = features[:, used].filled()
        inputs = examples.inputs()
        scatter = {
            name: np.nan_to_num(seen_mean((values - inputs[name][:, None]) ** 2, axis=1))
            for name, values in windows[:, :, used].inputs().items()
        }

        def regress(runs: np.ndarray | slice, taught: np.ndarray) -> Fitted:
            # A classifier gets the number's folds too, since it must also serve values that it has not seen.
            picked = _rows(inputs, runs), _rows(scatter, runs), taught[runs], folds_for(outputs[runs])
            return choose(*picked, features.pose.shape[2], pose_only=pose_only, quick=quick)

        single, is_class = regress(slice(None), outputs), outputs.shape[1] > 1
        options = [((single.model,), single.loss, np.zeros(len(outputs), int))]
        if not is_class and held_out_error(single.loss) > _EXACT * outputs.std():
            options += [
                _by_class(regress, inputs, outputs, each) for each in classes if _can_split(outputs, each)
            ]
        errors = [held_out_error(loss, is_class=is_class) for _, loss, _ in options]
        best = int(np.argmin(np.nan_to_num([_HANDICAP * errors[0], *errors[1:]], nan=np.inf)))
        steps, loss, group = options[best]
        return cls(used, examples, steps, _uncertainty(loss, group, errors[best]), errors[best])

    def predict(self, windows: Features) -> tuple[np.ndarray, np.ndarray]:
        """The outputs (runs, outputs) and their standard uncertainty (runs,), or NaN where nothing was seen."""
        inputs = windows[:, :, self.used].mean(axis=1).filled(self.examples).inputs()
        if len(self.steps) == 1:
            return self.steps[0].predict(inputs), np.full(len(windows), self.std[0])
        classifier, *regressions = self.steps
        group = classifier.predict(inputs).argmax(axis=1)
        outputs = np.array([regression.predict(inputs) for regression in regressions])
        return outputs[group, np.arange(len(group))], self.std[group]


def _rows(inputs: Inputs, runs: Any) -> Inputs:
    return {name: values[runs] for name, values in inputs.items()}


def _can_split(outputs: np.ndarray, classes: np.ndarray) -> bool:
    """Whether each class can have a regression of its own.

    Every run needs a class. Every class needs three values that span most of the range, and runs outside each fold.
    """
    members = [np.unique(outputs[column > 0]) for column in classes.T]
    wide = all(len(values) > 2 and np.ptp(values) > 0.7 * np.ptp(outputs) for values in members)
    if len(members) < 2 or not wide or not classes.any(axis=1).all():
        return False
    return all(classes[~fold].any(axis=0).all() for fold in folds_for(outputs))


def _by_class(
    regress: Callable[..., Fitted], inputs: Inputs, outputs: np.ndarray, classes: np.ndarray
) -> tuple[tuple[Any, ...], np.ndarray, np.ndarray]:
    """A classifier and a regression for each class, each run's held-out loss, and each run's class."""
    classifier, group = regress(slice(None), classes), classes.argmax(axis=1)
    fits = [regress(group == number, outputs) for number in range(classes.shape[1])]
    loss = np.empty(len(outputs))
    for number, fit in enumerate(fits):
        loss[group == number] = fit.loss
    # A run that the classifier gets wrong goes to another class's regression, and that error counts too.
    for run in np.flatnonzero(classifier.loss == 1):
        loss[run] = (
            fits[classifier.guessed[run]].model.predict(_rows(inputs, [run])) - outputs[run]
        ).item() ** 2
    return (classifier.model, *(fit.model for fit in fits)), loss, group


def _uncertainty(loss: np.ndarray, group: np.ndarray, overall: float) -> np.ndarray:
    """Each group's held-out RMSE, drawn towards the overall one and widened where few runs were held out."""
    held = ~np.isnan(loss)
    total = partial(np.bincount, group[held], minlength=group.max() + 1)
    variance = (total(weights=loss[held]) + 2 * overall**2) / (total() + 2)
    return np.sqrt(variance * held.sum() / max(1, held.sum() - 2))
