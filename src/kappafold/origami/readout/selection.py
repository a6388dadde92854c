"""Model selection: which features a label is regressed on, and whether linearly."""

import numpy as np

from kappafold.origami.readout.examples import Examples, Weights
from kappafold.origami.readout.folds import NO_SKILL, Fitted, Folds, guessing_error, mean_loss

# A line that misses few runs by less than this share of a guess's error stays a line. One in a law of
# physics may miss them by more.
_STRAIGHT, _NEAR_A_LAW = 0.02, 0.15

Candidate = tuple[Weights, bool]
"""A model's features, and whether it is nonlinear."""

_POSE, _AMPLITUDE = {"pose": 1.0}, {"amplitude": 1.0}
_FREQUENCY, _PERIOD = {"frequency_hz": 1.0}, {"period_squared": 1.0}
# Beside the pose the amplitude weighs less, because it rises and falls through resonances as a load grows.
_CANDIDATES: list[Candidate] = [
    (_FREQUENCY, False),
    (_POSE, False),
    (_AMPLITUDE, False),
    (_POSE, True),
    ({"pose": 1, "amplitude": 0.1}, True),
    ({"amplitude": 1, "residual_rms": 1, "frequency_hz": 0.3}, True),
]


def choose(
    examples: Examples, outputs: np.ndarray, folds: Folds, simplest: Candidate, others: list[Candidate]
) -> Fitted:
    """The best regression or classifier of `outputs` (runs, outputs), by cross-validation.

    It is the `simplest`, unless one of the `others` is clearly better.
    """
    is_class = outputs.shape[1] > 1

    def error(fit: Fitted) -> float:
        return mean_loss(fit.loss, is_class=is_class)

    fallback = examples.fit(outputs, *simplest, folds.splits)
    if not folds.enough or error(fallback) == 0:
        return fallback
    best = min((examples.fit(outputs, *each, folds.splits, tune=True) for each in others), key=error)
    # The best of many wins by luck on few runs, so it has to win by more than chance would give it.
    return best if error(best) * np.exp(1 / np.sqrt(folds.held_out)) < error(fallback) else fallback


def choose_from_few(
    examples: Examples, outputs: np.ndarray, folds: Folds, best: Candidate, others: list[Candidate]
) -> tuple[Fitted, float]:
    """A model for runs that are too few to choose by their `folds`, and its `error_on_other_windows`.

    It bends only where a line clearly misses the runs, and takes other features only where the simplest fails.
    """
    error, guess = examples.error_on_other_windows(outputs, *best), guessing_error(outputs)
    if len(np.unique(outputs)) > 2 and error > _STRAIGHT * guess:
        curved = examples.error_on_other_windows(outputs, best[0], True)
        if curved < error / 2 and not _keeps_its_law(examples, outputs, folds, best[0], error):
            best, error = (best[0], True), curved
    if error > NO_SKILL * guess:
        errors = [examples.error_on_other_windows(outputs, *each) for each in others]
        if min(errors) < NO_SKILL / 2 * guess:
            best, error = others[np.argmin(errors)], min(errors)
    return examples.fit(outputs, *best, folds.splits), error


def _keeps_its_law(
    examples: Examples, outputs: np.ndarray, folds: Folds, weights: Weights, error: float
) -> bool:
    """Whether a resonance stays with the line that physics gives it, since it is near and no worse on held-out runs."""
    if "resonance" not in weights or outputs.shape[1] > 1 or error > _NEAR_A_LAW * guessing_error(outputs):
        return False
    line, curve = (
        mean_loss(examples.fit(outputs, weights, bends, folds.splits).loss) for bends in (False, True)
    )
    return line < 2 * curve


def of_sines(
    examples: Examples, outputs: np.ndarray, *, pose_only: bool, quick: bool
) -> tuple[Candidate, list[Candidate]]:
    """The simplest model of the pose, amplitude and frequency, and its rivals. `quick` leaves out other features."""
    feature = _POSE if pose_only else _simplest_feature(examples, outputs)
    simplest, rivals = of_feature(examples, outputs, *feature)
    return simplest, rivals if pose_only or quick else _CANDIDATES


def of_feature(examples: Examples, outputs: np.ndarray, name: str) -> tuple[Candidate, list[Candidate]]:
    """The simplest model of one feature, and its rivals. Those of a resonance include the higher modes."""
    # A class needs two runs to show a covariance of its own.
    simplest = {name: 1.0}, outputs.shape[1] > 1 and outputs.sum(axis=0).min() > 1
    modes = examples.inputs["modes"] if name == "resonance" else np.zeros((0, 0))
    names = [name, "modes"] if modes.shape[1] > 1 and not np.isnan(modes).any() else [name]
    return simplest, [({each: 1.0}, nonlinear) for each in names for nonlinear in (False, True)]


def _simplest_feature(examples: Examples, outputs: np.ndarray) -> Weights:
    """The feature that follows the label most simply.

    A drive's frequency shows as itself. Its stroke scales every sensor's amplitude, also on the shaker, and hardly
    moves the pose. A load moves the pose nearly in proportion, and changes amplitudes in no simple way.
    """
    inputs, centred = examples.inputs, outputs - outputs.mean(axis=0)
    regress = np.linalg.pinv(centred, rcond=1e-10)

    def explained(values: np.ndarray) -> np.ndarray:
        """Each column's standard deviation, as far as the label accounts for it."""
        return (centred @ (regress @ (values - values.mean(axis=0)))).std(axis=0)

    frequency, period = inputs["frequency_hz"], inputs["period_squared"]
    if explained(frequency) > max(0.02 * frequency.mean(), 3 * examples.noise("frequency_hz")[0]):
        straight, bent = (float(explained(each)[0] / each.std()) for each in (frequency, period))
        if max(straight, bent) > 0.97:
            # Two values fit either, and a label that rises as the frequency falls is likely a mass.
            falls = np.sign(centred[:, 0] @ period[:, 0])
            return _PERIOD if bent > straight - 1e-9 * falls and outputs.shape[1] == 1 else _FREQUENCY
    pose, amplitude = explained(inputs["pose"]), explained(inputs["amplitude"])
    sizes = np.linalg.norm(inputs["amplitude"].reshape(len(outputs), -1, examples.axes), axis=2)
    # Sensors that stand still, such as reference markers, have no amplitude to scale.
    moving = sizes.mean(axis=0) > 0.1 * sizes.mean()
    gains = explained(np.log(sizes[:, moving] + 1e-12))
    all_scale = moving.any() and gains.min() > 0.4 * np.median(gains)
    pose_is_noise = np.linalg.norm(pose / examples.noise("pose")) < np.sqrt(len(pose) / len(outputs))
    amplitude_leads = np.linalg.norm(amplitude) > 3 * np.linalg.norm(pose)
    return _AMPLITUDE if amplitude_leads and (all_scale or pose_is_noise) else _POSE
