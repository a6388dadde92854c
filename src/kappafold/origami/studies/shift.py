"""The mean shift through which the paper's readout recognises a drive, against the camera's noise.

The time average of a linear readout is its value at the markers' mean positions. Those depend on the drive only
because the sheet is nonlinear, and by very little.
"""

from itertools import pairwise

import numpy as np

from kappafold.origami.noise import noise_level
from kappafold.origami.readout.gaps import seen_mean
from kappafold.origami.studies.data import StudyData
from kappafold.origami.studies.recognition import SequenceTrial
from kappafold.origami.studies.results import Score, Skipped, Task, root_mean_square

ENOUGH = 90
"""The percentage of right levels that counts as recognition."""

_FEWEST_MARKERS = 8
_MORE_NOISE = 2.0 ** np.arange(0, 6.1, 0.25)


def mean_shift(data: StudyData, found: dict[str, list[SequenceTrial]], seed: int) -> Task:
    """The shift between neighbouring levels, and recognition as noise is added to the runs."""
    if not found or data.setup.scales or len(data.setup.chosen) < _FEWEST_MARKERS:
        raise Skipped(
            f"It needs {_FEWEST_MARKERS} markers, and the runs for recognising frequency or amplitude."
        )
    trials, unit = {role: each[0] for role, each in found.items()}, data.setup.unit_of(data.setup.chosen[0])
    noise = float(
        np.median([noise_level(run.vertical) for trial in trials.values() for run in trial.training.runs])
    )
    scores, details = [Score("noise of a marker's height", unit, {"linear": noise})], {}
    for role, trial in trials.items():
        poses = dict(
            zip(
                trial.taught.values,
                (_mean_pose(run.vertical, data.control) for run in trial.training.runs),
                strict=True,
            )
        )
        frames = min(len(run.time_s) for run in trial.training.runs)
        shifts = {}
        for low, high in pairwise(sorted(poses)):
            # Noise adds this much to the square of a difference of two tapered means.
            square = root_mean_square(poses[high] - poses[low]) ** 2 - 3 * noise**2 / frames
            shifts[trial.taught.text(low, high)] = float(np.sqrt(max(square, 0)))
        scores += [
            Score(f"mean shift between {pair}", unit, {"linear": shift}) for pair, shift in shifts.items()
        ]
        # Exact runs start from a noise that any camera would have.
        totals = max(noise, 1e-3 * max(shifts.values())) * _MORE_NOISE
        added = np.sqrt(np.maximum(totals**2 - noise**2, 0))
        right = np.array([trial.right_percent("linear", noise=(size, seed)) for size in added])
        bearable = totals[np.minimum.accumulate(right) >= ENOUGH]
        name = f"most noise at which the {role} is {ENOUGH}% right"
        scores.append(Score(name, unit, {"linear": float(bearable[-1]) if len(bearable) else np.nan}))
        details[role] = {
            "unit": unit,
            "shifts": shifts,
            "noise": noise,
            "noises": totals,
            "right_percent": right,
        }
    setup = (
        "The paper's readout can tell drives apart only by the markers' mean heights, which a nonlinear sheet shifts a "
        "little. The shift is an RMS over the markers, relative to the shaker's, and 0 if the noise hides it. Noise is "
        "then added to the runs, and the readout is trained and tested anew. A dash means that the runs' own noise "
        "is too much already."
    )
    return Task("The mean shift against the camera's noise", setup, scores, details)


def _mean_pose(heights: np.ndarray, control: list[int]) -> np.ndarray:
    """(markers,) heights above the shaker's markers. A taper keeps unfinished cycles out of the mean."""
    above = heights - seen_mean(heights[:, control], axis=1)[:, None]
    taper = np.where(np.isnan(above), np.nan, np.hanning(len(above) + 2)[1:-1, None])
    return seen_mean(taper * above, axis=0) / seen_mean(taper, axis=0)
