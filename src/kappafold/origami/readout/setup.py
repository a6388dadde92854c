"""What runs must share for one readout to apply to them all, and the part of each that it uses."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kappafold._core.errors import InputError
from kappafold.origami.readout.windows import FEWEST_FRAMES
from kappafold.origami.signals import Run, Signals

Trim = float | Sequence[float]
"""Seconds to drop from each end of a run, or from its start and its end."""

# Phones let their rate wander by a per cent or two; 24 and 25 frames a second must still differ.
_RATE_TOLERANCE = 0.03


@dataclass(frozen=True)
class Setup:
    """How the training runs were recorded.

    Attributes:
        markers: The names of all their sensors, which for plain `Signals` are the channels.
        chosen: The sensors that the readout may use.
        axes: The channels of one sensor.
        trim_s: Seconds dropped from a run's start and from its end.
    """

    markers: tuple[str, ...]
    chosen: tuple[str, ...]
    unit: str
    axes: int
    up: str
    fps: float
    trim_s: tuple[float, float]

    @classmethod
    def of(cls, runs: Sequence[Run], markers: Sequence[str] | None = None, trim_s: Trim = 0) -> "Setup":
        """The first run's setup, with the runs' usual frame rate."""
        trim = np.atleast_1d(np.asarray(trim_s, dtype=float))
        if trim.shape not in ((1,), (2,)) or not (np.isfinite(trim) & (trim >= 0)).all():
            raise InputError(f"The trim is {trim_s}, and must be one or two times of 0 s or more.")
        if isinstance(markers, int | str):
            raise InputError(
                f"markers is {markers!r}, and must be a list of the names to use, such as ['m1', 'm5']."
            )
        first = runs[0].signals()
        chosen = first.sensors if markers is None else first.select(list(markers)).sensors
        fps = float(np.median([run.fps for run in runs if len(run.time_s) > 1] or [np.nan]))
        ends = (float(trim[0]), float(trim[-1]))
        return cls(first.sensors, chosen, first.unit, first.by_sensor.shape[2], first.up, fps, ends)

    def matched(self, run: Run, name: str = "The recording") -> Signals:
        """The chosen sensors of `run`, in order. Raises, with every difference, unless `run` fits."""
        if not isinstance(run, Run):
            raise InputError(f"{name} is a {type(run).__name__}, and must be a Recording or Signals.")
        run = run.signals()
        if faults := self._differences(run):
            raise InputError(f"{name} does not match the training runs: {'; '.join(faults)}.")
        return run if run.sensors == self.chosen else run.select(self.chosen)

    def trimmed(self, run: Run, name: str = "The recording") -> Signals:
        """What `matched` gives, without the transients at the ends."""
        run = self.matched(run, name)
        start_s, end_s = self.trim_s
        if round((run.duration_s - start_s - end_s) * self.fps) < FEWEST_FRAMES:
            after = f" after trims of {start_s:g} s and {end_s:g} s" if any(self.trim_s) else ""
            raise InputError(
                f"{name} lasts {run.duration_s:.3g} s, and a readout needs {FEWEST_FRAMES} frames{after}."
            )
        origin = run.time_s[0] - 0.25 / self.fps
        return run.between(origin + start_s, origin + run.duration_s - end_s) if any(self.trim_s) else run

    def _differences(self, run: Signals) -> list[str]:
        faults = []
        # Markers are named by their place in the picture, so with one marker more or fewer they mean other points.
        if set(run.sensors) not in (set(self.markers), set(self.chosen)):
            if absent := [name for name in self.markers if name not in run.sensors]:
                faults.append(f"it lacks the markers {', '.join(absent)}")
            if extra := [name for name in run.sensors if name not in self.markers]:
                faults.append(f"it has the further markers {', '.join(extra)}")
        if run.unit != self.unit:
            faults.append(f"it is in {run.unit}, not {self.unit}")
        elif (run.by_sensor.shape[2], run.up) != (self.axes, self.up):
            faults.append(
                f"it is {run.by_sensor.shape[2]}D with {run.up} up, not {self.axes}D with {self.up} up"
            )
        if abs(run.fps / self.fps - 1) > _RATE_TOLERANCE:
            faults.append(f"it has {run.fps:.4g} frames a second, not {self.fps:.4g}")
        return faults
