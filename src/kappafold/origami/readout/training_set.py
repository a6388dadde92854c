"""Fitting one label in each of the ways that the training runs allow."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from kappafold.origami.labels import Label
from kappafold.origami.readout.by_class import can_split, fit_by_class
from kappafold.origami.readout.curves import fit_curves, link_series
from kappafold.origami.readout.estimator import BLEND, Estimator
from kappafold.origami.readout.examples import Examples
from kappafold.origami.readout.folds import Fitted, Folds, mean_loss
from kappafold.origami.readout.selection import Candidate, choose, choose_from_few, of_feature

EXACT = 0.003
"""An error this small, as a share of the label's spread, leaves nothing to gain."""

# Holding a value out harms a class's own regression more than a single one, whose error counts this much more.
_HANDICAP = 1.4
# The share of the poses' variance that the drive alone can cause, by shifting the mean of a large swing.
_OTHER_CAUSES = 0.03
_NAMES = {"frequency_hz": "frequency", "period_squared": "frequency"}

Candidates = Callable[[Examples, np.ndarray], tuple[Candidate, list[Candidate]]]


class Trained(NamedTuple):
    """An estimator, and its error: on held-out recordings, or else on parts of the training runs. The other is NaN."""

    estimator: Estimator
    held_out_error: float
    training_error: float

    @property
    def name(self) -> str:
        """What the estimator reads."""
        return self.estimator.name

    @property
    def error(self) -> float:
        """What it is compared with others by."""
        return self.estimator.error


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """A label's training runs.

    Attributes:
        sources: (runs,) the units that are held out: recordings if they are `independent`, and else single runs.
        others: The runs' other labels.
    """

    examples: Examples
    outputs: np.ndarray
    sources: np.ndarray
    others: Sequence[Label]
    folds: Folds
    independent: bool

    @classmethod
    def of(
        cls, examples: Examples, outputs: np.ndarray, sources: np.ndarray, others: Sequence[Label]
    ) -> "TrainingSet":
        """`sources` (runs,) numbers the recordings that the runs were cut from."""
        if (folds := Folds.of(outputs, sources)).enough:
            return cls(examples, outputs, sources, others, folds, independent=True)
        # Pieces of too few recordings can still choose a model, but their error would flatter it.
        sources = np.arange(len(outputs))
        return cls(examples, outputs, sources, others, Folds.of(outputs, sources), independent=False)

    @property
    def is_class(self) -> bool:
        """Whether the label is a class."""
        return self.outputs.shape[1] > 1

    @property
    def has_positions(self) -> bool:
        """Whether the pose depends clearly on more than the label, as it does on a load's position."""
        poses = self.examples.inputs["pose"] / self.examples.noise("pose")
        powers = np.vander((self.outputs[:, 0] - self.outputs.mean()) / self.outputs.std(), 4)
        rest = poses - powers @ np.linalg.lstsq(powers, poses)[0]
        return bool(rest.var(axis=0).sum() > _OTHER_CAUSES * poses.var(axis=0).sum() + poses.shape[1])

    def differ_in(self, feature: str) -> bool:
        """Whether the runs have a `feature`, and differ in it by more than its noise."""
        if feature not in self.examples.inputs:
            return False
        squared = (self.examples.inputs[feature] / self.examples.noise(feature)).var(axis=0, ddof=1)
        return bool(squared.mean() > 2 or squared.max() > 25)

    def regression(
        self, candidates: Candidates, name: str | None = None, *, by_class: bool = False
    ) -> Trained:
        """The best of the `candidates`. With `by_class`, each class of another label may get its own."""
        examples, outputs, folds = self.examples, self.outputs, self.folds
        if not folds.enough:
            fit, noise = choose_from_few(examples, outputs, folds, *candidates(examples, outputs))
            return self._trained(name, (fit.model,), fit.loss, noise=noise)

        def regress(runs: np.ndarray | None, taught: np.ndarray) -> Fitted:
            # A classifier gets the number's folds too, since it must also serve values that it has not seen.
            if runs is None:
                return choose(examples, taught, folds, *candidates(examples, taught))
            own, own_folds = examples[runs], Folds.of(outputs[runs], self.sources[runs])
            return choose(own, taught[runs], own_folds, *candidates(own, taught[runs]))

        single = regress(None, outputs)
        options = [((single.model,), single.loss, np.zeros(len(outputs), int))]
        if by_class and not self.is_class and mean_loss(single.loss) > EXACT * outputs.std():
            classes = (other.outputs for other in self.others if other.classes)
            options += [
                fit_by_class(regress, examples, outputs, c) for c in classes if can_split(outputs, c, folds)
            ]
        errors = [mean_loss(loss, is_class=self.is_class) for _, loss, _ in options]
        best = int(np.argmin(np.nan_to_num([_HANDICAP * errors[0], *errors[1:]], nan=np.inf)))
        return self._trained(name, *options[best])

    def on(self, feature: str, name: str | None = None) -> Trained | None:
        """A regression on one `feature`, over the runs that have it, or None if those are too few."""
        has = ~np.isnan(self.examples.inputs[feature]).any(axis=1)
        if len(np.unique(self.outputs[has], axis=0)) < max(2, self.outputs.shape[1]):
            return None
        sources = self.sources[has] if self.independent else np.zeros(has.sum(), int)
        part = self if has.all() else TrainingSet.of(self.examples[has], self.outputs[has], sources, ())
        return part.regression(partial(of_feature, name=feature), name)

    def blend(self) -> Trained:
        """The regression for conditions between the trained ones, such as a load at a new position."""
        fit = self.examples.fit_blend(self.outputs[:, 0], self.folds.splits)
        return self._trained(BLEND, (fit.model,), fit.loss)

    def curves(self, feature: str) -> Trained:
        """Calibration curves of the "transfer" function or of the "pose"."""
        inputs, values = self.examples.inputs, self.outputs[:, 0]
        fit = fit_curves(
            feature, inputs, self.examples.noise(feature), values, self._series, self.folds.splits
        )
        # Where too little can be held out, the width that the noise gives counts too.
        widths = np.zeros(1) if self.folds.enough else fit.model.locate(inputs).width
        return self._trained(
            None, (fit.model,), fit.loss, noise=np.nan_to_num(widths, nan=np.ptp(values)).mean()
        )

    @cached_property
    def _series(self) -> np.ndarray:
        """(runs,) the series of each run, told by other labels and the drive first, and then by the pose."""
        examples = self.examples
        columns = [100 * np.log(examples.inputs["drive_hz"])]
        for other in self.others:
            codes = other.outputs if other.classes else np.nan_to_num(other.outputs)
            columns.append(10 * codes / (codes.std(axis=0) + 1e-300))
        for name, weight in ("pose", 1.0), ("transfer", 0.1):
            if name in examples.inputs:
                values = examples.inputs[name] / examples.noise(name)
                columns.append(weight * values / np.sqrt(values.var(axis=0).sum() + 100 * values.shape[1]))
        table = np.hstack(columns)
        return link_series(self.outputs[:, 0], table - table.mean(axis=0))

    def _trained(
        self,
        name: str | None,
        steps: tuple[Any, ...],
        loss: np.ndarray,
        group: np.ndarray | None = None,
        noise: float = np.nan,
    ) -> Trained:
        """From each run's held-out `loss` and its `group` of regression, and the error that `noise` alone causes."""
        feature = steps[-1].features[0]
        name, error = name or _NAMES.get(feature, feature), mean_loss(loss, is_class=self.is_class)
        if not self.folds.enough:
            return Trained(
                Estimator(name, steps, np.array([np.nan]), float(np.fmax(error, noise))), np.nan, noise
            )
        std = _uncertainty(
            loss, np.zeros(len(loss), int) if group is None else group, error, self.folds.held_out
        )
        if self.independent:
            return Trained(Estimator(name, steps, std, error), error, np.nan)
        return Trained(Estimator(name, steps, np.nan * std, error), np.nan, error)


def _uncertainty(loss: np.ndarray, group: np.ndarray, overall: float, held_out: int) -> np.ndarray:
    """Each group's held-out RMSE, drawn towards the overall one and widened where few runs were held out."""
    held = ~np.isnan(loss)
    total = partial(np.bincount, group[held], minlength=group.max() + 1)
    variance = (total(weights=loss[held]) + 2 * overall**2) / (total() + 2)
    return np.sqrt(variance * held_out / (held_out - 2))
