"""A trained readout, and what it says about a run."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kappafold._core.errors import InputError
from kappafold._core.files import PathLike
from kappafold._core.stored import reporting_damage
from kappafold.origami.labels import Target
from kappafold.origami.readout.features import Features
from kappafold.origami.readout.linear import AVERAGE_S
from kappafold.origami.readout.methods import Windowed, samples_in_time
from kappafold.origami.readout.novelty import unlike_training
from kappafold.origami.readout.setup import Setup
from kappafold.origami.readout.stored import read_fields, write_fields
from kappafold.origami.readout.windows import Windows
from kappafold.origami.signals import Run


class UnfamiliarWarning(UserWarning):
    """`Readout.estimate` was given a run unlike any that the readout was trained on, or the readout is flawed."""


@dataclass(frozen=True)
class Prediction:
    """What a readout makes of one run.

    Attributes:
        values: The estimate of each label: a number or a class.
        std: Each number's standard uncertainty, or None where the training runs were too few to tell.
        unfamiliar: The ways in which the run is unlike all training runs, and the readout's `flaws`. If there is
            any, doubt the values.
        unseen: Markers that the run does not show. They were predicted from the others.
    """

    values: dict[str, Any]
    std: dict[str, float | None]
    unfamiliar: tuple[str, ...]
    unseen: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Timeline:
    """Estimates for each window of a run.

    Attributes:
        time_s: (W,) the windows' middles.
        values: For each label, (W,) numbers or classes. They are NaN or None where too little was seen.
        unfamiliar: The ways in which most of the run is unlike all training runs, and the readout's `flaws`.
    """

    time_s: np.ndarray
    values: dict[str, np.ndarray]
    unfamiliar: tuple[str, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Readout:
    """What `fit` returns and `load_readout` opens.

    Attributes:
        method: "default", "linear" or "pose".
        setup: The markers, unit, frame rate and trim that it was trained with.
        windows: How it cuts a run into windows.
        targets: The labels that it estimates, with the values that it was trained on.
        models: The fitted model for each target.
        training: (runs, sensors) the features of the training runs.
        tracking: How the training videos were tracked, so that the command line tracks new ones alike.
        flaws: A sentence for each label whose values it did not tell apart in training.
        trained_s: The usual length of the trimmed training runs, or 0 if it is not known.
    """

    method: str
    setup: Setup
    windows: Windows
    targets: tuple[Target, ...]
    models: tuple[Any, ...]
    training: Features
    tracking: Mapping[str, Any] = field(default_factory=dict)
    flaws: Sequence[str] = ()
    trained_s: float = 0.0

    def __repr__(self) -> str:
        names = ", ".join(target.name for target in self.targets)
        return f"<Readout: {self.method}, of {names}, from {len(self.training)} runs>"

    @property
    def window_s(self) -> float:
        """The length of its windows."""
        return self.windows.length_s

    @property
    def held_out_error(self) -> dict[str, float | None]:
        """Each label's error on recordings that were held out in turn: RMSE, or the share of wrong classes.

        It is None for the linear method, and where the recordings were too few.
        """
        return {t.name: _given(m.held_out_error) for t, m in zip(self.targets, self.models, strict=True)}

    @property
    def ignored(self) -> tuple[str, ...]:
        """Markers that were hidden too often in training to be used."""
        return self._named(~np.any([model.used for model in self.models], axis=0))

    def estimate(self, run: Run) -> dict[str, Any]:
        """The value of each label, as in `{"mass_g": 9.1}`. A run unlike the training runs gives a warning."""
        prediction = self.predict(run)
        if prediction.unfamiliar:
            warnings.warn(self.explain("This run", prediction.unfamiliar), UnfamiliarWarning, stacklevel=2)
        return prediction.values

    def predict(self, run: Run) -> Prediction:
        """The value of each label over the trimmed run, with its uncertainty and any reasons for doubt."""
        windowed = Windowed([self.setup.trimmed(run)], self.windows)
        features = windowed.features[0].mean(axis=0)
        unseen = self._named(~features.seen)
        # The error was measured on runs of the training runs' length, and a shorter one averages less noise.
        widening = max(1.0, self.trained_s / windowed.runs[0].duration_s) ** 0.5
        values, std = {}, {}
        for target, model in zip(self.targets, self.models, strict=True):
            outputs, spread = model.predict(windowed.samples(self.method))
            if np.isnan(outputs).any():
                raise InputError(self._too_little_seen(unseen))
            values[target.name] = target.decode(outputs).tolist()[0]
            if not target.is_class:
                std[target.name] = _given(widening * spread[0])
        reasons = [*self._novelty(features[None])[0], *self._out_of_range(values), *self._known_doubts(run)]
        return Prediction(values, std, tuple(reasons), unseen)

    def follow(self, run: Run) -> Timeline:
        """The value of each label in each window of the whole run, for a drive or a load that changes.

        Windows last `window_s` and overlap by half, and further frames move none of them. The linear method
        averages over 0.2 s, as in the paper.
        """
        run = self.setup.matched(run)
        window_s = max(self.window_s, AVERAGE_S if self.method == "linear" else 0)
        if run.duration_s < window_s - 0.5 / self.setup.fps:
            raise InputError(f"The recording lasts {run.duration_s:.3g} s, and a window {window_s:.3g} s.")
        times, samples = samples_in_time(self.method, run, self.windows)
        pairs = zip(self.targets, self.models, strict=True)
        values = {target.name: target.decode(model.predict(samples)[0]) for target, model in pairs}
        features = samples_in_time("default", run, self.windows)[1] if self.method == "linear" else samples
        # A window that holds a change is unlike any steady run, so five windows of nine must be unfamiliar.
        nine = np.linspace(0, len(features) - 1, 9).round().astype(int)
        novel = [reasons for reasons in self._novelty(features[nine, 0]) if reasons]
        return Timeline(times, values, (*(novel[0] if len(novel) >= 5 else ()), *self._known_doubts(run)))

    def explain(self, name: str, unfamiliar: Sequence[str]) -> str:
        """The warning for the run called `name`, from the `unfamiliar` of its estimates."""
        reasons = "; ".join(reason for reason in unfamiliar if reason not in self.flaws)
        novelty = [f"{name} is unlike the training runs: {reasons}."] if reasons else []
        return " ".join([*novelty, *self.flaws])

    def save(self, path: PathLike, *, force: bool = False) -> None:
        """Write an HDF5 file that `load_readout` opens."""
        write_fields(path, vars(self), force=force)

    def _known_doubts(self, run: Run) -> list[str]:
        """The reasons for doubt that the run's samples cannot show."""
        if any(step.get("aliased") for step in run.history):
            return ["its drive is too fast for its frame rate, and shows as a slower one", *self.flaws]
        return list(self.flaws)

    def _novelty(self, runs: Features) -> list[list[str]]:
        """How each of `runs` differs from the training runs of its own class. A blend of two classes is novel."""
        peers = np.ones((len(runs), len(self.training)), bool)
        for target, model in zip(self.targets, self.models, strict=True):
            if target.is_class and self.method != "linear":
                new = model.predict(runs[:, None])[0].argmax(axis=1)
                known = model.predict(self.training[:, None])[0].argmax(axis=1)
                alike = peers & (new[:, None] == known)
                peers = np.where(alike.any(axis=1, keepdims=True), alike, peers)
        levels = min((len(target.levels) for target in self.targets if not target.is_class), default=2)
        names, unit = self.setup.chosen, self.setup.unit
        return [
            unlike_training(runs[n], self.training, peers[n], levels, names, unit) for n in range(len(runs))
        ]

    def _named(self, mask: np.ndarray) -> tuple[str, ...]:
        return tuple(name for name, flagged in zip(self.setup.chosen, mask, strict=True) if flagged)

    def _too_little_seen(self, unseen: tuple[str, ...]) -> str:
        if self.method != "linear":
            return "The recording shows no marker for half of a window. Track it again."
        return (
            "The linear readout needs a frame that shows all its markers at once, and the recording has none"
            f"{' (hidden: ' + ', '.join(unseen) + ')' if unseen else ''}. Fill the gaps, or use the default readout."
        )

    def _out_of_range(self, values: Mapping[str, Any]) -> list[str]:
        faults = []
        for target in self.targets:
            low, high, value = target.levels[0], target.levels[-1], values[target.name]
            if not target.is_class and abs(value - (low + high) / 2) > 0.6 * (high - low):
                faults.append(
                    f"{target.name} comes out at {value:.4g}, outside the trained {low:g} to {high:g}"
                )
        return faults


def load_readout(path: PathLike) -> Readout:
    """Open a readout that `Readout.save` or `kappafold origami fit` wrote."""
    with reporting_damage(path):
        return Readout(**read_fields(path))


def _given(value: float) -> float | None:
    return None if np.isnan(value) else float(value)
