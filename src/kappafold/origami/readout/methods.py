"""The three methods of readout behind one set of calls, on runs that are windowed once and fitted many times."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from kappafold._core.errors import InputError
from kappafold.origami.labels import Label
from kappafold.origami.readout.features import Features
from kappafold.origami.readout.gaps import padded
from kappafold.origami.readout.linear import AVERAGE_S, LinearModel
from kappafold.origami.readout.observations import Observations
from kappafold.origami.readout.regression import FeatureModel
from kappafold.origami.readout.setup import Setup
from kappafold.origami.readout.sines import natural_window_s
from kappafold.origami.readout.windows import FEWEST_FRAMES, Windows
from kappafold.origami.signals import Run, Signals

METHODS = ("default", "linear", "pose")

Samples = Any
"""What a method takes: heights (runs, frames, sensors) for "linear", else `Observations`."""


@dataclass(frozen=True, eq=False)
class Windowed:
    """Runs and their `Samples`, which are worked out at first use. Shorter runs are padded with NaN."""

    runs: Sequence[Signals]
    windows: Windows

    @classmethod
    def for_training(
        cls, runs: Sequence[Run], setup: Setup, names: Sequence[str], window_s: float | None = None
    ) -> "Windowed":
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
        windowed = cls(kept, Windows.overlapping(float(window_s), setup.fps))
        if (blind := ~windowed.features.seen.any(axis=(1, 2))).any():
            raise InputError(
                f"No {setup.kind} is seen for half of a window in: {', '.join(np.array(names)[blind])}. "
                "Check those runs for gaps, or leave them out."
            )
        return windowed

    @property
    def features(self) -> Features:
        """(runs, windows, sensors)"""
        return self._observed.features

    @cached_property
    def sources(self) -> np.ndarray:
        """(runs,) a number for the recording that each run is, or was cut from."""
        numbers: dict[str, int] = {}
        return np.array([numbers.setdefault(run.source, len(numbers)) for run in self.runs])

    @cached_property
    def _heights(self) -> np.ndarray:
        return padded(*(run.vertical for run in self.runs))

    @cached_property
    def _observed(self) -> Observations:
        return Observations.of_runs(self.runs, self.windows)

    def samples(self, method: str) -> Samples:
        """What `method` is fitted to, or estimates from."""
        return self._heights if method == "linear" else self._observed


def spans_for(method: str, window_s: float, fps: float) -> Windows:
    """The stretches of a run for each of which `method` gives an estimate in time."""
    average_s = max(AVERAGE_S, 1 / fps)
    return Windows(average_s, fps, average_s) if method == "linear" else Windows.overlapping(window_s, fps)


def samples_of_spans(
    method: str, run: Signals, spans: Windows, starts_s: np.ndarray, window_s: float
) -> Samples:
    """Samples in which each of the `spans` at `starts_s` is a run of its own."""
    if method != "linear":
        return Observations.of_spans(run, spans, starts_s, window_s)
    heights = run.vertical
    return padded(
        *(heights[first:last] for first, last in zip(*spans.frames(run.time_s, starts_s), strict=True))
    )


def samples_in_time(method: str, run: Signals, windows: Windows) -> tuple[np.ndarray, Samples]:
    """The middle times of `run`'s windows, and their samples."""
    spans = spans_for(method, windows.length_s, windows.fps)
    starts_s = spans.starts_s(run)
    return starts_s + spans.length_s / 2, samples_of_spans(method, run, spans, starts_s, windows.length_s)


def fit_model(
    method: str, samples: Samples, label: Label, sources: np.ndarray, others: Sequence[Label] = ()
) -> Any:
    """A model of `label`, which every run has. The default one may first estimate a class among `others`."""
    if method == "linear":
        return LinearModel.fit(samples, label.outputs)
    return FeatureModel.fit(samples, label, sources, others, pose_only=method == "pose")
