"""What another program's file holds, and how that becomes a recording."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from kappafold._core.errors import InputError
from kappafold._core.files import PathLike
from kappafold._core.memory import require_memory
from kappafold.origami.processing import frame_numbers
from kappafold.origami.recording import Recording
from kappafold.origami.signals import History, Signals

# Names of columns and variables, without case or punctuation, the likeliest first.
TIME_NAMES = ("time", "times", "t", "timestamp", "timestamps", "seconds", "timesec", "elapsed", "elapsedtime")
FRAME_NAMES = ("frame", "frames", "framenumber", "framenumbers", "frameindex", "frameidx", "frameno")
DRIVE_NAMES = ("drive", "servopos", "shaker", "input", "u")
SECONDS = {"s": 1.0, "sec": 1.0, "seconds": 1.0, "ms": 1e-3, "us": 1e-6, "μs": 1e-6, "min": 60.0}
MILLIMETRES = {"px": None, "pixel": None, "pixels": None, "mm": 1.0, "cm": 10.0, "m": 1000.0, "in": 25.4}
MILLIMETRES |= {"um": 1e-3, "μm": 1e-3, "ft": 304.8, "yd": 914.4}

_CAMERA = re.compile(r"(.+)_cam_?(\d+)", re.IGNORECASE)
# No recording lasts three years, so a later time is a date.
DATE_S = 1e8


@dataclass(frozen=True)
class Options:
    """The keywords of `load`. `channels` asks for plain channels, and `needs_drive` refuses a file without `drive`."""

    fps: float | None = None
    unit: str | None = None
    up: str | None = None
    variable: str | None = None
    camera: int | None = None
    drive: str | None = None
    min_likelihood: float = 0.6
    channels: bool = False
    needs_drive: bool = True


@dataclass
class RawRecording:
    """A file's content. Whatever the file does not say is None. `ticks` are times in an unknown unit.

    Plain channels are markers with one axis, and have `units`.
    """

    format: str
    positions: np.ndarray
    markers: list[str] | None = None
    time_s: np.ndarray | None = None
    frames: np.ndarray | None = None
    ticks: np.ndarray | None = None
    fps: float | None = None
    unit: str | None = None
    units: list[str] | None = None
    up: str | None = None
    drive: np.ndarray | None = None
    drive_name: str | None = None
    notes: list[str] = field(default_factory=list)

    def drop_unlikely(self, likelihood: np.ndarray, least: float) -> None:
        """Blank the points whose `likelihood` (frames, markers) is low: a network also places what it cannot see."""
        if (unlikely := likelihood < least).any():
            self.positions[unlikely] = np.nan
            self.notes.append(
                f"{unlikely.mean():.1%} of the points have a likelihood under {least:g}: left out."
            )

    def set_untitled_times(self, times: np.ndarray) -> None:
        """They are seconds, but whole numbers short of a date may count milliseconds, ticks or samples."""
        setattr(self, "ticks" if times[0] < DATE_S and (times % 1 == 0).all() else "time_s", times)

    def recording(self, path: Path, options: Options) -> Recording:
        """The recording, with `options` in place of what the file says or leaves out."""
        if np.isnan(self.positions).all():
            raise InputError("It holds no positions.")
        if self.unit and self.unit not in MILLIMETRES:
            raise InputError(f"Lengths are in {self.unit!r}, and must be in one of {', '.join(MILLIMETRES)}.")
        if options.unit and self.unit and MILLIMETRES[options.unit] != MILLIMETRES[self.unit]:
            raise InputError(f"Its lengths are in {self.unit}, not in {options.unit}. Leave out --unit.")
        scale = MILLIMETRES[options.unit or self.unit or "px"]
        positions, markers = self._of_camera(options.camera)
        time_s, drive, history = self._timed(path, options)
        positions, unit = (
            positions if scale in (None, 1) else positions * scale,
            "px" if scale is None else "mm",
        )
        return Recording(time_s, positions, markers, unit, options.up or self.up, drive, history)

    def signals(self, path: Path, options: Options) -> Signals:
        """The plain channels, likewise."""
        if np.isnan(self.positions).all():
            raise InputError("It holds no samples.")
        units = [unit or options.unit or "" for unit in self.units or ()]
        time_s, drive, history = self._timed(path, options)
        return Signals(time_s, self.positions[:, :, 0], self.markers, units, drive, history=history)

    def _timed(self, path: Path, options: Options) -> tuple[np.ndarray, np.ndarray | None, History]:
        """The times, the drive and the history."""
        time_s = self._times(options.fps)
        step: dict[str, object] = {"step": "load", "file": str(path), "format": self.format}
        step |= {"drive": self.drive_name, "unit": options.unit or self.unit, "notes": self.notes}
        asked = {"fps": options.fps, "drive": options.drive, "channels": options.channels}
        step["settings"] = {name: value for name, value in asked.items() if value}
        if len(time_s) and time_s[0] > DATE_S:
            step["clock_start_s"], time_s = float(time_s[0]), time_s - time_s[0]
        return time_s, None if self.drive is None or np.isnan(self.drive).all() else self.drive, [step]

    def _times(self, fps: float | None) -> np.ndarray:
        if fps is None and self.time_s is not None:
            return self.time_s
        if (rate := fps or self.fps) is None or not 0 < rate < np.inf:
            lack = "It has no times" if self.ticks is None else "It does not say in which unit its times are"
            raise InputError(f"{lack}. Give its frame rate with --fps (fps=).")
        if self.frames is not None:
            return (self.frames - self.frames[0]) / rate
        times = self.time_s if self.ticks is None else self.ticks
        return (np.arange(len(self.positions)) if times is None else frame_numbers(times)) / rate

    def _of_camera(self, camera: int | None) -> tuple[np.ndarray, list[str] | None]:
        if camera is None:
            return self.positions, self.markers
        views = [
            (at, match[1], int(match[2]))
            for at, name in enumerate(self.markers or ())
            if (match := _CAMERA.fullmatch(name))
        ]
        if not (kept := {at: name for at, name, number in views if number == camera}):
            cameras = ", ".join(map(str, sorted({number for *_, number in views})))
            raise InputError(
                f"It has no camera {camera}. "
                + (f"Its cameras are {cameras}." if views else "Leave out --camera.")
            )
        return self.positions[:, list(kept)], list(kept.values())


@contextmanager
def naming_file(path: PathLike) -> Iterator[None]:
    """Put the file's name before any input error of the block that lacks it."""
    try:
        yield
    except InputError as error:
        if str(path) not in str(error):
            error.args = (f"{path}: {error}",)
        raise


