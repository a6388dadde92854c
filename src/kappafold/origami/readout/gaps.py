"""Arithmetic on arrays in which NaN stands for something that was not seen."""

from collections.abc import Sequence

import numpy as np


def padded(runs: Sequence[np.ndarray]) -> np.ndarray:
    """Stack arrays of different lengths, with NaN after the end of the shorter ones."""
    stack = np.full((len(runs), max(map(len, runs)), *runs[0].shape[1:]), np.nan)
    for row, run in zip(stack, runs, strict=True):
        row[: len(run)] = run
    return stack


def seen_mean(values: np.ndarray, axis: int) -> np.ndarray:
    """The mean of what was seen, and NaN where nothing was."""
    seen = ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        return np.where(seen, values, 0).sum(axis=axis) / seen.sum(axis=axis)


def usually_seen(features: np.ndarray) -> np.ndarray:
    """(markers,) whether each has `features` (runs, markers, kinds) in at least nine runs of ten."""
    return np.isnan(features[:, :, 0]).mean(axis=0) <= 0.1


def filled(rows: np.ndarray, examples: np.ndarray) -> np.ndarray:
    """`rows` (n, columns) with each NaN predicted from the row's other columns.

    The prediction is a ridge regression over `examples` (runs, columns), which are whole. A row of nothing
    but NaN stays so.
    """
    hidden = np.isnan(rows)
    if not hidden.any():
        return rows
    rows, centre = rows.copy(), examples.mean(axis=0)
    scatter = (examples - centre).T @ (examples - centre)
    scatter += (1e-6 * np.trace(scatter) + 1e-30) * np.eye(len(centre))
    for gap in np.unique(hidden[hidden.any(axis=1) & ~hidden.all(axis=1)], axis=0):
        alike = (hidden == gap).all(axis=1)
        slopes = np.linalg.solve(scatter[np.ix_(~gap, ~gap)], scatter[np.ix_(~gap, gap)])
        rows[np.ix_(alike, gap)] = centre[gap] + (rows[np.ix_(alike, ~gap)] - centre[~gap]) @ slopes
    return rows


def completed(examples: np.ndarray) -> np.ndarray:
    """`examples` (runs, columns) with each NaN predicted from the other runs and columns."""
    rough = np.where(np.isnan(examples), seen_mean(examples, axis=0), examples)
    better = filled(examples, rough)
    return np.where(np.isnan(better), rough, better)
