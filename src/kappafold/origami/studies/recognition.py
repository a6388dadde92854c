"""Recognising the drive's frequency or amplitude window by window, while it changes."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kappafold.origami.labels import Label
from kappafold.origami.readout.linear import AVERAGE_S
from kappafold.origami.readout.methods import Samples, Windowed, samples_in_time
from kappafold.origami.signals import Signals
from kappafold.origami.studies import results
from kappafold.origami.studies.data import ALL, READOUTS, Markers, StudyData, fit_and_apply
from kappafold.origami.studies.results import Score, Skipped, Task, percent_under, root_mean_square

DRIVES = ("frequency", "amplitude")
_READOUTS = (*READOUTS, "linear_clamped")
_PAPERS_MASS = 6
SETTLING_S = 0.4

Noise = tuple[float, int] | None
"""For the paper's readout, the size and the seed of noise that is added to all heights."""


@dataclass(frozen=True, eq=False)
class SequenceTrial:
    """Under one payload: the first part at each level of `role` for training, and the rest for testing.

    Attributes:
        mass: The payload's, or NaN if there is no such column.
        taught: The training parts' levels.
        test: The test parts, end to end.
        edges_s: When each test part starts, and when the last one ends.
        truth: Each test part's level.
    """

    data: StudyData
    mass: float
    training: Windowed
    taught: Label
    test: Signals
    edges_s: np.ndarray
    truth: np.ndarray

    @cached_property
    def _in_time(self) -> dict[str, tuple[np.ndarray, Samples]]:
        spans, windows = (samples_in_time(m, self.test, self.training.windows) for m in ("linear", "default"))
        return {"linear": spans, "default": windows, "pose": windows}

    def follow(self, readout: str, markers: Markers = ALL, noise: Noise = None) -> dict[str, np.ndarray]:
        """Each window's time, estimate and true level, and whether it lies clear of any change, and well after one."""
        method, markers = self.data.method_and_markers(readout, markers)
        times, samples = self._in_time[method]
        training = self.training.samples(method)[:, :, markers]
        if noise:
            random = np.random.default_rng(noise[1])
            training, samples = (
                each + random.normal(0, noise[0], each.shape) for each in (training, samples)
            )
        length_s = AVERAGE_S if method == "linear" else self.training.windows.length_s
        reach = length_s / 2 - 0.75 / self.test.fps
        first, middle, last = np.searchsorted(self.edges_s[1:-1], [times - reach, times, times + reach])
        return {
            "time_s": times,
            "estimate": fit_and_apply(
                method, training, self.taught, self.training.sources, samples[:, :, markers]
            ),
            "truth": self.truth[middle],
            "clear": first == last,
            "settled": (first == last) & (times - reach - self.edges_s[first] >= SETTLING_S),
        }

    def right_percent(self, readout: str, markers: Markers = ALL, noise: Noise = None) -> float:
        """The share of the settled windows in which the nearest level is the true one."""
        trace = self.follow(readout, markers, noise)
        return _right_percent(trace, self.taught.levels(), trace["settled"])

    def error(self, readout: str, markers: Markers = ALL) -> float:
        """RMSE over the windows that hold no change."""
        return _clear_rmse(self.follow(readout, markers))


def trials(data: StudyData, role: str) -> list[SequenceTrial]:
    """A trial for each payload under which levels of `role` repeat, that of the paper or with most runs first."""
    label = data.need_column(role)
    changing = [rows for rows in data.sequences if len(label.levels(rows)) > 1]
    rows = np.concatenate(changing) if changing else data.steady
    rows = rows[label.known[rows]]
    same = ["mass", "position", *(["frequency"] if role == "amplitude" and not changing else [])]
    conditions = [np.nan_to_num(data.roles[name].values, nan=-1) for name in same if name in data.roles]
    groups: dict[tuple, list[int]] = {}
    for row in rows:
        groups.setdefault(tuple(values[row] for values in conditions), []).append(row)
    if not changing:
        groups = {key: _without_pieces_of_first(data, label, group) for key, group in groups.items()}
    usable = [group for group in groups.values() if 1 < len(label.levels(np.array(group))) < len(group)]
    if not usable:
        raise Skipped(
            f"It needs two values of {label.name} under one payload, and one of them twice: "
            "as parts of a video (start_s, end_s) or as repeated runs."
        )
    masses = data.roles["mass"].values if "mass" in data.roles else np.full(len(label.values), np.nan)
    usable.sort(key=lambda group: (masses[group[0]] != _PAPERS_MASS, -len(group)))
    first_of_mass = {str(masses[group[0]]): group for group in reversed(usable)}
    chosen = [group for group in usable if group in first_of_mass.values()]
    return [_trial(data, label, np.array(group), masses[group[0]], bool(changing)) for group in chosen]


