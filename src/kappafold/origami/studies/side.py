"""Telling left from right, alone and together with the weight, after training on the two ends."""

from dataclasses import replace

import numpy as np

from kappafold.origami.labels import Label
from kappafold.origami.studies import results
from kappafold.origami.studies.data import READOUTS, StudyData, preferred
from kappafold.origami.studies.results import Estimates, Skipped, Task, joined, percent_under, share

_PAPERS_MASSES = np.arange(8.0, 18.0)
_PAPERS_SHARES = {1.0: "72% (43 of 60)", 3.0: "83% (50 of 60)", 5.0: "87% (52 of 60)"}


def left_or_right(data: StudyData) -> Task:
    """A readout for each mass and frequency learns -1 at the first position and 1 at the last."""
    (side, ends), mass = _sides(data), data.mass
    masses, frequencies = mass.levels(), data.frequency.levels()
    misses: dict[tuple[float, float], Estimates] = {}
    for level in frequencies:
        for load in masses:
            here = data.frequency.among(level) & mass.among(load)
            test = here & ~ends & side.among([-1, 1])
            if len(side.levels(here & ends)) == 2 and test.any():
                misses[level, load] = _wrong_side(data.compare(side, here & ends, test), side.values[test])
    if not misses:
        raise Skipped(
            "It needs runs at both ends and at an off-centre position, with one mass and frequency."
        )
    scores = [share("correct side, all runs", joined(list(misses.values())), 0.5)]
    for level, laboratory in _PAPERS_SHARES.items():
        if all((level, load) in misses for load in _PAPERS_MASSES):
            alike = joined([misses[level, load] for load in _PAPERS_MASSES])
            scores.append(share(f"correct side, 8 to 17 g at {level:g} Hz", alike, 0.5, laboratory))
    correct = {readout: np.full((len(frequencies), len(masses)), np.nan) for readout in READOUTS}
    for (level, load), miss in misses.items():
        for readout in READOUTS:
            correct[readout][frequencies == level, masses == load] = percent_under(miss[readout], 0.5)
    setup = (
        f"A readout for each mass and frequency is trained to give -1 and 1 at positions "
        f"{_named(data, ends)}. The sign of its output names the side of each position between."
    )
    details = {"unit": mass.unit, "masses": masses, "frequencies": frequencies, "correct_percent": correct}
    return Task("Left or right", setup, scores, details)


def weight_and_side(data: StudyData) -> Task:
    """The paper's first multitasking case: two masses at the two ends teach both at once."""
    mass = data.need("mass", 3)
    side, ends = _sides(data)
    frequency = data.usual_frequency(mass.known)
    here = data.frequency.among(frequency)
    left, right = (mass.levels(here & ends & side.among(end)) for end in (-1, 1))
    masses = np.intersect1d(left, right)
    if len(masses) < 2:
        raise Skipped("It needs two masses that were each recorded at both ends, at one frequency.")
    low, high = preferred(masses, (8, 17))
    train = here & ends & mass.among([low, high])
    in_range = (mass.values >= low) & (mass.values <= high) & (mass.values > 0)
    test = here & ~train & in_range & side.among([-1, 1])
    if not test.any():
        raise Skipped(f"It needs further runs between {mass.text(low, high)} to test on.")
    weights, sides = data.compare(mass, train, test), data.compare(side, train, test)
    truth = mass.values[test]
    scores = []
    for name, part in {"at the two ends": ends[test], "at the positions between": ~ends[test]}.items():
        if part.any():
            estimates = {readout: each[part] for readout, each in weights.items()}
            scores.append(results.rmse(f"mass RMSE {name}", mass.unit, estimates, truth[part]))
    shown, misses = "all four of its examples", {name: each / truth - 1 for name, each in weights.items()}
    scores.append(share("mass within 10%", misses, 0.1, shown))
    scores.append(share("correct side", _wrong_side(sides, side.values[test]), 0.5, shown))
    setup = (
        f"One readout is trained on {mass.text(low, high)} at positions {_named(data, ends)}"
        f"{data.where(frequency=frequency)}, and tested on the {test.sum()} other runs in that range of mass."
    )
    details = {
        "mass": results.label_details(mass[test], weights),
        "side": results.label_details(side[test], sides) | {"unit": "-1 is left"},
    }
    return Task("Two tasks at once: weight and side", setup, scores, details)


def _sides(data: StudyData) -> tuple[Label, np.ndarray]:
    """Each run's side as -1, 0 or 1, and whether its payload is at an end."""
    position = data.need("position", 2)
    if (places := position.places) is None:
        names = position.text(*position.levels())
        raise Skipped(f"The positions {names} do not say which is left. Use letters or numbers.")
    first, last = position.levels()[[0, -1]]
    side = np.sign(2 * places - places[position.among(first)][0] - places[position.among(last)][0])
    return replace(position, values=side, classes=()), position.among([first, last])


def _named(data: StudyData, ends: np.ndarray) -> str:
    return data.position.text(*data.position.levels(ends))


def _wrong_side(estimates: Estimates, truth: np.ndarray) -> dict[str, np.ndarray]:
    return {readout: np.sign(values) - truth for readout, values in estimates.items()}
