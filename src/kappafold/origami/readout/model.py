"""A trained readout, and what it says about a recording."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kappafold._core.errors import InputError
from kappafold._core.files import PathLike
from kappafold.origami.readout.familiar import unlike_training
from kappafold.origami.readout.gaps import seen_mean
from kappafold.origami.readout.methods import Described, Model, timed_inputs
from kappafold.origami.readout.setup import Setup
from kappafold.origami.readout.targets import Target
from kappafold.origami.recording import Recording


class UnfamiliarWarning(UserWarning):
    """`Readout.estimate` was given a recording unlike any that the readout was trained on."""


@dataclass(frozen=True)
class Prediction:
    """What a readout makes of one run.

    Attributes:
        values: The estimate of each label: a number or a class.
        std: Each number's standard uncertainty, or None where the training runs were too few to tell.
        unfamiliar: The ways in which the run is unlike all training runs. If there is any, doubt the values.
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
        unfamiliar: The ways in which most of the run is unlike all training runs.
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
        window_s: The length of its windows.
        targets: The labels that it estimates, with the values that it was trained on.
        training: (runs, markers, kinds) the features of the training runs.
        tracking: How the training videos were tracked, so that the command line tracks new ones alike.
    """

    method: str
    setup: Setup
    window_s: float
    targets: tuple[Target, ...]
    models: tuple[Model, ...]
    training: np.ndarray
    tracking: Mapping[str, Any] = field(default_factory=dict)

    def __repr__(self) -> str:
        names = ", ".join(target.name for target in self.targets)
        return f"<Readout: {self.method}, of {names}, from {len(self.training)} runs>"

    @property
    def held_out_error(self) -> dict[str, float | None]:
        """Each label's error on training runs that were held out in turn: RMSE, or the share of wrong classes.

        It is None for the linear method, and where the runs were too few.
        """
        return {t.name: _given(m.held_out_error) for t, m in zip(self.targets, self.models, strict=True)}

    @property
    def ignored(self) -> tuple[str, ...]:
        """Markers that were hidden too often in training to be used."""
        return self._named(~np.any([model.used for model in self.models], axis=0))

    def estimate(self, run: Recording) -> dict[str, Any]:
        """The value of each label, as in `{"mass_g": 9.1}`. A run unlike the training runs gives a warning."""
        prediction = self.predict(run)
        if prediction.unfamiliar:
            reasons = "; ".join(prediction.unfamiliar)
            warnings.warn(
                f"This run is unlike the training runs: {reasons}.", UnfamiliarWarning, stacklevel=2
            )
        return prediction.values

    def predict(self, run: Recording) -> Prediction:
        """The value of each label over the trimmed run, with its uncertainty and any reasons for doubt."""
        described = Described([self.setup.trimmed(run)], self.window_s)
        features = seen_mean(described.windows[0], axis=0)
        unseen = self._named(np.isnan(features[:, 0]))
        values, std = {}, {}
        for target, model in zip(self.targets, self.models, strict=True):
            outputs, spread = model.predict(described.inputs(self.method))
            if np.isnan(outputs).any():
                raise InputError(self._too_little_seen(unseen))
            values[target.name] = target.decode(outputs).tolist()[0]
            if not target.is_class:
                std[target.name] = _given(spread[0])
        doubts = self._doubts(features)
        return Prediction(values, std, (*doubts, *self._out_of_range(values)), unseen)

    def follow(self, run: Recording) -> Timeline:
        """The value of each label in each window of the whole run, for a drive or a load that changes.

        Windows last `window_s` and overlap by half. The linear method averages over 0.2 s, as in the paper.
        """
        run = self.setup.matched(run)
        if run.duration_s < self.window_s - 0.5 / self.setup.fps:
            raise InputError(
                f"The recording lasts {run.duration_s:.3g} s, and a window {self.window_s:.3g} s."
            )
        times, inputs = timed_inputs(self.method, run, self.window_s)
        pairs = zip(self.targets, self.models, strict=True)
        values = {target.name: target.decode(model.predict(inputs)[0]) for target, model in pairs}
        windows = Described([run], self.window_s).windows[0] if self.method == "linear" else inputs[:, 0]
        # A window that holds a change is unlike any steady run, so only doubts about most windows count.
        sample = windows[np.linspace(0, len(windows) - 1, 9).round().astype(int)]
        doubts = [self._doubts(window) for window in sample]
        doubted = [reasons for reasons in doubts if reasons]
        return Timeline(times, values, tuple(doubted[0]) if 2 * len(doubted) > len(doubts) else ())

    def save(self, path: PathLike, *, force: bool = False) -> None:
        """Write an HDF5 file that `load_readout` opens."""
        from kappafold.origami.readout.stored import save_readout

        save_readout(self, path, force=force)

    def _doubts(self, features: np.ndarray) -> list[str]:
        """A run has to be like the training runs of its own class, not like a blend of two classes."""
        peers = np.ones(len(self.training), bool)
        for target, model in zip(self.targets, self.models, strict=True):
            if target.is_class and self.method != "linear":
                classes = model.predict(np.concatenate([[features], self.training])[:, None])[0].argmax(
                    axis=1
                )
                if (alike := peers & (classes[1:] == classes[0])).any():
                    peers = alike
        levels = min((len(target.levels) for target in self.targets if not target.is_class), default=2)
        return unlike_training(features, self.training, peers, levels, self.setup.chosen, self.setup.unit)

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


def _given(value: float) -> float | None:
    return None if np.isnan(value) else float(value)
