"""Estimates as samples arrive. `follow` is a stream that is given a whole run at once."""

from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from kappafold._core.display import Plotted
from kappafold._core.errors import InputError
from kappafold.origami.labels import Target
from kappafold.origami.readout.estimator import Reading
from kappafold.origami.readout.series import SeriesModel
from kappafold.origami.readout.setup import Setup
from kappafold.origami.readout.windows import FEWEST_FRAMES, Windows
from kappafold.origami.signals import Signals, frame_rate, frozen

# A window that holds a change is unlike any steady run, so most of the last nine must be unfamiliar.
_JURY = 9
_MOST_EMPTY_WINDOWS = 10_000
_FRAMES_FOR_RATE = 500
_BATCH = 2000


@dataclass(frozen=True, eq=False, repr=False)
class Timeline(Plotted):
    """Estimates for each window of a run, or for each frame if a label is a series in time.

    Attributes:
        time_s: (W,) the windows' middles, or the frames' times.
        values: For each label, (W,) numbers or classes. They are NaN or None where too little was seen.
        unfamiliar: The ways in which most of the run is unlike all training runs, and the readout's `flaws`. In
            a stream they are judged on the last nine windows.
        read_from: For each label that is no series, (W,) what its estimate was read from.
    """

    _VIEW = "origami.timeline"

    time_s: np.ndarray
    values: dict[str, np.ndarray]
    unfamiliar: tuple[str, ...]
    read_from: dict[str, np.ndarray] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.time_s)


class Reader(Protocol):
    """What a stream needs of a `Readout`."""

    @property
    def setup(self) -> Setup: ...
    @property
    def spans(self) -> Windows: ...
    @property
    def windows(self) -> Windows: ...
    @property
    def targets(self) -> tuple[Target, ...]: ...
    @property
    def series(self) -> Mapping[str, SeriesModel]: ...
    @property
    def flaws(self) -> Sequence[str]: ...
    def read_spans(
        self, run: Signals, starts_s: np.ndarray, judged: np.ndarray
    ) -> tuple[dict[str, Reading], list[list[str]]]: ...


