"""One way of reading a label, and the choice between several ways when they disagree."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from kappafold.origami.readout.curves import Curves
from kappafold.origami.readout.features import Inputs

POSE, BLEND = "pose", "blended pose"
TRUST = ("spectrum", POSE, "amplitude", "frequency", BLEND, "transfer", "decay", "resonance")
"""What an estimator can read, from that which drift misleads most easily to that which it misleads least."""
OF_SINES = TRUST[1:5]
"""Those that come from each sensor's own sine, and so depend on its offset or on the drive's strength."""

# Estimates disagree if they lie so many of their joint likely errors apart.
_APART = 3.0
# Curves miss a value between the trained ones by about this share of what they miss a held-out one by.
_BETWEEN = 0.3
# The evidence that a drift needs where the load was trained at one position. This, and how the distances are weighed
# against each other below, is fitted to simulated drifts and new positions.
_FOR_DRIFT = 0.3
# An estimate is strained if it lies unusually far from its curves, and its likely error
# passes this share of the label's spread.
_STRAINED = 0.25
_FEW_CHANNELS = 8
# This stands for the distance from a curve that does not exist.
_FAR = 1e3


class Opinion(NamedTuple):
    """One estimator's view of some runs.

    Attributes:
        outputs, std: (runs, outputs) and (runs,).
        error: (runs,) the likely error, which is known even where there is no `std` to state.
        distance, rival_distance, claim_distance: (runs,) as in `Located`, or NaN for an estimator without curves.
    """

    outputs: np.ndarray
    std: np.ndarray
    error: np.ndarray
    distance: np.ndarray
    rival_distance: np.ndarray
    claim_distance: np.ndarray


@dataclass(frozen=True, eq=False)
class Estimator:
    """A fitted regression or classifier.

    Attributes:
        name: What it reads, which is one of `TRUST`.
        steps: One regression, classifier or `Curves`; or a classifier, and then a regression for each of its classes.
        std: (regressions,) each one's standard uncertainty, or NaN where too few recordings could be held out.
        error: Its RMSE or its share of wrong classes, on as many held-out runs as there were, or else from noise.
    """

    name: str
    steps: tuple[Any, ...]
    std: np.ndarray
    error: float

    @property
    def features(self) -> set[str]:
        """The names of the inputs that it takes."""
        return {name for step in self.steps for name in step.features}

    def opinion(self, inputs: Inputs, claims: np.ndarray | None = None) -> Opinion:
        """Its estimates. Curves also test the `claims` (runs,) of another estimator."""
        first, *regressions = self.steps
        group = np.zeros(len(inputs["pose"]), int)
        if isinstance(first, Curves):
            values, width, *distances = first.locate(inputs, claims)
            error = np.hypot(width, _BETWEEN * self.error)
            return Opinion(values[:, None], np.maximum(self.std[0], error), error, *distances)
        outputs = first.predict(inputs)
        if regressions:
            group = outputs.argmax(axis=1)
            outputs = np.array([each.predict(inputs) for each in regressions])[group, np.arange(len(group))]
        return Opinion(outputs, self.std[group], np.full(len(group), self.error), *[np.nan * group] * 3)


class Reading(NamedTuple):
    """What a model makes of some runs.

    Attributes:
        outputs, std: (runs, outputs) and (runs,), from the estimator that was chosen for each run.
        names: What each estimator reads, starting with the usual choice.
        chosen: (runs,) the number of the estimator.
        each: (estimators, runs, outputs) all their outputs.
        dissents: (estimators, runs) whether each disagrees with the chosen one.
        strained: (runs,) whether the chosen one's features are too far from those of training to go by.
    """

    outputs: np.ndarray
    std: np.ndarray
    names: tuple[str, ...]
    chosen: np.ndarray
    each: np.ndarray
    dissents: np.ndarray
    strained: np.ndarray

    @classmethod
    def single(cls, name: str, outputs: np.ndarray) -> "Reading":
        """That of a model with one way of reading and no uncertainty."""
        zeros = np.zeros(len(outputs), int)
        return cls(outputs, np.nan * zeros, (name,), zeros, outputs[None], zeros[None] > 0, zeros > 0)


def arbitrate(
    estimators: tuple[Estimator, ...], poses: Curves | None, inputs: Inputs, spread: float
) -> Reading:
    """The first estimator's outputs, except for runs in which it has none or a more trusted one overrules it.

    `poses` are the curves of the training poses, and `spread` is the label's standard deviation in training.
    """
    names, best = tuple(one.name for one in estimators), estimators[0].opinion(inputs)
    opinions, chosen = [best] * len(names), np.zeros(len(best.std), int)
    trust = np.array([TRUST.index(name) for name in names])
    off = poses.locate(inputs).distance - poses.usual_distance if poses else np.nan * chosen
    for number in 1 + np.argsort(trust[1:]):
        opinions[number] = other = estimators[number].opinion(inputs, best.outputs[:, 0])
        overrules = _apart(other, best)
        if poses and names[number] == "transfer":
            overrules |= off > poses.usual_distance
            if BLEND in names:
                overrules = _rather_drift_than_new_position(other, best, poses, inputs, overrules)
            else:
                # Drift takes the pose further off its curve than the transfer function, which misfits the pose's value.
                overrules &= (
                    off * np.minimum(other.claim_distance, _FAR) ** 2 > _FOR_DRIFT * other.distance**3
                )
        elif poses:
            overrules = _pose_gives_way(names[number], other, overrules, poses, off)
        stands_in = np.isnan(best.outputs[:, 0]) & ~np.isnan(other.outputs[:, 0])
        taken = stands_in | (overrules & (trust[number] > trust[chosen]))
        chosen = np.where(taken, number, chosen)
        best = Opinion(*(np.where(taken, new.T, old.T).T for new, old in zip(other, best, strict=True)))
    usual = np.array([getattr(one.steps[0], "usual_distance", np.inf) for one in estimators])[chosen]
    strained = (best.distance > _APART * usual) & (best.error > _STRAINED * spread)
    each, dissents = (
        np.array([one.outputs for one in opinions]),
        np.array([_apart(one, best) for one in opinions]),
    )
    return Reading(best.outputs, best.std, names, chosen, each, dissents, strained)


def _rather_drift_than_new_position(
    transfer: Opinion, pose: Opinion, poses: Curves, inputs: Inputs, suspect: np.ndarray
) -> np.ndarray:
    """(runs,) which of the `suspect` runs have a pose that has drifted, where the load may also be at a new position.

    After a drift the transfer function still lies near one curve and far from the next. At a new position it lies
    between them, and blends of the curves at the pose's value, which is in the trained range, fit both features.
    """
    if not suspect.any():
        return suspect
    claims = np.where(suspect, pose.outputs[:, 0], np.nan)
    # Creep can move the pose along its curves, so a very close fit of the pose proves no more than a close one.
    pose_misfit = np.hypot(poses.locate(inputs, claims).claim_distance, 0.015)
    misfits = pose_misfit, transfer.claim_distance, transfer.rival_distance
    outside = np.exp(10 * np.clip(_off_centre(claims, poses) - 0.5, 0, 0.5))
    return np.minimum(misfits, _FAR).prod(axis=0) * outside > transfer.distance**2.5


def _pose_gives_way(
    name: str, other: Opinion, apart: np.ndarray, poses: Curves, off: np.ndarray
) -> np.ndarray:
    """(runs,) whether to believe `other`, whose value may lie `apart`, where the pose is so far `off` its curves."""
    if name == BLEND:
        return off > np.where(apart, 0, 2 * poses.usual_distance)
    # A value far outside the range comes from the wrong mode. A few gauges can drift along their curve, and many not.
    plausible = _off_centre(other.outputs[:, 0], poses) < 0.7
    return apart & plausible & ((off > 0) | (len(poses.scale) <= _FEW_CHANNELS))


def _off_centre(values: np.ndarray, curves: Curves) -> np.ndarray:
    """How far `values` lie from the middle of the trained range, as a share of that range."""
    return abs(values - curves.levels[[0, -1]].mean()) / np.ptp(curves.levels)


def _apart(first: Opinion, second: Opinion) -> np.ndarray:
    return abs(first.outputs[:, 0] - second.outputs[:, 0]) > _APART * np.hypot(first.error, second.error)