def recognition(role: str, trial: SequenceTrial) -> Task:
    """All readouts on one trial, with the paper's control: its readout on the shaker's markers."""
    label, levels = trial.taught, trial.taught.levels()
    traces = {readout: trial.follow(readout) for readout in _READOUTS}
    named, settled, overall, clear = {}, {}, {}, {}
    for readout, trace in traces.items():
        estimate, truth = trace["estimate"], trace["truth"]
        named[readout], settled[readout] = (
            _right_percent(trace, levels, part) for part in (ALL, trace["settled"])
        )
        overall[readout], clear[readout] = root_mean_square(estimate - truth), _clear_rmse(trace)
    scores = [
        Score(
            "RMSE in windows without a change",
            label.unit,
            clear,
            "close to the truth from all markers, and no recognition from the bottom four",
        ),
        Score("RMSE in all windows", label.unit, overall),
        Score("nearest level is the true one", "%", named),
        Score(f"nearest level is the true one, from {SETTLING_S:g} s after a change", "%", settled),
    ]
    load = "" if np.isnan(trial.mass) else f" under {trial.data.roles['mass'].text(trial.mass)}"
    setup = (
        f"Each readout is trained on one stretch each at {label.text(*levels)}{load}, and then follows "
        f"{len(trial.truth)} more. The paper's readout averages over {AVERAGE_S:g} s, and the others use "
        f"windows of {trial.training.windows.length_s:.2g} s."
    )
    details = {
        "role": role,
        "unit": label.unit,
        "edges_s": trial.edges_s,
        "truth": trial.truth,
        "traces": traces,
    }
    return Task(f"Recognising the {role}", setup, scores, details)


def payload_effect(data: StudyData, found: dict[str, list[SequenceTrial]]) -> Task:
    """Recognition under each payload that has a trial."""
    data.need_column("mass")
    scores, details = [], {}
    for role, unsorted in found.items():
        weighed = sorted((each for each in unsorted if not np.isnan(each.mass)), key=lambda each: each.mass)
        if len(weighed) < 2:
            continue
        errors = {readout: [trial.error(readout) for trial in weighed] for readout in READOUTS}
        mass, unit = data.roles["mass"], weighed[0].taught.unit
        for index, trial in enumerate(weighed):
            values = {readout: errors[readout][index] for readout in READOUTS}
            laboratory = "lower than under 3 or 9 g" if mass.text(trial.mass) == "6 g" else ""
            scores.append(Score(f"{role} RMSE under {mass.text(trial.mass)}", unit, values, laboratory))
        details[role] = results.curve_details(unit, "mass", mass, [trial.mass for trial in weighed], errors)
    if not scores:
        raise Skipped("It needs the runs for recognising frequency or amplitude under two masses.")
    setup = (
        "Recognition is trained and tested anew under each payload, and scored in windows without a change."
    )
    return Task("How the payload affects recognition", setup, scores, details)


def _without_pieces_of_first(data: StudyData, label: Label, rows: list[int]) -> list[int]:
    """`rows` without those that share a recording with the first run at some level, which is trained on."""
    firsts = {label.values[row]: row for row in reversed(rows)}.values()
    trained = {data.campaign[row].source for row in firsts}
    return [row for row in rows if row in firsts or data.campaign[row].source not in trained]


def _trial(data: StudyData, label: Label, rows: np.ndarray, mass: float, are_parts: bool) -> SequenceTrial:
    _, firsts = np.unique(label.values[rows], return_index=True)
    train, test = rows[firsts], np.delete(rows, firsts)
    # Whoever cut a video into parts has already chosen what to keep.
    setup = replace(data.setup, trim_s=(0.0, 0.0)) if are_parts else data.setup
    runs, names = [data.campaign[row] for row in train], [data.name(row) for row in train]
    training = Windowed.for_training(runs, setup, names)
    parts = [setup.trimmed(data.campaign[row], data.name(row)) for row in test]
    edges_s = np.cumsum([0, *(part.duration_s for part in parts)])
    time_s = np.hstack([part.time_s - part.time_s[0] + edges_s[n] for n, part in enumerate(parts)])
    whole = replace(parts[0], time_s=time_s, values=np.vstack([part.values for part in parts]), drive=None)
    return SequenceTrial(data, mass, training, label[train], whole, edges_s, label.values[test])


def _right_percent(trace: dict[str, np.ndarray], levels: np.ndarray, part: np.ndarray | slice) -> float:
    estimate, truth = trace["estimate"][part], trace["truth"][part]
    nearest = levels[np.abs(estimate[:, None] - levels).argmin(axis=1)]
    return percent_under(np.where(np.isnan(estimate), np.nan, nearest != truth), 0.5)


def _clear_rmse(trace: dict[str, np.ndarray]) -> float:
    return root_mean_square((trace["estimate"] - trace["truth"])[trace["clear"]])
