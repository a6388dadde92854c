"""The one training loop, and its optimiser: Muon (orthogonalised momentum) for hidden layers, Adam for the rest.

torch's own Muon takes no convolution weights, and works in bfloat16, which most CPUs only emulate.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from kappafold._core.errors import ComputationError

Tensors = Mapping[str, Tensor]
_MOMENTUM, _SMOOTHING = 0.9, 0.99
_ADAM_SHARE = 0.12
_WARM_UP = 0.03


@dataclass(frozen=True)
class Schedule:
    """Over `steps` steps, the learning rate rises briefly to `rate` and then falls linearly to zero.

    Attributes:
        validate_every: the steps between validations. The last step is validated too.
        unit_gradients: scale every batch's gradient to length 1, so that no outlier outweighs the others.
        is_hidden: tells the weight matrices of hidden layers by their names.
    """

    steps: int
    rate: float
    weight_decay: float = 0.0
    validate_every: int = 100
    unit_gradients: bool = False
    is_hidden: Callable[[str], bool] = lambda name: name.endswith("weight") and "output" not in name


@dataclass
class TrainingState:
    """With the weights themselves, all that a run needs to carry on after `step` steps."""

    step: int
    moments: Tensors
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
        with torch.no_grad():
            _update(trained, gradients, state, schedule)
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


def _update(
    weights: Tensors, gradients: tuple[Tensor, ...], state: TrainingState, schedule: Schedule
) -> None:
    rate = schedule.rate * min(
        (state.step + 1) / (_WARM_UP * schedule.steps), 1 - state.step / schedule.steps
    )
    state.step += 1
    if schedule.unit_gradients:
        length = torch.nn.utils.get_total_norm(gradients) + 1e-20
        gradients = tuple(gradient / length for gradient in gradients)
    for (name, tensor), gradient in zip(weights.items(), gradients, strict=True):
        mean = state.moments[f"mean.{name}"].lerp_(gradient, 1 - _MOMENTUM)
        if schedule.is_hidden(name):
            update = _orthogonalised(gradient.lerp(mean, _MOMENTUM))
            tensor.mul_(1 - rate * schedule.weight_decay).sub_(update, alpha=rate)
        else:
            square = state.moments[f"square.{name}"].lerp_(gradient.square(), 1 - _SMOOTHING)
            unbias = (1 - _SMOOTHING**state.step) ** 0.5 / (1 - _MOMENTUM**state.step)
            tensor.addcdiv_(mean, square.sqrt().add_(1e-10), value=-rate * _ADAM_SHARE * unbias)


def _orthogonalised(update: Tensor) -> Tensor:
    """`update` with its singular values moved close to 1, by five Newton-Schulz steps. Three axes are a stack."""
    matrices = update if update.ndim == 3 else update.flatten(1)[None]
    tall = matrices.shape[1] > matrices.shape[2]
    x = matrices.mT if tall else matrices
    x = x / (torch.linalg.matrix_norm(x, keepdim=True) + 1e-12)
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return (x.mT if tall else x).reshape(update.shape)
