"""What the shaker does. Each drive gives its displacement at any time, and starts from rest."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kappafold._core.errors import InputError
from kappafold._core.memory import require_memory
from kappafold.origami.simulation.checks import require_positive


@dataclass(frozen=True)
class Shaker:
    """The table that carries the clamp.

    Attributes:
        corner_hz: Above it, a limit of force makes the stroke fall as 1 / sqrt(1 + (f / corner_hz)^4).
            None gives the whole stroke at any frequency.
        axis: The direction of motion, "x", "y" or "z" (up).
    """

    corner_hz: float | None = None
    axis: str = "z"

    def __post_init__(self) -> None:
        if self.corner_hz is not None:
            require_positive(corner_hz=self.corner_hz)
        if self.axis not in ("x", "y", "z"):
            raise InputError(f"axis is {self.axis!r}, and must be 'x', 'y' or 'z'.")

    def gain(self, frequency_hz: Any) -> Any:
        """The share of the asked stroke that it delivers."""
        return 1.0 if self.corner_hz is None else (1 + (frequency_hz / self.corner_hz) ** 4) ** -0.5


@dataclass(frozen=True)
class Sine:
    """amplitude_mm sin(2 pi frequency_hz t), faded in over `ramp_s` because no shaker jumps to full speed."""

    frequency_hz: float
    amplitude_mm: float
    ramp_s: float = 0.25

    def __post_init__(self) -> None:
        require_positive(frequency_hz=self.frequency_hz, ramp_s=self.ramp_s)
        require_positive(amplitude_mm=self.amplitude_mm, or_zero=True)

    @property
    def duration_s(self) -> None:
        """A sine has no end."""

    @property
    def highest_hz(self) -> float:
        """The highest frequency in it."""
        return self.frequency_hz if self.amplitude_mm else 0.0

    def displacement_mm(self, time_s: np.ndarray) -> np.ndarray:
        """The shaker's position at each time."""
        return (
            self.amplitude_mm
            * _smoothstep(time_s / self.ramp_s)
            * np.sin(2 * np.pi * self.frequency_hz * time_s)
        )

    def delivered_by(self, shaker: Shaker) -> "Sine":
        """The same drive with the stroke that `shaker` delivers."""
        return replace(self, amplitude_mm=self.amplitude_mm * shaker.gain(self.frequency_hz))


@dataclass(frozen=True)
class SineSequence:
    """Sines in turn, as (sine, duration_s) pairs. The phase runs on, and each fades in over its `ramp_s`."""

    parts: Sequence[tuple[Sine, float]]

    def __post_init__(self) -> None:
        vars(self)["parts"] = tuple(map(tuple, self.parts))
        if not self.parts or not all(len(part) == 2 and isinstance(part[0], Sine) for part in self.parts):
            raise InputError("A SineSequence needs one or more (Sine, duration_s) pairs.")
        for _, duration_s in self.parts:
            require_positive(duration_s=duration_s)

    @property
    def duration_s(self) -> float:
        """The length of all parts."""
        return float(sum(duration_s for _, duration_s in self.parts))

    @property
    def frequency_hz(self) -> float:
        """The highest frequency."""
        return max(sine.frequency_hz for sine, _ in self.parts)

    @property
    def highest_hz(self) -> float:
        """The highest frequency at which it moves."""
        return max(sine.highest_hz for sine, _ in self.parts)

    def displacement_mm(self, time_s: np.ndarray) -> np.ndarray:
        """The shaker's position at each time."""
        rows = [
            (sine.frequency_hz, sine.amplitude_mm, min(sine.ramp_s, span), span) for sine, span in self.parts
        ]
        frequency, amplitude, ramp, duration = np.array(rows).T
        frequency_change = np.diff(frequency, prepend=frequency[0])
        amplitude_change = np.diff(amplitude, prepend=0)
        start = np.cumsum(duration) - duration
        cycles = frequency * duration - frequency_change * ramp / 2
        part = np.maximum(np.searchsorted(start, time_s, side="right") - 1, 0)
        elapsed = time_s - start[part]
        faded = np.clip(elapsed / ramp[part], 0, 1)
        # The integral of the frequency's shortfall, 1 - _smoothstep, while it fades in.
        lag = (frequency_change * ramp)[part] * (faded - faded**3 + faded**4 / 2)
        phase = (np.cumsum(cycles) - cycles)[part] + frequency[part] * elapsed - lag
        return (amplitude[part] - amplitude_change[part] * (1 - _smoothstep(faded))) * np.sin(
            2 * np.pi * phase
        )

    def delivered_by(self, shaker: Shaker) -> "SineSequence":
        """The same drive with the stroke that `shaker` delivers."""
        return SineSequence([(sine.delivered_by(shaker), duration_s) for sine, duration_s in self.parts])


