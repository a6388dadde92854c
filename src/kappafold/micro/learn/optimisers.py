"""The two optimisers. Each moves `weights` by one step, the `step`th, and keeps its state in `moments`."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

_SMOOTHING = 0.99
_MUON_MOMENTUM, _SOAP_MOMENTUM = 0.9, 0.93
_ADAM_SHARE = 0.12
_SOAP_REFRESH_EVERY = 25


def muon(
    weights: Mapping[str, Tensor],
    gradients: Sequence[Tensor],
    moments: dict[str, Tensor],
    rate: float,
    step: int,
    weight_decay: float,
) -> None:
    """Orthogonalised momentum for hidden layers' weights, and Adam for the rest.

    torch's own Muon takes no convolution weights, and works in bfloat16, which most CPUs only emulate.
    """
    for (name, tensor), gradient in zip(weights.items(), gradients, strict=True):
        mean = moments[f"mean.{name}"].lerp_(gradient, 1 - _MUON_MOMENTUM)
        if name.endswith("weight") and "output" not in name:
            update = _orthogonalised(gradient.lerp(mean, _MUON_MOMENTUM))
            tensor.mul_(1 - rate * weight_decay).sub_(update, alpha=rate)
        else:
            square = moments[f"square.{name}"].lerp_(gradient.square(), 1 - _SMOOTHING)
            unbias = (1 - _SMOOTHING**step) ** 0.5 / (1 - _MUON_MOMENTUM**step)
            tensor.addcdiv_(mean, square.sqrt().add_(1e-10), value=-rate * _ADAM_SHARE * unbias)


def soap(
    weights: Mapping[str, Tensor],
    gradients: Sequence[Tensor],
    moments: dict[str, Tensor],
    rate: float,
    step: int,
) -> None:
    """Adam in the eigenvectors of each matrix's gradient covariances (Vyas and others, 2024), on unit gradients.

    It suits the surrogate, whose neighbouring inputs are nearly equal: in 3D, Muon leaves an eighth more error.
    """
    # One batch with a closed gap should count for no more than another.
    length = torch.nn.utils.get_total_norm(gradients) + 1e-20
    unbias = (1 - _SMOOTHING**step) ** 0.5 / (1 - _SOAP_MOMENTUM**step)
    for (name, matrix), gradient in zip(weights.items(), (each / length for each in gradients), strict=True):
        for side, rows in (("left", gradient), ("right", gradient.T)):
            covariance = moments.setdefault(f"{side}.{name}", rows.new_zeros(len(rows), len(rows)))
            covariance.addmm_(rows, rows.T, beta=_SMOOTHING)
            if step % _SOAP_REFRESH_EVERY == 1:
                # Sorted eigenvectors keep their places, so the second moments stay about right.
                moments[f"{side}_basis.{name}"] = torch.linalg.eigh(covariance.double())[1].float()
        left, right = moments[f"left_basis.{name}"], moments[f"right_basis.{name}"]
        mean = moments[f"mean.{name}"].lerp_(gradient, 1 - _SOAP_MOMENTUM)
        square = moments[f"square.{name}"].lerp_((left.T @ gradient @ right).square_(), 1 - _SMOOTHING)
        update = (left.T @ mean @ right).div_(square.sqrt().add_(1e-12)).clamp_(-3, 3)
        matrix.addmm_(left @ update, right.T, alpha=-rate * unbias)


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
