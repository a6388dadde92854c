"""What one round of mining found."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
from scipy import stats

from kappafold.micro.learn.mining.selection import Selection
from kappafold.micro.learn.mining.trial import Trial


@dataclass(frozen=True)
class Change:
    """The custom descriptors' effect on the pooled error, with the half-width of its 95% interval over seeds."""

    pooled: float
    margin: float

    @classmethod
    def between(cls, before: Trial, after: Trial) -> Self:
        seeds = len(before.pooled)
        margin = stats.t.ppf(0.975, 2 * seeds - 2) * np.hypot(before.spread, after.spread) / np.sqrt(seeds)
        return cls(float(after.pooled.mean() - before.pooled.mean()), float(margin))

    @property
    def verdict(self) -> str:
        """What the change amounts to, in words."""
        if abs(self.pooled) <= self.margin:
            return "within the spread over seeds"
        return f"{'better' if self.pooled < 0 else 'worse'}, beyond the spread over seeds"


@dataclass(frozen=True)
class Mining:
    """`baseline` is without the custom descriptors and `extended` with them. `images` names the unseen images."""

    contrast: float
    training_images: int
    baseline: Trial
    extended: Trial | None
    change: Change | None
    selection: Selection | None
    images: tuple[str, ...] = field(repr=False)
