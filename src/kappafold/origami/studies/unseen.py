"""One readout for a whole campaign, scored on runs that it never saw."""

import numpy as np

from kappafold.origami.studies.bench import Bench, spread
from kappafold.origami.studies.labels import BOOKKEEPING, Label
from kappafold.origami.studies.results import Estimates, Score, Skipped, Task, joined, rmse, share

_FOLDS = 5
_LABORATORY = {"mass": "0.364 g, with a readout for each frequency, at one position"}


def mass_split(bench: Bench) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Up to four training masses, spread from the lightest to the heaviest, and the training and test runs."""
    mass = bench.need("mass", 3)
    levels = mass.levels()
    taught = spread(levels, min(4, (len(levels) + 1) // 2))
    return taught, mass.among(taught), mass.among(np.setdiff1d(levels, taught))


def unseen_masses(bench: Bench) -> Task:
    """Mass, position and frequency at once, under payloads that were not trained on."""
    taught, train, test = mass_split(bench)
    scores, details = [], {}
    for role, label in bench.labels.items():
        tested = test & ~np.isnan(label.values)
        if len(label.levels(train)) > 1 and tested.any():
            estimates = bench.compare(label, train, tested)
            scores.append(_score(role, label, estimates, tested, _LABORATORY.get(role, "")))
            details[role] = _details(label, estimates, tested)
    mass = bench.labels["mass"]
    setup = (
        f"One readout is trained on the {train.sum()} runs with {mass.text(*taught)}, and tested on the "
        f"{test.sum()} runs with the other {len(mass.levels(test))} of the masses."
    )
    return Task("Unseen masses", setup, scores, details)


def uncovered_labels(bench: Bench) -> dict[str, Label]:
    """The columns that vary, and that `unseen_masses` does not score."""
    roles = {label.column: label for label in bench.labels.values()}
    covered = roles if len(bench.labels["mass"].levels()) >= 3 else ()
    labels = {
        column: roles.get(column) or Label.of(column, cells[bench.steady])
        for column, cells in bench.campaign.labels.items()
        if column not in (*BOOKKEEPING, *covered)
    }
    return {column: label for column, label in labels.items() if len(label.levels()) > 1}


def other_labels(bench: Bench, labels: dict[str, Label]) -> Task:
    """Each of `labels` by cross-validation over whole runs."""
    scores, details, guesses = [], {}, []
    for column, label in labels.items():
        if not _can_be_learned(label):
            continue
        # Dealing the runs out in order of their label gives each fold every value that there is enough of.
        order = np.argsort(label.values, kind="stable")[: np.isfinite(label.values).sum()]
        folds = [np.isin(np.arange(len(bench.steady)), order[n::_FOLDS]) for n in range(_FOLDS)]
        folds = [fold for fold in folds if fold.any()]
        estimates = joined([bench.compare(label, ~fold, fold) for fold in folds])
        tested = np.concatenate([np.flatnonzero(fold) for fold in folds])
        scores.append(_score(column, label, estimates, tested))
        details[column] = _details(label, estimates, tested)
        guesses.append(f"{_blind_guess(label.values[tested], label)} for {column}")
    if not scores:
        raise Skipped(
            f"It needs four runs for a number and two for each class, which {', '.join(labels)} lack."
        )
    setup = (
        f"The runs are dealt into {_FOLDS} parts, and each part is tested after training on the others. "
        f"Guessing without any recording scores {'; '.join(guesses)}."
    )
    return Task("Other labels", setup, scores, details)


def _can_be_learned(label: Label) -> bool:
    _, counts = np.unique(label.values[~np.isnan(label.values)], return_counts=True)
    return bool(np.median(counts) >= 2 if label.classes else counts.sum() >= 4)


def _blind_guess(values: np.ndarray, label: Label) -> str:
    if label.classes:
        return f"{np.bincount(values.astype(int)).max() / len(values):.0%}"
    return f"{values.std():.3g} {label.unit}".strip()


def _score(name: str, label: Label, estimates: Estimates, runs: np.ndarray, laboratory: str = "") -> Score:
    truth = label.values[runs]
    if not label.classes:
        return rmse(f"{name} RMSE", label.unit, estimates, truth, laboratory)
    misses = {readout: values - truth for readout, values in estimates.items()}
    return share(f"exact {name} of {len(label.levels())}", misses, 0.5, laboratory)


def _details(label: Label, estimates: Estimates, runs: np.ndarray) -> dict:
    return {"unit": label.unit, "classes": label.classes, "truth": label.values[runs], "estimates": estimates}
