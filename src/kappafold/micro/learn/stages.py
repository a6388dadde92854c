"""The stages of training: which branches learn, in which order."""

from dataclasses import dataclass, replace

from kappafold.micro.learn.hybrid import BRANCHES


@dataclass(frozen=True)
class Stage:
    """The `trained` branches learn what the other `active` ones leave, for a `share` of the run's steps."""

    name: str
    trained: tuple[str, ...]
    active: tuple[str, ...]
    share: float
    rate: float = 0.025


_ALL, _BOTH = BRANCHES["hybrid"], ("features", "image")
_BYPASS = Stage("bypass", ("bypass",), ("bypass",), 0.1)
_FEATURES = Stage("feature branch", ("features",), ("bypass", "features"), 0.5)
_PAPER_RATE = 0.005

_PAPER_ORDER = [
    _BYPASS,
    Stage("short joint run", _BOTH, _ALL, 0.02, _PAPER_RATE),
    _FEATURES,
    Stage("image branch", ("image",), _ALL, 0.28, _PAPER_RATE),
    Stage("joint fine-tuning", _BOTH, _ALL, 0.7, _PAPER_RATE),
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
