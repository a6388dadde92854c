"""What the default readout sees of a recording: a few numbers for each marker in each window.

A marker's numbers come from its own samples alone, so a subset of markers is a subset of columns. They come
from fitting x(t) = pose + a cos(2 pi f t) + b sin(2 pi f t) to the samples that were seen, at their real times.
Unlike a plain average, that pose does not depend on where in a cycle the window starts, or on which frames
are missing.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import fft

from kappafold.origami.recording import Recording

FEWEST_FRAMES = 12
"""A shorter window cannot tell a frequency from noise."""

_SEEN_SHARE = 0.5


class Features(NamedTuple):
    """Views into an array of shape (..., markers, 3 axes + 1)."""

    pose: np.ndarray
    """(..., markers, axes) where the marker is, apart from its swing."""
    swing: np.ndarray
    """(..., markers, axes) amplitude at the marker's strongest frequency."""
    ripple: np.ndarray
    """(..., markers, axes) RMS of the rest: harmonics, ringing and noise."""
    frequency_hz: np.ndarray
    """(..., markers) the marker's strongest frequency."""

    @classmethod
    def of(cls, values: np.ndarray) -> "Features":
        """Name the parts of what `window_features` returns."""
        pose, swing, ripple = np.split(values[..., :-1], 3, axis=-1)
        return cls(pose, swing, ripple, values[..., -1])

    @property
    def purity(self) -> np.ndarray:
        """(..., markers) power of the swing over that of the rest, up to 10,000."""
        power = (self.swing**2).sum(axis=-1) / 2
        return power / ((self.ripple**2).sum(axis=-1) + 1e-4 * power + 1e-30)

    @property
    def shared_frequency_hz(self) -> np.ndarray:
        """(...) the markers' median frequency, in which one that moves like a sine counts most."""
        order = np.argsort(self.frequency_hz, axis=-1)
        weight = np.take_along_axis(np.nan_to_num(self.purity), order, axis=-1).cumsum(axis=-1)
        middle = (weight >= weight[..., -1:] / 2).argmax(axis=-1, keepdims=True)
        return np.take_along_axis(self.frequency_hz, np.take_along_axis(order, middle, -1), -1)[..., 0]


def window_features(recording: Recording, window_s: float) -> tuple[np.ndarray, np.ndarray]:
    """The windows' middle times (W,) and their features (W, markers, 3 axes + 1).

    Windows overlap by at least half. A marker that was seen for under half of a window is NaN there.
    """
    time, fps = recording.time_s, recording.fps
    slack_s = max(0.0, recording.duration_s - window_s)
    count = 1 + int(np.ceil(2 * slack_s / window_s - 1e-6))
    starts = time[0] - 0.5 / fps + np.linspace(0, slack_s, count)
    firsts, lasts = np.searchsorted(time, [starts, starts + window_s])
    _, markers, axes = recording.positions.shape
    values = np.full((count, markers, 3 * axes + 1), np.nan)
    for window in np.flatnonzero(lasts - firsts >= _SEEN_SHARE * window_s * fps):
        part = slice(firsts[window], lasts[window])
        values[window] = _describe(time[part] - starts[window], recording.positions[part], window_s, fps)
    return starts + window_s / 2, values


def natural_window_s(recordings: Sequence[Recording]) -> float:
    """Two periods of the slower runs' motion, but short enough that each run holds three windows."""
    fps = recordings[0].fps
    slow_hz = 1.0  # for runs that stand still, or move at no one frequency
    # A sample of a large campaign shows its slow runs as well as the whole does.
    sample = np.random.default_rng(0).permutation(len(recordings))[:100]
    opening = (recordings[n].between(None, recordings[n].time_s[0] + 30) for n in sample)
    whole = [Features.of(window_features(run, run.duration_s)[1][0]) for run in opening]
    if moving := [float(run.shared_frequency_hz) for run in whole if (run.purity > 1).any()]:
        slow_hz = np.quantile(moving, 0.05, method="lower")
    longest_s = min(run.duration_s for run in recordings) / 2
    return max(FEWEST_FRAMES, round(min(2 / slow_hz, longest_s) * fps)) / fps


def _describe(time: np.ndarray, positions: np.ndarray, window_s: float, fps: float) -> np.ndarray:
    """The features (markers, 3 axes + 1) of one window, whose times run from 0 to `window_s`."""
    seen = ~np.isnan(positions).any(axis=2)
    enough = seen.sum(axis=0) >= _SEEN_SHARE * window_s * fps
    values = np.full((len(enough), 3 * positions.shape[2] + 1), np.nan)
    # A sample that was not seen has no weight, so the number put in its place never counts.
    seen = seen.T[enough]
    points = np.where(seen[:, :, None], positions.transpose(1, 0, 2)[enough], 0.0)
    weight = seen * np.sin(np.pi * np.clip(time / window_s, 1e-3, 1 - 1e-3))
    weight /= weight.sum(axis=1, keepdims=True)
    centre = weight[:, None] @ points
    points -= centre

    frequency_hz = _strongest_frequency(time, weight[:, :, None] * points, window_s, fps)
    angle = 2 * np.pi * frequency_hz[:, None] * time
    basis = np.stack([np.ones_like(angle), np.cos(angle), np.sin(angle)], axis=1)
    weighted = basis * weight[:, None]
    # The small ridge keeps a swing finite at half the frame rate, where the sine is never seen.
    normal = weighted @ basis.transpose(0, 2, 1) + np.diag([0, 1e-4, 1e-4])
    terms = np.linalg.solve(normal, weighted @ points)
    ripple = np.sqrt(weight[:, None] @ (points - basis.transpose(0, 2, 1) @ terms) ** 2)[:, 0]
    swing = np.hypot(terms[:, 1], terms[:, 2])
    values[enough] = np.column_stack([centre[:, 0] + terms[:, 0], swing, ripple, frequency_hz])
    return values


def _strongest_frequency(time: np.ndarray, tapered: np.ndarray, window_s: float, fps: float) -> np.ndarray:
    """(markers,) the peak of the spectrum of `tapered` (markers, T, axes), from one cycle a window up."""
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
