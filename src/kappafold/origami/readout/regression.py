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
from kappafold.origami.readout.examples import Examples
from kappafold.origami.readout.features import Features
from kappafold.origami.readout.folds import Fitted, Folds, mean_loss
from kappafold.origami.readout.selection import choose, choose_from_few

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
        held_out_error: RMSE, or the share of wrong classes, or NaN where too few recordings could be held out.
        training_error: In that case, the same on parts of the training runs that it was not fitted to.
    """

    used: np.ndarray
    examples: Features
    steps: tuple[Any, ...]
    std: np.ndarray
    held_out_error: float
    training_error: float = np.nan

    @classmethod
    def fit(
        cls,
        windows: Features,
        label: Label,
        sources: np.ndarray,
        others: Sequence[Label] = (),
        *,
        pose_only: bool = False,
        quick: bool = False,
    ) -> "FeatureModel":
        """Fit `label` to `windows` (runs, windows, sensors).

        `sources` (runs,) numbers the recordings that the runs were cut from, and `others` are their other labels.
        """
        outputs, classes = label.outputs, [other.outputs for other in others if other.classes]
        features = windows.mean(axis=1)
        used = features.usually_seen
        if not features.seen[:, used].any(axis=1).all():
            raise InputError(
                "No marker is seen in nine of ten training runs. Leave out the poorly tracked runs."
            )
        filled = features[:, used].filled()
        examples = Examples(filled.inputs(), windows[:, :, used].inputs(), features.pose.shape[2])
        if not (independent := (folds := Folds.of(outputs, sources)).enough):
            # Pieces of too few recordings can still choose a model, but their error would flatter it.
            sources = np.arange(len(outputs))
            folds = Folds.of(outputs, sources)
        if not folds.enough:
            model, error = choose_from_few(examples, outputs, pose_only=pose_only, quick=quick)
            return cls(used, filled, (model,), np.array([np.nan]), np.nan, error)

        def regress(runs: np.ndarray | None, taught: np.ndarray) -> Fitted:
            # A classifier gets the number's folds too, since it must also serve values that it has not seen.
            if runs is None:
                return choose(examples, taught, folds, pose_only=pose_only, quick=quick)
            own_folds = Folds.of(outputs[runs], sources[runs])
            return choose(examples[runs], taught[runs], own_folds, pose_only=pose_only, quick=quick)

        single, is_class = regress(None, outputs), bool(label.classes)
        options = [((single.model,), single.loss, np.zeros(len(outputs), int))]
        if not is_class and mean_loss(single.loss) > _EXACT * outputs.std():
            usable = (each for each in classes if _can_split(outputs, each, folds))
            options += [_by_class(regress, examples, outputs, each) for each in usable]
        errors = [mean_loss(loss, is_class=is_class) for _, loss, _ in options]
        best = int(np.argmin(np.nan_to_num([_HANDICAP * errors[0], *errors[1:]], nan=np.inf)))
        steps, loss, group = options[best]
        std = _uncertainty(loss, group, errors[best], folds.held_out)
        if independent:
            return cls(used, filled, steps, std, errors[best])
        return cls(used, filled, steps, np.nan * std, np.nan, errors[best])

    def predict(self, windows: Features) -> tuple[np.ndarray, np.ndarray]:
        """The outputs (runs, outputs) and their standard uncertainty (runs,), or NaN where nothing was seen."""
        inputs = windows[:, :, self.used].mean(axis=1).filled(self.examples).inputs()
        if len(self.steps) == 1:
            return self.steps[0].predict(inputs), np.full(len(windows), self.std[0])
        classifier, *regressions = self.steps
        group = classifier.predict(inputs).argmax(axis=1)
        outputs = np.array([regression.predict(inputs) for regression in regressions])
        return outputs[group, np.arange(len(group))], self.std[group]


def _can_split(outputs: np.ndarray, classes: np.ndarray, folds: Folds) -> bool:
    """Whether each class can have a regression of its own.

    Every run needs a class. Every class needs three values that span most of the range, and runs outside each fold.
    """
    members = [np.unique(outputs[column > 0]) for column in classes.T]
    wide = all(len(values) > 2 and np.ptp(values) > 0.7 * np.ptp(outputs) for values in members)
    if len(members) < 2 or not wide or not classes.any(axis=1).all():
        return False
    return all(classes[train].any(axis=0).all() for train, _ in folds.splits)


def _by_class(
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


def _uncertainty(loss: np.ndarray, group: np.ndarray, overall: float, held_out: int) -> np.ndarray:
    """Each group's held-out RMSE, drawn towards the overall one and widened where few runs were held out."""
    held = ~np.isnan(loss)
    total = partial(np.bincount, group[held], minlength=group.max() + 1)
    variance = (total(weights=loss[held]) + 2 * overall**2) / (total() + 2)
    return np.sqrt(variance * held_out / (held_out - 2))
