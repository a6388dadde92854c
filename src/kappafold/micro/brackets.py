"""What every property that lies between two bounds needs."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from kappafold._core.errors import InputError
from kappafold.micro.uncertainty.total import Uncertainty

WIDE_GAP = 0.05
"""From this relative width on, a result says how to narrow its bracket."""


@dataclass(frozen=True)
class Bracketed:
    """A quantity for each axis. `lower` and `upper` are NaN where one scheme ran alone.

    `uncertainty` is its whole error, like that of a `Result`.
    """

    value: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    uncertainty: Uncertainty | None = None


def check_accuracy(tol: Any, refine: Any) -> None:
    """Raise unless these are the options of those names."""
    if not (isinstance(tol, int | float | np.floating) and 1e-13 <= tol <= 0.1):
        raise InputError(f"tol is {tol!r}, and must be a relative error from 1e-13 to 0.1.")
    if not isinstance(refine, int | np.integer) or refine < 1:
        raise InputError(f"refine is {refine!r}, and must be a whole number from 1 up.")


def relative_gaps(diagonals: np.ndarray) -> np.ndarray:
    """From the estimate, lower and upper (3, ..., d), the bracket's relative width where it is widest."""
    estimate, lower, upper = diagonals
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(upper == lower, 0.0, (upper - lower) / estimate).max(axis=-1)


def geometric_mean(lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """U^1/2 (U^-1/2 L U^-1/2)^1/2 U^1/2 for each of a batch of matrices with 0 <= L <= U."""
    diagonal = upper.diagonal(axis1=1, axis2=2)
    sizes = np.sqrt(np.where(diagonal > 0, diagonal, 1.0))
    scale = sizes[:, :, None] * sizes[:, None, :]
    values, axes = np.linalg.eigh(upper / scale)
    roots = np.sqrt(np.where(values > 1e-14, values, 0.0))[:, None, :]
    whiten = axes / np.where(roots > 0, roots, np.inf)
    ratios, turn = np.linalg.eigh(whiten.transpose(0, 2, 1) @ (lower / scale) @ whiten)
    half = (axes * roots) @ turn * np.clip(ratios, 0, 1)[:, None, :] ** 0.25
    # Equal ends must give that very matrix, not one that differs in the last place.
    return np.where(
        (lower == upper).all(axis=(1, 2), keepdims=True), upper, half @ half.transpose(0, 2, 1) * scale
    )


def within(tensors: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """`tensors` moved into the bracket, in every direction."""
    values, axes = np.linalg.eigh(upper - lower)
    roots = np.sqrt(np.where(values > 1e-14 * values[:, -1:], values, 0.0))[:, None, :]
    whiten = axes / np.where(roots > 0, roots, np.inf)
    shares, turn = np.linalg.eigh(whiten.transpose(0, 2, 1) @ (tensors - lower) @ whiten)
    half = (axes * roots) @ turn * np.clip(shares, 0, 1)[:, None, :] ** 0.5
    return lower + half @ half.transpose(0, 2, 1)
