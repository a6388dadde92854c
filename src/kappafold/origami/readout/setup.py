"""What runs must share for one readout to apply to them all, and the part of each that it uses."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from kappafold._core.errors import InputError
from kappafold.origami.readout.gaps import seen_mean
from kappafold.origami.readout.windows import FEWEST_FRAMES
from kappafold.origami.signals import Run, Signals, as_names, index_of, indices_of

Trim = float | Sequence[float]
"""Seconds to drop from each end of a run, or from its start and its end."""

# Phones let their rate wander by a per cent or two; 24 and 25 frames a second must still differ.
_RATE_TOLERANCE = 0.03


@dataclass(frozen=True)
class Setup:
    """How the training runs were recorded.

    Attributes:
        markers: The names of all their sensors, which for plain `Signals` are the channels.
        chosen: The sensors that the readout may use.
        unit: That of all sensors, or one for each.
        axes: The channels of one sensor.
        trim_s: Seconds dropped from a run's start and from its end.
        scales: What each chosen plain channel is divided by, so that its unit does not matter. Markers have none.
    """

    markers: tuple[str, ...]
    chosen: tuple[str, ...]
    unit: str | tuple[str, ...]
    axes: int
    up: str
    fps: float
    trim_s: tuple[float, float]
    scales: tuple[float, ...] = ()

    @classmethod
    def of(
        cls,
        runs: Sequence[Run],
        markers: Sequence[str] | None = None,
        trim_s: Trim = 0,
        exclude: Sequence[str] = (),
    ) -> "Setup":
        """The first run's setup, with the runs' usual frame rate."""
        trim = np.atleast_1d(np.asarray(trim_s, dtype=float))
        if trim.shape not in ((1,), (2,)) or not (np.isfinite(trim) & (trim >= 0)).all():
            raise InputError(f"The trim is {trim_s}, and must be one or two times of 0 s or more.")
        if isinstance(markers, int | str):
            raise InputError(
                f"markers is {markers!r}, and must be a list of the names to use, such as ['m1', 'm5']."
            )
        first = runs[0].signals()
        kept = first.without(exclude).sensors
        asked = (
            kept
            if markers is None
            else [first.sensors[n] for n in indices_of(markers, first.sensors, first.kind)]
        )
        chosen = tuple(name for name in dict.fromkeys(asked) if name in kept)
        if not chosen:
            raise InputError(f"No {first.kind} is left to use.")
        fps = float(np.median([run.fps for run in runs if len(run.time_s) > 1] or [np.nan]))
        axes, ends = first.by_sensor.shape[2], (float(trim[0]), float(trim[-1]))
        scales = _scales([run.signals() for run in runs], chosen) if axes == 1 else ()
        return cls(first.sensors, chosen, first.unit, axes, first.up, fps, ends, scales)

    @property
    def kind(self) -> str:
        """What a sensor is called."""
        return "channel" if self.axes == 1 else "marker"

    def named(self, mask: np.ndarray) -> tuple[str, ...]:
        """The chosen sensors that `mask` picks."""
        return tuple(name for name, flagged in zip(self.chosen, mask, strict=True) if flagged)

    def leaving_range(self, mask: np.ndarray) -> list[str]:
        """The reason for doubt if `mask` picks any of the chosen sensors."""
        return [f"the values of {', '.join(self.named(mask))} lie far outside those of training"] * bool(
            mask.any()
        )

    def unit_of(self, sensor: str) -> str:
        """That of one of its sensors."""
        return self.unit if isinstance(self.unit, str) else self.unit[self.markers.index(sensor)]

    def numbers_of(self, names: Sequence[str]) -> list[int]:
        """Where those of `names` that are chosen lie among the chosen sensors."""
        names = [self.markers[n] for n in indices_of(as_names(names), self.markers, self.kind)]
        return [number for number, name in enumerate(self.chosen) if name in names]

    def hide(self, table: np.ndarray, numbers: Sequence[int]) -> None:
        """Set the chosen sensors with these `numbers` to NaN in `table` (T, channels)."""
        for number in numbers:
            table[:, number * self.axes : (number + 1) * self.axes] = np.nan

    def matched(self, run: Run, name: str = "The recording", exclude: Sequence[str] = ()) -> Signals:
        """The chosen sensors of `run`, in order and scaled. Raises, with every difference, unless `run` fits.

        Those in `exclude` are NaN, and the run need not have them.
        """
        if not isinstance(run, Run):
            raise InputError(f"{name} is a {type(run).__name__}, and must be a Recording or Signals.")
        run, hidden = run.signals(), self.numbers_of(exclude)
        places = self.places_in(run, name, exclude)
        if run.sensors == self.chosen and not self.scales and not hidden:
            return run
        table = self._scaled(run.by_sensor[:, places[indices_of(self.chosen, self.markers, "")]])
        self.hide(table, hidden)
        return self.as_signals(run.time_s, table, run.drive, origin=run)

    def places_in(self, run: Signals, name: str = "The recording", exclude: Sequence[str] = ()) -> np.ndarray:
        """Where each of its sensors lies in `run`, or 0 for one that is not needed. Raises unless `run` fits."""
        places = {sensor: index_of(sensor, run.sensors) for sensor in self.markers}
        spared = {self.markers[n] for n in indices_of(as_names(exclude), self.markers, self.kind)}
        if faults := self._name_faults(run, places, spared) + self._other_faults(run, places, spared):
            raise InputError(f"{name} does not match the training runs: {'; '.join(faults)}.")
        return np.array([place or 0 for place in places.values()])

    def chosen_of(self, table: np.ndarray) -> np.ndarray:
        """What `matched` makes of a bare `table` (T, channels) of all sensors, or of the chosen ones."""
        for names in self.markers, self.chosen:
            if table.shape[1] == len(names) * self.axes:
                points = table.reshape(len(table), -1, self.axes)
                return self._scaled(
                    points if names == self.chosen else points[:, indices_of(self.chosen, names, "")]
                )
        each = f" with {self.axes} coordinates each" if self.axes > 1 else ""
        raise InputError(
            f"A frame has {table.shape[1]} values, and the readout was trained on {len(self.markers)} "
            f"{self.kind}s{each}: {', '.join(self.markers)}."
        )

    def as_signals(
        self, time_s: np.ndarray, table: np.ndarray, drive: np.ndarray | None, origin: Signals | None = None
    ) -> Signals:
        """A `table` (T, channels) of the chosen sensors, which nobody else holds, as a run."""
        table.flags.writeable = False
        history = [{"step": "match", "source": origin.source}] if origin else []
        return Signals(
            time_s,
            table,
            None,
            self.unit if isinstance(self.unit, str) else "",
            drive,
            sensors=self.chosen,
            up=self.up,
            history=history,
        )

    def trimmed(self, run: Run, name: str = "The recording") -> Signals:
        """What `matched` gives, without the transients at the ends."""
        return self.without_ends(self.matched(run, name), name)

    def without_ends(self, run: Signals, name: str = "The recording") -> Signals:
        """`run` after the trim."""
        start_s, end_s = self.trim_s
        if round((run.duration_s - start_s - end_s) * self.fps) < FEWEST_FRAMES:
            after = f" after trims of {start_s:g} s and {end_s:g} s" if any(self.trim_s) else ""
            raise InputError(
                f"{name} lasts {run.duration_s:.3g} s, and a readout needs {FEWEST_FRAMES} frames{after}."
            )
        origin = run.time_s[0] - 0.25 / self.fps
        return run.between(origin + start_s, origin + run.duration_s - end_s) if any(self.trim_s) else run

    def check_rate(self, fps: float, slack: float) -> None:
        """Raise unless samples that come at `fps`, give or take the share `slack`, fit."""
        if faults := self._rate_faults(fps, slack):
            raise InputError(f"The stream does not match the training runs: {faults[0]}.")

    def _scaled(self, points: np.ndarray) -> np.ndarray:
        return points.reshape(len(points), -1) / (self.scales or 1.0)

    def _rate_faults(self, fps: float, slack: float = 0.0) -> list[str]:
        differs = abs(fps / self.fps - 1) > _RATE_TOLERANCE + slack
        return [f"it has {fps:.4g} frames a second, not {self.fps:.4g}"] * differs

    def _name_faults(self, run: Signals, places: Mapping[str, int | None], spared: set[str]) -> list[str]:
        absent = [name for name, place in places.items() if place is None and name not in spared]
        extra = [name for place, name in enumerate(run.sensors) if place not in places.values()]
        needed = [name for name in absent if name in self.chosen]
        if self.axes == 1 and not all(re.fullmatch(r"c\d+", name) for name in self.markers):
            absent, extra = needed, extra if needed else []
        # Other names go by a place in the picture or the table, and with one more or fewer they mean other things.
        elif not needed and not extra and len(run.sensors) <= len(self.chosen):
            return []
        faults = [f"it lacks the {self.kind}s {', '.join(absent)}"] * bool(absent)
        return faults + [f"it has the further {run.kind}s {', '.join(extra)}"] * bool(extra)

    def _other_faults(self, run: Signals, places: Mapping[str, int | None], spared: set[str]) -> list[str]:
        axes, faults = run.by_sensor.shape[2], []
        for name in self.chosen:
            own, trained = run.units[axes * (places[name] or 0)], self.unit_of(name)
            if (
                own
                and trained
                and own.casefold() != trained.casefold()
                and places[name] is not None
                and name not in spared
            ):
                faults.append(f"{name if self.axes == 1 else 'it'} is in {own}, not {trained}")
        if not faults and (axes, run.up) != (self.axes, self.up):
            faults.append(f"it is {axes}D with {run.up} up, not {self.axes}D with {self.up} up")
        return [*dict.fromkeys(faults), *self._rate_faults(run.fps)]


def _scales(runs: Sequence[Signals], chosen: Sequence[str]) -> tuple[float, ...]:
    """Each channel's RMS about its run's mean. One that stands still in every run gets its spread between them."""
    places = [[index_of(name, run.names) for name in chosen] for run in runs]
    tables = [run.values[:, np.array(own)] for run, own in zip(runs, places, strict=True) if None not in own]
    means = np.array([seen_mean(table, axis=0) for table in tables])
    within = [seen_mean((table - mean) ** 2, axis=0) for table, mean in zip(tables, means, strict=True)]
    between = seen_mean((means - seen_mean(means, axis=0)) ** 2, axis=0)
    variance = seen_mean(np.array(within), axis=0) + 1e-8 * between + (1e-9 * seen_mean(means, axis=0)) ** 2
    return tuple(np.where(variance > 0, np.sqrt(variance), 1.0).tolist())
