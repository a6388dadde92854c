"""Whether a recording resembles the training runs, since a readout gives a number either way."""

from collections.abc import Sequence

import numpy as np

from kappafold.origami.readout.features import Features
from kappafold.origami.readout.gaps import completed, usually_seen

# A marker may pass the ends of its training range by this share of the range.
_MARGIN = 0.3
# The pose must lie in the ellipsoid of so many standard deviations of the training poses, thickened by a
# share of their extent.
_DEVIATIONS = 6.0
_BEND = 0.15
_LEAST_BEND = 0.005
_FREQUENCY_RATIO = 1.1
_SWING_RATIO = 2.0
_SEEN_SHARE = 0.8


def unlike_training(
    run: np.ndarray, training: np.ndarray, peers: np.ndarray, levels: int, markers: Sequence[str], unit: str
) -> list[str]:
    """How the features of `run` (markers, kinds) differ from all of `training` (runs, markers, kinds).

    Its pose is compared with those of `peers` (runs,) alone. `levels` is the fewest values that any of
    the readout's numbers was trained on.
    """
    trained = usually_seen(training)
    seen = trained & ~np.isnan(run[:, 0])
    if seen.sum() <= _SEEN_SHARE * trained.sum():
        return [f"it shows only {seen.sum()} of the {trained.sum()} markers"]
    whole = completed(training[:, seen].reshape(len(training), -1)).reshape(len(training), seen.sum(), -1)
    new, known = Features.of(run[seen]), Features.of(whole)
    # The calmest markers' ripple is the camera's noise; one frame's worth covers the error of any average.
    # Without noise, what the swing leaks into the pose takes its place.
    noise = max(np.quantile(new.ripple, 0.1), np.quantile(known.ripple, 0.1), 0.005 * known.swing.max(), 1e-9)
    return [
        *_pose_faults(new.pose, known.pose[peers], levels, noise, np.array(markers)[seen], unit),
        *_motion_faults(new, known, noise, unit),
    ]


def _pose_faults(
    pose: np.ndarray, known: np.ndarray, levels: int, noise: float, names: np.ndarray, unit: str
) -> list[str]:
    low, high = known.min(axis=0), known.max(axis=0)
    travel = np.linalg.norm(high - low, axis=1)
    beyond = np.linalg.norm(pose - np.clip(pose, low, high), axis=1)
    excess = beyond / (_MARGIN * travel + 0.01 * travel.max() + 2 * noise)
    if excess.max() > 1:
        worst = excess.argmax()
        return [
            f"{names[worst]} sits {beyond[worst]:.3g} {unit} from anywhere that it sat in training, "
            "as after another load or a moved camera"
        ]
    centre = known.mean(axis=0)
    offset = (pose - centre).ravel()
    _, sizes, axes = np.linalg.svd((known - centre).reshape(len(known), -1), full_matrices=False)
    # Two values of a label show a straight line of poses, and each further one shows more of its bend.
    unknown_bend = max(_BEND ** (levels - 1), _LEAST_BEND)
    slack = unknown_bend * np.linalg.norm(travel) + 0.3 * noise * np.sqrt(pose.size)
    reach = (_DEVIATIONS * sizes) ** 2 / len(known)
    if offset @ offset - ((axes @ offset) ** 2 * reach / (reach + slack**2)).sum() > slack**2:
        return ["the sheet bends in a way that no training run shows, as under a load at another position"]
    return []


def _motion_faults(new: Features, known: Features, noise: float, unit: str) -> list[str]:
    faults = []
    swing, swings = (np.sqrt((run.swing**2).sum(axis=-1).mean(axis=-1)) for run in (new, known))
    if not swings.min() / _SWING_RATIO - noise <= swing <= swings.max() * _SWING_RATIO + noise:
        faults.append(f"it swings by {swing:.3g} {unit}, against {_span(swings)} {unit} in training")
    # Markers that hardly move have no frequency to compare.
    moving = known.shared_frequency_hz[(known.purity > 1).any(axis=-1)]
    if moving.size and (new.purity > 1).any():
        frequency = new.shared_frequency_hz
        if not moving.min() / _FREQUENCY_RATIO <= frequency <= moving.max() * _FREQUENCY_RATIO:
            faults.append(f"it moves at {frequency:.3g} Hz, against {_span(moving)} Hz in training")
    return faults


def _span(values: np.ndarray) -> str:
    low, high = f"{values.min():.2g}", f"{values.max():.2g}"
    return low if low == high else f"{low} to {high}"
