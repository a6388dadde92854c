"""The motion of the shaker's table, read from the clamped markers."""

from dataclasses import dataclass

import numpy as np
from scipy.interpolate import make_interp_spline
from scipy.ndimage import uniform_filter1d
from scipy.optimize import minimize_scalar

from kappafold.origami.readout.gaps import seen_mean
from kappafold.origami.simulation.drives import Sampled, Sine

LEAD_S = 3.0
"""A simulation starts this long before the run's first frame."""

# What happened before the first frame is unknown, so the first third of a run is not compared, up to this long.
_WASHOUT_S = 5.0
# A motion that repeats has told all it can by then.
_STEADY_S = 5.0
# A cubic through four frames a cycle would misjudge the acceleration by several per cent.
_SPLINE_ORDER, _SPLINE_MARGIN, _FINER = 7, 4, 8


@dataclass(frozen=True, eq=False)
class Table:
    """How the shaker moved in one run.

    Attributes:
        drive: Its displacement, from `LEAD_S` before the first frame.
        sine: The sine that it settles to, or None if it stands still or moves in another way.
        compared: The run's frames that a simulation of `drive` can be compared with.
    """

    drive: Sampled
    sine: Sine | None
    compared: slice


def read_table(time_s: np.ndarray, clamp: np.ndarray, per_mm: np.ndarray) -> Table:
    """The table's motion from the `clamp`'s (T, markers, axes) tracks, which it moves by (markers, axes) `per_mm`.

    It is a sine and whatever else stands out from the noise. Noise in a drive would ring the simulated sheet.
    """
    shift_mm, noise_mm = _common_shift(clamp, per_mm)
    seen, interval_s = ~np.isnan(shift_mm), float(np.median(np.diff(time_s)))
    washout_s = min(_WASHOUT_S, time_s[-1] / 3)
    settled = seen & (time_s >= washout_s) if (seen & (time_s >= washout_s)).sum() > 8 else seen
    hz, terms = _best_sine(time_s[settled], shift_mm[settled], interval_s)
    # The table's place of rest is the middle of its stroke, which a start-up moves the mean away from.
    shift_mm, terms[0], amplitude_mm = shift_mm - terms[0], 0, float(np.hypot(*terms[1:]))

    rest_mm = np.interp(time_s, time_s[seen], (shift_mm - _waves(time_s, hz) @ terms)[seen])
    power = np.maximum(uniform_filter1d(rest_mm**2, 7), 1e-30)
    rest_mm *= np.clip(1 - 4 * noise_mm**2 / power, 0, 1)
    is_sine = np.sqrt(np.mean(rest_mm[settled] ** 2)) < 0.1 * amplitude_mm
    # Either the sine was running when the recording began, or the table stood still.
    before_s = interval_s * np.arange(-np.ceil(LEAD_S / interval_s), 0)
    earlier_mm = np.zeros(len(before_s))
    if not (is_sine and np.sqrt(power[0]) < 0.15 * amplitude_mm + 2 * noise_mm):
        earlier_mm = rest_mm[0] + (_waves(time_s[:1], hz) - _waves(before_s, hz)) @ terms
    rest = make_interp_spline(np.append(before_s, time_s), np.append(earlier_mm, rest_mm), k=_SPLINE_ORDER)

    end_s = min(time_s[-_SPLINE_MARGIN], washout_s + _STEADY_S if is_sine else np.inf)
    fine_s = np.arange(-LEAD_S, end_s + interval_s, interval_s / _FINER)
    fade = np.sin(np.pi / 2 * np.minimum(1, 2 * (fine_s + LEAD_S))) ** 2
    displacement_mm = _waves(fine_s, hz) @ terms + rest(fine_s)
    drive = Sampled(fine_s, displacement_mm[0] + fade * (displacement_mm - displacement_mm[0]))
    sine = Sine(hz, amplitude_mm) if is_sine and amplitude_mm > 2 * noise_mm + 1e-3 else None
    return Table(drive, sine, slice(*np.searchsorted(time_s, [washout_s, end_s])))


def _common_shift(clamp: np.ndarray, per_mm: np.ndarray) -> tuple[np.ndarray, float]:
    """(T,) the markers' common displacement in mm, and its noise, which is judged by their motion across it."""
    lengths = np.linalg.norm(per_mm, axis=1, keepdims=True)
    scaled = clamp / lengths
    common = np.zeros((len(clamp), 1, clamp.shape[2]))
    # A marker that is hidden at times has a mean that is not the middle of its path.
    for _ in range(3):
        common = seen_mean(scaled - seen_mean(scaled - common, axis=0), axis=1)[:, None]
    path, direction = common[:, 0], (per_mm / lengths).mean(axis=0)
    known = path[~np.isnan(path[:, 0])]
    return path @ direction / (direction @ direction), float(
        np.sqrt(max(0, np.linalg.eigvalsh(np.cov(known.T))[0]))
    )


def _best_sine(time_s: np.ndarray, values: np.ndarray, interval_s: float) -> tuple[float, np.ndarray]:
    """The frequency in Hz, and the weights of `_waves`, that fit `values` best."""

    def misfit(hz: float) -> float:
        waves = _waves(time_s, hz)
        return float(np.sum((values - waves @ np.linalg.lstsq(waves, values)[0]) ** 2))

    even = np.interp(np.arange(time_s[0], time_s[-1], interval_s), time_s, values - values.mean())
    # Slower than one cycle, a sine would be a drift with any amplitude.
    spacing_hz, peak = (
        1 / (8 * len(even) * interval_s),
        8 + abs(np.fft.rfft(even, 8 * len(even)))[8:-4].argmax(),
    )
    bounds = (peak - 2) * spacing_hz, (peak + 2) * spacing_hz
    hz = float(minimize_scalar(misfit, bounds=bounds, options={"xatol": 1e-7}).x)
    return hz, np.linalg.lstsq(_waves(time_s, hz), values)[0]


def _waves(time_s: np.ndarray, hz: float) -> np.ndarray:
    phase = 2 * np.pi * hz * time_s
    return np.column_stack([np.ones(len(phase)), np.cos(phase), np.sin(phase)])
