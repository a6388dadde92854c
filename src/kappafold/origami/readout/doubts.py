"""Reasons to doubt an estimate, in words."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from kappafold.origami.labels import Target
from kappafold.origami.readout.estimator import OF_SINES, Reading
from kappafold.origami.readout.features import Features
from kappafold.origami.readout.novelty import frequency_faults, unlike_training
from kappafold.origami.readout.regression import FeatureModel
from kappafold.origami.readout.setup import Setup


def about_sensors(
    runs: Features, training: Features, models: Sequence[tuple[Target, Any]], setup: Setup
) -> list[list[str]]:
    """How each of `runs` differs from the training runs of its own class. A blend of two classes is novel.

    An offset, or the strength of a drive or a blow, counts only if some label is read from the sines.
    """
    defaults = [(target, model) for target, model in models if isinstance(model, FeatureModel)]
    if defaults and not any(model.reads in OF_SINES for _, model in defaults):
        has_sine = any(
            model.reads == "transfer" and model.extractor.edges_hz is None for _, model in defaults
        )
        return [frequency_faults(runs[n], training) if has_sine else [] for n in range(len(runs))]
    levels = min((len(target.levels) for target, _ in models if not target.is_class), default=2)
    classifiers = [model for target, model in defaults if target.is_class and model.reads in OF_SINES]

    def faults(runs: Features) -> list[list[str]]:
        peers = np.ones((len(runs), len(training)), bool)
        for model in classifiers:
            alike = peers & (model.classes_of(runs)[:, None] == model.classes_of(training))
            peers = np.where(alike.any(axis=1, keepdims=True), alike, peers)
        return [unlike_training(runs[n], training, peers[n], levels, setup) for n in range(len(runs))]

    found = faults(runs)
    extractor = next((model.extractor for _, model in defaults if model.extractor.poses), None)
    if any(found) and extractor and (move := extractor.registration(runs[:, extractor.used])):
        matrices, shifts = move
        registered = replace(runs, pose=runs.pose @ matrices + shifts)
        for n, left in enumerate(faults(registered)):
            if found[n] and shifts[n].any():
                step = _camera_move(runs.pose[n] - registered.pose[n], matrices[n], str(setup.unit))
                found[n] = list(dict.fromkeys([found[n][0], step, *left]))
    return found


def about_readings(target: Target, reading: Reading, row: int) -> list[str]:
    """What is odd about one run's estimates of a number."""
    if target.is_class:
        return []
    name, source, value = target.name, reading.names[reading.chosen[row]], reading.outputs[row, 0]
    (low, high), reasons = (target.levels[0], target.levels[-1]), []
    if abs(value - (low + high) / 2) > 0.6 * (high - low):
        reasons.append(f"{name} comes out at {value:.4g}, outside the trained {low:g} to {high:g}")
    if others := np.flatnonzero(reading.dissents[:, row]).tolist():
        rest = " and ".join(f"the {reading.names[n]} gives {reading.each[n, row, 0]:.4g}" for n in others)
        reasons.append(
            f"its readings of {name} disagree: the {source} gives {value:.4g}, which is used, and {rest}"
        )
    elif np.isnan(reading.each[0, row, 0]) and not np.isnan(value):
        reasons.append(f"it has no {reading.names[0]} like theirs, so {name} is read from the {source}")
    if reading.strained[row]:
        reasons.append(f"its {source} lies far from theirs")
    return reasons


def why_unread(name: str, model: Any, seen: np.ndarray, setup: Setup) -> str:
    """Why `model` has no estimate of the label `name` for a run that shows the sensors `seen`."""
    hidden = ", ".join(setup.named(model.used & ~seen))
    if not isinstance(model, FeatureModel):
        return (
            f"The readout of {name} needs a frame that shows all its {setup.kind}s at once, and the recording has none"
            f"{f' (hidden: {hidden})' if hidden else ''}. Fill the gaps, or train a readout without them."
        )
    if not (seen & model.used).any() or model.reads in OF_SINES:
        return f"The recording shows no {setup.kind} for half of a window. Check it for gaps."
    without = f" It does not show {hidden}." if hidden else ""
    if model.reads in ("resonance", "decay") and model.extractor.resonance:
        low, high = model.extractor.resonance.range_hz
        return (
            f"{name} is read from a resonance between {low:.3g} and {high:.3g} Hz, and the recording shows none."
            f"{without} Check that the structure was struck or shaken, and that the trim leaves the ringing in."
        )
    return (
        f"{name} is read from the {model.reads}, and the recording has none like those of training.{without} "
        "It needs the same drive, and a record of that drive or of the clamp."
    )


def _camera_move(offsets: np.ndarray, matrix: np.ndarray, unit: str) -> str:
    """A registration in words, from how far it moved each marker (markers, axes)."""
    axes, shift = len(matrix), np.linalg.norm(np.nanmean(offsets, axis=0))
    zoom = np.linalg.det(matrix) ** (1 / axes)
    turn = np.degrees(np.arccos(np.clip((np.trace(matrix) / zoom - axes + 2) / 2, -1, 1)))
    return f"a shift of {shift:.2g} {unit}, a turn of {turn:.1f}° and a zoom of {1 / zoom - 1:+.1%} were taken out"
