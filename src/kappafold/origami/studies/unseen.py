"""One readout for a whole campaign, scored on runs that it never saw."""

import numpy as np

from kappafold.origami.labels import BOOKKEEPING, Label
from kappafold.origami.readout.folds import deal_sources, guessing_error
from kappafold.origami.studies.data import StudyData, evenly
from kappafold.origami.studies.results import Skipped, Task, joined, label_details, label_score

_LABORATORY = {"mass": "0.364 g, with a readout for each frequency, at one position"}


def mass_split(data: StudyData) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Up to four training masses, spread from the lightest to the heaviest, and the training and test runs."""
    mass = data.need("mass", 3)
    levels = mass.levels()
    taught = evenly(levels, min(4, (len(levels) + 1) // 2))
    return taught, mass.among(taught), mass.among(np.setdiff1d(levels, taught))


def unseen_masses(data: StudyData) -> Task:
    """Mass, position and frequency at once, under payloads that were not trained on."""
    taught, train, test = mass_split(data)
    scores, details = [], {}
    for role, label in data.labels.items():
        tested = test & label.known
        if len(label.levels(train)) > 1 and tested.any():
            estimates = data.compare(label, train, tested)
            scores.append(label_score(role, label[tested], estimates, _LABORATORY.get(role, "")))
            details[role] = label_details(label[tested], estimates)
    setup = (
        f"One readout is trained on the {train.sum()} runs with {data.mass.text(*taught)}, and tested on the "
        f"{test.sum()} runs with the other {len(data.mass.levels(test))} of the masses."
    )
    return Task("Unseen masses", setup, scores, details)


def uncovered_labels(data: StudyData) -> dict[str, Label]:
    """The columns that vary, and that `unseen_masses` does not score."""
    roles = {label.name: label for label in data.labels.values()}
    covered = roles if len(data.mass.levels()) >= 3 else ()
    labels = {
        column: roles.get(column) or Label.of(column, cells[data.steady], len(data.steady))
        for column, cells in data.campaign.labels.items()
        if column not in (*BOOKKEEPING, *covered)
    }
    return {column: label for column, label in labels.items() if len(label.levels()) > 1}


def other_labels(data: StudyData, labels: dict[str, Label]) -> Task:
    """Each of `labels` by cross-validation over whole recordings."""
    scores, details, guesses = [], {}, []
    for column, label in labels.items():
        known = np.flatnonzero(label.known)
        if not _can_be_learned(label[known], sources := data.windowed.sources[known]):
            continue
        tests = [known[test] for _, test in deal_sources(label.values[known], sources, keep_levels=False)]
        folds = [np.isin(np.arange(len(data.steady)), test) for test in tests]
        estimates, tested = (
            joined([data.compare(label, ~fold, fold) for fold in folds]),
            np.concatenate(tests),
        )
        scores.append(label_score(column, label[tested], estimates))
        details[column] = label_details(label[tested], estimates)
        guesses.append(f"{_blind_guess(label[tested])} for {column}")
    if not scores:
        raise Skipped(
            f"It needs four recordings for a number and two for each class, which {', '.join(labels)} lack."
        )
    setup = (
        "The recordings are dealt into five parts, and each part is tested after training on the others. "
        f"Guessing without any recording scores {'; '.join(guesses)}."
    )
    return Task("Other labels", setup, scores, details)


def _can_be_learned(label: Label, sources: np.ndarray) -> bool:
    if not label.classes:
        return len(set(sources)) >= 4
    return bool(np.median([len(set(sources[label.among(level)])) for level in label.levels()]) >= 2)


def _blind_guess(label: Label) -> str:
    error = guessing_error(label.outputs)
    return f"{1 - error:.0%}" if label.classes else f"{error:.3g} {label.unit}".strip()
