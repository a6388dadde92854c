"""The paper's readout: y(t) = w0 + sum of w_i s_i(t) over the markers' vertical displacements s_i.

The weights are W = [1 S]^+ Y, by the Moore-Penrose pseudo-inverse, and an estimate is the average of y(t).
"""

from dataclasses import dataclass

import numpy as np

from kappafold._core.errors import InputError
from kappafold.origami.readout.gaps import padded, seen_mean
from kappafold.origami.recording import Recording

AVERAGE_S = 0.2
"""The paper averages the output over this long where the drive changes."""


@dataclass(frozen=True, eq=False)
class LinearModel:
    """Fitted weights.

    Attributes:
        used: (markers,) False for a marker that was hidden for most of a training run.
        rest: (used,) the height from which each displacement is measured, one for all runs.
        weights: (1 + used, outputs) with the bias first.
    """

    used: np.ndarray
    rest: np.ndarray
    weights: np.ndarray

    held_out_error = np.nan

    @classmethod
    def fit(cls, heights: np.ndarray, outputs: np.ndarray) -> "LinearModel":
        """Fit `outputs` (runs, outputs) to `heights` (runs, frames, markers), leaving out frames with NaN."""
        seen = ~np.isnan(heights)
        used = (seen.sum(axis=1) > seen.any(axis=2).sum(axis=1, keepdims=True) / 2).all(axis=0)
        whole = seen[:, :, used].all(axis=2)
        if not used.any() or not whole.any(axis=1).all():
            raise InputError(
                "The linear readout needs frames that show all markers at once, and a training run has none. "
                "Fill the gaps first, choose markers that are seen, or use the default readout."
            )
        states = heights[whole][:, used]
        rest = states.mean(axis=0)
        design = np.column_stack([np.ones(len(states)), states - rest])
        # This is the pseudo-inverse's solution, by SVD, without forming the matrix.
        weights = np.linalg.lstsq(design, np.repeat(outputs, whole.sum(axis=1), axis=0))[0]
        return cls(used, rest, weights)

    def predict(self, heights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The output's average (runs, outputs) over each run's whole frames, and NaN for its uncertainty."""
        output = self.weights[0] + (heights[:, :, self.used] - self.rest) @ self.weights[1:]
        return seen_mean(output, axis=1), np.full(len(heights), np.nan)


def short_spans(recording: Recording) -> tuple[np.ndarray, np.ndarray]:
    """The middle times (W,) of spans of 0.2 s, and the heights in them (W, frames, markers)."""
    start = recording.time_s[0] - 0.5 / recording.fps
    _, firsts = np.unique((recording.time_s - start) // AVERAGE_S, return_index=True)
    times = np.add.reduceat(recording.time_s, firsts) / np.diff(firsts, append=len(recording.time_s))
    return times, padded(np.split(recording.vertical, firsts[1:]))
