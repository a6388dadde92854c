"""Telling left from right, alone and together with the weight, after training on the two ends."""

from dataclasses import replace

import numpy as np

from kappafold.origami.studies.bench import READOUTS, Bench, fullest_frequency, preferred
from kappafold.origami.studies.labels import Label
from kappafold.origami.studies.results import Estimates, Skipped, Task, joined, percent_under, rmse, share

_PAPERS_MASSES = np.arange(8.0, 18.0)
_PAPERS_SHARES = {1.0: "43 of 60, 72%", 3.0: "50 of 60, 83%", 5.0: "52 of 60, 87%"}


def left_or_right(bench: Bench) -> Task:
    """A readout for each mass and frequency learns -1 at the first position and 1 at the last."""
    side, ends = _sides(bench)
    mass, frequency = bench.labels["mass"], bench.labels["frequency"]
    masses, frequencies = mass.levels(), frequency.levels()
    misses: dict[tuple[float, float], Estimates] = {}
    for level in frequencies:
        for load in masses:
            here = frequency.among(level) & mass.among(load)
            test = here & ~ends & side.among([-1, 1])
            if len(side.levels(here & ends)) == 2 and test.any():
                misses[level, load] = _wrong_side(bench.compare(side, here & ends, test), side.values[test])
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
    position = bench.labels["position"]
    setup = (
        f"A readout for each mass and frequency is trained to give -1 and 1 at positions "
        f"{position.text(*position.levels(ends))}. The sign of its output names the side of each position between."
    )
    details = {"unit": mass.unit, "masses": masses, "frequencies": frequencies, "correct_percent": correct}
    return Task("Left or right", setup, scores, details)


def weight_and_side(bench: Bench) -> Task:
    """The paper's first multitasking case: two masses at the two ends teach both at once."""
    mass = bench.need("mass", 3)
    side, ends = _sides(bench)
    frequency = fullest_frequency(bench, ~np.isnan(mass.values))
    here = bench.labels["frequency"].among(frequency)
    masses = np.intersect1d(
        mass.levels(here & ends & side.among(-1)), mass.levels(here & ends & side.among(1))
    )
    if len(masses) < 2:
        raise Skipped("It needs two masses that were each recorded at both ends, at one frequency.")
    low, high = preferred(masses, (8, 17))
    train = here & ends & mass.among([low, high])
    test = (
        here & ~train & (mass.values >= low) & (mass.values <= high) & (mass.values > 0) & side.among([-1, 1])
    )
    if not test.any():
        raise Skipped(f"It needs further runs between {mass.text(low, high)} to test on.")
    weights, sides, truth = (
        bench.compare(mass, train, test),
        bench.compare(side, train, test),
        mass.values[test],
    )
    parts = {"at the two ends": ends[test], "at the positions between": ~ends[test]}
    scores = [
        rmse(
            f"mass RMSE {name}",
            mass.unit,
            {readout: each[part] for readout, each in weights.items()},
            truth[part],
        )
        for name, part in parts.items()
        if part.any()
    ]
    shown = "all of the examples shown"
    scores += [
        share(
            "mass within 10%", {readout: each / truth - 1 for readout, each in weights.items()}, 0.1, shown
        ),
        share("correct side", _wrong_side(sides, side.values[test]), 0.5, shown),
    ]
    position = bench.labels["position"]
    setup = (
        f"One readout is trained on {mass.text(low, high)} at positions {position.text(*position.levels(ends))}"
        f"{bench.where(frequency=frequency)}, and tested on the {test.sum()} other runs in that range of mass."
    )
    details = {
        "mass": {"unit": mass.unit, "classes": (), "truth": truth, "estimates": weights},
        "side": {"unit": "-1 is left", "classes": (), "truth": side.values[test], "estimates": sides},
    }
    return Task("Two tasks at once: weight and side", setup, scores, details)


def _sides(bench: Bench) -> tuple[Label, np.ndarray]:
    """Each run's side as -1, 0 or 1, and whether its payload is at an end."""
    position = bench.need("position", 2)
    if (places := position.places) is None:
        raise Skipped(
            f"The positions {', '.join(position.classes)} do not say which is left. Use letters or numbers."
        )
    first, last = position.levels()[[0, -1]]
    side = np.sign(2 * places - places[position.among(first)][0] - places[position.among(last)][0])
    return replace(position, values=side, classes=()), position.among([first, last])


def _wrong_side(estimates: Estimates, truth: np.ndarray) -> dict[str, np.ndarray]:
    return {readout: np.sign(values) - truth for readout, values in estimates.items()}
