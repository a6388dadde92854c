"""How many markers a task needs, and which: random subsets against the best that a search finds."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from kappafold._core.errors import InputError
from kappafold._core.jobs import stop_if_cancelled
from kappafold.origami.labels import Label
from kappafold.origami.readout.methods import Samples
from kappafold.origami.readout.regression import FeatureModel
from kappafold.origami.studies.data import Markers, StudyData
from kappafold.origami.studies.recognition import SequenceTrial
from kappafold.origami.studies.results import Score, Skipped, Task, root_mean_square
from kappafold.origami.studies.unseen import mass_split

FEW = 4
"""The size of the subset that is drawn on the sheet, and the smallest that the paper tries."""

_READOUTS = ("linear", "default", "pose")
_LABORATORY = {
    "mass": "about 30% of the markers suffice",
    "frequency": "about half of the markers are needed",
    "amplitude": "about half of the markers are needed",
}


@dataclass(frozen=True)
class _Problem:
    """A task whose markers can be chosen. The search sees `training` and `taught`, and never `test_error`."""

    training: Samples
    taught: Label
    sources: np.ndarray
    others: list[Label]
    test_error: Callable[[str, Markers], float]

    def training_error(self, markers: Sequence[int]) -> float:
        """The default readout's error on held-out training runs or, if they are too few, on those runs themselves."""
        stop_if_cancelled()
        windows = self.training[:, :, markers]
        try:
            # Markers have a pose to go by, and plain channels may have only their vibration.
            quick = windows.phasors.shape[-1] > 1
            model = FeatureModel.fit(windows, self.taught, self.sources, self.others, quick=quick)
        except InputError:
            return np.inf
        return float(np.fmin(model.held_out_error, model.training_error))


def fewer_markers(data: StudyData, found: dict[str, list[SequenceTrial]], quick: bool, seed: int) -> Task:
    """The error of mass, frequency and amplitude against the number of markers."""
    names, kind = data.setup.chosen, data.setup.kind
    if len(names) < 2:
        raise Skipped(f"It needs at least two {kind}s.")
    problems = _mass_problem(data)
    for role, (trial, *_) in found.items():
        problems[role] = _Problem(
            trial.training.samples("default"), trial.taught, trial.training.sources, [], trial.error
        )
    if not problems:
        raise Skipped("It needs three masses, or the runs for recognising frequency or amplitude.")
    draws, tries, steps = (2, 6, 2) if quick else (5, 32, 7)
    few = min(FEW, len(names) - 1)
    sizes = sorted({few, *(math.ceil(len(names) * step / steps) for step in range(1, steps + 1))})
    random = np.random.default_rng(seed)
    subsets = {size: [np.sort(random.permutation(len(names))[:size]) for _ in range(draws)] for size in sizes}
    subsets[len(names)] = subsets[len(names)][:1]
    scores, details = [], {}
    for role, problem in problems.items():
        unit = problem.taught.unit
        errors = {
            readout: [[problem.test_error(readout, subset) for subset in subsets[size]] for size in sizes]
            for readout in _READOUTS
        }
        best = best_subsets(problem.training_error, len(names), sizes, tries, random)
        on_best = {readout: problem.test_error(readout, best[few]) for readout in _READOUTS}
        medians = {readout: [float(np.median(each)) for each in errors[readout]] for readout in _READOUTS}
        at_few = {readout: medians[readout][sizes.index(few)] for readout in _READOUTS}
        at_all = {readout: medians[readout][-1] for readout in _READOUTS}
        scores += [
            Score(f"{role} RMSE, all {len(names)} {kind}s", unit, at_all, _LABORATORY[role]),
            Score(f"{role} RMSE, {few} at random (median)", unit, at_few),
            Score(f"{role} RMSE, the best {few} found", unit, on_best),
        ]
        details[role] = {
            "unit": unit,
            "sizes": sizes,
            "random_rmse": errors,
            "best_rmse": [problem.test_error("default", best[size]) for size in sizes],
            "best_markers": [[names[marker] for marker in best[size]] for size in sizes],
            "drawn": [names[marker] for marker in best[few]],
        }
    setup = (
        f"The tasks on unseen masses and on recognition are repeated with {draws} random subsets of each size. "
        "The best subsets are searched for with the default readout on the training runs alone, and then tested."
    )
    return Task(f"Fewer {kind}s", setup, scores, details)


def best_subsets(
    error: Callable[[list[int]], float],
    markers: int,
    sizes: Sequence[int],
    tries: int,
    random: np.random.Generator,
) -> dict[int, list[int]]:
    """Good markers for each of the rising `sizes`, by greedy additions and, for the fewest, by swaps too.

    Each step weighs up to `tries` markers, and a subset is never scored twice.
    """
    scored = cache(lambda subset: error(sorted(subset)))

    def extended(chosen: list[int], count: int, rival: Sequence[int] = ()) -> list[int]:
        others = [n for n in random.permutation(markers).tolist() if n not in (*chosen, *rival)]
        tried = [*rival, *others[: max(tries, count)]]
        if len(tried) > count:
            tried.sort(key=lambda marker: scored(frozenset([*chosen, marker])))
        return chosen + tried[:count]

    best: dict[int, list[int]] = {}
    chosen: list[int] = []
    for size in sizes:
        while len(chosen) < min(size, FEW):
            chosen = extended(chosen, 1)
        for _ in range(size if size <= FEW else 0):
            chosen = extended(chosen[1:], 1, rival=chosen[:1])
        if size > len(chosen):
            chosen = extended(chosen, size - len(chosen))
        best[size] = sorted(chosen)
    return best


def _mass_problem(data: StudyData) -> dict[str, _Problem]:
    try:
        _, train, test = mass_split(data)
    except Skipped:
        return {}
    mass = data.mass

    def test_error(readout: str, markers: Markers) -> float:
        return root_mean_square(data.estimate(readout, mass, train, test, markers) - mass.values[test])

    features, sources = data.windowed.samples("default")[train], data.windowed.sources[train]
    return {"mass": _Problem(features, mass[train], sources, [data.position[train]], test_error)}
