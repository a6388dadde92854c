"""The layers that read every pixel, for the CPU.

torch is slow with one channel, and would first turn each image into floats.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from kappafold._core.compiled import kernel
from kappafold._core.jobs import split
from kappafold._core.simd import WIDTH, load, load_first, store, store_first, zeros

_UNIFORM = 4
"""In place of which of its four outputs is the largest, for a window of one value."""


def block_means(images: Tensor, size: int) -> Tensor:
    """`avg_pool2d(images.float(), size)` for (n, 1, side, side) uint8 images."""
    pixels = images[:, 0].contiguous().numpy()
    means = np.empty((len(pixels), pixels.shape[1] // size, pixels.shape[2] // size), np.float32)
    split(lambda *part: _block_means(*part, pixels, size, means), len(pixels))
    return torch.from_numpy(means)[:, None]


class PooledConvolution(torch.autograd.Function):
    """`max_pool2d(conv2d(images, weight, bias, stride), 2)` for (n, 1, side, side) uint8 images.

    It takes one pass, in which a window of one value, as most are, costs one product. There can be `WIDTH` channels.
    """

    @staticmethod
    def forward(context: Any, images: Tensor, weight: Tensor, bias: Tensor, stride: int) -> Tensor:
        pixels, (channels, _, size, _) = images[:, 0].contiguous().numpy(), weight.shape
        side = ((pixels.shape[1] - size) // stride + 1) // 2
        output = torch.empty(len(pixels), channels, side, side, memory_format=torch.channels_last)
        maps = output.permute(0, 2, 3, 1).numpy()
        largest = np.empty(maps.shape, np.uint8)
        rows = torch.cat([weight.flatten(1).T, weight.sum((1, 2, 3))[None], bias[None]])
        arrays = functional.pad(rows, (0, WIDTH - channels)).flatten().numpy(), maps, largest
        split(lambda *part: _forward(*part, pixels, size, stride, *arrays), len(pixels))
        context.saved = pixels, size, stride, largest
        return output

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[None, Tensor, Tensor, None]:
        pixels, size, _, largest = context.saved
        maps, channels = gradients[0].permute(0, 2, 3, 1).contiguous().numpy(), largest.shape[-1]
        # A sum for each image, so that the total does not depend on the number of cores.
        sums = np.zeros((len(pixels), (size**2 + 2) * WIDTH), np.float32)
        split(lambda *part: _backward(*part, *context.saved, maps, sums), len(pixels))
        rows = torch.from_numpy(sums.sum(0)).view(-1, WIDTH)[:, :channels]
        return None, (rows[:-2] + rows[-2]).T.reshape(channels, 1, size, size), rows[-1], None


@kernel
def _block_means(first: int, last: int, pixels: np.ndarray, size: int, means: np.ndarray) -> None:
    columns = np.empty(pixels.shape[2], np.int32)
    for n in range(first, last):
        for i in range(means.shape[1]):
            columns[:] = 0
            for y in range(size * i, size * (i + 1)):
                for x in range(len(columns)):
                    columns[x] += pixels[n, y, x]
            for j in range(means.shape[2]):
                total = 0
                for x in range(size):
                    total += columns[np.uintp(size * j + x)]
                means[n, i, j] = total * (1 / size**2)


@kernel
def _forward(
    first: int,
    last: int,
    pixels: np.ndarray,
    size: int,
    stride: int,
    rows: np.ndarray,
    maps: np.ndarray,
    largest: np.ndarray,
) -> None:
    """`rows` has `WIDTH` channels for each of the kernel's pixels, then for their sum, then for the bias."""
    _, side, _, channels = maps.shape
    total, bias = load(rows, size * size * WIDTH), load(rows, (size * size + 1) * WIDTH)
    flat, outputs = maps.reshape(-1), np.empty(4 * WIDTH, np.float32)
    varies = np.zeros(pixels.shape[2], np.uint8)
    for n in range(first, last):
        image = pixels[n]
        for i in range(side):
            top = 2 * stride * i
            for x in range(len(varies) - 1):
                varies[x] = image[top, x] ^ image[top, x + 1]
            varies[-1] = 0
            for y in range(top + 1, top + size + stride):
                for x in range(len(varies)):
                    varies[x] |= image[top, x] ^ image[y, x]
            for j in range(side):
                left, mixed = 2 * stride * j, 0
                for x in range(size + stride):
                    mixed |= varies[np.uintp(left + x)]
                if not mixed:
                    at = ((n * side + i) * side + j) * channels
                    store_first(flat, at, channels, bias + total * image[top, left])
                    largest[n, i, j, 0] = _UNIFORM
                    continue
                a = b = c = d = bias
                for y in range(size):
                    upper, lower = image[top + y, left:], image[top + stride + y, left:]
                    for x in range(size):
                        weights, beside = load(rows, (y * size + x) * WIDTH), np.uintp(x + stride)
                        a, b = a + weights * upper[x], b + weights * upper[beside]
                        c, d = c + weights * lower[x], d + weights * lower[beside]
                for place, output in enumerate((a, b, c, d)):
                    store(outputs, place * WIDTH, output)
                for channel in range(channels):
                    best, value = 0, outputs[channel]
                    for place in range(1, 4):
                        other = outputs[np.uintp(place * WIDTH + channel)]
                        best, value = place if other > value else best, max(value, other)
                    maps[n, i, j, channel], largest[n, i, j, channel] = value, best


@kernel
def _backward(
    first: int,
    last: int,
    pixels: np.ndarray,
    size: int,
    stride: int,
    largest: np.ndarray,
    gradients: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Each image's gradient with respect to the `rows` of `_forward`."""
    _, side, _, channels = gradients.shape
    flat, routed = gradients.reshape(-1), np.zeros(4 * WIDTH, np.float32)
    for n in range(first, last):
        image, rows = pixels[n], sums[n]
        total = bias = zeros(flat)
        for i in range(side):
            for j in range(side):
                top, left = 2 * stride * i, 2 * stride * j
                gradient = load_first(flat, ((n * side + i) * side + j) * channels, channels)
                bias += gradient
                if largest[n, i, j, 0] == _UNIFORM:
                    total += gradient * image[top, left]
                    continue
                routed[:] = 0
                for channel in range(channels):
                    routed[np.uintp(largest[n, i, j, channel] * WIDTH + channel)] = gradients[
                        n, i, j, channel
                    ]
                a, b = load(routed, 0), load(routed, WIDTH)
                c, d = load(routed, 2 * WIDTH), load(routed, 3 * WIDTH)
                for y in range(size):
                    upper, lower = image[top + y, left:], image[top + stride + y, left:]
                    for x in range(size):
                        at, beside = (y * size + x) * WIDTH, np.uintp(x + stride)
                        step = a * upper[x] + b * upper[beside] + c * lower[x] + d * lower[beside]
                        store(rows, at, load(rows, at) + step)
        store(rows, size * size * WIDTH, total)
        store(rows, (size * size + 1) * WIDTH, bias)
