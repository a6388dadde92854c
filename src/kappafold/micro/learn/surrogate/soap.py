"""SOAP (Vyas and others, 2024): Adam in the eigenvectors of each matrix's gradient covariances.

Neighbouring pixels are nearly equal, which leaves Adam alone crawling along most directions of the first layer.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

_MOMENTUM, _SMOOTHING = 0.93, 0.99
_REFRESH_EVERY = 25


class Soap:
    """Moves `matrices` against their gradients."""

    def __init__(self, matrices: Sequence[Tensor]) -> None:
        self.matrices, self.done = matrices, 0
        self.means = [torch.zeros_like(matrix) for matrix in matrices]
        self.squares = [torch.zeros_like(matrix) for matrix in matrices]
        self.covariances = [[matrix.new_zeros(n, n) for n in matrix.shape] for matrix in matrices]
        self.bases: list[list[Tensor]] = []

    @torch.no_grad()
    def step(self, gradients: Sequence[Tensor], rate: float) -> None:
        for gradient, (left, right) in zip(gradients, self.covariances, strict=True):
            left.addmm_(gradient, gradient.T, beta=_SMOOTHING)
            right.addmm_(gradient.T, gradient, beta=_SMOOTHING)
        if self.done % _REFRESH_EVERY == 0:
            # Sorted eigenvectors keep their places, so the second moments stay about right.
            self.bases = [
                [torch.linalg.eigh(side.double())[1].float() for side in both] for both in self.covariances
            ]
        self.done += 1
        unbias = (1 - _SMOOTHING**self.done) ** 0.5 / (1 - _MOMENTUM**self.done)
        states = zip(self.matrices, gradients, self.means, self.squares, self.bases, strict=True)
        for matrix, gradient, mean, square, (left, right) in states:
            mean.lerp_(gradient, 1 - _MOMENTUM)
            square.lerp_((left.T @ gradient @ right).square_(), 1 - _SMOOTHING)
            update = (left.T @ mean @ right).div_(square.sqrt().add_(1e-12)).clamp_(-3, 3)
            matrix.addmm_(left @ update, right.T, alpha=-rate * unbias)
