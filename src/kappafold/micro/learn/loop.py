"""The one training loop."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from kappafold._core.errors import ComputationError

Tensors = Mapping[str, Tensor]


@dataclass(frozen=True)
class Schedule:
    """The learning rate rises to `rate` over the first `warm_up` share of the `steps`, and falls linearly to zero.

    `optimiser` is one of `optimisers`. The network is validated every `validate_every` steps, and after the last.
    """

    steps: int
    rate: float
    optimiser: Callable[..., None]
    validate_every: int = 100
    warm_up: float = 0.03

    def rate_after(self, done: int) -> float:
        return self.rate * min((done + 1) / (self.warm_up * self.steps), 1 - done / self.steps)


@dataclass
class TrainingState:
    """With the weights themselves, all that a run needs to carry on after `step` steps."""

    step: int
    moments: dict[str, Tensor]
    best: Tensors
    best_loss: Tensor


def minimise(
    weights: Tensors,
    batch_loss: Callable[[int], Tensor],
    schedule: Schedule,
    progress: Callable[[float], None],
    validation_loss: Callable[[], Tensor] | None = None,
    *,
    resume: TrainingState | None = None,
    checkpoint: Callable[[TrainingState], None] = lambda state: None,
) -> None:
    """Train, in place, those of `weights` that require a gradient, on `batch_loss(step)`.

    With a `validation_loss`, they end as they were when it was lowest, and `checkpoint` is called after each
    validation. For a stack of separate networks along the weights' first axis, it gives a loss for each.
    """
    trained = {name: tensor for name, tensor in weights.items() if tensor.requires_grad}
    state = resume or TrainingState(
        step=0,
        moments={
            f"{kind}.{name}": torch.zeros_like(trained[name])
            for name in trained
            for kind in ("mean", "square")
        },
        best={name: tensor.detach().clone() for name, tensor in weights.items()},
        best_loss=validation_loss().detach() if validation_loss else torch.zeros(()),
    )
    while state.step < schedule.steps:
        gradients = torch.autograd.grad(batch_loss(state.step), list(trained.values()))
        rate, state.step = schedule.rate_after(state.step), state.step + 1
        with torch.no_grad():
            schedule.optimiser(trained, gradients, state.moments, rate, state.step)
            if validation_loss and (
                state.step % schedule.validate_every == 0 or state.step == schedule.steps
            ):
                _keep_best(weights, validation_loss(), state)
                checkpoint(state)
        progress(state.step / schedule.steps)
    if validation_loss:
        for name, tensor in weights.items():
            tensor.detach().copy_(state.best[name])


def _keep_best(weights: Tensors, loss: Tensor, state: TrainingState) -> None:
    if not loss.isfinite().all():
        raise ComputationError("Training diverged. Try another --seed.")
    better, state.best_loss = loss < state.best_loss, loss.minimum(state.best_loss)
    for name, tensor in weights.items():
        state.best[name][better] = tensor[better]
