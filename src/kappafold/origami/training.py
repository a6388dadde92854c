"""Training a readout on labelled runs."""

import logging
import statistics
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from kappafold._core.errors import InputError
from kappafold._core.process import one_blas_thread
from kappafold.origami.labels import Label, Target, as_series, is_series
from kappafold.origami.preparation import settings_of
from kappafold.origami.readout.methods import METHODS, Windowed
from kappafold.origami.readout.model import Readout
from kappafold.origami.readout.regression import FeatureModel
from kappafold.origami.readout.setup import Setup, Trim
from kappafold.origami.readout.skill import fit_and_judge, fit_series
from kappafold.origami.readout.windows import FEWEST_FRAMES, Windows
from kappafold.origami.signals import Run

# The windows of `follow` hold so many periods of the lowest frequency that is read, if half a training run does.
_PERIODS, _FEWEST_PERIODS = 100, 12


def fit(
    runs: Sequence[Run] | Run,
    labels: Mapping[str, Any],
    *,
    method: str = "default",
    trim_s: Trim = 0,
    window_s: float | None = None,
    markers: Sequence[str] | None = None,
    exclude: Sequence[str] = (),
    classes: Collection[str] = (),
    taps: int | None = None,
    ridge: float | None = None,
) -> Readout:
    """Train a readout that estimates each of `labels` from a run.

    If it does not tell a label's values apart, that is logged, and it flags each of its estimates. A default
    readout that misses its own training runs, and has too few of them to state an error, is refused.

    Args:
        runs: Recordings or `Signals` with the same markers or channels, unit and frame rate. One is enough if all
            labels are series.
        labels: For each name, such as "mass_g", a value for each run. Text is a class. A run whose value is
            None, NaN or "" is left out for that name. An array (T,) for each run is a series in time.
        method: "default" reads the pose, the transfer function or a resonance, whichever tells the label best.
            "linear" is the paper's readout. "pose" uses no motion, as a baseline for what the vibration adds.
        trim_s: Seconds to drop from each end of every run, or from (start, end), now and in later estimates.
        window_s: The length of the windows. By default, two periods of the slower runs' motion, or more for a spectrum.
        markers: The names of the only markers or channels to use.
        exclude: The names of markers or channels to leave out.
        classes: Labels whose numbers are names, such as positions 1 to 8.
        taps: How many frames, the present one included, a series is read from. By default cross-validation picks.
        ridge: The penalty for a series, on standardised channels and beside the mean squared error. Likewise.
    """
    if method not in METHODS:
        raise InputError(f"method is {method!r}, and must be one of {', '.join(METHODS)}.")
    if not hasattr(labels, "items") or not len(labels):
        raise InputError('labels must give a value for each run, as in {"mass_g": [3, 16]}.')
    if isinstance(runs, Run):
        runs, labels = [runs], {name: [values] for name, values in labels.items()}
    runs, labels = list(runs), {str(name): values for name, values in labels.items()}
    if strangers := {type(run).__name__ for run in runs if not isinstance(run, Run)}:
        raise InputError(f"The runs must be Recordings or Signals, not {', '.join(sorted(strangers))}.")
    classes, frames = [classes] if isinstance(classes, str) else classes, [len(run.time_s) for run in runs]
    if len(runs) < 2 and not all(_is_series_of(values, frames) for values in labels.values()):
        raise InputError(
            "A readout needs a list of at least two runs with different labels, or a label for each frame."
        )
    series = {name: as_series(name, values, frames) for name, values in labels.items() if is_series(values)}
    if unknown := [name for name in classes if name not in labels or name in series]:
        raise InputError(
            f"classes names {', '.join(unknown)}, which is no label with one value for each run."
        )
    if not series and (taps is not None or ridge is not None):
        raise InputError("taps and ridge are for a label that is a series in time, and there is none.")
    taught = [
        Label.of(name, labels[name], len(runs), is_class=name in classes)
        for name in labels
        if name not in series
    ]
    targets = {label.name: label.target for label in taught}
    setup, names = Setup.of(runs, markers, trim_s, exclude), [f"Run {n + 1}" for n in range(len(runs))]
    _check_frequencies(taught, setup.fps)
    if taught:
        windowed = Windowed.for_training(runs, setup, names, window_s)
    else:
        windows = Windows.overlapping(FEWEST_FRAMES / setup.fps, setup.fps)
        windowed = Windowed(list(map(setup.trimmed, runs, names)), windows)

    # The matrices are so small that more threads only wait for each other.
    with one_blas_thread():
        fits = {label.name: fit_and_judge(method, windowed, label, taught) for label in taught}
    for name, values in series.items():
        kept = [
            y[np.isin(run.time_s, part.time_s)]
            for y, run, part in zip(values, runs, windowed.runs, strict=True)
        ]
        targets[name] = Target.of_series(name, kept)
        # numpy's and scipy's pools of threads would take turns, and each spin while the other works.
        with one_blas_thread():
            fits[name] = fit_series(method, windowed.runs, name, kept, taps, ridge)
    models, verdicts = zip(*(fits[name] for name in labels), strict=True)
    for flaw in (flaws := list(filter(None, verdicts))):
        logging.getLogger("kappafold").warning(flaw)
    durations_s = [run.duration_s for run in windowed.runs]
    return Readout(
        method,
        setup,
        windowed.windows,
        tuple(targets[name] for name in labels),
        models,
        windowed.features.mean(axis=1) if taught else None,
        settings_of(runs[0]),
        flaws,
        statistics.median(durations_s),
        0.0 if window_s else _span_s(models, min(durations_s), setup.fps),
    )


def _is_series_of(values: Any, frames: Sequence[int]) -> bool:
    return is_series(values) and len(values) == len(frames) and np.size(next(iter(values))) > FEWEST_FRAMES


def _check_frequencies(labels: Sequence[Label], fps: float) -> None:
    for label in labels:
        if label.is_frequency and (fastest := label.levels()[-1]) >= fps / 2:
            raise InputError(
                f"{label.name} goes up to {fastest:g} Hz, and {fps:.4g} frames a second show all from "
                f"{fps / 2:.4g} Hz up as lower frequencies. Record faster, or leave out those runs or that label."
            )


def _span_s(models: Sequence[Any], shortest_s: float, fps: float) -> float:
    """How long a window of `follow` has to be for the spectra that `models` take, or 0 if they take none."""
    period_s = 1 / min((m.extractor.lowest_hz for m in models if isinstance(m, FeatureModel)), default=np.inf)
    span_s = max(min(_PERIODS * period_s, shortest_s / 2), min(_FEWEST_PERIODS * period_s, shortest_s))
    return int(span_s * fps + 1e-6) / fps
