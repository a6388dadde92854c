"""The stages of training: which branches learn, in which order."""

from dataclasses import dataclass, replace

from kappafold.micro.learn.hybrid import BRANCHES


@dataclass(frozen=True)
class Stage:
    """The `trained` branches learn what the other `active` ones leave, for a `share` of the run's steps.

    The feature branch's output is first multiplied by `shrinkage`.
    """

    name: str
    trained: tuple[str, ...]
    active: tuple[str, ...]
    share: float
    rate: float = 0.025
    shrinkage: float = 1.0


_ALL, _BOTH = BRANCHES["hybrid"], ("features", "image")
_BYPASS = Stage("bypass", ("bypass",), ("bypass",), 0.1)
_FEATURES = Stage("feature branch", ("features",), ("bypass", "features"), 0.5)
_PAPER_RATE = 0.015

_PAPER_ORDER = [
    _BYPASS,
    Stage("short joint run", _BOTH, _ALL, 0.02, _PAPER_RATE),
    _FEATURES,
    # What the whole feature branch leaves has no simple pattern, and the image branch never starts on it.
    Stage("image branch", ("image",), _ALL, 0.83, _PAPER_RATE, shrinkage=0.3),
    Stage("joint fine-tuning", _BOTH, _ALL, 0.15, 0.002),
]
# The compact image branch is several times more accurate than the feature branch. If that came first, the
# image branch would have to model its mistakes, which depend on descriptors that it cannot see.
_IMAGE_FIRST = [
    _BYPASS,
    Stage("image branch", ("image",), ("bypass", "image"), 0.9),
    Stage("feature branch", ("features",), _ALL, 0.03, 0.001),
    Stage("joint fine-tuning", _BOTH, _ALL, 0.07, 0.001),
]


def stages_of(model: str, network: str) -> list[Stage]:
    """The shares of those that run the image branch add up to 1. The others cost little."""
    image = Stage("image branch", ("image",), ("image",), 1.0)
    return {
        "fraction": [_BYPASS],
        "features": [_BYPASS, _FEATURES],
        "convolution": [replace(image, rate=_PAPER_RATE) if network == "paper" else image],
        "hybrid": _PAPER_ORDER if network == "paper" else _IMAGE_FIRST,
    }[model]
