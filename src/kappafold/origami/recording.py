"""Marker positions over time: the one type that the simulator, the tracker and the file readers return."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kappafold._core.errors import InputError
from kappafold._core.files import PathLike

# Times that differ by less than this are the same instant, whatever rounding did to them.
_SAME_TIME_S = 1e-9


@dataclass(frozen=True, eq=False, init=False)
class Recording:
    """Where each marker was at each time. The arrays are float64 and read-only.

    Attributes:
        time_s: (T,) rising times, not necessarily evenly spaced.
        positions: (T, markers, 2 or 3), with NaN where a marker was not seen.
        markers: Distinct names; "m1", "m2", ... unless given.
        unit: "mm", or "px" for a length that is not calibrated.
        up: The axis that points against gravity: "x", "y" or "z", after a minus sign if it points down.
            Unless given, it is "-y" for 2D pixels, "y" for 2D millimetres and "z" in 3D.
        drive: (T,) the signal that drove the sheet, or None.
        history: How it was made and processed: a dict for each step, whose "step" key names it.
    """

    time_s: np.ndarray
    positions: np.ndarray
    markers: tuple[str, ...]
    unit: str
    up: str
    drive: np.ndarray | None
    history: tuple[Mapping[str, Any], ...] = field(repr=False)

    def __init__(
        self,
        time_s: ArrayLike,
        positions: ArrayLike,
        markers: Sequence[str] | None = None,
        unit: str = "mm",
        up: str | None = None,
        drive: ArrayLike | None = None,
        history: Sequence[Mapping[str, Any]] = (),
    ) -> None:
        points = _frozen(positions, "positions")
        if points.ndim != 3 or points.shape[2] not in (2, 3) or not points.size:
            raise InputError(
                f"positions has shape {points.shape}, and must be (frames, markers, 2 or 3) and not empty."
            )
        names = (f"m{n + 1}" for n in range(points.shape[1])) if markers is None else map(str, markers)
        vars(self).update(
            time_s=_frozen(time_s, "time_s"),
            positions=points,
            markers=tuple(names),
            unit=unit,
            up=up or ("z" if points.shape[2] == 3 else "-y" if unit == "px" else "y"),
            drive=None if drive is None else _frozen(drive, "drive"),
            history=tuple(history),
        )
        if faults := self._faults():
            raise InputError(" ".join(faults))

    def __repr__(self) -> str:
        frames, markers, axes = self.positions.shape
        return (
            f"<Recording: {markers} markers, {frames} frames, {self.duration_s:.4g} s, {axes}D {self.unit}>"
        )

    @property
    def vertical(self) -> np.ndarray:
        """(T, markers) height, which grows upwards whatever the axes are. No mean is removed."""
        height = self.positions[:, :, "xyz".index(self.up[-1])]
        return -height if self.up[0] == "-" else height

    @property
    def fps(self) -> float:
        """The usual frame rate. Dropped frames and rounded times don't move it; one frame gives NaN."""
        steps = np.diff(self.time_s)
        if not steps.size:
            return float("nan")
        usual = np.quantile(steps, 0.5, method="lower")
        return float(1 / steps[abs(steps - usual) < 0.4 * usual].mean())

    @property
    def duration_s(self) -> float:
        """The time covered, with the last frame's share: 375 frames at 25 a second are 15 s."""
        return float(self.time_s[-1] - self.time_s[0] + 1 / self.fps) if len(self.time_s) > 1 else 0.0

    def between(self, start_s: float | None = None, end_s: float | None = None) -> "Recording":
        """The frames with `start_s <= time_s < end_s`. Their times are kept."""
        limits = np.array([-np.inf if start_s is None else start_s, np.inf if end_s is None else end_s])
        part = slice(*np.searchsorted(self.time_s, limits - _SAME_TIME_S))
        if part.start >= part.stop:
            raise InputError(
                f"No frame lies between {limits[0]:g} and {limits[1]:g} s. "
                f"The recording runs from {self.time_s[0]:g} to {self.time_s[-1]:g} s."
            )
        return self.processed(
            {"step": "between", "start_s": start_s, "end_s": end_s},
            time_s=self.time_s[part],
            positions=self.positions[part],
            drive=None if self.drive is None else self.drive[part],
        )

    def indices(self, markers: Sequence[str]) -> list[int]:
        """Where the named markers lie along the second axis of `positions`."""
        if unknown := [name for name in markers if name not in self.markers]:
            raise InputError(
                f"There is no marker {', '.join(map(str, unknown))}. The markers are {', '.join(self.markers)}."
            )
        return [self.markers.index(name) for name in markers]

    def select(self, markers: Sequence[str]) -> "Recording":
        """Only the named markers, in the order given."""
        step = {"step": "select", "markers": list(markers)}
        return self.processed(step, positions=self.positions[:, self.indices(markers)], markers=markers)

    def processed(self, step: Mapping[str, Any], **changes: Any) -> "Recording":
        """A copy with the fields in `changes` replaced, and `step` added to its history."""
        return replace(self, history=(*self.history, step), **changes)

    def save(self, path: PathLike, *, format: str | None = None, force: bool = False) -> None:
        """Write a file that `load` opens: `format` is "hdf5", "csv" or "openprc", or follows the suffix."""
        from kappafold.origami.recording_files import save

        save(self, path, format=format, force=force)

    def _faults(self) -> list[str]:
        frames, count, axes = self.positions.shape
        faults = []
        if self.time_s.shape != (frames,):
            faults.append(
                f"time_s has shape {self.time_s.shape}, and needs one time for each of {frames} frames."
            )
        elif not np.isfinite(self.time_s).all():
            faults.append("time_s holds NaN or infinity. Give every frame a time.")
        elif (back := np.flatnonzero(self.time_s[1:] <= self.time_s[:-1])).size:
            before, after = self.time_s[back[0] : back[0] + 2]
            faults.append(f"time_s must rise, and goes from {before:g} to {after:g} at frame {back[0] + 1}.")
        if np.isinf(self.positions).any():
            faults.append("positions holds infinity. Use NaN for a marker that was not seen.")
        if len(self.markers) != count:
            faults.append(f"There are {len(self.markers)} marker names for {count} markers.")
        if repeated := [name for name, uses in Counter(self.markers).items() if uses > 1]:
            faults.append(f"Marker names must differ, and these repeat: {', '.join(repeated)}.")
        if self.unit not in ("mm", "px"):
            faults.append(f"unit is {self.unit!r}, and must be 'mm' or 'px'.")
        if self.up not in (choices := [sign + axis for axis in "xyz"[:axes] for sign in ("", "-")]):
            faults.append(f"up is {self.up!r}, and must be one of {', '.join(choices)}.")
        if self.drive is not None and self.drive.shape != (frames,):
            faults.append(
                f"drive has shape {self.drive.shape}, and needs one value for each of {frames} frames."
            )
        return faults


def _frozen(values: ArrayLike, name: str) -> np.ndarray:
    """A float64 array that nobody can change: `values` itself if it is one already, otherwise a copy."""
    if isinstance(values, np.ndarray) and values.dtype == np.float64 and not np.ma.isMaskedArray(values):
        owner = values.base if isinstance(values.base, np.ndarray) else values
        if not values.flags.writeable and not owner.flags.writeable:
            return values
    try:
        if np.ma.isMaskedArray(values):
            values = np.ma.filled(np.ma.asarray(values, dtype=np.float64), np.nan)
        array = np.array(values, dtype=np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of numbers: {error}") from error
    array.flags.writeable = False
    return array
