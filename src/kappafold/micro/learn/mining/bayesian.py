"""The aleatoric network: a mean and a standard deviation for each component of the target.

Several seeds are trained at once as one stack of networks, which costs little more than one.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from kappafold.micro.learn.inputs import scaling
from kappafold.micro.learn.loop import Schedule, minimise
from kappafold.micro.learn.optimisers import muon

SHIFT = 0.25
SIGMA_FLOOR = 1e-3
_WIDTHS = (48, 32, 32)
_BATCH = 128
_RATE, _OPTIMISER = 0.02, partial(muon, weight_decay=0.2)


def shifted_loss(mean: Tensor, sigma: Tensor, true: Tensor) -> Tensor:
    """The mean of -log(p + 0.25) over the last two axes, p being the normal density of `true`."""
    density = (-0.5 * ((true - mean) / sigma).square()).exp() / (math.sqrt(2 * math.pi) * sigma)
    return -(density + SHIFT).log().mean((-2, -1))


class _Layer(nn.Module):
    def __init__(self, seeds: int, inputs: int, outputs: int, gain: float, random: torch.Generator) -> None:
        super().__init__()
        self.weight = nn.Parameter(
            gain / math.sqrt(inputs) * torch.randn(seeds, inputs, outputs, generator=random)
        )
        self.bias = nn.Parameter(torch.zeros(seeds, 1, outputs))

    def forward(self, values: Tensor) -> Tensor:
        return torch.baddbmm(self.bias, values, self.weight)


class BayesianNetworks(nn.Module):
    """`seeds` independent dense networks, scaled for these training `inputs` (n, features) and `targets` (n, terms)."""

    def __init__(self, inputs: np.ndarray, targets: np.ndarray, seeds: int, seed: int) -> None:
        super().__init__()
        self.seeds, self.random = seeds, torch.Generator().manual_seed(seed)
        self.input_scaling, self.target_scaling = scaling(inputs), _tensor(np.array(scaling(targets)))
        self.hidden = nn.ModuleList(
            _Layer(seeds, *sizes, 1, self.random) for sizes in pairwise((inputs.shape[1], *_WIDTHS))
        )
        self.output = _Layer(seeds, _WIDTHS[-1], 2 * targets.shape[1], 0, self.random)

    def scaled(self, inputs: np.ndarray) -> Tensor:
        """Descriptors as `forward` takes them."""
        return _tensor((inputs - self.input_scaling[0]) / self.input_scaling[1])

    def forward(self, scaled: Tensor) -> tuple[Tensor, Tensor]:
        """Means and sigmas, each (seeds, n, terms), from (n, features) or (seeds, n, features)."""
        values = scaled.expand(self.seeds, -1, -1)
        for layer in self.hidden:
            values = functional.silu(layer(values))
        mean, sigma = self.output(values).chunk(2, -1)
        offset, scale = self.target_scaling
        # Sigma starts at the targets' own spread: the bounded loss has no gradient for a sample far outside it.
        return offset + scale * mean, SIGMA_FLOOR + (scale * (1 + sigma)).abs()

    def predict(self, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`forward` on an array of descriptors."""
        with torch.inference_mode():
            mean, sigma = self(self.scaled(inputs))
        return mean.numpy(), sigma.numpy()

    def fit(
        self,
        inputs: np.ndarray,
        targets: np.ndarray,
        parts: Sequence[np.ndarray],
        steps: int,
        progress: Callable,
    ) -> None:
        """Fit on the rows `parts[0]`. Each network keeps the weights that did best on the rows `parts[1]`."""
        scaled, true, rows = self.scaled(inputs), _tensor(targets), torch.from_numpy(parts[0])

        def losses(batch: Tensor | np.ndarray) -> Tensor:
            mean, sigma = self(scaled[batch])
            return shifted_loss(mean, sigma, true[batch])

        def batch_loss(step: int) -> Tensor:
            return losses(rows[torch.randint(len(rows), (self.seeds, _BATCH), generator=self.random)]).sum()

        schedule = Schedule(steps, _RATE, _OPTIMISER)
        minimise(self.state_dict(keep_vars=True), batch_loss, schedule, progress, lambda: losses(parts[1]))


def _tensor(values: np.ndarray) -> Tensor:
    return torch.tensor(values, dtype=torch.float32)
