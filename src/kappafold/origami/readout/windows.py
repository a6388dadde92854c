"""The windows into which a run is cut."""

from dataclasses import dataclass

import numpy as np

from kappafold._core.errors import InputError
from kappafold.origami.signals import Signals

FEWEST_FRAMES = 12
"""A shorter window cannot tell a frequency from noise."""


@dataclass(frozen=True)
class Windows:
    """Windows of `length_s`, one every `hop_s` from a run's first frame. Further frames move none of them.

    Attributes:
        fps: The frame rate that they were made for.
        hop_s: None spreads them evenly from a run's start to its end, as readouts of format 1 were trained.
    """

    length_s: float
    fps: float
    hop_s: float | None

    @classmethod
    def overlapping(cls, length_s: float, fps: float) -> "Windows":
        """Windows that overlap by half, or by half a frame more."""
        return cls(length_s, fps, round(length_s * fps) // 2 / fps)

    def starts_s(self, run: Signals) -> np.ndarray:
        """(windows,) when each window starts that the run fills. Their edges lie between frames."""
        hop_s = self.length_s / 2 if self.hop_s is None else self.hop_s
        if not run.time_s[-1] - run.time_s[0] <= hop_s * (1000 + 10 * len(run.time_s)):
            raise InputError(
                f"The run has {len(run.time_s)} frames in {run.duration_s:.3g} s, so nearly all windows of "
                f"{self.length_s:.3g} s would be empty. Check its times, or cut it at its gaps."
            )
        if self.hop_s is None:
            spare_s = max(0.0, run.duration_s - self.length_s)
            count = 1 + int(np.ceil(2 * spare_s / self.length_s - 1e-6))
            return run.time_s[0] - 0.5 / run.fps + np.linspace(0, spare_s, count)
        spare_s = max(0.0, run.time_s[-1] - run.time_s[0] + 1.25 / self.fps - self.length_s)
        return run.time_s[0] - 0.5 / self.fps + hop_s * np.arange(1 + spare_s // hop_s)
