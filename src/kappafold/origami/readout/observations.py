"""Stretches of runs as the default readout takes them: the sines in their windows, and their samples for spectra."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kappafold.origami.readout.features import Features
from kappafold.origami.readout.gaps import padded
from kappafold.origami.readout.sines import fit_sines
from kappafold.origami.readout.windows import FEWEST_FRAMES, Windows
from kappafold.origami.signals import Signals


@dataclass(frozen=True, eq=False)
class Span:
    """Some frames of a run.

    Attributes:
        found: What has been worked out from them, under a key, so that many fits share it.
    """

    run: Signals
    frames: slice
    found: dict[Any, Any] = field(default_factory=dict)

    def evenly(self, sensors: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        """The `sensors` (T, sensors, axes) and the drive (T,) at even times, without trend, and their rate.

        Gaps are bridged. What was seen in under half of the frames is NaN throughout.
        """
        time_s, points = self.run.time_s[self.frames], self.run.by_sensor[self.frames][:, sensors]
        if len(time_s) < FEWEST_FRAMES:
            return np.full((1, *points.shape[1:]), np.nan), np.full(1, np.nan), np.nan
        drive = np.full(len(time_s), np.nan) if self.run.drive is None else self.run.drive[self.frames]
        steps = np.diff(time_s)
        # The slots are counted between neighbours, since rounded times make the median step a little off.
        count = 1 + int(min(np.rint(steps / np.median(steps)).sum(), 4 * len(time_s)))
        even_s = np.linspace(time_s[0], time_s[-1], count)
        table = np.full((count, points[0].size + 1), np.nan)
        for column, values in zip(table.T, [*points.reshape(len(points), -1).T, drive], strict=True):
            if (seen := np.isfinite(values)).sum() >= count / 2:
                column[:] = np.interp(even_s, time_s[seen], values[seen] - values[seen][0])
        ramp = np.linspace(-1, 1, count)
        table -= table.mean(axis=0) + np.outer(ramp, ramp @ table / (ramp @ ramp))
        return table[:, :-1].reshape(count, *points.shape[1:]), table[:, -1], 1 / (even_s[1] - even_s[0])


@dataclass(frozen=True, eq=False)
class Observations:
    """Runs, or stretches of one. `[rows]` picks some of them, and `[:, :, sensors]` some of their sensors.

    Attributes:
        features, phasors, drive: As in `Sines`, after an axis of runs. Shorter runs are padded with NaN.
        spans: (runs,) the `Span` of each.
        sensors: Which sensors of the spans' runs these are.
    """

    features: Features
    phasors: np.ndarray
    drive: np.ndarray
    spans: np.ndarray
    sensors: np.ndarray

    @classmethod
    def of_runs(cls, runs: Sequence[Signals], windows: Windows) -> "Observations":
        """Each run as a whole."""
        sines = (fit_sines(run, windows, windows.starts_s(run), run.fps) for run in runs)
        features, phasors, drive = zip(*sines, strict=True)
        spans, sensors = np.array([Span(run, slice(None)) for run in runs]), np.arange(len(runs[0].sensors))
        return cls(features[0].map(padded, *features[1:]), padded(*phasors), padded(*drive), spans, sensors)

    @classmethod
    def of_spans(cls, run: Signals, spans: Windows, starts_s: np.ndarray, window_s: float) -> "Observations":
        """The `spans` of `run` that begin at `starts_s`, each as a run of its own with windows of `window_s`."""
        windows = Windows.overlapping(window_s, spans.fps)
        count = max(1, windows.closed(0, spans.length_s - 1 / spans.fps))
        within = windows.start_s(starts_s[:, None] + 0.5 / spans.fps, np.arange(count))
        features, phasors, drive = fit_sines(run, windows, within.ravel(), spans.fps)
        rows = np.arange(within.size).reshape(within.shape)
        parts = np.array([Span(run, frames) for frames in map(slice, *spans.frames(run.time_s, starts_s))])
        return cls(features[rows], phasors[rows], drive[rows], parts, np.arange(len(run.sensors)))

    def __len__(self) -> int:
        return len(self.spans)

    def __getitem__(self, index: Any) -> "Observations":
        rows, _, sensors = index if isinstance(index, tuple) else (index, None, slice(None))
        drive, spans = self.drive[rows], self.spans[rows]
        return Observations(self.features[index], self.phasors[index], drive, spans, self.sensors[sensors])
