"""Modal analysis: the natural frequencies and decay rates in a ring-down, or in the response to a random drive.

Peaks of the smoothed spectrum say where to look. Around each, one pole is then fitted to a narrow band.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import fft, ndimage

# The spectrum is averaged in cells of this relative width, or of half a frequency bin where that is wider.
_CELL = 0.015
# In cells: the smoothing's standard deviation, and the reach of the median that stands for the background.
_SMOOTHING, _BACKGROUND = 2.0, 36
# Smoothed noise passes this multiple of its median about once in a thousand spectra.
_LEAST_CONTRAST = 6.0
_FEWEST_CYCLES = 4
_MAINS_WANDER = 0.003
_MOST_PEAKS, _MOST_CHANNELS = 8, 6
# The widest band of a fit, and the largest standard error of a pole that counts, as shares of the frequency.
_WIDEST, _VAGUEST = 0.15, 0.05


class Mode(NamedTuple):
    """A vibration that goes as exp(-decay_per_s t) cos(2 pi frequency_hz t) when it is left alone.

    Attributes:
        std_hz: The standard error of the frequency.
        contrast: The height of its peak in the power spectrum, over the background there.
    """

    frequency_hz: float
    decay_per_s: float
    std_hz: float
    contrast: float


def find_modes(values: np.ndarray, fps: float, drive: np.ndarray | None = None) -> list[Mode]:
    """The modes of `values` (T, channels), lowest first. The samples are evenly spaced, whole and detrended.

    With the `drive` (T,) they are the poles of the transfer function, which a random drive does not blur.
    """
    if values.shape[1] > _MOST_CHANNELS:
        values = values @ np.linalg.eigh(values.T @ values)[1][:, -_MOST_CHANNELS:]
    frames = len(values)
    padded = fft.next_fast_len(2 * frames, real=True)
    smoothed = partial(_smoothed_power, padded=padded)
    if drive is None:
        bins, power = smoothed(_levelled(values))
        fit = partial(_free_pole, frames=frames, padded=padded)
    else:
        (bins, power), excited = smoothed(values), smoothed(drive[:, None])[1]
        power, padded = power / (excited + 1e-5 * excited.max() + 1e-300), frames
        fit = partial(_driven_pole, drive=fft.rfft(drive))
    background = np.column_stack(
        [ndimage.median_filter(p, 2 * _BACKGROUND + 1, mode="nearest") for p in power.T]
    )
    # Rounding leaves a ragged floor in noise-free data.
    contrast = power / (background + 1e-9 * power.max(axis=0) + 1e-300)
    best = contrast.max(axis=1)
    peaks = np.flatnonzero((best == ndimage.maximum_filter1d(best, 9)) & (best > _LEAST_CONTRAST))
    peaks = peaks[(bins[peaks] >= _FEWEST_CYCLES) & (bins[peaks] < 0.48 * frames)]
    spectrum, modes = fft.rfft(values, padded, axis=0), []
    for peak in peaks[np.argsort(-best[peaks])][:_MOST_PEAKS]:
        # From here on, frequencies are in cycles a record.
        centre, width = bins[peak], _WIDEST * bins[peak]
        near = spectrum[round(0.9 * centre * padded / frames) : round(1.1 * centre * padded / frames) + 1]
        weights = np.sqrt(np.maximum(contrast[peak] - 2, 0) / ((abs(near) ** 2).sum(axis=0) + 1e-300))
        for _ in range(4):
            pole, std = fit(spectrum, weights, centre, max(width, 3.0))
            if not (abs(pole.real / bins[peak] - 1) < 2 * _WIDEST and std < _VAGUEST * centre):
                break
            centre, width = pole.real, np.clip(3 * pole.imag, width / 2, _WIDEST * centre)
        else:
            hz, decay_per_s, std_hz = np.array([centre, 2 * np.pi * pole.imag, std]) * fps / frames
            modes.append(Mode(hz, decay_per_s, std_hz, best[peak]))
    return _distinct(modes)


def _distinct(modes: list[Mode]) -> list[Mode]:
    """The most precise of those that cannot be told apart, as when two peaks led to one pole. Lowest first."""
    kept: list[Mode] = []
    for mode in sorted(modes, key=lambda mode: mode.std_hz):
        reach_hz = 0.04 * mode.frequency_hz + 3 * mode.std_hz
        twin = next(
            (n for n, known in enumerate(kept) if abs(known.frequency_hz - mode.frequency_hz) < reach_hz),
            None,
        )
        if twin is None:
            kept.append(mode)
        else:
            kept[twin] = kept[twin]._replace(contrast=max(kept[twin].contrast, mode.contrast))
    return sorted(kept)


def without_hum(values: np.ndarray, fps: float, lines_hz: Sequence[float] | np.ndarray) -> np.ndarray:
    """`values` (T, channels) less the steady sine near each of `lines_hz`, which would hide a mode beside it.

    The sine is fitted where the signal is quiet, so that a ring-down does not pass for hum.
    """
    time_s = np.arange(len(values)) / fps
    for line_hz in lines_hz:
        weight = 1 / (_envelope(values).max(axis=1, keepdims=True) ** 2 + 1e-3)
        turned = weight * values * np.exp(-2j * np.pi * line_hz * time_s)[:, None]
        offsets_hz = fft.fftfreq(length := fft.next_fast_len(16 * len(values)), 1 / fps)
        power = (abs(fft.fft(turned, length, axis=0)) ** 2).sum(axis=1)
        hz = line_hz + offsets_hz[(power * (abs(offsets_hz) <= _MAINS_WANDER * line_hz)).argmax()]
        basis = np.column_stack([np.cos(2 * np.pi * hz * time_s), np.sin(2 * np.pi * hz * time_s)])
        values = values - basis @ np.linalg.lstsq(basis * weight**0.5, values * weight**0.5)[0]
    return values


def _envelope(values: np.ndarray) -> np.ndarray:
    """The largest size that each channel is yet to reach, as a share of its peak. The last tenth counts as one."""
    envelope = np.maximum.accumulate(abs(values[::-1]), axis=0)[::-1]
    return np.maximum(envelope, envelope[-max(1, len(values) // 10)]) / (envelope[0] + 1e-300)


def _levelled(values: np.ndarray) -> np.ndarray:
    """`values` with a blow and the silence around it turned down, so that what rings on stands out.

    A steady signal keeps one weight throughout.
    """
    envelope = _envelope(values)
    return values * envelope / (envelope**2 + np.maximum(envelope[-1], 1e-3))


def _smoothed_power(values: np.ndarray, padded: int) -> tuple[np.ndarray, np.ndarray]:
    """The cells' frequencies in cycles a record, and the power (cells, channels) there."""
    power = abs(fft.rfft(values, padded, axis=0)) ** 2
    edges = np.unique(np.geomspace(2, len(power), round(np.log(len(power)) / _CELL)).round().astype(int))
    cells = np.add.reduceat(power, edges[:-1], axis=0) / np.diff(edges)[:, None]
    middles = (edges[:-1] + edges[1:] - 1) / 2 * len(values) / padded
    return middles, ndimage.gaussian_filter1d(cells, _SMOOTHING, axis=0)


