"""Marker positions over time: the one type that the simulator, the tracker and the file readers return."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kappafold._core.display import Plotted
from kappafold._core.errors import InputError
from kappafold.origami.signals import History, Run, Signals, frozen, indices_of, sensor_faults, upward


@dataclass(frozen=True, eq=False, init=False)
class Recording(Run, Plotted):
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

    _VIEW = "origami.recording"

    time_s: np.ndarray
    positions: np.ndarray
    markers: tuple[str, ...]
    unit: str
    up: str
    drive: np.ndarray | None
    history: History = field(repr=False)
    _SAMPLES = "positions"

    def __init__(
        self,
        time_s: ArrayLike,
        positions: ArrayLike,
        markers: Sequence[str] | None = None,
        unit: str = "mm",
        up: str | None = None,
        drive: ArrayLike | None = None,
        history: History = (),
    ) -> None:
        points = frozen(positions, "positions")
        if points.ndim != 3 or points.shape[2] not in (2, 3) or not points.size:
            raise InputError(
                f"positions has shape {points.shape}, and must be (frames, markers, 2 or 3) and not empty."
            )
        names = tuple((f"m{n + 1}" for n in range(points.shape[1])) if markers is None else map(str, markers))
        up = up or ("z" if points.shape[2] == 3 else "-y" if unit == "px" else "y")
        self._fill(time_s, drive, history, positions=points, markers=names, unit=unit, up=up)

    def __repr__(self) -> str:
        frames, markers, axes = self.positions.shape
        return (
            f"<Recording: {markers} markers, {frames} frames, {self.duration_s:.4g} s, {axes}D {self.unit}>"
        )

    @property
    def vertical(self) -> np.ndarray:
        """(T, markers) height, which grows upwards whatever the axes are. No mean is removed."""
        return upward(self.positions, self.up)

    def signals(self) -> Signals:
        """Each coordinate as a channel, named as in "m1_x", with the markers as the sensors."""
        names = [f"{marker}_{axis}" for marker in self.markers for axis in "xyz"[: self.positions.shape[2]]]
        values = self.positions.reshape(len(self.positions), -1)
        groups: dict[str, Any] = {"sensors": self.markers, "up": self.up, "history": self.history}
        return Signals(self.time_s, values, names, self.unit, self.drive, **groups)

    def indices(self, markers: Sequence[str]) -> list[int]:
        """Where the named markers lie along the second axis of `positions`."""
        return indices_of(markers, self.markers, "marker")

    def select(self, markers: Sequence[str]) -> "Recording":
        """Only the named markers, in the order given."""
        step = {"step": "select", "markers": list(markers), "source": self.source}
        return self.processed(step, positions=self.positions[:, self.indices(markers)], markers=markers)

    def _faults(self) -> list[str]:
        _, count, axes = self.positions.shape
        unit = [] if self.unit in ("mm", "px") else [f"unit is {self.unit!r}, and must be 'mm' or 'px'."]
        return sensor_faults(self.markers, count, "marker", self.up, axes) + unit


def run_of(fields: dict[str, Any]) -> Recording | Signals:
    """The run with these stored `fields`."""
    return Signals(**fields) if "values" in fields else Recording(**fields)
