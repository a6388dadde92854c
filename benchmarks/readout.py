"""Accuracy of the readouts on the paper's simulated grid, and the time that they take.

python -m benchmarks.readout [accuracy | speed]
"""

import sys
import tracemalloc
from functools import partial

import numpy as np

from benchmarks.timing import best_time, print_header, print_row
from kappafold import origami

TAUGHT_G = [3, 8, 13, 18]
PAPERS_HZ = [1, 1.5, 2, 3.5, 4, 5.5, 6]


def simulated(masses_g, positions="abcdefgh", frequencies_hz=PAPERS_HZ):
    drives = [origami.Sine(frequency_hz, 4) for frequency_hz in frequencies_hz]
    return origami.simulate_campaign(origami.miura(), masses_g=masses_g, positions=positions, drives=drives)


def filmed(campaign, noise_mm):
    camera = origami.Camera(noise_mm=noise_mm)
    return origami.Campaign(
        [camera.film(run, seed=seed) for seed, run in enumerate(campaign)], campaign.labels
    )


def predictions(train, test, names, **options):
    readout = origami.fit(train, {name: train.labels[name] for name in names}, trim_s=5, **options)
    return [readout.predict(run) for run in test]


def errors(found, test, name):
    return np.array([each.values[name] for each in found]) - test.labels[name]


def rmse(found, test, name="mass_g"):
    return np.sqrt(np.mean(errors(found, test, name) ** 2))


def flagged(found):
    return f"{np.mean([bool(each.unfamiliar) for each in found]):.1%}"


def unseen_masses(runs):
    train, test = runs.where(mass_g=TAUGHT_G), runs[~np.isin(runs.labels["mass_g"], TAUGHT_G)]
    print_header("Labels", "Mass RMSE, g", "Position", "Frequency RMSE, Hz", "Mass within 2 std", "Flagged")
    for names in (["mass_g", "position", "frequency_hz"], ["mass_g"]):
        found = predictions(train, test, names)
        covered = np.abs(errors(found, test, "mass_g")) < [2 * each.std["mass_g"] for each in found]
        others = ["", ""]
        if len(names) > 1:
            right = np.mean([each.values["position"] for each in found] == test.labels["position"])
            others = [f"{right:.1%}", f"{rmse(found, test, 'frequency_hz'):.2g}"]
        print_row(
            ", ".join(names), f"{rmse(found, test):.3f}", *others, f"{covered.mean():.1%}", flagged(found)
        )
    train, test = train.where(position=list("acfh")), test.where(position=list("bdeg"))
    found = predictions(train, test, ["mass_g", "position"])
    print_row("at four untrained positions", f"{rmse(found, test):.2f}", "", "", "", flagged(found))


def few_runs(exact):
    print_header("Trained on, g", "Noise, mm", "Readout", "Median RMSE, g", "Worst RMSE, g")
    for noise_mm, taught_g in [(0.1, [3, 16]), (0, [3, 16]), (0.1, [3, 10, 16])]:
        runs = filmed(exact, noise_mm)
        cells = [runs.where(position=at, frequency_hz=hz) for at in "abcdefgh" for hz in PAPERS_HZ]
        between_g = np.setdiff1d(range(4, 16), taught_g)
        splits = [(cell.where(mass_g=taught_g), cell.where(mass_g=between_g)) for cell in cells]
        for method in ("default", "linear"):
            scores = [
                rmse(predictions(train, test, ["mass_g"], method=method), test) for train, test in splits
            ]
            print_row(taught_g, noise_mm, method, f"{np.median(scores):.2f}", f"{max(scores):.2f}")


def accuracy():
    exact = simulated(range(3, 19))
    unseen_masses(filmed(exact, 0.1))
    few_runs(exact)


def speed():
    exact = simulated([2.5, 6, 9.5, 14], frequencies_hz=[1.3, 4.7])
    print_header("Training runs of 15 s", "fit, s", "Peak memory, MB", "predict, ms")
    for repeats in (0, 4, 40):
        runs = filmed(exact[list(range(len(exact))) * repeats] if repeats else exact[:2], 0.1)
        labels = {name: column for name, column in runs.labels.items() if len(set(column)) > 1}
        seconds, readout = best_time(partial(origami.fit, runs, labels, trim_s=5), repeats=2, budget_s=3)
        tracemalloc.start()
        origami.fit(runs, labels, trim_s=5)
        peak_mb = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        each_s = best_time(partial(readout.predict, runs[0]))[0]
        print_row(len(runs), f"{seconds:.3g}", f"{peak_mb:.0f}", f"{1e3 * each_s:.1f}")


if __name__ == "__main__":
    for part in sys.argv[1:] or ["accuracy", "speed"]:
        {"accuracy": accuracy, "speed": speed}[part]()