@dataclass(frozen=True, eq=False, init=False)
class Sampled:
    """A measured or designed displacement, joined by a cubic spline. The run starts at its first sample."""

    time_s: np.ndarray
    samples_mm: np.ndarray

    def __init__(self, time_s: ArrayLike, displacement_mm: ArrayLike) -> None:
        times, samples = np.array(time_s, dtype=np.float64), np.array(displacement_mm, dtype=np.float64)
        if times.ndim != 1 or times.shape != samples.shape or len(times) < 2:
            raise InputError(
                f"time_s has shape {times.shape} and displacement_mm {samples.shape}. "
                "Give two or more samples, and a time for each."
            )
        if not (np.isfinite([times, samples]).all() and (np.diff(times) > 0).all()):
            raise InputError("A sampled drive needs rising times, and no NaN or infinity.")
        vars(self).update(time_s=times - times[0], samples_mm=samples)

    @classmethod
    def random(
        cls, amplitude_mm: float, duration_s: float, *, rate_hz: float = 25.0, seed: int = 0
    ) -> "Sampled":
        """Independent values, uniform within +-`amplitude_mm`, as the reservoir benchmarks need."""
        require_positive(amplitude_mm=amplitude_mm, duration_s=duration_s, rate_hz=rate_hz)
        require_memory(200 * duration_s * rate_hz, "This drive", "Shorten it.")
        count = max(2, math.ceil(duration_s * rate_hz - 1e-6))
        samples = np.random.default_rng(seed).uniform(-amplitude_mm, amplitude_mm, count)
        return cls(np.arange(count) / rate_hz, samples)

    @property
    def duration_s(self) -> float:
        """The time covered, with the last sample's share."""
        return float(2 * self.time_s[-1] - self.time_s[-2])

    @property
    def frequency_hz(self) -> float:
        """The frequency of a sine with the same ratio of speed to displacement."""
        speed = np.diff(self.samples_mm) / np.diff(self.time_s)
        return float(np.sqrt(np.mean(speed**2)) / (2 * np.pi * (self.samples_mm.std() or np.inf)))

    @cached_property
    def highest_hz(self) -> float:
        """The frequency below which 95% of its power lies."""
        _, frequencies_hz, terms = self._spectrum()
        power = np.append(0, terms[1:] ** 2).cumsum()
        return float(frequencies_hz[np.searchsorted(power, 0.95 * power[-1])])

    def displacement_mm(self, time_s: np.ndarray) -> np.ndarray:
        """The shaker's position at each time. It stands still after the last sample."""
        return self._spline(np.clip(time_s, 0, self.time_s[-1]))

    def delivered_by(self, shaker: Shaker) -> "Sampled":
        """The same drive with each frequency scaled by the shaker's gain, and none delayed."""
        from scipy import fft

        if shaker.corner_hz is None:
            return self
        times, frequencies_hz, terms = self._spectrum()
        return Sampled(times, fft.idct(terms * shaker.gain(frequencies_hz)))

    def _spectrum(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Even times, and the frequencies and terms of the cosine transform at those times."""
        from scipy import fft

        times, interval = np.linspace(0, self.time_s[-1], len(self.time_s), retstep=True)
        return (
            times,
            np.arange(len(times)) / (2 * len(times) * interval),
            fft.dct(self.displacement_mm(times)),
        )

    @cached_property
    def _spline(self) -> Any:
        from scipy.interpolate import CubicSpline

        return CubicSpline(self.time_s, self.samples_mm, bc_type="clamped")


Drive = Sine | SineSequence | Sampled


def _smoothstep(share: np.ndarray) -> np.ndarray:
    """Rises from 0 to 1 as `share` does, with no slope at either end."""
    share = np.clip(share, 0, 1)
    return share * share * (3 - 2 * share)
