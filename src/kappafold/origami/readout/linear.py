"""The paper's readout: y(t) = w0 + sum of w_i s_i(t) over the sensors' vertical displacements s_i.

The weights are W = [1 S]^+ Y, by the Moore-Penrose pseudo-inverse, and an estimate is the average of y(t).
"""

from dataclasses import dataclass

import numpy as np

from kappafold._core.errors import InputError
from kappafold.origami.readout.estimator import Reading
from kappafold.origami.readout.gaps import seen_mean

AVERAGE_S = 0.2
"""The paper averages the output over this long where the drive changes."""


@dataclass(frozen=True, eq=False)
class LinearModel:
    """Fitted weights.

    Attributes:
        used: (sensors,) False for a sensor that was hidden for most of a training run.
        rest: (used,) the height from which each displacement is measured, one for all runs.
        weights: (1 + used, outputs) with the bias first.
    """

    used: np.ndarray
    rest: np.ndarray
    weights: np.ndarray

    held_out_error = training_error = np.nan
    reads = "heights"

    @classmethod
    def fit(cls, heights: np.ndarray, outputs: np.ndarray) -> "LinearModel":
        """Fit `outputs` (runs, outputs) to `heights` (runs, frames, sensors), leaving out frames with NaN."""
        seen = ~np.isnan(heights)
        used = (seen.sum(axis=1) > seen.any(axis=2).sum(axis=1, keepdims=True) / 2).all(axis=0)
        whole = seen[:, :, used].all(axis=2)
        if not used.any() or not whole.any(axis=1).all():
            raise InputError(
                "The linear readout needs frames that show all markers or channels at once, and a training run has "
                "none. Fill the gaps first, choose those that are seen, or use the default readout."
            )
        states = heights[whole][:, used]
        rest = states.mean(axis=0)
        design = np.column_stack([np.ones(len(states)), states - rest])
        # This is the pseudo-inverse's solution, by SVD, without forming the matrix.
        weights = np.linalg.lstsq(design, np.repeat(outputs, whole.sum(axis=1), axis=0))[0]
        return cls(used, rest, weights)

    def predict(self, heights: np.ndarray) -> Reading:
        """The output's average (runs, outputs) over each run's whole frames."""
        output = self.weights[0] + (heights[:, :, self.used] - self.rest) @ self.weights[1:]
        return Reading.single(self.reads, seen_mean(output, axis=1))
