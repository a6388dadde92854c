"""What a study did, and what it found."""

from dataclasses import dataclass, field

from kappafold.micro.dataset.scores import Errors
from kappafold.micro.learn.mining.trial import Trial
from kappafold.micro.learn.study.consistency import Consistency
from kappafold.micro.learn.study.tradeoff import Tradeoff

TITLES = {"paper": "paper's network", "compact": "compact network"}
"""What each image branch is called."""

ITERATIONS = {"two-point": "two-point only", "bands": "plus bands", "all": "plus all 37"}
"""What each feature set of the mining is called."""


@dataclass(frozen=True)
class StudySize:
    """How much a study does. `images` are for training and validation, and `test_images` are unseen."""

    images: int = 7500
    test_images: int = 1500
    side: int = 400
    mining_steps: int = 3000
    seeds: int = 5


@dataclass(frozen=True)
class Scores:
    """Errors of the mean over an image's turned and mirrored `views`, and of `one_view`, which is the paper's."""

    views: Errors
    one_view: Errors


@dataclass(frozen=True)
class NetworkScores:
    """The models with one image branch, each trained for `steps`, and the variable-contrast one for twice that.

    Attributes:
        models: at R = 5.
        by_contrast: the variable-contrast model at the paper's six contrasts.
        sweep: that model at each whole R from 2 to 100.
    """

    steps: int
    models: dict[str, Scores]
    consistency: dict[str, Consistency]
    by_contrast: dict[float, Scores]
    sweep: dict[int, Scores] = field(repr=False)


@dataclass(frozen=True)
class Study:
    """All errors are on the unseen mixed-shape images. Shifts and timings use the first `subset` of them.

    Attributes:
        mining: the three iterations, by feature set.
        networks: "paper" if it was asked for, and "compact".
    """

    size: StudySize
    training_images: int
    subset: int
    mining: dict[str, Trial]
    networks: dict[str, NetworkScores]
    tradeoffs: list[Tradeoff]

    @property
    def removed_by_features(self) -> float:
        """The share of the Bayesian network's pooled error that the 37 new descriptors remove."""
        return float(1 - self.mining["all"].pooled.mean() / self.mining["two-point"].pooled.mean())
