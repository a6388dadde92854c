"""Training a readout on labelled runs."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from kappafold._core.errors import InputError
from kappafold.origami.readout.features import FEWEST_FRAMES, natural_window_s
from kappafold.origami.readout.gaps import seen_mean
from kappafold.origami.readout.methods import METHODS, Described, fit_model
from kappafold.origami.readout.model import Readout
from kappafold.origami.readout.setup import Setup, Trim
from kappafold.origami.readout.targets import Target, is_blank
from kappafold.origami.recording import Recording


def fit(
    runs: Sequence[Recording],
    labels: Mapping[str, Any],
    *,
    method: str = "default",
    trim_s: Trim = 0,
    window_s: float | None = None,
    markers: Sequence[str] | None = None,
    classes: Collection[str] = (),
) -> Readout:
    """Train a readout that estimates each of `labels` from a recording.

    Args:
        runs: Recordings with the same markers, unit and frame rate, seen from one camera position.
        labels: For each name, such as "mass_g", a value for each run. Text is a class. A run whose value is
            None, NaN or "" is left out for that name.
        method: "default" regresses on each marker's pose, swing and frequency. "linear" is the paper's
            readout. "pose" is the default without the motion, a baseline for what the vibration adds.
        trim_s: Seconds to drop from each end of every run, or from (start, end), now and in later estimates.
        window_s: The length of the windows. By default, two periods of the slower runs' motion.
        markers: Use only these markers.
        classes: Labels whose numbers are names, such as positions 1 to 8.
    """
    if method not in METHODS:
        raise InputError(f"method is {method!r}, and must be one of {', '.join(METHODS)}.")
    if isinstance(runs, Recording) or len(runs := list(runs)) < 2:
        raise InputError("A readout needs a list of at least two runs with different labels.")
    if strangers := {type(run).__name__ for run in runs if not isinstance(run, Recording)}:
        raise InputError(f"The runs must be Recordings, not {', '.join(sorted(strangers))}.")
    columns = _columns(labels, len(runs), classes)
    targets = tuple(Target.of(name, values, is_class=name in classes) for name, values in columns.items())
    setup = Setup.of(runs, markers, trim_s)
    described = describe(runs, setup, window_s, [f"Run {number + 1}" for number in range(len(runs))])
    models = []
    for target in targets:
        labelled = [not is_blank(value) for value in columns[target.name]]
        outputs = target.encode(columns[target.name][labelled])
        groups = [other.encode(columns[other.name][labelled]) for other in targets if other.is_class]
        models.append(fit_model(method, described.inputs(method)[labelled], outputs, groups))
    training = seen_mean(described.windows, axis=1)
    return Readout(method, setup, described.window_s, targets, tuple(models), training)


def describe(
    runs: Sequence[Recording], setup: Setup, window_s: float | None, names: Sequence[str]
) -> Described:
    """Check, trim and window training runs, which are called `names` in errors."""
    kept = [setup.trimmed(run, name) for run, name in zip(runs, names, strict=True)]
    shortest_s = min(run.duration_s for run in kept)
    if window_s is None:
        window_s = natural_window_s(kept)
    elif not FEWEST_FRAMES - 0.5 <= window_s * setup.fps <= shortest_s * setup.fps + 0.5:
        raise InputError(
            f"The window is {window_s:g} s, and must lie between {FEWEST_FRAMES} frames "
            f"({FEWEST_FRAMES / setup.fps:.3g} s) and the shortest run's {shortest_s:.3g} s."
        )
    described = Described(kept, float(window_s))
    blind = np.isnan(described.windows[..., 0]).all(axis=(1, 2))
    if blind.any():
        raise InputError(
            f"No marker is seen for half of a window in: {', '.join(np.array(names)[blind])}. "
            "Track those runs again, or leave them out."
        )
    return described


def _columns(labels: Mapping[str, Any], runs: int, classes: Collection[str]) -> dict[str, np.ndarray]:
    if not hasattr(labels, "items") or not len(labels):
        raise InputError('labels must give a value for each run, as in {"mass_g": [3, 16]}.')
    columns = {str(name): np.asarray(values, dtype=object) for name, values in labels.items()}
    for name, values in columns.items():
        if values.shape != (runs,):
            raise InputError(f"{name} has shape {values.shape}, and needs one value for each of {runs} runs.")
    if unknown := [
        name for name in ([classes] if isinstance(classes, str) else classes) if name not in columns
    ]:
        raise InputError(f"classes names {', '.join(unknown)}, and the labels are {', '.join(columns)}.")
    return columns
