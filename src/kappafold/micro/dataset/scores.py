"""The paper's target vector, and its measures of error."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Errors:
    """Relative errors of a set of predictions y' of targets y.

    Attributes:
        pooled: sqrt(sum |y - y'|^2 / sum |y|^2), the paper's "relative root MSE".
        rms, worst: the root mean square and the largest of the samples' own |y - y'| / |y|.
    """

    pooled: float
    rms: float
    worst: float


def sample_errors(predicted: np.ndarray, true: np.ndarray) -> np.ndarray:
    """|y - y'| / |y| for each sample. Tensors and their target vectors give the same."""
    misses, sizes = (np.linalg.norm(rows.reshape(len(true), -1), axis=1) for rows in (predicted - true, true))
    return np.asarray(misses / sizes)


def errors_of(predicted: np.ndarray, true: np.ndarray) -> Errors:
    """The errors of (samples, ...) predictions."""
    each = sample_errors(predicted, true)
    pooled = np.linalg.norm(predicted - true) / np.linalg.norm(true)
    return Errors(float(pooled), float(np.sqrt(np.mean(each**2))), float(each.max()))


def errors_by_contrast(predicted: np.ndarray, true: np.ndarray) -> tuple[Errors, ...]:
    """The errors of (samples, contrasts, ...) predictions."""
    return tuple(map(errors_of, predicted.swapaxes(0, 1), true.swapaxes(0, 1)))


def without_undefined(tensors: np.ndarray, boundary: str) -> np.ndarray:
    """(..., d, d) tensors, with NaN for the off-diagonal terms if the boundary is plates."""
    return np.where(np.eye(tensors.shape[-1], dtype=bool) | (boundary == "periodic"), tensors, np.nan)


def to_mandel(tensors: np.ndarray) -> np.ndarray:
    """(..., 2, 2) tensors as (..., 3) vectors (k11, k22, sqrt(2) k12). An undefined k12 counts as 0."""
    shear = np.sqrt(2) * np.nan_to_num(tensors[..., 0, 1])
    return np.stack([tensors[..., 0, 0], tensors[..., 1, 1], shear], -1)


def from_mandel(vectors: np.ndarray) -> np.ndarray:
    """The inverse of `to_mandel`."""
    return np.asarray(vectors[..., [[0, 2], [2, 1]]] * np.sqrt([[1, 0.5], [0.5, 1]]))
