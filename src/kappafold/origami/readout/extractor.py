"""From observed runs to the columns that models take: pose and sines, transfer functions, and resonances."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from kappafold._core.errors import InputError
from kappafold.origami.readout.examples import Examples
from kappafold.origami.readout.features import Features, Inputs
from kappafold.origami.readout.gaps import completed, filled, seen_mean
from kappafold.origami.readout.observations import Observations
from kappafold.origami.readout.pose_space import PoseSpace
from kappafold.origami.readout.resonance import Resonance
from kappafold.origami.readout.transfer import Reference, band_edges_hz, in_bands

# Under a steady sine, a window's amplitude and frequency usually stay this near to the run's.
_STEADY_AMPLITUDE, _STEADY_FREQUENCY = 0.1, 0.02


@dataclass(frozen=True, eq=False)
class Extractor:
    """What training taught about the sensors. A part that no model needs is None.

    Attributes:
        used: (sensors,) False for a sensor that was hidden in over a tenth of the training runs.
        examples: (runs, used) the training runs' features, from which hidden sensors are predicted.
        responses: (runs, columns) their transfer functions or spectra, for the same.
        edges_hz: The bands of those, or None under a steady sine.
    """

    used: np.ndarray
    examples: Features
    poses: PoseSpace | None = None
    reference: Reference | None = None
    responses: np.ndarray | None = None
    edges_hz: np.ndarray | None = None
    resonance: Resonance | None = None

    @classmethod
    def of_sines(cls, observed: Observations) -> tuple["Extractor", Examples]:
        """One for the pose, amplitude and frequency alone, and what it gives for the training runs."""
        features = observed.features.mean(axis=1)
        used = features.usually_seen
        if not features.seen[:, used].any(axis=1).all():
            raise InputError(
                "No marker or channel is seen in nine of ten training runs. Leave out the runs with most gaps."
            )
        runs = features[:, used].filled()
        return cls(used, runs), Examples(
            runs.inputs(), observed.features[:, :, used].inputs(), runs.pose.shape[2]
        )

    def with_vibration(
        self, observed: Observations, examples: Examples, outputs: np.ndarray, *, steady: bool
    ) -> tuple["Extractor", Examples]:
        """The same, with whatever transfer functions, spectra and resonances the training runs have."""
        observed = observed[:, :, self.used]
        noise = examples.noise("pose").reshape(-1, examples.axes)
        reference = Reference.find(observed, self.examples, float(np.median(noise)), steady=steady)
        poses = PoseSpace.fit(self.examples.pose, noise, len(np.unique(outputs, axis=0)))
        whole = replace(
            self, poses=poses, reference=reference, edges_hz=None if steady else band_edges_hz(observed)
        )
        inputs, windows, errors = {"drive_hz": whole._drive_hz(self.examples)}, {}, {}
        if reference or not steady:
            name, (responses, std) = whole._response_name, whole._responses(observed)
            if np.isfinite(responses).any(axis=(1, 2)).all():
                inputs[name] = completed(seen_mean(responses, axis=1))
                whole = replace(whole, responses=inputs[name])
                if steady:
                    windows[name] = responses
                else:
                    errors[name] = std
        # A slow ring-down passes for a steady sine, and the search is cheap for a few channels.
        if not steady or examples.axes == 1:
            driver = None if steady else reference
            whole = replace(whole, resonance=Resonance.find(observed, driver, outputs))
        if whole.resonance:
            columns, stds = whole.resonance.inputs(observed, reference)
            inputs, errors = inputs | columns, errors | stds
        return whole, Examples(examples.inputs | inputs, examples.windows | windows, examples.axes, errors)

    def only_for(self, names: Collection[str]) -> "Extractor":
        """Without the parts that the inputs of these `names` don't need."""
        resonance = self.resonance if {"resonance", "modes"} & set(names) else None
        return replace(
            self, resonance=resonance, responses=self.responses if self._response_name in names else None
        )

    @property
    def lowest_hz(self) -> float:
        """The lowest frequency in the spectra that it takes, or infinity if it takes none."""
        if self.resonance:
            return self.resonance.lowest_hz
        return np.inf if self.responses is None or self.edges_hz is None else self.edges_hz[0]

    def registration(self, runs: Features) -> tuple[np.ndarray, np.ndarray] | None:
        """What `PoseSpace.registration` gives for `runs` (runs, used), or None if the camera has moved in none."""
        if self.poses is None:
            return None
        matrices, shifts = self.poses.registration(runs.pose)
        return (matrices, shifts) if shifts.any() else None

    def inputs(self, observed: Observations) -> Inputs:
        """(runs, columns) of each feature, as the training camera would have seen it."""
        observed = observed if self.used.all() else observed[:, :, self.used]
        runs = observed.features.mean(axis=1)
        if move := self.registration(runs):
            runs = registered(runs, observed.phasors, *move)
        runs = runs.filled(self.examples)
        inputs = runs.inputs() | {"drive_hz": self._drive_hz(runs)}
        if self.responses is not None:
            responses = self._responses(observed, move[0] if move else None)[0]
            inputs[self._response_name] = filled(seen_mean(responses, axis=1), self.responses)
        return inputs | (self.resonance.inputs(observed, self.reference)[0] if self.resonance else {})

    @property
    def _response_name(self) -> str:
        return "transfer" if self.reference else "spectrum"

    def _drive_hz(self, runs: Features) -> np.ndarray:
        return runs.shared_frequency_hz[:, None] if self.edges_hz is None else np.ones((len(runs), 1))

    def _responses(
        self, observed: Observations, matrices: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Columns (runs, windows or 1, columns) and, for bands, their standard errors (runs, columns)."""
        reference, runs = self.reference, len(observed)
        if self.edges_hz is None:
            assert reference
            values, std = reference.ratios(observed)[:, :, None], np.zeros(runs)
        else:
            bands = (in_bands(span, observed.sensors, self.edges_hz, reference) for span in observed.spans)
            values, std = map(np.array, zip(*bands, strict=True))
            values = values[:, None]
        if not reference:
            return values.reshape(runs, 1, -1), std.reshape(runs, -1)
        if matrices is not None:
            values = values @ matrices[:, None, None]
            with np.errstate(invalid="ignore"):
                values /= reference.of(values, np.ones(values.shape[:3]))[..., None, None]
        values = np.where(np.isnan(values), np.nan * 1j, values).reshape(runs, values.shape[1], -1)
        return np.ascontiguousarray(values).view(float), std.reshape(runs, -1).repeat(2, axis=1)


def registered(runs: Features, phasors: np.ndarray, matrices: np.ndarray, shifts: np.ndarray) -> Features:
    """`runs` (runs, sensors) after a registration. How a turn changes the amplitudes depends on the `phasors`."""
    change = seen_mean(abs(phasors @ matrices[:, None]) - abs(phasors), axis=1)
    zoom = np.linalg.det(matrices)[:, None, None] ** (1 / matrices.shape[1])
    pose, amplitude = runs.pose @ matrices + shifts, runs.amplitude + change
    return replace(runs, pose=pose, amplitude=amplitude, residual_rms=zoom * runs.residual_rms)


def is_steady(windows: Features) -> bool:
    """Whether in most runs (runs, windows, sensors) the sensor with the purest sine keeps it from window to window."""
    purity = np.nan_to_num(seen_mean(windows.signal_to_noise, axis=1))
    purest = windows[np.arange(len(windows)), :, purity.argmax(axis=1)]
    steady = purest.signal_to_noise > 1
    sizes = np.linalg.norm(purest.amplitude, axis=2)
    for values, tolerance in (sizes, _STEADY_AMPLITUDE), (purest.frequency_hz, _STEADY_FREQUENCY):
        usual = np.nanmedian(values, axis=1, keepdims=True)
        steady &= abs(values - usual) < tolerance * usual
    return bool(np.mean(steady.sum(axis=1) > 0.6 * purest.seen.sum(axis=1)) >= 0.5)
