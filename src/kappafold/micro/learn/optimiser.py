"""The optimiser: orthogonalised momentum (Muon) for hidden layers' weights, and Adam for the rest.

torch's own Muon takes no convolution weights, and works in bfloat16, which most CPUs only emulate.
"""

from collections.abc import Iterable

import torch
from torch import Tensor

_MOMENTUM, _SMOOTHING = 0.9, 0.99
_ADAM_SHARE = 0.12
_WARM_UP = 0.03


class Optimiser:
    """Over `steps` steps, the rate rises briefly and then falls linearly to zero.

    `state` holds all that a resumed run needs. Weights with three axes are a stack of separate networks' own.
    """

    def __init__(
        self, parameters: Iterable[tuple[str, Tensor]], steps: int, rate: float, decay: float
    ) -> None:
        self.parameters, self.steps, self.rate, self.decay = dict(parameters), steps, rate, decay
        self.state = {
            f"{moment}.{name}": torch.zeros_like(parameter)
            for name, parameter in self.parameters.items()
            for moment in ("mean", "square")
        }

    def step(self, loss: Tensor, done: int) -> None:
        """Move the parameters against the gradient of `loss`, after `done` earlier steps."""
        gradients = torch.autograd.grad(loss, list(self.parameters.values()))
        rate = self.rate * min((done + 1) / (_WARM_UP * self.steps), 1 - done / self.steps)
        with torch.no_grad():
            for (name, parameter), gradient in zip(self.parameters.items(), gradients, strict=True):
                mean = self.state[f"mean.{name}"].lerp_(gradient, 1 - _MOMENTUM)
                if name.endswith("weight") and "output" not in name:
                    update = _orthogonalised(gradient.lerp(mean, _MOMENTUM))
                    parameter.mul_(1 - rate * self.decay).sub_(update, alpha=rate)
                else:
                    square = self.state[f"square.{name}"].lerp_(gradient.square(), 1 - _SMOOTHING)
                    unbias = (1 - _SMOOTHING ** (done + 1)) ** 0.5 / (1 - _MOMENTUM ** (done + 1))
                    parameter.addcdiv_(mean, square.sqrt().add_(1e-10), value=-rate * _ADAM_SHARE * unbias)


def _orthogonalised(update: Tensor) -> Tensor:
    """`update` with its singular values moved close to 1, by five Newton-Schulz steps."""
    matrices = update if update.ndim == 3 else update.flatten(1)[None]
    tall = matrices.shape[1] > matrices.shape[2]
    x = matrices.mT if tall else matrices
    x = x / (torch.linalg.matrix_norm(x, keepdim=True) + 1e-12)
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return (x.mT if tall else x).reshape(update.shape)
