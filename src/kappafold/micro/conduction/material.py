"""The conductivity of each phase, as a checked tensor."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kappafold._core.errors import InputError
from kappafold.micro.batch import Stack
from kappafold.micro.colours import label_name

Conductivities = Mapping[Any, Any] | Sequence[Any] | np.ndarray
"""By label, or darkest phase first. Each is a number, d diagonal terms or a (d, d) tensor."""

MAX_CONTRAST = 1e18


@dataclass(frozen=True)
class Sweep:
    """The conductivities that one phase takes in turn."""

    values: tuple[float, ...]

    def __repr__(self) -> str:
        return f"{min(self.values):g} to {max(self.values):g}"


def phase_tensors(matched: Mapping[Any, Any], dimensions: int) -> dict[Any, np.ndarray]:
    """Each label's conductivity as a checked (d, d) tensor."""
    tensors = {label: _as_tensor(label, value, dimensions) for label, value in matched.items()}
    diagonals = [term for tensor in tensors.values() for term in tensor.diagonal().tolist() if term]
    if diagonals and max(diagonals) > MAX_CONTRAST * min(diagonals):
        raise InputError(
            f"The conductivities span {min(diagonals):g} to {max(diagonals):g}, and the limit is a factor of "
            f"{MAX_CONTRAST:g}. Give the poorest phase 0."
        )
    return tensors


def stack_tensors(stack: Stack) -> np.ndarray:
    """(labels, d, d): the conductivity of each label in a stack."""
    own = {label: stack.values[label] for label in stack.labels}
    return np.array(list(phase_tensors(own, len(stack.shape)).values()))


def _as_tensor(label: Any, value: Any, dimensions: int) -> np.ndarray:
    def refusal(requirement: str) -> InputError:
        return InputError(
            f"The conductivity of label {label_name(label)} is {value!r}, and must {requirement}."
        )

    try:
        terms = np.asarray(value).astype(np.float64, casting="same_kind")
    except (TypeError, ValueError):
        raise refusal("be a real number or a tensor of them") from None
    if terms.shape not in ((), (dimensions,), (dimensions, dimensions)):
        raise refusal(f"be a number, {dimensions} diagonal terms or a {dimensions} x {dimensions} tensor")
    tensor = terms if terms.ndim == 2 else np.diag(np.broadcast_to(terms, dimensions))
    if not np.isfinite(tensor).all() or (tensor.diagonal() < 0).any():
        raise refusal("be finite and not negative")
    if terms.ndim and tensor.any():
        if np.abs(tensor - tensor.T).max() > 1e-6 * tensor.max():
            raise refusal("be symmetric")
        tensor = (tensor + tensor.T) / 2
        strengths = np.linalg.eigvalsh(tensor)
        if strengths[0] <= 1e-12 * strengths[-1]:
            raise refusal(
                "be positive definite, or 0 throughout. For an axis that barely conducts, give a small value"
            )
        tensor[np.abs(tensor) < 1e-14 * strengths[0]] = 0  # what a quarter turn leaves behind
    return tensor
