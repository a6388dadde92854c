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
from kappafold.origami.readout.gaps import completed, filled, seen_mean, usually_seen
from kappafold.origami.readout.ridge import Fitted, folds_for
from kappafold.origami.readout.selection import choose, columns, held_out_error

# An error this small, as a share of the label's spread, leaves nothing to gain.
_EXACT = 0.003


@dataclass(frozen=True, eq=False)
class DefaultModel:
    """A fitted default readout for one label.

    Attributes:
        used: (markers,) False for a marker that was hidden in over a tenth of the training runs.
        examples: (runs, used, kinds) the training runs' features, from which hidden markers are predicted.
        steps: One regression or classifier; or a classifier, and then a regression for each of its classes.
        std: (regressions,) each one's error on held-out runs, or NaN.
        held_out_error: RMSE, or the share of wrong classes, or NaN where too few runs could be held out.
    """

    used: np.ndarray
    examples: np.ndarray
    steps: tuple[Any, ...]
    std: np.ndarray
    held_out_error: float

    @classmethod
    def fit(
        cls,
        windows: np.ndarray,
        outputs: np.ndarray,
        classes: Sequence[np.ndarray] = (),
        *,
        pose_only: bool = False,
        quick: bool = False,
    ) -> "DefaultModel":
        """Fit `outputs` (runs, outputs) to `windows` (runs, windows, markers, kinds).

        `classes` holds the runs' class labels, each as (runs, classes) of 0 and 1.
        """
        features = seen_mean(windows, axis=1)
        used = usually_seen(features)
        if np.isnan(features[:, used, 0]).all(axis=1).any():
            raise InputError(
                "No marker is seen in nine of ten training runs. Leave out the poorly tracked runs."
            )
        examples = _by_kind(completed, features[:, used])
        inputs = columns(examples)
        scatter = np.nan_to_num(seen_mean((columns(windows[:, :, used]) - inputs[:, None]) ** 2, axis=1))

        def regress(runs: np.ndarray | slice, labels: np.ndarray) -> Fitted:
            folds, axes = folds_for(outputs[runs]), windows.shape[3] // 3
            return choose(
                inputs[runs], scatter[runs], labels[runs], folds, axes, pose_only=pose_only, quick=quick
            )

        single, is_class = regress(slice(None), outputs), outputs.shape[1] > 1
        options = [((single.model,), single.loss, np.zeros(len(inputs), int))]
        if not is_class and held_out_error(single.loss) > _EXACT * outputs.std():
            options += [
                _by_class(regress, inputs, outputs, each) for each in classes if _can_split(outputs, each)
            ]
        errors = [held_out_error(loss, is_class=is_class) for _, loss, _ in options]
        # A class's regression loses more when a value is held out than the single one does, so it gets a start.
        best = int(np.argmin(np.nan_to_num([1.4 * errors[0], *errors[1:]], nan=np.inf)))
        steps, loss, group = options[best]
        return cls(used, examples, steps, _uncertainty(loss, group, errors[best]), errors[best])

    def predict(self, windows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The outputs (runs, outputs) and their standard uncertainty (runs,), or NaN where nothing was seen."""
        inputs = columns(_by_kind(filled, seen_mean(windows[:, :, self.used], axis=1), self.examples))
        if len(self.steps) == 1:
            return self.steps[0].predict(inputs), np.full(len(inputs), self.std[0])
        gate, *ridges = self.steps
        group = gate.predict(inputs).argmax(axis=1)
        outputs = np.array([ridge.predict(inputs) for ridge in ridges])
        return outputs[group, np.arange(len(group))], self.std[group]


def _by_kind(fill: Callable[..., np.ndarray], *features: np.ndarray) -> np.ndarray:
    """Predict a hidden marker's pose from the other poses, its swing from the swings, and so on."""
    if not np.isnan(features[0]).any():
        return features[0]
    axes = features[0].shape[2] // 3
    kinds = zip(*(np.split(each, [axes, 2 * axes, 3 * axes], axis=2) for each in features), strict=True)
    parts = [fill(*(part.reshape(len(part), -1) for part in kind)).reshape(kind[0].shape) for kind in kinds]
    return np.concatenate(parts, axis=2)


def _can_split(outputs: np.ndarray, classes: np.ndarray) -> bool:
    """Whether every run has a class, and every class spans the range, has a value between, and is in no one fold."""
    members = [np.unique(outputs[column > 0]) for column in classes.T]
    whole = all(len(values) > 2 and np.ptp(values) > 0.7 * np.ptp(outputs) for values in members)
    return (
        whole
        and bool(classes.any(axis=1).all())
        and all(classes[~fold].any(axis=0).all() for fold in folds_for(outputs))
    )


def _by_class(
    regress: Callable[..., Fitted], inputs: np.ndarray, outputs: np.ndarray, classes: np.ndarray
) -> tuple[tuple[Any, ...], np.ndarray, np.ndarray]:
    gate, group = regress(slice(None), classes), classes.argmax(axis=1)
    fits = [regress(group == number, outputs) for number in range(classes.shape[1])]
    loss = np.empty(len(inputs))
    for number, fit in enumerate(fits):
        loss[group == number] = fit.loss
    # A run that the classifier gets wrong goes to another class's regression, and that error counts too.
    for run in np.flatnonzero(gate.loss == 1):
        loss[run] = (fits[gate.guessed[run]].model.predict(inputs[[run]]) - outputs[run]).item() ** 2
    return (gate.model, *(fit.model for fit in fits)), loss, group


def _uncertainty(loss: np.ndarray, group: np.ndarray, overall: float) -> np.ndarray:
    """Each group's held-out RMSE, drawn towards the overall one and widened where few runs were held out."""
    held = ~np.isnan(loss)
    total = partial(np.bincount, group[held], minlength=group.max() + 1)
    variance = (total(weights=loss[held]) + 2 * overall**2) / (total() + 2)
    return np.sqrt(variance * held.sum() / max(1, held.sum() - 2))
