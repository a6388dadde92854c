"""Whether a fitted model's stated error is real, and whether it does better than a blind guess."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kappafold._core.errors import InputError
from kappafold.origami.labels import Label
from kappafold.origami.readout.folds import NO_SKILL, Folds, guessing_error, loss_of, mean_loss
from kappafold.origami.readout.methods import Windowed, fit_model
from kappafold.origami.readout.series import SeriesModel
from kappafold.origami.signals import Signals

# Among this many held-out runs, or with an error this far below a guess's, luck no longer picks the best model.
_MANY, _FAR_BELOW = 50, 0.05
# With fewer recordings of each class, holding one out harms a classifier too much to judge it by that.
_FEWEST_OF_A_CLASS = 4
# Thousands of frames leave little to luck, and a part of a series is worth having.
_NO_SKILL_IN_TIME = 0.9


def fit_and_judge(method: str, runs: Windowed, label: Label, others: list[Label]) -> tuple[Any, str | None]:
    """A model of `label`, and a sentence that says so if it cannot tell the label's values apart.

    A default model that misses even the runs that it was fitted to, and has no error to state, is refused.
    """
    samples, sources, known = runs.samples(method), runs.sources, label.known
    outputs, is_class = label.outputs, bool(label.classes)
    guess = guessing_error(outputs[known])

    def fitted(rows: np.ndarray) -> Any:
        return fit_model(method, samples[rows], label[rows], sources[rows], [other[rows] for other in others])

    def loss(model: Any, rows: np.ndarray) -> np.ndarray:
        return loss_of(model.predict(samples[rows]).outputs, outputs[rows])

    def flaw(error: float, where: str) -> str | None:
        score = f"{error:.0%} are wrong, against {guess:.0%}"
        score = score if is_class else f"its RMSE is {error:.3g}, against {guess:.3g}"
        sentence = f"The readout cannot tell the values of {label.name} apart: {where} {score} by guessing."
        return sentence if error > NO_SKILL * guess else None

    rows = np.flatnonzero(known)
    model, folds = fitted(rows), Folds.of(outputs[rows], sources[rows])
    stated = model.held_out_error
    if folds.held_out < _MANY and stated >= (0 if is_class else _FAR_BELOW * guess):
        # Nested cross-validation: the choice of the model is repeated without each fold too.
        losses = [loss(fitted(rows[train]), rows[test]) for train, test in folds.splits]
        if (nested := mean_loss(np.concatenate(losses), is_class=is_class)) > stated:
            model = model.with_error(nested)
    if not np.isnan(stated) and len(set(sources[rows])) >= _FEWEST_OF_A_CLASS * outputs.shape[1]:
        return model, flaw(model.held_out_error, "on held-out runs")
    own = flaw(mean_loss(loss(model, rows), is_class=is_class), "on its own training runs")
    if own and method == "default" and np.isnan(stated):
        raise InputError(f"{own} Check the labels, record more or longer runs, or leave that label out.")
    return model, own or flaw(model.training_error, "on other parts of its training runs")


def fit_series(
    method: str,
    runs: Sequence[Signals],
    name: str,
    series: list[np.ndarray],
    taps: int | None,
    ridge: float | None,
) -> tuple[SeriesModel, str | None]:
    """A model of a label with a value for each frame, and a sentence that says so if it is no better than the mean."""
    if method != "default":
        raise InputError(
            f"{name} is a series in time, which the {method} method cannot read. Use the default one."
        )
    model, guess = SeriesModel.fit(runs, series, taps, ridge), np.nanstd(np.concatenate(series))
    flaw = (
        f"The readout cannot follow {name}: on held-out stretches its RMSE is {model.held_out_error:.3g}, "
        f"against {guess:.3g} by guessing."
    )
    return model, flaw if model.held_out_error > _NO_SKILL_IN_TIME * guess else None