def _band(length: int, centre: float, width: float) -> tuple[slice, np.ndarray, np.ndarray]:
    """The bins under a Gaussian filter, their distances from its `centre` in `width`s, and its gains there."""
    band = slice(max(1, round(centre - 4 * width)), min(length, round(centre + 4 * width) + 1))
    offset = (np.arange(band.start, band.stop) - centre) / width
    return band, offset, np.exp(-(offset**2) / 2)[:, None]


def _free_pole(
    spectrum: np.ndarray, weights: np.ndarray, centre: float, width: float, frames: int, padded: int
) -> tuple[complex, float]:
    """The pole f + i decay / 2 pi in a band and its standard error, by Prony's method.

    The band's analytic signal obeys z(t + lag) = exp(2 pi i pole lag) z(t) in a free decay, and under a random drive
    it does so on average.
    """
    stretch = padded / frames
    band, _, gain = _band(len(spectrum), stretch * centre, stretch * width)
    steps = fft.next_fast_len(round(16 * stretch * width))
    z = fft.ifft(spectrum[band] * gain * weights, steps, axis=0)
    # The filter smears the blow and the record's end by `blur` steps.
    blur = steps / (2 * np.pi * stretch * width)
    z, lag = z[: round(steps / stretch - 2 * blur)], round(2 * blur)
    power = (abs(z) ** 2).sum(axis=1)
    z = z[np.argmax(power > 0.02 * power.max()) + round(3.5 * blur) :]
    if len(z) < 3 * lag:
        return np.nan, np.nan
    first, second = np.vdot(z[: -2 * lag], z[lag:-lag]), np.vdot(z[: -2 * lag], z[2 * lag :])
    products = (z[lag:] * z[:-lag].conj()).sum(axis=1)
    total = products.sum()
    scatter = np.sqrt(lag * ((products / total).imag ** 2).sum())
    turn = np.angle(total * np.exp(-2j * np.pi * lag * (stretch * centre - band.start) / steps))
    per_radian = steps / (2 * np.pi * lag * stretch)
    return centre + per_radian * (turn + 1j * np.log(abs(first / second))), per_radian * scatter


def _driven_pole(
    spectrum: np.ndarray, weights: np.ndarray, centre: float, width: float, drive: np.ndarray
) -> tuple[complex, float]:
    """The same from (f - pole) Y = b(f) U + c(f), for the spectra Y and U of the response and the drive.

    The short polynomials b and c stand for the other modes and for the record's ends.
    """
    band, offset, gain = _band(len(spectrum), centre, width)
    powers = np.vander(offset, 3)
    others = np.linalg.qr(gain * np.hstack([powers * drive[band, None], powers[:, 1:]]))[0]
    response = spectrum[band] * gain * weights
    plain, tilted = (
        each - others @ (others.conj().T @ each) for each in (response, offset[:, None] * response)
    )
    size = np.vdot(plain, plain).real + 1e-300
    pole = np.vdot(plain, tilted) / size
    misfit = np.linalg.norm(tilted - pole * plain) / np.sqrt(size)
    # Where the drive does not explain the response, the misfit is about 0.7 and there is no pole to speak of.
    return centre + width * pole, width * misfit / np.sqrt(2 * width) if misfit < 0.5 else np.nan
