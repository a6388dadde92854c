"""One trial: Bayesian networks trained on some descriptors, and scored on unseen images."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from kappafold._core.progress import Progress
from kappafold.micro.dataset.scores import errors_of, sample_errors
from kappafold.micro.learn.mining.bayesian import BayesianNetworks

FEATURE_SETS = {"two-point": 14, "bands": 30, "all": 51}
"""The paper's three iterations, by how many of the descriptors each uses."""


@dataclass(frozen=True)
class Trial:
    """Relative errors on the unseen images.

    Attributes:
        pooled, rms, worst: (seeds,), as in `Errors`.
        coverage: the share of target components within 1.96 sigma, which is 0.95 if sigma is calibrated.
        errors, uncertainties: (images,), |y - mean| / |y| and |sigma| / |mean|, averaged over the seeds.
    """

    features: tuple[str, ...]
    pooled: np.ndarray
    rms: np.ndarray
    worst: np.ndarray
    coverage: float
    errors: np.ndarray = field(repr=False)
    uncertainties: np.ndarray = field(repr=False)

    @property
    def spread(self) -> float:
        """The standard deviation of the pooled error over the seeds."""
        return float(self.pooled.std(ddof=1))


@dataclass(frozen=True)
class Experiment:
    """(n, descriptors) `values`, their (n, terms) `targets`, the rows of each part, and how to train."""

    names: tuple[str, ...]
    values: np.ndarray
    targets: np.ndarray
    training: np.ndarray
    validation: np.ndarray
    unseen: np.ndarray
    seeds: int
    steps: int
    seed: int

    def fit(self, columns: Sequence[int], progress: Progress) -> BayesianNetworks:
        """A network for each seed, on these descriptors."""
        inputs, stage = self.values[:, columns], f"Bayesian networks on {len(columns)} descriptors"
        networks = BayesianNetworks(inputs[self.training], self.targets[self.training], self.seeds, self.seed)
        networks.fit(
            inputs, self.targets, (self.training, self.validation), self.steps, partial(progress, stage)
        )
        return networks

    def score(self, networks: BayesianNetworks, columns: Sequence[int]) -> Trial:
        """How those networks do on the unseen rows."""
        true = self.targets[self.unseen]
        means, sigmas = networks.predict(self.values[self.unseen][:, columns])
        by_seed = [errors_of(mean, true) for mean in means]
        return Trial(
            features=tuple(self.names[column] for column in columns),
            pooled=np.array([errors.pooled for errors in by_seed]),
            rms=np.array([errors.rms for errors in by_seed]),
            worst=np.array([errors.worst for errors in by_seed]),
            coverage=float(np.mean(np.abs(means - true) <= 1.96 * sigmas)),
            errors=np.mean([sample_errors(mean, true) for mean in means], 0),
            uncertainties=np.mean(np.linalg.norm(sigmas, axis=2) / np.linalg.norm(means, axis=2), 0),
        )

    def trial(self, columns: Sequence[int], progress: Progress) -> Trial:
        """Fit and score."""
        return self.score(self.fit(columns, progress), columns)
