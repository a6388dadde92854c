"""What the default readout sees of a run: a few numbers for each sensor in each window.

They come from fitting x(t) = pose + a cos(2 pi f t) + b sin(2 pi f t) to the sensor's own samples, at their real
times. Unlike a plain average, that pose does not depend on where in a cycle the window starts, or on which frames
are missing.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import fft

from kappafold.origami.readout.gaps import completed, filled, seen_mean
from kappafold.origami.readout.windows import FEWEST_FRAMES
from kappafold.origami.signals import Signals

Inputs = dict[str, np.ndarray]
"""What regressions take: (..., columns) under each feature's name."""

_SEEN_SHARE = 0.5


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


def window_features(run: Signals, starts_s: np.ndarray, length_s: float, fps: float) -> Features:
    """The features (windows, sensors) of the windows that begin at `starts_s`.

    A sensor that was seen for under half of a window is NaN there.
    """
    samples = run.by_sensor
    shape = (len(starts_s), *samples.shape[1:])
    features = Features(*(np.full(each, np.nan) for each in (shape, shape, shape, shape[:2])))
    seen = ~np.isnan(samples).any(axis=2)
    for window, (first, last) in enumerate(np.searchsorted(run.time_s, starts_s[:, None] + [0, length_s])):
        if (enough := seen[first:last].sum(axis=0) >= _SEEN_SHARE * length_s * fps).any():
            time_s, points = run.time_s[first:last] - starts_s[window], samples[first:last].transpose(1, 0, 2)
            fitted = _fit_sines(time_s, points[enough], seen[first:last].T[enough], length_s, fps)
            for name, values in vars(fitted).items():
                getattr(features, name)[window, enough] = values
    return features


def natural_window_s(runs: Sequence[Signals]) -> float:
    """Two periods of the slower runs' motion, but short enough that each run holds three windows."""
    frequencies_hz, fps = [], runs[0].fps
    # The first 30 s of a sample of a large campaign show its slow runs as well as the whole does.
    for run in (runs[n] for n in np.random.default_rng(0).permutation(len(runs))[:100]):
        whole = window_features(run, run.time_s[:1] - 0.5 / fps, min(30.0, run.duration_s), fps)[0]
        if whole.oscillates:
            frequencies_hz.append(float(whole.shared_frequency_hz))
    slow_hz = np.quantile(frequencies_hz or [1.0], 0.05, method="lower")
    half_run = round(min(run.duration_s for run in runs) * fps) // 2
    return max(FEWEST_FRAMES, min(round(2 / slow_hz * fps), half_run)) / fps


def _fit_sines(
    time: np.ndarray, points: np.ndarray, seen: np.ndarray, window_s: float, fps: float
) -> Features:
    """Weighted least squares on `points` (sensors, T, axes), whose times run from 0 to `window_s`."""
    weight = seen * np.sin(np.pi * np.clip(time / window_s, 1e-3, 1 - 1e-3))
    weight /= weight.sum(axis=1, keepdims=True)
    # A sample that was not seen has no weight, so the number put in its place never counts.
    points = np.where(seen[:, :, None], points, 0.0)
    centre = weight[:, None] @ points
    points -= centre

    frequency_hz = _strongest_frequency(time, weight[:, :, None] * points, window_s, fps)
    angle = 2 * np.pi * frequency_hz[:, None] * time
    basis = np.stack([np.ones_like(angle), np.cos(angle), np.sin(angle)], axis=1)
    weighted = basis * weight[:, None]
    # The small ridge keeps an amplitude finite at half the frame rate, where the sine is never seen.
    normal = weighted @ basis.transpose(0, 2, 1) + np.diag([0, 1e-4, 1e-4])
    terms = np.linalg.solve(normal, weighted @ points)
    residual_rms = np.sqrt(weight[:, None] @ (points - basis.transpose(0, 2, 1) @ terms) ** 2)[:, 0]
    return Features(
        centre[:, 0] + terms[:, 0], np.hypot(terms[:, 1], terms[:, 2]), residual_rms, frequency_hz
    )


def _strongest_frequency(time: np.ndarray, tapered: np.ndarray, window_s: float, fps: float) -> np.ndarray:
    """(sensors,) the peak of the spectrum of `tapered` (sensors, T, axes), from one cycle a window up."""
    # Uneven times go to the nearest slot of a finer grid, which leaves the spectrum to a fast transform.
    frames = (time - time[0]) * fps
    slots_per_frame = 1 if np.abs(frames - frames.round()).max() < 0.1 else 8
    padded_frames = fft.next_fast_len(int(3 * window_s * fps), real=True)
    grid = np.zeros((len(tapered), tapered.shape[2], padded_frames * slots_per_frame))
    grid[:, :, np.rint(frames * slots_per_frame).astype(int)] = tapered.transpose(0, 2, 1)
    spectrum = fft.rfft(grid)[:, :, : padded_frames // 2 + 1]
    power = (spectrum.real**2 + spectrum.imag**2).sum(axis=1)
    lowest = round(padded_frames / (window_s * fps))
    peak = lowest + power[:, lowest:-1].argmax(axis=1)
    below, top, above = np.log(np.take_along_axis(power, peak[:, None] + [-1, 0, 1], axis=1) + 1e-300).T
    between_bins = np.clip((above - below) / np.maximum(4 * top - 2 * below - 2 * above, 1e-12), -0.5, 0.5)
    return (peak + between_bins) * fps / padded_frames
