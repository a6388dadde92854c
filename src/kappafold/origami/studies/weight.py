"""Weighing a payload with a readout that was trained on only two masses."""

from collections.abc import Mapping

import numpy as np

from kappafold.origami.studies import results
from kappafold.origami.studies.data import READOUTS, StudyData, preferred
from kappafold.origami.studies.results import Score, Skipped, Task, joined, root_mean_square, share

SUCCESS = 0.3
"""The paper counts an estimate within this share of the true mass as a success."""

_PAPERS_PAIR = (3, 16)


def training_pairs(data: StudyData) -> Task:
    """The lightest mass and each other one in turn are trained on, and all the rest are weighed."""
    mass = data.need("mass", 3)
    place = data.usual_position()
    runs = data.position.among(place)
    frequency = data.usual_frequency(runs)
    runs &= data.frequency.among(frequency) & mass.known
    where = data.where(position=place, frequency=frequency)
    if len(levels := mass.levels(runs)) < 3:
        raise Skipped(f"It needs 3 masses at one position and frequency, and there are {len(levels)}{where}.")
    matrix = {readout: np.full((len(levels) - 1, len(levels)), np.nan) for readout in READOUTS}
    misses, inside = [], []
    for row, second in enumerate(levels[1:]):
        train = runs & mass.among([levels[0], second])
        test = runs & ~train
        truth = mass.values[test]
        misses.append({name: values / truth - 1 for name, values in data.compare(mass, train, test).items()})
        inside.append(truth < second)
        for readout, miss in misses[-1].items():
            for level in mass.levels(test):
                matrix[readout][row, levels == level] = root_mean_square(miss[truth == level])
    miss, between = joined(misses), np.concatenate(inside)
    scores = [
        share(f"within 30%, {name}", {readout: miss[readout][part] for readout in miss}, SUCCESS, laboratory)
        for name, part, laboratory in (
            (
                "between the training masses",
                between,
                "most of the estimates within 30% lie between the two training masses",
            ),
            ("beyond them", ~between, "fewer estimates are within 30% than between the training masses"),
        )
    ]
    setup = (
        f"Each readout is trained on {mass.text(levels[0])} and one other mass{where}, and weighs the rest."
    )
    details = {"unit": mass.unit, "masses": levels, "relative_error": matrix}
    return Task("Weight: which two masses to train on", setup, scores, details)


def weight_by_frequency(data: StudyData) -> Task:
    """A readout for each frequency, with the payload at one position."""
    data.need("mass", 3)
    data.need("frequency", 2)
    place = data.usual_position()
    details = _sweep(data, "frequency", data.position.among(place))
    means = {readout: float(np.mean(errors)) for readout, errors in details["rmse"].items()}
    scores = [Score("mean RMSE over the frequencies", details["unit"], means, "0.364 g, over its seven")]
    return Task("Weight by frequency", _setup(data, details, "frequency", position=place), scores, details)


def weight_by_position(data: StudyData) -> Task:
    """A readout for each position, at one frequency: is the corner better than the centre?"""
    mass, position = data.need("mass", 3), data.need("position", 2)
    frequency = data.usual_frequency(mass.known)
    details = _sweep(data, "position", data.frequency.among(frequency))
    names = details["levels"]
    shown = dict.fromkeys(range(len(names)), "")
    if position.places is not None and len(names) > 2:
        shown = {0: ", the corner", (len(names) - 1) // 2: ", the centre"}
    scores = []
    for index, where in shown.items():
        values = {readout: errors[index] for readout, errors in details["rmse"].items()}
        laboratory = "a lower error at the corner than at the centre" if "corner" in where else ""
        scores.append(Score(f"RMSE at {names[index]}{where}", mass.unit, values, laboratory))
    setup = _setup(data, details, "position", frequency=frequency)
    return Task("Weight at the corner and at the centre", setup, scores, details)


def _sweep(data: StudyData, role: str, runs: np.ndarray) -> dict:
    """The RMSE between two training masses, for each level of `role` that has a mass between them."""
    mass, label = data.mass, data.labels[role]
    levels, pairs, scores = [], set(), []
    for level in label.levels(runs):
        here = runs & label.among(level)
        if len(masses := mass.levels(here)) < 3:
            continue
        low, high = preferred(masses, _PAPERS_PAIR)
        if not ((masses > low) & (masses < high)).any():
            low, high = masses[[0, -1]]
        test = here & (mass.values > low) & (mass.values < high)
        estimates = data.compare(mass, here & mass.among([low, high]), test)
        levels.append(level)
        pairs.add((low, high))
        scores.append(results.label_score("", mass[test], estimates))
    if len(levels) < 2:
        raise Skipped(f"It needs 3 masses at each of 2 values of {label.name}, with all else the same.")
    errors = {readout: [score.values[readout] for score in scores] for readout in READOUTS}
    return results.curve_details(mass.unit, role, label, levels, errors) | {"training_masses": sorted(pairs)}


def _setup(data: StudyData, details: Mapping, role: str, **levels: float) -> str:
    pair, *others = details["training_masses"]
    masses = "its lightest and heaviest mass" if others else data.mass.text(*pair)
    return f"A readout for each {role} is trained on {masses}{data.where(**levels)}, and weighs the masses between."


def weight_and_frequency(data: StudyData) -> Task:
    """The paper's second multitasking case: two masses at three frequencies teach both at once."""
    mass, frequency = data.need("mass", 3), data.need("frequency", 2)
    place = data.usual_position()
    here = data.position.among(place)
    if len(mass.levels(here)) < 3 or len(frequency.levels(here)) < 2:
        raise Skipped("It needs 3 masses and 2 frequencies at one position.")
    low, high = preferred(mass.levels(here), (3, 15))
    frequencies = preferred(frequency.levels(here), (2, 4, 6))
    here &= frequency.among(frequencies)
    train, test = here & mass.among([low, high]), here & (mass.values > low) & (mass.values < high)
    if len(mass.levels(train)) < 2 or len(frequency.levels(train)) < 2 or not test.any():
        raise Skipped(
            f"It needs {mass.text(low, high)} at 2 frequencies, and a mass between them to test on."
        )
    scores, details = [], {}
    for role, laboratory in {
        "mass": "",
        "frequency": "the right frequency in each of its four examples",
    }.items():
        estimates, tested = data.compare(data.labels[role], train, test), data.labels[role][test]
        scores.append(results.label_score(role, tested, estimates, laboratory))
        details[role] = results.label_details(tested, estimates)
    setup = (
        f"One readout is trained on {mass.text(low, high)} at {frequency.text(*frequencies)}"
        f"{data.where(position=place)}, and tested on the {test.sum()} runs with the masses between."
    )
    return Task("Two tasks at once: weight and frequency", setup, scores, details)
