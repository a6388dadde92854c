"""Each channel's transfer function against the clamp or the drive, which no stroke or offset changes."""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from kappafold.origami.readout.features import Features
from kappafold.origami.readout.gaps import seen_mean
from kappafold.origami.readout.observations import Observations, Span

_BANDS_AN_OCTAVE, _MOST_BANDS, _LOWEST_BIN = 3, 24, 4
# A marker is held if the loads move it by less than this share of the usual marker's travel.
_HELD = 0.02


@dataclass(frozen=True, eq=False)
class Reference:
    """What the sensors are measured against: the motion of the `clamp`, or if that is empty, the run's drive.

    Attributes:
        clamp: The numbers of the sensors that move with the shaker.
        direction: (axes,) along which they move.
    """

    clamp: np.ndarray
    direction: np.ndarray

    @classmethod
    def find(
        cls, observed: Observations, runs: Features, noise: float, *, steady: bool
    ) -> "Reference | None":
        """The reference that all training runs have, if any. `runs` are their mean features.

        A clamp is better than the drive, since it shares the camera's scale and is in every later recording.
        """
        axes, swing = runs.pose.shape[2], np.hypot(runs.amplitude / np.sqrt(2), runs.residual_rms)
        size = np.linalg.norm(swing, axis=2) + 1e-300
        has_drive = all(span.run.drive is not None for span in observed.spans)
        if steady:
            has_drive = (
                np.isfinite(observed.drive).sum(axis=1) > observed.features.seen.any(axis=2).sum(axis=1) / 2
            ).all()
        drive = cls(np.zeros(0, int), np.zeros(axes)) if has_drive else None
        if axes > 1:
            # Markers on the wall stand still too, and nothing but noise moves them.
            moves = np.median(size, axis=0) > 0.1 * np.median(size, axis=0).mean()
            moves &= (swing.max(axis=2) > 1.5 * swing.min(axis=2)).mean(axis=0) >= 0.5
            wander, least = np.linalg.norm(runs.pose.std(axis=0), axis=1), 2 * noise
        else:
            moves = (runs.signal_to_noise > 1).all(axis=0)
            wander, least = np.log(size).std(axis=0), 0.0
        held = moves & (wander <= max(least, _HELD * np.median(wander)))
        if len(wander) == 1 or not moves.any() or (axes == 1 and drive):
            return drive
        if not held.any() and (drive or not steady):
            return drive
        clamp = np.flatnonzero(held)[: 1 if axes == 1 else None]
        if not 0 < len(clamp) < 0.75 * len(wander):
            clamp = np.where(moves, wander, np.inf).argmin(axis=0, keepdims=True)
        phasors = np.nan_to_num(observed.phasors[:, :, clamp]).reshape(-1, axes)
        direction = np.linalg.eigh((phasors.conj().T @ phasors).real)[1][:, -1]
        return cls(clamp, direction * np.sign(direction[abs(direction).argmax()]))

    def of(self, points: np.ndarray, drive: np.ndarray) -> np.ndarray:
        """(...) its value, from the sensors' `points` (..., sensors, axes) and the `drive` (...)."""
        return seen_mean(points[..., self.clamp, :] @ self.direction, axis=-1) if len(self.clamp) else drive

    def ratios(self, observed: Observations) -> np.ndarray:
        """(runs, windows, sensors, axes) each channel's complex amplitude over its own, under a sine drive."""
        own = self.of(observed.phasors, observed.drive)
        with np.errstate(invalid="ignore"):
            return observed.phasors / np.where(own == 0, np.nan, own)[:, :, None, None]


def band_edges_hz(observed: Observations) -> np.ndarray:
    """Bands of equal relative width, from four cycles of the shortest run up to near half the frame rate."""
    runs = [span.run for span in observed.spans]
    lowest, highest = _LOWEST_BIN / min(run.duration_s for run in runs), 0.45 * runs[0].fps
    count = int(np.clip(_BANDS_AN_OCTAVE * np.log2(highest / lowest), 1, _MOST_BANDS))
    return np.geomspace(lowest, highest, count + 1)


def in_bands(
    span: Span, sensors: np.ndarray, edges_hz: np.ndarray, reference: Reference | None
) -> tuple[np.ndarray, np.ndarray]:
    """(bands, sensors, axes) the transfer function under a drive of many frequencies, and its standard error.

    Without a `reference` it is the logarithm of the power less its mean, which no strength of the drive changes.
    """
    points, drive, fps = span.evenly(sensors)
    length = fft.next_fast_len(max(2 * len(points), 2), real=True)
    first, last = np.searchsorted(fft.rfftfreq(length, 1 / fps), [edges_hz[:-1], edges_hz[1:]])
    # In a span that is shorter than the training runs, a band may be narrower than a bin.
    bins = np.arange(length // 2 + 1)
    bands = ((bins >= first[:, None]) & (bins < np.maximum(last, first + 1)[:, None])).astype(float)
    spectrum = fft.rfft(points, length, axis=0)
    power = np.tensordot(bands, abs(spectrum) ** 2, 1)
    count = np.maximum(bands.sum(axis=1) / 2, 1)[:, None, None]
    if reference is None:
        level = np.log(power + 1e-300)
        return level - level.mean(axis=0), np.broadcast_to(count**-0.5, level.shape)
    excited = fft.rfft(reference.of(points, drive), length)[:, None, None]
    excitation = np.tensordot(bands, abs(excited) ** 2, 1) + 1e-300
    ratio = np.tensordot(bands, spectrum * excited.conj(), 1) / excitation
    return ratio, np.sqrt(np.maximum(power / excitation - abs(ratio) ** 2, 0) / count)
