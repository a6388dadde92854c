"""Fitting x(t) = pose + a cos(2 pi f t) + b sin(2 pi f t) to each sensor's samples in each window, at their real times.

Unlike a plain average, that pose does not depend on where in a cycle the window starts, or on which frames are missing.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import fft

from kappafold.origami.readout.features import Features
from kappafold.origami.readout.windows import FEWEST_FRAMES, Windows
from kappafold.origami.signals import Signals

_SEEN_SHARE = 0.5
# Windows are fitted together up to so many samples, which keeps the work in the processor's cache.
_BATCH = 2**15
# Shorter windows would only multiply the work at high sampling rates.
_SHORTEST_S = 0.02


class Sines(NamedTuple):
    """What is fitted in each window. A sensor that was seen for under half of a window is NaN there.

    Attributes:
        features: (windows, sensors) of each sensor's own strongest sine.
        phasors: (windows, sensors, axes) a - i b at one frequency: the drive's, or else that which the sensors share.
        drive: (windows,) the same for the run's drive, or NaN where that is no sine.
    """

    features: Features
    phasors: np.ndarray
    drive: np.ndarray


def fit_sines(run: Signals, windows: Windows, starts_s: np.ndarray, fps: float) -> Sines:
    """The sines in the `windows` that begin at `starts_s`, for frames at a rate of about `fps`."""
    first, last = windows.frames(run.time_s, starts_s)
    frames, samples, parts = np.arange(max(1, (last - first).max())), run.by_sensor, []
    step = max(1, _BATCH // (len(frames) * samples[0].size))
    for part in (slice(start, start + step) for start in range(0, len(first), step)):
        rows = first[part, None] + frames
        inside, rows = rows < last[part, None], np.minimum(rows, len(samples) - 1)
        # The drive is fitted as one more sensor.
        points = np.zeros((len(rows), samples.shape[1] + 1, samples.shape[2], len(frames)))
        points[:, :-1] = samples[rows].transpose(0, 2, 3, 1)
        points[:, -1, 0] = np.nan if run.drive is None else run.drive[rows]
        time_s = run.time_s[rows] - starts_s[part, None]
        parts.append(_fit_batch(time_s, inside, points, windows.length_s, fps))
    features, phasors = zip(*parts, strict=True)
    joined = np.concatenate(phasors)
    return Sines(
        features[0].map(lambda *each: np.concatenate(each), *features[1:]), joined[:, :-1], joined[:, -1, 0]
    )


def natural_window_s(runs: Sequence[Signals]) -> float:
    """Two periods of the slower runs' motion, but short enough that each run holds three windows."""
    frequencies_hz, fps = [], runs[0].fps
    # The first 30 s of a sample of a large campaign show its slow runs as well as the whole does.
    for run in (runs[n] for n in np.random.default_rng(0).permutation(len(runs))[:100]):
        start = Windows(min(30.0, run.duration_s), fps, None)
        whole = fit_sines(run, start, run.time_s[:1] - 0.5 / fps, fps).features[0]
        if whole.oscillates:
            frequencies_hz.append(float(whole.shared_frequency_hz))
    slow_hz = np.quantile(frequencies_hz or [1.0], 0.05, method="lower")
    half_run = round(min(run.duration_s for run in runs) * fps) // 2
    return max(FEWEST_FRAMES, min(round(max(2 / slow_hz, _SHORTEST_S) * fps), half_run)) / fps


def _fit_batch(
    time: np.ndarray, inside: np.ndarray, points: np.ndarray, window_s: float, fps: float
) -> tuple[Features, np.ndarray]:
    """Weighted least squares on `points` (windows, sensors + 1, axes, T), which it overwrites.

    Their `time` (windows, T) runs from 0 to `window_s` in the frames that are `inside`.
    """
    seen = inside[:, None] & ~np.isnan(points.sum(axis=2))
    enough = seen.sum(axis=2) >= _SEEN_SHARE * window_s * fps
    weight = seen * np.sin(np.pi * np.clip(time / window_s, 1e-3, 1 - 1e-3))[:, None]
    weight /= weight.sum(axis=2, keepdims=True) + 1e-300
    # A sample that was not seen has no weight, so the number put in its place never counts.
    np.copyto(points, 0.0, where=~seen[:, :, None])
    centre = points @ weight[..., None]
    points -= centre
    tapered = points * weight[:, :, None]

    def sine(frequency_hz: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The basis (windows, sensors or 1, 3, T), and its terms (windows, sensors, 3, axes)."""
        angle = 2 * np.pi * frequency_hz[..., None] * time[:, None]
        basis = np.stack([np.ones_like(angle), np.cos(angle), np.sin(angle)], axis=2)
        # The small ridge keeps an amplitude finite at half the frame rate, where the sine is never seen.
        normal = basis * weight[:, :, None] @ basis.mT + np.diag([1e-300, 1e-4, 1e-4])
        return basis, np.linalg.solve(normal, basis @ tapered.mT)

    frequency_hz = _strongest_frequency(time, inside, tapered, window_s, fps)
    basis, terms = sine(frequency_hz)
    residual_rms = np.sqrt((points - terms.mT @ basis) ** 2 @ weight[..., None])[..., 0]
    amplitude = np.hypot(terms[:, :, 1], terms[:, :, 2])
    features = Features(centre[..., 0] + terms[:, :, 0], amplitude, residual_rms, frequency_hz)
    for values in vars(features).values():
        values[~enough] = np.nan
    sensors, drive = features[:, :-1], features[:, -1:]
    common_hz = np.where(drive.oscillates, drive.frequency_hz[:, 0], sensors.shared_frequency_hz)
    terms = sine(np.nan_to_num(common_hz)[:, None])[1]
    enough[:, -1] &= drive.oscillates
    return sensors, np.where(enough[..., None], terms[:, :, 1] - 1j * terms[:, :, 2], np.nan)


def _strongest_frequency(
    time: np.ndarray, inside: np.ndarray, tapered: np.ndarray, window_s: float, fps: float
) -> np.ndarray:
    """(windows, sensors) the peak of the spectrum of `tapered`, from one cycle a window up."""
    frames = np.where(inside, (time - time[:, :1]) * fps, 0)
    even = np.abs(frames - frames.round()).max(axis=1) < 0.1
    padded = fft.next_fast_len(int(3 * window_s * fps), real=True)
    power = np.empty((*tapered.shape[:2], padded // 2 + 1))
    # Uneven times go to the nearest slot of a finer grid, which leaves the spectrum to a fast transform.
    for which, slots_per_frame in (even, 1), (~even, 8):
        if count := which.sum():
            slots = np.where(inside[which], np.rint(frames[which] * slots_per_frame).astype(int), -1)
            grid = np.zeros((count, *tapered.shape[1:3], padded * slots_per_frame))
            grid[np.arange(count)[:, None], :, :, slots] = tapered[which].transpose(0, 3, 1, 2)
            spectrum = fft.rfft(grid)[..., : padded // 2 + 1]
            power[which] = (spectrum.real**2 + spectrum.imag**2).sum(axis=2)
    lowest = round(padded / (window_s * fps))
    peak = lowest + power[..., lowest:-1].argmax(axis=2)
    around = np.take_along_axis(power, peak[..., None] + [-1, 0, 1], axis=2)
    below, top, above = np.moveaxis(np.log(around + 1e-300), 2, 0)
    between_bins = np.clip((above - below) / np.maximum(4 * top - 2 * below - 2 * above, 1e-12), -0.5, 0.5)
    return (peak + between_bins) * fps / padded
