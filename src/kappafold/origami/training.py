"""Training a readout on labelled runs."""

import logging
import statistics
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from kappafold._core.errors import InputError
from kappafold.origami.labels import Label
from kappafold.origami.preparation import settings_of
from kappafold.origami.readout.methods import METHODS, Windowed
from kappafold.origami.readout.model import Readout
from kappafold.origami.readout.setup import Setup, Trim
from kappafold.origami.readout.skill import fit_and_judge
from kappafold.origami.signals import Run


def fit(
    runs: Sequence[Run],
    labels: Mapping[str, Any],
    *,
    method: str = "default",
    trim_s: Trim = 0,
    window_s: float | None = None,
    markers: Sequence[str] | None = None,
    classes: Collection[str] = (),
) -> Readout:
    """Train a readout that estimates each of `labels` from a run.

    If it does not tell a label's values apart, that is logged, and it flags each of its estimates. A default
    readout that misses its own training runs, and has too few of them to state an error, is refused.

    Args:
        runs: Recordings or `Signals` with the same markers or channels, unit, frame rate and camera position.
        labels: For each name, such as "mass_g", a value for each run. Text is a class. A run whose value is
            None, NaN or "" is left out for that name.
        method: "default" regresses on each marker's pose, amplitude and frequency. "linear" is the paper's
            readout. "pose" is the default without the motion, a baseline for what the vibration adds.
        trim_s: Seconds to drop from each end of every run, or from (start, end), now and in later estimates.
        window_s: The length of the windows. By default, two periods of the slower runs' motion.
        markers: The names of the only markers or channels to use.
        classes: Labels whose numbers are names, such as positions 1 to 8.
    """
    if method not in METHODS:
        raise InputError(f"method is {method!r}, and must be one of {', '.join(METHODS)}.")
    if isinstance(runs, Run) or len(runs := list(runs)) < 2:
        raise InputError("A readout needs a list of at least two runs with different labels.")
    if strangers := {type(run).__name__ for run in runs if not isinstance(run, Run)}:
        raise InputError(f"The runs must be Recordings or Signals, not {', '.join(sorted(strangers))}.")
    if not hasattr(labels, "items") or not len(labels):
        raise InputError('labels must give a value for each run, as in {"mass_g": [3, 16]}.')
    classes = [classes] if isinstance(classes, str) else classes
    if unknown := [name for name in classes if name not in labels]:
        raise InputError(f"classes names {', '.join(unknown)}, and the labels are {', '.join(labels)}.")
    taught = [
        Label.of(str(name), values, len(runs), is_class=name in classes) for name, values in labels.items()
    ]
    targets = tuple(label.target for label in taught)
    setup = Setup.of(runs, markers, trim_s)
    for label in taught:
        if label.is_frequency and (fastest := label.levels()[-1]) >= setup.fps / 2:
            raise InputError(
                f"{label.name} goes up to {fastest:g} Hz, and {setup.fps:.4g} frames a second show all from "
                f"{setup.fps / 2:.4g} Hz up as lower frequencies. Record faster, or leave out those runs or that label."
            )
    windowed = Windowed.for_training(runs, setup, [f"Run {n + 1}" for n in range(len(runs))], window_s)
    models, verdicts = zip(*(fit_and_judge(method, windowed, label, taught) for label in taught), strict=True)
    for flaw in (flaws := list(filter(None, verdicts))):
        logging.getLogger("kappafold").warning(flaw)
    training, tracking = windowed.features.mean(axis=1), settings_of(runs[0])
    trained_s = statistics.median(run.duration_s for run in windowed.runs)
    return Readout(method, setup, windowed.windows, targets, models, training, tracking, flaws, trained_s)
