"""The image branch: deep inception modules, padded in every layer.

A module runs several deep chains of layers side by side on the same image, each at its own scale.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from kappafold.micro.learn.layers import Average, CellAverage, CellConvolution, Convolution

Step = tuple[str, int] | tuple[str, int, int, int]
"""("avg" or "max", size), or ("conv", kernel, stride, channels). A maximum follows a convolution."""

_PAPER_FIRST: list[list[Step]] = [
    [("conv", 17, 10, 15), ("max", 2), ("conv", 3, 2, 30)],
    [("conv", 5, 3, 15), ("max", 2), ("conv", 3, 3, 30), ("max", 2)],
    [("avg", 5), ("conv", 5, 2, 20), ("conv", 3, 2, 40), ("max", 2)],
    [("avg", 5), ("conv", 3, 2, 25), ("avg", 4)],
]
_PAPER_SECOND: list[list[Step]] = [
    [("avg", 9), ("conv", 5, 2, 20), ("max", 2), ("conv", 5, 3, 30), ("max", 2)],
    [("avg", 7), ("conv", 3, 2, 20), ("max", 2), ("conv", 5, 2, 45), ("avg", 8)],
    [
        ("avg", 3),
        ("conv", 5, 3, 10),
        ("max", 2),
        ("conv", 3, 2, 15),
        ("max", 2),
        ("conv", 3, 2, 20),
        ("max", 3),
    ],
]
_COMPACT: list[list[Step]] = [
    [
        ("conv", 8, 4, 16),
        ("conv", 4, 2, 32),
        ("conv", 3, 1, 32),
        ("conv", 3, 1, 32),
        ("conv", 3, 2, 48),
        ("conv", 3, 1, 48),
        ("conv", 3, 1, 48),
    ],
    [("avg", 4), ("conv", 8, 4, 32), ("conv", 3, 1, 32)],
]


class CompactInception(nn.Module):
    """One module on the image averaged to 80 x 80. It gives the mean of every convolution's every channel.

    Means don't depend on where the frame lies, which the paper's flattened maps have to learn.
    """

    side = 80
    width = sum(step[-1] for chain in _COMPACT for step in chain if step[0] == "conv")
    head = (96, 64)

    def __init__(self, boundary: str) -> None:
        super().__init__()
        self.chains = _chains(_COMPACT, functional.silu, boundary)

    def forward(self, cells: Tensor) -> Tensor:
        means = []
        for chain in self.chains.children():
            maps = cells
            for layer in chain.children():
                maps = layer(maps)
                if isinstance(layer, Convolution):
                    means.append(maps.mean((2, 3)))
        return torch.cat(means, 1)


class PaperInception(nn.Module):
    """The paper's two modules on 400 x 400 pixels, flattened."""

    side = 400
    width = 10 * 10 * 50 + 2 * 2 * 30 + 45 + 20
    head = (32, 32, 16, 16)

    def __init__(self, boundary: str) -> None:
        super().__init__()
        selu = partial(functional.selu, inplace=True)  # whose gradient then needs no exponential
        self.first, self.second = (
            _chains(module, selu, boundary) for module in (_PAPER_FIRST, _PAPER_SECOND)
        )
        self.merge = Convolution(125, 1, 1, 50, selu, boundary)

    def forward(self, cells: Tensor) -> Tensor:
        first = torch.cat([functional.adaptive_avg_pool2d(chain(cells), 10) for chain in self.first], 1)
        return torch.cat(
            [self.merge(first).flatten(1), *(chain(cells).flatten(1) for chain in self.second)], 1
        )


INCEPTIONS: dict[str, type[CompactInception | PaperInception]] = {
    "compact": CompactInception,
    "paper": PaperInception,
}


def _chains(module: Sequence[Sequence[Step]], activation: Callable, boundary: str) -> nn.ModuleList:
    """Each layer is named by its step's number, as in stored models."""
    chains = nn.ModuleList()
    for steps in module:
        chain, channels = nn.Sequential(), 1
        for number, ((kind, *sizes), following) in enumerate(pairwise([*steps, ("avg", 1)])):
            if kind == "conv":
                (kernel, stride, outputs), pool = sizes, following[1] if following[0] == "max" else 1
                convolution = Convolution if number else CellConvolution
                layer = convolution(channels, kernel, stride, outputs, activation, boundary, pool)
                chain.add_module(str(number), layer)
                channels = outputs
            elif kind == "avg":
                chain.add_module(str(number), (Average if number else CellAverage)(sizes[0], boundary))
        chains.append(chain)
    return chains
