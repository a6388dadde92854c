"""Padding square maps as their boundary continues them: wrapped round, or mirrored between plates."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

_MODES: dict[str, Any] = {"periodic": "wrap", "plates": "symmetric"}


def pad(maps: Tensor, window: int, stride: int, boundary: str) -> Tensor:
    """Pad (n, channels, side, side) so that a `window` gives ceil(side / stride) outputs along each axis."""
    side = maps.shape[-1]
    width = (side - 1) // stride * stride + window - side
    return maps if width <= 0 else _Padding.apply(maps, width, boundary)


class _Padding(torch.autograd.Function):
    """torch's own padding makes several full arrays for its gradient, which took a third of a training step."""

    @staticmethod
    def forward(context: Any, maps: Tensor, width: int, boundary: str) -> Tensor:
        side, before = maps.shape[-1], width // 2
        sources = before + np.pad(np.arange(side), (before, width - before), _MODES[boundary])
        context.copies = [(line, source) for line, source in enumerate(sources.tolist()) if line != source]
        context.inside = (..., slice(before, before + side), slice(before, before + side))
        padded = maps.new_empty(len(maps), side + width, side + width, maps.shape[1]).permute(0, 3, 1, 2)
        padded[context.inside] = maps
        for axis in (2, 3):
            for line, source in context.copies:
                padded.select(axis, line).copy_(padded.select(axis, source))
        return padded

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        folded = gradients[0].clone()
        for axis in (2, 3):
            for line, source in context.copies:
                folded.select(axis, source).add_(folded.select(axis, line))
        return folded[context.inside], None, None
