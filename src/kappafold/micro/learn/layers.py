"""The image branch's layers. The first of a chain takes (n, 1, side, side) uint8 cells, and the others float maps."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from kappafold.micro.learn.padding import pad
from kappafold.micro.learn.pixel_kernels import PooledConvolution, block_means

FULL_CELL = 250
"""The value of a cell that is all inclusion. To the network that is 1, and an empty cell -1."""


class Convolution(nn.Conv2d):
    """A padded convolution, its activation, and the maximum over `pool` x `pool` outputs.

    The maximum is taken first, which is the same for a rising activation and leaves it a quarter of the work. A
    layer that keeps its input's shape adds to that input.
    """

    def __init__(
        self,
        inputs: int,
        kernel: int,
        stride: int,
        channels: int,
        activation: Callable,
        boundary: str,
        pool: int = 1,
    ) -> None:
        super().__init__(inputs, channels, kernel, stride)
        nn.init.kaiming_normal_(self.weight, nonlinearity="linear")
        self.weight.data = self.weight.data.contiguous(memory_format=torch.channels_last)
        self.activation, self.boundary, self.pool = activation, boundary, pool

    def forward(self, input: Tensor) -> Tensor:
        output = self._finish(super().forward(self._padded(input)))
        return input + output if output.shape == input.shape else output

    def _padded(self, maps: Tensor) -> Tensor:
        return pad(maps, self.kernel_size[0], self.stride[0], self.boundary)

    def _finish(self, maps: Tensor) -> Tensor:
        if self.pool > 1:
            maps = functional.max_pool2d(pad(maps, self.pool, self.pool, self.boundary), self.pool)
        return self.activation(maps)


class CellConvolution(Convolution):
    """The same on cells."""

    def forward(self, input: Tensor) -> Tensor:
        if self.pool != 2 or not input.is_cpu:
            return super().forward(_centred(input))
        assert self.bias is not None
        weight, bias = self.weight * (2 / FULL_CELL), self.bias - self.weight.sum((1, 2, 3))
        return self.activation(PooledConvolution.apply(self._padded(input), weight, bias, self.stride[0]))


class Average(nn.Module):
    """Padded average pooling."""

    def __init__(self, size: int, boundary: str) -> None:
        super().__init__()
        self.size, self.boundary = size, boundary

    def forward(self, maps: Tensor) -> Tensor:
        return functional.avg_pool2d(pad(maps, self.size, self.size, self.boundary), self.size)


class CellAverage(Average):
    """The same on cells."""

    def forward(self, maps: Tensor) -> Tensor:
        if not maps.is_cpu:
            return super().forward(_centred(maps))
        return _centred(block_means(pad(maps, self.size, self.size, self.boundary), self.size))


def _centred(cells: Tensor) -> Tensor:
    return cells * (2 / FULL_CELL) - 1
