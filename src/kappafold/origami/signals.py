"""Channels sampled over time, which is all that a readout or a reservoir benchmark sees of a run."""

import hashlib
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from kappafold._core.display import Plotted
from kappafold._core.errors import InputError
from kappafold._core.files import PathLike

History = Sequence[Mapping[str, Any]]
"""How a run was made and processed: a dict for each step, whose "step" key names it."""

# Times that differ by less than this are the same instant, whatever rounding did to them.
_SAME_TIME_S = 1e-9


class Run(ABC):
    """What `Signals` and `Recording` share: frames at rising times, the drive and a history."""

    time_s: np.ndarray
    drive: np.ndarray | None
    history: History
    _SAMPLES: ClassVar[str]  # the attribute that holds the frames

    @abstractmethod
    def signals(self) -> "Signals":
        """The run as plain channels."""

    @cached_property
    def fps(self) -> float:
        """The usual frame rate. Dropped frames and rounded times don't move it; one frame gives NaN."""
        return frame_rate(self.time_s)

    @property
    def duration_s(self) -> float:
        """The time covered, with the last frame's share: 375 frames at 25 a second are 15 s."""
        return float(self.time_s[-1] - self.time_s[0] + 1 / self.fps) if len(self.time_s) > 1 else 0.0

    @cached_property
    def source(self) -> str:
        """A fingerprint that is the same for a recording and for all the pieces that were cut from it."""
        if named := [step["source"] for step in self.history if "source" in step]:
            return named[0]
        if cuts := [number for number, step in enumerate(self.history) if step.get("step") == "between"]:
            # Pieces in files from kappafold 0.1 name no source, and share all steps before the cut.
            return repr(self.history[: cuts[0]])
        samples = getattr(self, self._SAMPLES)
        # Frames that were sliced out of another run's array are a piece of that run too.
        if isinstance(samples.base, np.ndarray) and samples.base[0].size == samples[0].size:
            samples = samples.base
        return hashlib.sha256(np.ascontiguousarray(samples).data).hexdigest()[:16]

    def between(self, start_s: float | None = None, end_s: float | None = None) -> Self:
        """The frames with `start_s <= time_s < end_s`. Their times are kept."""
        limits = np.array([-np.inf if start_s is None else start_s, np.inf if end_s is None else end_s])
        part = slice(*np.searchsorted(self.time_s, limits - _SAME_TIME_S))
        if part.start >= part.stop:
            raise InputError(
                f"No frame lies between {limits[0]:g} and {limits[1]:g} s. "
                f"The recording runs from {self.time_s[0]:g} to {self.time_s[-1]:g} s."
            )
        return self.processed(
            {"step": "between", "start_s": start_s, "end_s": end_s, "source": self.source},
            time_s=self.time_s[part],
            drive=None if self.drive is None else self.drive[part],
            **{self._SAMPLES: getattr(self, self._SAMPLES)[part]},
        )

    def save(self, path: PathLike, *, format: str | None = None, force: bool = False) -> None:
        """Write a file that `load` or `load_signals` opens: "hdf5", "csv" or "openprc", by default by the suffix."""
        from kappafold.origami.recording_files import save

        save(self, path, format=format, force=force)

    def processed(self, step: Mapping[str, Any], **changes: Any) -> Self:
        """A copy with the fields in `changes` replaced, and `step` added to its history."""
        return replace(self, history=(*self.history, step), **changes)  # type: ignore[type-var]

    def _fill(self, time_s: ArrayLike, drive: ArrayLike | None, history: History, **fields: Any) -> None:
        """Set the fields of a new run, and raise one error for all that is wrong with them."""
        drive = None if drive is None else frozen(drive, "drive")
        vars(self).update(fields, time_s=frozen(time_s, "time_s"), drive=drive, history=tuple(history))
        samples, faults = getattr(self, self._SAMPLES), []
        frames = len(samples)
        if self.time_s.shape != (frames,):
            faults.append(f"time_s has shape {self.time_s.shape}, and there are {frames} frames.")
        elif not np.isfinite(self.time_s).all():
            faults.append("time_s holds NaN or infinity. Give every frame a time.")
        elif (back := np.flatnonzero(self.time_s[1:] <= self.time_s[:-1])).size:
            before, after = self.time_s[back[0] : back[0] + 2]
            faults.append(f"time_s must rise, and goes from {before:g} to {after:g} at frame {back[0] + 1}.")
        if np.isinf(samples).any():
            faults.append(f"{self._SAMPLES} holds infinity. Use NaN for what was not seen.")
        faults += self._faults()
        if drive is not None and drive.shape != (frames,):
            faults.append(f"drive has shape {drive.shape}, and needs one value for each of {frames} frames.")
        if faults:
            raise InputError(" ".join(faults))

    @abstractmethod
    def _faults(self) -> list[str]:
        """What is wrong with the fields that only this kind of run has."""


