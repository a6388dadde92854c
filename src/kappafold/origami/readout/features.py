"""What the default readout sees of a window: a few numbers for each sensor."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from kappafold.origami.readout.gaps import completed, filled, seen_mean

Inputs = dict[str, np.ndarray]
"""What regressions take: (..., columns) under each feature's name."""


@dataclass(frozen=True, eq=False)
class Features:
    """Each sensor's features, with NaN where it was not seen. An index picks runs, windows or sensors from all.

    Attributes:
        pose: (..., sensors, axes) the level about which the sensor oscillates.
        amplitude: (..., sensors, axes) of the sine at its strongest frequency.
        residual_rms: (..., sensors, axes) of the rest: harmonics, ringing and noise.
        frequency_hz: (..., sensors) its strongest frequency.
    """

    pose: np.ndarray
    amplitude: np.ndarray
    residual_rms: np.ndarray
    frequency_hz: np.ndarray

    def __len__(self) -> int:
        return len(self.pose)

    def __getitem__(self, index: Any) -> "Features":
        return Features(*[values[index] for values in vars(self).values()])

    def map(self, function: Callable[..., np.ndarray], *others: "Features") -> "Features":
        """`function` of each feature, and of the same feature of `others`."""
        return Features(*map(function, *(vars(each).values() for each in (self, *others))))

    def mean(self, axis: int) -> "Features":
        """The mean of what was seen, over runs or windows."""
        return self.map(partial(seen_mean, axis=axis))

    def filled(self, examples: "Features | None" = None) -> "Features":
        """(runs, sensors) features in which a hidden sensor's pose is predicted from the other poses, and so on.

        The prediction is learned from the whole runs `examples`, or else from these runs themselves.
        """
        if self.seen.all():
            return self
        return self.map(completed) if examples is None else self.map(filled, examples)

    @property
    def seen(self) -> np.ndarray:
        """(..., sensors) whether each has features."""
        return ~np.isnan(self.frequency_hz)

    @property
    def usually_seen(self) -> np.ndarray:
        """(sensors,) whether each of (runs, sensors) has features in at least nine runs of ten."""
        return (~self.seen).mean(axis=0) <= 0.1

    @property
    def signal_to_noise(self) -> np.ndarray:
        """(..., sensors) the power of the sine over that of the residual, up to 10,000."""
        power = (self.amplitude**2).sum(axis=-1) / 2
        return power / ((self.residual_rms**2).sum(axis=-1) + 1e-4 * power + 1e-30)

    @property
    def oscillates(self) -> Any:
        """(...) whether a sine dominates any sensor. If not, the frequency means nothing."""
        return (self.signal_to_noise > 1).any(axis=-1)

    @property
    def shared_frequency_hz(self) -> np.ndarray:
        """(...) the sensors' median frequency, weighted by their signal-to-noise ratios."""
        order = np.argsort(self.frequency_hz, axis=-1)
        weight = np.take_along_axis(np.nan_to_num(self.signal_to_noise), order, axis=-1).cumsum(axis=-1)
        middle = (weight >= weight[..., -1:] / 2).argmax(axis=-1, keepdims=True)
        return np.take_along_axis(self.frequency_hz, np.take_along_axis(order, middle, -1), -1)[..., 0]

    def inputs(self) -> Inputs:
        """A column for each channel's pose, amplitude and residual, and one each for the shared f and 1 / f^2.

        The last is linear in the mass of a structure that rings at its natural frequency.
        """
        inputs = {name: values.reshape(*self.pose.shape[:-2], -1) for name, values in vars(self).items()}
        frequency_hz = self.shared_frequency_hz[..., None]
        return inputs | {"frequency_hz": frequency_hz, "period_squared": frequency_hz**-2}
