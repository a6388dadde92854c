"""The three readouts behind one set of calls, on runs that are described once and fitted many times."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kappafold.origami.readout.default import DefaultModel
from kappafold.origami.readout.features import window_features
from kappafold.origami.readout.gaps import padded
from kappafold.origami.readout.linear import LinearModel, short_spans
from kappafold.origami.recording import Recording

METHODS = ("default", "linear", "pose")
Model = DefaultModel | LinearModel


@dataclass(frozen=True, eq=False)
class Described:
    """Runs as the arrays that models take, which are worked out at first use and padded with NaN."""

    runs: Sequence[Recording]
    window_s: float

    @cached_property
    def heights(self) -> np.ndarray:
        """(runs, frames, markers)"""
        return padded([run.vertical for run in self.runs])

    @cached_property
    def windows(self) -> np.ndarray:
        """(runs, windows, markers, kinds)"""
        return padded([window_features(run, self.window_s)[1] for run in self.runs])

    def inputs(self, method: str) -> np.ndarray:
        """What `method` takes, with runs along the first axis and markers along the third."""
        return self.heights if method == "linear" else self.windows


def timed_inputs(method: str, run: Recording, window_s: float) -> tuple[np.ndarray, np.ndarray]:
    """The middle times of `run`'s windows, and inputs in which each window is a run of its own."""
    if method == "linear":
        return short_spans(run)
    times, windows = window_features(run, window_s)
    return times, windows[:, None]


def fit_model(
    method: str, inputs: np.ndarray, outputs: np.ndarray, classes: Sequence[np.ndarray] = ()
) -> Model:
    """Fit `outputs` (runs, outputs) to what `Described.inputs` gives. `classes` are the runs' class labels."""
    if method == "linear":
        return LinearModel.fit(inputs, outputs)
    return DefaultModel.fit(inputs, outputs, classes, pose_only=method == "pose")