@dataclass(frozen=True, eq=False, init=False)
class Signals(Run, Plotted):
    """Channels such as strain gauges, accelerometers or markers' coordinates. The arrays are float64 and read-only.

    Attributes:
        time_s: (T,) rising times, not necessarily evenly spaced.
        values: (T, channels), with NaN for a missing sample. One channel may be given as (T,).
        names: A name for each channel; "c1", "c2", ... unless given.
        unit: That of all channels, or one for each.
        drive: (T,) the signal that drove the structure, or None.
        sensors: A name for each equal group of neighbouring channels that are one point's x, y and z, such as a
            marker. By default each channel is a sensor of its own.
        up: The axis of a sensor that points against gravity, as in a `Recording`. By default the first.
    """

    _VIEW = "origami.signals"

    time_s: np.ndarray
    values: np.ndarray
    names: tuple[str, ...]
    unit: str | tuple[str, ...]
    drive: np.ndarray | None
    sensors: tuple[str, ...]
    up: str
    history: History = field(repr=False)
    _SAMPLES = "values"

    def __init__(
        self,
        time_s: ArrayLike,
        values: ArrayLike,
        names: Sequence[str] | None = None,
        unit: str | Sequence[str] = "",
        drive: ArrayLike | None = None,
        *,
        sensors: Sequence[str] | None = None,
        up: str = "x",
        history: History = (),
    ) -> None:
        table = frozen(values, "values")
        if table.ndim not in (1, 2) or not table.size:
            raise InputError(f"values has shape {table.shape}, and must be (frames, channels) and not empty.")
        table = table.reshape(len(table), -1)
        names = [names] if isinstance(names, str) and table.shape[1] == 1 else names
        names = tuple((f"c{n + 1}" for n in range(table.shape[1])) if names is None else map(str, names))
        sensors, unit = tuple(sensors or names), unit if isinstance(unit, str) else tuple(map(str, unit))
        if not isinstance(unit, str) and len(unit) == len(names) and len(set(unit)) == 1:
            unit = unit[0]
        self._fill(time_s, drive, history, values=table, names=names, unit=unit, sensors=sensors, up=up)

    def __repr__(self) -> str:
        return (
            f"<Signals: {len(self.sensors)} {self.kind}s, {len(self.values)} frames, {self.duration_s:.4g} s>"
        )

    def signals(self) -> "Signals":
        """Itself, so that it can stand wherever a `Recording` is turned into signals."""
        return self

    @property
    def by_sensor(self) -> np.ndarray:
        """(T, sensors, axes) a view of `values`."""
        return self.values.reshape(len(self.values), len(self.sensors), -1)

    @property
    def frames_seen(self) -> np.ndarray:
        """(sensors,) in how many frames each has all its channels."""
        if not (missing := np.isnan(self.by_sensor)).any():
            return np.full(len(self.sensors), len(missing))
        return (~missing.any(axis=2)).sum(axis=0)

    @property
    def vertical(self) -> np.ndarray:
        """(T, sensors) each sensor's upward component."""
        return upward(self.by_sensor, self.up)

    @property
    def units(self) -> tuple[str, ...]:
        """Each channel's unit."""
        return (self.unit,) * len(self.names) if isinstance(self.unit, str) else self.unit

    @property
    def kind(self) -> str:
        """What a sensor is called."""
        return "channel" if len(self.sensors) == len(self.names) else "marker"

    def without(self, sensors: Sequence[str]) -> "Signals":
        """All but the named sensors."""
        left_out = indices_of(as_names(sensors), self.sensors, self.kind)
        kept = [name for number, name in enumerate(self.sensors) if number not in left_out]
        if not kept:
            raise InputError(f"No {self.kind} is left without {', '.join(self.sensors)}.")
        return self.select(kept) if left_out else self

    def select(self, sensors: Sequence[str]) -> "Signals":
        """Only the named sensors, in the order given."""
        kept = indices_of(sensors := as_names(sensors), self.sensors, self.kind)
        channels = np.arange(len(self.names)).reshape(len(self.sensors), -1)[kept].ravel()
        step = {"step": "select", "sensors": list(sensors), "source": self.source}
        names, unit = ([each[n] for n in channels] for each in (self.names, self.units))
        return self.processed(
            step,
            values=self.values[:, channels],
            names=names if self.kind == "marker" else sensors,
            unit=unit,
            sensors=sensors,
        )

    def _faults(self) -> list[str]:
        channels, axes = self.values.shape[1], max(1, len(self.names) // len(self.sensors))
        faults = sensor_faults(self.names, channels, "channel", "x", 1)
        if len(self.units) != len(self.names):
            faults.append(f"There are {len(self.units)} units for {channels} channels.")
        return faults or sensor_faults(self.sensors, channels / axes, "sensor", self.up, axes)


def frame_rate(time_s: np.ndarray) -> float:
    """What `Run.fps` gives for these times."""
    steps = np.diff(time_s)
    if not steps.size:
        return float("nan")
    middle = (len(steps) - 1) // 2
    usual = np.partition(steps, middle)[middle]
    return float(1 / steps[abs(steps - usual) < 0.4 * usual].mean())


def upward(points: np.ndarray, up: str) -> np.ndarray:
    """The component of `points` (..., axes) along `up`, such as "z" or "-y"."""
    height = points[..., "xyz".index(up[-1])]
    return -height if up[0] == "-" else height


def as_names(names: str | Sequence[str]) -> tuple[str, ...]:
    """A list of names, where one name alone is a list of one."""
    if not isinstance(names, Iterable):
        raise InputError(f"{names!r} must be a list of names, such as ['c1', 'c3'].")
    return (names,) if isinstance(names, str) else tuple(names)


def indices_of(wanted: Sequence[str], names: Sequence[str], kind: str) -> list[int]:
    """Where each of `wanted` lies in `names`, which are those of a `kind` of thing. Letter case need not match."""
    found = [index_of(str(name), names) for name in wanted]
    if unknown := [str(name) for name, index in zip(wanted, found, strict=True) if index is None]:
        raise InputError(f"There is no {kind} {', '.join(unknown)}. The {kind}s are {', '.join(names)}.")
    return [index for index in found if index is not None]


def index_of(name: str, names: Sequence[str]) -> int | None:
    """Where `name` lies in `names`, if need be in another letter case."""
    if name in names:
        return names.index(name)
    return next((index for index, other in enumerate(names) if other.casefold() == name.casefold()), None)


def sensor_faults(names: Sequence[str], count: float, kind: str, up: str, axes: int) -> list[str]:
    """What is wrong with the `names` of `count` sensors of a `kind`, and with `up` as one of their axes."""
    faults = [] if len(names) == count else [f"There are {len(names)} {kind} names for {count:g} {kind}s."]
    if repeated := [name for name, uses in Counter(names).items() if uses > 1]:
        faults.append(f"{kind.title()} names must differ, and these repeat: {', '.join(repeated)}.")
    if up not in (choices := [sign + axis for axis in "xyz"[:axes] for sign in ("", "-")]):
        faults.append(f"up is {up!r}, and must be one of {', '.join(choices)}.")
    return faults


def frozen(values: ArrayLike, name: str) -> np.ndarray:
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
