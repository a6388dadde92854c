"""What a study did, and what it found."""

from dataclasses import dataclass, field

from kappafold.micro.dataset.scores import Errors
from kappafold.micro.learn.mining.trial import Trial
from kappafold.micro.learn.model import HybridDesign
from kappafold.micro.learn.study.consistency import Consistency
from kappafold.micro.learn.study.tradeoff import Tradeoff


@dataclass(frozen=True)
class StudySize:
    """How much a study does. `images` are for training and validation, and `test_images` are unseen."""

    images: int = 7500
    test_images: int = 1500
    side: int = 400
    steps: int = HybridDesign.steps
    mining_steps: int = 3000
    seeds: int = 5


@dataclass(frozen=True)
class Study:
    """All errors are on the unseen mixed-shape images.

    Attributes:
        mining: the three iterations, by feature set.
        models: each model's errors at R = 5. `single_view` has them without the mean over symmetries.
        by_contrast: the variable-contrast model's errors at the paper's six contrasts.
        sweep: the same at each whole R from 2 to 100.
        consistency, tradeoffs: shifts and timings use the first `subset` images.
    """

    size: StudySize
    network: str
    training_images: int
    subset: int
    mining: dict[str, Trial]
    models: dict[str, Errors]
    single_view: dict[str, Errors]
    consistency: dict[str, Consistency]
    by_contrast: dict[float, Errors]
    tradeoffs: list[Tradeoff]
    sweep: dict[int, Errors] = field(repr=False)

    @property
    def removed_by_features(self) -> float:
        """The share of the Bayesian network's pooled error that the 37 new descriptors remove."""
        return float(1 - self.mining["all"].pooled.mean() / self.mining["two-point"].pooled.mean())
