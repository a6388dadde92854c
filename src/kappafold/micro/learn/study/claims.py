"""The paper's claims, each tested on a study's figures. As in the paper, those are pooled errors of one view."""

from dataclasses import dataclass
from itertools import pairwise

from kappafold.micro.learn.study.result import NetworkScores, Study
from kappafold.micro.learn.tables import percent

_CLEARLY_LOWER = 0.9
"""Each model has one seed, so a smaller lead than this may be chance."""


@dataclass(frozen=True)
class Claim:
    """What the paper says and its figure, what would reproduce it, and our figure."""

    statement: str
    paper: str
    criterion: str
    ours: str
    reproduced: bool

    @property
    def verdict(self) -> str:
        return "reproduced" if self.reproduced else "not reproduced"


def claims(study: Study, network: str) -> list[Claim]:
    """The claims, for the models with one image branch."""
    scores = study.networks[network]
    errors = {name: each.one_view.pooled for name, each in scores.models.items()}
    hybrid, highest = errors["hybrid"], scores.by_contrast[100].one_view.pooled
    parts, plain = (errors["features only"], errors["convolution only"]), errors["hybrid, no augmentation"]
    variable, removed = scores.by_contrast[5].one_view.pooled, study.removed_by_features
    frames = scores.consistency["hybrid"]
    scatter, overshoot = max(frames.shifted, frames.turned), _overshoot(scores)
    return [
        Claim("The hybrid is accurate at R = 5", "under 1%", "under 1%", percent(hybrid), hybrid < 0.01),
        Claim(
            "One hybrid serves R = 2 to 100",
            "12% at R = 100",
            "12% or less",
            percent(highest),
            highest <= 0.12,
        ),
        Claim(
            "The hybrid beats both its parts",
            "it does",
            "a tenth less error than either",
            f"{percent(hybrid)}; features {percent(parts[0])}, convolution {percent(parts[1])}",
            hybrid < _CLEARLY_LOWER * min(parts),
        ),
        Claim(
            "Augmentation helps the hybrid",
            "it does",
            "a tenth less error",
            f"{percent(hybrid)}; without it {percent(plain)}",
            hybrid < _CLEARLY_LOWER * plain,
        ),
        Claim(
            "The 37 new descriptors remove error",
            "about a third",
            "30% or more of the Bayesian network's",
            f"{removed:.0%}",
            removed >= 0.3,
        ),
        Claim(
            "Shifts and turns change little",
            "slight scatter",
            "under 1%",
            f"{percent(frames.shifted)} shifted, {percent(frames.turned)} turned",
            scatter < 0.01,
        ),
        Claim(
            "Variable contrast costs little at R = 5",
            "slightly worse",
            "at most half as much error again",
            f"{percent(variable)}; fixed {percent(hybrid)}",
            variable <= 1.5 * hybrid,
        ),
        Claim(
            "It interpolates between contrasts",
            "but for R = 60 to 72",
            "never a tenth worse than at both trained neighbours",
            f"at most {overshoot:.2f} times their error",
            overshoot <= 1.1,
        ),
    ]


def _overshoot(scores: NetworkScores) -> float:
    """The largest error between two trained contrasts, over the larger of theirs."""
    errors = {contrast: each.one_view.pooled for contrast, each in scores.sweep.items()}
    return max(
        errors[between] / max(errors[low], errors[high])
        for low, high in pairwise(map(int, scores.by_contrast))
        for between in range(low + 1, high)
    )
