"""Weighing a payload with a readout that was trained on only two masses."""

from collections.abc import Mapping

import numpy as np

from kappafold.origami.studies.bench import READOUTS, Bench, fullest_frequency, fullest_position, preferred
from kappafold.origami.studies.results import Score, Skipped, Task, joined, rmse, root_mean_square, share

SUCCESS = 0.3
"""The paper counts an estimate within this share of the true mass as a success."""

_PAPERS_PAIR = (3, 16)


def training_pairs(bench: Bench) -> Task:
    """The lightest mass and each other one in turn are trained on, and all the rest are weighed."""
    mass = bench.need("mass", 3)
    place = fullest_position(bench)
    runs = bench.labels["position"].among(place)
    frequency = fullest_frequency(bench, runs)
    runs &= bench.labels["frequency"].among(frequency) & ~np.isnan(mass.values)
    where = bench.where(position=place, frequency=frequency)
    if len(levels := mass.levels(runs)) < 3:
        raise Skipped(f"It needs 3 masses at one position and frequency, and there are {len(levels)}{where}.")
    matrix = {readout: np.full((len(levels) - 1, len(levels)), np.nan) for readout in READOUTS}
    misses, inside = [], []
    for row, second in enumerate(levels[1:]):
        train = runs & mass.among([levels[0], second])
        test = runs & ~train
        truth = mass.values[test]
        misses.append({name: values / truth - 1 for name, values in bench.compare(mass, train, test).items()})
        inside.append(truth < second)
        for readout, miss in misses[-1].items():
            for level in mass.levels(test):
                matrix[readout][row, levels == level] = root_mean_square(miss[truth == level])
    miss, between = joined(misses), np.concatenate(inside)
    scores = [
        share(f"within 30%, {name}", {readout: miss[readout][part] for readout in miss}, SUCCESS, laboratory)
        for name, part, laboratory in (
            ("between the training masses", between, "most successes lie here"),
            ("beyond them", ~between, "fewer"),
        )
    ]
    setup = (
        f"Each readout is trained on {mass.text(levels[0])} and one other mass{where}, and weighs the rest."
    )
    details = {"unit": mass.unit, "masses": levels, "relative_error": matrix}
    return Task("Weight: which two masses to train on", setup, scores, details)


def weight_by_frequency(bench: Bench) -> Task:
    """A readout for each frequency, with the payload at one position."""
    bench.need("mass", 3)
    bench.need("frequency", 2)
    place = fullest_position(bench)
    details = _sweep(bench, "frequency", bench.labels["position"].among(place))
    means = {readout: float(np.mean(errors)) for readout, errors in details["rmse"].items()}
    scores = [Score("mean RMSE over the frequencies", details["unit"], means, "0.364 g")]
    return Task("Weight by frequency", _setup(bench, details, "frequency", position=place), scores, details)


def weight_by_position(bench: Bench) -> Task:
    """A readout for each position, at one frequency: is the corner better than the centre?"""
    mass, position = bench.need("mass", 3), bench.need("position", 2)
    frequency = fullest_frequency(bench, ~np.isnan(mass.values))
    details = _sweep(bench, "position", bench.labels["frequency"].among(frequency))
    names = details["levels"]
    shown = (
        {0: "the corner", (len(names) - 1) // 2: "the centre"}
        if position.places is not None and len(names) > 2
        else {}
    )
    scores = [
        Score(
            f"RMSE at {names[index]}{f', {shown[index]}' if shown else ''}",
            mass.unit,
            {readout: errors[index] for readout, errors in details["rmse"].items()},
            {"the corner": "better than at the centre"}.get(shown.get(index, ""), ""),
        )
        for index in shown or range(len(names))
    ]
    setup = _setup(bench, details, "position", frequency=frequency)
    return Task("Weight at the corner and at the centre", setup, scores, details)


def _sweep(bench: Bench, role: str, runs: np.ndarray) -> dict:
    """The RMSE between two training masses, for each level of `role` that has a mass between them."""
    mass, label = bench.labels["mass"], bench.labels[role]
    levels, pairs, scores = [], set(), []
    for level in label.levels(runs):
        here = runs & label.among(level)
        if len(masses := mass.levels(here)) < 3:
            continue
        low, high = preferred(masses, _PAPERS_PAIR)
        if not ((masses > low) & (masses < high)).any():
            low, high = masses[[0, -1]]
        test = here & (mass.values > low) & (mass.values < high)
        estimates = bench.compare(mass, here & mass.among([low, high]), test)
        levels.append(label.name(level))
        pairs.add((low, high))
        scores.append(rmse("", "", estimates, mass.values[test]))
    if len(levels) < 2:
        raise Skipped(f"It needs 3 masses at each of 2 values of {label.column}, with all else the same.")
    return {
        "unit": mass.unit,
        "by": f"{role} ({label.unit})" if label.unit else role,
        "levels": levels,
        "training_masses": sorted(pairs),
        "rmse": {readout: [score.values[readout] for score in scores] for readout in READOUTS},
    }


def _setup(bench: Bench, details: Mapping, role: str, **levels: float) -> str:
    pair, *others = details["training_masses"]
    masses = "its lightest and heaviest mass" if others else bench.labels["mass"].text(*pair)
    return f"A readout for each {role} is trained on {masses}{bench.where(**levels)}, and weighs the masses between."


def weight_and_frequency(bench: Bench) -> Task:
    """The paper's second multitasking case: two masses at three frequencies teach both at once."""
    mass, frequency = bench.need("mass", 3), bench.need("frequency", 2)
    place = fullest_position(bench)
    here = bench.labels["position"].among(place)
    if len(mass.levels(here)) < 3 or len(frequency.levels(here)) < 2:
        raise Skipped("It needs 3 masses and 2 frequencies at one position.")
    (low, high), frequencies = (
        preferred(mass.levels(here), (3, 15)),
        preferred(frequency.levels(here), (2, 4, 6)),
    )
    here &= frequency.among(frequencies)
    train, test = here & mass.among([low, high]), here & (mass.values > low) & (mass.values < high)
    if len(mass.levels(train)) < 2 or len(frequency.levels(train)) < 2 or not test.any():
        raise Skipped(
            f"It needs {mass.text(low, high)} at 2 frequencies, and a mass between them to test on."
        )
    scores, details = [], {}
    for role, label, laboratory in (
        ("mass", mass, ""),
        ("frequency", frequency, "right in the examples shown"),
    ):
        estimates, truth = bench.compare(label, train, test), label.values[test]
        scores.append(rmse(f"{role} RMSE", label.unit, estimates, truth, laboratory))
        details[role] = {"unit": label.unit, "classes": (), "truth": truth, "estimates": estimates}
    setup = (
        f"One readout is trained on {mass.text(low, high)} at {frequency.text(*frequencies)}"
        f"{bench.where(position=place)}, and tested on the {test.sum()} runs with the masses between."
    )
    return Task("Two tasks at once: weight and frequency", setup, scores, details)
