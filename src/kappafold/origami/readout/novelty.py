"""Novelty detection: whether a run resembles the training runs, since a readout gives a number either way."""

import numpy as np

from kappafold.origami.readout.features import Features
from kappafold.origami.readout.setup import Setup

# A sensor's pose may pass the ends of its training range by this share of the range.
_MARGIN = 0.3
# The whole pose must lie within this many standard deviations of the training poses, along each of their axes.
_DEVIATIONS = 6.0
# It may leave their span by this share of their extent, since poses lie on a curve that few runs show poorly.
_BEND, _LEAST_BEND = 0.15, 0.005
_FREQUENCY_RATIO = 1.1
_AMPLITUDE_RATIO = 2.0
_SEEN_SHARE = 0.8


def unlike_training(
    run: Features, training: Features, peers: np.ndarray, levels: int, setup: Setup
) -> list[str]:
    """How the features of `run` (sensors,) differ from all of `training` (runs, sensors), in words.

    Its pose is compared with those of `peers` (runs,) alone. `levels` is the fewest values that any of
    the readout's numbers was trained on.
    """
    trained = training.usually_seen
    seen = trained & run.seen
    if seen.sum() <= _SEEN_SHARE * trained.sum():
        return [f"it shows only {seen.sum()} of the {trained.sum()} {setup.kind}s"]
    new, known = run[seen], training[:, seen].filled()
    # The calmest sensors' residual is their noise, and one frame's noise covers the error of any average.
    # Without noise, what the amplitude leaks into the pose takes its place.
    calmest = (np.quantile(each.residual_rms, 0.1) for each in (new, known))
    noise = max(*calmest, 0.005 * known.amplitude.max(), 1e-9)
    return [
        *_pose_faults(new.pose, known.pose[peers], levels, noise, np.flatnonzero(seen), setup),
        *_swing_faults(new, known, noise, setup),
        *frequency_faults(new, known),
    ]


def _pose_faults(
    pose: np.ndarray, known: np.ndarray, levels: int, noise: float, numbers: np.ndarray, setup: Setup
) -> list[str]:
    low, high = known.min(axis=0), known.max(axis=0)
    travel = np.linalg.norm(high - low, axis=1)
    beyond = np.linalg.norm(pose - np.clip(pose, low, high), axis=1)
    excess = beyond / (_MARGIN * travel + 0.01 * travel.max() + 2 * noise)
    if excess.max() > 1:
        worst = excess.argmax()
        name, scale = setup.chosen[numbers[worst]], setup.scales[numbers[worst]] if setup.scales else 1
        distance = f"{scale * beyond[worst]:.3g} {setup.unit_of(name)}".strip()
        return [
            f"{name} sits {distance} from anywhere that it sat "
            f"in training, as after another load or {'a drift of its zero' if setup.scales else 'a moved camera'}"
        ]
    centre = known.mean(axis=0)
    offset = (pose - centre).ravel()
    _, sizes, axes = np.linalg.svd((known - centre).reshape(len(known), -1), full_matrices=False)
    # Two values of a label show a straight line of poses, and each further one shows more of its bend.
    unknown_bend = max(_BEND ** (levels - 1), _LEAST_BEND)
    slack = unknown_bend * np.linalg.norm(travel) + 0.3 * noise * np.sqrt(pose.size)
    reach = (_DEVIATIONS * sizes) ** 2 / len(known)
    if offset @ offset - ((axes @ offset) ** 2 * reach / (reach + slack**2)).sum() > slack**2:
        what = "structure" if setup.scales else "sheet"
        return [f"the {what} bends in a way that no training run shows, as under a load at another position"]
    return []


def _swing_faults(new: Features, known: Features, noise: float, setup: Setup) -> list[str]:
    size, sizes = (np.sqrt((run.amplitude**2).sum(axis=-1).mean(axis=-1)) for run in (new, known))
    if sizes.min() / _AMPLITUDE_RATIO - noise <= size <= sizes.max() * _AMPLITUDE_RATIO + noise:
        return []
    unit = "times the usual RMS" if setup.scales else setup.unit
    return [f"it swings by {size:.3g} {unit}, against {_span(sizes)} {unit} in training"]


def frequency_faults(new: Features, known: Features) -> list[str]:
    """How the frequency of the run `new` (sensors,) differs from all of `known` (runs, sensors)."""
    moving = known.shared_frequency_hz[known.oscillates]
    if moving.size and new.oscillates:
        frequency = new.shared_frequency_hz
        if not moving.min() / _FREQUENCY_RATIO <= frequency <= moving.max() * _FREQUENCY_RATIO:
            return [f"it moves at {frequency:.3g} Hz, against {_span(moving)} Hz in training"]
    return []


def _span(values: np.ndarray) -> str:
    low, high = f"{values.min():.2g}", f"{values.max():.2g}"
    return low if low == high else f"{low} to {high}"
