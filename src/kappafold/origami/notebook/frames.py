"""Sheets, runs and estimates as tidy tables: rows, or columns where there are many."""

from typing import TYPE_CHECKING, Any

import numpy as np

from kappafold._core.display import Rows
from kappafold.origami.recording import Recording
from kappafold.origami.signals import Run, Signals

if TYPE_CHECKING:
    from kappafold.origami.campaign import Campaign
    from kappafold.origami.readout.model import Prediction, Readout
    from kappafold.origami.readout.stream import Timeline
    from kappafold.origami.simulation.calibration.result import Calibration
    from kappafold.origami.simulation.sheet import Sheet
    from kappafold.origami.studies.reservoir.benchmark import Benchmark
    from kappafold.origami.studies.study import Study

Columns = dict[str, Any]


def sheet(found: "Sheet") -> Columns:
    axes = dict(zip(("x_mm", "y_mm", "z_mm"), found.positions_mm.T, strict=True))
    return {"marker": found.markers, **axes, "mass_g": 1e3 * found.masses_kg(), "clamped": ~found.free}


def recording(run: Recording) -> Columns:
    coordinates = run.positions.reshape(-1, run.positions.shape[2]).T
    named = {f"{axis}_{run.unit}": values for axis, values in zip("xyz", coordinates, strict=False)}
    return _by_frame(run, "marker", run.markers, named)


def signals(run: Signals) -> Columns:
    return _by_frame(
        run, "channel", run.names, {"value": run.values.ravel(), "unit": run.units * len(run.time_s)}
    )


def campaign(found: "Campaign") -> Columns:
    own = {"duration_s": [run.duration_s for run in found], "frames": [len(run.time_s) for run in found]}
    return dict(found.labels) | {name: values for name, values in own.items() if name not in found.labels}


def readout(found: "Readout") -> Rows:
    return [
        {
            "label": target.name,
            "kind": "class" if target.is_class else "series" if target.is_series else "number",
            "trained_on": target.levels,
            "read_from": found.read_from[target.name],
            "held_out_error": np.nan if error is None else error,
        }
        for target, error in zip(found.targets, found.held_out_error.values(), strict=True)
    ]


def prediction(found: "Prediction") -> Rows | Columns:
    stds = {f"{name}_std": np.nan if std is None else std for name, std in found.std.items()}
    row = found.values | stds | {"unfamiliar": "; ".join(found.unfamiliar)}
    return row if any(map(np.ndim, found.values.values())) else [row]


def timeline(found: "Timeline") -> Columns:
    return {"time_s": found.time_s, **found.values}


def calibration(found: "Calibration") -> Rows:
    return [
        {"parameter": name, "value": value, "std": found.std[name]}
        for name, value in found.parameters.items()
    ]


def study(found: "Study") -> Rows:
    return [
        {"task": name, "score": score.name, "unit": score.unit, "readout": readout, "value": value}
        for name, task in found.tasks.items()
        for score in task.scores
        for readout, value in score.values.items()
    ]


def benchmark(scores: "Benchmark") -> Rows:
    pairs = {f"narma{task.order}_nmse": (task.nmse, task.baseline_nmse) for task in scores.narma}
    if (own := scores.capacity) and (lags := scores.baseline_capacity):
        pairs |= {"memory_capacity": (own.memory, lags.memory), "total_capacity": (own.total, lags.total)}
    return [
        {"score": name, "value": value, "baseline": baseline} for name, (value, baseline) in pairs.items()
    ]


def _by_frame(run: Run, kind: str, names: tuple[str, ...], values: Columns) -> Columns:
    """A row for each frame and each of the `names`."""
    drive = {} if run.drive is None else {"drive": run.drive.repeat(len(names))}
    return {"time_s": run.time_s.repeat(len(names)), kind: names * len(run.time_s), **values, **drive}
