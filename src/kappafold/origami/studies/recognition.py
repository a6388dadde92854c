"""Recognising the drive's frequency or amplitude window by window, while it changes."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kappafold.origami.readout.fit import describe
from kappafold.origami.readout.linear import AVERAGE_S
from kappafold.origami.readout.methods import Described, timed_inputs
from kappafold.origami.recording import Recording
from kappafold.origami.studies.bench import ALL, READOUTS, Bench, Markers, fit_and_apply
from kappafold.origami.studies.labels import Label
from kappafold.origami.studies.results import Score, Skipped, Task, percent_under, root_mean_square

DRIVES = ("frequency", "amplitude")
_READOUTS = (*READOUTS, "linear_clamped")
_PAPERS_MASS = 6


@dataclass(frozen=True, eq=False)
class Trial:
    """Under one payload: the first part at each level of `role` for training, and the rest for testing.

    Attributes:
        mass: The payload's, or NaN if there is no such column.
        taught: The training parts' levels.
        test: The test parts, end to end.
        edges_s: When each test part starts, and when the last one ends.
        truth: Each test part's level.
    """

    bench: Bench
    mass: float
    training: Described
    taught: Label
    test: Recording
    edges_s: np.ndarray
    truth: np.ndarray

    @cached_property
    def _timed(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        inputs = {
            name: timed_inputs(name, self.test, self.training.window_s) for name in ("linear", "default")
        }
        return inputs | {"pose": inputs["default"]}

    def follow(self, readout: str, markers: Markers = ALL) -> dict[str, np.ndarray]:
        """Each window's time, estimate and true level, and whether it lies clear of any change."""
        method, markers = self.bench.method_and_markers(readout, markers)
        times, inputs = self._timed[method]
        training = self.training.inputs(method)[:, :, markers]
        reach = (AVERAGE_S if method == "linear" else self.training.window_s) / 2 - 0.75 / self.test.fps
        first, middle, last = (
            np.searchsorted(self.edges_s[1:-1], times + shift) for shift in (-reach, 0, reach)
        )
        return {
            "time_s": times,
            "estimate": fit_and_apply(method, training, self.taught, inputs[:, :, markers]),
            "truth": self.truth[middle],
            "clear": first == last,
        }

    def error(self, readout: str, markers: Markers = ALL) -> float:
        """RMSE over the windows that hold no change."""
        return _clear_rmse(self.follow(readout, markers))


def trials(bench: Bench, role: str) -> list[Trial]:
    """A trial for each payload under which levels of `role` repeat, the paper's or the fullest first."""
    label = bench.need_column(role)
    changing = [rows for rows in bench.sequences if len(label.levels(rows)) > 1]
    rows = np.concatenate(changing) if changing else bench.steady
    rows = rows[~np.isnan(label.values[rows])]
    same = ["mass", "position", *(["frequency"] if role == "amplitude" and not changing else [])]
    conditions = [np.nan_to_num(bench.roles[name].values, nan=-1) for name in same if name in bench.roles]
    groups: dict[tuple, list[int]] = {}
    for row in rows:
        groups.setdefault(tuple(values[row] for values in conditions), []).append(row)
    usable = [group for group in groups.values() if 1 < len(label.levels(np.array(group))) < len(group)]
    if not usable:
        raise Skipped(
            f"It needs two values of {label.column} under one payload, and one of them twice: "
            "as parts of a video (start_s, end_s) or as repeated runs."
        )
    masses = bench.roles["mass"].values if "mass" in bench.roles else np.full(len(label.values), np.nan)
    usable.sort(key=lambda group: (masses[group[0]] != _PAPERS_MASS, -len(group)))
    first_of_mass = {str(masses[group[0]]): group for group in reversed(usable)}
    chosen = [group for group in usable if group in first_of_mass.values()]
    return [_trial(bench, label, np.array(group), masses[group[0]], bool(changing)) for group in chosen]


