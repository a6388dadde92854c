"""The windows into which a run is cut."""

from dataclasses import dataclass

import numpy as np

from kappafold._core.errors import InputError
from kappafold.origami.signals import Signals

FEWEST_FRAMES = 12
"""A shorter window cannot tell a frequency from noise."""

# A frame this close to a window's end, in frames, closes it: the next one is due outside.
_CLOSING = 0.75


@dataclass(frozen=True)
class Windows:
    """Windows of `length_s`, one every `hop_s` from a run's first frame. Further frames change none of them.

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
        """(windows,) when each window starts that the run fills, or the first. Their edges lie between frames."""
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
        return self.start_s(run.time_s[0], np.arange(max(1, self.closed(run.time_s[0], run.time_s[-1]))))

    def start_s(self, first_s: float, numbers: np.ndarray) -> np.ndarray:
        """When the windows with these `numbers` start, in a run whose first frame is at `first_s`."""
        return first_s - 0.5 / self.fps + self.hop_s * numbers

    def closed(self, first_s: float, last_s: float) -> int:
        """How many windows the frames from `first_s` to `last_s` close."""
        spare_s = last_s - first_s + (0.5 + _CLOSING) / self.fps - self.length_s
        return max(0, 1 + int(spare_s // self.hop_s))  # type: ignore[operator]

    def closing_s(self, starts_s: np.ndarray) -> np.ndarray:
        """For each window, the time from which a frame closes it."""
        return starts_s + self.length_s - _CLOSING / self.fps

    def frames(self, time_s: np.ndarray, starts_s: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The first frame of each window, and the frame after its last."""
        first, last = np.searchsorted(time_s, [starts_s, starts_s + self.length_s])
        closing = np.searchsorted(time_s, self.closing_s(starts_s))
        return first, last if self.hop_s is None else np.minimum(last, closing + 1)
