"""What a model is asked, and what it returns."""

from dataclasses import dataclass

import numpy as np

from kappafold._core.display import Plotted
from kappafold._core.progress import Progress
from kappafold.micro.stack import Stack
from kappafold.micro.surrogate.uncertainty import INTERVAL


@dataclass(frozen=True, repr=False)
class Prediction(Plotted):
    """An image's effective conductivity, in the units of the phases'. Indices are array axes.

    Attributes:
        tensor: (d, d), an estimate of `solve`'s default tensor. Between plates the off-diagonal terms are NaN.
        std: (d, d), each term's standard distance from that tensor. The gap that the pixels leave comes on top.
        interval: how far the 95% interval reaches to either side, relative to the diagonal, where it is widest.
        source: "surrogate", "solver", or "hybrid" for a model of the paper's kind.
        boundary: "periodic" or "plates".
        cell: the side in pixels of the surrogate's cells, or None where it used none.
        reason: why the solver was needed, or None.
    """

    _VIEW = "micro.prediction"

    tensor: np.ndarray
    std: np.ndarray
    interval: float
    source: str
    boundary: str
    cell: int | None = None
    reason: str | None = None


Refusal = str
"""A clause that says why there can be no prediction."""


@dataclass(frozen=True)
class Request:
    """A stack of images with the checked options of `predict`. `max_error` is infinite for None."""

    stack: Stack
    max_error: float
    device: str
    progress: Progress


def predictions(
    tensors: np.ndarray, stds: np.ndarray, source: str, periodic: bool, cell: int | None = None
) -> list[Prediction]:
    """One for each of a batch of (d, d) tensors."""
    intervals = INTERVAL * (stds / np.maximum(term_sizes(tensors), 1e-300))
    defined = np.eye(tensors.shape[1], dtype=bool) | periodic
    tensors, stds = np.where(defined, tensors, np.nan), np.where(defined, stds, np.nan)
    boundary = "periodic" if periodic else "plates"
    return [
        Prediction(tensor, std, interval, source, boundary, cell)
        for tensor, std, interval in zip(
            tensors, stds, intervals[:, defined].max(axis=1).tolist(), strict=True
        )
    ]


def term_sizes(tensors: np.ndarray) -> np.ndarray:
    """sqrt(k_ii k_jj), against which the error of term ij counts."""
    roots = np.sqrt(tensors.diagonal(axis1=-2, axis2=-1))
    return roots[..., :, None] * roots[..., None, :]