def recognition(role: str, trial: Trial) -> Task:
    """All readouts on one trial, with the paper's control: its readout on the shaker's markers."""
    label, levels = trial.taught, trial.taught.levels()
    traces = {readout: trial.follow(readout) for readout in _READOUTS}
    named = {}
    for readout, trace in traces.items():
        nearest = levels[np.abs(trace["estimate"][:, None] - levels).argmin(axis=1)]
        named[readout] = percent_under(
            np.where(np.isnan(trace["estimate"]), np.nan, nearest != trace["truth"]), 0.5
        )
    overall = {name: root_mean_square(trace["estimate"] - trace["truth"]) for name, trace in traces.items()}
    scores = [
        Score(
            "RMSE in windows without a change",
            label.unit,
            {readout: _clear_rmse(trace) for readout, trace in traces.items()},
            "close to the truth; the control fails",
        ),
        Score("RMSE in all windows", label.unit, overall),
        Score("nearest level is the true one", "%", named),
    ]
    load = "" if np.isnan(trial.mass) else f" under {trial.bench.roles['mass'].text(trial.mass)}"
    setup = (
        f"Each readout is trained on one stretch each at {label.text(*levels)}{load}, and then follows "
        f"{len(trial.truth)} more. The paper's readout averages over {AVERAGE_S:g} s, and the others use "
        f"windows of {trial.training.window_s:.2g} s."
    )
    details = {
        "role": role,
        "unit": label.unit,
        "edges_s": trial.edges_s,
        "truth": trial.truth,
        "traces": traces,
    }
    return Task(f"Recognising the {role}", setup, scores, details)


def payload_effect(bench: Bench, found: dict[str, list[Trial]]) -> Task:
    """Recognition under each payload that has a trial."""
    bench.need_column("mass")
    scores, details = [], {}
    for role, unsorted in found.items():
        weighed = sorted(
            (trial for trial in unsorted if not np.isnan(trial.mass)), key=lambda trial: trial.mass
        )
        if len(weighed) < 2:
            continue
        errors = {readout: [trial.error(readout) for trial in weighed] for readout in READOUTS}
        mass, unit = bench.roles["mass"], weighed[0].taught.unit
        for index, trial in enumerate(weighed):
            values = {readout: errors[readout][index] for readout in READOUTS}
            laboratory = "best of 3, 6 and 9 g" if mass.text(trial.mass) == "6 g" else ""
            scores.append(Score(f"{role} RMSE under {mass.text(trial.mass)}", unit, values, laboratory))
        levels = [mass.name(trial.mass) for trial in weighed]
        details[role] = {
            "unit": unit,
            "by": f"mass ({mass.unit})" if mass.unit else "mass",
            "levels": levels,
            "rmse": errors,
        }
    if not scores:
        raise Skipped("It needs the runs for recognising frequency or amplitude under two masses.")
    setup = (
        "Recognition is trained and tested anew under each payload, and scored in windows without a change."
    )
    return Task("How the payload affects recognition", setup, scores, details)


def _trial(bench: Bench, label: Label, rows: np.ndarray, mass: float, are_parts: bool) -> Trial:
    _, firsts = np.unique(label.values[rows], return_index=True)
    train, test = rows[firsts], np.delete(rows, firsts)
    # Whoever cut a video into parts has already chosen what to keep.
    setup = replace(bench.setup, trim_s=(0.0, 0.0)) if are_parts else bench.setup
    training = describe(
        [bench.campaign[row] for row in train], setup, None, [bench.name(row) for row in train]
    )
    parts = [setup.trimmed(bench.campaign[row], bench.name(row)) for row in test]
    edges_s = np.cumsum([0, *(part.duration_s for part in parts)])
    whole = replace(
        parts[0],
        time_s=np.concatenate(
            [part.time_s - part.time_s[0] + at for part, at in zip(parts, edges_s, strict=False)]
        ),
        positions=np.concatenate([part.positions for part in parts]),
        drive=None,
    )
    return Trial(bench, mass, training, label.subset(train), whole, edges_s, label.values[test])


def _clear_rmse(trace: dict[str, np.ndarray]) -> float:
    return root_mean_square((trace["estimate"] - trace["truth"])[trace["clear"]])