class Stream:
    """What `Readout.stream` returns. It keeps only the samples that later estimates need."""

    def __init__(self, readout: Reader, exclude: Sequence[str] = ()) -> None:
        self._readout, self._exclude = readout, readout.setup.numbers_of(exclude)
        self._targets = [target for target in readout.targets if not target.is_series]
        self._history = max((model.history for model in readout.series.values()), default=1)
        # Each row holds a time, the chosen channels and the drive.
        self._waiting: list[np.ndarray] = []
        self._first_s, self._last_s, self._done = np.nan, -np.inf, 0
        self._early_s = np.empty(0)
        self._jury: deque[list[str]] = deque(maxlen=_JURY)
        self._latest = self._nothing(1)
        self._wild: list[str] = []

    def push(self, time_s: ArrayLike, values: ArrayLike, drive: ArrayLike | None = None) -> Timeline:
        """The estimates that these samples complete, which may be none.

        Args:
            time_s: (n,) rising times that go on from the last ones, or one time.
            values: (n, channels) or (n, markers, axes), with NaN for what was not seen, or one such frame. They are
                all channels of the training runs in their order, or only those that the readout uses.
            drive: (n,) the drive, if the training runs had one.
        """
        setup, times = self._readout.setup, np.atleast_1d(frozen(time_s, "time_s"))
        samples, drives = frozen(values, "values"), frozen(np.nan if drive is None else drive, "drive")
        if times.ndim > 1 or (len(times) != 1 and samples.shape[:1] != times.shape):
            raise InputError(
                f"time_s has shape {times.shape} and values {samples.shape}. Give one time for each frame."
            )
        if drive is not None and drives.size != len(times):
            raise InputError(
                f"drive has shape {drives.shape}, and needs one value for each of {len(times)} frames."
            )
        if not times.size:
            return self._timeline(times, *self._nothing(0))
        if np.isinf(samples).any():
            raise InputError("values holds infinity. Use NaN for what was not seen.")
        table = setup.chosen_of(samples.reshape(len(times), -1))
        early_s = self._early_s
        if len(early_s) < _FRAMES_FOR_RATE:
            early_s = np.append(early_s, times[:_FRAMES_FOR_RATE])
            # A few uneven frames tell the rate only roughly.
            if len(early_s) >= FEWEST_FRAMES and (np.diff(early_s) > 0).all():
                setup.check_rate(frame_rate(early_s), slack=4 / len(early_s))
        timeline = self.take(times, table, np.broadcast_to(drives.ravel(), times.shape))
        self._early_s = early_s
        return timeline

    def take(self, time_s: np.ndarray, table: np.ndarray, drive: np.ndarray) -> Timeline:
        """What `push` gives, for a `table` (n, channels) that the readout's setup has matched already."""
        spans, steps = self._readout.spans, np.diff(time_s, prepend=self._last_s)
        if (back := np.flatnonzero(~(steps > 0) | ~np.isfinite(time_s))).size:
            before = np.append(self._last_s, time_s)[back[0]]
            raise InputError(
                f"time_s must be finite and rise, and goes from {before:g} to {time_s[back[0]]:g}."
            )
        first_s = float(np.fmin(self._first_s, time_s[0]))
        closed = spans.closed(first_s, time_s[-1]) if self._targets else 0
        if closed - self._done > _MOST_EMPTY_WINDOWS + 10 * len(time_s):
            raise InputError(
                f"The times jump to {time_s[-1]:g} s, so nearly all windows of {spans.length_s:.3g} s would be empty. "
                "Check its times, or start anew after the gap."
            )
        rows = np.column_stack([time_s, table, drive])
        self._readout.setup.hide(rows[:, 1:-1], self._exclude)
        self._waiting.append(rows)
        self._first_s, self._last_s = first_s, time_s[-1]
        if closed == self._done and not self._readout.series:
            return self._timeline(time_s[:0], *self._nothing(0))
        rows = np.concatenate(self._waiting)
        run = self._readout.setup.as_signals(rows[:, 0], rows[:, 1:-1], rows[:, -1])
        starts_s = spans.start_s(first_s, np.arange(self._done, closed))
        values, read_from = self._read(run, starts_s)
        self._done, reach_s = closed, max(0, self._readout.windows.length_s - spans.length_s)
        needed = np.searchsorted(run.time_s, spans.start_s(first_s, np.array(closed)) - reach_s)
        kept = max(self._history, FEWEST_FRAMES, len(rows) - needed if self._targets else 0)
        self._waiting = [rows[-kept:].copy()]
        if self._readout.series:
            return self._for_each_frame(run, len(time_s), starts_s, values, read_from)
        return self._timeline(starts_s + spans.length_s / 2, values, read_from)

    def _read(
        self, run: Signals, starts_s: np.ndarray
    ) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
        """Each label's values in the windows at `starts_s`, and what they were read from."""
        values, read_from = ({name: [column] for name, column in each.items()} for each in self._nothing(0))
        judged = np.isin(np.arange(len(starts_s)), np.linspace(0, len(starts_s) - 1, _JURY).round())
        for part in (slice(start, start + _BATCH) for start in range(0, len(starts_s), _BATCH)):
            readings, reasons = self._readout.read_spans(run, starts_s[part], judged[part])
            self._jury.extend(reasons)
            for target in self._targets:
                reading = readings[target.name]
                values[target.name].append(target.decode(reading.outputs))
                read_from[target.name].append(np.array(reading.names, dtype=object)[reading.chosen])
        return {n: np.concatenate(values[n]) for n in values}, {
            n: np.concatenate(read_from[n]) for n in values
        }

    def _for_each_frame(
        self, run: Signals, new: int, starts_s: np.ndarray, *in_windows: dict[str, np.ndarray]
    ) -> Timeline:
        """The series in the last `new` frames, and the other labels as in the last window that each has closed."""
        time_s, series = run.time_s[-new:], self._readout.series
        window = np.searchsorted(self._readout.spans.closing_s(starts_s), time_s, side="right")
        values, read_from = self._latest = tuple(
            {name: np.append(latest[name][-1:], each[name])[window] for name in each}
            for latest, each in zip(self._latest, in_windows, strict=True)
        )
        estimates = values | {name: model.predict(run)[-new:] for name, model in series.items()}
        if len(run.time_s) >= FEWEST_FRAMES:
            wild = np.any([model.wild(run) for model in series.values()], axis=0)
            self._wild = self._readout.setup.leaving_range(wild)
        return self._timeline(time_s, estimates, read_from)

    def _nothing(self, count: int) -> tuple[dict[str, np.ndarray], ...]:
        """Values and their sources for so many times at which nothing is known."""
        values = {target.name: target.decode(np.full((count, 1), np.nan)) for target in self._targets}
        return values, {name: np.full(count, None) for name in values}

    def _timeline(
        self, time_s: np.ndarray, values: dict[str, np.ndarray], read_from: dict[str, np.ndarray]
    ) -> Timeline:
        novel = [reasons for reasons in self._jury if reasons]
        reasons = novel[-1] if 2 * len(novel) > len(self._jury) else []
        ordered = {target.name: values.get(target.name, time_s[:0]) for target in self._readout.targets}
        return Timeline(time_s, ordered, (*reasons, *self._wild, *self._readout.flaws), read_from)
