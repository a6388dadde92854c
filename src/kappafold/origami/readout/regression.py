"""The default readout of one label: the estimator that does best in training, and others to fall back on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from kappafold.origami.labels import Label
from kappafold.origami.readout.curves import Curves
from kappafold.origami.readout.estimator import OF_SINES, POSE, TRUST, Estimator, Reading, arbitrate
from kappafold.origami.readout.extractor import Extractor, is_steady
from kappafold.origami.readout.features import Features
from kappafold.origami.readout.folds import NO_SKILL, guessing_error
from kappafold.origami.readout.observations import Observations
from kappafold.origami.readout.selection import of_sines
from kappafold.origami.readout.training_set import EXACT, Trained, TrainingSet

# The preferred estimator stays while its error is under this share of a guess's, or the second with too few tests.
_GOOD_ENOUGH, _GOOD_ENOUGH_UNTESTED = 0.02, 0.1
# With more values than this, the runs may each have a load and a position of their own, and form no series.
_MANY_VALUES = 8


@dataclass(frozen=True, eq=False)
class FeatureModel:
    """A fitted default readout for one label.

    Attributes:
        estimators: The usual one, and then those that check it and stand in for it.
        spread: The label's standard deviation in training.
        held_out_error: RMSE, or the share of wrong classes, or NaN where too few recordings could be held out.
        training_error: In that case, the same on parts of the training runs that it was not fitted to.
        poses: If the usual estimator reads the pose, its curves, which tell whether a pose can be trusted.
    """

    extractor: Extractor
    estimators: tuple[Estimator, ...]
    spread: float
    held_out_error: float
    training_error: float = np.nan
    poses: Curves | None = None

    @classmethod
    def fit(
        cls,
        observed: Observations,
        label: Label,
        sources: np.ndarray,
        others: Sequence[Label] = (),
        *,
        pose_only: bool = False,
        quick: bool = False,
    ) -> "FeatureModel":
        """Fit `label` to the `observed` runs. `quick` tries only the simplest of pose, amplitude and frequency.

        `sources` (runs,) numbers the recordings that the runs were cut from, and `others` are their other labels.
        """
        outputs, others = label.outputs, [other for other in others if other.name != label.name]
        extractor, examples = Extractor.of_sines(observed)
        runs = TrainingSet.of(examples, outputs, sources, others)
        sines = runs.regression(partial(of_sines, pose_only=pose_only, quick=quick), by_class=True)
        ways = [sines]
        if not (pose_only or quick):
            steady = is_steady(observed.features[:, :, extractor.used])
            if not (steady and sines.name == "frequency" and sines.error < EXACT * guessing_error(outputs)):
                extractor, examples = extractor.with_vibration(observed, examples, outputs, steady=steady)
                runs = replace(runs, examples=examples)
                ways = _in_order_of_preference(runs, sines, extractor)
                ways = _with_second_opinions(_best(ways, runs), ways, runs)
        estimators, usual = tuple(way.estimator for way in ways), ways[0]
        extractor = extractor.only_for(set().union(*(estimator.features for estimator in estimators)))
        poses = runs.curves(POSE).estimator.steps[0] if usual.name == POSE and len(ways) > 1 else None
        return cls(
            extractor, estimators, float(outputs.std()), usual.held_out_error, usual.training_error, poses
        )

    @property
    def used(self) -> np.ndarray:
        """(sensors,) False for a sensor that was hidden in over a tenth of the training runs."""
        return self.extractor.used

    @property
    def reads(self) -> str:
        """What the label is usually read from."""
        return self.estimators[0].name

    def classes_of(self, runs: Features) -> np.ndarray:
        """(runs,) the class that the sines of `runs` (runs, sensors) suggest."""
        inputs = runs[:, self.used].filled(self.extractor.examples).inputs()
        return self.estimators[0].opinion(inputs).outputs.argmax(axis=1)

    def predict(self, observed: Observations) -> Reading:
        """Its outputs for each of the `observed` runs, with NaN where too little was seen."""
        return arbitrate(self.estimators, self.poses, self.extractor.inputs(observed), self.spread)

    def with_error(self, error: float) -> "FeatureModel":
        """The same, after a stricter test gave this `held_out_error`."""
        first, *others = self.estimators
        wider = replace(first, std=first.std * error / (self.held_out_error or error))
        return replace(self, estimators=(wider, *others), held_out_error=error)


def _in_order_of_preference(runs: TrainingSet, sines: Trained, extractor: Extractor) -> list[Trained]:
    """Every way to read the label. Of two that do about as well in training, the earlier is likelier to hold later."""
    steady, resonance, transfer = extractor.edges_hz is None, None, None
    if extractor.resonance:
        resonance = runs.on("resonance", "decay" if extractor.resonance.law == "decay" else "resonance")
    is_sheet = runs.examples.axes > 1 and extractor.used.sum() > 2
    # Only curves can check a pose, so they stay where the pose is good enough to be the usual choice.
    checks_pose = (
        is_sheet and sines.name == POSE and sines.error < _GOOD_ENOUGH * guessing_error(runs.outputs)
    )
    # Bands make so many columns that only held-out runs can tell a fit from chance.
    if runs.differ_in("transfer") and (steady or runs.folds.held_out):
        transfer = runs.on("transfer") if runs.is_class else runs.curves("transfer")
        many = len(np.unique(runs.outputs)) > _MANY_VALUES
        if transfer and many and not checks_pose and (regression := runs.on("transfer")):
            transfer = regression if 2 * regression.error < transfer.error else transfer
    spectrum = runs.on("spectrum") if runs.differ_in("spectrum") and runs.folds.enough else None
    if sines.name == "amplitude":
        ways = [resonance, transfer, sines]
    elif is_sheet if sines.name == POSE else steady:
        ways = [sines, resonance, transfer]
    else:
        # A plain channel's level may follow a label by chance, as a temperature does that creeps up during the tests.
        ways = [resonance, sines, transfer]
    guess = guessing_error(runs.outputs)
    # Without the middle one of three values, a transfer function's loop is a line, whose error says little.
    kept = [sines, transfer] if is_sheet and steady and len(np.unique(runs.outputs)) == 3 else [sines]
    return [
        way for way in [*ways, spectrum] if way and (way.error < guess or any(way is each for each in kept))
    ]


def _best(ways: list[Trained], runs: TrainingSet) -> Trained:
    """The first of `ways` that no later one beats by more than luck. Without skill, the sines are left."""
    guess, held_out = guessing_error(runs.outputs), runs.folds.held_out
    luck = np.exp(1.5 / np.sqrt(max(held_out, 1)))
    best, *others = [way for way in ways if way.error < NO_SKILL * guess] or [
        w for w in ways if w.name in OF_SINES
    ]
    for way in others:
        # A resonance has a law behind it, which a lucky fit to a few held-out runs must not displace.
        is_tested = runs.folds.enough if best.name == "resonance" else held_out > 0
        margin = _GOOD_ENOUGH if is_tested else _GOOD_ENOUGH_UNTESTED
        if luck * way.error + margin * guess < best.error:
            best = way
    return best


def _with_second_opinions(best: Trained, ways: list[Trained], runs: TrainingSet) -> list[Trained]:
    """`best`, the ways that drift misleads less, and those that are good enough to stand in for it."""
    if runs.is_class or not runs.folds.held_out:
        return [best]
    guess = guessing_error(runs.outputs)
    # The curves of a transfer function hold for the trained drives alone.
    enough = (
        NO_SKILL * guess
        if best.name == "transfer"
        else min(2 * best.error, NO_SKILL * guess) * runs.folds.enough
    )
    # Of a regression on the transfer function, nothing says when it has left what it was trained on.
    ways = [way for way in ways if way.name != "transfer" or isinstance(way.estimator.steps[0], Curves)]
    others = [way for way in ways if TRUST.index(way.name) > TRUST.index(best.name) or way.error < enough]
    if best.name == POSE and runs.has_positions and (blend := runs.blend()).error < guess:
        others.append(blend)
    return [best, *(way for way in others if way is not best)]
