"""A trained readout, and what it says about a run."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from kappafold._core.display import Displayed, Plotted
from kappafold._core.errors import InputError
from kappafold._core.files import PathLike
from kappafold._core.stored import reporting_damage
from kappafold.origami.labels import Target
from kappafold.origami.readout.doubts import about_readings, about_sensors, why_unread
from kappafold.origami.readout.estimator import Reading
from kappafold.origami.readout.features import Features
from kappafold.origami.readout.methods import Windowed, samples_of_spans, spans_for
from kappafold.origami.readout.series import SeriesModel
from kappafold.origami.readout.setup import Setup
from kappafold.origami.readout.stored import read_fields, write_fields
from kappafold.origami.readout.stream import Stream, Timeline
from kappafold.origami.readout.windows import Windows
from kappafold.origami.signals import Run, Signals


class UnfamiliarWarning(UserWarning):
    """`Readout.estimate` was given a run unlike any that the readout was trained on, or the readout is flawed."""


@dataclass(frozen=True, repr=False)
class Prediction(Displayed):
    """What a readout makes of one run.

    Attributes:
        values: The estimate of each label: a number, a class, or for a series (T,) a number for each frame.
        std: Each number's standard uncertainty, or None where the training runs were too few to tell.
        unfamiliar: The ways in which the run is unlike all training runs, where its readings disagree, and the
            readout's `flaws`. If there is any, doubt the values.
        unseen: Markers or channels that the run does not show. They were predicted from the others.
        read_from: What each estimate was read from, such as "pose", "transfer" or "resonance".
        readings: For each label that is no series, its estimate from each of the features that can tell it.
    """

    _VIEW = "origami.prediction"

    values: dict[str, Any]
    std: dict[str, float | None]
    unfamiliar: tuple[str, ...]
    unseen: tuple[str, ...]
    read_from: dict[str, str]
    readings: dict[str, dict[str, Any]]


@dataclass(frozen=True, eq=False, repr=False)
class Readout(Plotted):
    """What `fit` returns and `load_readout` opens.

    Attributes:
        method: "default", "linear" or "pose".
        setup: The markers or channels, unit, frame rate and trim that it was trained with.
        windows: How it cuts a run into windows.
        targets: The labels that it estimates, with the values that it was trained on.
        models: The fitted model for each target.
        training: (runs, sensors) the features of the training runs, or None if all labels are series.
        tracking: How the training files were read, so that the command line treats new ones alike.
        flaws: A sentence for each label whose values it did not tell apart in training.
        trained_s: The usual length of the trimmed training runs, or 0 if it is not known.
        span_s: The stretch that `follow` needs for a spectrum, or 0 if one window is enough.
    """

    _VIEW = "origami.readout"

    method: str
    setup: Setup
    windows: Windows
    targets: tuple[Target, ...]
    models: tuple[Any, ...]
    training: Features | None = None
    tracking: Mapping[str, Any] = field(default_factory=dict)
    flaws: Sequence[str] = ()
    trained_s: float = 0.0
    span_s: float = 0.0

    def __repr__(self) -> str:
        names = ", ".join(f"{name} from the {source}" for name, source in self.read_from.items())
        return f"<Readout: {self.method}, of {names}>"

    @property
    def window_s(self) -> float:
        """The length of its windows."""
        return max(self.windows.length_s, self.span_s)

    @cached_property
    def spans(self) -> Windows:
        """The windows of `follow`."""
        return spans_for(self.method, self.window_s, self.setup.fps)

    @property
    def held_out_error(self) -> dict[str, float | None]:
        """Each label's error on recordings that were held out in turn: RMSE, or the share of wrong classes.

        It is None for the linear method, and where the recordings were too few.
        """
        return {t.name: _given(m.held_out_error) for t, m in zip(self.targets, self.models, strict=True)}

    @property
    def read_from(self) -> dict[str, str]:
        """What each label is usually read from. `predict` turns to another feature if that one has drifted."""
        return {t.name: m.reads for t, m in zip(self.targets, self.models, strict=True)}

    @cached_property
    def series(self) -> dict[str, SeriesModel]:
        """The models of the labels that are series in time, with their `weights` (taps, channels) and `ridge`."""
        return {t.name: m for t, m in zip(self.targets, self.models, strict=True) if t.is_series}

    @property
    def settings(self) -> dict[str, Any]:
        """The keywords of `read_run` that treat a new file as the training files were."""
        kind = {"markers": len(self.setup.markers)} if self.setup.axes > 1 else {"channels": True}
        return kind | dict(self.tracking)

    @property
    def ignored(self) -> tuple[str, ...]:
        """Markers or channels that were missing too often in training to be used."""
        return self.setup.named(~np.any([model.used for model in self.models], axis=0))

    def estimate(self, run: Run, *, exclude: Sequence[str] = ()) -> dict[str, Any]:
        """The value of each label, as in `{"mass_g": 9.1}`. A run unlike the training runs gives a warning."""
        prediction = self.predict(run, exclude=exclude)
        if prediction.unfamiliar:
            warnings.warn(self.explain("This run", prediction.unfamiliar), UnfamiliarWarning, stacklevel=2)
        return prediction.values

    def predict(self, run: Run, *, exclude: Sequence[str] = ()) -> Prediction:
        """The value of each label over the trimmed run, with its uncertainty and any reasons for doubt.

        The markers or channels in `exclude`, such as one that has failed, count as not seen.
        """
        whole = self.setup.matched(run, exclude=exclude)
        values, std, read_from, readings, reasons = {}, {}, self.read_from, {}, []
        seen = whole.frames_seen > 0
        if self._steady:
            windowed = Windowed([self.setup.without_ends(whole)], self.windows)
            features = windowed.features.mean(axis=1)
            found = {
                target.name: model.predict(windowed.samples(self.method)) for target, model in self._steady
            }
            # The error was measured on runs of the training runs' length, and a shorter one averages less noise.
            seen, widening = features.seen[0], max(1.0, self.trained_s / windowed.runs[0].duration_s) ** 0.5
            for target, model in self._steady:
                name, reading = target.name, found[target.name]
                if np.isnan(reading.outputs).any():
                    raise InputError(why_unread(name, model, seen, self.setup))
                values[name], read_from[name] = (
                    target.decode(reading.outputs).tolist()[0],
                    reading.names[reading.chosen[0]],
                )
                readings[name] = dict(
                    zip(reading.names, target.decode(reading.each[:, 0]).tolist(), strict=True)
                )
                if not target.is_class:
                    std[name] = _given(widening * reading.std[0])
            reasons = self._doubts(features, found, np.zeros(1, int))[0]
        for name, model in self.series.items():
            values[name], std[name] = model.predict(whole), _given(model.held_out_error)
            if np.isnan(values[name]).all():
                raise InputError(why_unread(name, model, seen, self.setup))
            reasons += self.setup.leaving_range(model.wild(whole))
        values, std = (
            {t.name: each[t.name] for t in self.targets if t.name in each} for each in (values, std)
        )
        doubts = (*dict.fromkeys(reasons), *_aliasing(run), *self.flaws)
        return Prediction(values, std, doubts, self.setup.named(~seen), read_from, readings)

    def follow(self, run: Run, *, exclude: Sequence[str] = ()) -> Timeline:
        """The value of each label in each window of the whole run, for a drive or a load that changes.

        Windows last `window_s` and overlap by half, and further frames move none of them. The linear method
        averages over 0.2 s, as in the paper. If a label is a series, there are values for each frame.
        """
        matched, window_s = self.setup.matched(run, exclude=exclude), max(self.window_s, self.spans.length_s)
        if self._steady and matched.duration_s < window_s - 0.5 / self.setup.fps:
            raise InputError(
                f"The recording lasts {matched.duration_s:.3g} s, and a window {window_s:.3g} s."
            )
        drive = np.full(len(matched.time_s), np.nan) if matched.drive is None else matched.drive
        timeline = self.stream().take(matched.time_s, matched.values, drive)
        return replace(timeline, unfamiliar=(*_aliasing(run), *timeline.unfamiliar))

    def stream(self, *, exclude: Sequence[str] = ()) -> Stream:
        """A `Stream`, whose `push(time_s, values)` gives the estimates of `follow` as the samples arrive."""
        return Stream(self, exclude)

    def read_spans(
        self, run: Signals, starts_s: np.ndarray, judged: np.ndarray
    ) -> tuple[dict[str, Reading], list[list[str]]]:
        """For a stream: each label's reading in the `spans` at `starts_s`, and the doubts about the `judged` ones."""
        samples = samples_of_spans(self.method, run, self.spans, starts_s, self.windows.length_s)
        found, rows = (
            {target.name: model.predict(samples) for target, model in self._steady},
            np.flatnonzero(judged),
        )
        if self.method == "linear":
            # Its spans are too short for a sine, so each is judged by the window that ends with it.
            window = spans_for("default", self.window_s, self.setup.fps)
            ends_s = starts_s + self.spans.length_s
            if not (rows := rows[ends_s[rows] - window.length_s > run.time_s[0] - 1 / window.fps]).size:
                return found, []
            samples = samples_of_spans(
                "default", run, window, ends_s[rows] - window.length_s, window.length_s
            )
            return found, self._doubts(samples.features.mean(axis=1), found, rows)
        return found, self._doubts(samples.features[rows].mean(axis=1), found, rows) if rows.size else []

    def explain(self, name: str, unfamiliar: Sequence[str]) -> str:
        """The warning for the run called `name`, from the `unfamiliar` of its estimates."""
        reasons = "; ".join(reason for reason in unfamiliar if reason not in self.flaws)
        novelty = [f"{name} is unlike the training runs: {reasons}."] if reasons else []
        return " ".join([*novelty, *self.flaws])

    def save(self, path: PathLike, *, force: bool = False) -> None:
        """Write an HDF5 file that `load_readout` opens."""
        write_fields(path, vars(self), force=force)

    @cached_property
    def _steady(self) -> list[tuple[Target, Any]]:
        """The labels that have one value for a run, with their models."""
        return [pair for pair in zip(self.targets, self.models, strict=True) if not pair[0].is_series]

    def _doubts(self, features: Features, found: Mapping[str, Reading], rows: np.ndarray) -> list[list[str]]:
        """The reasons to doubt the `rows` of what was `found`, which have these `features` (rows, sensors)."""
        assert self.training is not None
        novelty = about_sensors(features, self.training, self._steady, self.setup)
        return [
            [
                *reasons,
                *(r for target, _ in self._steady for r in about_readings(target, found[target.name], row)),
            ]
            for reasons, row in zip(novelty, rows, strict=True)
        ]


def load_readout(path: PathLike) -> Readout:
    """Open a readout that `Readout.save` or `kappafold origami fit` wrote."""
    with reporting_damage(path):
        return Readout(**read_fields(path))


def _aliasing(run: Run) -> list[str]:
    """A reason for doubt that the run's samples cannot show."""
    is_aliased = any(step.get("aliased") for step in run.history)
    return ["its drive is too fast for its frame rate, and shows as a slower one"] * is_aliased


def _given(value: float) -> float | None:
    return None if np.isnan(value) else float(value)
