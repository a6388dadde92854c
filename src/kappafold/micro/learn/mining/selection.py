"""Ranking descriptors by recursive elimination."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kappafold._core.progress import Progress
from kappafold.micro.learn.mining.bayesian import BayesianNetworks
from kappafold.micro.learn.mining.trial import Bench, Trial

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


def select_features(bench: Bench, columns: Sequence[int], progress: Progress) -> Selection:
    """Train, drop the descriptors whose shuffling harms least, and repeat. The unseen images choose nothing."""
    random = np.random.default_rng(bench.seed)
    kept, trials, validation_errors = list(columns), [], []
    dropped: list[int] = []
    while kept:
        networks = bench.fit(kept, progress)
        trials.append(bench.score(networks, kept))
        values, true = bench.values[bench.validation][:, kept], bench.targets[bench.validation]
        validation_errors.append(_miss(networks, values, true))
        harms = []
        for column in range(len(kept)):
            shuffled = values.copy()
            random.shuffle(shuffled[:, column])
            harms.append(_miss(networks, shuffled, true))
        ranked, count = [kept[place] for place in np.argsort(harms)[::-1]], int(_KEPT_SHARE * len(kept))
        kept, dropped = ranked[:count], ranked[count:] + dropped
    ranking = tuple(bench.names[column] for column in dropped)
    fewest = np.flatnonzero(np.array(validation_errors) <= _TOLERANCE * min(validation_errors))[-1]
    return Selection(ranking, tuple(trials), ranking[: len(trials[fewest].features)])


def _miss(networks: BayesianNetworks, values: np.ndarray, true: np.ndarray) -> float:
    return float(np.linalg.norm(networks.predict(values)[0] - true))
