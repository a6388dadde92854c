"""Ranking descriptors by recursive elimination."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kappafold._core.progress import Progress
from kappafold.micro.learn.mining.bayesian import BayesianNetworks
from kappafold.micro.learn.mining.trial import Experiment, Trial

_KEPT_SHARE = 0.7
_TOLERANCE = 1.05


@dataclass(frozen=True)
class Selection:
    """Descriptors by rank, and what the best few achieve.

    Attributes:
        ranking: the most useful first.
        trials: on ever fewer of the leading ones.
        selected: the fewest whose validation error is within 5% of the lowest.
    """

    ranking: tuple[str, ...]
    trials: tuple[Trial, ...]
    selected: tuple[str, ...]


def select_features(experiment: Experiment, columns: Sequence[int], progress: Progress) -> Selection:
    """Train, drop the descriptors of least permutation importance, and repeat. The unseen images choose nothing."""
    random = np.random.default_rng(experiment.seed)
    kept, trials, validation_errors = list(columns), [], []
    dropped: list[int] = []
    while kept:
        networks = experiment.fit(kept, progress)
        trials.append(experiment.score(networks, kept))
        values, true = (
            experiment.values[experiment.validation][:, kept],
            experiment.targets[experiment.validation],
        )
        validation_errors.append(_error(networks, values, true))
        shuffled_errors = []
        for column in range(len(kept)):
            shuffled = values.copy()
            random.shuffle(shuffled[:, column])
            shuffled_errors.append(_error(networks, shuffled, true))
        ranked, count = (
            [kept[place] for place in np.argsort(shuffled_errors)[::-1]],
            int(_KEPT_SHARE * len(kept)),
        )
        kept, dropped = ranked[:count], ranked[count:] + dropped
    ranking = tuple(experiment.names[column] for column in dropped)
    fewest = np.flatnonzero(np.array(validation_errors) <= _TOLERANCE * min(validation_errors))[-1]
    return Selection(ranking, tuple(trials), ranking[: len(trials[fewest].features)])


def _error(networks: BayesianNetworks, values: np.ndarray, true: np.ndarray) -> float:
    return float(np.linalg.norm(networks.predict(values)[0] - true))
