"""The conductivity of each phase, as a checked tensor."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kappafold._core.errors import InputError
from kappafold.micro.colours import label_name
from kappafold.micro.stack import Stack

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
    """(labels, d, d): the conductivity of each label in a stack. If it `is_oriented`, (labels, 3, 3) in own axes."""
    own, d = {label: stack.values[label] for label in stack.labels}, len(stack.shape)
    if is_oriented(stack):
        own, d = {label: _in_three_axes(value) for label, value in own.items()}, 3
    return np.array(list(phase_tensors(own, d).values()))


def is_oriented(stack: Stack) -> bool:
    """Whether an orientation may change how the stack conducts."""
    oriented = stack.samples[0].orientation is not None
    return oriented and any(np.iterable(stack.values[label]) for label in stack.labels)


def _in_three_axes(value: Any) -> Any:
    """Where a phase has two own axes, its third conducts as its second."""
    terms = np.asarray(value, object)
    if terms.shape == (2,):
        return [*value, value[1]]
    return [[*value[0], 0], [*value[1], 0], [0, 0, value[1][1]]] if terms.shape == (2, 2) else value


def _as_tensor(label: Any, value: Any, dimensions: int) -> np.ndarray:
    def refusal(requirement: str) -> InputError:
        return InputError(
            f"The conductivity of label {label_name(label)} is {value!r}, and must {requirement}."
        )

    if value is None:
        raise InputError(
            f"The conductivity of label {label_name(label)} is unknown. Give it, or use micro fit."
        )
    try:
        terms = np.asarray(value).astype(np.float64, casting="same_kind")
    except (TypeError, ValueError):
        raise refusal("be a real number or a tensor of them") from None
    if terms.shape == (3, 3) and dimensions == 2:  # a map of columns along z
        return _as_tensor(label, value, 3)[1:, 1:]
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
