"""The hybrid network: a bypass, a feature branch and an image branch, whose outputs add up.

With X their sum and f the inclusions' fraction, the tensor is K = R^-(f I + X). So X = 0 is the phases'
geometric mean, K is positive definite, and equal steps in X are equal relative changes at any contrast R.
"""

import math
from collections.abc import Callable, Collection, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from kappafold.micro.learn.inception import INCEPTIONS

BRANCHES = {
    "hybrid": ("bypass", "features", "image"),
    "fraction": ("bypass",),
    "features": ("bypass", "features"),
    "convolution": ("image",),
}
DESCRIPTORS = 51


class Dense(nn.Module):
    """Dense layers from (n, inputs) and (contrasts,) to (n, contrasts, 3). It starts by giving zero."""

    def __init__(self, inputs: int, widths: Sequence[int], activation: Callable) -> None:
        super().__init__()
        self.hidden = nn.ModuleList(nn.Linear(*sizes) for sizes in pairwise((inputs, *widths)))
        self.contrast = nn.Parameter(0.5 * torch.randn(widths[0]))
        self.output = nn.Linear(widths[-1], 3)
        self.activation = activation
        for parameter in self.output.parameters():
            nn.init.zeros_(parameter)

    def forward(self, inputs: Tensor, contrasts: Tensor) -> Tensor:
        first, *rest = self.hidden
        values = self.activation(first(inputs)[:, None] + contrasts[:, None] * self.contrast)
        for layer in rest:
            values = self.activation(layer(values))
        return 0.2 * self.output(values)


class HybridNetwork(nn.Module):
    """`model` names the branches, `network` the image branch, and `contrasts` the range that R is scaled by.

    The `boundary` decides how every layer is padded. Plates define no off-diagonal term, and the network gives 0.
    """

    offset: Tensor
    scale: Tensor

    def __init__(self, model: str, network: str, contrasts: Sequence[float], boundary: str) -> None:
        super().__init__()
        self.register_buffer("offset", torch.zeros(DESCRIPTORS))
        self.register_buffer("scale", torch.ones(DESCRIPTORS))
        self.log_range = math.log(min(contrasts)), math.log(max(contrasts))
        self.boundary = boundary
        self.branches = nn.ModuleDict()
        if "bypass" in BRANCHES[model]:
            self.branches["bypass"] = Dense(1, (5,), functional.selu)
        if "features" in BRANCHES[model]:
            self.branches["features"] = Dense(DESCRIPTORS - 1, (45, 32, 25), functional.selu)
        if "image" in BRANCHES[model]:
            inception = INCEPTIONS[network](boundary)
            head = Dense(inception.width + 1, inception.head, functional.silu)
            self.branches["image"] = nn.ModuleDict({"inception": inception, "head": head})

    def forward(
        self,
        descriptors: Tensor,
        pooled: Tensor | None,
        contrasts: Tensor,
        active: Collection[str] | None = None,
    ) -> Tensor:
        """(n, contrasts, 3) targets from (n, 51) descriptors and (n, side, side) pooled images."""
        scaled = (descriptors - self.offset) / self.scale
        low, high = self.log_range
        levels = (
            (2 * contrasts.log() - low - high) / (high - low) if high > low else torch.zeros_like(contrasts)
        ).clamp(-1, 1)
        exponent = functional.pad(descriptors[:, None, :1].expand(-1, len(contrasts), 2), (0, 1))
        for name in self.branches if active is None else active:
            branch = self.branches[name]
            if name == "image":
                assert pooled is not None
                features = branch.get_submodule("inception")(pooled[:, None])
                exponent = exponent + branch.get_submodule("head")(
                    torch.cat([scaled[:, :1], features], 1), levels
                )
            else:
                exponent = exponent + branch(scaled[:, :1] if name == "bypass" else scaled[:, 1:], levels)
        if self.boundary == "plates":
            exponent = functional.pad(exponent[..., :2], (0, 1))
        return _exponential(-contrasts.log()[:, None] * exponent)


def relative_loss(predicted: Tensor, true: Tensor) -> Tensor:
    """The logarithm of the relative root mean square error, averaged over the contrasts so that each counts."""
    squares = (predicted - true).square().sum(-1) / true.square().sum(-1)
    return (squares.mean(0) + 1e-14).log().mean() / 2


def _exponential(vectors: Tensor) -> Tensor:
    """The matrix exponential of symmetric 2 x 2 matrices, given and returned as (a11, a22, sqrt(2) a12)."""
    first, second, shear = vectors.unbind(-1)
    size, difference = ((first + second) / 2).exp(), (first - second) / 2
    radius = (difference.square() + shear.square() / 2 + 1e-12).sqrt()
    even, odd = size * radius.cosh(), size * radius.sinh() / radius
    return torch.stack([even + odd * difference, even - odd * difference, odd * shear], -1)
