"""The image branch: deep inception modules, periodically padded in every layer.

A module runs several deep chains of layers side by side on the same image, each at its own scale.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

Step = tuple[str, int] | tuple[str, int, int, int]
"""("avg" or "max", size), or ("conv", kernel, stride, channels)."""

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


def wrap(maps: Tensor, kernel: int, stride: int) -> Tensor:
    """Pad (n, channels, y, x) periodically, so that a window gives ceil(length / stride) outputs."""
    for axis in (2, 3):
        length = maps.shape[axis]
        padding = (length - 1) // stride * stride + kernel - length
        if padding > 0:
            before, after = padding // 2, padding - padding // 2
            maps = torch.cat(
                [maps.narrow(axis, length - before, before), maps, maps.narrow(axis, 0, after)], axis
            )
    return maps.contiguous(memory_format=torch.channels_last)


class Convolution(nn.Conv2d):
    """A periodic convolution and its activation. One that keeps its input's shape adds to that input."""

    def __init__(self, inputs: int, kernel: int, stride: int, channels: int, activation: Callable) -> None:
        super().__init__(inputs, channels, kernel, stride)
        nn.init.kaiming_normal_(self.weight, nonlinearity="linear")
        self.weight.data = self.weight.data.contiguous(memory_format=torch.channels_last)
        self.activation = activation

    def forward(self, input: Tensor) -> Tensor:
        output = self.activation(super().forward(wrap(input, self.kernel_size[0], self.stride[0])))
        return input + output if output.shape == input.shape else output


class Pooling(nn.Module):
    """Periodic average or maximum pooling."""

    def __init__(self, kind: str, size: int) -> None:
        super().__init__()
        self.size = size
        self.pool: Callable = functional.avg_pool2d if kind == "avg" else functional.max_pool2d

    def forward(self, maps: Tensor) -> Tensor:
        return self.pool(wrap(maps, self.size, self.size), self.size)


class CompactInception(nn.Module):
    """One module on the image averaged to 80 x 80. It gives the mean of every convolution's every channel.

    Means don't depend on where the frame lies, which the paper's flattened maps have to learn.
    """

    side = 80
    width = sum(step[-1] for chain in _COMPACT for step in chain if step[0] == "conv")
    head = (96, 64)

    def __init__(self) -> None:
        super().__init__()
        self.chains = _chains(_COMPACT, functional.silu)

    def forward(self, images: Tensor) -> Tensor:
        means = []
        for chain in self.chains.children():
            maps = images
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

    def __init__(self) -> None:
        super().__init__()
        self.first, self.second = (
            _chains(module, functional.selu) for module in (_PAPER_FIRST, _PAPER_SECOND)
        )
        self.merge = Convolution(125, 1, 1, 50, functional.selu)

    def forward(self, images: Tensor) -> Tensor:
        first = torch.cat([functional.adaptive_avg_pool2d(chain(images), 10) for chain in self.first], 1)
        return torch.cat(
            [self.merge(first).flatten(1), *(chain(images).flatten(1) for chain in self.second)], 1
        )


INCEPTIONS: dict[str, type[CompactInception | PaperInception]] = {
    "compact": CompactInception,
    "paper": PaperInception,
}


def _chains(module: Sequence[Sequence[Step]], activation: Callable) -> nn.ModuleList:
    chains = nn.ModuleList()
    for steps in module:
        chain, channels = nn.Sequential(), 1
        for kind, *sizes in steps:
            if kind == "conv":
                kernel, stride, outputs = sizes
                chain.append(Convolution(channels, kernel, stride, outputs, activation))
                channels = outputs
            else:
                chain.append(Pooling(kind, *sizes))
        chains.append(chain)
    return chains