def plain(name: str) -> str:
    """A name in lower case, with only its letters and digits."""
    return re.sub(r"[\W_]", "", name.lower())


def rises_evenly(values: np.ndarray) -> bool:
    """Whether a column could be times: it rises by about equal steps, although rounding may repeat a value."""
    steps = np.diff(values)
    return bool(steps.size > 3 and steps.min() >= 0 and 0 < steps.max() < 10 * steps.mean())


def gathered(
    clock: np.ndarray, marker: np.ndarray, points: np.ndarray, rows: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """The sorted instants, and (instants, `count` markers, axes) positions, from a row for each sighting."""
    if np.isnan(clock).any():
        raise InputError(f"Row {rows[np.isnan(clock)][0]} has no time. Give it one, or remove the row.")
    if count == 1 and (np.diff(clock) > 0).all():
        return clock, points[:, None]
    instants, instant = np.unique(clock, return_inverse=True)
    order = np.lexsort([marker, instant])
    if (twice := np.flatnonzero(np.diff((instant * count + marker)[order]) == 0)).size:
        first, second = order[twice[0] : twice[0] + 2]
        raise InputError(
            f"Rows {rows[first]} and {rows[second]} have the same time or frame, {clock[first]:g}. Remove one, "
            "write the times with more digits, or say whose each row is in a column called marker or track."
        )
    require_memory(
        24 * len(instants) * count * points.shape[1], "This table", "Give all markers the same times."
    )
    positions = np.full((len(instants), count, points.shape[1]), np.nan)
    positions[instant, marker] = points
    return instants, positions
